"""Simulate pull requests against the evidence rule and five simpler rules.

Run `python -m benchmarks.evidence`; benchmarks/README.md quotes its tables.
"""

import argparse
import asyncio
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial

from goldgate.blame import find_culprit
from goldgate.config.settings import DEFAULT_DROP
from goldgate.evidence.rule import Evidence, Need, Ruling, recording_asks, weigh
from goldgate.evidence.score_rule import Limit, Values, weigh_scores
from goldgate.evidence.statistics import p_value
from goldgate.gate.causes import FIRST_CASES
from goldgate.records.tally import Tally

HUNKS = 8
SCORES, NOISE = ("a", "b", "c"), 0.15


class Agent:
    """Passes each case with a fixed probability, and counts its calls.

    It has one right and one wrong answer to a case, so it often repeats itself by chance:
    the hardest kind of flaky agent to tell from a deterministic one.
    """

    def __init__(self, rates, rng, scorers=None):
        """`scorers` are by name. Each takes a case, and draws the score of one trial."""
        self.rates, self.rng, self.calls = rates, rng, 0
        self.scorers, self.scores = scorers or {}, defaultdict(list)  # by name and case

    def ask(self, case, trials=1):
        self.calls += trials
        for name, draw in self.scorers.items():
            self.scores[name, case] += (draw(case) for _ in range(trials))
        return [self.rng.random() < self.rates[case] for _ in range(trials)]

    def results(self, case, trials):
        return ["pass" if passed else "fail" for passed in self.ask(case, trials)]


@dataclass
class Verdict:
    blocked: bool
    named: set = field(default_factory=set)
    inconclusive: bool = False
    rounds: int = 0
    calls_after_merge: int = 0


def repeats(answers):
    return len(answers) > 1 and len(set(answers)) == 1


def record(base, base_can_run, trials=3):
    """A baseline, as `goldgate run --baseline` records it."""
    results = {case: [] for case in base.rates}
    same = set()
    while asks := recording_asks(results, base_can_run=base_can_run, repeats=same, trials=trials):
        for case, count in asks.items():
            results[case] += base.results(case, count)
        same = {case for case, answers in results.items() if repeats(answers)}
    return {case: [result == "pass" for result in trials] for case, trials in results.items()}


def goldgate(stored, base, head, trials=3, critical=(), stored_scores=None):
    """The product's rule, in rounds as the gate drives it. `base` is None if it cannot run.

    The agent has no recordings, so the live base excuses a case only if nothing is stored.
    """
    cases = {
        case: Evidence(grades, [], [], False, repeats(grades), watched=case in critical)
        for case, grades in stored.items()
    }
    rounds = 0
    while True:
        step = asks = weigh(cases, base_can_run=base is not None, trials=trials)
        if isinstance(step, Ruling):
            scored = weigh_their_scores(cases, stored_scores, base, head)
            if not (asks := scored.asks):
                break
        rounds += 1
        for ask in asks:
            case = cases[ask.case]
            if ask.side == "excuse":
                case.excuse = "unproven" if case.stored else "excused"
            elif ask.side == "head":
                case.head += head.results(ask.case, ask.trials)
                case.head_repeats = repeats(case.head)
            else:
                case.live += base.results(ask.case, ask.trials)
                case.base_repeats = repeats([*case.stored, *(r == "pass" for r in case.live)])
    named = {case for case, outcome in step.outcomes.items() if outcome == "regressed"}
    # The push after the merge reuses head's trials, and asks only for what they lack.
    had = {name: case.head for name, case in cases.items()}
    same = {name for name in had if repeats(had[name])}
    later = recording_asks(had, base_can_run=base is not None, repeats=same, trials=trials)
    is_red, waits = step.is_red or bool(scored.blocking), bool(step.undecided or scored.waiting)
    return Verdict(is_red, named, waits, rounds, sum(later.values()))


