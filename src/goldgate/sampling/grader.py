"""Grading: deterministic checks, then custom checks, only then the judge, and last the scores."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from goldgate.agents.processes import Crash
from goldgate.agents.request import request_of
from goldgate.agents.runner import Runner
from goldgate.changes.tree_index import normalised_digest
from goldgate.checks import custom, grading, lapses, scores
from goldgate.checks.grading import lacks_calls, omits_calls, shows_calls
from goldgate.edits.golden import check_files
from goldgate.git.tree import Tree
from goldgate.judge.ladder import Judge
from goldgate.judge.model import NoVerdict
from goldgate.records.answers import Answer
from goldgate.records.cases import Case, Ungradable
from goldgate.records.digest import digest
from goldgate.records.errors import ServiceDown
from goldgate.records.secrets import Redactor
from goldgate.records.trials import Grade, Judgement, Purpose, Run, Trial

log = logging.getLogger(__name__)

# Lets the first requests leave before the SDK's import competes with them for the interpreter.
_WARM_AFTER = 0.05


@dataclass(frozen=True, eq=False, slots=True)
class Subject:
    """One version of a case, with all that it takes to grade it.

    A case that a pull request edits has two: the base's and head's.
    """

    case: Case
    rules: str  # a key for all that decides its grade
    checks: Runner  # the revision whose custom checks apply
    purpose: Purpose = "case"

    def __str__(self) -> str:
        return self.case.id


class Grader:
    """Grades answers, for all the suites and both sides of one command."""

    def __init__(self, make_judge: Callable[[], Judge]) -> None:
        self.judge_down: str | None = None
        self._make_judge = make_judge
        self._code: dict[tuple[str, str], str] = {}
        self._warmed = False
        self._usual: dict[Subject, frozenset[str]] = {}  # the lapses that the base has too

    @cached_property
    def judge(self) -> Judge:
        return self._make_judge()

    def subject(self, case: Case, checks: Runner, purpose: Purpose = "case") -> Subject:
        expectation = case.expectation
        judge = self.judge.key_for(expectation) if expectation.is_judged else None
        code = [self._code_of(checks.tree, name) for name in expectation.custom]
        return Subject(case, grading.rules_key(case, judge, code), checks, purpose)

    def prepare_for(self, subject: Subject) -> None:
        """Start loading the judge, if the answer that is on its way will need it."""
        if subject.case.expectation.is_judged and not self._warmed:
            self._warmed = True
            asyncio.get_running_loop().call_later(_WARM_AFTER, self.judge.warm)

    async def graded(self, subject: Subject, trial: Trial, twin: Trial | None = None) -> Trial:
        """Return the trial with its grade under the subject's rules. It keeps one that they gave
        it.

        If the judge has graded its `twin`, which differs only in made-up values, that verdict and
        those ratings are used.
        """
        grade = trial.grade if is_graded_for(subject, trial) else None
        if grade is None:
            known = twin.grade if twin and is_graded_for(subject, twin) else None
            grade = await _checked(subject, trial.answer)
            if known and known.judgements:
                grade = grade or known
            grade = grade or await self._judged(subject.case, trial.answer)
            if subject.case.expectation.scores and grade.status != "error":
                ratings = known.ratings if known else ()
                grade = await self._scored(subject, trial.answer, grade, ratings)
        trial = Trial(
            subject.case.id, trial.stimulus, trial.answer, subject.rules, grade, subject.purpose
        )
        return self.with_lapse(subject, trial)

    async def judged_again(self, subject: Subject, trial: Trial) -> Trial:
        """Return the trial with a verdict of its own, in place of a cached one."""
        case, answer = subject.case, trial.answer
        grade = await self._judged(case, answer, fresh=True)
        own = tuple(replace(each, key=digest(each.key, answer.id)) for each in grade.judgements)
        if old := trial.grade:
            grade = replace(grade, scores=old.scores, missed=old.missed, ratings=old.ratings)
        return self.with_lapse(subject, replace(trial, grade=replace(grade, judgements=own)))

    def learn_lapses(self, subject: Subject, base: Sequence[Trial]) -> None:
        """From now on, fail a trial for any lapse that these trials of the base do not have.

        A lapse is a required tool that only fails, or a model that answers no call.
        """
        if answers := [trial.answer for trial in base]:
            self._usual[subject] = lapses.usual_lapses(subject.case.expectation, answers)

    def with_lapse(self, subject: Subject, trial: Trial) -> Trial:
        """Return the trial, failed if it has a lapse that the base does not."""
        if not trial.grade:
            return trial
        expectation, usual = subject.case.expectation, self._usual.get(subject)
        return replace(
            trial, grade=lapses.with_lapse(trial.grade, expectation, trial.answer, usual)
        )

    async def graded_with_no_calls(self, subject: Subject, trial: Trial) -> Trial:
        """Return the trial, graded as if its answer had said that it called no tool."""
        stated = replace(trial, answer=replace(trial.answer, tool_calls=()), grade=None)
        return replace(await self.graded(subject, stated), answer=trial.answer)

    async def needs_judge(self, subject: Subject, answer: Answer) -> bool:
        """Return whether grading the answer takes a verdict or a rating from the judge."""
        grade = await _checked(subject, answer)
        return grade is None or (grade.status != "error" and bool(subject.case.expectation.rated))

    async def _judged(self, case: Case, answer: Answer, *, fresh: bool = False) -> Grade:
        try:
            grade = await self.judge.grade(case.stimulus, case.expectation, answer, fresh=fresh)
        except ServiceDown as error:
            # Cases that need no judge can still be decided.
            self.judge_down = self.judge_down or str(error)
            return Grade("error", self.judge_down)
        return replace(grade, reason=grading.at_turn(grade.turn, grade.reason))

    async def _scored(
        self, subject: Subject, answer: Answer, grade: Grade, ratings: tuple[Judgement, ...]
    ) -> Grade:
        """Return the grade with every score, or else an error. Given `ratings` spare the judge."""
        case = subject.case
        if answer.tool_calls is None and any(each.retrieves for each in case.expectation.scores):
            return _unscored(grade, grading.MEND_CALLS.format("retrieves"), grading.UNSEEN_CALLS)
        try:
            values, missed = await _computed_scores(subject, answer)
            if case.expectation.rated and not ratings:
                ratings = await self.judge.rate(case.stimulus, case.expectation, answer)
        except Ungradable as error:  # it would recur, and must not hide that a check has failed
            return grade if grade.status == "fail" else _unscored(grade, str(error))
        except NoVerdict as error:
            return _unscored(grade, f"judge: {error}")
        except ServiceDown as error:
            self.judge_down = self.judge_down or str(error)
            return _unscored(grade, self.judge_down)
        for name, judgement in zip(case.expectation.rated, ratings, strict=True):
            assert judgement.rating is not None
            values[name] = judgement.rating
        return replace(grade, scores=values, missed=missed, ratings=ratings)

    def _code_of(self, tree: Tree, target: str) -> str:
        """Return a digest of the files that a custom check is made of."""
        key = (tree.id, target.partition(":")[0])
        if key not in self._code:
            self._code[key] = normalised_digest(tree, check_files(tree, key[1]))
        return self._code[key]


class UnreportedCalls:
    """Grades one side's answers that do not say which tools were called.

    Many agents leave the list out when it is empty. So if the agent is known to report its calls,
    such an answer is graded as having made none.
    """

    def __init__(
        self, grader: Grader, earlier: Iterable[Trial], baselines: Callable[[], Iterable[Run]]
    ) -> None:
        """`baselines` gives the newest, and is called only if no answer here has reported calls."""
        self._grader, self._baselines = grader, baselines
        self._reports_calls = shows_calls(earlier)

    def note(self, answer: Answer) -> None:
        self._reports_calls |= answer.tool_calls is not None

    async def graded(self, subject: Subject, trial: Trial) -> Trial:
        """Return the graded trial, graded again if its missing list can be read as "no calls"."""
        if not lacks_calls(trial):
            return trial
        reports, also_omits = (True, True) if self._reports_calls else self._in_baselines
        if not reports:
            return trial
        regraded = await self._grader.graded_with_no_calls(subject, trial)
        # If the baselines always had the list and this side never does, the change may have broken
        # the reporting. That must not earn a pass.
        return trial if regraded.passed and not also_omits else regraded

    @cached_property
    def _in_baselines(self) -> tuple[bool, bool]:
        """Whether the newest baselines ever report tool calls, and whether they ever omit them."""
        trials = [trial for run in self._baselines() for trial in run.trials]
        return shows_calls(trials), omits_calls(trials)


def is_graded_for(subject: Subject, trial: Trial) -> bool:
    """Return whether the trial passed or failed under the subject's very rules."""
    return trial.rules == subject.rules and bool(trial.grade and trial.grade.status != "error")


