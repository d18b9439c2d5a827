"""Git in the user's clone, which may lack blobs and keep its large files in Git LFS."""

import re
import shutil
import threading
from collections.abc import Callable
from pathlib import Path

from goldgate.config.environment import Environment
from goldgate.git.process import TRANSFER_SECONDS, Git, GitError, GitSettings, Remote
from goldgate.records.errors import ServiceDown
from goldgate.records.limits import FILE_BYTES
from goldgate.records.secrets import note_secrets

_LEAVE_NO_TRACE: GitSettings = [
    ("core.splitIndex", "false"),
    ("core.fsmonitor", "false"),
    ("core.hooksPath", "/dev/null"),
    ("core.safecrlf", "false"),
]
_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*"
)
_LONGEST_POINTER = 1024


class Clone(Git):
    """Git in the user's clone. New objects go to `objects`, a scratch store laid over its own."""

    def __init__(
        self, root: Path, objects: Path, common: Path, token: str | None, environment: Environment
    ) -> None:
        listed = Git(root, environment=environment).names("config", "-z", "--list", "--show-scope")
        scoped = zip(listed[::2], listed[1::2], strict=True)
        rows = [(scope, *row.partition("\n")[::2]) for scope, row in scoped]  # scope, key, value
        # actions/checkout leaves its credential here, where an agent can come across it.
        note_secrets((key, value) for _, key, value in rows if key.endswith(("header", ".url")))
        self.is_partial = any(key.endswith((".promisor", ".partialclone")) for _, key, _ in rows)
        self._root, self._token, self._environment = root, token, environment
        scratch = objects.parent / "lfs.git"  # git-lfs stores each file that git hashes
        self._settings = [*_LEAVE_NO_TRACE, ("lfs.storage", str(scratch / "lfs"))]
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

    def prefetch(self, old: str | None, new: str, *pathspecs: str) -> None:
        """In a partial clone, fetch the blobs that differ between two trees in one request."""
        # Git would ask for each of them alone.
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
        """Write a tree's files to a folder, with this clone's sparse and LFS settings."""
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


class LargeFiles:
    """Git LFS. Another revision gets a file's content if the work tree has it, else its pointer."""

    def __init__(
        self,
        root: Path,
        store: Path,
        scratch: Path,
        settings: GitSettings,
        origin: Callable[[], Remote | None],
    ) -> None:
        """`store` is the clone's LFS folder, and `settings` are its own for LFS."""
        self._root, self._store, self._scratch = root, store, scratch
        self._settings, self._origin = settings, origin
        self._download_lock = threading.Lock()

    def content(self, data: bytes, path: str) -> bytes:
        """Return the content that a blob points to, or the blob itself if it is no LFS pointer.

        A file that is too large to read as a prompt or as cases stays a pointer.
        """
        pointer = _POINTER.fullmatch(data)
        if pointer and 0 < int(pointer[2]) <= FILE_BYTES and self._is_wanted(path):
            return self._object(pointer, path).read_bytes()
        return data

    def fill(self, file: Path, path: str) -> None:
        """Replace a pointer that was checked out with its content."""
        if (pointer := _pointer_in(file)) and int(pointer[2]) and self._is_wanted(path):
            shutil.copyfile(self._object(pointer, path), file)

    def _is_wanted(self, path: str) -> bool:
        """Return whether the clone has this file's content, or that of LFS files in general."""
        if (here := self._root / path).is_file():
            return not _pointer_in(here)
        has_filter = any(key.startswith("filter.") for key, _ in self._settings)
        return has_filter or any((self._store / "objects").glob("??/??/*"))

    def _object(self, pointer: re.Match[bytes], path: str) -> Path:
        """Return the file that holds a pointer's content, downloading it if need be."""
        name = pointer[1].decode()
        place = f"objects/{name[:2]}/{name[2:4]}/{name}"
        if (self._store / place).is_file():
            return self._store / place
        with self._download_lock:
            if not (file := self._scratch / "lfs" / place).is_file():
                self._download(pointer[0], path)
        return file

    def _download(self, pointer: bytes, path: str) -> None:
        """Download into a scratch repository: git-lfs writes settings and hooks where it runs."""
        try:
            if not (origin := self._origin()):
                raise GitError("the clone has no remote named origin")
            self._scratch.mkdir(exist_ok=True)
            settings = [each for each in self._settings if each[0] != "lfs.storage"]
            git = origin.git(self._scratch, [*settings, ("remote.origin.url", origin.url)])
            git.run("init", "-q", "--bare", "--template=")
            if (shared := self._root / ".lfsconfig").is_file():
                url = git.run("config", "--file", str(shared), "lfs.url", allow=(0, 1))
                git.run("config", "--", "lfs.url", url.decode().strip())
            always = {"GIT_LFS_SKIP_SMUDGE": "0", "GIT_LFS_SKIP_DOWNLOAD_ERRORS": "0"}
            git.run(
                "lfs", "smudge", "--", path, stdin=pointer, env=always, timeout=TRANSFER_SECONDS
            )
        except GitError as error:
            raise ServiceDown(
                f"cannot fetch another revision's {path} from Git LFS; the job needs git-lfs and "
                f"`contents: read` ({' '.join(str(error).split())})"
            ) from None


def _pointer_in(file: Path) -> re.Match[bytes] | None:
    if file.is_symlink() or not file.is_file() or file.stat().st_size > _LONGEST_POINTER:
        return None
    return _POINTER.fullmatch(file.read_bytes())