def weigh_their_scores(cases, stored, base, head):
    def values(name, case):
        key, own = (name, case), cases[case]
        asked, live = Need(len(own.head), len(own.live)), base.scores[key] if base else []
        return Values(stored[key], live, head.scores[key], asked, own.excuse)

    return weigh_scores(
        {name: {case: values(name, case) for case in cases} for name in head.scorers},
        dict.fromkeys(head.scorers, Limit(higher_is_better=True, amount=DEFAULT_DROP)),
        base_can_run=base is not None,
    )


def search(named, base, head):
    """The search for a cause, in a change of `HUNKS` hunks of which one does all the harm."""
    culprit = head.rng.randrange(HUNKS)

    async def passes(case, mix):
        return (head if culprit in mix else base).ask(case)[0]

    for case in sorted(named)[:FIRST_CASES]:
        asyncio.run(find_culprit(HUNKS, partial(passes, case)))


def naming(cases):
    named = set(cases)
    return Verdict(bool(named), named)


def plain_diff(stored, base, head):
    return naming(case for case in stored if not head.ask(case)[0] and stored[case][0])


def best_of_three(stored, base, head):
    return naming(case for case in stored if sum(head.ask(case, 3)) < 2 <= sum(stored[case][:3]))


def up_to_three_tries(stored, base, head):
    return naming(
        case for case in stored if not any(head.ask(case)[0] for _ in range(3)) and stored[case][0]
    )


def five_point_threshold(stored, base, head):
    lost = sum(stored[case][0] - head.ask(case)[0] for case in stored)
    return Verdict(lost / len(stored) > 0.05)


def repeated_fisher(stored, base, head):
    """Fisher's test after every two trials of a suspect, and a stratified test of one pass."""
    first = {case: head.ask(case) for case in stored}
    verdict = naming(
        case
        for case in stored
        if not first[case][0] and fisher_fires(case, list(stored[case]), base, head, len(stored))
    )
    verdict.blocked |= p_value((Tally.of(stored[c]), Tally.of(first[c])) for c in stored) <= 0.005
    return verdict


def fisher_fires(case, before, base, head, size):
    after = [False]
    while len(after) < 24 and Tally.of(before).rate - Tally.of(after).rate >= 0.25:
        after += head.ask(case, 2)
        before += base.ask(case, 2) if base else []
        if p_value([(Tally.of(before), Tally.of(after))]) <= 0.05 / size:
            return True
    return False


RULES = {
    "goldgate": goldgate,
    "goldgate, gate.trials = 1": partial(goldgate, trials=1),
    "repeated Fisher + stratified": repeated_fisher,
    "plain diff": plain_diff,
    "best of three": best_of_three,
    "up to three tries": up_to_three_tries,
    "5-point threshold": five_point_threshold,
}


def steady(size, rng):
    flaky, failing = round(0.12 * size), round(0.08 * size)
    rates = [rng.uniform(0.4, 0.95) for _ in range(flaky)] + [0.02] * failing
    return rates + [0.995] * (size - len(rates))


def rough(size, rng):
    return [rng.betavariate(0.83, 0.37) for _ in range(size)]


# Each suite: how its pass probabilities are drawn, whether its base can be re-run, and whether a
# baseline was recorded.
SUITES = {
    "steady": (steady, True, True),
    "rough": (rough, True, True),
    "steady, no re-run": (steady, False, True),
    "steady, nothing stored": (steady, True, False),
}
# Each change: how many cases above 0.99 it hits, their new rate, and a factor on all the others.
CHANGES = {
    "harmless": (0, 0.0, 1.0),
    "one case to 0": (1, 0.0, 1.0),
    "one case to 0.5": (1, 0.5, 1.0),
    "a critical case to 0.75": (1, 0.75, 1.0),
    "a critical case unharmed": (1, 0.995, 1.0),
    "three cases to 0.5": (3, 0.5, 1.0),
    "five cases to 0": (5, 0.0, 1.0),
    "all lose 15%": (0, 0.0, 0.85),
    "all to 0": (0, 0.0, 0.0),
}


