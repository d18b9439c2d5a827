"""Finding and saving runs in both places that keep them: the local store and the remote."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from goldgate.records.errors import ServiceDown
from goldgate.records.footprint import Footprint
from goldgate.records.trials import Role, Run
from goldgate.store.database import Store
from goldgate.store.remote import RemoteStore
from goldgate.store.retention import expired, owner_of
from goldgate.store.run_file import RunEntry, safe_name

if TYPE_CHECKING:
    from goldgate.store.remote import RemoteStore

T = TypeVar("T")

_FOOTPRINTS_AT_ONCE, _RUNS_AT_ONCE = 25, 5  # in one request, for each shard


class Catalogue:
    """Finds a suite's runs by their entries, and downloads only those that are needed.

    Once the remote has failed, it goes on with the local store alone, and `fault` says why.
    """

    def __init__(self, store: Store, remote: Callable[[], "RemoteStore"]) -> None:
        self._store, self._remote = store, remote
        self._readers: dict[str, Callable[[RunEntry], Footprint | None]] = {}  # by path
        self.fault: ServiceDown | None = None

    def entries(self, suite: str, role: Role, *, with_remote: bool) -> list[RunEntry]:
        """Return an entry for the fullest copy of each run, newest first."""
        found = {each.run_id: each for each in self._store.listing(suite, role)}
        published = self._from_remote(lambda remote: remote.listing()) if with_remote else None
        for file in published or ():
            if (file.suite, file.role) == (safe_name(suite), role):
                here = found.get(file.run_id)
                is_worse = here and here.state != "partial" and file.state == "partial"
                if not here or (not is_worse and self._remote().has_more(file)):
                    found[file.run_id] = file
        return sorted(found.values(), reverse=True)

    def footprints(
        self, entries: Iterable[RunEntry]
    ) -> Iterator[tuple[RunEntry, Footprint | None]]:
        """Yield each entry with its footprint, downloading a batch at a time."""
        for some in _batches(entries, _FOOTPRINTS_AT_ONCE):
            self._download(some)
            for each in some:
                if not each.is_published:
                    yield each, self._store.footprint(each.path)
                elif read := self._readers.get(each.path):
                    yield each, read(each)

    def runs(self, entries: Iterable[RunEntry], *, recordings: bool) -> Iterator[Run]:
        """Yield the runs of the entries that still have one, downloading a batch at a time."""
        for some in _batches(entries, _RUNS_AT_ONCE):
            self._pull(some, recordings)
            yield from filter(None, map(self._store.run, some))

    def _download(self, entries: Sequence[RunEntry]) -> None:
        files = [each for each in entries if each.is_published and each.path not in self._readers]
        if files and (read := self._from_remote(lambda remote: remote.footprints(files))):
            self._readers |= dict.fromkeys((file.path for file in files), cache(read))

    def _pull(self, entries: Sequence[RunEntry], recordings: bool) -> None:
        if files := [each for each in entries if each.is_published]:
            self._from_remote(lambda remote: remote.pull(files, recordings=recordings))

    def _from_remote(self, ask: Callable[["RemoteStore"], T]) -> T | None:
        """Return what `ask` does, or None if the remote fails or has failed."""
        if not self.fault:
            try:
                return ask(self._remote())
            except ServiceDown as error:
                self.fault = error
        return None


def _batches(entries: Iterable[RunEntry], size: int) -> Iterator[Sequence[RunEntry]]:
    """Yield the entries in batches of `size` for each shard.

    A batch that would start with a local entry holds only that one: it may be all that the caller
    needs, and costs no request.
    """
    rest = iter(entries)
    for first in rest:
        yield [first, *islice(rest, size * first.shards - 1 if first.is_published else 0)]


@dataclass
class Saver:
    """Saves a command's runs locally and, if there is a `remote`, there too.

    Faults of the remote become `notes`.
    """

    store: Store
    remote: RemoteStore | None
    answers: bool  # whether the answers may be published, and not only the grades
    is_published: bool = True  # False if runs were meant for the remote and did not reach it
    notes: list[str] = field(default_factory=list)

    def save(self, runs: Sequence[Run]) -> None:
        for run in runs:
            self.store.save(run)
        if self.remote and runs:
            try:
                self.remote.publish(runs, answers=self.answers)
                self.is_published = True
            except ServiceDown as error:
                self.is_published = False
                self.notes.append(f"The results were not stored: {error}")

    def checkpoint(self, runs: Sequence[Run]) -> Callable[[], None]:
        """Return a function that publishes the runs as they stand now. A thread may call it."""
        copies = [replace(run, complete=False, batches=list(run.batches)) for run in runs]
        remote = self.remote
        return lambda: remote.checkpoint(copies, answers=self.answers) if remote else None

    def tidy(self, in_use: Callable[[], Collection[str]]) -> None:
        """Drop the recordings that have expired. `in_use` is as for `retention.expired`."""
        if not self.remote:
            branches, runs = self.store.branches(), self.store.listing()
            owners = {run: owner_of(run.pull_request, branches.get(run.run_id)) for run in runs}
            self.store.recordings.expire([run.run_id for run in expired(owners, in_use)])
        elif self.is_published:
            with contextlib.suppress(ServiceDown):  # nothing is lost, and the next job tries again
                self.remote.tidy(in_use)
