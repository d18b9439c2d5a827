"""What has changed between two commits, and which cases must run. No agent is asked."""

import dataclasses

import pytest

from goldgate.gate.check import preview
from goldgate.gate.plan import Choice, make_plan
from goldgate.records.answers import ToolCall
from goldgate.records.errors import UsageError
from goldgate.records.footprint import Footprint
from goldgate.sampling.stored_runs import with_fingerprint
from tests.gate.stored import noted
from tests.sampling.bench import idle_bench
from tests.sampling.records import run, trial
from tests.toy import SETTINGS, TOPICS, cases, prompt

CASES = "evals/cases.jsonl"
OTHER = '[suites.other]\nagent = { python = "app:answer" }\ncases = "evals/other.jsonl"\n'
REMOTE = {
    "goldgate.toml": '[suites.toy]\nagent.url = "http://127.0.0.1:9"\nmcp.own.command = "server"\n'
}
TOOLS = '[{"name": "escalate", "description": "Hand over.", "input_schema": {"type": "object"}}]'
BRANCHES = {
    "prompt": {"prompt.md": prompt(topic0="other")},
    "unread": {"unread.py": "LIMIT = 1\n", "old_prompt.md": prompt()},
    "cases": {
        CASES: cases(
            topic0={"must_include": ["right", "topic"], "tags": ["money"]},
            topic1={"id": "renamed"},
            topic2=None,
            topic3={"input": "other words"},
        )
    },
    "checks": {"goldgate.toml": SETTINGS + 'checks.must_not_include = ["sorry"]\n'},
    "judge": {"goldgate.toml": SETTINGS + '[judge]\ncheap = "claude-haiku-4-5"\n'},
    "two-suites": {
        "goldgate.toml": SETTINGS + OTHER,
        "evals/other.jsonl": [{"id": "x", "input": "x", "must_include": "y"}],
    },
    "renamed": {"goldgate.toml": SETTINGS.replace("toy", "game")},
    "server": {"goldgate.toml": SETTINGS + 'mcp.own.command = "python server.py"\n'},
    "remote": REMOTE,
    "remote-data": REMOTE | {"list.csv": "refund"},
    "remote-docs": REMOTE | {"README.md": "A shop."},
    "new-tool": {"tools.json": TOOLS},
    "no-goldgate": {"goldgate.toml": None, CASES: None},
}


class Plans:
    def __init__(self, suite):
        self.job, self.stored = suite.session.job, suite.session.stored_runs
        self._suite = suite

    def trees(self, head, base="main"):
        return [self.job.repo.tree(name) for name in (base, head)]

    def of(self, head, base="main", **options):
        return make_plan(self.job, self.stored, *self.trees(head, base), **options)

    def observe(self, count=None, role="baseline", **seen):
        """Stores a baseline in which the first cases were seen to read the prompt."""
        stimuli = tuple(each.case.stimulus.key for each in self._suite.subjects[:count])
        footprint = Footprint(("app.py", "prompt.md"), stimuli=stimuli, **seen)
        self.stored.store.save(
            with_fingerprint(run({"topic0": "p"}, role=role), self._suite.surface, footprint)
        )


@pytest.fixture(scope="module")
def toy_suite(tmp_path_factory):
    unread = {"old_prompt.md": prompt(topic0="old")}
    with idle_bench(tmp_path_factory.mktemp("plans"), BRANCHES, unread) as suite:
        yield suite


@pytest.fixture
def plans(toy_suite):
    plans = Plans(toy_suite)
    yield plans
    plans.stored.store.remove(plans.stored.store.listing())


def selected(suite):
    return suite.select(dict).why


def test_with_no_change_nothing_runs_unless_all_is_asked_for(plans):
    plan, everything = plans.of("main"), plans.of("main", everything=True)
    assert (plan.has_work, plan.partial, selected(plan.suites[0])) == (False, False, {})
    assert everything.has_work and everything.suites[0].compares
    assert selected(everything.suites[0]) == dict.fromkeys(TOPICS, "--all was given")


