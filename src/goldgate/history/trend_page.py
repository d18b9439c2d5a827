"""Past runs as one HTML file. Users' text reaches it only as JSON, which a script shows as text.

Every figure is worked out here, by the queries that `history` and `show` use. The script draws.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from goldgate.history import pages
from goldgate.history.analysis import SuiteState, caveats, counts, flakiest
from goldgate.history.archive import Archive
from goldgate.history.pages import CasePage
from goldgate.history.queries import SHOWN, Past, PastResult, PastRun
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
    environment = Environment(
        loader=PackageLoader("goldgate.history"), autoescape=True, undefined=StrictUndefined
    )
    folder = files("goldgate.history") / "templates"
    style = (folder / "report.css").read_text("utf-8")
    script = "".join((folder / name).read_text("utf-8") for name in _SCRIPTS)
    return environment.get_template("report.html.j2").render(
        suites=[_suite(archive, suite, limit) for suite in suites],
        written=now()[:16].replace("T", " "),
        style=style,
        script=script,
        policy=content_policy(style=style, script=script),
    )


def _suite(archive: Archive, suite: str, limit: int) -> dict[str, Any]:
    _fill(archive, suite, limit)
    past, versions = archive.past(suite), archive.versions(suite)
    state, window = SuiteState.read(past), _window(past, limit)
    grid, flaky = _Grid(past, window), flakiest(past.store, window)
    ranks = {case_id: rank for rank, case_id in enumerate(flaky)}

    def row(case_id: str) -> dict[str, Any]:
        current, newest = state.results.get(case_id), grid.newest.get(case_id)
        shown, case = current or grid.newest[case_id], versions.today.get(case_id)
        later = newest if newest and newest.run.ran_at > shown.run.ran_at else None
        compared = CaseComparison(past, versions, shown, later)
        seen = grid.counted[case_id]
        if current:
            why = "" if current.status == "pass" else current.reason
        else:
            why = "no longer in the suite" if seen else "in no run that counts"
        has_failed = "fail" in seen or shown.status == "fail"
        story = CasePage(past, versions, case_id, [], limit).story() if has_failed else ()
        return {
            "id": _text(case_id),
            "tags": list(map(_text, case.tags if case else ())),
            "now": current and current.status,
            "why": _text(why),
            "marks": grid.marks[case_id].ljust(len(window), "-"),
            "changed": {"pass", "fail"} <= seen,
            "flaky": [ranks[case_id], str(flaky[case_id])] if case_id in flaky else None,
            "question": _text(compared.question or ""),
            "about": _passages({"History": " ".join(story)} | compared.about()),
            "sides": [
                [side.title, _passages(compared.passages(side, tool_results=False))]
                for side in compared.sides
            ],
        }

    return {
        "name": _text(suite),
        "figures": _figures(state, len(flaky), len(window)) + _score_figures(grid.runs),
        "caveats": caveats(past, state),
        "runs": grid.runs,
        "cases": [row(case_id) for case_id in sorted(grid.newest.keys() | state.results)],
    }


def _fill(archive: Archive, suite: str, limit: int) -> None:
    """Fetches runs older than the page's, back to where the failures that it shows began."""
    oldest, *later = _window(archive.past(suite), limit)
    archive.fill_to_whole_run(suite, oldest.ran_at)
    past = archive.past(suite)
    last = SuiteState.read(past)
    first = SuiteState.read(past, before=later[0].ran_at) if later else last
    unwell = {*first.having("fail"), *last.having("fail"), *last.having("error")}
    archive.fill_to_last_pass(suite, sorted(unwell))


def _window(past: Past, limit: int) -> list[PastRun]:
    """Oldest first. A suite that has only been checked, and never run, has its checks to show."""
    return (past.latest(ROLES, limit) or past.latest(SHOWN, limit))[::-1]


def _figures(state: SuiteState, flaky: int, runs: int) -> list[tuple[str, str, str]]:
    if not (run := state.run):
        return [("Pass rate", "not graded", f"in the last {count(runs, 'run')}")]
    among = f"of {count(state.rate.trials, 'case')}"
    return [
        ("Pass rate", percent(state.rate), f"{state.rate} at {pages.commit(run)}"),
        ("Failing now", f"{len(state.having('fail')):,}", among),
        *([("Not graded", f"{len(ids):,}", among)] if (ids := state.having("error")) else []),
        ("Flaky", f"{flaky:,}", f"in the last {count(runs, 'run')}"),
        ("Model", _text(run.agent_model or "not reported"), f"as of {pages.when(run)}"),
    ]


