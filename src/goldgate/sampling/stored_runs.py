"""Finding stored runs, in the local store and on the remote, and the revisions that they serve.

A run serves any revision in which the files that its agent used are the same.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, cached_property
from itertools import islice, product, takewhile
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from goldgate.agents.observing.private_names import path_finder
from goldgate.agents.observing.untracked import content_key
from goldgate.changes.earlier_steps import changed_sources
from goldgate.changes.ignored import has_new_ignored_file, ignored_files
from goldgate.changes.surface import Surface
from goldgate.config.variables import is_env_file
from goldgate.records.errors import ServiceDown
from goldgate.records.footprint import Footprint, merge_footprints
from goldgate.records.trials import Role, Run, Tools
from goldgate.sampling.baseline import SAMPLES, Baseline
from goldgate.sampling.job import Job

if TYPE_CHECKING:
    from goldgate.store.database import Store
    from goldgate.store.remote import RemoteStore
    from goldgate.store.run_file import RunEntry
    from goldgate.store.runs import Catalogue

Wanted = Callable[["RunEntry"], bool]

_EARLIER_RUNS = 8  # each holds all the trials that it used, so the last few are enough
_NEWEST_RUNS = 3
_MOST_WAITING = 50  # pull requests
# Runs of other revisions that are looked past: for a first that serves, and then for each next.
_FIRST_SEARCH, _NEXT_SEARCH = 100, 10


class StoredRuns:
    """A context manager that opens nothing until it is used. Faults of the remote become notes."""

    def __init__(self, job: Job) -> None:
        self._job = job
        find = path_finder(job.repo.root)
        self._key_on_disk = cache(lambda path: content_key(job.repo.root / find(path)))
        self._shards = job.shard.count if job.shard else 1
        self._in_ci = bool(job.publish or job.pull_request)
        # Whether to ask the remote, in the order of trying. A CI job's own store starts empty.
        self._places = (True,) if self._in_ci else (False, True)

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

    @cached_property
    def ignored(self) -> dict[str, str]:
        """The git-ignored files. In CI they come from the workflow, whose changes count anyway."""
        return {} if self._in_ci else ignored_files(self._job.repo, self._job.on_disk)

    def observed(self, surface: Surface, stimuli: Collection[str] = ()) -> Footprint | None:
        """Return the files that the revision's agent is known to use. None with no baseline.

        It covers as many of the stimuli as stored runs do. The cheapest place is searched first.
        """
        if not surface.suite.agent.is_observed:
            return Footprint(stimuli=tuple(stimuli))
        found: list[Footprint] = []
        unseen = set(stimuli)
        # No run of head will do: it cannot have opened a file that its change has deleted.
        for with_remote in self._places:
            entries = self._catalogue.entries(surface.name, "baseline", with_remote=with_remote)
            sound = [each for each in entries if each.state == "complete"]
            for _, seen in self._serving(surface, sound, hurry=lambda: bool(found) and not unseen):
                if seen:
                    found.append(seen)
                    unseen.difference_update(seen.stimuli)
            if found and not unseen:
                break
        return merge_footprints(found) if found else None

    def read_earlier(self, suite: str) -> set[str]:
        """Return the files that earlier steps have read, in this job or this pull request's last.

        A job that takes the last one's build from a cache reads none of them.
        """
        found = set(self._job.read_earlier)
        if number := self._job.pull_request:
            entries = self._catalogue.entries(suite, "head", with_remote=True)
            own = [each for each in entries if each.pull_request == number]
            for _, seen in self._catalogue.footprints(own[: self._shards]):
                found.update(seen.read_earlier if seen else ())
        return found

    def baseline(self, surface: Surface, cases: int, tools: Tools | None = None) -> Baseline:
        """Return the revision's baseline, which is empty if no run serves it.

        Outside CI, the remote is asked only if the local store has none. One that had another
        `.env` is better than none, since the change may be why it differs.
        """
        for any_env, with_remote in product((False, True), self._places):
            runs = self._runs(surface, "baseline", _any, tools, with_remote, any_env)
            found = Baseline(runs, cases, any_env=any_env)
            if found.runs and (with_remote or not found.lacks_recordings):
                break
        return found

    def of_pull_request(
        self, suite: str, number: int | None, *, recordings: bool = False
    ) -> list[Run]:
        """Return the pull request's last runs of head, whichever revision they are of."""
        return self._newest(suite, "head", lambda run: run.pull_request == number, recordings)

    def local_checks(self, suite: str) -> list[Run]:
        """Return this machine's last runs of head, of any revision, with this branch's first."""
        from goldgate.store.retention import LOCAL_PASSES, beyond_passes

        branches = self.store.branches()
        entries = self._catalogue.entries(suite, "head", with_remote=False)
        entries.sort(key=lambda each: branches.get(each.run_id) != self._job.branch)
        too_old = set(beyond_passes(LOCAL_PASSES, entries))
        recent = (each for each in entries if each not in too_old)
        return list(self._catalogue.runs(recent, recordings=True))

    def newest_baselines(self, suite: str, *, recordings: bool = False) -> list[Run]:
        """Return the last baseline runs that ended, whichever revision they are of."""
        return self._newest(suite, "baseline", lambda run: run.state != "partial", recordings)

    def newest_gated(self, suite: str, *, recordings: bool = False) -> list[Run]:
        """Return the last whole runs of head of any pull request and any revision."""
        return self._newest(
            suite, "head", lambda run: bool(run.pull_request) and run.state != "partial", recordings
        )

    def gated(self, surface: Surface, tools: Tools | None = None) -> list[Run]:
        """Return the whole runs of this very agent that any pull request has paid for."""
        runs = self._runs(surface, "head", _any, None, self._in_ci)
        return [
            run
            for run in islice(runs, _NEWEST_RUNS * self._shards)
            if run.complete and not run.suspect and run.mcp_tools == (tools or {})
        ]

    def waiting(self, suite: str) -> list[Run]:
        """Return each pull request's last run of head, if it waits for a run of the base branch."""
        entries = self._catalogue.entries(suite, "head", with_remote=self._in_ci)
        last = {each.pull_request: each for each in reversed(entries) if each.shards == 1}
        suspects = sorted((each for each in last.values() if each.state == "suspect"), reverse=True)
        return [
            run
            for run in self._catalogue.runs(suspects[:_MOST_WAITING], recordings=False)
            if run.waiting
        ]

    def earlier(self, surface: Surface, role: Role, tools: Tools | None = None) -> list[Run]:
        """Return this pull request's last runs on one side, less the trials to be asked anew."""
        recent = islice(self.runs(surface, role, tools), _EARLIER_RUNS * self._shards)
        kept, doubted = [], set[str]()
        # A suspect run with no waiting cases may be an outage, and voids itself and all before it.
        for run in takewhile(lambda run: run.waiting or not run.suspect, recent):
            doubted |= {trial.stimulus for trial in run.trials if trial.case_id in run.waiting}
            # What the base passed before head's `setup` cannot be had again.
            trials = [
                t for t in run.trials if t.stimulus not in doubted or (t.passed and role == "base")
            ]
            kept.append(replace(run, trials=trials))
        return kept

    def runs(self, surface: Surface, role: Role, tools: Tools | None = None) -> Iterator[Run]:
        """Yield the runs that serve the revision, newest first. Each is fetched when reached."""
        own = None if role == "baseline" else self._job.pull_request
        return self._runs(surface, role, lambda run: run.pull_request == own, tools, self._in_ci)

    def _runs(
        self,
        surface: Surface,
        role: Role,
        wanted: Wanted,
        tools: Tools | None,
        with_remote: bool,
        any_env: bool = False,
    ) -> Iterator[Run]:
        entries = self._catalogue.entries(surface.name, role, with_remote=with_remote)
        chosen = (each for each in entries if wanted(each))
        serving = self._serving(surface, chosen, any_env=any_env)
        # The tools of the repository's own MCP servers are part of the agent.
        own = [name for name, server in surface.suite.mcp.items() if tools and server.command]
        for run in self._catalogue.runs((entry for entry, _ in serving), recordings=True):
            # A baseline may be from CI, which has none of this machine's files.
            if role != "baseline" and has_new_ignored_file(run, surface, self.ignored):
                continue
            if all(run.mcp_tools.get(name) == (tools or {}).get(name) for name in own):
                yield run

    def _serving(
        self,
        surface: Surface,
        entries: Iterable["RunEntry"],
        hurry: Callable[[], bool] = lambda: False,
        any_env: bool = False,
    ) -> Iterator[tuple["RunEntry", Footprint | None]]:
        """Yield the entries that serve the revision, with their footprints.

        Once `hurry` returns True, it stops at the first entry that is not a byte-for-byte match.
        """
        patience: float = _FIRST_SEARCH
        sources = set(self._job.read_earlier)  # and those that the newer runs know of
        for entry, seen in self._catalogue.footprints(entries):
            serves = self._serves(
                surface, entry.fingerprint, seen, quickly=hurry(), any_env=any_env
            )
            if serves and seen and surface.suite.agent.is_observed:
                serves = self._had_the_same(sources.difference(seen.read_earlier), entry, surface)
            if serves:
                sources.update(seen.read_earlier if seen else ())
                patience = _NEXT_SEARCH
                yield entry, seen
            elif hurry() or (patience := patience - 1 / entry.shards) <= 0:
                return

    def _serves(
        self,
        surface: Surface,
        fingerprint: str,
        seen: Footprint | None,
        *,
        quickly: bool,
        any_env: bool,
    ) -> bool:
        """Return whether a run with this fingerprint and footprint was of the very same agent.

        `quickly` compares files only byte for byte, and so may miss that it was.
        """
        used = surface.under(seen)
        # Another revision's builds are not here to compare, but its `.env` would be this one.
        is_on_disk = surface.tree.id == self._job.on_disk.id
        for path, key in used.members.untracked.items():
            counts = not any_env if is_env_file(path) else is_on_disk
            if counts and key != self._key_on_disk(path):
                return False
        if seen and seen.exact == used.exact:
            return True
        return not quickly and fingerprint == used.fingerprint

    def _had_the_same(self, sources: set[str], entry: "RunEntry", surface: Surface) -> bool:
        """Return whether the run's commit had the same sources of a build as the revision.

        These are sources that its own job did not read, so its fingerprint leaves them out.
        """
        ignores, repo = surface.members.ignores, self._job.repo
        if not (sources := {path for path in sources if not ignores(path)}):
            return True
        if not (run := next(self._catalogue.runs([entry], recordings=False), None)):
            return False
        try:
            repo.fetch(run.git_sha)
            changed = changed_sources(sources, repo.tree(run.git_sha), surface.tree)
        except ServiceDown:  # GitHub drops old test merges
            return False
        return all(map(ignores, changed))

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


