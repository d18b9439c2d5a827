"""What `goldgate history` prints, as text or JSON, and the labels that it gives to runs."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from goldgate.history.analysis import SuiteState, baseline_results, caveats, flakiest, latest_streak
from goldgate.history.case_versions import CaseVersions
from goldgate.history.queries import PastResult, PastRun, SuiteHistory
from goldgate.records.secrets import Redactor
from goldgate.records.tally import Tally
from goldgate.records.trials import mean_scores
from goldgate.report.json_ import SCHEMA, dumps
from goldgate.report.plain import clip, inert, plain
from goldgate.report.wording import count, percent

_MOST_NAMED = 5  # of the failing cases, of the flaky ones, and of the scores in a table
_LONGEST_REASON = 160
_RUN_HEADER = ("When (UTC)", "Commit", "Run", "Model")
_RUN_FIELDS = "run_id ran_at git_sha agent_model role pull_request suspect dirty suite_size"


class Page(Protocol):
    """What a command shows about one suite."""

    def lines(self) -> Iterator[str]:
        """Yield the text, which is safe to print."""

    def data(self) -> dict[str, Any]: ...


def as_text(pages: Sequence[Page]) -> str:
    text = "\n\n".join("\n".join(page.lines()) for page in pages)
    return text or "No runs yet. `goldgate run` records one."


def as_json(pages: Sequence[Page]) -> str:
    return dumps({"schema": SCHEMA, "suites": Redactor().record([page.data() for page in pages])})


class SuitePage:
    """A suite's last runs, its flakiest cases and its health notes."""

    def __init__(
        self, history: SuiteHistory, runs: list[PastRun], notes: list[str], *, now: bool
    ) -> None:
        """With `now`, the page also says how the suite stands."""
        self.history, self.notes = history, notes
        self.runs = [(run, history.statuses(run)) for run in runs]
        self.scores = [
            mean_scores(history.scores(run).values()) if run.is_graded else {} for run in runs
        ]
        self.flaky = list(flakiest(history.store, runs).items())
        self.state = SuiteState.read(history) if now else None

    def lines(self) -> Iterator[str]:
        shown = f"{count(len(self.runs), 'run')}, newest first" if self.runs else "no such run"
        yield plain(f"Suite {self.history.suite}: {shown}")
        rows = [
            (
                *_run_cells(run),
                str(Tally(own["pass"], run.cases)),
                run_rate(self.history, run, own["pass"], own["error"]),
            )
            for run, own in self.runs
        ]
        yield from _table_of_runs((*_RUN_HEADER, "Passed", "Rate"), rows, self.scores)
        if self.state:
            yield from ("", *map(plain, self._now(self.state)))
        if self.flaky:
            yield from ("", "Flakiest in these runs, with the agent unchanged")
            flaky = [(case_id, str(tally)) for case_id, tally in self.flaky[:_MOST_NAMED]]
            yield from _table(("Case", "Trials passed"), flaky)
            if more := len(self.flaky[_MOST_NAMED:]):
                yield f"  and {more:,} more"
        if self.notes:
            yield from ("", "Health", *(plain(f"  {note}") for note in self.notes))

    def data(self) -> dict[str, Any]:
        runs = [
            run_data(run)
            | {"passed": own["pass"], "errors": own["error"], "cases": run.cases}
            | {"rate": Tally(own["pass"], run.cases).rate, "graded": run.is_graded}
            | {"scores": scores}
            for (run, own), scores in zip(self.runs, self.scores, strict=True)
        ]
        flaky = [{"id": id_, "passed": t.passed, "trials": t.trials} for id_, t in self.flaky]
        now = None
        if (state := self.state) and state.run:
            now = {"git_sha": state.run.git_sha, "passed": state.rate.passed}
            now |= {"cases": state.rate.trials, "rate": state.rate.rate}
            now |= {"failing": state.having("fail"), "not_graded": state.having("error")}
            now |= {"scores": state.scores(self.history)}
        found = {"runs": runs, "now": now, "flaky": flaky, "notes": self.notes}
        return {"suite": self.history.suite, **found}

    def _now(self, state: SuiteState) -> Iterator[str]:
        if state.run:
            yield f"Now, at {run_commit(state.run)}: {state.rate} pass ({percent(state.rate)})"
        if means := state.scores(self.history):
            yield f"  scores: {scores_text(means)}"
        for name, ids in (("failing", state.having("fail")), ("not graded", state.having("error"))):
            if ids:
                more = ", …" if len(ids) > _MOST_NAMED else ""
                yield f"  {len(ids):,} {name}: {', '.join(ids[:_MOST_NAMED])}{more}"
        yield from caveats(self.history, state)