def is_usable_for(subject: Subject, trial: Trial) -> bool:
    """Return whether the trial has its grade, or still holds all that grading it takes."""
    answer = trial.answer
    lacks = answer.lacks_results and subject.case.expectation.reads_results
    return (answer.whole and not lacks) or is_graded_for(subject, trial)


def log_failure(run: Run, trial: Trial) -> None:
    if trial.grade and not trial.passed and log.isEnabledFor(logging.DEBUG):
        said = Redactor.of(trial.answer.calls).text(f"{trial.grade.reason}\n{trial.answer.log}")
        log.debug("%s did not pass in the %s run: %s", trial.case_id, run.role, said)


async def _checked(subject: Subject, answer: Answer) -> Grade | None:
    """Return the grade that code alone can give. None if the judge has to say."""
    if answer.error:
        return Grade("error", answer.error)
    expectation = subject.case.expectation
    if fault := grading.first_failure(expectation, answer) or await _custom_fault(subject, answer):
        return fault
    return None if expectation.criteria else Grade("pass")


async def _computed_scores(
    subject: Subject, answer: Answer
) -> tuple[dict[str, float], dict[str, tuple[str, ...]]]:
    """Return the scores that need no judge, and the texts that each missed. Raises Ungradable."""
    values, missed = {}, {}
    for score in subject.case.expectation.scores:
        if score.custom:
            reply = await _call(subject, score.custom, custom.seen_by_function(answer, answer))
            values[score.name] = scores.number_in(score.custom, reply)
        elif texts := score.retrieves:
            if lost := scores.not_retrieved(texts, answer):
                missed[score.name] = lost
            values[score.name] = (len(texts) - len(lost)) / len(texts)
    return values, missed


