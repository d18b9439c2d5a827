"""What a revision in a scratch checkout reaches for beyond that checkout."""

import contextlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from goldgate.agents.observing.listeners import ports_served_from
from goldgate.agents.observing.observer import Observer
from goldgate.agents.runner import Runner
from goldgate.git.repository import Repository
from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.records.footprint import Footprint
from goldgate.together import together

_NO_DATA = re.compile(
    r"^/(proc|sys|dev|etc)/|-packages/|/(node_modules|goldgate_worker)/|\.(pyc?|so|pem)$"
)
_CLUTTER = re.compile(
    r"__pycache__|\..*_cache|\.goldgate|\.venv|node_modules|\.idea|\.vscode|\.DS_Store|.*\.egg-info"
)
Link = tuple[int, int]  # the two ports of a connection


@dataclass(frozen=True)
class Reach:
    own: Footprint | None  # in its checkout
    work_tree: Footprint | None
    # Only a function's worker can name the files that it has opened, wherever they are.
    files: frozenset[str] | None
    outside: list[str]  # of those, data in no checkout, written since the work tree was made
    port: int | None  # which it called, of a program that was started in the work tree
    lacks: tuple[str, ...]  # the work tree's untracked files and folders that it does not have


async def reach_of(runner: Runner, trials: Sequence[tuple[Stimulus, Sequence[Answer]]]) -> Reach:
    """Starts the agent and asks it. Nothing else may be at work, or its doings would count too."""
    places = runner.workplaces
    launcher = await places.prepare(runner.tree, runner.agent)
    root = places.repo.root
    own, work_tree = Observer(launcher.folder, runner.tree), Observer(root, places.on_disk)
    with places.observer.looking_away():
        lacks = _lacking(places.repo, launcher.folder)
        own.begin(launcher.environment, runner.agent.interpreter)
        work_tree.begin(launcher.environment, runner.agent.interpreter)
    before = _links()
    await together(runner.ask(stimulus, recordings=recorded) for stimulus, recorded in trials)
    target = runner.agent.function
    used = await (await runner.functions()).used(target) if target else None
    ports = {port for link in _links() - before for port in link}
    ports.update(used["ports"] if used else ())
    port = min(ports & ports_served_from(root), default=None)
    files = frozenset(used["files"]) if used else None
    with places.observer.looking_away():
        there = work_tree.footprint()  # first, since git reads the work tree to make a footprint
        outside = _made_outside(files or (), places.repo)
        return Reach(own.footprint(), there, files, outside, port, lacks)


def _lacking(repo: Repository, checkout: Path) -> tuple[str, ...]:
    return tuple(
        path
        for path in repo.untracked()
        if not os.path.lexists(checkout / path) and not _CLUTTER.fullmatch(Path(path).name)
    )


def _made_outside(files: Iterable[str], repo: Repository) -> list[str]:
    root, scratch = repo.root, repo.scratch
    made = min(entry.stat(follow_symlinks=False).st_ctime for entry in os.scandir(root))
    paths = (Path(name) for name in sorted(files) if not _NO_DATA.search(name))
    outside = (p for p in paths if not p.is_relative_to(root) and not p.is_relative_to(scratch))
    return [str(path) for path in outside if path.is_file() and path.stat().st_ctime >= made]


def _links() -> set[Link]:
    """The machine's connections. The kernel lists one for a minute after it has closed."""
    import psutil

    with contextlib.suppress(psutil.Error):
        found = psutil.net_connections("tcp")
        return {(each.laddr[1], each.raddr[1]) for each in found if each.laddr and each.raddr}
    return set()
