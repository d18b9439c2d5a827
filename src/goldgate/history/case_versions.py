"""Finds what a case asked and expected in a past run. The store has hashes, and git the text."""

from collections.abc import Iterator
from typing import NamedTuple

from goldgate.checks.grading import at_turn, rules_key
from goldgate.git.repository import Repository
from goldgate.history.queries import PastResult
from goldgate.records.cases import Case, Expectation, as_text
from goldgate.suite.revision import Revision, load_base


class CaseVersion(NamedTuple):
    """A case as it was at some time. A field is None if it is not known."""

    stimulus: str  # the hash of its input
    rules: str | None  # the hash of what grades it
    question: str | None
    expectation: Expectation | None

    @classmethod
    def of(cls, case: Case) -> "CaseVersion":
        is_plain = not (case.expectation.is_judged or case.expectation.custom)
        rules, question = rules_key(case) if is_plain else None, as_text(case.stimulus.question)
        return cls(case.stimulus.key, rules, question, case.expectation)

    @property
    def expects(self) -> str | None:
        """The expectation in words, with one check on each line."""
        return "\n".join(_expectation_lines(self.expectation)) if self.expectation else None

    def edited_parts(self, new: "CaseVersion") -> str:
        """Return what is known to differ in `new`, such as "input and expectation", or ""."""
        parts = ["input"] if self.stimulus != new.stimulus else []
        if self.expectation and new.expectation:
            if self.expectation.key != new.expectation.key:
                parts.append("expectation")
        elif self.rules and new.rules and self.rules != new.rules:
            parts.append("expectation (or what grades it)")
        return " and ".join(parts)


class CaseVersions:
    """Looks up the versions of one suite's cases."""

    def __init__(self, repo: Repository, today: Revision | None, suite: str) -> None:
        self._repo, self._revision, self._suite = repo, today, suite
        self.today = {case.id: case for case in today.cases.get(suite, [])} if today else {}
        self._by_commit: dict[str, dict[str, Case]] = {}

    def current(self, case_id: str) -> CaseVersion | None:
        return CaseVersion.of(self.today[case_id]) if case_id in self.today else None

    def at_run(self, result: PastResult) -> CaseVersion:
        """Return the case as it was in the result's run, as far as today's files or git show it."""
        # Format 1, which stored no suite size, hashed the rules in another way.
        keys = (result.stimulus, None if result.run.suite_size is None else result.rules)
        if (now := self.current(result.case_id)) and now[:2] == keys:
            return now
        case = self._at(result.run.git_sha).get(result.case_id)
        then = CaseVersion.of(case) if case else None
        same_input = [each for each in (then, now) if each and each.stimulus == result.stimulus]
        if then and then in same_input and (then.rules == result.rules or not result.run.dirty):
            return then._replace(rules=keys[1])
        return CaseVersion(*keys, same_input[0].question if same_input else None, None)

    def _at(self, sha: str) -> dict[str, Case]:
        """Return the suite's cases at a commit, or none if this clone lacks the commit."""
        if sha not in self._by_commit:
            cases = []
            if self._revision and self._repo.commit(sha):
                cases = load_base(self._repo.tree(sha), self._revision).cases.get(self._suite, [])
            self._by_commit[sha] = {case.id: case for case in cases}
        return self._by_commit[sha]


def _expectation_lines(expectation: Expectation) -> Iterator[str]:
    for number, turn in enumerate(expectation.turns, 1):
        yield from (at_turn(number, demand) for demand in _expectation_lines(turn))
    # Every case has a limit on its tool calls, so that is listed last.
    checks = sorted(expectation.checks, key=lambda check: check.key == "max_tool_calls")
    yield from (check.words() for check in checks)
    yield from (f"judged: {each.criterion}" for each in expectation.asked if not each.turn)
    yield from (f"score {score.name}, {score.words}" for score in expectation.scores)
    if expectation.reference:
        yield f"reference: {expectation.reference}"
