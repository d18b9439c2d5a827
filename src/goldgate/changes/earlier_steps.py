"""The files from which a CI job's earlier steps may have built something for the agent."""

from collections.abc import Collection

from goldgate.agents.observing.access_times import files_read
from goldgate.changes.detectors.paths import is_project_note
from goldgate.changes.membership import is_manifest
from goldgate.git.repository import Repository
from goldgate.git.tree import SYMLINK, Tree, parent
from goldgate.records.footprint import stored_name


def read_by_earlier_steps(repo: Repository, on_disk: Tree) -> tuple[str, ...]:
    """Return the stored names of the files read between the checkout and goldgate's start.

    Steps that read only manifests, READMEs and the like have only installed, and give no file.
    """
    files = (path for path, entry in on_disk.files.items() if entry.mode != SYMLINK)
    read = files_read(repo.root, files, after=repo.checked_out_at(), before=repo.opened_at)
    return () if all(map(_is_read_to_install, read)) else tuple(sorted(map(stored_name, read)))


def changed_sources(sources: Collection[str], old: Tree, new: Tree) -> set[str]:
    """Return the stored names of the `sources` that differ, and of the files deleted beside any.

    A step that ran on `new` cannot have read a deleted file, but may have listed its folder.
    """
    folders = set(map(parent, sources))
    return {
        name
        for path in old.changed_paths(new)
        if (name := stored_name(path)) in sources
        or (path not in new.files and parent(name) in folders)
    }


def _is_read_to_install(path: str) -> bool:
    is_gits = path.endswith((".gitignore", ".gitattributes"))
    return is_manifest(path) or is_project_note(path) or is_gits
