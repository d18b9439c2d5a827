"""The local loop: a check of some cases, and what later local checks reuse."""

import pytest

from tests.gate.shop import PROMPT, STRICT, TOLERANT, orders, settings

LEFT_OUT = "left out by --case, --tag or --suite"
BROKEN = "return ask(question)[:3]"
# Two model calls, each with a prompt of its own.
TWO_STEPS = """\
ask(open("route.md").read() + question)
return ask(open("reply.md").read() + question).lower()"""


def partly(shop, *options):
    return shop.project.json("check", "--base", "main", *options)


def selected(report):
    return {
        (case["suite"], case["id"]): case["why"] for case in report["cases"] if case["selected"]
    }


@pytest.mark.slow
def test_only_the_chosen_cases_run_and_every_format_says_so(shop):
    shop.start(cases=orders(6, only=[4], tags=["vip"]))
    shop.change(TOLERANT, {"prompt.md": "Be brief.\n"})
    report = partly(shop, "--case", "1", "--tag", "vip")
    assert set(shop.model.asked()) == {1, 4}
    assert (report["verdict"], report["partial"]) == ("pass", True)
    assert report["passed"]["head"] == {"passed": 2, "cases": 2}
    others = [(c["why"], c["base"], c["head"]) for c in report["cases"] if not c["selected"]]
    assert others == [(LEFT_OUT, None, None)] * 4

    page, headline = shop.project.root.parent / "page.html", "Partial check, 1 of 6 cases. Passed"
    for format_ in ("text", "markdown", "junit"):
        options = "--case", "1", "--format", format_, "--html", str(page)
        assert headline in shop.project.goldgate("check", *options).stdout
    assert headline in page.read_text()

    # A whole check asks for the rest, and for nothing twice.
    whole = shop.check()
    assert set(shop.model.asked()) == {0, 2, 3, 5}
    assert (len(selected(whole)), whole["partial"]) == (6, False)


@pytest.mark.slow
def test_a_partial_pass_hides_no_break_and_a_partial_block_has_no_digest(shop):
    shop.start()
    shop.change(f"if order == 2:\n    {BROKEN}\n{TOLERANT}")
    assert partly(shop, "--case", "1")["verdict"] == "pass"
    blocked = partly(shop, "--case", "2")
    assert (blocked["verdict"], blocked["accept_digest"]) == ("blocked", None)
    assert not blocked["blockers"]
    whole = shop.check()
    assert whole["verdict"] == "blocked"
    refused = shop.project.goldgate("check", "--case", "2", "--accept", whole["accept_digest"])
    assert (refused.exit_code, "--accept needs a whole check" in refused.stderr) == (2, True)


def test_a_named_case_is_selected_though_no_change_reaches_it(shop):
    shop.start(record=False)
    assert selected(partly(shop, "--case", "3")) == {("shop", "3"): "it was named"}
    assert set(shop.model.asked()) == {3}
    # That is no baseline for the next change.
    report = shop.check(STRICT)
    assert any("There was no baseline" in note for note in report["notes"])


@pytest.mark.slow
def test_work_on_a_case_that_the_base_fails_is_conclusive(shop):
    shop.start(f"if order == 2:\n    {BROKEN}\n{TOLERANT}")
    shop.project.write({"prompt.md": "Try harder.\n"})
    report = partly(shop, "--case", "2")
    assert (report["verdict"], report["cases"][2]["outcome"]) == ("pass", "failing")
    shop.change(TOLERANT)
    assert partly(shop, "--case", "2")["cases"][2]["outcome"] == "fixed"


@pytest.mark.slow
def test_only_the_edits_of_chosen_cases_count(shop):
    shop.start()
    cases = orders(5, only=[1], must_match="s")
    shop.change(STRICT, {"evals/cases.jsonl": cases})
    assert partly(shop, "--case", "0")["golden_edits"] == []
    assert set(shop.model.asked()) <= {0}
    assert [edit["id"] for edit in partly(shop, "--case", "1")["golden_edits"]] == ["1"]
    assert {edit["id"] for edit in partly(shop, "--suite", "shop")["golden_edits"]} == {"1", "5"}


@pytest.fixture
def two_suites(shop):
    other = '[suites.desk]\nagent.python = "app:answer"\ncases = "evals/desk.jsonl"'
    desk = [{"id": "d", "input": "Where is order 9", "must_match": "shipped", "tags": ["vip"]}]
    own = 'cases = "evals/cases.jsonl"\n'
    shop.start(more={"goldgate.toml": settings(own + other), "evals/desk.jsonl": desk})
    shop.project.write({"prompt.md": "Be brief.\n"})
    return shop


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "check"])
def test_one_suite_and_names_that_choose_nothing(two_suites, command):
    project = two_suites.project
    assert list(selected(project.json(command, "--suite", "desk"))) == [("desk", "d")]
    assert set(two_suites.model.asked()) == {9}
    for options, message in [
        (("--suite", "dsk"), 'no suite has the name "dsk"; did you mean "desk"?'),
        (("--suite", ""), 'no suite has the name ""; use shop or desk'),
        (("--suite", "shop", "--tag", "vip"), 'no case of the suite shop has the tag "vip"'),
        (("--case", "nine"), 'no case has the id "nine"'),
    ]:
        result = project.goldgate(command, *options)
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


@pytest.mark.slow
def test_local_checks_pay_only_for_requests_that_are_new(shop):
    def paid(route, reply, *options):
        """For each prompt, the cases about which the model was asked with it."""
        shop.project.write({"route.md": route, "reply.md": reply})
        asked = {route: set(), reply: set()}
        shop.model.instead = lambda call: asked[call.body["messages"][0]["content"][0]].add(
            call.order
        )
        assert partly(shop, *options)["verdict"] == "pass"
        return [len(orders) for orders in asked.values()]

    shop.start(TWO_STEPS, 8, {"route.md": "a", "reply.md": "m", "prompt.md": PROMPT})
    shop.project.git("checkout", "-qb", "work")
    live = 3  # cases that check on replay
    for route in "bcde":
        assert paid(route, "m") == [8, live]
    assert paid("b", "m") == [0, 0]
    for route in "fghijklopqrs":  # checks of one case push out no recordings of the others
        assert paid(route, "m", "--case", "0") == [1, 1]
    route, reply = paid("b", "n")
    assert (route <= live + 1, reply) == (True, 8)
    assert max(paid("c", "n")) <= live + 1


@pytest.mark.slow
def test_a_run_of_one_case_prints_its_conversation_but_not_into_a_jobs_log(shop, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2-hunter2-hunter2")
    found = '"In the van.\\n\\x1b[2J" + os.environ["SHOP_TOKEN"]'
    talk = {"id": "talk", "turns": ["Where is order 7", "And order 7?"], "must_match": "shipped"}
    body = f"return with_tool(str(question), lambda: {found})[:14]"
    shop.start(body, [*orders(2), talk], record=False)

    def printed(*options):
        return shop.project.goldgate("run", *options).stdout

    one = printed("--case", "1")
    steps = [line.strip() for line in one.split("Conversation of 1\n")[1].splitlines()]
    assert steps[:3] == ["User: Where is order 1", "→ look_up", "← In the van."]
    assert steps[4] == "Agent: It has shipped"
    assert "hunter2" not in one and "\x1b" not in one
    speakers = [line.split()[0] for line in printed("--case", "talk").splitlines() if line]
    assert [each for each in speakers if each in ("User:", "Agent:")] == ["User:", "Agent:"] * 2

    assert "Conversation" not in printed()
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert "In the van" not in printed("--case", "1")
