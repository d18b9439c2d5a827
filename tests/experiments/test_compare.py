import json

import pytest

from tests.standins.server import Reply
from tests.toy import APP, prompt


def test_compare_gives_each_ref_its_rate_and_names_the_cases_that_differ(toy):
    toy.start()
    toy.project.commit({"prompt.md": prompt(topic3="wrong")})
    matrix = toy.project.json("compare", "--ref", "main", "--ref", "HEAD")
    assert [(v["name"], v["passed"]["passed"]) for v in matrix["variants"]] == [
        ("main", 8),
        ("HEAD", 7),
    ]
    assert [(d["id"], d["outcomes"]) for d in matrix["differences"]] == [
        ("topic3", [None, "regressed"])
    ]
    low, high = matrix["variants"][1]["interval"]
    assert (round(low, 2), round(high, 2)) == (0.53, 0.98)


@pytest.mark.slow
def test_compare_swaps_a_prompt_file_or_a_model_string(toy, tmp_path):
    app = (
        APP.replace(', "model": "toy-1"', "")
        + 'MODEL = "claude-sonnet-5"\nif "haiku" in MODEL:\n    answer = lambda q: "No."\n'
    )
    toy.start({"app.py": app})
    (tmp_path / "other.md").write_text(prompt(topic1="wrong"))
    shown = toy.project.goldgate("compare", "--prompt", str(tmp_path / "other.md")).stdout
    assert "7/8 (87.5%)" in shown and "worse" in shown
    matrix = toy.project.json("compare", "--model", "claude-haiku-5-5")
    assert [variant["passed"]["passed"] for variant in matrix["variants"]] == [8, 0]
    assert toy.project.git("status", "--porcelain") == ""


@pytest.mark.slow
def test_a_pairwise_judge_that_always_picks_the_first_answer_gives_ties(toy, anthropic):
    def first(request):
        text = json.dumps({"reason": "it came first", "winner": "first"})
        usage = {"input_tokens": 10, "output_tokens": 5}
        message = {"type": "message", "role": "assistant", "id": "1", "usage": usage}
        content = {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
        return Reply(message | content | {"model": request.json["model"]})

    anthropic.handle = first
    toy.start()
    toy.project.commit({"prompt.md": prompt(topic3="right on")})
    matrix = toy.project.json("compare", "--ref", "main", "--pairwise")
    assert matrix["variants"][1]["preferred"] == {"wins": 0, "ties": 8, "losses": 0}
    assert len(anthropic.requests) == 2
