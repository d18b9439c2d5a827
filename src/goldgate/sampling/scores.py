"""What is counted for every trial, and how far a measure or a score may move."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from goldgate.config.settings import GateSettings
from goldgate.evidence.rule import LIVE_BAR, Excuse, Need
from goldgate.evidence.score_rule import Limit, ScoreRuling, Values, weigh_scores
from goldgate.evidence.statistics import Difference, Pair, compare, mean
from goldgate.llm.ledger import cost_of
from goldgate.records.answers import Answer
from goldgate.records.report import Moved, ScoreChange
from goldgate.records.trials import Trial
from goldgate.sampling.baseline import graded
from goldgate.sampling.grader import Subject
from goldgate.sampling.rounds import Reference, draw_asked
from goldgate.sampling.sampler import Sampler


class Measure(NamedTuple):
    read: Callable[[Answer], float | None]  # None where it is not known
    # It has changed only if it differs by more than this amount, and by more than this ratio.
    amount: float = 0.0
    ratio: float = 1.05


def _seconds(answer: Answer) -> float | None:
    is_mixed = answer.used_replay and not all(call.replayed for call in answer.agent_calls)
    return None if is_mixed else answer.seconds


def _tool_calls(answer: Answer) -> int | None:
    return None if answer.tool_calls is None else len(answer.tool_calls)


def _failed_tool_calls(answer: Answer) -> int | None:
    return None if answer.tool_calls is None else sum(call.failed for call in answer.tool_calls)


def _failed_model_calls(answer: Answer) -> int | None:
    calls = answer.agent_calls
    return sum(bool(call.error) for call in calls) if calls else None


MEASURES = {
    "cost": Measure(cost_of),
    # The stored trials ran on another day and under another load, which no test of them can show.
    "seconds": Measure(_seconds, amount=2.0, ratio=1.5),
    "length": Measure(lambda answer: answer.characters),
    "tool_calls": Measure(_tool_calls),
    "failed_tool_calls": Measure(_failed_tool_calls),
    "failed_model_calls": Measure(_failed_model_calls),
}
_LEAST_IN_A_SCORE = 0.005  # which is shown as 0.01
_LEAST_SECONDS = 0.25  # that can block, once both sides have run side by side


def value_of(name: str, trial: Trial) -> float | None:
    """A score or a measure. None for a trial with no grade, which may have ended early."""
    if not trial.is_graded:
        return None
    return MEASURES[name].read(trial.answer) if name in MEASURES else trial.scores.get(name)


def limit_of(name: str, gate: GateSettings) -> Limit | None:
    """Past which it blocks. None for a measure that `max_growth` does not name."""
    if name not in MEASURES:
        return Limit(True, gate.allowed_drop(name))
    if name not in gate.max_growth:
        return None
    return Limit(False, _LEAST_SECONDS * (name == "seconds"), gate.max_growth[name] - 1)


def is_past_a_limit(before: Trial, after: Trial, gate: GateSettings) -> bool:
    """Whether any score or measure of the one trial is worse than the other's by more than that."""
    for name in (*before.scores, *gate.max_growth):
        limit, old, new = limit_of(name, gate), value_of(name, before), value_of(name, after)
        if not limit or old is None or new is None:
            continue
        if limit.is_exceeded(Difference(old, new, error=0.0), bar=1.0):
            return True
    return False


def is_noticeable(name: str, base: float, head: float) -> bool:
    """Whether the difference is worth a word, if luck does not explain it."""
    amount, ratio = MEASURES[name][1:] if name in MEASURES else (_LEAST_IN_A_SCORE, 1.0)
    return abs(head - base) > amount and max(base, head) > ratio * min(base, head)


# Two sides' scores and measures: drawing the trials that their rule asks for, and what moved.


_MOVED_SHOWN = 3
_LOST = 0.7  # more of head's trials than of the base's: all of three
_WORST_FIRST: tuple[Excuse, ...] = ("none", "ruled out", "found")


