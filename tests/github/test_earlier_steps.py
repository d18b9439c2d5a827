"""What a job's earlier steps read counts, since the agent may use what they built from it."""

import pytest

from tests.github.hosted import BREAK, PROMPT, RULES

pytestmark = pytest.mark.slow

# The agent recites only what was generated, which is where goldgate does not watch.
GENERATED = {
    "agent.sh": 'cat >/dev/null; echo >>"$CALLS"; tail -n 3 node_modules/rules\n',
    "goldgate.toml": '[suites.shop]\nagent = { command = "sh agent.sh" }\n',
    ".gitignore": "node_modules/\n",
    "package.json": "{}",
    "docs/kb/rules.md": RULES,
    "web/menu.js": "one",
}
INSTALL = "cat package.json README.md .gitignore >/dev/null"
GENERATE = "mkdir node_modules; cat $(find docs -name '*.md' | sort) > node_modules/rules"
RESTORE = f"mkdir node_modules; printf '{RULES}' > node_modules/rules"


def assert_blocked(hosted, change):
    event = hosted.pull(change)
    # The live base borrows head's `node_modules`, so only a run of the base branch can tell.
    assert hosted.gate(event).result == (3, "inconclusive")
    hosted.dispatched()
    done = hosted.gate(event)
    assert (done.result, done.outputs["regressed"]) == ((1, "blocked"), "refund")


@pytest.fixture
def generated(hosted):
    hosted.push(GENERATED)
    hosted.earlier_step = f"{INSTALL}; {GENERATE}"
    assert hosted.record().result == (0, "pass")
    return hosted


@pytest.mark.parametrize("source", ["docs/kb/rules.md", "docs/new/rules.md"])
def test_a_break_in_the_source_of_generated_code_is_blocked(generated, source):
    assert_blocked(generated, {source: BREAK[PROMPT]})


@pytest.mark.parametrize("update", [BREAK[PROMPT], None], ids=["edited", "deleted"])
def test_a_baseline_whose_build_came_from_a_cache_hides_no_source(hosted, update):
    hosted.push(GENERATED | {"docs/kb/rules.md": BREAK[PROMPT], "docs/kb/update.md": RULES})
    hosted.earlier_step = RESTORE
    hosted.record()
    hosted.earlier_step = GENERATE
    assert_blocked(hosted, {"docs/kb/update.md": update})


def test_a_rerun_that_takes_the_broken_build_from_a_cache_does_not_pass(hosted):
    hosted.push(GENERATED)
    hosted.earlier_step = RESTORE
    hosted.record()
    event = hosted.pull({"docs/kb/rules.md": BREAK[PROMPT]})
    hosted.earlier_step = GENERATE
    hosted.gate(event)
    hosted.earlier_step = RESTORE
    hosted.dispatched()
    hosted.earlier_step = RESTORE.replace("five days", "a while")
    assert [hosted.gate(event).result for _ in range(2)] == [(1, "blocked")] * 2


def test_answers_that_were_given_on_a_cached_build_do_not_serve_a_new_one(generated):
    touched = {"agent.sh": GENERATED["agent.sh"] + "true\n"}
    generated.earlier_step = RESTORE
    assert generated.gate(generated.pull(touched)).result == (0, "pass")
    generated.earlier_step = GENERATE
    assert_blocked(generated, {"docs/kb/rules.md": BREAK[PROMPT]})


def test_baselines_from_before_a_source_was_added_do_not_serve(hosted):
    hosted.push(GENERATED | {"docs/kb/rules.md": BREAK[PROMPT]})
    hosted.earlier_step = GENERATE
    hosted.record()
    hosted.dispatched()
    hosted.land({"docs/kb/update.md": RULES})
    assert_blocked(hosted, {"docs/kb/update.md": None})


def test_a_cache_miss_loses_no_baseline_and_no_answer(hosted):
    hosted.push(GENERATED)
    hosted.earlier_step = RESTORE
    hosted.record()
    event = hosted.pull({"agent.sh": GENERATED["agent.sh"] + "true\n"})
    assert hosted.gate(event).calls
    hosted.earlier_step = GENERATE
    assert hosted.gate(event).calls == 0
    assert hosted.land({"README.md": "A big shop."}).calls == 0
    assert hosted.gate(hosted.pull({"web/menu.js": None}, 2)).calls == 0


