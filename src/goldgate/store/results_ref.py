"""The ref that holds every finished run, one file each, and the branch that used to."""

from collections.abc import Callable, Collection
from posixpath import basename

from goldgate.git.remote_refs import Files, RemoteRefs

RESULTS = "refs/goldgate/results"
OLD_BRANCH = "refs/heads/goldgate-results"  # of formats 1 and 2; it is read, and never written

_CARRIED = "carried/"  # and the commit of the old branch whose runs are here
_PRUNED = "pruned/"  # and the name of the newest file that was pruned; no older one is carried
_README = b"""# goldgate results

goldgate writes this ref: one JSON file for each run of a suite of cases, under `runs/SUITE/`, and
under `footprints/SUITE/` the names of the files that its agent used. Pull requests are compared
with these runs. Anyone who can read the repository can read them, and they hold the agent's answers
unless `[store] publish_answers = false`.

Read them with `goldgate history`, and remove old ones with `goldgate prune --remote`.
"""


class ResultsRef:
    """Its methods raise GitError."""

    def __init__(self, refs: RemoteRefs) -> None:
        self._refs = refs

    @property
    def has_runs_to_carry(self) -> bool:
        old = self._refs.tips().get(OLD_BRANCH)
        return old is not None and _CARRIED + old not in self._refs.files(RESULTS)

    def files(self) -> Files:
        """With the runs that are still to be carried over from the old branch."""
        old = self._refs.files(OLD_BRANCH) if self.has_runs_to_carry else {}
        own = self._refs.files(RESULTS)
        pruned = max((basename(path) for path in own if path.startswith(_PRUNED)), default="")
        runs = (path for path in old if path.startswith(("runs/", "footprints/")))
        return {**{path: old[path] for path in runs if basename(path) > pruned}, **own}

    def add(self, message: str, new: Files) -> None:
        """A file that is there already is left alone."""
        self._change(message, lambda files: {**new, **files}, keeps_history=True)

    def remove(self, paths: Collection[str]) -> None:
        """For good, though the old branch still has them. A file's name begins with its time."""
        mark = {_PRUNED + max(map(basename, paths)): self._refs.write(b"")}
        self.rewrite("Prune", lambda files: {p: files[p] for p in files if p not in paths} | mark)

    def rewrite(self, message: str, edit: Callable[[Files], Files]) -> None:
        """Drops the ref's history too, so that the server can free what `edit` leaves out."""
        self._change(message, edit, keeps_history=False)

    def _change(self, message: str, edit: Callable[[Files], Files], *, keeps_history: bool) -> None:
        refs = self._refs

        def next_commit() -> str | None:
            files = dict(edit(self.files()))
            if self.has_runs_to_carry:
                files[_CARRIED + refs.tips()[OLD_BRANCH]] = refs.write(b"")
            if files == refs.files(RESULTS):
                return None
            files["README.md"] = files.get("README.md") or refs.write(_README)
            parent = refs.tips().get(RESULTS)
            return refs.commit(message, files, [parent] if parent and keeps_history else [])

        refs.update(RESULTS, next_commit)