def _score_figures(points: Sequence[dict[str, Any]]) -> list[tuple[str, str, str]]:
    """Each score as it stands, beside the first value that the chart has of it."""
    scored = [point for point in points if "scores" in point]
    figures = []
    for name, mean in scored[-1]["scores"].items() if scored else ():
        first = next(point for point in scored if name in point["scores"])
        was = f"{first['scores'][name]:.2f} on {first['day']}"
        figures.append((f"Score {name}", f"{mean:.2f}", "" if first is scored[-1] else was))
    return figures[:_MOST_FIGURES]


class _Grid:
    """The runs in the page, and a mark for each case in each. It holds one run at a time."""

    def __init__(self, past: Past, oldest_first: Sequence[PastRun]) -> None:
        self.runs: list[dict[str, Any]] = []
        self.marks: dict[str, str] = defaultdict(str)
        self.counted: dict[str, set[str]] = defaultdict(set)  # statuses, in the runs that count
        self.newest: dict[str, PastResult] = {}
        state = SuiteState.read(past, before=oldest_first[0].ran_at)
        model, before = None, {id_: result.status for id_, result in state.results.items()}
        for column, run in enumerate(oldest_first):
            results, does_count = past.results(run), counts(past, run)
            self.newest |= results
            for case_id, result in results.items():
                self.marks[case_id] = self.marks[case_id].ljust(column, "-") + _mark(result)
                if does_count:
                    self.counted[case_id].add(result.status)
            point = {"commit": pages.commit(run), "day": run.ran_at[:10], "graded": run.is_graded}
            about = _about(past, run, Counter(result.status for result in results.values()))
            if state.run and run.is_graded:
                point["changes"] = _changes(before, results) | _moves(past, state, results)
            if does_count:
                # An error says nothing of a case, so what it did before still stands.
                before |= {id_: r.status for id_, r in results.items() if r.is_graded}
                state = state.after(past, run, results)
                point["rate"] = 100 * state.rate.rate
                if not past.is_whole(run):
                    about += f" · with the other cases {state.rate} ({percent(state.rate)})"
                point["scores"] = scores = state.scores(past)
                about += f" · {pages.scores(scores)}" if scores else ""
                if model and run.agent_model not in (None, model):
                    point["newModel"] = _text(run.agent_model or "")
                model = run.agent_model or model
            self.runs.append(point | {"about": about})


def _changes(before: dict[str, Status], results: dict[str, PastResult]) -> dict[str, list[str]]:
    """The cases whose status is not what it was, by their status or as "new"."""
    changed: dict[str, list[str]] = defaultdict(list)
    for case_id, result in sorted(results.items()):
        if result.status != before.get(case_id):
            kind = result.status if case_id in before or not result.is_graded else "new"
            changed[kind].append(_text(case_id))
    return changed


def _moves(past: Past, before: SuiteState, results: dict[str, PastResult]) -> dict[str, list[str]]:
    """The cases that have a notably "lower" or "higher" score than before, the furthest first."""
    moves: list[tuple[float, str]] = []
    for case_id in results.keys() & before.results.keys():
        old, new = past.scores_of(before.results[case_id]), past.scores_of(results[case_id])
        moves += [(round(new[name] - old[name], 6), case_id) for name in old.keys() & new.keys()]
    moves.sort(key=lambda move: (-abs(move[0]), move[1]))
    found = {
        "lower": [case_id for by, case_id in moves if by <= -_NOTABLE],
        "higher": [case_id for by, case_id in moves if by >= _NOTABLE],
    }
    return {kind: list(map(_text, dict.fromkeys(ids))) for kind, ids in found.items() if ids}


def _mark(result: PastResult) -> str:
    if result.status == "pass":
        return "m" if 0 < result.tally.passed < result.tally.trials else "p"
    return "f" if result.is_graded else "e"


def _about(past: Past, run: PastRun, statuses: Counter[str]) -> str:
    rate = pages.rate(past, run, statuses["pass"], statuses["error"])
    names = pages.when(run), pages.commit(run), pages.kind(run)
    model = _text(run.agent_model or "model not reported")
    return " · ".join([*names, model, f"{statuses['pass']}/{run.cases} passed", rate])


def _passages(passages: dict[str, str]) -> list[tuple[str, str]]:
    return [(label, _text(text)) for label, text in passages.items() if text]


def _text(text: str) -> str:
    return clip(_REDACTOR.text(text), _LONGEST)
