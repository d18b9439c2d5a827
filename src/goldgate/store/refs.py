"""The layout of goldgate's refs on the remote.

`refs/goldgate/results` holds every finished run, one file each, and all jobs write to it. Each
run's recordings have a ref of their own, which also holds the run until it has ended. Nobody else
writes that ref, so a push to it never races, and deleting it frees its space.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from posixpath import basename

import msgspec

from goldgate.git.remote_refs import Files, RemoteRefs
from goldgate.records.answers import Answer
from goldgate.records.limits import MIB
from goldgate.records.trials import Run
from goldgate.store import run_file
from goldgate.store.database import Store
from goldgate.store.privacy import Masker
from goldgate.store.retention import owner_of
from goldgate.store.run_file import Damaged

RESULTS = "refs/goldgate/results"
OLD_BRANCH = "refs/heads/goldgate-results"  # of formats 1 and 2; it is read, and never written
RECORDINGS = "refs/goldgate/recordings/"

# In a ref of recordings:
_RUN, FOOTPRINT, _ANSWERS = "run.json", "footprint.json", "answers/"
_PART = 8 * MIB  # of answers in one file, which is all that is in memory at once

# In the ref of results, beside the runs. These are empty files.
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
    """Reads and edits the ref of results. Its methods raise GitError."""

    def __init__(self, refs: RemoteRefs) -> None:
        self._refs = refs

    @property
    def has_runs_to_carry(self) -> bool:
        """Whether the old branch has runs that have not been copied to the ref yet."""
        old = self._refs.tips().get(OLD_BRANCH)
        return old is not None and _CARRIED + old not in self._refs.files(RESULTS)

    def files(self) -> Files:
        """Return the ref's files, with those still to be copied from the old branch."""
        old = self._refs.files(OLD_BRANCH) if self.has_runs_to_carry else {}
        own = self._refs.files(RESULTS)
        pruned = max((basename(path) for path in own if path.startswith(_PRUNED)), default="")
        runs = (path for path in old if path.startswith(("runs/", "footprints/")))
        return {**{path: old[path] for path in runs if basename(path) > pruned}, **own}

    def add(self, message: str, new: Files) -> None:
        """Add files to the ref. One that is there already is left alone."""
        self._change(message, lambda files: {**new, **files}, keeps_history=True)

    def remove(self, paths: Collection[str]) -> None:
        """Remove files from the ref and from its history."""
        # The old branch still has them, so a mark keeps them from being copied again. A file's name
        # begins with its time.
        mark = {_PRUNED + max(map(basename, paths)): self._refs.write(b"")}
        self.rewrite("Prune", lambda files: {p: files[p] for p in files if p not in paths} | mark)

    def rewrite(self, message: str, edit: Callable[[Files], Files]) -> None:
        """Edit the ref's files and drop its history, so that the server can free the space."""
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


@dataclass
class _Upload:
    """What has been sent of one run."""

    parents: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    answers: set[str] = field(default_factory=set)  # the ids of those in `files`
    pushed_as: str | None = None


class Outbox:
    """Pushes runs to their refs of recordings, each time with only the new answers."""

    def __init__(self, refs: RemoteRefs, store: Store) -> None:
        self._refs, self._store = refs, store
        self._uploads: dict[str, _Upload] = {}  # by run
        self.replaced: set[str] = set()  # the refs that were deleted as their runs grew
        self.has_left_out = False  # whether an answer was too large for the server

    @property
    def pushed(self) -> list[str]:
        """The refs that the runs have now."""
        return [each.pushed_as for each in self._uploads.values() if each.pushed_as]

    def send(self, runs: Sequence[Run], mask: Masker) -> None:
        """Send the runs in one push. Raises GitError.

        A run that has ended gets no ref unless it has recordings.
        """
        commits: dict[str, str | None] = {}
        names = {}
        for run in runs:
            upload = self._uploads.setdefault(run.id, _Upload())
            is_needed = not run.complete or any(t.answer.model_calls for t in run.trials)
            names[run.id] = ref = ref_of(run) if is_needed or upload.pushed_as else None
            if ref and ref != upload.pushed_as:
                commits[ref] = self._commit(run, upload, mask)
                if upload.pushed_as:  # the name has changed with the number of trials
                    commits[upload.pushed_as] = None
        if commits:
            self._refs.push(commits)
            self.replaced.update(ref for ref, commit in commits.items() if not commit)
        for run_id, ref in names.items():
            self._uploads[run_id].pushed_as = ref
            if ref:
                self._store.note_published(ref, run_id)

    def _commit(self, run: Run, upload: _Upload, mask: Masker) -> str:
        """Return a new commit that adds the run's new answers to its upload."""
        new = {t.answer.id: t.answer for t in run.trials if t.answer.id not in upload.answers}
        whole = (mask.answer(self._store.recordings.restore(answer)) for answer in new.values())
        for part in self._parts(whole):
            blob = self._refs.write(part)
            upload.files[f"{_ANSWERS}{blob}.json"] = blob
        upload.answers.update(new)
        upload.files[_RUN] = self._refs.write(run_file.encode(mask.outline(run)))
        if run.footprint:
            upload.files[FOOTPRINT] = self._refs.write(msgspec.json.encode(run.footprint))
        upload.parents = [self._refs.commit("Record answers", upload.files, upload.parents)]
        return upload.parents[0]

    def _parts(self, answers: Iterable[Answer]) -> Iterator[bytes]:
        """Yield the answers as JSON arrays of about _PART bytes each."""
        part, size = list[bytes](), 0
        for data in map(msgspec.json.encode, answers):
            if len(data) > run_file.LARGEST - _PART:
                self.has_left_out = True
                continue
            part.append(data)
            if (size := size + len(data)) >= _PART:
                yield b"[%s]" % b",".join(part)
                part, size = [], 0
        if part:
            yield b"[%s]" % b",".join(part)


def ref_of(run: Run) -> str:
    """Return the name of a run's ref of recordings: its owner, then the name of its file."""
    name = run_file.path_of(run).removeprefix("runs/").removesuffix(".json")
    return f"{RECORDINGS}{owner_of(run.pull_request, run.branch)}/{name}"


def parse_ref(ref: str) -> tuple[str, str]:
    """Return the owner of a ref of recordings, and the path of its run's file."""
    owner, _, name = ref.removeprefix(RECORDINGS).partition("/")
    return owner, f"runs/{name}.json"


def pull_recordings(ref: str, files: Files, read: Callable[[str], bytes], store: Store) -> None:
    """Save the run and answers of a ref whose files have been downloaded. Raises Damaged."""
    path = parse_ref(ref)[1]
    if _RUN not in files:
        raise Damaged(f"it has no {_RUN}")
    run = run_file.decode(read(files[_RUN]), path)
    for blob in (blob for name, blob in files.items() if name.startswith(_ANSWERS)):
        try:
            store.add_pulled(msgspec.json.decode(read(blob), type=list[Answer]))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Damaged(error) from None
    store.save_pulled(run, ref, path)
