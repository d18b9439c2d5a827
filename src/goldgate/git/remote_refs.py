"""Reading and writing refs of a remote through a scratch repository that fetches few blobs."""

import os
import random
import re
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from tenacity import RetryCallState, Retrying, stop_after_attempt, wait_fixed

from goldgate.git.process import TRANSFER_SECONDS, GitError, Remote

ANSWER_SECONDS = 20.0
RETRY_SECONDS = 0.5
_QUICK_SECONDS = 5.0  # only a quick failure is retried, so that a dead remote costs under 30 s
_SLOWEST_UPLOAD = 500_000  # bytes a second
_RACES = 40  # each race has a winner, so this many writers at once all get through

_UNATTENDED = {
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_NO_LAZY_FETCH": "1",
    "LC_ALL": "C",  # git's messages are read below
}
_SETTINGS = [
    # Told which commit we have, the server would take it that we have its blobs too.
    ("fetch.negotiationAlgorithm", "noop"),
    ("pack.window", "0"),  # a search for deltas would send for old blobs
    ("user.name", "goldgate"),
    ("user.email", "goldgate@invalid"),
]
# For a remote that is a folder, we start the server, and so can let it leave blobs out.
_LOCAL_SERVER = "git -c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true"
_LOST_RACE = re.compile(
    r"\[rejected\]|cannot lock ref|failed to (update ref|lock)|incorrect old value"
    r"|reference already exists|shallow update not allowed"  # the last: its parent was pruned
)
_DENIED = re.compile(
    r"error: 40[13]|denied|Authentication failed|could not read (Username|Password)|not granted",
    re.IGNORECASE,
)
_HAS_REASON = re.compile("fatal:|error:|gave no answer")
_TRANSIENT = re.compile(r"(error:|HTTP) (429|5\d\d)|reset by peer|Empty reply|early EOF")
# GitHub rejects a push with this when its own check for changed workflows ran out of time.
_CHECK_TIMED_OUT = "Unable to determine if workflow can be created"

Files = Mapping[str, str]  # blob ids by path


class PushRefused(GitError):
    """The remote was reached, and refused the push."""


