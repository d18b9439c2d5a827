"""`goldgate judge audit`: checking the cheap judge's final passes against the strict judge."""

from collections.abc import Sequence

from msgspec import Struct

from goldgate.judge.ladder import Judge, is_final
from goldgate.judge.model import JudgeModel, NoVerdict
from goldgate.judge.prompt import Question, questions
from goldgate.judge.samples import NO_SAMPLES, Sample
from goldgate.llm.ledger import Ledger, price
from goldgate.llm.names import CHARACTERS_PER_TOKEN
from goldgate.records.answers import Usage
from goldgate.records.cases import as_text
from goldgate.records.errors import UsageError
from goldgate.records.report import Verdict
from goldgate.records.tally import Tally
from goldgate.records.trials import Judgement
from goldgate.together import Tick, each

_TYPICAL_OUTPUT_TOKENS = 120


class WrongPass(Struct, frozen=True):
    """An answer that the cheap judge passed with confidence, and the strict one failed."""

    id: str
    criterion: str
    answer: str
    cheap_reason: str
    strict_reason: str


class Audit(Struct, frozen=True):
    verdict: Verdict
    upheld: Tally  # the cheap judge's confident passes, and those that the strict one shares
    escalated: Tally  # all the questions, and those that went on to the strict judge
    wrong_passes: list[WrongPass]
    errors: list[str]
    # Estimates for these judgements at list price; None where a price is unknown.
    ladder_usd: float | None
    strict_alone_usd: float | None
    saved_usd: float | None


async def audit(
    judge: Judge,
    samples: Sequence[Sample],
    ledger: Ledger,
    min_agreement: float,
    progress: Tick | None = None,
) -> Audit:
    """Put every question to both judges, and return what the ladder missed and what it saved.

    Cached judgements are not paid for again. Raises ServiceDown or BudgetSpent.
    """
    if (cheap := judge.cheap) is None:
        raise UsageError("`cheap` and `strict` are one model, so there is no cheap judge to audit")
    if not samples:
        raise UsageError(NO_SAMPLES)
    asked = [(sample.id, question) for sample in samples for question in questions(*sample.item)]
    errors: list[str] = []

    async def ask_both(entry: tuple[str, Question]) -> tuple[Judgement, Judgement] | None:
        name, question = entry
        try:
            return await judge.ask(cheap, question), await judge.ask(judge.strict, question)
        except NoVerdict as error:
            errors.append(f"`{name}`: {error}")
            return None

    results = await each(ask_both, asked, progress)
    judged = [(*entry, *pair) for entry, pair in zip(asked, results, strict=True) if pair]
    settled = sum(is_final(by_cheap) for _, _, by_cheap, _ in judged)
    wrong = [
        WrongPass(
            name, question.criterion, question.answer.output, by_cheap.reason, by_strict.reason
        )
        for name, question, by_cheap, by_strict in judged
        if is_final(by_cheap) and not by_strict.passed
    ]
    upheld = Tally(settled - len(wrong), settled)
    escalated = Tally(len(judged) - settled, len(judged))
    verdict: Verdict = "inconclusive" if errors else "pass"
    if upheld.trials and upheld.rate < min_agreement:
        verdict = "blocked"
    usage = _typical_usage(judge, ledger, [question for _, question in asked])
    return Audit(verdict, upheld, escalated, wrong, errors, *_costs(judge.tiers, usage, escalated))


def _typical_usage(judge: Judge, ledger: Ledger, asked: Sequence[Question]) -> Usage:
    """Return the mean usage of this audit's strict calls, or an estimate if all were cached."""
    for row in ledger.spending():
        if row.stage == "strict judge" and row.cost_usd is not None:
            used = row.usage
            return Usage(used.all_input_tokens // row.calls, used.output_tokens // row.calls)
    characters = sum(len(as_text(judge.request(judge.strict, question))) for question in asked)
    return Usage(round(characters / len(asked) / CHARACTERS_PER_TOKEN), _TYPICAL_OUTPUT_TOKENS)


def _costs(
    tiers: Sequence[JudgeModel], usage: Usage, escalated: Tally
) -> tuple[float, float, float] | tuple[None, None, None]:
    """Return the dollars with the ladder, with the strict judge alone, and their difference."""
    cheap, strict = (price(tier.model, usage) for tier in tiers)
    if cheap is None or strict is None:
        return None, None, None
    ladder, alone = escalated.trials * cheap + escalated.passed * strict, escalated.trials * strict
    return ladder, alone, alone - ladder
