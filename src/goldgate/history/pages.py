"""Past runs as text or JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol, Self

from goldgate.history import queries
from goldgate.history.case_history import Spell, committed, latest_spell
from goldgate.history.queries import Entry, Flaky, Result
from goldgate.records.secrets import Redactor
from goldgate.records.trials import Role
from goldgate.report.json_ import SCHEMA, dumps
from goldgate.report.plain import clip, inert, plain
from goldgate.report.wording import count, percent
from goldgate.store.database import Store

_FLAKIEST = 5
_LONGEST_REASON = 160
_RUN_HEADER = ("When (UTC)", "Commit", "Run", "Model")
_RUN_FIELDS = ("run_id", "ran_at", "git_sha", "agent_model", "role", "pull_request", "suspect")


class Page(Protocol):
    """What a command has to say about one suite."""

    def lines(self) -> Iterator[str]:
        """Safe to print."""

    def data(self) -> dict[str, Any]: ...


def as_text(pages: Sequence[Page]) -> str:
    text = "\n\n".join("\n".join(page.lines()) for page in pages)
    return text or "No runs yet. `goldgate run` records one."


def as_json(pages: Sequence[Page]) -> str:
    return dumps({"schema": SCHEMA, "suites": Redactor().record([page.data() for page in pages])})


@dataclass
class SuitePage:
    suite: str
    entries: list[Entry]
    flaky: list[Flaky]
    notes: list[str]

    @classmethod
    def read(
        cls,
        store: Store,
        suite: str,
        roles: Sequence[Role],
        limit: int,
        pull_request: int | None,
        notes: list[str],
    ) -> Self:
        entries = queries.latest(store, suite, roles, limit, pull_request)
        return cls(suite, entries, queries.flakiest(store, entries), notes)

    def lines(self) -> Iterator[str]:
        shown = (
            f"{count(len(self.entries), 'run')}, newest first" if self.entries else "no such run"
        )
        yield plain(f"Suite {self.suite}: {shown}")
        rows = [(*_run_cells(each), str(each.rate), self._rate(each)) for each in self.entries]
        yield from _table((*_RUN_HEADER, "Passed", "Rate"), rows)
        if self.flaky:
            yield from ("", "Flakiest in these runs, with the agent unchanged")
            flaky = [(case_id, str(tally)) for case_id, tally in self.flaky[:_FLAKIEST]]
            yield from _table(("Case", "Trials passed"), flaky)
            if more := len(self.flaky[_FLAKIEST:]):
                yield f"  and {more:,} more"
        if self.notes:
            yield from ("", "Health", *(plain(f"  {note}") for note in self.notes))

    def data(self) -> dict[str, Any]:
        runs = [
            run_data(each) | {"passed": each.passed, "cases": each.cases, "rate": each.rate.rate}
            for each in self.entries
        ]
        flaky = [{"id": id_, "passed": t.passed, "trials": t.trials} for id_, t in self.flaky]
        return {"suite": self.suite, "runs": runs, "flaky": flaky, "notes": self.notes}

    def _rate(self, entry: Entry) -> str:
        """Beside whole runs, 0% of one case would read as a collapse."""
        if 2 * entry.cases < max(each.cases for each in self.entries):
            return f"(only {count(entry.cases, 'case')} ran)"
        return percent(entry.rate)


@dataclass
class CasePage:
    suite: str
    case_id: str
    results: list[Result]
    spell: Spell | None
    has_baseline: bool

    @classmethod
    def read(
        cls,
        store: Store,
        suite: str,
        case_id: str,
        roles: Sequence[Role],
        limit: int,
        pull_request: int | None,
    ) -> Self:
        shown = islice(queries.results_of(store, suite, case_id, roles, pull_request), limit)
        spell = latest_spell(committed(store, suite, case_id), limit)
        return cls(suite, case_id, list(shown), spell, any(committed(store, suite, case_id)))

    def lines(self) -> Iterator[str]:
        yield plain(f"Case {self.case_id} of suite {self.suite}")
        yield from map(plain, self._story())
        yield ""
        rows = [
            (*_run_cells(each.entry), f"{each.status} {each.tally}", _why(each))
            for each in self.results
        ]
        yield from _table((*_RUN_HEADER, "Result", "Why"), rows)

    def data(self) -> dict[str, Any]:
        names = ("last_passed", "began_to_fail", "passed_again")
        turns = zip(names, self.spell or (None, None, None), strict=True)
        return (
            {"suite": self.suite, "case": self.case_id}
            | {name: result and result_data(result) for name, result in turns}
            | {"runs": list(map(result_data, self.results))}
        )

    def _story(self) -> Iterator[str]:
        if not self.spell:
            none = "No run of a clean commit holds it yet."
            yield "It has not failed in the recent baselines." if self.has_baseline else none
            return
        last_pass, failure, repair = self.spell
        if last_pass:
            yield f"It began to fail at {_at(failure)}, and last passed at {_at(last_pass)}."
            yield _difference(last_pass.entry, failure.entry)
        else:
            yield f"It failed from its first recorded run, at {_at(failure)}."
        if repair:
            yield f"It has passed since {_at(repair)}."


def kind(entry: Entry) -> str:
    name = {"head": "check"}.get(entry.role, entry.role)
    if entry.pull_request:
        name = f"PR #{entry.pull_request}" + " base" * (entry.role == "base")
    return name + " (outage?)" * entry.suspect


def when(entry: Entry) -> str:
    return entry.ran_at[:16].replace("T", " ")


def run_data(entry: Entry) -> dict[str, Any]:
    return {name: getattr(entry, name) for name in _RUN_FIELDS}


def result_data(result: Result) -> dict[str, Any]:
    tally = {"passed": result.tally.passed, "trials": result.tally.trials}
    return run_data(result.entry) | {"status": result.status, **tally, "reason": result.reason}


def _difference(old: Entry, new: Entry) -> str:
    if old.agent_model and new.agent_model and old.agent_model != new.agent_model:
        return f"Between the two, the model changed from {old.agent_model} to {new.agent_model}."
    if old.fingerprint == new.fingerprint:
        return "The agent's files were the same in both: look at the case, a service or chance."
    return f"The agent changed between the two: git diff {old.git_sha[:7]} {new.git_sha[:7]}"


def _at(result: Result) -> str:
    return f"{result.entry.git_sha[:7]} ({result.entry.ran_at[:10]})"


def _why(result: Result) -> str:
    return "" if result.status == "pass" else clip(plain(result.reason), _LONGEST_REASON)


def _run_cells(entry: Entry) -> tuple[str, ...]:
    return when(entry), entry.git_sha[:7], kind(entry), entry.agent_model or "-"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        cells = [header, *([plain(cell) for cell in row] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            yield inert("  " + "  ".join(map(str.ljust, row, widths))).rstrip()
