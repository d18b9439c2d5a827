"""Drafts cases for the gaps that mutation testing finds.

A gap is a mutant that no case catches. A draft is kept only if it passes reliably on the original
agent, and fails on the mutant.
"""

import itertools
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from msgspec import field
from msgspec.structs import replace

from goldgate.changes.surface import Surface
from goldgate.experiments.drafter import Draft, Drafter
from goldgate.experiments.mutants import Mutant
from goldgate.experiments.mutate import (
    Estimate,
    MutantResult,
    MutationTester,
    estimate_mutate,
    note_untested,
)
from goldgate.judge.model import NoVerdict
from goldgate.judge.prompt import RenderedAnswer
from goldgate.records.cases import Case
from goldgate.records.digest import digest
from goldgate.records.errors import ServiceDown, UsageError
from goldgate.records.secrets import Redactor
from goldgate.records.tally import Tally
from goldgate.records.trials import Trial
from goldgate.sampling.grader import Subject
from goldgate.sampling.job import Job, Totals
from goldgate.sampling.rounds import settle
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.session import Session
from goldgate.suite.case_record import read_case
from goldgate.together import together

_FIRST_TRIALS = 3  # all must pass before a mutant is paid for
_LEAST_PASS_RATE = 0.9  # of all of a draft's trials on the original agent
Flaw = Literal["invalid", "fails", "flaky", "passes anyway", "crashes", "ungraded"]
_ROUNDS = 2  # in the second, the model is told why its first drafts were rejected
_AT_ONCE = 4  # gaps that are drafted for side by side; a spent budget leaves so many unproved
FLAWS: dict[Flaw, str] = {
    "invalid": "not a valid case",
    "fails": "fails on the agent",
    "flaky": "passes only at times",
    "passes anyway": "still passes after the deletion",
    "crashes": "the deletion only stops the agent from running",
    "ungraded": "could not be graded",
}
_TRIALS_A_GAP = 20  # 6 on the agent and 8 on the mutant prove a draft; the rest go on rejected ones


class Suggestion(MutantResult):
    """A mutant's result, with the draft that catches it. `fate` is for the existing cases."""

    draft: str | None = None  # the id of the draft that catches it
    rejected: list[Flaw] = field(default_factory=list)


class _Rejection(NamedTuple):
    flaw: Flaw
    detail: str = ""  # for the model, when it tries again


def estimate_suggest(
    job: Job,
    surface: Surface,
    cases: Sequence[Case],
    mutants: Sequence[Mutant],
    usd_a_draft: float | None,
) -> Estimate:
    """Estimate the calls: from there being no gap, to every mutant being one."""
    found = estimate_mutate(job, surface, cases, mutants)
    least, most = found.agent_calls
    found.agent_calls = (least or found.deletions, most + _TRIALS_A_GAP * found.deletions)
    found.drafting_calls, found.usd_a_drafting_call = _ROUNDS * found.deletions, usd_a_draft
    return found