def test_a_file_that_the_agent_reads_has_both_sides_answer_every_case(plans):
    plans.observe()
    plan = plans.of("prompt")
    [suite] = plan.suites
    assert (plan.has_work, suite.compares, plan.left_out) == (True, True, [])
    assert (suite.has_change("prompt", "model"), suite.has_change("code")) == (True, False)
    assert (list(selected(suite)), suite.unobserved) == (TOPICS, set())


def test_a_file_is_left_out_only_once_the_agent_has_been_seen_not_to_read_it(plans):
    unseen = plans.of("unread")
    assert list(selected(unseen.suites[0])) == TOPICS and unseen.suites[0].why_all_counts
    plans.observe()
    plan = plans.of("unread")
    assert (plan.has_work, plan.left_out) == (False, ["old_prompt.md", "unread.py"])
    assert [change.path for change in plan.unread_prompts] == ["old_prompt.md"]


def test_a_file_still_counts_for_the_cases_that_were_never_observed(plans):
    plans.observe(6)
    [suite] = plans.of("unread").suites
    assert suite.compares and set(selected(suite)) == set(TOPICS[6:])
    [suite] = plans.of("prompt").suites
    assert (len(suite.changes), suite.unobserved, suite.unread) == (1, set(), set())


@pytest.mark.parametrize(
    ("branch", "has_gateway", "may"),
    [("unread", True, True), ("prompt", True, False), ("unread", False, False)],
)
def test_a_file_that_nobody_opens_may_change_a_local_gateway(plans, branch, has_gateway, may):
    plans.observe(services=("localhost:4000",), has_gateway=has_gateway)
    assert plans.of(branch).suites[0].may_change_the_model is may


def test_edited_cases_run_alone_and_the_bases_are_known_by_heads_ids(plans):
    plans.observe()
    plan = plans.of("cases")
    [suite] = plan.suites
    assert (plan.has_work, suite.compares, plan.left_out) == (True, False, [])
    assert selected(suite) == {
        "topic0": "the case was tightened",
        "renamed": "the case was renamed",
        "topic3": "the case was rewritten",
    }
    assert suite.base_cases["renamed"].id == "topic1" and "topic2" in suite.base_cases


def test_a_check_that_all_cases_share_grades_them_all_again(plans):
    [suite] = plans.of("checks").suites
    assert (list(selected(suite)), suite.compares) == (TOPICS, False)


def test_a_new_judge_is_calibrated_but_the_bases_rules_apply(plans):
    plan = plans.of("judge")
    assert (plan.calibrates, plan.has_work, plan.suites[0].may_differ) == (True, True, False)
    assert plan.rules is plan.base
    assert not plans.of("judge", choice=Choice("toy")).calibrates
    assert not plans.of("checks").calibrates


def test_a_new_server_may_differ_though_no_file_shows_its_tools(plans):
    [suite] = plans.of("server").suites
    assert dataclasses.replace(suite, changes=[], edited={}).may_differ
    assert not plans.of("server", base="server").has_work


def test_the_commit_that_adds_goldgate_brings_its_own_rules_and_has_no_base(plans):
    plan = plans.of("main", base="no-goldgate")
    [suite] = plan.suites
    assert (plan.rules is plan.head, plan.left_out, plan.has_work) == (True, [], True)
    assert (suite.base, suite.compares, list(selected(suite))) == (None, False, TOPICS)
    assert (suite.may_change_the_model, suite.why_all_counts) == (False, None)


def test_a_renamed_suite_keeps_its_base(plans):
    [suite] = plans.of("renamed").suites
    assert (suite.base.name, suite.head.name, list(suite.base_cases)) == ("toy", "game", TOPICS)


def test_a_deleted_suite_stays_in_the_plan_with_the_bases_cases(plans):
    kept, deleted = plans.of("main", base="two-suites").suites
    assert (kept.head.name, deleted.head.name) == ("toy", "other")
    assert (deleted.cases, list(deleted.base_cases)) == ([], ["x"])


