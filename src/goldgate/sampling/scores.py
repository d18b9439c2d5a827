"""Comparing two sides' scores and measures: drawing the trials that it takes, and what moved."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Literal

from msgspec.structs import replace

from goldgate.config.settings import GateSettings
from goldgate.evidence.rule import LIVE_BAR, Excuse, Need
from goldgate.evidence.score_rule import Limit, ScoreRuling, Values, weigh_scores
from goldgate.evidence.statistics import Difference, Pair, compare, mean
from goldgate.llm.ledger import cost_of
from goldgate.records.measures import MEASURES
from goldgate.records.report import Moved, ScoreChange
from goldgate.records.trials import Trial
from goldgate.sampling.baseline import graded
from goldgate.sampling.grader import Subject
from goldgate.sampling.rounds import FindExcuse, Reference, draw_round
from goldgate.sampling.sampler import Sampler

_LEAST_IN_A_SCORE = 0.005  # a smaller change would be shown as 0.00
_MOVED_SHOWN = 3  # cases
_LOST = 0.7  # a text is lost if so much more of head's trials miss it: all of three
_WORST_FIRST: tuple[Excuse, ...] = ("unproven", "base passes", "excused")

_Read = Callable[[Iterable[Trial]], list[float]]


class Scores:
    """The scores and measures of one suite, on the base and on head."""

    def __init__(
        self,
        of_base: Mapping[str, Subject],
        of_head: Mapping[str, Subject],
        compared: Iterable[Subject],
        base: Reference,
        head: Sampler,
        gate: GateSettings,
    ) -> None:
        """`of_base` and `of_head` hold each side's version of the cases, by id.

        A case that is not among the `compared` counts on head as it did on the base.
        """
        self._base, self._head, self._compared = base, head, set(compared)
        self._names_on_base = _by_name(of_base).keys()
        # Head's cases count only for a score that the base lacks, or new ones could dilute a fall.
        self._subjects = _by_name(of_head) | _by_name(of_base)
        self._limits = {name: limit for name in self._subjects if (limit := _limit(name, gate))}
        self._excuses: dict[Subject, Excuse] = {}
        self.ruling: ScoreRuling[Subject] = ScoreRuling()

    async def settle(self, find_excuse: FindExcuse) -> set[Subject]:
        """Draw trials until there is a `ruling`, and return the subjects that were asked about."""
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
            if found := await draw_round(step.asks, base, head, find_excuse):
                # The worst of these few excuses stands for all the cases of their mean.
                worst = min(found.values(), key=_WORST_FIRST.index)
                self._excuses = dict.fromkeys(step.suspects, worst) | self._excuses
                asked.update(step.suspects)

    def changes(self, suite: str) -> list[ScoreChange]:
        """Return how each score and measure moved, if some case has it on both sides."""
        found = []
        for name, subjects in self._subjects.items():
            values = self._values(name)
            pairs = {id_: pair for id_, s in subjects.items() if all(pair := values[s].pooled)}
            if pairs:
                found.append(self._change(suite, name, pairs))
        return found

    def unmeasured(self) -> Iterator[tuple[str, bool]]:
        """Yield each limited measure that some live case lacks, and whether either side has it."""
        for name in sorted(self._limits.keys() & MEASURES.keys()):
            lacking = [
                values
                for subject, values in self._values(name).items()
                if any(not t.answer.used_replay for t in graded(self._head.trials.get(subject, [])))
                and not all(values.pooled)
            ]
            if lacking:
                yield name, any(any(values.pooled) for values in lacking)

    def without_base(self) -> list[str]:
        """Return the ids of the cases with a score under 1 on head, and no value on the base."""
        return sorted(
            {
                subject.case.id
                for name in self._names_on_base - MEASURES.keys()
                for subject, values in self._values(name).items()
                if min(values.head, default=1) < 1 and not (values.stored or values.live)
            }
        )

    def _values(self, name: str) -> dict[Subject, Values]:
        subjects = self._subjects[name].values()
        on_base = _reader(name, map(self._base.all_trials, subjects))
        on_head = _reader(name, self._head.trials.values())
        stored = self._stored_since_drift(subjects, on_base)
        return {s: self._values_of(name, s, stored[s], on_base, on_head) for s in subjects}

    def _stored_since_drift(
        self, subjects: Iterable[Subject], read: _Read
    ) -> dict[Subject, list[Trial]]:
        """Return the base's stored trials, or only its last run's if the mean drifted by then."""
        stored = {subject: self._base.trials(subject).stored for subject in subjects}
        latest, pairs = {}, []
        for subject, trials in stored.items():
            ids = {trial.answer.id for trial in self._base.latest(subject).trials}
            latest[subject] = [trial for trial in trials if trial.answer.id in ids] or trials
            older = (trial for trial in trials if trial.answer.id not in ids)
            if ids and all(pair := (read(older), read(latest[subject]))):
                pairs.append(pair)
        return latest if pairs and compare(pairs).p_value <= LIVE_BAR else stored

    def _values_of(
        self, name: str, subject: Subject, stored: Sequence[Trial], on_base: _Read, on_head: _Read
    ) -> Values:
        base, own = self._base.trials(subject), self._head.trials.get(subject, [])
        before, after = on_base(stored), on_head(own)
        asked = Need(len(own), len(base.live))
        unchanged = Values([mean(before)], [], [mean(before)], asked) if before else None
        if unchanged and subject not in self._compared:
            return unchanged
        if after and own[0].answer.used_replay:
            if name == "seconds" and (spot_check := self._head.spot_checks.get(subject)):
                after = on_head([spot_check])  # a replay shows only the least time needed
            # Trial n replays trial n of the base. If they agree, the base's others add only noise.
            elif unchanged and after == on_base(base.stored)[: len(own)]:
                return unchanged
        return Values(before, on_base(base.live), after, asked, self._excuses.get(subject))

    def _change(self, suite: str, name: str, pairs: Mapping[str, Pair]) -> ScoreChange:
        found, blocks = compare(pairs.values()), name in self.ruling.blocking
        means = {id_: (mean(base), mean(head)) for id_, (base, head) in pairs.items()}
        # Each case's move in the direction of the whole.
        sign = 1 if found.head > found.base else -1
        moves = {id_: sign * (head - base) for id_, (base, head) in means.items()}
        ranked = sorted(moves, key=lambda id_: -moves[id_])
        furthest = [id_ for id_ in ranked if moves[id_] > 0][:_MOVED_SHOWN]
        cases = (Moved(id_, *means[id_], self._lost_texts(name, id_)) for id_ in ranked)
        moved = tuple(each for each in cases if each.lost or each.id in furthest)
        change = "worse" if blocks else _direction(name, found)
        low, high = found.interval
        interval = max(low, -found.base), high if name in MEASURES else min(high, 1 - found.base)
        return ScoreChange(
            suite, name, found.base, found.head, change, len(pairs), interval, blocks, moved
        )

    def _lost_texts(self, name: str, case_id: str) -> tuple[str, ...]:
        """Return the texts that the base nearly always retrieves, and head nearly never."""
        if name in MEASURES:
            return ()
        subject = self._subjects[name][case_id]
        stored, live = self._base.trials(subject)
        before = _missed(name, live if self._excuses.get(subject) == "excused" else stored or live)
        after = _missed(name, self._head.trials.get(subject, []))
        return tuple(sorted(text for text in after if after[text] - before.get(text, 0) > _LOST))


def exceeds_a_limit(before: Trial, after: Trial, gate: GateSettings) -> bool:
    """Return whether any score or measure of `after` is worse than its limit allows."""
    for name in (*before.scores, *gate.max_growth):
        limit, old, new = _limit(name, gate), _value(name, before), _value(name, after)
        if not limit or old is None or new is None:
            continue
        if limit.is_exceeded(Difference(old, new, error=0.0), bar=1.0):
            return True
    return False


def _limit(name: str, gate: GateSettings) -> Limit | None:
    """Return how far a score or a measure may worsen. None if `max_growth` does not name it."""
    if name not in MEASURES:
        return Limit(True, gate.allowed_drop(name))
    if name not in gate.max_growth:
        return None
    return Limit(False, MEASURES[name].least_to_block, gate.max_growth[name] - 1)


def _reader(name: str, side: Iterable[Sequence[Trial]]) -> _Read:
    """Return a function that gives a score's or a measure's values in trials of this side."""
    # An answer with no model call may have made one past the relay, and its cost is unknown. But
    # if the side's other calls do pass through, it made none.
    is_relayed = name == "cost" and any(t.answer.agent_calls for own in side for t in own)

    def read(trials: Iterable[Trial]) -> list[float]:
        values = (_value(name, trial, is_relayed=is_relayed) for trial in trials)
        return [value for value in values if value is not None]

    return read


def _value(name: str, trial: Trial, *, is_relayed: bool = False) -> float | None:
    """Return a score or a measure. None for a trial with no grade, which may have ended early."""
    if not trial.is_graded:
        return None
    if name not in MEASURES:
        return trial.scores.get(name)
    answer = trial.answer
    if name == "cost":
        is_free = is_relayed and answer.model_calls == () and not answer.usage
        cost = cost_of(answer)  # which prices the tokens that an agent reports itself
        answer = replace(answer, cost_usd=0.0 if cost is None and is_free else cost)
    return MEASURES[name].read(answer)


def _by_name(subjects: Mapping[str, Subject]) -> dict[str, dict[str, Subject]]:
    """Return, for each score and measure, the subjects that have it, by their case's id."""
    found: dict[str, dict[str, Subject]] = {}
    for case_id, subject in subjects.items():
        for name in (*(score.name for score in subject.case.expectation.scores), *MEASURES):
            found.setdefault(name, {})[case_id] = subject
    return found


def _direction(name: str, found: Difference) -> Literal["better", "worse", "same"]:
    low, high = found.interval
    if low <= 0 <= high or not _is_noticeable(name, found.base, found.head):
        return "same"
    has_risen, less_is_better = low > 0, name in MEASURES
    return "worse" if has_risen == less_is_better else "better"


def _is_noticeable(name: str, base: float, head: float) -> bool:
    """Return whether the difference is large enough to report, supposing that it is real."""
    if not (measure := MEASURES.get(name)):
        return abs(head - base) > _LEAST_IN_A_SCORE
    low, high = sorted((base, head))
    return high - low > measure.least_amount and high > measure.least_ratio * low


def _missed(name: str, trials: Sequence[Trial]) -> dict[str, float]:
    """Return the share of the trials in which each text was not retrieved."""
    missed = [trial.grade.missed.get(name, ()) for trial in graded(trials) if trial.grade]
    return {text: times / len(missed) for text, times in Counter(chain(*missed)).items()}