class Suggester:
    """Drafts and tests cases. `results` and `records` keep its finds even if `run` fails."""

    def __init__(
        self, session: Session, surface: Surface, mutants: Sequence[Mutant], drafter: Drafter
    ) -> None:
        self.results = [Suggestion.of(mutant) for mutant in mutants]
        self.records: list[dict[str, Any]] = []  # the cases to add
        self._session, self._surface, self._drafter = session, surface, drafter
        self._pairs = list(zip(mutants, self.results, strict=True))
        self._existing = session.rules.cases[surface.name]
        self._id_by_content = {_content_key(case): case.id for case in self._existing}
        self._used_ids = {case.id for case in self._existing}
        self._models = session.models.for_judge(session.rules.settings.judge)
        self._tester: MutationTester

    def run(self) -> Totals:
        """Test every mutant, draft a case for each gap, and return what that cost."""
        return note_untested(self._session.run_all([self._work])[1], self.results)

    async def _work(self) -> None:
        self._tester = MutationTester(self._session, self._surface)
        await self._models.endpoint(self._drafter.model)  # no key: stop before any cost
        await self._tester.prepare(self._session.rules.active(self._surface.name))
        self._require_working_agent()
        for start in range(0, len(self._pairs), _AT_ONCE):
            some = self._pairs[start : start + _AT_ONCE]
            gaps = [pair for pair in some if await self._is_gap(*pair)]
            drafted = await together(self._drafts(mutant) for mutant, _ in gaps)
            for (mutant, result), drafts in zip(gaps, drafted, strict=True):
                try:
                    await self._try_drafts(mutant, result, drafts)
                except UsageError:
                    result.fate = "broken"

    async def _is_gap(self, mutant: Mutant, result: Suggestion) -> bool:
        """Return whether the mutant needs a new draft. If not, record why in `result`."""
        if earlier_drafts := [case for case in self._existing if _was_drafted_for(case, mutant)]:
            result.fate, result.draft = "missed", earlier_drafts[0].id
            return False
        fate, result.caught_by = await self._tester.test(mutant)
        if fate != "missed":  # a gap stays untested until its drafts have been tried
            result.fate = fate
        return fate == "missed"

    async def _drafts(
        self, mutant: Mutant, rejected: Sequence[tuple[Draft, str]] = ()
    ) -> list[Draft] | None:
        """Return the model's drafts for the mutant, or None if its reply was unusable."""
        try:
            return await self._drafter.drafts(self._models, mutant, rejected)
        except NoVerdict:
            return None

    async def _try_drafts(
        self, mutant: Mutant, result: Suggestion, drafts: list[Draft] | None
    ) -> None:
        """Keep the first draft that catches the mutant, and record the outcome in `result`.

        If every draft is rejected, the model is told why and asked again.
        """
        rejected: list[tuple[Draft, str]] = []
        async with self._tester.start(mutant) as mutated:
            for round_ in range(1, _ROUNDS + 1):
                for draft in drafts or ():
                    rejection = await self._check(draft, mutated)
                    if rejection is None:
                        result.fate, result.draft = "missed", self._keep(draft, mutant)
                        return
                    result.rejected.append(rejection.flaw)
                    rejected.append((draft, f"{FLAWS[rejection.flaw]}. {rejection.detail}"))
                self._require_working_agent()
                if not drafts or round_ == _ROUNDS or "crashes" in result.rejected:
                    break
                drafts = await self._drafts(mutant, rejected)
        if "crashes" in result.rejected:
            result.fate = "broken"
        elif drafts is not None and "ungraded" not in result.rejected:
            result.fate = "missed"

    async def _check(self, draft: Draft, mutated: Sampler) -> _Rejection | None:
        """Return why the draft is rejected, or None if it should be kept."""
        try:
            subject = self._subject(draft)
        except ValueError as error:
            return _Rejection("invalid", str(error))
        if rejection := await _check_on_original(self._tester, subject):
            return rejection
        return await _check_on_mutant(self._tester, mutated, subject)

    def _require_working_agent(self) -> None:
        """Raise ServiceDown if the agent has only ever crashed, which is no fault of the drafts."""
        answers = [trial.answer for own in self._tester.live.trials.values() for trial in own]
        if answers and not self._tester.passing and all(answer.error for answer in answers):
            raise ServiceDown(f"the agent has crashed on every case: {answers[-1].error}")

    def _record(self, draft: Draft) -> dict[str, Any]:
        return self._drafter.record(Redactor().record(draft))

    def _subject(self, draft: Draft) -> Subject:
        """Return the draft as a case to sample. Raises ValueError if it is not a valid case."""
        record = self._record(draft) | {"id": "draft"}
        read_case(record)  # the suite's own checks must not stand in for missing ones
        case = read_case(record, self._session.rules.shared[self._surface.name])
        # The id is the same in every run, so that its stored answers are found again.
        return self._tester.subject(replace(case, id=f"draft-{_content_key(case)}"))

    def _keep(self, draft: Draft, mutant: Mutant) -> str:
        """Add the draft to `records` under an unused id, and return that id.

        If the suite has an equal case, as when one catches both a rule and its tool, return that
        one's id.
        """
        if (key := _content_key(self._subject(draft).case)) not in self._id_by_content:
            record = self._record(draft)
            stem = "-".join(re.findall(r"[^\W_]+", record["id"].lower()))[:60] or "suggested"
            names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
            id_ = self._id_by_content[key] = next(
                name for name in names if name not in self._used_ids
            )
            self._used_ids.add(id_)
            meta = {"model_written": self._drafter.model, **_provenance(mutant)}
            self.records.append({"id": id_, "draft": True} | record | {"id": id_, "meta": meta})
        return self._id_by_content[key]


