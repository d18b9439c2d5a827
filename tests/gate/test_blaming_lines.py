"""Blame names each case's own line, also where the changed lines touch."""

import pytest

from tests.toy import APP, SETTINGS, TOPICS, prompt, row


def dense(**replies):
    return prompt(**replies).replace("\n\n", "\n")


@pytest.mark.slow
def test_one_hunk_of_several_lines_gives_each_case_its_own(toy):
    toy.start({"prompt.md": dense()})
    report = toy.check({"prompt.md": dense(topic1="right again", topic2="no", topic3="never")})
    lines = [[each["line"] for each in row(report, id)["cause"] or ()] for id in TOPICS[1:4]]
    assert lines == [[], [4], [5]]


@pytest.mark.slow
def test_a_hunk_whose_lines_are_all_to_blame_is_one_place(toy):
    toy.start({"prompt.md": dense(topic1="right\ntopic1: right too")})
    report = toy.check({"prompt.md": dense().replace("topic1: right topic1\n", "")})
    assert row(report, "topic1")["cause"] == [{"path": "prompt.md", "line": 3}]


@pytest.mark.slow
def test_a_changed_setting_of_the_agents_is_blamed_like_a_line(toy):
    other = "def other(question):\n    return 'no' if question == 'topic3' else answer(question)\n"
    toy.start({"app.py": APP + other})
    settings = SETTINGS.replace("app:answer", "app:other")
    report = toy.check({"goldgate.toml": settings, "prompt.md": prompt(topic1="right again")})
    assert [each["path"] for each in row(report, "topic3")["cause"]] == ["goldgate.toml"]
