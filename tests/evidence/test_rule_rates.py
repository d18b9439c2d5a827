"""The evidence rule against sampling agents: small, seeded runs of the benchmark."""

import json
import random

import pytest

from benchmarks.evidence import Agent, goldgate, measure, measure_scores, record


@pytest.mark.parametrize("suite", ["steady", "rough", "steady, no re-run"])
@pytest.mark.slow
def test_harmless_changes_pass_and_a_broken_case_is_named(suite):
    assert measure("goldgate", suite, "harmless", 60, count=400, seed=0)["not green"] <= 0.02
    assert measure("goldgate", suite, "one case to 0", 60, count=40, seed=0)["named"] >= 0.97


@pytest.mark.parametrize(
    ("change", "least"),
    [
        ("one case to 0.5", 0.7),
        ("a critical case to 0.75", 0.9),
        ("three cases to 0.5", 0.9),
        ("all lose 15%", 0.85),
    ],
)
@pytest.mark.slow
def test_partial_damage_is_mostly_blocked(change, least):
    assert measure("goldgate", "steady", change, 60, count=40, seed=0)["blocked"] >= least


@pytest.mark.slow
def test_five_breaks_are_all_named_for_less_than_twice_a_harmless_check():
    harmless, broken = (
        measure("goldgate", "steady", change, 60, count=20, seed=0)
        for change in ("harmless", "five cases to 0")
    )
    assert broken["named"] == 1 and broken["passes"] <= 2 * harmless["passes"]


@pytest.fixture
def airline(shared_data):
    """Each case's chance of passing when one of its four real answers is replayed at random."""
    rates = {}
    for line in (shared_data / "tau-airline" / "answers.jsonl").read_bytes().splitlines():
        answer = json.loads(line)
        rates[answer["id"]] = rates.get(answer["id"], 0) + answer["passes_checks"] / 4
    return rates


def replay(rates, head_rates, base_can_run, rng):
    base = Agent(rates, rng)
    stored = record(base, base_can_run)
    return goldgate(stored, base if base_can_run else None, Agent(head_rates, rng))


@pytest.mark.parametrize("base_can_run", [True, False])
@pytest.mark.slow
def test_harmless_edits_to_a_real_flaky_agent_pass(airline, base_can_run):
    rng = random.Random(0)
    verdicts = [replay(airline, airline, base_can_run, rng) for _ in range(200)]
    assert sum(verdict.blocked or verdict.inconclusive for verdict in verdicts) <= 4


@pytest.mark.parametrize("base_can_run", [True, False])
def test_breaking_one_case_of_a_real_flaky_agent_names_it_alone(airline, base_can_run):
    rng = random.Random(0)
    for case in (case for case, rate in airline.items() if rate == 1):
        assert replay(airline, airline | {case: 0}, base_can_run, rng).named == {case}


@pytest.mark.slow
def test_with_three_noisy_scores_harmless_changes_pass_and_a_fall_of_a_tenth_is_blocked():
    assert measure_scores("40 cases", (0, 0), count=300, seed=0)["not green"] <= 0.02
    assert measure_scores("40 cases", (0.1, 0), count=40, seed=0)["blocked"] >= 0.9
