"""What the recordings of all of an agent's cases say, beyond the trial that each belongs to."""

from collections.abc import Iterable

from msgspec.structs import replace

from goldgate.records.answers import Answer, ModelCall
from goldgate.relay.steps import Step
from goldgate.relay.stored_replies import ELSEWHERE, is_sound


class Hindsight:
    def __init__(self) -> None:
        self.calls_a_model = False
        self.keys: set[str] = set()  # the names of those that the calls were made with
        self._at_start: dict[str, ModelCall] = {}
        self._embeddings: dict[str, ModelCall] = {}

    def learn(self, recordings: Iterable[Answer]) -> None:
        """Call it before the agent starts, which may need a placeholder or a replay to do so."""
        for call in (call for each in recordings for call in each.model_calls or ()):
            self.keys.update(call.key.split())
            self.calls_a_model |= call.asker == "agent"
            if call.asker == "start":
                self._at_start.setdefault(call.digest, call)
            elif call.usage and not call.usage.output_tokens:
                self._embeddings.setdefault(call.digest, call)

    def serve(self, step: Step) -> None:
        """An embedding is no sample, and an agent that caches it may ask for it in any trial."""
        is_embedding = "embed" in step.sent.route.lower()
        calls = self._at_start if step.asker == "start" else self._embeddings
        call = calls.get(step.sent.digest) if is_embedding or step.asker == "start" else None
        if call and is_sound(call):
            step.serve(replace(call, replayed="exact", request=step.sent.body), ELSEWHERE)