def pull_request(rule, suite, change, size, rng):
    """One fresh suite, baseline and change: the verdict, the cases hit, and the agent calls."""
    (draw, base_can_run, recorded), (hits, new_rate, factor) = SUITES[suite], CHANGES[change]
    while True:
        rates = {f"case-{number}": rate for number, rate in enumerate(draw(size, rng))}
        solid = [case for case, rate in rates.items() if rate > 0.99]
        if len(solid) >= hits:
            break
    hit = set(rng.sample(solid, hits))
    decide = RULES[rule]
    trials = getattr(decide, "keywords", {}).get("trials", 3)
    stored = dict.fromkeys(rates, ())
    if recorded:
        stored = record(Agent(rates, rng), base_can_run, trials)
    if "critical" in change and rule.startswith("goldgate"):
        decide = partial(decide, critical=hit)
    base = Agent(rates, rng)
    head = Agent({case: new_rate if case in hit else r * factor for case, r in rates.items()}, rng)
    verdict = decide(stored, base if base_can_run else None, head)
    if rule.startswith("goldgate") and base_can_run:
        search(verdict.named, base, head)
    return verdict, hit, base.calls + head.calls + verdict.calls_after_merge * (not verdict.blocked)


def measure(rule, suite, change, size, count, seed):
    """The mean of each figure over `count` pull requests."""
    rng = random.Random(f"{seed} {suite} {change} {size}")
    totals = Counter()
    for _ in range(count):
        verdict, hit, calls = pull_request(rule, suite, change, size, rng)
        totals["not green"] += verdict.blocked or verdict.inconclusive
        totals["blocked"] += verdict.blocked
        totals["named"] += hit <= verdict.named
        totals["passes"] += calls / size
        totals["rounds"] += verdict.rounds
    return {figure: total / count for figure, total in totals.items()}


# Each column: its heading, the change, the figure and its format.
COLUMNS = (
    ("Harmless: not green", "harmless", "not green", ".2%"),
    ("One case to 0: named", "one case to 0", "named", ".1%"),
    ("One to 0.5: blocked", "one case to 0.5", "blocked", ".1%"),
    ("Critical to 0.75: blocked", "a critical case to 0.75", "blocked", ".1%"),
    ("Critical, unharmed: not green", "a critical case unharmed", "not green", ".2%"),
    ("Three to 0.5: blocked", "three cases to 0.5", "blocked", ".1%"),
    ("All lose 15%: blocked", "all lose 15%", "blocked", ".1%"),
    ("Five to 0: all named", "five cases to 0", "named", ".1%"),
    ("Harmless: passes, with the next baseline", "harmless", "passes", ".2f"),
    ("One to 0: passes", "one case to 0", "passes", ".1f"),
    ("One to 0.5: passes", "one case to 0.5", "passes", ".1f"),
    ("Five to 0: passes", "five cases to 0", "passes", ".1f"),
    ("All lose 15%: passes", "all lose 15%", "passes", ".1f"),
    ("All to 0: passes", "all to 0", "passes", ".1f"),
)


