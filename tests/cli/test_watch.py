"""`check --watch`, in a process of its own, while the test saves files."""

import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from tests.gate.shop import TOLERANT, orders

UNCONFIRMED = "check without --watch"


class Watcher:
    def __init__(self, process):
        self.process = process

    def until_idle(self):
        """What it prints until it waits for the next save."""
        lines = []
        for line in self.process.stdout:
            if line.startswith("Watching for changes"):
                return " ".join("".join(lines).split())
            lines.append(line)
        raise AssertionError(f"it ended:\n{''.join(lines)}")

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait()


@pytest.fixture
def watch(shop):
    def start(*options):
        command = [sys.executable, "-m", "goldgate", "check", "--watch", *options]
        process = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        stack.callback(process.terminate)
        deadline = threading.Timer(120, process.terminate)  # a missed save must not hang the tests
        deadline.start()
        stack.callback(deadline.cancel)
        return Watcher(process)

    with ExitStack() as stack:
        yield start


@pytest.mark.slow
def test_each_save_is_checked_and_only_new_requests_are_paid_for(shop, watch):
    def paid_for(files):
        shop.project.write(files)
        said = watcher.until_idle()
        assert f"{next(iter(files))} changed. Checking again. Passed" in said
        return set(shop.model.asked())

    shop.start()
    watcher, everything = watch(), set(range(6))
    watcher.until_idle()
    assert paid_for({"prompt.md": "Be brief.\n"}) == everything
    assert paid_for({"prompt.md": "Be kind.\n"}) == everything
    assert paid_for({"prompt.md": "Be brief.\n"}) == set()
    assert paid_for({"evals/cases.jsonl": orders(7)}) == {6}

    shop.change(f"{TOLERANT}.strip()")
    assert UNCONFIRMED in watcher.until_idle()
    assert not shop.model.asked()
    assert watcher.interrupt() == 0
    assert shop.check()["verdict"] == "pass"
    assert len(shop.model.asked()) >= 3


@pytest.mark.slow
def test_it_outlives_a_broken_file_and_ends_with_the_last_status(shop, watch):
    shop.start()
    watcher = watch("--case", "2")
    assert "Partial check, 1 of 6 cases. Passed" in watcher.until_idle()
    shop.project.write({"evals/cases.jsonl": '{"id": '})
    assert "evals/cases.jsonl:1" in watcher.until_idle()
    shop.project.write({"evals/cases.jsonl": orders(6)})
    assert "Passed" in watcher.until_idle()
    shop.change("return ask(question)[:3]")
    assert "Blocked" in watcher.until_idle()
    assert set(shop.model.asked()) == {2}
    shop.change(f"{TOLERANT}.strip()")
    assert "Passed" in watcher.until_idle()
    assert not shop.model.asked()
    shop.change("return ask(question)[:4]")
    assert "Blocked" in watcher.until_idle()
    assert watcher.interrupt() == 1


@pytest.mark.slow
def test_a_save_during_a_check_is_checked_next_and_the_mixed_answers_serve_nobody(shop, watch):
    def save_once(call):
        shop.model.instead = lambda call: None
        shop.project.write({"prompt.md": "Be kind.\n"})

    shop.start()
    shop.project.write({"prompt.md": "Be brief.\n"})
    shop.model.instead = save_once
    watcher = watch("--concurrency", "1")
    assert "prompt.md changed. Checking again." in watcher.until_idle()

    # Most answers of the first check came from the second prompt.
    shop.model.asked()
    shop.project.write({"prompt.md": "Be brief.\n"})
    watcher.until_idle()
    assert shop.model.asked()


@pytest.mark.slow
def test_what_the_check_writes_starts_no_check(shop, watch):
    logs = 'open("agent.log", "a").write(str(uuid.uuid4()))'
    shop.start(f"{logs}\n{TOLERANT}", more={".gitignore": "build/\n"})
    shop.project.write({"prompt.md": "Be brief.\n"})
    watcher = watch("--html", "page.html", "--junit", "junit.xml")
    assert "changed. Checking again" not in watcher.until_idle()
    for prompt in ("Be kind.\n", "Be quick.\n"):
        shop.project.write({"build/out.py": prompt, ".prompt.md.swp": prompt, "prompt.md": prompt})
        said = watcher.until_idle()
        assert said.startswith("prompt.md changed.") and said.count("Checking again") == 1


@pytest.mark.slow
def test_an_agent_that_rewrites_its_own_prompt_is_not_checked_without_end(shop, watch):
    shop.start(cases=1)
    shop.change(f'open("prompt.md", "a").write("More.")\n{TOLERANT}')
    said = watch().until_idle()
    assert said.count("Checking again") == 3
    assert said.endswith("prompt.md changed during the check. If you did that, save again.")


@pytest.mark.parametrize("option", ["--all", "--fresh"])
def test_options_that_pay_for_every_answer_are_refused(project, option):
    result = project.goldgate("check", "--watch", option)
    assert (result.exit_code, "leave out --all and --fresh" in result.stderr) == (2, True)
