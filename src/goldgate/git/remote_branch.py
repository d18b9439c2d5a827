"""One branch of a remote, read and added to from a scratch repository that holds little of it."""

import random
import re
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from tenacity import RetryCallState, Retrying, stop_after_attempt, wait_fixed

from goldgate.git.process import GitError
from goldgate.git.remote import Remote

ANSWER_SECONDS = 20.0
RETRY_SECONDS = 0.5
_QUICK_SECONDS = 5.0  # only a quick failure is retried, so that a dead remote costs under 30 s
_SLOWEST_UPLOAD = 500_000  # bytes a second
_SLOWEST_FILES = 10  # downloaded in a second
_RACES = 40  # each race has a winner, so this many writers at once all get through

_UNATTENDED = {
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_NO_LAZY_FETCH": "1",
    "LC_ALL": "C",  # git's messages are read below
}
# For a remote that is a folder, we start the server, and so can let it leave blobs out.
_LOCAL_SERVER = "git -c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true"
_LOST_RACE = re.compile(
    r"\[rejected\]|cannot lock ref|failed to (update ref|lock)|incorrect old value"
    r"|reference already exists"
)
_DENIED = re.compile(
    r"error: 40[13]|denied|Authentication failed|could not read (Username|Password)|not granted",
    re.IGNORECASE,
)
_TRANSIENT = re.compile(r"(error:|HTTP) (429|5\d\d)|reset by peer|Empty reply|early EOF")
# GitHub rejects a push with this when its own check for changed workflows ran out of time.
_CHECK_TIMED_OUT = "Unable to determine if workflow can be created"

Edits = Mapping[str, bytes | None]  # by path, a file's new content, or None to delete it


class PushRefused(GitError):
    """The remote answered, and said no."""


class RemoteBranch:
    """Paths that are written must need no quoting. Every method raises GitError."""

    def __init__(self, remote: Remote, name: str, scratch: Path, object_format: str) -> None:
        self._ref = f"refs/heads/{name}"
        self._git = remote.git(Path(tempfile.mkdtemp(dir=scratch)))
        self._git.run("init", "-q", "--bare", "--template=", f"--object-format={object_format}")
        self._git.run("config", "--", "remote.results.url", remote.url)
        # Told which commit we have, the server would take it that we have its blobs too.
        self._git.run("config", "fetch.negotiationAlgorithm", "noop")
        self._local = remote.url.startswith(("/", "file://"))
        self._http = remote.url.startswith(("http://", "https://"))
        self._tip: str | None = None
        self._files: dict[str, str] | None = None

    def files(self) -> dict[str, str]:
        """Blob ids by path, as first seen; nothing if the branch does not exist yet."""
        if self._files is None:
            self._tip, self._files = self._list()
        return self._files

    def read(self, paths: Collection[str]) -> Callable[[str], bytes]:
        """Downloads these files in one request. Returns a way to read each."""
        files = self.files()
        wanted = "".join(f"{files[path]}\n" for path in paths).encode()
        self._fetch("--stdin", "results", stdin=wanted, extra_seconds=len(paths) // _SLOWEST_FILES)
        return lambda path: self._git.run("cat-file", "blob", files[path], env=_UNATTENDED)

    def commit(self, message: str, edit: Callable[[Collection[str]], Edits]) -> None:
        """Pushes the edits that `edit` wants, given the paths there now. Never forces."""
        unmoved = 0
        for race in range(1, _RACES + 1):
            if not (edits := edit(self.files())):
                return
            parent, self._files = self._tip, None
            try:
                self._push(message, edits)
                return
            except GitError as error:
                said = str(error)
                if _CHECK_TIMED_OUT in said:
                    raise GitError("GitHub timed out while checking the push; re-run") from None
                if not _LOST_RACE.search(said):
                    refused = "[remote rejected]" in said or _DENIED.search(said)
                    raise (PushRefused(said) if refused else error) from None
            time.sleep(random.uniform(0, RETRY_SECONDS * min(race, 8)))
            self.files()
            # A lock that nobody wins is no race: a stale lock file, or a branch in the way.
            unmoved = unmoved + 1 if self._tip == parent else 0
            if unmoved == 3:
                break
        raise GitError(said)

    def _list(self) -> tuple[str | None, dict[str, str]]:
        try:
            self._fetch("--depth=1", "results", f"+{self._ref}:refs/results")
        except GitError as error:
            if f"couldn't find remote ref {self._ref}" not in str(error):
                raise
            if self._is_web_page():
                raise GitError("the remote answered with a web page, not as a git server") from None
            return None, {}
        rows = (row.partition("\t") for row in self._git.names("ls-tree", "-rz", "refs/results"))
        files = {path: details.rpartition(" ")[2] for details, _, path in rows}
        return self._git.line("rev-parse", "refs/results"), files

    def _is_web_page(self) -> bool:
        """Git reads a proxy's page as an empty repository, and objects only if asked by id."""
        if not self._http:
            return False
        try:
            self._fetch("--depth=1", "results", self._git.line("hash-object", "--stdin"))
        except GitError as error:
            return "dumb http" in str(error)
        return False

    def _fetch(self, *args: str, stdin: bytes = b"", extra_seconds: float = 0) -> None:
        options = ["-q", "--no-tags", "--no-auto-gc", "--no-write-fetch-head", "--filter=blob:none"]
        if self._local:
            options.append(f"--upload-pack={_LOCAL_SERVER} upload-pack")
        options += ["--no-recurse-submodules", *args]
        self._ask("fetch", *options, stdin=stdin, extra_seconds=extra_seconds)

    def _push(self, message: str, edits: Edits) -> None:
        # fast-import builds a commit from trees alone; an index would send for every old blob.
        script = _import_script(message, self._tip, edits)
        self._git.run("fast-import", "--quiet", "--force", stdin=script, env=_UNATTENDED)
        options = ("-q", "--no-thin", "--no-verify", "--no-signed", "--no-recurse-submodules")
        upload = len(script) // _SLOWEST_UPLOAD
        self._ask("push", *options, "results", f"refs/next:{self._ref}", extra_seconds=upload)

    def _ask(self, *args: str, stdin: bytes = b"", extra_seconds: float = 0) -> None:
        timeout = ANSWER_SECONDS + extra_seconds
        retrying = Retrying(
            retry=_is_passing, stop=stop_after_attempt(3), wait=wait_fixed(RETRY_SECONDS),
            reraise=True,
        )  # fmt: skip
        retrying(self._git.run, *args, stdin=stdin, env=_UNATTENDED, timeout=timeout)


def _is_passing(state: RetryCallState) -> bool:
    error = state.outcome and state.outcome.exception()
    is_quick = (state.seconds_since_start or 0) <= _QUICK_SECONDS
    said = str(error) if isinstance(error, GitError) else ""
    return _CHECK_TIMED_OUT in said or (is_quick and bool(_TRANSIENT.search(said)))


def _import_script(message: str, parent: str | None, edits: Edits) -> bytes:
    def data(content: bytes) -> list[bytes]:
        return [b"data %d" % len(content), content]

    lines = [b"commit refs/next", b"committer goldgate <goldgate@invalid> %d +0000" % time.time()]
    lines += data(message.encode())
    if parent:
        lines.append(f"from {parent}".encode())
    for path, content in edits.items():
        if content is None:
            lines.append(f"D {path}".encode())
        else:
            lines += [f"M 100644 inline {path}".encode(), *data(content)]
    return b"\n".join([*lines, b""])
