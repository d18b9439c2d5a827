"""The sentences and phrases that every format of a report shares.

Backticks in them mark names, such as a case's id. Each format shows those in its own way.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from goldgate.records.measures import MEASURES
from goldgate.records.report import (
    CaseReport,
    Code,
    Place,
    Problem,
    Remedy,
    Report,
    RequestDifference,
    ScoreChange,
    Spend,
    Undecided,
    known_cost,
)
from goldgate.records.tally import Tally

_SCORES_NAMED = 3
_FORBIDDEN = ("case did something forbidden", "cases did something forbidden")
WITHHELD_NOTE = (
    "What the agent and its model said is left out, since `publish_answers = false`. "
    "To see it, run `goldgate check` or `goldgate run --case ID` on your own machine."
)
_VARY_ADVICE = (
    " If the agent makes such a value up anew each time, add a pattern for it to the agent's "
    "`vary`."
)
IDS_NAMED = 5


# The opening lines of a report.


def verdict(report: Report) -> str:
    """Return the first sentence of a report, such as "Blocked: 2 cases newly fail"."""
    selected = f"{sum(c.selected for c in report.cases):,} of {count(len(report.cases), 'case')}"
    if report.partial:
        return f"Partial check, {selected}. {verdict(replace(report, partial=False))}"
    if report.kind == "plan":
        calls = report.estimated_calls
        estimate = f", about {count(calls, 'agent call')}" if calls else ""
        return f"Plan: {selected} to run{estimate}."
    if report.kind == "run" or (report.kind == "drift" and report.having("regressed")):
        return _run_verdict(report)
    obstacles = "; ".join(_obstacles(report))
    if report.accepted_by:
        return f"Passed, accepted by `{report.accepted_by}`: {obstacles or 'see below'}."
    if report.verdict == "inconclusive":
        word = "Inconclusive (advice only)" if report.advises else "Inconclusive"
        return f"{word}: {obstacles or 'not evaluated'}."
    if report.kind == "drift":
        return _drift_verdict(report)
    if report.verdict == "blocked":
        word = "Would block (advice only)" if report.advises else "Blocked"
        blocked = f"{word}: {obstacles or 'see below'}."
        also = "; ".join(_gains_and_losses(report))
        return f"{blocked} Also: {also}." if also else blocked
    if not report.relevant:
        return "Passed: nothing here touches the agent or its cases."
    findings = ["no regression", *_gains_and_losses(report), *_warnings(report)]
    return f"Passed: {'; '.join(findings)}."


def _drift_verdict(report: Report) -> str:
    if report.verdict == "blocked":
        drifted = count(len(report.having("drifted")), "case has", "cases have")
        return f"Drift: {drifted} begun to fail."
    if report.still_broken:
        return f"No drift, but {count(report.still_broken, 'case is', 'cases are')} still broken."
    return "No drift."


def _run_verdict(report: Report) -> str:
    """Return the verdict of `goldgate run`, or of a push that broke cases."""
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


def _obstacles(report: Report) -> list[str]:
    """Return a phrase for each kind of thing that keeps the check from passing."""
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


def _gains_and_losses(report: Report) -> list[str]:
    """Return phrases for the fixed cases, and for the scores that moved without blocking."""
    fixed = [count(len(report.fixed), "case fixed", "cases fixed")] if report.fixed else []
    scores = [score for score in changed_scores(report) if not score.blocks]
    if report.having("regressed"):  # "cheaper" would mislead: a broken agent is often cheap
        scores = [score for score in scores if not score.is_measure]
    return fixed + _score_phrases(scores, report)


def _warnings(report: Report) -> list[str]:
    """Return phrases for what does not block, but should be read even on a green check."""
    weakened = sum(edit.needs_acceptance for edit in report.golden_edits)
    found = [
        (sum(map(fails, report.having("new"))), "new case fails", "new cases fail"),
        (len(report.having("drifted")), "case has drifted", "cases have drifted"),
        (sum(bool(case.forbidden) for case in report.cases), *_FORBIDDEN),
        (weakened, "golden edit to review", "golden edits to review"),
    ]
    return [count(*each) for each in found if each[0]]


def pass_rates(report: Report) -> str:
    """Return what follows the verdict, such as "Pass rate 60/60 → 58/60 against `main`"."""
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


def _rate(tally: Tally | None) -> str | None:
    return f"{tally} ({percent(tally)})" if tally and tally.trials else None


def replay_summary(report: Report) -> str | None:
    """Return sentences on what replay saved and what ran live, or None if it was unused."""
    unchanged, live = sum(case.unchanged for case in report.cases), ""
    if report.confirmed and unchanged:  # otherwise every case asked the live model anyway
        live = f" {count(report.confirmed, 'case')} also ran live, as a check."
    if not report.saved.calls:
        return live.strip() or None
    saved = f"saved {count(report.saved.calls, 'model call')}"
    saved += f" ({dollars(report.saved.cost_usd)} USD)" if report.saved.cost_usd else ""
    if report.kind != "check" or report.having("errored"):
        return f"Replay {saved}."
    if not (reached := sum(case.selected for case in report.cases) - unchanged):
        same = "Every case sent the model the same requests and gave the same answer."
        return f"{same}{live} Replay {saved}."
    rest = f", and {unchanged:,} replayed unchanged" if unchanged else ""
    return f"The change reaches {count(reached, 'case')}{rest}.{live} Replay {saved}."


def request_change(change: RequestDifference) -> str:
    """Return where a request differs, such as "The agent's 2nd model call, system prompt"."""
    also = f" (and {', '.join(change.others[:3])})" if change.others else ""
    return f"The agent's {_ordinal(change.call)} model call, {change.part}{also}"


def unreplayed(case_id: str, change: RequestDifference) -> str:
    """Return why a case did not replay, with advice if its requests differ in every trial."""
    said = f"{request_change(change)}, differs from the recording of `{case_id}`."
    return said + _VARY_ADVICE if change.by_chance else said


# Scores and measures.


def changed_scores(report: Report) -> list[ScoreChange]:
    """Return the scores and measures that moved: those that block, then scores, then measures."""
    scores = (score for score in report.scores if score.change != "same")
    return sorted(scores, key=lambda score: (not score.blocks, score.is_measure))


def score_name(score: ScoreChange, report: Report) -> str:
    """Return the score's name, with its suite if the report has several."""
    return f"{score.suite}/{score.name}" if _has_several_suites(report) else score.name


