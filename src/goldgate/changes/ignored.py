"""Noticing that a git-ignored file, such as a first `.env`, has arrived since a local run.

A footprint holds only the files that were opened, and not those that were looked for in vain.
"""

from goldgate.agents.observing.untracked import content_key
from goldgate.changes.surface import Surface
from goldgate.config.variables import is_env_file
from goldgate.git.repository import Repository
from goldgate.git.tree import Tree
from goldgate.records.digest import digest
from goldgate.records.trials import Run

# Python's bytecode and goldgate's store arrive with the first run, and change no answer.
_BY_PRODUCTS = ("__pycache__", ".goldgate")


def ignored_files(repo: Repository, on_disk: Tree) -> dict[str, str]:
    """Return a key for each ignored file and folder, by path. A `.env` file's covers its values.

    Call it before any agent starts, or its reading is taken for the agent's.
    """
    paths = (path.rstrip("/") for path in repo.untracked())
    return {
        path: digest(path, content_key(repo.root / path) if is_env_file(path) else None)
        for path in paths
        if path not in on_disk.files
        and path not in on_disk.folders
        and not path.endswith(_BY_PRODUCTS)
    }


def has_new_ignored_file(run: Run, surface: Surface, ignored: dict[str, str]) -> bool:
    """Return whether the agent could notice one of the `ignored_files` that the run lacked."""
    seen, known = run.footprint, set(run.ignored)
    members = surface.under(seen).members
    new = (path for path, key in ignored.items() if key not in known)
    return any(
        not members.ignores(path) if is_env_file(path) else members.notices(path)
        for path in new
        if not (seen and seen.has_made(path))
    )
