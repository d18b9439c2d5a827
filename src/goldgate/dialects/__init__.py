"""Every outside spelling of a message, tool call, usage and stream, one module a dialect.

`model_replies.py`, `requests.py`, `agent_replies.py` and `streams.py` choose among them.
"""
