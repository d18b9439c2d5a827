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


@pytest.fixture
def generated(hosted):
    hosted.push(GENERATED)
    hosted.earlier_step = f"{INSTALL}; {GENERATE}"
    assert hosted.record().result == (0, "pass")
    return hosted


@pytest.mark.parametrize("source", ["docs/kb/rules.md", "docs/kb/update.md", "docs/new/rules.md"])
def test_a_break_in_the_source_of_generated_code_is_blocked(generated, source):
    event = generated.pull({source: BREAK[PROMPT]})
    # The live base borrows head's `node_modules`, so only a run of the base branch can tell.
    assert generated.gate(event).result == (3, "inconclusive")
    generated.dispatched()
    done = generated.gate(event)
    assert (done.result, done.outputs["regressed"]) == ((1, "blocked"), "refund")


def test_the_report_says_why_a_file_that_the_agent_never_opens_counts(generated):
    done = generated.gate(generated.pull({"docs/kb/rules.md": f"Be kind.\n{RULES}"}))
    assert done.result == (0, "pass") and done.calls
    assert "an earlier step of the job reads it" in done.summary


def test_what_no_step_builds_from_still_runs_nothing(generated):
    change = {"README.md": "A big shop.", ".gitignore": "node_modules\n", "web/menu.js": "two"}
    done = generated.gate(generated.pull(change | {"web/footer.js": "three"}))
    assert (done.status, done.calls) == (0, 0)


def test_goldgates_own_reading_of_the_checkout_is_no_earlier_step(hosted):
    hosted.push({"web/menu.js": "one"})
    hosted.earlier_step = "true"
    hosted.record()
    assert hosted.gate(hosted.pull({"web/menu.js": "two"})).calls == 0
