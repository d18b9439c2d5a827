"""The files from which a CI job's earlier steps may have built something for the agent."""

from goldgate.agents.observing.access_times import files_read
from goldgate.changes.detectors.paths import is_project_note
from goldgate.changes.membership import is_manifest
from goldgate.git.repository import Repository
from goldgate.git.tree import SYMLINK, Tree
from goldgate.records.footprint import stored_name


def read_by_earlier_steps(repo: Repository, on_disk: Tree) -> tuple[str, ...]:
    """Return the stored names of the files read between the checkout and goldgate's start.

    Manifests are left out, since they have a rule of their own. Steps that read nothing else but a
    README, a licence or git's settings have only installed, and give no file.
    """
    files = (path for path, entry in on_disk.files.items() if entry.mode != SYMLINK)
    read = files_read(repo.root, files, after=repo.checked_out_at(), before=repo.opened_at)
    sources = [path for path in read if not is_manifest(path)]
    if all(is_project_note(p) or p.endswith((".gitignore", ".gitattributes")) for p in sources):
        return ()
    return tuple(sorted(map(stored_name, sources)))