async def _check_on_original(tester: MutationTester, subject: Subject) -> _Rejection | None:
    """Return why the draft does not pass reliably on the original agent, or None."""
    for count in (1, _FIRST_TRIALS):
        await tester.live.draw_up_to({subject: count})
        if rejection := _check_reliable(subject, tester.original.all_trials(subject)):
            return rejection
    return None


async def _check_on_mutant(
    tester: MutationTester, mutated: Sampler, subject: Subject
) -> _Rejection | None:
    """Return why the draft does not catch the mutant, or None if it does."""
    ruling = await settle([subject], tester.original, mutated)
    before, after = tester.original.all_trials(subject), mutated.trials[subject]
    if any(_stopped_working(trial, before) for trial in after):
        return _Rejection("crashes")
    if ruling.undecided:
        return _Rejection("ungraded")
    if ruling.outcomes[subject] != "regressed":
        return _check_reliable(subject, before) or _Rejection("passes anyway")
    return _check_reliable(subject, before)


def _check_reliable(subject: Subject, trials: Sequence[Trial]) -> _Rejection | None:
    """Return a rejection if too few of the trials passed, or else None."""
    tally = Tally.of(trial.passed for trial in trials)
    if tally.rate >= _LEAST_PASS_RATE:
        return None
    bad = next(trial for trial in trials if not trial.passed)
    if not (bad.is_graded or bad.answer.error):
        return _Rejection("ungraded")
    calls = RenderedAnswer(subject.case.stimulus, bad.answer, "of-agent").last_calls
    reason = bad.grade.reason if bad.grade else ""
    detail = f"{reason}\nThe agent called: {calls}\nThe agent said: {bad.answer.output}"
    return _Rejection("flaky" if tally.passed else "fails", detail)


def _stopped_working(trial: Trial, before: Sequence[Trial]) -> bool:
    """Return whether the mutant crashed, or answered without the model that it used to call.

    The second happens when an agent catches its own error and apologises.
    """
    used_to_ask = all(each.answer.model_calls for each in before)
    return bool(trial.answer.error) or (used_to_ask and not trial.answer.model_calls)


def _content_key(case: Case) -> str:
    """Return a hash of what the case asks and expects, whatever its id."""
    return digest(case.stimulus.key, case.expectation.key)


def _provenance(mutant: Mutant) -> dict[str, str]:
    """Return the `meta` fields that say which rule or tool a draft protects."""
    place = f"{mutant.place.path}:{mutant.place.line}"
    return {"protects": Redactor().text(mutant.deleted), "place": place}


def _was_drafted_for(case: Case, mutant: Mutant) -> bool:
    """Return whether `case` is a draft that an earlier run wrote for this mutant."""
    # The line is not compared, since it moves as the prompt is edited.
    is_there = str(case.meta.get("place")).rpartition(":")[0] == mutant.place.path
    return case.draft and is_there and case.meta.get("protects") == _provenance(mutant)["protects"]