def score_sides(score: ScoreChange, base: float, head: float) -> str:
    """Return two values of this score or measure, such as "0.90 → 0.60"."""
    return " → ".join(_rounded(v) if score.is_measure else f"{v:.2f}" for v in (base, head))


def score_unit(score: ScoreChange) -> str:
    return MEASURES[score.name].unit if score.is_measure else ""


def score_difference(score: ScoreChange) -> str:
    """Return the change with its interval, such as "0.3 worse (99% interval -0.4 to -0.2)"."""
    ends = dict.fromkeys(_signed(score, each) for each in score.interval or ())
    if len(ends) < 2:  # no trial varied
        return _score_amount(score)
    return f"{_score_amount(score)} (99% interval {' to '.join(ends)})"


def unchanged_scores(report: Report) -> str:
    """Return a sentence that lists the scores and measures that did not move, or "".

    A measure that is zero on the base is left out, since it may never have been counted.
    """
    same = [s for s in report.scores if s.change == "same" and (s.base or not s.is_measure)]
    scores = [f"`{score_name(s, report)}` ({s.head:.2f})" for s in same if not s.is_measure]
    moved = {score.name for score in changed_scores(report)}
    measures = {s.name.replace("_", " "): s for s in same if s.is_measure and s.name not in moved}
    return f"No clear change in {', '.join([*scores, *measures])}." if scores or measures else ""


def exceeded_limits(report: Report) -> str:
    """Return sentences that name every score past its limit, or "" if there is none."""
    names = defaultdict(list)
    for score in report.blocking_scores:
        names[_limit_setting(score)].append(f"`{score_name(score, report)}`")
    said = " ".join(f"Past `{limit}`: {', '.join(own)}." for limit, own in names.items())
    return said and said + _limit_advice(report)


def why_it_blocks(score: ScoreChange, report: Report) -> str:
    """Return a sentence on how one score exceeded its limit, and what to do."""
    return (
        f"{_score_phrase(score, report)}: more than `{_limit_setting(score)}` allows."
        + _limit_advice(report)
    )


def _score_phrases(scores: Sequence[ScoreChange], report: Report) -> list[str]:
    phrases = [_score_phrase(score, report) for score in scores[:_SCORES_NAMED]]
    if rest := len(scores[_SCORES_NAMED:]):
        phrases.append(f"{rest} more in the table")
    return phrases