class CasePage:
    """One case's last results, and when it began to fail."""

    def __init__(
        self,
        history: SuiteHistory,
        versions: CaseVersions,
        case_id: str,
        shown: list[PastResult],
        limit: int,
    ) -> None:
        self.history, self.versions, self.results, self.case_id = history, versions, shown, case_id
        self.streak = latest_streak(baseline_results(history, case_id), limit)

    def lines(self) -> Iterator[str]:
        yield plain(f"Case {self.case_id} of suite {self.history.suite}")
        yield from map(plain, self.summary())
        yield ""
        rows = [(*_run_cells(each.run), result_text(each), _why(each)) for each in self.results]
        scores = [self.history.scores_of(each) for each in self.results]
        yield from _table_of_runs((*_RUN_HEADER, "Result", "Why"), rows, scores)

    def data(self) -> dict[str, Any]:
        names = ("last_passed", "began_to_fail", "passed_again")
        turns = zip(names, self.streak or (None, None, None), strict=True)
        return (
            {"suite": self.history.suite, "case": self.case_id}
            | {name: result and result_data(self.history, result) for name, result in turns}
            | {"runs": [result_data(self.history, each) for each in self.results]}
        )

    def summary(self) -> Iterator[str]:
        """Yield sentences on when the case began to fail, and what changed then."""
        if not self.streak:
            if any(each.is_graded for each in baseline_results(self.history, self.case_id)):
                yield "It has not failed in the recent baselines."
            else:
                yield "No run of a clean commit has graded it yet."
            return
        last_pass, failure, repair = self.streak
        if last_pass:
            failed, passed = _commit_and_day(failure), _commit_and_day(last_pass)
            yield f"It began to fail at {failed}, and last passed at {passed}."
            if edit := self.versions.at_run(last_pass).edited_parts(self.versions.at_run(failure)):
                yield f"The case was edited between the two: its {edit}."
            if not edit or last_pass.run.fingerprint != failure.run.fingerprint:
                yield _what_changed(last_pass.run, failure.run)
        else:
            yield f"It failed from its first recorded run, at {_commit_and_day(failure)}."
        if repair:
            yield f"It has passed since {_commit_and_day(repair)}."


def _what_changed(old: PastRun, new: PastRun) -> str:
    """Return a sentence on what differs between a run that passed and one that failed."""
    if old.agent_model and new.agent_model and old.agent_model != new.agent_model:
        return f"Between the two, the model changed from {old.agent_model} to {new.agent_model}."
    if old.fingerprint == new.fingerprint:
        return "The agent's files were the same in both: look at a service, or chance."
    return f"The agent changed between the two: git diff {old.git_sha[:7]} {new.git_sha[:7]}"


def _commit_and_day(result: PastResult) -> str:
    return f"{result.run.git_sha[:7]} ({result.run.ran_at[:10]})"


def _why(result: PastResult) -> str:
    return "" if result.status == "pass" else clip(plain(result.reason), _LONGEST_REASON)


def _run_cells(run: PastRun) -> tuple[str, ...]:
    return run_time(run), run_commit(run), run_kind(run), run.agent_model or "-"


def _table_of_runs(
    header: Sequence[str], rows: Sequence[Sequence[str]], scores: Sequence[dict[str, float]]
) -> Iterator[str]:
    """Yield a table with a column for each score, after the columns that name the run."""
    names = list(dict.fromkeys(name for own in scores for name in own))
    shown = sorted(names[:_MOST_NAMED])  # those of the newest runs
    cells = [[f"{own[name]:.2f}" if name in own else "-" for name in shown] for own in scores]
    at = len(_RUN_HEADER)
    rows = [(*row[:at], *own, *row[at:]) for row, own in zip(rows, cells, strict=True)]
    yield from _table((*header[:at], *map(plain, shown), *header[at:]), rows)
    if more := len(names[_MOST_NAMED:]):
        yield f"  `--format json` has {count(more, 'more score')}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        cells = [header, *([plain(cell) for cell in row] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            yield inert("  " + "  ".join(map(str.ljust, row, widths))).rstrip()


# Labels and JSON, which `show` and the HTML report share.


def run_kind(run: PastRun) -> str:
    """Return what kind of run it was, such as "baseline" or "PR #12"."""
    if run.pull_request:
        name = f"PR #{run.pull_request}" + (" base" if run.role == "base" else "")
    elif run.role == "head":
        name = "check"
    else:
        name = "uncommitted" if run.dirty else run.role
    return f"{name} (outage?)" if run.suspect else name


def run_commit(run: PastRun) -> str:
    """Return the short commit id, with "+" if there was uncommitted work."""
    return run.git_sha[:7] + ("+" if run.dirty else "")


def run_time(run: PastRun) -> str:
    return run.ran_at[:16].replace("T", " ")


def run_rate(history: SuiteHistory, run: PastRun, passed: int, errors: int) -> str:
    """Return the run's pass rate in words.

    A partial run gets none, since beside whole runs its rate would look like a sudden fall or rise.
    """
    if not run.is_graded:
        return "not graded"
    if history.is_whole(run):
        text = percent(Tally(passed, run.cases))
    else:
        text = f"(only {count(run.cases, 'case')} ran)"
    return f"{text}, {errors:,} not graded" if errors else text


def result_text(result: PastResult) -> str:
    """Return a result in words, such as "fail 1/3"."""
    return f"{result.status} {result.tally}" + (" (by review)" if result.is_reviewed else "")


def scores_text(means: dict[str, float]) -> str:
    """Return scores in words, such as "complete 0.75, recall 1.00"."""
    return ", ".join(f"{name} {mean:.2f}" for name, mean in means.items())


def run_data(run: PastRun) -> dict[str, Any]:
    return {name: getattr(run, name) for name in _RUN_FIELDS.split()}


def result_data(history: SuiteHistory, result: PastResult) -> dict[str, Any]:
    tally = {"passed": result.tally.passed, "trials": result.tally.trials}
    why = {"reason": result.reason, "turn": result.turn}
    scores = history.scores_of(result)
    return run_data(result.run) | {"status": result.status, **tally, **why, "scores": scores}
