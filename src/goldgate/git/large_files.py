"""Git LFS. Another revision gets a file's content if the work tree did, and else its pointer."""

import re
import shutil
import threading
from collections.abc import Callable
from pathlib import Path

from goldgate.git.process import GitError, GitSettings
from goldgate.git.remote import TRANSFER_SECONDS, Remote
from goldgate.records.errors import ServiceDown
from goldgate.records.limits import FILE_BYTES

_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*"
)
_LONGEST_POINTER = 1024


class LargeFiles:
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
        self._turn = threading.Lock()

    def content(self, data: bytes, path: str) -> bytes:
        """What a blob stands for. One too large to read as a prompt or cases stays a pointer."""
        pointer = _POINTER.fullmatch(data)
        if pointer and 0 < int(pointer[2]) <= FILE_BYTES and self._is_wanted(path):
            return self._object(pointer, path).read_bytes()
        return data

    def fill(self, file: Path, path: str) -> None:
        """Puts the content in the place of a pointer that was checked out."""
        if (pointer := _pointer_in(file)) and int(pointer[2]) and self._is_wanted(path):
            shutil.copyfile(self._object(pointer, path), file)

    def _is_wanted(self, path: str) -> bool:
        if (here := self._root / path).is_file():
            return not _pointer_in(here)
        has_filter = any(key.startswith("filter.") for key, _ in self._settings)
        return has_filter or any((self._store / "objects").glob("??/??/*"))

    def _object(self, pointer: re.Match[bytes], path: str) -> Path:
        name = pointer[1].decode()
        place = f"objects/{name[:2]}/{name[2:4]}/{name}"
        if (self._store / place).is_file():
            return self._store / place
        with self._turn:
            if not (file := self._scratch / "lfs" / place).is_file():
                self._download(pointer[0], path)
        return file

    def _download(self, pointer: bytes, path: str) -> None:
        """In a scratch repository, since git-lfs writes settings and hooks wherever it runs."""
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
