"""A job's stored runs: the local store, filled from the remote when it is needed."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, cached_property
from itertools import islice, product, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from goldgate.agents.observing.private_names import path_finder
from goldgate.agents.observing.untracked import content_key, is_env_file
from goldgate.changes.surface import Surface
from goldgate.git.tree import Tree
from goldgate.records.footprint import Footprint, merge_footprints
from goldgate.records.trials import Role, Run, Tools
from goldgate.sampling.baseline import SAMPLES, Baseline
from goldgate.sampling.job import Job

if TYPE_CHECKING:
    from goldgate.store.database import Store
    from goldgate.store.remote import RemoteStore
    from goldgate.store.run_file import RunEntry
    from goldgate.store.runs import Catalogue

# Tying a run to all that its answers depended on, and telling which revisions it then serves.


def footprint_of(run: Run, fresh: Footprint | None, earlier: Iterable[Run]) -> Footprint | None:
    """`fresh` is what this job has seen. An answer from an `earlier` run brings that run's."""
    unexplained = {trial.answer.id for trial in run.trials}
    parts = []
    for old in earlier:
        if used := unexplained.intersection(trial.answer.id for trial in old.trials):
            parts.append(old.footprint)
            unexplained -= used
    whole = merge_footprints([*parts, *([fresh] if unexplained else [])])
    return whole and replace(whole, stimuli=tuple(sorted(_seen_through(run))))


def _seen_through(run: Run) -> set[str]:
    """The stimuli for which the agent got as far as all the files that it needs.

    A crash may come before that. So may a wrong answer, where most are wrong, as in an outage.
    """
    samples = [t for t in run.trials if t.purpose in SAMPLES and t.answer.error is None]
    answered = {trial.stimulus for trial in samples}
    passed = {trial.stimulus for trial in samples if trial.passed}
    return answered if 2 * len(passed) >= len(answered) else passed


def stamp(run: Run, surface: Surface, footprint: Footprint | None) -> None:
    seen = surface.suite.agent.footprint_from(footprint)
    under = surface.under(seen)
    run.fingerprint, run.footprint = under.fingerprint, seen and replace(seen, exact=under.exact)


class Reuse:
    """`on_disk` is the revision that the work tree at `root` holds."""

    def __init__(self, root: Path, on_disk: Tree) -> None:
        self._on_disk = on_disk
        find = path_finder(root)
        self._key_on_disk = cache(lambda path: content_key(root / find(path)))

    def serves(
        self,
        surface: Surface,
        fingerprint: str,
        seen: Footprint | None,
        *,
        quickly: bool = False,
        any_env: bool = False,
    ) -> bool:
        """Whether a stored run's answers are the revision's too. `quickly` may miss that."""
        under = surface.under(seen)
        # Another revision's builds are not here to compare, but its `.env` would be this one.
        is_here = surface.tree.id == self._on_disk.id
        if any(
            (not any_env if is_env_file(path) else is_here) and key != self._key_on_disk(path)
            for path, key in under.members.untracked.items()
        ):
            return False
        if seen and seen.exact == under.exact:
            return True
        return not quickly and fingerprint == under.fingerprint


Wanted = Callable[["RunEntry"], bool]

_EARLIER_RUNS = 8  # each holds all the trials that it used, so the last few are enough
_NEWEST_RUNS = 3
_MOST_WAITING = 50  # pull requests
# Runs of other revisions that are looked past: for a first that serves, and then for each next.
_FIRST_SEARCH, _NEXT_SEARCH = 100, 10


