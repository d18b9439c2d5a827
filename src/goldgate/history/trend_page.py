"""Renders past runs as one HTML file, for `goldgate report`.

Every figure is worked out here, by the queries that `history` and `show` use, and the page's script
only draws. Users' text reaches the page only as JSON, which the script shows as text.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from goldgate.history import pages
from goldgate.history.analysis import SuiteState, caveats, flakiest, is_counted
from goldgate.history.archive import Archive
from goldgate.history.pages import CasePage
from goldgate.history.queries import SHOWN_ROLES, PastResult, PastRun, SuiteHistory
from goldgate.history.side_by_side import CaseComparison
from goldgate.records.secrets import Redactor
from goldgate.records.trials import Role, Status, now
from goldgate.report.page import content_policy
from goldgate.report.plain import clip
from goldgate.report.wording import count, percent

ROLES: tuple[Role, ...] = ("baseline", "local")  # a pull request is not part of the trend
_LONGEST = 4000  # characters of one passage
_MOST_FIGURES = 5  # of scores
_NOTABLE = 0.25  # a move of one case's score: a step on the judge's scale
_SCRIPTS = ("trend.js", "place.js", "report.js")
_REDACTOR = Redactor()


def as_html(archive: Archive, suites: Sequence[str], limit: int) -> str:
    """Return the page for the last `limit` runs of each suite."""
    environment = Environment(
        loader=PackageLoader("goldgate.history"), autoescape=True, undefined=StrictUndefined
    )
    folder = files("goldgate.history") / "templates"
    style = (folder / "report.css").read_text("utf-8")
    script = "".join((folder / name).read_text("utf-8") for name in _SCRIPTS)
    return environment.get_template("report.html.j2").render(
        suites=[_suite_data(archive, suite, limit) for suite in suites],
        written=now()[:16].replace("T", " "),
        style=style,
        script=script,
        policy=content_policy(style=style, script=script),
    )


def _suite_data(archive: Archive, suite: str, limit: int) -> dict[str, Any]:
    """Return all that the script draws for one suite."""
    _fetch_earlier_runs(archive, suite, limit)
    history, versions = archive.history(suite), archive.versions(suite)
    state, runs = SuiteState.read(history), _shown_runs(history, limit)
    grid, flaky = _Grid(history, runs), flakiest(history.store, runs)
    ranks = {case_id: rank for rank, case_id in enumerate(flaky)}

    def row(case_id: str) -> dict[str, Any]:
        current, newest = state.results.get(case_id), grid.newest.get(case_id)
        shown, case = current or grid.newest[case_id], versions.today.get(case_id)
        later = newest if newest and newest.run.ran_at > shown.run.ran_at else None
        compared = CaseComparison(history, versions, shown, later)
        seen = grid.counted[case_id]
        if current:
            why = "" if current.status == "pass" else current.reason
        else:
            why = "no longer in the suite" if seen else "in no run that counts"
        has_failed = "fail" in seen or shown.status == "fail"
        summary = CasePage(history, versions, case_id, [], limit).summary() if has_failed else ()
        return {
            "id": _text(case_id),
            "tags": list(map(_text, case.tags if case else ())),
            "now": current and current.status,
            "why": _text(why),
            "marks": grid.marks[case_id].ljust(len(runs), "-"),
            "changed": {"pass", "fail"} <= seen,
            "flaky": [ranks[case_id], str(flaky[case_id])] if case_id in flaky else None,
            "question": _text(compared.question or ""),
            "about": _passages({"History": " ".join(summary)} | compared.about()),
            "sides": [
                [side.title, _passages(compared.passages(side, tool_results=False))]
                for side in compared.sides
            ],
        }

    return {
        "name": _text(suite),
        "figures": _figures(state, len(flaky), len(runs)) + _score_figures(grid.runs),
        "caveats": caveats(history, state),
        "runs": grid.runs,
        "cases": [row(case_id) for case_id in sorted(grid.newest.keys() | state.results)],
    }


def _fetch_earlier_runs(archive: Archive, suite: str, limit: int) -> None:
    """Fetch runs older than the page's, back to where the failures that it shows began."""
    oldest, *later = _shown_runs(archive.history(suite), limit)
    archive.fetch_to_whole_run(suite, oldest.ran_at)
    history = archive.history(suite)
    last = SuiteState.read(history)
    first = SuiteState.read(history, before=later[0].ran_at) if later else last
    not_passing = {*first.having("fail"), *last.having("fail"), *last.having("error")}
    archive.fetch_to_last_pass(suite, sorted(not_passing))


def _shown_runs(history: SuiteHistory, limit: int) -> list[PastRun]:
    """Return the runs to show, oldest first. A suite that has only checks shows those."""
    return (history.latest(ROLES, limit) or history.latest(SHOWN_ROLES, limit))[::-1]


