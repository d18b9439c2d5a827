"""Applying the privacy rules to a run, for the local store or for the results branch."""

from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import NODEFAULT, UNSET, Struct
from msgspec.structs import replace

from goldgate.records.answers import Answer
from goldgate.records.limits import MIB
from goldgate.records.secrets import Redactor
from goldgate.records.trials import Judgement, Run, Trial
from goldgate.store.privacy import RULES, WITHHELD, Rule
from goldgate.store.strangers import Strangers

S = TypeVar("S", bound=Struct)

# Each request repeats the prompt and the tools. Those that are left out are rebuilt by replay.
REQUEST_BYTES = 8 * MIB

_EMPTY = (None, UNSET, "", ())


class Masker:
    """With `strangers` it masks for publishing, and else for the local store."""

    def __init__(self, strangers: Strangers | None = None, *, answers: bool = True) -> None:
        self._strangers, self._answers = strangers, answers
        self.text = Redactor().text

    def run(self, run: Run) -> Run:
        trials = run.trials if self._strangers else _with_few_requests(run.trials)
        return replace(self.header(run), trials=list(map(self._trial, trials)))

    def header(self, run: Run) -> Run:
        """The run without its trials."""
        return self._record(replace(run, trials=[]), Redactor())

    def trial(self, trial: Trial) -> Trial:
        """One that is stored alone, which is only to spare asking again: it needs no requests."""
        return self._trial(_without_requests(trial))

    def judgement(self, judgement: Judgement) -> Judgement:
        return self._record(judgement, Redactor())

    def _trial(self, trial: Trial) -> Trial:
        given = trial.answer
        tables = [call.args for call in given.calls if call.args]
        redactor = Redactor.of([tables, given.state]) if tables or given.state else Redactor()
        masked = self._record(trial, redactor)
        if masked.answer is given and self._answers:
            return masked
        return replace(masked, answer=self._with_losses(masked.answer, given))

    def _with_losses(self, masked: Answer, given: Answer) -> Answer:
        """Says what a check can no longer rely on."""
        whole = given.whole and self._answers and masked.conduct == given.conduct
        pairs = zip(masked.calls, given.calls, strict=False)
        lost = given.lacks_results or any(new.result != old.result for new, old in pairs)
        return replace(masked, whole=whole, lacks_results=lost)

    def _record(self, record: S, redactor: Redactor) -> S:
        news: dict[str, Any] = {}
        for name, rule in _changeable(type(record)):
            if (old := getattr(record, name)) in _EMPTY:
                continue
            if (new := self._apply(rule, old, redactor)) is NODEFAULT:
                new = _default(type(record), name)
            if new is not old:
                news[name] = new
        return replace(record, **news) if news else record

    def _apply(self, rule: Rule | None, value: Any, redactor: Redactor) -> Any:
        """NODEFAULT drops the value."""
        match rule:
            case Rule.RECORDS if isinstance(value, Struct):
                return self._record(value, redactor)
            case Rule.RECORDS:
                records = [self._record(each, redactor) for each in value]
                same = all(new is old for new, old in zip(records, value, strict=True))
                return value if same else type(value)(records)
            case Rule.NAME:
                return redactor.data(value)
            case Rule.PRIVATE if not self._strangers:
                return redactor.data(value)
            case Rule.WORDS | Rule.REASON if self._answers:
                masked = redactor.data(value)
                return self._strangers.hidden(masked) if self._strangers else masked
            case Rule.REASON:
                return WITHHELD
            case Rule.SEALED if self._answers:
                return value
        return NODEFAULT


@cache
def _changeable(kind: type[Struct]) -> list[tuple[str, Rule | None]]:
    rules = ((name, RULES.get(kind, {}).get(name)) for name in kind.__struct_fields__)
    return [(name, rule) for name, rule in rules if rule is not Rule.KEPT]


def _default(kind: type[Struct], name: str) -> Any:
    field = _fields(kind)[name]
    if field.default_factory is not NODEFAULT:
        return field.default_factory()
    return "" if field.default is NODEFAULT else field.default


@cache
def _fields(kind: type[Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(kind)}


def _with_few_requests(trials: list[Trial]) -> list[Trial]:
    """Trials that did not pass are the first to keep theirs."""
    room, kept = REQUEST_BYTES, list(trials)
    for index in sorted(range(len(trials)), key=lambda index: trials[index].passed):
        if calls := trials[index].answer.model_calls:
            room -= len(msgspec.json.encode([call.request for call in calls])) if room >= 0 else 0
            if room < 0:
                kept[index] = _without_requests(trials[index])
    return kept


def _without_requests(trial: Trial) -> Trial:
    if not (calls := trial.answer.model_calls):
        return trial
    bare = tuple(replace(call, request=None) for call in calls)
    return replace(trial, answer=replace(trial.answer, model_calls=bare))
