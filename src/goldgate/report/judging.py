"""Words the results of `judge calibrate`, `judge probe`, `judge audit` and `review`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from goldgate.judge import images
from goldgate.judge.audit import Audit
from goldgate.judge.calibration import Calibration, JudgedLabel, with_share
from goldgate.judge.probes import ProbeResult
from goldgate.judge.prompt import call_line, whole_criteria
from goldgate.judge.samples import Sample
from goldgate.records.answers import Answer
from goldgate.records.cases import as_text
from goldgate.records.report import Spend, Verdict
from goldgate.records.secrets import Redactor
from goldgate.records.tally import Tally
from goldgate.report.json_ import SCHEMA, as_builtins, costs, dumps
from goldgate.report.plain import clip, plain
from goldgate.report.wording import count, dollars

_LONGEST = 400  # characters of a reason or an answer in a list


def as_json(verdict: Verdict, result: Mapping[str, object], spending: Sequence[Spend]) -> str:
    """Return a command's result as redacted JSON, with what it cost."""
    fields = {name: _tally_data(v) if isinstance(v, Tally) else v for name, v in result.items()}
    data = {"schema": SCHEMA, "verdict": verdict, **fields, **costs(spending)}
    return dumps(Redactor().record(as_builtins(data)))


def as_lines(lines: Iterable[str], spending: Sequence[Spend]) -> str:
    """Return a command's lines as text that is safe to print, with what it cost."""
    paid = [_spending_line(spend) for spend in spending] or ["No model call was paid for."]
    return "\n".join(map(plain, [*lines, "", *paid]))


def calibration_lines(result: Calibration) -> Iterator[str]:
    yield result.summary
    yield ""
    yield f"  Agreement         {_with_interval(result.agreement)}"
    yield f"  On true labels    {_with_interval(result.on_true)}"
    yield f"  On false labels   {_with_interval(result.on_false)}"
    if result.kappa is None or result.kappa_interval is None:
        yield "  Cohen's kappa     undefined"
    else:
        low, high = result.kappa_interval
        yield f"  Cohen's kappa     {result.kappa:.2f}, roughly {low:.2f} to {high:.2f}"
    yield from _titled_list("Disagreements", map(_disagreement, result.disagreements))
    yield from _titled_list("No verdict", (f"{each.id}: {each.reason}" for each in result.errors))
    yield from _titled_list("Notes", result.notes)


def probe_lines(findings: Mapping[str, ProbeResult]) -> Iterator[str]:
    for name, finding in findings.items():
        status = "FOUND" if finding.status == "found" else finding.status
        yield f"{name}: {status}. {finding.summary[:1].upper()}{finding.summary[1:]}."
        yield from (f"  {example}" for example in finding.examples)


def audit_lines(result: Audit) -> Iterator[str]:
    upheld = _with_interval(result.upheld)
    yield f"Confident passes of the cheap judge that the strict judge upholds: {upheld}."
    yield f"The strict judge is asked for {with_share(result.escalated)} of the verdicts."
    if result.ladder_usd is None or result.strict_alone_usd is None or result.saved_usd is None:
        yield "The saving is unknown, since a judge's price is."
    else:
        outcome = "saved" if result.saved_usd >= 0 else "wasted"
        yield (
            f"Using both cost about ${dollars(result.ladder_usd)}, against "
            f"${dollars(result.strict_alone_usd)} for the strict judge alone: "
            f"${dollars(abs(result.saved_usd))} {outcome}."
        )
    wrong = [
        line
        for each in result.wrong_passes
        for line in (
            f"{each.id}: {each.criterion}",
            f"  answer: {_short(each.answer)}",
            f"  cheap:  {_short(each.cheap_reason)}",
            f"  strict: {_short(each.strict_reason)}",
        )
    ]
    yield from _titled_list("Passed wrongly", wrong)
    yield from _titled_list("No verdict", result.errors)


def card(sample: Sample) -> list[tuple[str, list[str]]]:
    """Return the headings and lines that `review` shows for one answer.

    They hold all that the judge saw, but not its verdict, which would sway the person's own.
    """
    given, expected = sample.stimulus, sample.expectation
    parts = {
        "Context": given.context,
        "Question": _earlier_turns(sample.answer) or given.transcript,
        "Tool calls": _calls(sample.answer) or None,
        "Answer": sample.answer.output or "(empty)",
        "Reference": expected.reference,
        "Must hold": "\n".join(whole_criteria(expected)),
    }
    redact = Redactor().text  # before splitting, since a key may span lines
    return [
        (heading, [plain(line) for line in redact(images.lifted(as_text(value))[1]).splitlines()])
        for heading, value in parts.items()
        if value is not None
    ]


def _tally_data(tally: Tally) -> dict[str, object]:
    rate = tally.rate if tally.trials else None
    return {"count": tally.passed, "total": tally.trials, "rate": rate, "interval": tally.interval}


def _earlier_turns(answer: Answer) -> str:
    """Return a conversation up to, but not including, its last reply."""
    lines = []
    for number, turn in enumerate(answer.turns, 1):
        lines += [f"{number}. user: {as_text(turn.input)}", f"{number}. agent: {turn.output}"]
    return "\n".join(lines[:-1])


def _calls(answer: Answer) -> str:
    return "\n".join(
        call_line(call) + (f"\n  returned {call.result}" if isinstance(call.result, str) else "")
        for call in answer.calls
    )


def _titled_list(title: str, items: Iterable[str]) -> list[str]:
    lines = [f"  {item}" for item in items]
    return ["", title, *lines] if lines else []


def _disagreement(each: JudgedLabel) -> str:
    said = "labelled true, failed" if each.label else "labelled false, passed"
    return f"{each.id}: {said} by {each.graded_by}: {_short(each.reason.removeprefix('judge: '))}"


def _with_interval(rate: Tally) -> str:
    low, high = rate.interval
    return f"{with_share(rate)}, 95% interval {low:.0%} to {high:.0%}" if rate.trials else "none"


def _short(text: str) -> str:
    return clip(plain(text), _LONGEST)


def _spending_line(spend: Spend) -> str:
    usage = spend.usage
    cost = "cost unknown" if spend.cost_usd is None else f"${dollars(spend.cost_usd)}"
    if spend.is_estimate:
        cost += " (an estimate)"
    return (
        f"{spend.stage} {spend.model}: {count(spend.calls, 'call')}, "
        f"{usage.all_input_tokens:,} tokens in, {usage.output_tokens:,} out, {cost}"
    )
