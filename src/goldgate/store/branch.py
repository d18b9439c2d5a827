"""The orphan branch through which jobs share runs: one new file a run."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property

import msgspec

from goldgate.git.process import GitError
from goldgate.git.remote_branch import Edits, PushRefused, RemoteBranch
from goldgate.git.repository import Repository
from goldgate.records.errors import ServiceDown
from goldgate.records.footprint import Footprint
from goldgate.records.limits import MIB
from goldgate.records.trials import Run
from goldgate.store import run_file
from goldgate.store.database import Store
from goldgate.store.masker import Masker
from goldgate.store.run_file import Listed, footprint_path
from goldgate.store.strangers import Strangers

BRANCH = "goldgate-results"
LARGEST_FILE = 95 * MIB  # GitHub refuses a file over 100 MiB

README = b"""# goldgate results

goldgate writes this branch: one JSON file for each run of a suite of cases, under
`runs/SUITE/`, and under `footprints/SUITE/` the names of the files that its agent used.
Pull requests are compared with these runs. Anyone who can read the repository
can read them, and they hold the agent's answers unless `[store] publish_answers = false`.

The branch shares no history with the code. Do not merge it or edit its files.
Read it with `goldgate history`, and remove old runs with `goldgate prune --branch`.
"""
# Vercel builds every branch that is pushed, unless that branch's own settings say otherwise.
NO_DEPLOYMENT = b'{"git": {"deploymentEnabled": false}}\n'
_MARKS_A_SITE = re.compile(
    r"(?!runs/)((?:[\w.@-]+/){0,3})(?:vercel\.\w+|(?:next|nuxt|astro|svelte|vite)\.config\.\w+)",
    re.ASCII,
)


class Branch:
    """Does nothing without an origin. Methods raise ServiceDown, and at once after the first."""

    def __init__(self, repo: Repository, store: Store) -> None:
        self._repo, self._store = repo, store
        self._listing: list[Listed] | None = None
        self._damaged: set[str] = set()
        self._down: ServiceDown | None = None
        self.warnings: list[str] = []

    def footprints(self, files: Sequence[Listed]) -> Callable[[Listed], Footprint | None]:
        """Downloads them in one request. A run that has none, or a damaged one, gives None."""
        assert self._remote
        with self._reaching("read"):
            paths = {footprint_path(file.path) for file in files} & self._remote.files().keys()
            read = self._remote.read(paths) if paths else None

        def footprint(file: Listed) -> Footprint | None:
            if read and (path := footprint_path(file.path)) in paths:
                try:
                    return msgspec.json.decode(read(path), type=Footprint)
                except (msgspec.DecodeError, UnicodeDecodeError, GitError) as error:
                    self._skip(path, str(error))
            return None

        return footprint

    def pull(self, files: Sequence[Listed]) -> None:
        """Where a file proves damaged, another copy of its run is taken."""
        ids = {file.run_id for file in files}
        self.pull_chosen(lambda listing: [file for file in listing if file.run_id in ids])

    def pull_chosen(self, choose: Callable[[list[Listed]], list[Listed]]) -> None:
        """Fills the store with what `choose` picks, asking again if a file proves damaged."""
        while wanted := self._store.not_pulled([file.path for file in choose(self.listing())]):
            assert self._remote
            with self._reaching("read"):
                read = self._remote.read(wanted)
                for path in wanted:
                    try:
                        self._store.save_pulled(path, run_file.decode(read(path), path))
                    except run_file.Damaged as error:
                        self._skip(path, str(error))

    def listing(self) -> list[Listed]:
        """The fullest copy of each run, newest first. Only the first call uses the network."""
        if self._listing is None:
            files = [file for file in self.files() if file.path not in self._damaged]
            files.sort(key=lambda file: file.fullness)
            self._listing = sorted({file.run_id: file for file in files}.values(), reverse=True)
            # Health notes look further back than a baseline does, and names are enough for them.
            self._store.note_listed(
                file for file in self._listing if file.is_baseline and file.state == "complete"
            )
        return self._listing

    def files(self) -> list[Listed]:
        """Every run file, with the copies that a fuller one has overtaken."""
        with self._reaching("read"):
            paths = self._remote.files() if self._remote else {}
        parsed = {path: run_file.parse_path(path) for path in paths if path.startswith("runs/")}
        for path in sorted(path for path, file in parsed.items() if not file):
            self._skip(path, "not the name of a run in this version's format")
        return [file for file in parsed.values() if file]

    def publish(self, runs: Sequence[Run], *, answers: bool) -> None:
        """One commit for all. A file that is there already is left alone."""
        if not runs or not self._remote:
            return
        paths = [run_file.path_of(run) for run in runs]
        strangers = Strangers.to(self._repo, (run.git_sha for run in runs))
        contents = (self._content(run, strangers, answers) for run in runs)
        new = dict(zip(paths, contents, strict=True))
        for path, run in zip(paths, runs, strict=True):
            if run.footprint:
                new[footprint_path(path)] = msgspec.json.encode(run.footprint) + b"\n"
        new["README.md"] = README
        new |= {f"{folder}vercel.json": NO_DEPLOYMENT for folder in self._site_folders()}
        self._commit(
            f"Record {len(runs)} run{'s' * (len(runs) > 1)} at {runs[-1].git_sha[:12]}",
            lambda there: {path: data for path, data in new.items() if path not in there},
        )
        for path, run in zip(paths, runs, strict=True):
            self._store.note_published(path, run.id)

    def remove(self, files: Sequence[Listed]) -> None:
        paths = [path for file in files for path in (file.path, footprint_path(file.path))]
        self._commit("Prune old runs", lambda there: {p: None for p in paths if p in there})

    @cached_property
    def _remote(self) -> RemoteBranch | None:
        origin, repo = self._repo.origin(), self._repo
        return RemoteBranch(origin, BRANCH, repo.scratch, repo.object_format) if origin else None

    def _site_folders(self) -> set[str]:
        """The root, and each folder that a Vercel project may have as its own root."""
        files = self._repo.tree("HEAD").files if self._repo.commit("HEAD") else {}
        return {"", *(found[1] for found in map(_MARKS_A_SITE.fullmatch, files) if found)}

    def _content(self, run: Run, strangers: Strangers, answers: bool) -> bytes:
        if answers:
            if len(data := run_file.encode(Masker(strangers).run(run))) <= LARGEST_FILE:
                return data
            self.warnings.append(
                f"A run of `{run.suite}` is too large for `{BRANCH}`; only its grades are shared."
            )
        return run_file.encode(Masker(strangers, answers=False).run(run))

    def _commit(self, message: str, edit: Callable[[Collection[str]], Edits]) -> None:
        self._listing = None
        with self._reaching("write"):
            if self._remote:
                self._remote.commit(f"[skip ci] {message}", edit)

    def _skip(self, path: str, why: str) -> None:
        if path not in self._damaged:
            self._damaged.add(path)
            self._listing = None
            self.warnings.append(f"Skipped the damaged file `{path}` on `{BRANCH}`: {why}.")

    @contextlib.contextmanager
    def _reaching(self, verb: str) -> Iterator[None]:
        if self._down:
            raise self._down
        try:
            yield
        except PushRefused as error:
            raise ServiceDown(
                f"origin refused the push to `{BRANCH}`; the job needs `contents: write`, and "
                f"no ruleset or branch protection may cover that branch ({_brief(error)})"
            ) from None
        except GitError as error:
            self._down = ServiceDown(
                f"cannot {verb} `{BRANCH}` on origin; check that the remote is up and that the "
                f"job has `contents: {verb}` ({_brief(error)})"
            )
            raise self._down from None


def _brief(error: GitError) -> str:
    lines = (line.strip() for line in str(error).splitlines() if not line.startswith("hint:"))
    return " ".join(lines)
