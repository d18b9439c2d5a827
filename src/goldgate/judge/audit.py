"""The strict judge re-grades what the cheap one settled: what the ladder missed, and saved."""

from collections.abc import Sequence

from msgspec import Struct

from goldgate.judge.ladder import Judge, settles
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
    id: str
    criterion: str
    answer: str
    cheap_reason: str
    strict_reason: str


class Audit(Struct, frozen=True):
    verdict: Verdict
    upheld: Tally  # of the cheap judge's confident passes
    escalated: Tally  # of all judgements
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
    """Judgements in the cache are not paid for again. Raises ServiceDown or BudgetSpent."""
    if (cheap := judge.cheap) is None:
        raise UsageError("`cheap` and `strict` are one model, so there is no cheap judge to audit")
    if not samples:
        raise UsageError(NO_SAMPLES)
    asked = [(sample.id, question) for sample in samples for question in questions(*sample.item)]
    errors: list[str] = []

    async def both(entry: tuple[str, Question]) -> tuple[Judgement, Judgement] | None:
        try:
            return await judge.ask(cheap, entry[1]), await judge.ask(judge.strict, entry[1])
        except NoVerdict as error:
            errors.append(f"`{entry[0]}`: {error}")
            return None

    said = await each(both, asked, progress)
    judged = [(*entry, *pair) for entry, pair in zip(asked, said, strict=True) if pair]
    settled = sum(settles(first) for _, _, first, _ in judged)
    wrong = [
        WrongPass(name, question.criterion, question.answer.output, first.reason, second.reason)
        for name, question, first, second in judged
        if settles(first) and not second.passed
    ]
    upheld = Tally(settled - len(wrong), settled)
    escalated = Tally(len(judged) - settled, len(judged))
    verdict: Verdict = "inconclusive" if errors else "pass"
    if upheld.trials and upheld.rate < min_agreement:
        verdict = "blocked"
    usage = _typical_call(judge, ledger, [question for _, question in asked])
    return Audit(verdict, upheld, escalated, wrong, errors, *_costs(judge.rungs, usage, escalated))


def _typical_call(judge: Judge, ledger: Ledger, asked: Sequence[Question]) -> Usage:
    """The mean of this audit's strict calls; if all were cached, from the prompts' length."""
    for row in ledger.spending():
        if row.stage == "strict judge" and row.cost_usd is not None:
            used = row.usage
            return Usage(used.all_input_tokens // row.calls, used.output_tokens // row.calls)
    characters = sum(len(as_text(judge.request(judge.strict, question))) for question in asked)
    return Usage(round(characters / len(asked) / CHARACTERS_PER_TOKEN), _TYPICAL_OUTPUT_TOKENS)


def _costs(
    rungs: Sequence[JudgeModel], usage: Usage, escalated: Tally
) -> tuple[float, float, float] | tuple[None, None, None]:
    cheap, strict = (price(rung.model, usage) for rung in rungs)
    if cheap is None or strict is None:
        return None, None, None
    ladder, alone = escalated.trials * cheap + escalated.passed * strict, escalated.trials * strict
    return ladder, alone, alone - ladder
