"""The runs that jobs share, under `refs/goldgate/` on origin, which a clone does not fetch."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property

import msgspec
from msgspec.structs import replace

from goldgate.git.process import GitError
from goldgate.git.remote_refs import Files, PushRefused, RemoteRefs
from goldgate.git.repository import Repository
from goldgate.records.errors import ServiceDown
from goldgate.records.footprint import Footprint
from goldgate.records.trials import Run
from goldgate.store import run_file
from goldgate.store.database import Store, without_recording
from goldgate.store.privacy import Masker, PersonalDataMasker
from goldgate.store.refs import (
    FOOTPRINT,
    OLD_BRANCH,
    RECORDINGS,
    Outbox,
    ResultsRef,
    parse_ref,
    pull_recordings,
)
from goldgate.store.retention import expired
from goldgate.store.run_file import RunEntry, footprint_path

REFS = "refs/goldgate/"
_CARRIED_OVER = (
    f"The runs on the branch `goldgate-results` are now under `{REFS}`, which a clone does not "
    "fetch. The branch can now be deleted: `git push origin --delete goldgate-results`."
)


class RemoteStore:
    """Lists, pulls and publishes runs. Without an origin, it does nothing.

    Its methods raise ServiceDown. Once origin has failed, they do so without trying again.
    """

    def __init__(self, repo: Repository, store: Store) -> None:
        self._repo, self._store, self._origin = repo, store, repo.origin()
        self._listing: list[RunEntry] | None = None
        # As they were last listed: the blobs of the results, and each run's ref of recordings.
        self._blobs: Files = {}
        self._recordings: dict[str, str] = {}  # by the path of its file
        self._damaged: set[str] = set()
        self._down: ServiceDown | None = None
        self._personal_data: dict[frozenset[str], PersonalDataMasker] = {}  # by commits
        self.warnings: list[str] = []

    def listing(self) -> list[RunEntry]:
        """Return the fullest copy of each run, newest first. Only the first call asks origin."""
        if self._listing is None:
            files = sorted(self.files(), key=lambda file: file.fullness)
            self._listing = sorted({file.run_id: file for file in files}.values(), reverse=True)
            # Health notes look further back than a baseline does, and names are enough for them.
            self._store.note_listed(
                file for file in self._listing if file.is_baseline and file.state == "complete"
            )
        return self._listing

    def files(self) -> list[RunEntry]:
        """Return every copy of every run, also those that a fuller one has overtaken."""
        if not self._origin:
            return []
        with self._explaining_faults("read"):
            self._blobs = self._results.files()
            refs = [ref for ref in self._refs.tips() if ref.startswith(RECORDINGS)]
        sound = (ref for ref in refs if ref not in self._damaged)
        self._recordings = {parse_ref(ref)[1]: ref for ref in sound}
        paths = {path for path in self._blobs if path.startswith("runs/")} - self._damaged
        parsed = {path: run_file.parse_path(path) for path in paths.union(self._recordings)}
        for path in sorted(path for path in paths if not parsed[path]):
            self._skip(path, "not the name of a run in this version's format")
        return [file for file in parsed.values() if file]

    def owners(self) -> dict[str, str]:
        """Return by path the branch or pull request of each listed run that has recordings."""
        return {path: parse_ref(ref)[0] for path, ref in self._recordings.items()}

    def has_more(self, file: RunEntry) -> bool:
        """Return whether the local store lacks this copy of the run, or its recordings."""
        return bool(self._store.not_pulled([self._source(file, recordings=True)]))

    def footprints(self, files: Sequence[RunEntry]) -> Callable[[RunEntry], Footprint | None]:
        """Download the runs' footprints in one request, and return a function that decodes one.

        The function gives None for a run whose footprint is missing or damaged.
        """
        with self._explaining_faults("read"):
            blobs = {file.path: blob for file in files if (blob := self._footprint_blob(file))}
            self._refs.download(blobs.values())

        def footprint(file: RunEntry) -> Footprint | None:
            try:
                if blob := blobs.get(file.path):
                    return msgspec.json.decode(self._refs.read(blob), type=Footprint)
            except (msgspec.DecodeError, UnicodeDecodeError, GitError) as error:
                self._skip(footprint_path(file.path), str(error))
            return None

        return footprint

    def pull(self, files: Sequence[RunEntry], *, recordings: bool = False) -> None:
        """Copy these runs to the local store. For a damaged file, another copy is taken."""
        ids = {file.run_id for file in files}
        self.pull_chosen(lambda all_: [f for f in all_ if f.run_id in ids], recordings=recordings)

    def pull_chosen(
        self, choose: Callable[[list[RunEntry]], list[RunEntry]], *, recordings: bool = False
    ) -> None:
        """Copy the runs that `choose` picks from the listing to the local store.

        `choose` is asked again if a file proves damaged.
        """
        while wanted := self._store.not_pulled(
            self._source(file, recordings=recordings) for file in choose(self.listing())
        ):
            with self._explaining_faults("read"):
                self._pull(wanted)

    def publish(self, runs: Sequence[Run], *, answers: bool) -> None:
        """Push the runs' recordings, and the results of those that have ended."""
        if not self._origin:
            return
        with self._explaining_faults("write"):
            try:
                self._outbox.send(runs, self._masker(runs, answers))
            finally:
                if ended := [run for run in runs if run.complete]:
                    self._add_results(ended, answers)
        if self._outbox.has_left_out:
            self._warn("An answer is too large for origin, so it cannot be replayed elsewhere.")

    def checkpoint(self, runs: Sequence[Run], *, answers: bool) -> None:
        """Push runs that are in progress. Another thread may call it, and it raises nothing."""
        if self._origin and not self._down:
            with contextlib.suppress(GitError):  # the next one sends this too
                self._outbox.send(runs, self._masker(runs, answers))

    def tidy(self, in_use: Callable[[], Collection[str]]) -> None:
        """Copy the old branch's runs over, and delete the recordings that have expired."""
        if not self._origin:
            return
        self._add_results([], answers=True)
        refs = {*self._refs.tips(), *self._outbox.pushed} - self._outbox.replaced
        names = {ref: parse_ref(ref) for ref in refs if ref.startswith(RECORDINGS)}
        runs = {ref: run for ref, (_, path) in names.items() if (run := run_file.parse_path(path))}
        old = set(expired({run: names[ref][0] for ref, run in runs.items()}, in_use))
        with contextlib.suppress(GitError):  # another job may be deleting them too
            self._delete([ref for ref, run in runs.items() if run in old])

    def remove(self, files: Sequence[RunEntry]) -> None:
        """Delete these runs and their recordings, so that the server can free the space."""
        gone = {path for file in files for path in (file.path, footprint_path(file.path))}
        refs = [ref for path, ref in self._recordings.items() if path in gone]
        with self._rewriting():
            self._results.remove(gone)
            self._delete(refs)

    def remove_plain_replies(self, *, dry_run: bool) -> int:
        """Remove the unencrypted replies that format 2 published. Return how many runs had any.

        It has to download every run.
        """
        paths = [file.path for file in self.files() if file.path in self._blobs]
        cleaned = {}
        with self._explaining_faults("read"):
            if paths:
                self._refs.download([self._blobs[path] for path in paths])
            for path in paths:
                with contextlib.suppress(run_file.Damaged):
                    run = run_file.decode(self._refs.read(blob := self._blobs[path]), path)
                    if any(call.reply for t in run.trials for call in t.answer.model_calls or ()):
                        cleaned[blob] = self._refs.write(run_file.encode(_without_recordings(run)))
        if cleaned and not dry_run:
            with self._rewriting():
                self._results.rewrite(
                    "Prune", lambda files: {p: cleaned.get(b, b) for p, b in files.items()}
                )
        return len(cleaned)

    @cached_property
    def _refs(self) -> RemoteRefs:
        return self._connect([REFS, OLD_BRANCH])

    @cached_property
    def _results(self) -> ResultsRef:
        return ResultsRef(self._refs)

    @cached_property
    def _outbox(self) -> Outbox:
        """The outbox, with a scratch repository of its own, since another thread uses it."""
        return Outbox(self._connect([]), self._store)

    def _connect(self, prefixes: Sequence[str]) -> RemoteRefs:
        assert self._origin
        return RemoteRefs(self._origin, prefixes, self._repo.scratch, self._repo.object_format)

    def _source(self, file: RunEntry, *, recordings: bool) -> str:
        """Return the run's file, or its ref of recordings if those are wanted or it has none."""
        has_file = file.path in self._blobs and file.path not in self._damaged
        return (
            self._recordings.get(file.path, file.path) if recordings or not has_file else file.path
        )

    def _footprint_blob(self, file: RunEntry) -> str | None:
        if file.path in self._blobs or not (ref := self._recordings.get(file.path)):
            return self._blobs.get(footprint_path(file.path))
        return self._refs.files(ref).get(FOOTPRINT)

    def _pull(self, sources: Sequence[str]) -> None:
        refs = {each: self._refs.files(each) for each in sources if each not in self._blobs}
        blobs = [self._blobs[each] for each in sources if each not in refs]
        self._refs.download([*blobs, *(blob for own in refs.values() for blob in own.values())])
        for source in sources:
            try:
                if source in refs:
                    pull_recordings(source, refs[source], self._refs.read, self._store)
                else:
                    run = run_file.decode(self._refs.read(self._blobs[source]), source)
                    self._store.save_pulled(run, source)
            except run_file.Damaged as error:
                self._skip(source, str(error))

    def _add_results(self, runs: Sequence[Run], answers: bool) -> None:
        with self._explaining_faults("write"):
            new, paths = {}, list(map(run_file.path_of, runs))
            for path, run in zip(paths, runs, strict=True):
                new[path] = self._refs.write(
                    self._content(_without_recordings(run), self._masker(runs, answers))
                )
                if run.footprint:
                    new[footprint_path(path)] = self._refs.write(msgspec.json.encode(run.footprint))
            is_carrying, self._listing = self._results.has_runs_to_carry, None
            self._results.add(f"Record {len(runs)} run{'s' * (len(runs) != 1)}", new)
        if is_carrying:
            self._warn(_CARRIED_OVER)
        for path, run in zip(paths, runs, strict=True):
            self._store.note_published(path, run.id)

    def _content(self, run: Run, mask: Masker) -> bytes:
        """Return the run's file as it is published: masked, and without answers if too large."""
        if len(data := run_file.encode(mask.run(run))) <= run_file.LARGEST:
            return data
        self._warn(f"A run of `{run.suite}` is too large for origin; only its grades are kept.")
        return run_file.encode(self._masker([run], answers=False).run(run))

    def _masker(self, runs: Sequence[Run], answers: bool) -> Masker:
        if (commits := frozenset(run.git_sha for run in runs)) not in self._personal_data:
            self._personal_data[commits] = PersonalDataMasker.for_repository(self._repo, commits)
        return Masker(self._personal_data[commits], answers=answers)

    @contextlib.contextmanager
    def _rewriting(self) -> Iterator[None]:
        """Wrap a removal, and warn if the old branch still has what was removed."""
        with self._explaining_faults("write"):
            self._listing = None
            yield
            if OLD_BRANCH in self._refs.tips():
                self._warn(f"{_CARRIED_OVER} Until then it holds what was removed.")

    def _delete(self, refs: Sequence[str]) -> None:
        if refs:
            self._listing = None
            self._refs.push(dict.fromkeys(refs))

    def _skip(self, source: str, why: str) -> None:
        if source not in self._damaged:
            self._damaged.add(source)
            self._listing = None
            self._warn(f"Skipped the damaged file `{source}` on origin: {why}.")

    def _warn(self, sentence: str) -> None:
        if sentence not in self.warnings:
            self.warnings.append(sentence)

    @contextlib.contextmanager
    def _explaining_faults(self, verb: str) -> Iterator[None]:
        """Turn a GitError into ServiceDown with advice. `verb` is "read" or "write"."""
        if self._down:
            raise self._down
        try:
            yield
        except PushRefused as error:
            raise ServiceDown(
                f"origin refused the push to `{REFS}`; the job needs `contents: write`, and no "
                f"ruleset may cover those refs ({_brief(error)})"
            ) from None
        except GitError as error:
            self._down = ServiceDown(
                f"cannot {verb} `{REFS}` on origin; check that the remote is up and that the "
                f"job has `contents: {verb}` ({_brief(error)})"
            )
            raise self._down from None


def _without_recordings(run: Run) -> Run:
    return replace(run, trials=[replace(t, answer=without_recording(t.answer)) for t in run.trials])


def _brief(error: GitError) -> str:
    """Return git's message on one line, without its hints."""
    lines = (line.strip() for line in str(error).splitlines() if not line.startswith("hint:"))
    return " ".join(lines)