def row(rule, suite, size, count, seed):
    # Only the rate of false blocks and that of the hardest catch need the whole sample.
    counts = dict.fromkeys(CHANGES, max(1, count // 5))
    counts |= dict.fromkeys(("harmless", "one case to 0.5"), count)
    cells = {change: measure(rule, suite, change, size, counts[change], seed) for change in CHANGES}
    if rule == "5-point threshold":  # it names nothing, so a block has to do
        cells["one case to 0"]["named"] = cells["one case to 0"]["blocked"]
    figures = [format(cells[change][figure], style) for _, change, figure, style in COLUMNS]
    rounds = cells["harmless"]["rounds"]
    return [suite, rule, *figures, f"{rounds:.1f}" if rounds else ""]


def smooth(mean, rng):
    return min(1.0, max(0.0, rng.gauss(mean, NOISE)))


def in_five_steps(mean, rng):
    return round(4 * smooth(mean, rng)) / 4


def all_or_nothing(mean, rng):
    return float(rng.random() < mean)


# Each suite with scores: its entry in `SUITES`, its size, and how a trial's score is drawn.
SCORED_SUITES = {
    "40 cases": ("steady", 40, smooth),
    "a judge's five steps": ("steady", 40, in_five_steps),
    "nothing stored": ("steady, nothing stored", 40, smooth),
    "a base that cannot be run again": ("steady, no re-run", 40, smooth),
    "10 cases": ("steady", 10, smooth),
    "scores of only 0 or 1": ("steady", 40, all_or_nothing),
}
# Each column: its heading, one score's fall on head and on the live base, the figure, its format.
SCORED_COLUMNS = (
    ("Harmless: not green", (0, 0), "not green", ".2%"),
    ("A fall of 0.1: blocked", (0.1, 0), "blocked", ".1%"),
    ("A fall of 0.03, which is allowed: not green", (0.03, 0), "not green", ".1%"),
    ("0.1 on both sides: blocked", (0.1, 0.1), "blocked", ".1%"),
    ("0.1 on both sides: not green", (0.1, 0.1), "not green", ".1%"),
    ("Harmless: passes", (0, 0), "passes", ".1f"),
    ("A fall of 0.1: passes", (0.1, 0), "passes", ".1f"),
)


def scored_pull_request(suite, fall, base_fall, rng):
    """The verdict, and the passes paid for. The cases pass and fail as on the base."""
    kind, size, score = SCORED_SUITES[suite]
    draw, base_can_run, recorded = SUITES[kind]
    rates = {f"case-{number}": rate for number, rate in enumerate(draw(size, rng))}
    means = {(name, case): rng.uniform(0.4, 0.7) for name in SCORES for case in rates}

    def agent(fall):
        def scorer(name, case):
            return score(means[name, case] - fall * (name == SCORES[0]), rng)

        return Agent(rates, rng, {name: partial(scorer, name) for name in SCORES})

    earlier, base, head = agent(0), agent(base_fall), agent(fall)
    stored = record(earlier, base_can_run) if recorded else dict.fromkeys(rates, ())
    verdict = goldgate(stored, base if base_can_run else None, head, stored_scores=earlier.scores)
    calls = base.calls + head.calls + verdict.calls_after_merge * (not verdict.blocked)
    return verdict, calls / size


def measure_scores(suite, falls, count, seed):
    """The mean of each figure over `count` pull requests."""
    rng = random.Random(f"{seed} {suite} {falls}")
    totals = Counter()
    for _ in range(count):
        verdict, passes = scored_pull_request(suite, *falls, rng)
        totals["not green"] += verdict.blocked or verdict.inconclusive
        totals["blocked"] += verdict.blocked
        totals["passes"] += passes
    return {figure: total / count for figure, total in totals.items()}


def print_scores(count, seed):
    headings = ["Suite", *(column[0] for column in SCORED_COLUMNS)]
    print(f"\nThree scores, with noise of {NOISE} a trial\n")
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    counts = {falls: max(1, count // 5) for _, falls, _, _ in SCORED_COLUMNS} | {(0, 0): count}
    for suite in SCORED_SUITES:
        cells = {falls: measure_scores(suite, falls, counts[falls], seed) for falls in counts}
        figures = [format(cells[falls][name], style) for _, falls, name, style in SCORED_COLUMNS]
        print("|", " | ".join([suite, *figures]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prs", type=int, default=2000, help="pull requests a cell")
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--cases", type=int, nargs="+", default=[60])
    parser.add_argument("--alone", action="store_true", help="leave out the simpler rules")
    parser.add_argument("--scores", action="store_true", help="only the table on scores")
    options = parser.parse_args()
    headings = ["Suite", "Rule", *(column[0] for column in COLUMNS), "Harmless: rounds"]
    for size in () if options.scores else options.cases:
        print(f"\n{size} cases\n")
        print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
        for suite in SUITES:
            for rule in RULES if suite == "steady" and not options.alone else ["goldgate"]:
                cells = row(rule, suite, size, options.prs, options.seed)
                print("|", " | ".join(cells), "|", flush=True)
    print_scores(options.prs, options.seed)


if __name__ == "__main__":
    main()