def _score_phrase(score: ScoreChange, report: Report) -> str:
    """Return how a score moved: "`recall` fell from 0.90 to 0.60", or "25x dearer"."""
    if score.is_measure:
        suite = f" in `{score.suite}`" if _has_several_suites(report) else ""
        return _score_amount(score) + suite
    verb = "fell" if score.change == "worse" else "rose"
    return f"`{score_name(score, report)}` {verb} from {score.base:.2f} to {score.head:.2f}"


def _limit_setting(score: ScoreChange) -> str:
    return "gate.max_growth" if score.is_measure else "gate.max_drop"


def _limit_advice(report: Report) -> str:
    advice = " If that is intended, accept it, or raise the limit on the base branch."
    return "" if report.accepted_by else advice


def _has_several_suites(report: Report) -> bool:
    return len({score.suite for score in report.scores}) > 1


def _score_amount(score: ScoreChange) -> str:
    """Return the size and direction of the change, such as "0.30 worse" or "20% slower"."""
    amount = _signed(score, score.head - score.base).lstrip("+-")
    if not score.is_measure:
        return f"{amount} {score.change}"
    measure = MEASURES[score.name]
    return f"{amount} {measure.more if score.head > score.base else measure.less}"


def _signed(score: ScoreChange, by: float) -> str:
    """Return a difference as points for a score ("-0.30"), or relative for a measure ("+20%")."""
    if not (score.is_measure and score.base):
        return f"{by:+.2f}"
    if score.head >= 2 * score.base:
        return f"{_rounded(1 + by / score.base)}x"
    return f"{by / score.base:+.0%}"


def _rounded(value: float) -> str:
    """Return the value as a whole number or, if it is small, to two significant digits."""
    places = max(0, 1 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{places}f}"


# Problems, which the gate reports as codes.


_BASE_FAILS = "the base does as badly, but "


# {detail} is the problem's detail, {aside} is the same in brackets, and the rest are its facts.
_PROBLEMS: dict[Code, str] = {
    "broad drop": "The suite `{suite}` as a whole passes less often than {before}. Neither chance "
    "nor any case named here explains the drop.",
    "crashes more": "The agent now crashes on {head} of {calls} calls, and the base on {base}: "
    "{detail}",
    "under floor": "The pass rate fell from {base} to {head}, under `min_pass_rate` ({floor}).",
    "under threshold": "The pass rate is under the threshold of {threshold}.",
    "judge disagrees": "{detail}",
    "ungraded": "{detail}",
    "no baseline": "there is no baseline (stored results of the base) to compare with{aside}",
    "thin baseline": "too few trials of the base are stored to rule out bad luck{aside}",
    "base ungraded": "the base's answers could not be graded{aside}",
    "head ungraded": "this change's answers could not be graded{aside}",
    "ungraded more": "many more of this change's answers than of the base's could not be graded"
    "{aside}",
    "too few graded": "the result looks worse, but too few trials could be graded{aside}",
    "crashes on a weak case": "the agent crashes now, but seldom passed on the base either{aside}",
    "mostly crashes": "the agent crashes on nearly every case{aside}",
    "waits for the base": _BASE_FAILS + "this change may have reached it, as through a database, "
    "a build or an earlier step{aside}",
    "base set up first": "with no baseline, the base's `setup` ran first, so this change's may "
    "have left a shared service as it was, as with an edited migration",
    "base run settled nothing": _BASE_FAILS + "a run of the base branch did not show why{aside}. "
    "If that branch has moved on, merge it into this one; if it looked like an outage, re-run",
    "base without secrets": _BASE_FAILS + "perhaps only because this job has no secrets",
    "stopped": "{detail}",
    "no cases": "there is no case to run{aside}",
    "nothing evaluated": "no case could be evaluated",
    "useless base": "nothing passes on the base{aside}, so there is no telling whether this "
    "change breaks anything",
    "crashes at first": "nearly every case crashed at its first attempt and never again{aside}. "
    "If that attempt leaves state behind, mend the crash; if a service was starting, re-run",
    "no key": "{detail}",
    "no secrets": "This job has no secrets, so it cannot ask a model anything new. "
    "To evaluate with them, a maintainer reads the code and comments `/goldgate run {sha}`.",
    "stale build": "the agent ran from `{built}`, which seems not to have been built again since "
    "`{source}` changed",
    "not measured": "`max_growth` limits `{measure}`, which is known on only one side in "
    "`{suite}`. If a model has no list price, add it to `[prices]` on the base branch",
    "shards missing": "no results from shard {detail}",
    "shard not stored": "this shard's results were not stored, so they cannot be merged",
    "baseline not stored": "the baseline did not reach origin",
}