def _unscored(grade: Grade, cause: str, check: str = "scores") -> Grade:
    """Return an error grade. One that merely lacked a score would be stored, and never mended."""
    reason = f"not scored: {cause}" + (f"; also, {grade.reason}" if grade.status == "fail" else "")
    return Grade("error", reason, grade.graded_by, grade.judgements, check)


async def _custom_fault(subject: Subject, answer: Answer) -> Grade | None:
    """Return the grade from the first custom check that does not pass, if any."""
    for expected, part, turn in grading.parts(subject.case.expectation, answer):
        for check in (check for check in expected.checks if check.function):
            try:
                target, given = str(check.function), custom.seen_by_function(answer, part)
                if reason := custom.failure_in(target, await _call(subject, target, given)):
                    return grading.grade("fail", reason, check.key, turn)
            except Ungradable as error:
                return grading.grade("error", str(error), check.key, turn)
    return None


async def _call(subject: Subject, target: str, given: dict[str, Any]) -> dict[str, Any]:
    """Return the reply of the user's function. Raises Ungradable if there is none."""
    case, limit = subject.case, subject.checks.agent.timeout
    about = {"id": case.id, "tags": case.tags, "meta": case.meta, **request_of(case.stimulus)}
    try:
        async with subject.checks.functions() as functions:
            return await asyncio.wait_for(functions.call("check", target, [given, about]), limit)
    except Crash as error:
        raise Ungradable(f"{target}: {error}") from None
    except TimeoutError:
        raise Ungradable(f"{target}: timed out after {limit:g} s") from None
