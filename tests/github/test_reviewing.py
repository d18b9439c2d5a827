"""What a reviewer gets from the action: the comment, the page, and advice that does not block."""

import re

import pytest

from tests.gate import test_replay as shop
from tests.github.hosted import APP, BREAK, CASES, GATE, SETTINGS, Hosted
from tests.standins.sampling_model import SamplingModel, helpful

PRIVATE = "row 17 of the ledger"
AGENT = shop.APP.replace('"content": "shipped"', f'"content": "{PRIVATE}"')
SHOP = {
    "app.py": AGENT,
    "billing.md": shop.RULES,
    "evals/cases.jsonl": [{"id": "bill", "input": "billing order 1", "must_call": "look_up"}],
    "goldgate.toml": '[suites.shop]\nagent = { python = "app:answer" }\n',
}


@pytest.fixture
def modelled(tmp_path, github, monkeypatch):
    def reply(seen):
        if "Guess" in seen.system:
            return "Any day now."
        return "It has left." if isinstance(usual := helpful(seen), str) else usual

    with SamplingModel(reply) as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        yield Hosted(tmp_path, github)


def with_page(hosted, event, private):
    repository = hosted.github.repository() | {"private": private}
    done = hosted.gate(event | {"repository": repository}, html="page.html")
    return done, (done.workspace.root / "page.html").read_text()


@pytest.mark.slow
def test_only_a_private_page_has_tool_results_and_a_fork_is_told_once(modelled, github):
    modelled.push(SHOP)
    modelled.record()
    event = modelled.pull({"billing.md": shop.GUESS})
    for private in (True, False):
        done, page = with_page(modelled, event, private)
        [comment] = github.bodies()
        assert (PRIVATE in page, "It has left." in page) == (private, True)
        assert PRIVATE not in comment + done.summary + done.log
    assert re.search(r"\[`billing.md` line 2\]\(\S+/pull/1/files#diff-\w{64}R2\)", comment)
    assert "/actions/runs/7#artifacts)" in comment

    fork = modelled.pull({"billing.md": shop.RULES + "Be kind.\n"}, 2, fork=True)
    done = modelled.gate(fork, env={"ANTHROPIC_API_KEY": ""})
    assert done.result == (3, "inconclusive")
    assert len(re.findall("no secrets|no key", done.summary)) == 1


def test_the_page_withholds_answers_where_the_results_branch_does(hosted):
    hosted.push({"goldgate.toml": SETTINGS + "[store]\npublish_answers = false\n"})
    _, page = with_page(hosted, hosted.pull(BREAK), private=False)
    assert "regressed" in page and not re.search("Refunds|five days|a while", page)


def test_an_adoption_names_each_case_once_and_does_not_nag(tmp_path, github):
    hosted = Hosted(tmp_path, github)
    hosted.push(APP)
    hosted.gate(hosted.pull(GATE), anthropic_api_key="for-the-judge")
    [comment] = github.bodies()
    assert [comment.count(f"`{case['id']}`") for case in CASES] == [1, 1, 1]
    assert "relay" in comment and "relay" not in comment.partition("<details>")[0]


def test_advice_fails_nothing_but_bad_settings(hosted):
    base = hosted.push({"goldgate.toml": SETTINGS + '[gate]\nmode = "advise"\n'})
    event = hosted.pull(BREAK)
    done = hosted.gate(event, junit="junit.xml")
    assert (done.result, done.outputs["regressed"]) == ((0, "blocked"), "refund")
    assert "::warning" in done.log and "::error" not in done.log
    assert "Would block" in done.summary and "/goldgate accept" not in done.summary
    assert not re.search("<failure|<error", (done.workspace.root / "junit.xml").read_text())

    merge = event["pull_request"]["merge_commit_sha"]
    group = {"base_sha": base, "base_ref": "refs/heads/main", "head_sha": merge}
    group["head_ref"] = f"refs/heads/gh-readonly-queue/main/pr-1-{base}"
    assert hosted.job("merge_group", {"merge_group": group}, merge).result == (0, "blocked")

    assert hosted.gate(hosted.pull({"goldgate.toml": SETTINGS + "wacth = 1\n"})).status == 2


def test_the_comment_promises_no_conversations_where_no_case_ran(hosted, github):
    with_page(hosted, hosted.pull({"evals/cases.jsonl": CASES[1:]}), private=False)
    [comment] = github.bodies()
    assert "needs acceptance" in comment and "#artifacts" not in comment
