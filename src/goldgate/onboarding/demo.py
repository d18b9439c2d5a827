"""The demo: the real gate, on a scratch repository that holds the example agent."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from goldgate.agents.kinds import PythonAgent
from goldgate.config.environment import Environment
from goldgate.config.settings import SETTINGS_FILE, Suite
from goldgate.gate.check import check
from goldgate.gate.run import run
from goldgate.git.process import Git
from goldgate.git.repository import Repository
from goldgate.onboarding.starters import settings_text
from goldgate.records.errors import GoldgateError, UsageError
from goldgate.records.report import Report
from goldgate.report.terminal import show
from goldgate.sampling.job import Job

CASE = "six-days-late-credit"
# The stand-in accepts any name that ends in "stand-in". The start of this one gives it a price.
MODEL = "claude-haiku-4-5-stand-in"
ADDRESS = "STAND_IN_URL"
# The three edits: a file, its old text and its new text.
TIDY = ("evals/app.py", "MOST_TURNS", "TURN_LIMIT")
BREAK = ("evals/system.md", "`days_late` is over 5", "`days_late` is over 7")
HIDE = (
    "evals/cases.jsonl",
    '"must_call": ["lookup_order", "issue_credit"]',
    '"must_call": ["lookup_order"]',
)
_USERS_SETTINGS = re.compile(r"(GIT|ANTHROPIC)_.*|.*_(PROXY|proxy)")


def play(keep: Path | None, given: Environment) -> None:
    """Run the demo in a scratch folder, or in `keep`."""
    if keep and keep.exists() and any(keep.iterdir()):
        raise UsageError(f"{keep} is not empty; give --keep a new folder")
    environment = _without_users_settings(given)
    with (
        tempfile.TemporaryDirectory(prefix="goldgate-demo-") as scratch,
        environment.for_libraries(),
    ):
        root = (keep or Path(scratch)).resolve()
        git = _make_repository(root)
        with _stand_in(root, environment) as url:
            _run_steps(git, root, Environment({**environment, ADDRESS: url}))
    _narrate(
        "The refactor passed for the price of a few cases, and both bad changes were blocked.\n"
        "`goldgate init` sets this up in your own repository."
    )
    if keep:
        click.echo(f"To play on: cd {shlex.quote(str(keep))} && goldgate check --base main")


def _run_steps(git: Git, root: Path, environment: Environment) -> None:
    _narrate("1. A support agent is on main. Record it.")
    click.echo(
        "Its model is a rule-based stand-in on this machine, so nothing is billed. The dollars\n"
        "below are Claude Haiku 4.5's list prices for the tokens that the stand-in counts.\n"
    )
    with Repository(root) as repo:
        recorded = run(Job(repo, repo.work_tree(), environment), baseline=True)
    _show(recorded, as_described=recorded.verdict == "pass")

    git.run("switch", "-q", "-c", "tidy")
    _narrate(
        "2. A pull request refactors the code. Recorded replies are replayed, and checked live."
    )
    tidied = _propose(git, root, environment, "Rename a constant", *TIDY)
    _show(
        tidied,
        as_described=tidied.verdict == "pass" and 0 < tidied.cost_usd < tidied.saved.cost_usd,
    )

    git.run("switch", "-q", "-c", "fewer-credits", "main")
    _narrate("3. Another pull request changes one number in the system prompt.")
    broken = _propose(git, root, environment, "Give credits only after seven days", *BREAK)
    regressed = [case.id for case in broken.having("regressed")]
    _show(broken, as_described=broken.verdict == "blocked" and regressed == [CASE])

    _narrate("4. A second push hides the break: it edits the case until the case passes.")
    hidden = _propose(git, root, environment, "Make the case pass", *HIDE)
    masked = [edit.id for edit in hidden.golden_edits if edit.masks_failure]
    _show(hidden, as_described=hidden.verdict == "blocked" and masked == [CASE])


def _make_repository(root: Path) -> Git:
    # A wheel carries the example beside this file; a checkout has it at the root.
    packaged = Path(__file__).with_name("example")
    example = packaged if packaged.is_dir() else Path(__file__).parents[3] / "evals"
    left_out = shutil.ignore_patterns("__pycache__", "claude.toml", "judged.jsonl", "README.md")
    shutil.copytree(example, root / "evals", ignore=left_out)
    agent = PythonAgent(
        python="evals.app:answer",
        interpreter=os.path.realpath(sys.executable),  # it outlives a throwaway environment
        env={"SUPPORT_MODEL": MODEL},
        relay=(ADDRESS,),
    )
    suite = Suite(agent=agent, watch=("evals/system.md", "evals/tools.json"))
    remark = "# The model is a stand-in, so nothing is billed: costs are only list prices.\n\n"
    (root / SETTINGS_FILE).write_text(remark + settings_text("support", suite), encoding="utf-8")
    (root / ".gitignore").write_text("__pycache__/\n")
    git = Git(root, [("user.name", "goldgate demo"), ("user.email", "demo@example.com")])
    git.run("init", "-q", "--template=", "-b", "main")
    git.run("add", "--all", "--force")
    git.run("commit", "-q", "-m", "Add the support agent")
    return git


@contextmanager
def _stand_in(root: Path, environment: Environment) -> Iterator[str]:
    """Serve the example's stand-in for a model, and yield its URL."""
    command = [sys.executable, "-B", "-m", "evals.stand_in"]
    variables = {**environment, "PYTHONPATH": str(root)}
    with subprocess.Popen(command, cwd=root, env=variables, stdout=subprocess.PIPE) as server:
        try:
            if not (url := server.stdout and server.stdout.readline().decode().strip()):
                raise GoldgateError("the demo could not serve its stand-in model on 127.0.0.1")
            yield url
        finally:
            server.terminate()


def _propose(
    git: Git, root: Path, environment: Environment, message: str, path: str, old: str, new: str
) -> Report:
    """Commit an edit, and return the report of checking the branch against main."""
    click.echo(f"{path}\n  - {old}\n  + {new}\n")
    file = root / path
    file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))
    git.run("commit", "-q", "--all", "-m", message)
    with Repository(root) as repo:
        head = repo.work_tree()
        return check(Job(repo, head, environment), repo.tree("main"), head, base_name="main")


def _show(report: Report, as_described: bool) -> None:
    show(report)
    if not as_described:
        raise GoldgateError("the demo did not go as described; please report the output above")


def _narrate(line: str) -> None:
    click.secho(f"\n{line}\n", bold=True, fg="cyan")


def _without_users_settings(given: Environment) -> Environment:
    """Return the environment less the user's git settings, identity, model key and proxy."""
    kept = {name: given[name] for name in given if not _USERS_SETTINGS.fullmatch(name)}
    return Environment(kept | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"})
