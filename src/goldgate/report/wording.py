"""The phrases that every format shares. As in a report's sentences, backticks mark names."""

from collections.abc import Sequence

from msgspec.structs import replace

from goldgate.records.report import (
    CaseReport,
    Place,
    Report,
    RequestDifference,
    ScoreChange,
    Spend,
    known_cost,
)
from goldgate.records.tally import Tally
from goldgate.report import score_wording

_SCORES_NAMED = 3
_FORBIDDEN = ("case did something forbidden", "cases did something forbidden")


def count(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def percent(tally: Tally) -> str:
    """Rounding never turns "nearly all" into 100%, or "hardly any" into 0%."""
    share = 100 * tally.rate
    if 0 < tally.passed < tally.trials:
        share = min(99.9, max(0.1, share))
    return f"{share:.1f}%".replace(".0%", "%")


def place(where: Place) -> str:
    first, last = where.removed or (where.line, where.last)
    lines = f" lines {first} to {last}" if last and last != first else f" line {first}"
    return f"`{where.path}`" + lines * bool(first) + " of the base (removed)" * bool(where.removed)


def cause(places: Sequence[str]) -> str:
    return " and ".join(places) + ", only together" * (len(places) > 1) or "not found"


def dollars(amount: float) -> str:
    if 0 < amount < 0.01:
        return f"{max(amount, 0.0001):.4f}"
    return f"{amount:,.2f}"


def time_and_cost(took: float, spending: Sequence[Spend]) -> str:
    minutes, seconds = divmod(round(took), 60)
    cost = known_cost(spending)
    time = f"{minutes} min {seconds} s" if minutes else f"{took:.1f} s"
    known = f"${dollars(cost)}"
    if any(spend.is_estimate for spend in spending):
        known += " (an estimate)"
    if any(spend.cost_usd is None for spend in spending):
        known = f"{known} plus unknown cost" if cost else "cost unknown"
    if (saved := sum(spend.saved_usd for spend in spending)) > 0:
        known += f" · the prompt cache saved ${dollars(saved)}"
    return f"{time} · {known}" if spending else time


def reach(report: Report) -> str | None:
    """What replay showed and saved, where it did anything."""
    live = f" {count(report.confirmed, 'case')} also ran live, as a check." * bool(report.confirmed)
    if not report.saved.calls:
        return live.strip() or None
    saved = f"saved {count(report.saved.calls, 'model call')}"
    saved += f" ({dollars(report.saved.cost_usd)} USD)" if report.saved.cost_usd else ""
    if report.kind != "check" or report.having("errored"):
        return f"Replay {saved}."
    unchanged = sum(case.unchanged for case in report.cases)
    if not (reached := sum(case.selected for case in report.cases) - unchanged):
        same = "Every case sent the model the same requests and gave the same answer."
        return f"{same}{live} Replay {saved}."
    rest = f", and {unchanged:,} replayed unchanged" if unchanged else ""
    return f"The change reaches {count(reached, 'case')}{rest}.{live} Replay {saved}."


WITHHELD_NOTE = (
    "What the agent and its model said is left out, since `publish_answers = false`. "
    "To see it, run `goldgate check` or `goldgate run --case ID` on your own machine."
)
_VARY = (
    " If the agent makes such a value up anew each time, add a pattern for it to the agent's "
    "`vary`."
)


def request_change(change: RequestDifference) -> str:
    also = f" (and {', '.join(change.others[:3])})" if change.others else ""
    return f"Model call {change.call}, {change.part}{also}"


def unreplayed(item: tuple[str, RequestDifference]) -> str:
    name, change = item
    said = f"{request_change(change)}, differs from the recording of `{name}`."
    return said + _VARY * change.by_chance


def fails(case: CaseReport) -> bool:
    """Whether most of its trials at head failed, whoever is to blame."""
    graded = case.head is not None and case.head.trials > 0 and case.outcome != "errored"
    return graded and not (case.head and case.head.most_passed)


def verdict(report: Report) -> str:
    """The first words of every report."""
    selected = sum(case.selected for case in report.cases)
    if report.partial:
        part = f"Partial check, {selected:,} of {count(len(report.cases), 'case')}."
        return f"{part} {verdict(replace(report, partial=False))}"
    if report.kind == "plan":
        calls = report.estimated_calls
        estimate = f", about {count(calls, 'agent call')}" if calls else ""
        return f"Plan: {selected:,} of {count(len(report.cases), 'case')} to run{estimate}."
    if report.kind == "run" or (report.kind == "drift" and report.having("regressed")):
        return _run_verdict(report)
    obstacles = "; ".join(_obstacles(report))
    if report.accepted_by:
        return f"Passed, accepted by `{report.accepted_by}`: {obstacles or 'see below'}."
    if report.verdict == "inconclusive":
        return f"Inconclusive{' (advice only)' * report.advises}: {obstacles or 'not evaluated'}."
    if report.kind == "drift":
        drifted = count(len(report.having("drifted")), "case has", "cases have")
        if report.verdict == "blocked":
            return f"Drift: {drifted} begun to fail."
        broken = count(report.still_broken, "case is", "cases are")
        return f"No drift, but {broken} still broken." if report.still_broken else "No drift."
    if report.verdict == "blocked":
        word = "Would block (advice only)" if report.advises else "Blocked"
        also = "; ".join(_gains_and_losses(report))
        return f"{word}: {obstacles or 'see below'}." + f" Also: {also}." * bool(also)
    if not report.relevant:
        return "Passed: nothing here touches the agent or its cases."
    return f"Passed: {'; '.join(['no regression', *_gains_and_losses(report), *_asides(report)])}."


def context(report: Report) -> str:
    """What follows the verdict on its line: the pass rates, and what was compared."""
    if report.kind == "run":
        return f"Commit {commit(report)}, {models(report)}."
    base = f"`{report.base[:7]}`" if report.base else "the base"
    if report.kind == "drift":
        base = "the stored baseline"
    elif report.base_name and not (report.base or "").startswith(report.base_name):
        base = f"`{report.base_name}` at {base}" if report.base else f"`{report.base_name}`"
    before, after = _rate(report.base_rate), _rate(report.head_rate)
    errored = len(report.having("errored"))
    if after is None or 0 < errored == sum(case.selected for case in report.cases):
        return "" if base == "the base" else f"Compared with {base}."
    if before is None:
        return f"Pass rate {after}, with no results for {base}."
    rates = f"Pass rate {before} → {after} against {base}."
    if errored:
        rates += " A case with no result counts as not passed."
    elif report.base_rate and 2 * report.base_rate.passed < report.base_rate.trials:
        rates += " Most cases already fail on the base, so this check can see little."
    return rates


def commit(report: Report) -> str:
    return f"`{report.head[:7] or 'none'}`" + (" plus uncommitted work" if report.dirty else "")


def models(report: Report) -> str:
    names = ", ".join(f"`{model}`" for model in report.models)
    return f"model{'s' * (len(report.models) > 1)} {names or 'not reported'}"


def _rate(tally: Tally | None) -> str | None:
    return f"{tally} ({percent(tally)})" if tally and tally.trials else None


def _run_verdict(report: Report) -> str:
    tally = report.head_rate
    score = f"{tally} pass ({percent(tally)})" if tally and tally.trials else "no case was graded"
    if errored := len(report.having("errored")):
        ungraded = f"{count(errored, 'case')} not evaluated"
        score = f"{score}; {ungraded}" if tally and tally.trials > errored else ungraded
    if regressed := len(report.having("regressed")):
        fallen = count(regressed, "case newly fails", "cases newly fail")
        return f"Broken{' (advice only)' * report.advises}: {fallen}, with no acceptance; {score}."
    if report.verdict == "inconclusive":
        return f"Inconclusive: {score}."
    if report.verdict == "blocked":
        return f"Failed: {score}."
    return f"{score}." if tally and tally.trials else "Nothing to run."


def _gains_and_losses(report: Report) -> list[str]:
    """Those that do not block. Beside a break, a measure says little: a refusal is cheap."""
    fixed = [count(len(report.fixed), "case fixed", "cases fixed")] * bool(report.fixed)
    scores = [score for score in score_wording.changed(report) if not score.blocks]
    if report.having("regressed"):
        scores = [score for score in scores if not score.is_measure]
    return fixed + _score_phrases(scores, report)


def _score_phrases(scores: Sequence[ScoreChange], report: Report) -> list[str]:
    phrases = [score_wording.phrase(score, report) for score in scores[:_SCORES_NAMED]]
    rest = len(scores[_SCORES_NAMED:])
    return phrases + [f"{rest} more in the table"] * bool(rest)


def _asides(report: Report) -> list[str]:
    """What does not block, though a green check alone would give the wrong idea."""
    weakened = sum(edit.needs_acceptance for edit in report.golden_edits)
    found = [
        (sum(map(fails, report.having("new"))), "new case fails", "new cases fail"),
        (len(report.having("drifted")), "case has drifted", "cases have drifted"),
        (sum(bool(case.forbidden) for case in report.cases), *_FORBIDDEN),
        (weakened, "golden edit to review", "golden edits to review"),
    ]
    return [count(*each) for each in found if each[0]]


def _obstacles(report: Report) -> list[str]:
    masking = sum(edit.hides_failure for edit in report.golden_edits)
    edits = len(report.edits_in_the_way) - masking
    needs = "" if report.accepted_by else f" need{'s' * (edits == 1)} acceptance"
    found = [
        (masking, "golden edit hides a failure", "golden edits hide failures"),
        (len(report.having("regressed")), "case newly fails", "cases newly fail"),
        (sum(case.may_be_worse for case in report.cases), "more may be worse", "more may be worse"),
        (edits, f"golden edit{needs}", f"golden edits{needs}"),
    ]
    phrases = [count(*each) for each in found if each[0]]
    phrases += _score_phrases(report.blocking_scores, report)
    if report.blockers and not phrases:
        phrases.append(count(len(report.blockers), "check on the suite fails", "checks fail"))
    if errored := len(report.having("errored")):
        phrases.append(f"{count(errored, 'case')} not evaluated")
    elif report.problems:
        graded = any(case.selected and case.head and case.head.trials for case in report.cases)
        phrases.append("not evaluated in full" if graded else "not evaluated")
    return phrases
