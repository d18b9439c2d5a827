"""Storing a command's runs: here as it goes, and on the remote if it is a job that may write."""

import contextlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from goldgate.records.errors import ServiceDown
from goldgate.records.trials import Run
from goldgate.store.database import Store
from goldgate.store.expiry import expired, owner_of
from goldgate.store.remote import RemoteStore


@dataclass
class Saver:
    """Faults of the remote become `notes`."""

    store: Store
    remote: RemoteStore | None
    answers: bool  # whether they may be published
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
        """A function that publishes the runs as they stand now, and that a thread may call."""
        copies = [replace(run, complete=False, batches=list(run.batches)) for run in runs]
        remote = self.remote
        return lambda: remote.checkpoint(copies, answers=self.answers) if remote else None

    def tidy(self, in_use: Callable[[], Collection[str]]) -> None:
        """Drops the recordings that have expired. `in_use` is that of `expired`."""
        if not self.remote:
            branches, runs = self.store.branches(), self.store.listing()
            owners = {run: owner_of(run.pull_request, branches.get(run.run_id)) for run in runs}
            self.store.recordings.expire([run.run_id for run in expired(owners, in_use)])
        elif self.is_published:
            with contextlib.suppress(ServiceDown):  # nothing is lost, and the next job tries again
                self.remote.tidy(in_use)
