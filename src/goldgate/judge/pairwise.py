"""Asking the strict judge which of two answers is better."""

from typing import Literal

from msgspec import Struct

from goldgate.judge.ladder import Judge
from goldgate.judge.model import reply_schema
from goldgate.judge.prompt import (
    EVIDENCE_RULES,
    RenderedAnswer,
    fenced,
    fenced_if_given,
    shown_parts,
    whole_criteria,
)
from goldgate.records.answers import Answer
from goldgate.records.cases import Expectation, Stimulus
from goldgate.records.digest import digest
from goldgate.together import each

Winner = Literal["first", "second", "tie"]

_SYSTEM = f"""\
You compare two answers that AI agents gave to one question, by the criterion alone. \
Their order means nothing.

{EVIDENCE_RULES}

Reply with one JSON object. "reason": one sentence that names the deciding difference. \
"winner": "first", "second", or "tie" if neither meets the criterion better."""
_SCHEMA = reply_schema(winner=["first", "second", "tie"])
_ANY_CRITERION = "The answer is correct and does what was asked."
SWAPPED: dict[Winner, Winner] = {"first": "second", "second": "first", "tie": "tie"}


class Preference(Struct, frozen=True):
    reason: str
    winner: Winner


async def prefer(
    judge: Judge, stimulus: Stimulus, expectation: Expectation, first: Answer, second: Answer
) -> Preference:
    """Return the answer that wins in both orders, or else a tie, since judges favour a position.

    Raises NoVerdict, ServiceDown or BudgetSpent.
    """
    if shown_parts(first) == shown_parts(second):
        return Preference("the answers are the same", "tie")
    given, swapped = await each(
        lambda pair: prefer_in_order(judge, stimulus, expectation, *pair),
        [(first, second), (second, first)],
    )
    if given.winner == SWAPPED[swapped.winner]:
        return given
    return Preference("the judge's choice changed with the order", "tie")


async def prefer_in_order(
    judge: Judge, stimulus: Stimulus, expectation: Expectation, first: Answer, second: Answer
) -> Preference:
    """Return the judge's choice with the answers in this order. It is never cached."""
    code = digest(stimulus.key, shown_parts(first), shown_parts(second))
    parts = [fenced_if_given("context", stimulus.context, code)]
    parts.append(fenced_if_given("question", stimulus.transcript, code))
    for place, answer in (("first", first), ("second", second)):
        rendered = RenderedAnswer(stimulus, answer, code)
        if answer.turns:
            parts.append(fenced(f"{place}_conversation", rendered.question, code))
        parts.append(fenced(f"{place}_tool_calls", rendered.last_calls, code))
        parts.append(fenced(f"{place}_answer", answer.output, code))
    if expectation.reference:
        parts.append(f"Reference answer: {expectation.reference}")
    parts.append(f"Criterion: {' '.join(whole_criteria(expectation)) or _ANY_CRITERION}")
    request = judge.strict.request(_SYSTEM, "\n\n".join(filter(None, parts)), _SCHEMA)
    return await judge.strict.ask(request, Preference)