def test_a_source_that_is_named_like_a_manifest_counts(hosted):
    hosted.push(GENERATED | {"kb/return-requirements.txt": RULES})
    hosted.earlier_step = f"{GENERATE}; cat kb/* >> node_modules/rules"
    hosted.record()
    assert_blocked(hosted, {"kb/return-requirements.txt": BREAK[PROMPT]})


def test_a_readme_counts_if_the_steps_do_more_than_install(hosted):
    hosted.push(GENERATED | {"README.md": RULES})
    hosted.earlier_step = f"{INSTALL}; {GENERATE}; cat README.md >> node_modules/rules"
    hosted.record()
    assert_blocked(hosted, {"README.md": BREAK[PROMPT]})


def test_a_comment_counts_in_imported_code_that_a_step_reads(hosted):
    app = "import rules\ndef answer(question):\n    return open('node_modules/rules').read()\n"
    settings = '[suites.shop]\nagent = { python = "app:answer" }\n'
    comment = f"# {' '.join(RULES.split())}\n"
    hosted.push(GENERATED | {"app.py": app, "rules.py": comment, "goldgate.toml": settings})
    hosted.earlier_step = "mkdir node_modules; cp rules.py node_modules/rules"
    hosted.record()
    assert_blocked(hosted, {"rules.py": comment.replace("five days", "a while")})


def test_with_no_baseline_a_base_that_got_heads_build_excuses_nothing(hosted):
    agent = f"cat docs/kb/rules.md >/dev/null; {GENERATED['agent.sh']}"
    hosted.push(GENERATED | {"agent.sh": agent})
    hosted.earlier_step = GENERATE
    assert_blocked(hosted, {"docs/kb/rules.md": BREAK[PROMPT]})


def test_the_report_says_why_a_file_that_the_agent_never_opens_counts(generated):
    done = generated.gate(generated.pull({"docs/kb/rules.md": f"Be kind.\n{RULES}"}))
    assert done.result == (0, "pass") and done.calls
    assert "an earlier step of the job may build from it" in done.summary


def test_what_no_step_builds_from_still_runs_nothing(generated):
    done = generated.gate(generated.pull({"web/menu.js": "two", "web/footer.js": "three"}))
    assert (done.status, done.calls) == (0, 0)


def test_neither_an_installer_nor_goldgate_itself_makes_a_file_count(hosted):
    others = {".gitignore": "a\n", "web/menu.js": "one", "web/package.json": "{}"}
    hosted.push(others | {"package.json": "{}"})
    hosted.earlier_step = f"{INSTALL}; cat web/package.json"
    hosted.record()
    change = {path: f"{text}\n" for path, text in others.items()} | {"README.md": "A big shop."}
    assert hosted.gate(hosted.pull(change)).calls == 0


def test_git_reads_nothing_of_a_checkout_whose_index_was_touched(hosted):
    hosted.push({"web/menu.js": "one"})
    hosted.earlier_step = "sleep 1; touch .git/index; git status"
    hosted.record()
    assert hosted.gate(hosted.pull({"web/menu.js": "two"})).calls == 0


def test_the_merging_job_goes_by_what_its_shards_read(generated):
    def sharded(change, number, restore):
        event = generated.pull(change, number)
        generated.earlier_step = GENERATE
        for shard in ("1/2", "2/2"):
            generated.gate(event, shard=shard)
        generated.earlier_step = f"{restore}; cat web/menu.js"
        return generated.gate(event, shard="merge/2")

    assert sharded({"web/menu.js": "two"}, 1, RESTORE).result == (0, "pass")
    broken = RESTORE.replace("five days", "a while")
    done = sharded({"docs/new/rules.md": BREAK[PROMPT]}, 2, broken)
    assert (done.status, done.outputs["pass-rate"][:4]) == (3, "0.66")
    assert generated.github.dispatches
