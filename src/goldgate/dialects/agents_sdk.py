"""What OpenAI's Agents SDK streams. Its results are items of the Responses API."""

from goldgate.dialects import openai_responses
from goldgate.dialects.loose import Data, mapping
from goldgate.dialects.messages import Message, join_messages, read_messages

_RAW = ("raw_response_event", "raw_model_stream_event")


def stream(events: list[Data]) -> Message | None:
    raw = [mapping(event, "data.event", "data") for event in events if event.get("type") in _RAW]
    made = (event for event in events if event.get("type") == "run_item_stream_event")
    items = join_messages(read_messages([mapping(event, "item.rawItem") for event in made]))
    message = openai_responses.stream(raw) or (items if items.text or items.calls else None)
    if message:
        message.results = items.results
    return message
