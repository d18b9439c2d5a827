"""Closing the gaps that `mutate` finds, with drafted cases that are shown to close them."""

import itertools
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from msgspec import field
from msgspec.structs import replace

from goldgate.changes.surface import Surface
from goldgate.experiments.drafter import Draft, Drafter
from goldgate.experiments.mutants import Mutant
from goldgate.experiments.mutate import Estimate, Mutation, Tested, for_mutate, with_untested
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

# Whether a drafted case earns its place: it passes on the agent, and fails without its rule.


FIRST_TRIALS = 3  # all must pass before a mutant is paid for
_STEADY = 0.9  # of all its trials on the agent, once the evidence rule has had its fill

Flaw = Literal["invalid", "fails", "flaky", "passes anyway", "crashes", "ungraded"]


class Rejection(NamedTuple):
    flaw: Flaw
    detail: str = ""  # for the model, when it tries again


async def on_the_agent(mutation: Mutation, subject: Subject) -> Rejection | None:
    for count in (1, FIRST_TRIALS):
        await mutation.live.draw_up_to({subject: count})
        if rejection := _unless_steady(subject, mutation.whole.all_trials(subject)):
            return rejection
    return None


async def on_the_mutant(mutation: Mutation, damaged: Sampler, subject: Subject) -> Rejection | None:
    ruling = await settle([subject], mutation.whole, damaged)
    before, after = mutation.whole.all_trials(subject), damaged.trials[subject]
    if any(_has_stopped(trial, before) for trial in after):
        return Rejection("crashes")
    if ruling.unsettled:
        return Rejection("ungraded")
    if ruling.outcomes[subject] != "regressed":
        return _unless_steady(subject, before) or Rejection("passes anyway")
    return _unless_steady(subject, before)


def _unless_steady(subject: Subject, trials: Sequence[Trial]) -> Rejection | None:
    tally = Tally.of(trial.passed for trial in trials)
    if tally.rate >= _STEADY:
        return None
    bad = next(trial for trial in trials if not trial.passed)
    if not (bad.is_graded or bad.answer.error):
        return Rejection("ungraded")
    calls = RenderedAnswer(subject.case.stimulus, bad.answer, "of-agent").last_calls
    reason = bad.grade.reason if bad.grade else ""
    detail = f"{reason}\nThe agent called: {calls}\nThe agent said: {bad.answer.output}"
    return Rejection("flaky" if tally.passed else "fails", detail)


def _has_stopped(trial: Trial, before: Sequence[Trial]) -> bool:
    """It crashed; or it caught its own error, and so answered without reaching its model."""
    used_to_ask = all(each.answer.model_calls for each in before)
    return bool(trial.answer.error) or (used_to_ask and not trial.answer.model_calls)


ROUNDS = 2  # in the second, the model is told why its first drafts were rejected
_AT_ONCE = 4  # gaps that are drafted for side by side; a spent budget leaves so many unproved
FLAWS: dict[Flaw, str] = {
    "invalid": "not a valid case",
    "fails": "fails on the agent",
    "flaky": "passes only at times",
    "passes anyway": "still passes after the deletion",
    "crashes": "the deletion only stops the agent from running",
    "ungraded": "could not be graded",
}


class Suggested(Tested):
    """Its fate is what the suite made of the mutant before."""

    draft: str | None = None  # the id of the draft that catches it
    rejected: list[Flaw] = field(default_factory=list)


