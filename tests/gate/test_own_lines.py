"""Blame names each case's own line, also where the changed lines touch."""

import pytest

from goldgate.blame import apply, hunks_of
from goldgate.git.repository import Repository
from goldgate.records.report import Place
from tests.toy import TOPICS, prompt, row


def dense(**replies):
    return prompt(**replies).replace("\n\n", "\n")


@pytest.mark.slow
def test_one_hunk_of_several_lines_gives_each_case_its_own(toy):
    toy.start({"prompt.md": dense()})
    report = toy.check({"prompt.md": dense(topic1="right again", topic2="no", topic3="never")})
    lines = [[each["line"] for each in row(report, id)["cause"] or ()] for id in TOPICS[1:4]]
    assert lines == [[], [4], [5]]


@pytest.mark.parametrize(
    ("old", "new", "whole", "singles"),
    [
        (
            "Be kind to all.\nRefunds take five days.",
            "A new rule.\nBe kind to most.\nRefunds take ten days.\nAnother.",
            Place("p", 1, 4),
            {
                Place("p", 1): "A new rule.\nBe kind to all.\nRefunds take five days.",
                Place("p", 2): "Be kind to most.\nRefunds take five days.",
                Place("p", 3): "Be kind to all.\nRefunds take ten days.\n",
                Place("p", 4): "Be kind to all.\nRefunds take five days.\nAnother.",
            },
        ),
        (
            "a\nb\nc\nd\n",
            "a\nd\n",
            Place("p", 2, removed=(2, 3)),
            {
                Place("p", 2, removed=(2, 2)): "a\nc\nd\n",
                Place("p", 2, removed=(3, 3)): "a\nb\nd\n",
            },
        ),
    ],
)
def test_a_hunk_comes_apart_into_lines_that_make_it_up(project, old, new, whole, singles):
    commits = [project.commit({"p": text}) for text in (old, new)]
    with Repository(project.root) as repo:
        base, head = map(repo.tree, commits)
        [(place, lines)] = hunks_of(base, head, ["p"])
        alone = {each.place: apply(base, head, [each]).blob("p").decode() for each in lines}
        assert (place, alone) == (whole, singles)
        assert apply(base, head, lines).blob("p").decode() == new


def test_a_hunk_whose_lines_are_all_to_blame_is_one_place(toy):
    toy.start({"prompt.md": dense(topic1="right\ntopic1: right too")})
    report = toy.check({"prompt.md": dense().replace("topic1: right topic1\n", "")})
    assert row(report, "topic1")["cause"] == [{"path": "prompt.md", "line": 3}]
