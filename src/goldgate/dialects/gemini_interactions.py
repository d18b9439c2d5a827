"""Gemini's Interactions API."""

from typing import Any

from goldgate.dialects.frames import split_at
from goldgate.dialects.loose import Data, count, mapping, objects, string
from goldgate.dialects.messages import (
    CUT_SHORT,
    Message,
    join_messages,
    last_turn_start,
    make_usage,
    read_messages,
)
from goldgate.records.answers import Usage

_UNFINISHED = ("", "queued", "in_progress")
_STOP_REASONS = {
    "completed": "end_turn",
    "requires_action": "tool_use",
    **dict.fromkeys(("incomplete", "requires_continuation"), "max_tokens"),
}
_EVENTS = ("interaction.", "step.")


def reply(data: Data) -> Message | None:
    steps, status = objects(data.get("steps")), string(data, "status")
    has_output = any(step.get("type") == "model_output" for step in steps)
    looks_like_one = status and (has_output or usage(data.get("usage")))
    if data.get("object") != "interaction" and not looks_like_one:
        return None
    # One that runs in the background is polled, and only its last state may count.
    return Message(id=string(data, "id") or None) if status in _UNFINISHED else _read(data)


def stream(events: list[Data]) -> Message | None:
    events = [event for event in events if string(event, "event_type").startswith(_EVENTS)]
    if not events:
        return None
    # An agent's stream may hold several interactions, with its tools run in between.
    starts = [at for at, e in enumerate(events) if at and e["event_type"] == "interaction.created"]
    message = join_messages([_read(_assembled(run)) for run in split_at(events, starts)])
    if not message.stop_reason and events[0]["event_type"] == "interaction.created":
        message.error = CUT_SHORT
    return message


def usage(counts: Any) -> Usage | None:
    return make_usage(
        count(counts, "total_input_tokens") + count(counts, "total_tool_use_tokens"),
        count(counts, "total_output_tokens") + count(counts, "total_thought_tokens"),
        count(counts, "total_cached_tokens"),
    )


def _read(data: Data) -> Message:
    messages, status = read_messages(data.get("steps")), string(data, "status")
    message = join_messages(messages[last_turn_start(messages) :])
    message.id = string(data, "id") or None
    message.model = string(data, "model") or None
    message.usage = usage(data.get("usage"))
    message.body = data
    message.stop_reason = None if status in _UNFINISHED else _STOP_REASONS.get(status, status)
    if status in ("failed", "cancelled"):
        causes = (string(error, "message") for error in objects(data.get("errors")))
        message.error = next(filter(None, causes), f"the interaction's status is {status}")
    return message


def _assembled(events: list[Data]) -> Data:
    """Return the body that one interaction's events would have been without streaming."""
    whole: Data = {}
    steps: dict[int, Data] = {}
    for event in events:
        index, delta = count(event, "index"), mapping(event, "delta")
        whole |= {key: value for key, value in mapping(event, "interaction").items() if value}
        if so_far := mapping(event, "usage", "metadata.total_usage"):
            whole["usage"] = so_far
        if string(event, "status") not in ("", "requires_continuation"):  # that is a checkpoint
            whole["status"] = event["status"]
        if started := mapping(event, "step"):
            steps[index] = dict(started)
        elif delta:
            step = steps.setdefault(index, {"type": "model_output"})
            if delta.get("type") == "text":
                step["content"] = [*objects(step.get("content")), delta]
            elif delta.get("type") == "arguments_delta":
                step["arguments"] = string(step, "arguments") + string(delta, "arguments")
            elif delta.get("type") == step.get("type"):  # of a tool that Gemini runs
                step |= delta
    return whole | {"steps": list(steps.values()) or whole.get("steps")}
