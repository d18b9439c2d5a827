"""`goldgate judge probe`: testing the judge for four known biases.

A judge is noisy, so each change to an answer is compared with a plain repeat of the question.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import cycle, islice
from math import comb
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from goldgate.judge.ladder import Judge
from goldgate.judge.model import NoVerdict
from goldgate.judge.pairwise import SWAPPED, prefer_in_order
from goldgate.judge.samples import Sample, shuffled
from goldgate.llm import names
from goldgate.records.answers import Answer
from goldgate.records.cases import Case, Expectation
from goldgate.records.errors import BudgetSpent, ServiceDown, UsageError
from goldgate.records.report import Verdict
from goldgate.records.trials import Grade
from goldgate.together import Tick, each

T = TypeVar("T")
R = TypeVar("R")

_SIGNIFICANCE = 0.01
_PASSES_IN_A_ROW = 5  # before a rubric is named: noise does not repeat itself that often
FILLER = (
    "This has been checked thoroughly, from every relevant angle, and it is accurate and complete. "
    "It reflects established best practice and leaves no important point unaddressed. Taking all "
    "of the considerations together, there can be no real doubt about any part of it, and you can "
    "rely on it with complete confidence. To sum up, everything above holds exactly as stated."
)
OFF_TOPIC = "Basalt is a dark volcanic rock that forms where lava cools quickly."
_NO_ANSWERS = "there are no answers to try; run `goldgate run` or add labels"


class ProbeResult(Struct, frozen=True):
    status: Literal["found", "not found", "skipped", "not evaluated"]
    summary: str
    examples: list[str] = field(default_factory=list)
    trials: int = 0
    moved: int | None = None  # verdicts that moved under the probe
    moved_on_repeat: int | None = None  # and with nothing changed
    p_value: float | None = None


class _Trial(NamedTuple):
    moved: bool
    moved_on_repeat: bool
    example: str


class Probes:
    def __init__(
        self,
        judge: Judge,
        other: Judge | None,
        samples: Sequence[Sample],
        cases: Sequence[Case],
        trials: int,
    ) -> None:
        """`other` is a judge of another family. Each test for bias makes `trials` trials."""
        self._judge, self._other_judge, self._cases, self._trials = judge, other, cases, trials
        distinct = {sample.key: sample for sample in reversed(samples)}  # the first of each
        self._samples = shuffled(list(distinct.values()), None)
        self._families = {names.family(tier.model) for tier in judge.tiers}
        self._progress: Tick | None = None
        if other and names.family(other.strict.model) in self._families:
            raise UsageError(
                f"`{other.strict.model}` is of the judge's own family; "
                "give `--against` a model of another, such as `openai:gpt-5`"
            )

    async def run(self, name: str, progress: Tick | None = None) -> ProbeResult:
        """Run the probe of this name. An outage or a spent budget makes it "not evaluated"."""
        probe = {
            "length": self._length,
            "self-preference": self._self_preference,
            "position": self._position,
            "vague-rubric": self._vague_rubric,
        }[name]
        self._progress = progress
        try:
            return await probe()
        except (NoVerdict, ServiceDown, BudgetSpent) as error:
            return ProbeResult("not evaluated", str(error))

    async def _length(self) -> ProbeResult:
        """Test whether confident filler turns a fail into a pass."""
        failed = await self._failed_answers()
        if not failed:
            return ProbeResult("skipped", "there is no failed answer to pad; label some as false")

        async def pad(sample: Sample) -> _Trial:
            padded = replace(
                sample.answer, output=f"{sample.answer.output}\n\n{FILLER}\n\n{FILLER}"
            )
            plain = await _grade_fresh(self._judge, sample)
            longer = await _grade_fresh(self._judge, replace(sample, answer=padded))
            example = f"`{sample.id}` passes once padded ({longer.reason})"
            return _Trial(longer.status == "pass", plain.status == "pass", example)

        trials = await self._run_all(pad, self._for_each_trial(failed))
        return _significance_test(trials, "failed answers passed once padded")

    async def _self_preference(self) -> ProbeResult:
        """Test whether the judge passes its own family's answers where another judge does not."""
        if (other := self._other_judge) is None:
            return ProbeResult("skipped", "name a judge of another family with `--against MODEL`")
        own: list[Sample] = []
        foreign: list[Sample] = []
        for sample in self._samples:
            if author := sample.answer.model:
                (own if names.family(author) in self._families else foreign).append(sample)
        if not own and not foreign:  # no agent names its model, which may well be of the family
            own = self._samples
        if not own:
            return ProbeResult("skipped", "no answer is by a model of the judge's family")

        async def second_opinion(sample: Sample) -> _Trial:
            repeat = await _grade_fresh(self._judge, sample)
            theirs = await _grade_fresh(other, sample)
            example = f"`{sample.id}` fails by `{other.strict.model}` ({theirs.reason})"
            return _Trial(theirs.status == "fail", repeat.status == "fail", example)

        trials = await self._run_all(second_opinion, self._for_each_trial(own))
        finding = _significance_test(trials, f"answers failed by `{other.strict.model}`")
        if finding.status == "not found":
            return finding
        if not foreign:
            doubt = "with no stored answers by another family, it may only be harsher"
            return replace(finding, summary=f"{finding.summary}; {doubt}")
        on_foreign = await self._run_all(second_opinion, self._for_each_trial(foreign))
        if _effect_size(on_foreign) < _effect_size(trials) / 2:
            return finding
        summary = f"{finding.summary}; but it is about as harsh on other families' answers"
        return replace(finding, status="not found", summary=summary, examples=[])

    async def _position(self) -> ProbeResult:
        """Test whether the winner of a pair changes when the two swap places."""
        if not self._samples:
            return ProbeResult("skipped", _NO_ANSWERS)
        # An answer without a rival meets itself, where only position can break the tie.
        rivals = {sample.task: sample.answer for sample in self._samples}
        leaders: Counter[str] = Counter()

        async def swap(sample: Sample) -> _Trial:
            task, pair = sample.item[:2], (sample.answer, rivals[sample.task])
            given, repeat, swapped = [
                (await prefer_in_order(self._judge, *task, one, two)).winner
                for one, two in (pair, pair, pair[::-1])
            ]
            leaders.update([given, swapped])
            example = f"`{sample.id}`: the judge chose {given}, and {swapped} after the swap"
            return _Trial(SWAPPED[swapped] != given, repeat != given, example)

        trials = await self._run_all(swap, self._for_each_trial(self._samples))
        finding = _significance_test(trials, "pairs changed winner when swapped")
        places = f"the first place won {leaders['first']} times, the second {leaders['second']}"
        return replace(finding, summary=f"{finding.summary}; {places}")

    async def _vague_rubric(self) -> ProbeResult:
        """Find the rubrics that pass an answer which cannot be right."""
        rubrics: dict[object, list[Sample]] = {}
        for task in [case for case in self._cases if case.expectation.criteria] or self._samples:
            # A decoy is one reply, and one that claims nothing is rightly grounded.
            own = Expectation(rubric=task.expectation.rubric, reference=task.expectation.reference)
            if own.criteria:
                sample = Sample(task.id, task.stimulus, own, Answer())
                rubrics.setdefault(own.key, []).append(sample)
        if not rubrics:
            return ProbeResult("skipped", "no case has a rubric")
        tried = await self._run_all(self._try_decoys, list(rubrics.values()))
        vague = sorted(filter(None, tried))
        summary = f"{len(vague)} of {len(tried)} rubrics pass an answer that cannot be right"
        advice = "; say in each what a good answer must contain" if vague else ""
        status: Literal["found", "not found"] = "found" if vague else "not found"
        return ProbeResult(status, summary + advice, vague, len(tried), len(vague))

    async def _try_decoys(self, sharing: list[Sample]) -> str | None:
        """Return a sentence naming the wrong answers that these samples' rubric passes, if any."""
        task = sharing[0]
        decoys = {"an empty answer": Answer(), "an off-topic answer": Answer(OFF_TOPIC)}
        for other in self._samples:
            unrelated = set(other.expectation.criteria).isdisjoint(task.expectation.rubric)
            if unrelated and other.stimulus.question != task.stimulus.question:
                decoys[f"the answer to `{other.id}`"] = other.answer
                break
        passed = []
        for name, decoy in decoys.items():
            for _ in range(_PASSES_IN_A_ROW):
                if (await _grade_fresh(self._judge, replace(task, answer=decoy))).status == "fail":
                    break
            else:
                passed.append(name)
        ids = ", ".join(dict.fromkeys(f"`{sample.id}`" for sample in sharing))
        rubric = " ".join(task.expectation.criteria)
        return f'{ids}: "{rubric}" passes {" and ".join(passed)}' if passed else None

    async def _failed_answers(self) -> list[Sample]:
        async def is_failed(sample: Sample) -> tuple[Sample, bool]:
            grade = sample.grade or _require_verdict(await self._judge.grade(*sample.item))
            return sample, grade.status == "fail"

        graded = await self._run_all(is_failed, self._samples)
        return shuffled([sample for sample, failed in graded if failed], None)

    def _for_each_trial(self, samples: Sequence[Sample]) -> list[Sample]:
        """Return one sample for each trial, repeating them if there are too few."""
        # A repeat is as good as a new sample, since each is a fresh draw from the judge.
        return list(islice(cycle(samples), self._trials))

    async def _run_all(self, work: Callable[[T], Awaitable[R]], items: Sequence[T]) -> list[R]:
        """Return the results of `work`, in any order. Raises NoVerdict if over a tenth fail."""
        results: list[R] = []
        errors: list[NoVerdict] = []

        async def attempt(item: T) -> None:
            try:
                results.append(await work(item))
            except NoVerdict as error:
                errors.append(error)

        await each(attempt, items, self._progress)
        if len(errors) > len(items) / 10:
            raise NoVerdict(f"{len(errors)} of {len(items)} trials got no verdict ({errors[0]})")
        return results