def _figures(state: SuiteState, flaky: int, runs: int) -> list[tuple[str, str, str]]:
    """Return the headline figures, each as its label, value and caption."""
    if not (run := state.run):
        return [("Pass rate", "not graded", f"in the last {count(runs, 'run')}")]
    among = f"of {count(state.rate.trials, 'case')}"
    return [
        ("Pass rate", percent(state.rate), f"{state.rate} at {pages.run_commit(run)}"),
        ("Failing now", f"{len(state.having('fail')):,}", among),
        *([("Not graded", f"{len(ids):,}", among)] if (ids := state.having("error")) else []),
        ("Flaky", f"{flaky:,}", f"in the last {count(runs, 'run')}"),
        ("Model", _text(run.agent_model or "not reported"), f"as of {pages.run_time(run)}"),
    ]


def _score_figures(points: Sequence[dict[str, Any]]) -> list[tuple[str, str, str]]:
    """Return a headline figure for each score, with its first value in the chart as the caption."""
    scored = [point for point in points if "scores" in point]
    figures = []
    for name, mean in scored[-1]["scores"].items() if scored else ():
        first = next(point for point in scored if name in point["scores"])
        was = f"{first['scores'][name]:.2f} on {first['day']}"
        figures.append((f"Score {name}", f"{mean:.2f}", "" if first is scored[-1] else was))
    return figures[:_MOST_FIGURES]


class _Grid:
    """The chart's points and the grid of cases by runs, built one run at a time to save memory."""

    def __init__(self, history: SuiteHistory, oldest_first: Sequence[PastRun]) -> None:
        self.runs: list[dict[str, Any]] = []
        self.marks: dict[str, str] = defaultdict(str)
        self.counted: dict[str, set[str]] = defaultdict(set)  # statuses, in the runs that count
        self.newest: dict[str, PastResult] = {}
        state = SuiteState.read(history, before=oldest_first[0].ran_at)
        model, before = None, {id_: result.status for id_, result in state.results.items()}
        for column, run in enumerate(oldest_first):
            results, does_count = history.results(run), is_counted(history, run)
            self.newest |= results
            for case_id, result in results.items():
                self.marks[case_id] = self.marks[case_id].ljust(column, "-") + _mark(result)
                if does_count:
                    self.counted[case_id].add(result.status)
            point = {
                "commit": pages.run_commit(run),
                "day": run.ran_at[:10],
                "graded": run.is_graded,
            }
            statuses = Counter(result.status for result in results.values())
            about = _run_caption(history, run, statuses)
            if state.run and run.is_graded:
                moved = _moved_cases(history, state, results)
                point["changes"] = _changed_cases(before, results) | moved
            if does_count:
                # An error says nothing about a case, so its earlier status stands.
                before |= {id_: r.status for id_, r in results.items() if r.is_graded}
                state = state.after(history, run, results)
                point["rate"] = 100 * state.rate.rate
                if not history.is_whole(run):
                    about += f" · with the other cases {state.rate} ({percent(state.rate)})"
                point["scores"] = scores = state.scores(history)
                about += f" · {pages.scores_text(scores)}" if scores else ""
                if model and run.agent_model not in (None, model):
                    point["newModel"] = _text(run.agent_model or "")
                model = run.agent_model or model
            self.runs.append(point | {"about": about})


def _changed_cases(
    before: dict[str, Status], results: dict[str, PastResult]
) -> dict[str, list[str]]:
    """Return the ids of the cases whose status changed, by their new status or as "new"."""
    changed: dict[str, list[str]] = defaultdict(list)
    for case_id, result in sorted(results.items()):
        if result.status != before.get(case_id):
            kind = result.status if case_id in before or not result.is_graded else "new"
            changed[kind].append(_text(case_id))
    return changed


def _moved_cases(
    history: SuiteHistory, before: SuiteState, results: dict[str, PastResult]
) -> dict[str, list[str]]:
    """Return the ids of the cases with a notably "lower" or "higher" score, the furthest first."""
    moves: list[tuple[float, str]] = []
    for case_id in results.keys() & before.results.keys():
        old, new = history.scores_of(before.results[case_id]), history.scores_of(results[case_id])
        moves += [(round(new[name] - old[name], 6), case_id) for name in old.keys() & new.keys()]
    moves.sort(key=lambda move: (-abs(move[0]), move[1]))
    found = {
        "lower": [case_id for by, case_id in moves if by <= -_NOTABLE],
        "higher": [case_id for by, case_id in moves if by >= _NOTABLE],
    }
    return {kind: list(map(_text, dict.fromkeys(ids))) for kind, ids in found.items() if ids}


def _mark(result: PastResult) -> str:
    """Return the letter for a cell of the grid: p passed, m mostly passed, f failed, e error."""
    if result.status == "pass":
        return "m" if 0 < result.tally.passed < result.tally.trials else "p"
    return "f" if result.is_graded else "e"


def _run_caption(history: SuiteHistory, run: PastRun, statuses: Counter[Status]) -> str:
    rate = pages.run_rate(history, run, statuses["pass"], statuses["error"])
    names = pages.run_time(run), pages.run_commit(run), pages.run_kind(run)
    model = _text(run.agent_model or "model not reported")
    return " · ".join([*names, model, f"{statuses['pass']}/{run.cases} passed", rate])


def _passages(passages: dict[str, str]) -> list[tuple[str, str]]:
    return [(label, _text(text)) for label, text in passages.items() if text]


def _text(text: str) -> str:
    """Return a user's text redacted, and cut to length."""
    return clip(_REDACTOR.text(text), _LONGEST)