class Results:
    """A context manager. It opens nothing until it is used. Faults of the remote become notes."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._reuse = Reuse(job.repo.root, job.on_disk)
        self._shards = job.shard.count if job.shard else 1
        self._in_ci = bool(job.publish or job.pull_request)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "store" in vars(self):
            self.store.__exit__()

    @property
    def notes(self) -> list[str]:
        fault = self._catalogue.fault if "_catalogue" in vars(self) else None
        return [
            *([f"Stored results could not be read or written: {fault}"] if fault else ()),
            *(self.remote.warnings if "remote" in vars(self) else ()),
        ]

    @cached_property
    def store(self) -> "Store":
        from goldgate.store.database import Store

        return Store(self._job.repo.root)

    def observed(self, surface: Surface, stimuli: Collection[str] = ()) -> Footprint | None:
        """What the revision's agent is known to use, for as many of the stimuli as can be found.

        No run is loaded. The likeliest and cheapest places come first.
        """
        if not surface.suite.agent.is_observed:
            return Footprint(stimuli=tuple(stimuli))
        found: list[Footprint] = []
        unseen = set(stimuli)
        roles: tuple[Role, ...] = ("baseline", "head")
        for role, far in ((r, far) for far in sorted({self._in_ci, True}) for r in roles):
            entries = self._catalogue.entries(surface.name, role, with_remote=far)
            sound = [each for each in entries if each.state == "complete"]
            for _, seen in self._serving(surface, sound, hurry=lambda: bool(found) and not unseen):
                if seen:
                    found.append(seen)
                    unseen.difference_update(seen.stimuli)
            if found and not unseen:
                break
        return merge_footprints(found) if found else None

    def baseline(self, surface: Surface, cases: int, tools: Tools | None = None) -> Baseline:
        """Outside CI, the remote is asked only if the store has no baseline of its own.

        One that had another `.env` is better than none, since the change may be why it differs.
        """
        for any_env, far in product((False, True), sorted({self._in_ci, True})):
            found = Baseline(self._runs(surface, "baseline", _any, tools, far, any_env), cases)
            found.had_other_env = any_env and bool(found.runs)
            if found.runs and (far or not found.lacks_recordings):
                break
        return found

    def of_pull_request(
        self, suite: str, number: int | None, *, recordings: bool = False
    ) -> list[Run]:
        """Its last runs of head, whichever revision they are of."""
        return self._newest(suite, "head", lambda run: run.pull_request == number, recordings)

    def local_checks(self, suite: str) -> list[Run]:
        """This machine's last runs of head, of whichever revision; this branch's come first."""
        from goldgate.store.retention import LOCAL_PASSES, beyond_passes

        branches = self.store.branches()
        entries = self._catalogue.entries(suite, "head", with_remote=False)
        entries.sort(key=lambda each: branches.get(each.run_id) != self._job.branch)
        too_old = set(beyond_passes(LOCAL_PASSES, entries))
        recent = (each for each in entries if each not in too_old)
        return list(self._catalogue.runs(recent, recordings=True))

    def newest_baselines(self, suite: str, *, recordings: bool = False) -> list[Run]:
        """Those that have ended, whichever revision they are of."""
        return self._newest(suite, "baseline", lambda run: run.state != "partial", recordings)

    def newest_gated(self, suite: str, *, recordings: bool = False) -> list[Run]:
        """The last whole runs of head of any pull request, whichever revision they are of."""
        return self._newest(
            suite, "head", lambda run: bool(run.pull_request) and run.state != "partial", recordings
        )

    def gated(self, surface: Surface, tools: Tools | None = None) -> list[Run]:
        """Whole runs of this very revision by any pull request, which has paid for them."""
        runs = self._runs(surface, "head", _any, None, self._in_ci)
        return [
            run
            for run in islice(runs, _NEWEST_RUNS * self._shards)
            if run.complete and not run.suspect and run.mcp_tools == (tools or {})
        ]

    def waiting(self, suite: str) -> list[Run]:
        """Each pull request's last run of head, if that waits for a run of the base branch."""
        entries = self._catalogue.entries(suite, "head", with_remote=self._in_ci)
        last = {each.pull_request: each for each in reversed(entries) if each.shards == 1}
        suspects = sorted((each for each in last.values() if each.state == "suspect"), reverse=True)
        return [
            run
            for run in self._catalogue.runs(suspects[:_MOST_WAITING], recordings=False)
            if run.waiting
        ]

    def earlier(self, surface: Surface, role: Role, tools: Tools | None = None) -> list[Run]:
        """This pull request's last runs on one side, less what may be of an outage."""
        recent = islice(self.runs(surface, role, tools), _EARLIER_RUNS * self._shards)
        kept, doubted = [], set[str]()
        for run in takewhile(lambda run: run.waiting or not run.suspect, recent):
            doubted |= {trial.stimulus for trial in run.trials if trial.case_id in run.waiting}
            # What the base passed before head's `setup` cannot be had again.
            trials = [
                t for t in run.trials if t.stimulus not in doubted or (t.passed and role == "base")
            ]
            kept.append(replace(run, trials=trials))
        return kept

    def runs(self, surface: Surface, role: Role, tools: Tools | None = None) -> Iterator[Run]:
        """Those that serve the revision, newest first. Each is fetched when it is reached."""
        own = None if role == "baseline" else self._job.pull_request
        return self._runs(surface, role, lambda run: run.pull_request == own, tools, self._in_ci)

    def _runs(
        self,
        surface: Surface,
        role: Role,
        wanted: Wanted,
        tools: Tools | None,
        far: bool,
        any_env: bool = False,
    ) -> Iterator[Run]:
        entries = self._catalogue.entries(surface.name, role, with_remote=far)
        chosen = (each for each in entries if wanted(each))
        serving = self._serving(surface, chosen, any_env=any_env)
        # The tools of the repository's own MCP servers are part of the agent.
        own = [name for name, server in surface.suite.mcp.items() if tools and server.command]
        for run in self._catalogue.runs((entry for entry, _ in serving), recordings=True):
            if all(run.mcp_tools.get(name) == (tools or {}).get(name) for name in own):
                yield run

    def _serving(
        self,
        surface: Surface,
        entries: Iterable["RunEntry"],
        hurry: Callable[[], bool] = lambda: False,
        any_env: bool = False,
    ) -> Iterator[tuple["RunEntry", Footprint | None]]:
        """Once it should `hurry`, it ends at the first run that takes any work to judge."""
        patience: float = _FIRST_SEARCH
        for entry, seen in self._catalogue.footprints(entries):
            if self._reuse.serves(
                surface, entry.fingerprint, seen, quickly=hurry(), any_env=any_env
            ):
                patience = _NEXT_SEARCH
                yield entry, seen
            elif hurry() or (patience := patience - 1 / entry.shards) <= 0:
                return

    def _newest(self, suite: str, role: Role, wanted: Wanted, recordings: bool) -> list[Run]:
        entries = self._catalogue.entries(suite, role, with_remote=self._in_ci)
        chosen = [each for each in entries if wanted(each)]
        return list(
            self._catalogue.runs(chosen[: _NEWEST_RUNS * self._shards], recordings=recordings)
        )

    @cached_property
    def _catalogue(self) -> "Catalogue":
        from goldgate.store.runs import Catalogue

        return Catalogue(self.store, lambda: self.remote)

    @cached_property
    def remote(self) -> "RemoteStore":
        from goldgate.store.remote import RemoteStore

        return RemoteStore(self._job.repo, self.store)


def _any(_: "RunEntry") -> bool:
    return True
