"""Reading the messages, tool calls, usage and streams that providers and frameworks write.

Each outside format, or *dialect*, is one module. It has whichever of these functions apply, and
each returns None for data that is not in its format:

- `reply(data)` reads a whole reply, and `stream(events)` a streamed one, into a `Message`.
- `message(data)` reads one message of a conversation.
- `usage(counts)` reads the counts of tokens.

`model_replies.py` and `agent_replies.py` try the dialects in turn.
"""