_REMEDIES: dict[Remedy, str] = {
    "re-run": "re-run the job",
    "re-run shards": "re-run those jobs",
    "add a case": "add one, or complete a draft",
    "record a baseline": "let the workflow run on a push to the base branch, or run "
    "`goldgate run --baseline` on the base",
    "record more": "record more with `goldgate run --baseline` on the base, or give the agent a "
    "`start` command",
    "mend the agent": "fix it, or give it the keys and services that it needs",
    "mend the base": "fix the base, or its `setup`",
    "run the base branch": "a run of the base branch will tell. Run `goldgate run --baseline` on "
    "it, with services that this change has not touched, and check again",
    "run with secrets": "a maintainer can comment `/goldgate run SHA`",
    "build it": "build it again, best in `setup`; if the changed file is not one of its sources, "
    "list that file in `ignore`",
}


def sentence(problem: Problem) -> str:
    """Return a problem in words, with its file and line and what to do about it."""
    place = problem.place
    return f"{place.path}:{place.line}: {unplaced(problem)}" if place else unplaced(problem)


def unplaced(problem: Problem) -> str:
    """Return a problem in words without its file and line, which an annotation shows itself."""
    aside = f" ({problem.detail})" if problem.detail else ""
    words = _PROBLEMS[problem.code].format(
        detail=problem.detail, aside=aside, **dict(problem.facts)
    )
    if problem.code in get_args(Undecided):
        words = f"{name_list(problem.cases)} could not be decided: {words or 'other errors'}"
    advice = problem.advice or (_REMEDIES[problem.remedy] if problem.remedy else "")
    return f"{words}; {advice}" if advice else words


# Small phrases.


def count(number: int, one: str, many: str | None = None) -> str:
    """Return a number with its noun, such as "1 case" or "1,200 cases"."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _ordinal(number: int) -> str:
    """Return "1st", "2nd", "11th" and so on."""
    last = 0 if number % 100 in (11, 12, 13) else number % 10
    return str(number) + {1: "st", 2: "nd", 3: "rd"}.get(last, "th")


def percent(tally: Tally) -> str:
    """Return the pass rate as a percentage, such as "96.7%"."""
    share = 100 * tally.rate
    if 0 < tally.passed < tally.trials:  # never round "nearly all" to 100%, or "hardly any" to 0%
        share = min(99.9, max(0.1, share))
    return f"{share:.1f}%".replace(".0%", "%")


def dollars(amount: float) -> str:
    """Return an amount without its sign, to four places if it is under a cent."""
    if 0 < amount < 0.01:
        return f"{max(amount, 0.0001):.4f}"
    return f"{amount:,.2f}"


def time_and_cost(took: float, spending: Sequence[Spend]) -> str:
    """Return a footer such as "1 min 5 s · $0.42"."""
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


def name_list(names: Sequence[str]) -> str:
    """Return the first few names in backticks, followed by "and 3 more" if need be."""
    shown = ", ".join(f"`{name}`" for name in names[:IDS_NAMED])
    return shown if len(names) <= IDS_NAMED else f"{shown} and {len(names) - IDS_NAMED} more"


def place(where: Place) -> str:
    """Return a place in words, such as "`system.md` lines 3 to 5"."""
    first, last = where.removed or (where.line, where.last)
    words = f"`{where.path}`"
    if first:
        words += f" lines {first} to {last}" if last and last != first else f" line {first}"
    return f"{words} of the base (removed)" if where.removed else words


def cause(places: Sequence[str]) -> str:
    """Return the places that break a case as one phrase, or "not found" if there are none."""
    if len(places) > 1:
        return " and ".join(places) + ", only together"
    return places[0] if places else "not found"


def commit(report: Report) -> str:
    """Return head's short commit id, and say if there is uncommitted work."""
    return f"`{report.head[:7] or 'none'}`" + (" plus uncommitted work" if report.dirty else "")


def models(report: Report) -> str:
    """Return the agent's models, such as "model `claude-sonnet-5-6`"."""
    names = ", ".join(f"`{model}`" for model in report.models)
    return f"model{'s' * (len(report.models) > 1)} {names or 'not reported'}"


def fails(case: CaseReport) -> bool:
    """Return whether most of the case's trials on head failed, whatever the base did."""
    if case.outcome == "errored" or not (case.head and case.head.trials):
        return False
    return not case.head.most_passed