class RemoteRefs:
    """The remote's refs whose names start with one of `prefixes`. Every method raises GitError."""

    def __init__(
        self, remote: Remote, prefixes: Sequence[str], scratch: Path, object_format: str
    ) -> None:
        self._folder, self._prefixes = Path(tempfile.mkdtemp(dir=scratch)), prefixes
        self._git = remote.git(self._folder, _SETTINGS)
        self._git.run("init", "-q", "--bare", "--template=", f"--object-format={object_format}")
        self._git.run("config", "--", "remote.results.url", remote.url)
        self._local = remote.url.startswith(("/", "file://"))
        self._http = remote.url.startswith(("http://", "https://"))
        self._tips: dict[str, str] | None = None
        self._files: dict[str, Files] = {}
        self._unpushed = 0  # bytes

    def tips(self) -> dict[str, str]:
        """Return each ref's commit. The first call fetches them with their trees, but no blob."""
        if self._tips is None:
            self._tips = self._list()
        return self._tips

    def files(self, ref: str) -> Files:
        """Return the blob of each file in a ref; none if there is no such ref."""
        if not (commit := self.tips().get(ref)):
            return {}
        if commit not in self._files:
            rows = (row.partition("\t") for row in self._git.names("ls-tree", "-rz", commit))
            self._files[commit] = {path: about.rpartition(" ")[2] for about, _, path in rows}
        return self._files[commit]

    def download(self, blobs: Collection[str]) -> None:
        """Fetch these blobs in one request, so that each can be `read`."""
        if wanted := "".join(f"{blob}\n" for blob in blobs).encode():
            self._fetch("--stdin", "results", stdin=wanted, timeout=TRANSFER_SECONDS)

    def read(self, blob: str) -> bytes:
        return self._git.run("cat-file", "blob", blob, env=_UNATTENDED)

    def write(self, content: bytes) -> str:
        """Create a blob, and return its id."""
        self._unpushed += len(content)
        return self._git.run("hash-object", "-w", "--stdin", stdin=content).decode().strip()

    def commit(self, message: str, files: Files, parents: Sequence[str] = ()) -> str:
        """Create a commit, and return its id. Its blobs need not have been downloaded."""
        index = {"GIT_INDEX_FILE": str(self._folder / os.urandom(8).hex()), **_UNATTENDED}
        rows = b"".join(os.fsencode(f"100644 {blob}\t{path}\0") for path, blob in files.items())
        self._git.run("update-index", "--add", "-z", "--index-info", stdin=rows, env=index)
        tree = self._git.line("write-tree", "--missing-ok", env=index)
        named = (word for parent in parents for word in ("-p", parent))
        return self._git.line("commit-tree", "--no-gpg-sign", "-m", message, *named, tree)

    def push(self, commits: Mapping[str, str | None], *options: str) -> None:
        """Set each ref to its commit, or delete it if that is None."""
        specs = [f"{commit or ''}:{ref}" for ref, commit in commits.items()]
        options += ("-q", "--no-verify", "--no-signed", "--no-recurse-submodules")
        timeout = ANSWER_SECONDS + self._unpushed // _SLOWEST_UPLOAD
        try:
            # Only a thin push leaves out the blobs that an unrelated commit on the server has.
            self._run_with_retries("push", "--thin", *options, "results", *specs, timeout=timeout)
        except GitError as error:
            said = str(error)
            if _CHECK_TIMED_OUT in said:
                raise GitError("GitHub timed out while checking the push; re-run") from None
            is_refused = "[remote rejected]" in said or _DENIED.search(said)
            raise (
                PushRefused(said) if is_refused and not _LOST_RACE.search(said) else error
            ) from None
        self._unpushed = 0
        if self._tips is not None:
            self._tips = {ref: tip for ref, tip in {**self._tips, **commits}.items() if tip}

    def update(self, ref: str, next_commit: Callable[[], str | None]) -> None:
        """Move a ref that others write too, asking `next_commit` again after each lost race.

        The new commit need not descend from the old one, but it replaces only the one that was
        seen. If `next_commit` returns None, there is nothing to do.
        """
        unmoved = 0
        for race in range(1, _RACES + 1):
            seen = self.tips().get(ref, "")
            if not (commit := next_commit()):
                return None
            try:
                return self.push({ref: commit}, f"--force-with-lease={ref}:{seen}")
            except GitError as error:
                if not _LOST_RACE.search(said := str(error)):
                    raise
            time.sleep(random.uniform(0, RETRY_SECONDS * min(race, 8)))
            self._tips = None
            # A lock that nobody wins is no race: a stale lock file, or a ref in the way.
            unmoved = unmoved + 1 if self.tips().get(ref, "") == seen else 0
            if unmoved == 3:
                break
        raise GitError(said)

    def _list(self) -> dict[str, str]:
        patterns = [f"{prefix}*" for prefix in self._prefixes]
        asked = ("--depth=1", "--prune", "results", *(f"+{each}:{each}" for each in patterns))
        try:
            self._fetch(*asked)
        except GitError as error:
            # Where no ref matches, a shallow fetch fails, and gives no reason.
            if _HAS_REASON.search(str(error)):
                raise
        rows = self._git.line("for-each-ref", "--format=%(refname) %(objectname)").splitlines()
        if not rows and self._is_web_page():
            raise GitError("the remote answered with a web page, not as a git server")
        return dict(row.split(" ") for row in rows)

    def _is_web_page(self) -> bool:
        """Return whether the remote answers with a web page, as a proxy may."""
        # Git reads such a page as an empty repository, and complains only if asked for an object by
        # id.
        if not self._http:
            return False
        try:
            self._fetch("--depth=1", "results", self._git.line("hash-object", "--stdin"))
        except GitError as error:
            return "dumb http" in str(error)
        return False

    def _fetch(self, *args: str, stdin: bytes = b"", timeout: float = 0) -> None:
        options = ["-q", "--no-tags", "--no-auto-gc", "--no-write-fetch-head", "--filter=blob:none"]
        if self._local:
            options.append(f"--upload-pack={_LOCAL_SERVER} upload-pack")
        options += ["--no-recurse-submodules", *args]
        self._run_with_retries("fetch", *options, stdin=stdin, timeout=timeout or ANSWER_SECONDS)

    def _run_with_retries(self, *args: str, stdin: bytes = b"", timeout: float) -> None:
        retrying = Retrying(
            retry=_is_transient, stop=stop_after_attempt(3), wait=wait_fixed(RETRY_SECONDS),
            reraise=True,
        )  # fmt: skip
        retrying(self._git.run, *args, stdin=stdin, env=_UNATTENDED, timeout=timeout)


def _is_transient(state: RetryCallState) -> bool:
    error = state.outcome and state.outcome.exception()
    is_quick = (state.seconds_since_start or 0) <= _QUICK_SECONDS
    said = str(error) if isinstance(error, GitError) else ""
    return _CHECK_TIMED_OUT in said or (is_quick and bool(_TRANSIENT.search(said)))