def test_a_partial_check_has_only_the_chosen_cases_and_their_edits(plans):
    plans.observe()
    plan = plans.of("cases", choice=Choice(tags=["money"], ids=["renamed", "topic7"]))
    [suite] = plan.suites
    assert plan.partial and suite.chosen == set(selected(suite)) == {"topic0", "renamed", "topic7"}
    assert (suite.is_chosen("topic7"), suite.is_chosen("topic6")) == (True, False)
    assert {edit.id for edit in plan.edits} == {"topic0", "topic1"}
    assert set(suite.base_cases) == {"topic0", "renamed", *TOPICS[4:]}


def test_a_suite_that_is_not_chosen_has_no_changes(plans):
    plan = plans.of("two-suites", choice=Choice("other"))
    assert [suite.head.name for suite in plan.chosen_suites] == ["other"]
    assert (plan.suites[0].changes, plan.suites[0].may_differ) == ([], False)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (Choice("tyo"), 'no suite has the name "tyo".*toy'),
        (Choice(ids=["topic9"]), 'no case has the id "topic9".*topic'),
        (Choice(tags=["money"]), 'no case has the tag "money"; drafts are not run'),
        (Choice("toy", ids=["x"]), 'no case of the suite toy has the id "x"'),
    ],
)
def test_a_name_that_chooses_nothing_is_refused(plans, choice, message):
    with pytest.raises(UsageError, match=message):
        plans.of("two-suites", choice=choice)


def test_a_limit_counts_the_chosen_cases_across_suites(plans):
    head = plans.of("two-suites").head

    def chosen(choice, *limit):
        return {name: [c.id for c in own] for name, own in choice.cases(head, *limit).items()}

    assert chosen(Choice()) == {"toy": TOPICS, "other": ["x"]}
    assert chosen(Choice(ids=["x", "topic7"]), 1) == {"toy": ["topic7"]}
    with pytest.raises(UsageError):
        chosen(Choice("tyo"))


@pytest.mark.parametrize(
    ("branch", "everything", "cases_run", "calls"),
    [
        ("main", False, 0, 0),
        ("main", True, 8, 24),
        ("prompt", False, 8, 24),
        ("cases", False, 3, 3),
    ],
)
def test_a_preview_counts_calls_only_for_answers_that_are_not_stored(
    plans, branch, everything, cases_run, calls
):
    plans.observe()
    report = preview(plans.job, *plans.trees(branch), everything=everything)
    assert (report.kind, report.verdict, report.estimated_calls) == ("plan", None, calls)
    assert sum(row.selected for row in report.cases) == cases_run


@pytest.mark.parametrize("choice", [Choice(tags=["money"]), Choice(ids=["topic0"])])
def test_a_tag_or_an_id_alone_makes_a_check_partial(plans, choice):
    plan = plans.of("cases", choice=choice)
    assert (plan.partial, plan.suites[0].chosen) == (True, {"topic0"})


def test_the_footprints_of_several_runs_together_clear_a_file(plans):
    plans.observe()
    plans.observe(2)
    assert not plans.of("unread").has_work


@pytest.mark.parametrize(("branch", "may_differ"), [("remote-data", True), ("remote-docs", False)])
def test_a_server_of_an_unobserved_agent_is_asked_after_any_change_but_to_docs(
    plans, branch, may_differ
):
    [suite] = plans.of(branch, base="remote").suites
    assert dataclasses.replace(suite, changes=[]).may_differ is may_differ


@pytest.mark.parametrize(("called", "is_noted"), [("escalate", False), ("other", True)])
def test_a_preview_says_if_no_case_has_called_a_changed_tool(plans, called, is_noted):
    base, head = plans.trees("new-tool")
    plans.stored.store.save(
        with_fingerprint(
            run(trial("p", "topic0", tool_calls=(ToolCall(called),))),
            plans.of("main").suites[0].head,
            None,
        )
    )
    assert noted(preview(plans.job, base, head), "`escalate`") is is_noted


def test_a_preview_lists_the_edits_to_cases(plans):
    edits = preview(plans.job, *plans.trees("cases")).golden_edits
    assert sorted(edit.id for edit in edits) == TOPICS[:4]
