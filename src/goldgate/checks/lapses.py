"""Lapses: failures that a passing answer can hide.

A trial has a *lapse* if a required tool returned only errors, or if a model answered no call.
Either may be what the case is about, so it fails a trial only if the base did not do the same.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from goldgate.records.answers import Answer, ModelCall
from goldgate.records.cases import Expectation
from goldgate.records.errors import Quoting
from goldgate.records.trials import Grade

LAPSE = "lapse"  # the `Grade.check` of such a failure
_ANY_MODEL = ""  # one name for all, since a new model may refuse what the old one refused


def usual_lapses(expectation: Expectation, base: Sequence[Answer]) -> frozenset[str]:
    """Return the names of the lapses that at least half of the base's answers have."""
    counts = Counter(name for answer in base for name in _lapses(expectation, answer))
    return frozenset(name for name, count in counts.items() if 2 * count >= len(base))


def with_lapse(
    grade: Grade, expectation: Expectation, answer: Answer, usual: Collection[str] | None
) -> Grade:
    """Return the grade, as a fail if the answer has a lapse that is not among the `usual` ones.

    With None for `usual`, no lapse fails it.
    """
    if grade.check == LAPSE:  # it was failed against another base
        grade = replace(grade, status="pass", reason="", check=None)
    if usual is not None and grade.status == "pass":
        for name, reason in _lapses(expectation, answer).items():
            if name not in usual:
                return replace(grade, status="fail", reason=reason, check=LAPSE)
    return grade


def failed_calls(answers: Sequence[Answer]) -> list[str]:
    """Return a sentence for each model that had a failed call in these answers."""
    return [
        Quoting(
            f"{len(errors):,} of {len(calls):,} calls to ",
            f"`{model or 'the provider'}` failed ({Counter(errors).most_common(1)[0][0]}).",
            instead="a model failed.",
        )
        for model, calls in _calls_by_model(answers).items()
        if (errors := [call.error for call in calls if call.error])
    ]


def _lapses(expectation: Expectation, answer: Answer) -> dict[str, str]:
    """Return the reason for each of the answer's lapses, by the tool's name or `_ANY_MODEL`."""
    failing = {call.name for call in answer.calls if call.failed}
    failing -= {call.name for call in answer.calls if not call.failed}
    found = {
        name: f"the required tool `{name}` returned only errors"
        for name in sorted(failing and failing & expectation.required_tools)
    }
    for model, calls in _calls_by_model([answer]).items():
        if model and all(call.error for call in calls):
            found[_ANY_MODEL] = f"`{model}` answered no call ({calls[-1].error})"
    return found


def _calls_by_model(answers: Sequence[Answer]) -> dict[str | None, list[ModelCall]]:
    """Return the agent's model calls by model, or nothing if none of them failed."""
    # A reply may give the model's dated name, which begins with the name that was asked for.
    calls = [call for answer in answers for call in answer.agent_calls]
    failing = {call.model for call in calls if call.error}
    found = defaultdict(list)
    for call in calls if failing else ():
        dated = (name for name in failing if name and (call.model or "").startswith(f"{name}-20"))
        found[next(dated, call.model)].append(call)
    return found