class Suggesting:
    """`results` and `records` hold what has been found so far, however `carry_out` ends."""

    def __init__(
        self, session: Session, surface: Surface, mutants: Sequence[Mutant], drafter: Drafter
    ) -> None:
        self.results = [*map(Suggested.of, mutants)]
        self.records: list[dict[str, Any]] = []  # the cases to add
        self._session, self._surface, self._drafter = session, surface, drafter
        self._pairs = list(zip(mutants, self.results, strict=True))
        self._present = session.rules.cases[surface.name]
        self._ids = {_meaning(case): case.id for case in self._present}
        self._taken = {case.id for case in self._present}
        self._models = session.models.for_judge(session.rules.settings.judge)
        self._mutation: Mutation

    def carry_out(self) -> Totals:
        return with_untested(self._session.carry_out([self._work])[1], self.results)

    async def _work(self) -> None:
        self._mutation = Mutation(self._session, self._surface)
        await self._models.endpoint(self._drafter.model)  # no key: stop before any cost
        await self._mutation.begin(self._session.rules.active(self._surface.name))
        self._require_answers()
        for start in range(0, len(self._pairs), _AT_ONCE):
            some = self._pairs[start : start + _AT_ONCE]
            gaps = [pair for pair in some if await self._is_gap(*pair)]
            drafted = await together(self._drafts(mutant) for mutant, _ in gaps)
            for (mutant, result), drafts in zip(gaps, drafted, strict=True):
                try:
                    await self._close(mutant, result, drafts)
                except UsageError:
                    result.fate = "broken"

    async def _is_gap(self, mutant: Mutant, result: Suggested) -> bool:
        if waiting := [case for case in self._present if _was_drafted_for(case, mutant)]:
            result.fate, result.draft = "missed", waiting[0].id
            return False
        fate, result.caught_by = await self._mutation.fate(mutant)
        if fate != "missed":  # a gap stays untested until its drafts have been tried
            result.fate = fate
        return fate == "missed"

    async def _drafts(
        self, mutant: Mutant, rejected: Sequence[tuple[Draft, str]] = ()
    ) -> list[Draft] | None:
        """None if the model's reply was of no use."""
        try:
            return await self._drafter.drafts(self._models, mutant, rejected)
        except NoVerdict:
            return None

    async def _close(self, mutant: Mutant, result: Suggested, drafts: list[Draft] | None) -> None:
        rejected: list[tuple[Draft, str]] = []
        async with self._mutation.damaged(mutant) as damaged:
            for round_ in range(1, ROUNDS + 1):
                for draft in drafts or ():
                    try:
                        subject = self._subject(draft)
                    except ValueError as error:
                        rejection: Rejection | None = Rejection("invalid", str(error))
                    else:
                        rejection = await on_the_agent(
                            self._mutation, subject
                        ) or await on_the_mutant(self._mutation, damaged, subject)
                    if rejection is None:
                        result.fate, result.draft = "missed", self._keep(draft, subject, mutant)
                        return
                    result.rejected.append(rejection.flaw)
                    rejected.append((draft, f"{FLAWS[rejection.flaw]}. {rejection.detail}"))
                self._require_answers()
                if drafts and round_ < ROUNDS and "crashes" not in result.rejected:
                    drafts = await self._drafts(mutant, rejected)
                else:
                    break
        if "crashes" in result.rejected:
            result.fate = "broken"
        elif drafts is not None and "ungraded" not in result.rejected:
            result.fate = "missed"

    def _require_answers(self) -> None:
        """An agent that has never answered is at fault itself, and not the drafts."""
        answers = [trial.answer for own in self._mutation.live.trials.values() for trial in own]
        if answers and not self._mutation.passing and all(answer.error for answer in answers):
            raise ServiceDown(f"the agent has crashed on every case: {answers[-1].error}")

    def _record(self, draft: Draft) -> dict[str, Any]:
        return self._drafter.record(Redactor().record(draft))

    def _subject(self, draft: Draft) -> Subject:
        """Under an id that is the same in every run, so that its answers are found again."""
        record = self._record(draft) | {"id": "draft"}
        read_case(record)  # the suite's own checks must not stand in for missing ones
        case = read_case(record, self._session.rules.shared[self._surface.name])
        return self._mutation.subject(replace(case, id=f"draft-{_meaning(case)}"))

    def _keep(self, draft: Draft, subject: Subject, mutant: Mutant) -> str:
        """The id that it has in the suite. One case may catch a rule and its tool too."""
        if (meaning := _meaning(subject.case)) not in self._ids:
            record = self._record(draft)
            stem = "-".join(re.findall(r"[^\W_]+", record["id"].lower()))[:60] or "suggested"
            names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
            id_ = self._ids[meaning] = next(name for name in names if name not in self._taken)
            self._taken.add(id_)
            meta = {"model_written": self._drafter.model, **_origin(mutant)}
            self.records.append({"id": id_, "draft": True} | record | {"id": id_, "meta": meta})
        return self._ids[meaning]


def _meaning(case: Case) -> str:
    return digest(case.stimulus.key, case.expectation.key)


def _origin(mutant: Mutant) -> dict[str, str]:
    place = f"{mutant.place.path}:{mutant.place.line}"
    return {"protects": Redactor().text(mutant.deleted), "place": place}


def _was_drafted_for(case: Case, mutant: Mutant) -> bool:
    """By the rule's words and file, since its line moves."""
    is_there = str(case.meta.get("place")).rpartition(":")[0] == mutant.place.path
    return case.draft and is_there and case.meta.get("protects") == _origin(mutant)["protects"]


_TRIALS_A_GAP = 20  # 6 on the agent and 8 on the mutant prove a draft; the rest go on rejected ones


def for_suggest(
    job: Job,
    surface: Surface,
    cases: Sequence[Case],
    mutants: Sequence[Mutant],
    usd_a_draft: float | None,
) -> Estimate:
    """From no gap to nothing but gaps, which is all that an empty suite has."""
    found = for_mutate(job, surface, cases, mutants)
    least, most = found.agent_calls
    found.agent_calls = (least or found.deletions, most + _TRIALS_A_GAP * found.deletions)
    found.drafting_calls, found.usd_a_drafting_call = ROUNDS * found.deletions, usd_a_draft
    return found