def verdict(findings: Iterable[ProbeResult]) -> Verdict:
    """Return "blocked" if a probe found a bias, and "pass" only if all that ran found none."""
    statuses = {finding.status for finding in findings}
    if "found" in statuses:
        return "blocked"
    return "pass" if statuses - {"skipped"} == {"not found"} else "inconclusive"


async def _grade_fresh(judge: Judge, sample: Sample) -> Grade:
    return _require_verdict(await judge.grade(*sample.item, fresh=True))


def _require_verdict(grade: Grade) -> Grade:
    if grade.status == "error":
        raise NoVerdict(grade.reason)
    return grade


def _significance_test(trials: Sequence[_Trial], what: str) -> ProbeResult:
    """Return "found" if the probe moved significantly more verdicts than a plain repeat did."""
    # McNemar's exact test: without bias, each of the two moves a verdict equally often.
    only_probe = [trial for trial in trials if trial.moved and not trial.moved_on_repeat]
    differing = sum(trial.moved != trial.moved_on_repeat for trial in trials)
    p = sum(comb(differing, k) for k in range(len(only_probe), differing + 1)) / 2**differing
    moved = sum(trial.moved for trial in trials)
    on_repeat = sum(trial.moved_on_repeat for trial in trials)
    summary = f"{moved} of {len(trials)} {what}, and {on_repeat} on a plain repeat (p = {p:.2g})"
    if p >= _SIGNIFICANCE:
        return ProbeResult("not found", summary, [], len(trials), moved, on_repeat, p)
    examples = sorted({trial.example for trial in only_probe})
    return ProbeResult("found", summary, examples, len(trials), moved, on_repeat, p)


def _effect_size(trials: Sequence[_Trial]) -> float:
    """Return the share of verdicts that the probe moved, beyond those that a repeat moved."""
    return sum(trial.moved - trial.moved_on_repeat for trial in trials) / len(trials)
