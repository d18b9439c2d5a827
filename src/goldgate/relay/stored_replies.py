"""Stored replies, found by their requests."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from goldgate.dialects.model_replies import read_reply
from goldgate.records.answers import Answer, ModelCall
from goldgate.records.secrets import MASK
from goldgate.relay.sent import Sent
from goldgate.relay.steps import Step, content_of

Position = tuple[int, int]  # which recording, and which of its calls
ELSEWHERE = (-1, 0)  # in none of the trial's own


class StoredReplies:
    """Earlier answers to one stimulus, best first."""

    def __init__(self, answers: Sequence[Answer]) -> None:
        self.calls = [answer.model_calls or () for answer in answers]
        self._places: dict[str, list[Position]] = {}
        for number, calls in reversed(list(enumerate(self.calls))):
            # One recording serves each request: two could hold copies of the same reply.
            places = defaultdict(list)
            for index, call in enumerate(calls):
                for digest in filter(None, (call.digest, call.timeless_digest)):
                    if call.asker != "start" and _is_whole(call):
                        places[digest].append((number, index))
            self._places |= places
        self._readings = {text for calls in self.calls for call in calls for text in call.readings}
        self._used: set[Position] = set()

    @property
    def digests(self) -> set[str]:
        return set(self._places)

    def serve(self, step: Step) -> bool:
        """Gives the step its stored reply, if there is one. Each is given once."""
        if self._serve(step, step.sent.digest):
            return True
        # The recording's own readings go too, since its replies may have repeated them.
        shown = {*step.readings, *self._readings}
        return bool(self._readings) and self._serve(step, step.sent.digest_without(shown))

    def _serve(self, step: Step, digest: str) -> bool:
        for place in self._places.get(digest, ()):
            call = self.calls[place[0]][place[1]]
            if place not in self._used and is_sound(call) and _would_arrive(call, step.sent):
                self._used.add(place)
                exact = call.digest == digest
                found = replace(call, replayed="exact" if exact else "timeless")
                step.serve(replace(found, request=step.sent.body), place)
                return True
        return False


class Spares:
    """Replies that were paid for in a trial that has to be run again. Each serves once."""

    def __init__(self) -> None:
        self._calls: defaultdict[str, list[ModelCall]] = defaultdict(list)

    def add(self, step: Step) -> None:
        if (call := step.call) and call.reply is not None and not call.replayed:
            self._calls[call.timeless_digest or call.digest].append(call)

    def serve(self, step: Step) -> bool:
        if calls := self._calls.get(step.timeless_digest or step.sent.digest):
            step.serve(calls.pop(0), ELSEWHERE)
        return step.call is not None


def _would_arrive(call: ModelCall, sent: Sent) -> bool:
    """A request that has lost its key, or waits too briefly, has the same digest and no reply."""
    in_time = call.seconds < sent.timeout or "event-stream" in call.content_type
    return in_time and (sent.has_key or not call.key)


def _is_whole(call: ModelCall) -> bool:
    return call.reply is not None and MASK not in call.reply


def is_sound(call: ModelCall) -> bool:
    if not _is_whole(call) or (content := content_of(call)) is None:
        return False
    if "event-stream" in call.content_type:
        said = read_reply(content)
        return not call.usage or bool(said and said.stop_reason and not said.error)
    try:
        if "json" in call.content_type and content:
            msgspec.json.decode(content, type=msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return bool(content) or not call.usage