def with_fingerprint(run: Run, surface: Surface, footprint: Footprint | None) -> Run:
    """Return the run, tied to the files that its answers depended on. With None, to every file."""
    seen = surface.suite.agent.footprint_from(footprint)
    used = surface.under(seen)
    return replace(
        run, fingerprint=used.fingerprint, footprint=seen and replace(seen, exact=used.exact)
    )


def footprint_of(run: Run, fresh: Footprint | None, earlier: Iterable[Run]) -> Footprint | None:
    """Return the files that the run's answers depended on. None if some are unknown.

    `fresh` is what this job has seen. An answer from an `earlier` run brings that run's footprint.
    """
    unexplained = {trial.answer.id for trial in run.trials}
    parts = []
    for old in earlier:
        if used := unexplained.intersection(trial.answer.id for trial in old.trials):
            parts.append(old.footprint)
            unexplained -= used
    whole = merge_footprints([*parts, *([fresh] if unexplained else [])])
    return whole and replace(whole, stimuli=tuple(sorted(_fully_observed(run))))


def _fully_observed(run: Run) -> set[str]:
    """Return the stimuli for which the agent got as far as all the files that it needs.

    A crash may come before that. So may a wrong answer, where most are wrong, as in an outage.
    """
    samples = [t for t in run.trials if t.purpose in SAMPLES and t.answer.error is None]
    answered = {trial.stimulus for trial in samples}
    passed = {trial.stimulus for trial in samples if trial.passed}
    return answered if 2 * len(passed) >= len(answered) else passed
