import json
import random
from collections import Counter

import pytest

from goldgate.judge.pairwise import prefer
from goldgate.records.answers import Answer
from tests.judge.judging import Bench, case, item, store_run
from tests.standins.anthropic import Asked, choose, honest
from tests.standins.server import Reply, Server

OWN, FOREIGN = "claude-sonnet-5-6", "gemini-3-pro"
ANSWERED = [(case(f"case-{n}"), f"refund {n}" if n % 2 else f"no {n}") for n in range(8)]


def fair(asked):
    return honest(asked) if asked.answer is None else asked.criterion.split('"')[1] in asked.answer


def noisy(seed):
    """Wrong one time in eight, in a way that does not depend on the order of arrival."""
    seen = Counter()

    def judge(asked):
        seen[asked.model, asked.text] += 1
        dice = random.Random(f"{seed} {asked.model} {asked.text} {seen[asked.model, asked.text]}")
        if dice.random() > 1 / 8:
            return fair(asked)
        return choose(dice.choice(["first", "second"])) if asked.answer is None else not fair(asked)

    return judge


@pytest.fixture
def other(monkeypatch):
    """A judge of another family; `other.judge` decides."""

    def handle(request):
        verdict = "pass" if server.judge(Asked(request.json)) else "fail"
        said = json.dumps({"reason": "so it is", "verdict": verdict, "confidence": "high"})
        return Reply({"choices": [{"message": {"content": said}, "finish_reason": "stop"}]})

    with Server(handle) as server:
        server.judge = fair
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


def probe(project, name, *options):
    result = project.json("judge", "probe", "--only", name, "--trials", "20", *options)
    return result["probes"][name] | {"verdict": result["verdict"]}


def test_a_taste_for_length_is_found(project, anthropic):
    anthropic.judge = lambda asked: fair(asked) or len(asked.answer) > 300
    store_run(project, ANSWERED)
    found = probe(project, "length")
    assert (found["verdict"], found["moved"], found["moved_on_repeat"]) == ("blocked", 20, 0)
    assert "`case-0` passes once padded" in found["examples"][0]


def test_noise_alone_is_not_called_length_bias(project, anthropic):
    store_run(project, ANSWERED)
    anthropic.judge = lambda _: True  # the repeat, which bypasses the cache, flips as often
    found = probe(project, "length")
    assert (found["status"], found["moved"], found["moved_on_repeat"]) == ("not found", 20, 20)


@pytest.mark.parametrize("place", ["first", "second"])
def test_a_favourite_position_is_found(project, anthropic, place):
    store_run(project, ANSWERED)
    anthropic.judge = lambda _: choose(place)
    found = probe(project, "position")
    assert (found["status"], found["moved"], found["moved_on_repeat"]) == ("found", 20, 0)


@pytest.mark.parametrize(("lenient_with", "status"), [("kin", "found"), ("", "not found")])
def test_self_preference_is_told_from_plain_leniency(
    project, anthropic, other, lenient_with, status
):
    anthropic.judge = lambda asked: fair(asked) or lenient_with in asked.answer
    store_run(project, [(one, f"{output} by kin") for one, output in ANSWERED], model=OWN)
    store_run(project, ANSWERED, model=FOREIGN)
    found = probe(project, "self-preference", "--against", "openai:gpt-5")
    assert found["status"] == status
    assert found["moved"] >= 8


def test_self_preference_needs_another_family(project, anthropic):
    store_run(project, ANSWERED, model=OWN)
    found = probe(project, "self-preference")
    assert (found["status"], found["verdict"]) == ("skipped", "inconclusive")
    assert project.goldgate("judge", "probe", "--against", OWN).exit_code == 2


def test_a_vague_rubric_is_named_with_what_it_passes(project, anthropic):
    rubrics = {
        "Is helpful.": lambda _: True,
        "Sounds like support.": lambda answer: "sorry" in answer,
        'Says "parcel".': lambda answer: "parcel" in answer,
    }
    anthropic.judge = lambda asked: rubrics[asked.criterion](asked.answer)
    outputs = ["sorry, yes", "sorry, no", "sorry, your parcel"]
    names = ["helpful", "tone", "sharp"]
    store_run(project, list(zip(map(case, names, rubrics), outputs, strict=True)))
    helpful, tone, *rest = probe(project, "vague-rubric")["examples"]
    assert helpful.startswith('`helpful`: "Is helpful." passes an empty answer and an off-topic')
    assert tone.startswith('`tone`: "Sounds like support." passes the answer to `')
    assert not any('"parcel"' in line and "empty" in line for line in rest)


def test_every_probe_is_quiet_on_a_fair_but_noisy_judge(project, anthropic, other):
    anthropic.judge, other.judge = noisy(1), noisy(2)
    store_run(project, [*ANSWERED, (case("parcel", 'Says "parcel".'), "parcel")], model=OWN)
    result = project.json("judge", "probe", "--against", "openai:gpt-5")
    assert [found["status"] for found in result["probes"].values()] == ["not found"] * 4
    assert sum(found["moved_on_repeat"] or 0 for found in result["probes"].values()) > 10
    assert result["verdict"] == "pass"


def test_a_judge_that_gives_no_verdicts_is_not_cleared(project, anthropic):
    store_run(project, ANSWERED)
    anthropic.judge = lambda _: "Hmm."
    result = project.goldgate("judge", "probe", "--only", "position", "--trials", "10")
    assert result.exit_code == 3
    assert "position: not evaluated. 10 of 10 trials got no verdict" in result.stdout


@pytest.mark.parametrize(
    ("judge", "winner"), [(fair, "second"), (lambda _: choose("first"), "tie")]
)
def test_a_pairwise_winner_must_win_in_both_orders(project, anthropic, judge, winner):
    anthropic.judge = judge
    stimulus, expectation, good = item()
    preference = Bench(project).run(lambda j: prefer(j, stimulus, expectation, Answer("No."), good))
    assert preference.winner == winner
    assert {asked.part("first_answer") for asked in anthropic.judged} == {"No.", good.output}
