"""A very long answer is graded whole, though only its start may be kept."""

from goldgate.store.database import Store

APP = """
BROKEN = "BUG" in open("prompt.md").read()
def answer(question):
    return "x" * 150_000 + ("no" if BROKEN and question == "b" else "yes") + question
"""


def test_the_end_of_a_long_answer_counts_and_few_are_held_whole(project, monkeypatch):
    monkeypatch.setattr("goldgate.records.long_answers.ROOM", 200_000)
    cases = [{"id": name, "input": name, "must_include": "yes"} for name in "ab"]
    settings = '[suites.shop]\nagent = { python = "app:answer" }\n'
    project.commit(
        {"goldgate.toml": settings, "evals/cases.jsonl": cases, "app.py": APP, "prompt.md": ""}
    )
    project.write({"prompt.md": "BUG"})
    a, b = project.json("check", "--base", "main")["cases"]
    assert (a["outcome"], b["outcome"]) == ("passing", "regressed")
    shown = [b[side]["output"] for side in ("base_answer", "head_answer")]
    assert shown[0] != shown[1] and all(len(text) < 21_000 for text in shown)
    with Store(project.root) as store:
        for run in store.latest_runs(None, 9):
            assert len({trial.answer.id for trial in run.trials if trial.answer.whole}) == 1
