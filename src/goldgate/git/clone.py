"""Git in the user's clone, which may lack blobs and keep its large files in Git LFS."""

from pathlib import Path

from goldgate.config.environment import Environment
from goldgate.git.large_files import LargeFiles
from goldgate.git.process import Git, GitError, GitSettings
from goldgate.git.remote import TRANSFER_SECONDS, Remote
from goldgate.records.errors import ServiceDown
from goldgate.records.secrets import note_secrets

LEAVE_NO_TRACE: GitSettings = [
    ("core.splitIndex", "false"),
    ("core.fsmonitor", "false"),
    ("core.hooksPath", "/dev/null"),
    ("core.safecrlf", "false"),
]


class Clone(Git):
    """What git fetches or writes goes to `objects`, a scratch store laid over the clone's own."""

    def __init__(
        self, root: Path, objects: Path, common: Path, token: str | None, environment: Environment
    ) -> None:
        listed = Git(root, environment=environment).names("config", "-z", "--list", "--show-scope")
        rows = [(scope, *row.partition("\n")[::2]) for scope, row in _pairs(listed)]
        # actions/checkout leaves its credential here, where an agent can come across it.
        note_secrets((key, value) for _, key, value in rows if key.endswith(("header", ".url")))
        self.is_partial = any(key.endswith((".promisor", ".partialclone")) for _, key, _ in rows)
        self._root, self._token, self._environment = root, token, environment
        scratch = objects.parent / "lfs.git"  # git-lfs stores each file that git hashes
        self._settings = [*LEAVE_NO_TRACE, ("lfs.storage", str(scratch / "lfs"))]
        if self.is_partial and (origin := self.origin()):
            self._settings += origin.settings  # git fetches what it lacks by itself
        self._objects = {"GIT_OBJECT_DIRECTORY": str(objects)}
        super().__init__(root, self._settings, environment, **self._objects)
        own = [(key, value) for scope, key, value in rows if scope == "local" and "lfs." in key]
        self.large = LargeFiles(root, common / "lfs", scratch, own, self.origin)

    def origin(self) -> Remote | None:
        try:
            url = Git(self._root, environment=self._environment).line("remote", "get-url", "origin")
        except GitError:
            return None
        return Remote(url if ":" in url else str(self._root / url), self._token, self._environment)

    def gather(self, old: str | None, new: str, *pathspecs: str) -> None:
        """Fetches the blobs that differ between two trees at once; git would ask for each alone."""
        if not self.is_partial:
            return
        old = old or self.line("hash-object", "-t", "tree", "--stdin")
        try:
            self.run(
                "diff-tree", "-r", "--shortstat", old, new, "--", *pathspecs,
                timeout=TRANSFER_SECONDS,
            )  # fmt: skip
        except GitError as error:
            raise ServiceDown(
                f"cannot fetch the files that this sparse or blobless checkout lacks ({error}); "
                "the job needs `contents: read`"
            ) from None

    def write(self, tree_id: str, folder: Path, index: Path) -> None:
        """A tree's files as this clone has its own: as sparse, and with LFS content or without."""
        settings = [*self._settings, ("index.sparse", "false"), ("submodule.recurse", "false")]
        settings += [(f"filter.lfs.{key}", "") for key in ("process", "smudge", "clean")]
        settings += [("filter.lfs.required", "false")]
        places = {"GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(index), **self._objects}
        places["GIT_DIR"] = self.line("rev-parse", "--absolute-git-dir")
        folder.mkdir(parents=True, exist_ok=True)
        index.unlink(missing_ok=True)
        git = Git(folder, settings, self._environment, **places)
        git.run("read-tree", "--reset", "-u", tree_id)
        for path in git.names("ls-files", "-z", "--", ":(attr:filter=lfs)"):
            self.large.fill(folder / path, path)


def _pairs(items: list[str]) -> list[tuple[str, str]]:
    return list(zip(items[::2], items[1::2], strict=True))