class Scores:
    def __init__(
        self,
        of_base: Mapping[str, Subject],
        of_head: Mapping[str, Subject],
        reached: Iterable[Subject],
        base: Reference,
        head: Sampler,
        gate: GateSettings,
    ) -> None:
        """The base's and head's version of each case, by its id.

        Head's count only for a score that the base lacks, or new cases could dilute a fall.
        A case that the change has not `reached` counts as it did on the base.
        """
        self._base, self._head, self._reached = base, head, set(reached)
        self._of_base = _by_name(of_base).keys()
        self._subjects = _by_name(of_head) | _by_name(of_base)
        self._limits = {name: limit for name in self._subjects if (limit := limit_of(name, gate))}
        self._excuses: dict[Subject, Excuse] = {}
        self.checks_on_replay: Mapping[Subject, Trial] = {}  # live, so they show what it cannot
        self.ruling: ScoreRuling[Subject] = ScoreRuling()

    async def settle(self, excuse_for: Callable[[Subject], Awaitable[Excuse]]) -> set[Subject]:
        """Draws trials until there is a `ruling`. Returns the subjects that it has asked about."""
        base, head, asked = self._base, self._head, set[Subject]()
        while True:
            values = {name: self._values(name) for name in self._limits}
            step = weigh_scores(values, self._limits, base_can_run=base.can_run)
            # A trial that used a replayed reply can make a suspect. Only live ones convict.
            replayed = head.with_replays(step.suspects)
            if await head.go_live(replayed):
                asked.update(replayed)
                continue
            if not step.asks:
                self.ruling = step
                return asked
            asked.update(ask.case for ask in step.asks)
            if found := await draw_asked(step.asks, base, head, excuse_for):
                # The worst of these few speaks for all the cases of their mean.
                worst = min(found.values(), key=_WORST_FIRST.index)
                self._excuses = dict.fromkeys(step.suspects, worst) | self._excuses
                asked.update(step.suspects)

    def changes(self, suite: str) -> list[ScoreChange]:
        """Of each score and measure that some case has on both sides."""
        found = []
        for name, subjects in self._subjects.items():
            values = self._values(name)
            pairs = {id_: pair for id_, s in subjects.items() if all(pair := values[s].pooled)}
            if pairs:
                found.append(self._change(suite, name, pairs))
        return found

    def unmeasured(self) -> Iterator[tuple[str, bool]]:
        """Each measure with a limit that live answers lack, and whether the base's have it."""
        for name in sorted(self._limits.keys() & MEASURES.keys()):
            lacking = [
                values
                for subject, values in self._values(name).items()
                if any(not t.answer.used_replay for t in graded(self._head.trials.get(subject, [])))
                and not all(values.pooled)
            ]
            if lacking:
                yield name, any(values.stored or values.live for values in lacking)

    def without_base(self) -> list[str]:
        """The cases whose score may have fallen, for all that is known of the base."""
        return sorted(
            {
                subject.case.id
                for name in self._of_base - MEASURES.keys()
                for subject, values in self._values(name).items()
                if min(values.head, default=1) < 1 and not (values.stored or values.live)
            }
        )

    def _values(self, name: str) -> dict[Subject, Values]:
        stored = self._stored(name)
        return {s: self._values_of(name, s, stored[s]) for s in self._subjects[name].values()}

    def _stored(self, name: str) -> dict[Subject, list[Trial]]:
        """The base's stored trials, less those from before a drift that its last run has seen."""
        base, subjects = self._base, self._subjects[name].values()
        stored, latest, pairs = {s: base.trials(s)[0] for s in subjects}, {}, []
        for subject, trials in stored.items():
            ids = {trial.answer.id for trial in base.latest(subject)[1]}
            latest[subject] = [trial for trial in trials if trial.answer.id in ids] or trials
            older = (trial for trial in trials if trial.answer.id not in ids)
            if ids and all(pair := (_read(name, older), _read(name, latest[subject]))):
                pairs.append(pair)
        return latest if pairs and compare(pairs).p_value <= LIVE_BAR else stored

    def _values_of(self, name: str, subject: Subject, stored: Sequence[Trial]) -> Values:
        live, own = self._base.trials(subject)[1], self._head.trials.get(subject, [])
        before, after, asked = _read(name, stored), _read(name, own), Need(len(own), len(live))
        same = Values([mean(before)], [], [mean(before)], asked) if before else None
        if same and subject not in self._reached:
            return same
        if after and own[0].answer.used_replay:
            if name == "seconds" and (check := self.checks_on_replay.get(subject)):
                after = _read(name, [check])  # a replay shows only the least that a trial takes
            # Trial n replays trial n of the base. If they agree, its others add only noise.
            elif same and after == _read(name, self._base.trials(subject)[0])[: len(own)]:
                return same
        return Values(before, _read(name, live), after, asked, self._excuses.get(subject))

    def _change(self, suite: str, name: str, pairs: Mapping[str, Pair]) -> ScoreChange:
        found, blocks = compare(pairs.values()), name in self.ruling.blocking
        means = {id_: (mean(base), mean(head)) for id_, (base, head) in pairs.items()}
        way = 1 if found.head > found.base else -1
        ranked = sorted(means, key=lambda id_: way * (means[id_][0] - means[id_][1]))
        furthest = [id_ for id_ in ranked if way * (means[id_][1] - means[id_][0]) > 0]
        cases = (Moved(id_, *means[id_], self._lost(name, id_)) for id_ in ranked)
        moved = tuple(each for each in cases if each.lost or each.id in furthest[:_MOVED_SHOWN])
        change = "worse" if blocks else _direction(name, found)
        low, high = found.interval
        interval = max(low, -found.base), high if name in MEASURES else min(high, 1 - found.base)
        return ScoreChange(
            suite, name, found.base, found.head, change, len(pairs), interval, blocks, moved
        )

    def _lost(self, name: str, case_id: str) -> tuple[str, ...]:
        """The texts that the base nearly always retrieves, and head nearly never."""
        if name in MEASURES:
            return ()
        subject = self._subjects[name][case_id]
        stored, live = self._base.trials(subject)
        before = _missed(name, live if self._excuses.get(subject) == "found" else stored or live)
        after = _missed(name, self._head.trials.get(subject, []))
        return tuple(sorted(text for text in after if after[text] - before.get(text, 0) > _LOST))


def _read(name: str, trials: Iterable[Trial]) -> list[float]:
    return [value for trial in trials if (value := value_of(name, trial)) is not None]


def _by_name(subjects: Mapping[str, Subject]) -> dict[str, dict[str, Subject]]:
    """For each score and measure, the subjects that have it, by their case's id."""
    found: dict[str, dict[str, Subject]] = {}
    for case_id, subject in subjects.items():
        for name in (*(score.name for score in subject.case.expectation.scores), *MEASURES):
            found.setdefault(name, {})[case_id] = subject
    return found


def _direction(name: str, found: Difference) -> Literal["better", "worse", "same"]:
    low, high = found.interval
    if low <= 0 <= high or not is_noticeable(name, found.base, found.head):
        return "same"
    return "better" if (low > 0) != (name in MEASURES) else "worse"


def _missed(name: str, trials: Sequence[Trial]) -> dict[str, float]:
    """The share of the trials in which each text was not retrieved."""
    missed = [trial.grade.missed.get(name, ()) for trial in graded(trials) if trial.grade]
    return {text: times / len(missed) for text, times in Counter(chain(*missed)).items()}
