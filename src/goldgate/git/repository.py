"""The user's repository. It is only read: new objects go to a scratch store laid over it."""

import shutil
import tempfile
from pathlib import Path
from typing import Self

from goldgate.config.environment import Environment
from goldgate.git.clone import Clone
from goldgate.git.process import TRANSFER_SECONDS, Git, GitError, Remote
from goldgate.git.tree import SUBMODULE, Tree
from goldgate.records.errors import ServiceDown, UsageError
from goldgate.records.secrets import exempt_commit_ids

_AS_IT_IS = {"GIT_NO_LAZY_FETCH": "1"}  # a partial clone would fetch a commit with all its history
_READS = 10  # of the work tree; git gives up if a file goes meanwhile, as editors' files do


class NoRepository(UsageError):
    """The folder is not inside a git repository."""


class Repository:
    """A context manager. Leaving it removes `scratch`, and every checkout with it."""

    def __init__(
        self, folder: Path, token: str | None = None, environment: Environment | None = None
    ) -> None:
        self._environment = environment or Environment()
        self.object_format, *paths = _describe(Git(folder, environment=environment))
        self.root, common, objects, self._index, self._shallow = map(Path, paths)
        self.scratch = Path(tempfile.mkdtemp(prefix="goldgate-")).resolve()
        self.opened_at = self.scratch.stat().st_mtime  # by the clock that stamps files
        self._overlay = self.scratch / "overlay.git"
        self._objects = self._overlay / "objects"
        _borrow_objects(self._objects, objects)
        self._git = Clone(self.root, self._objects, common, token, self._environment)
        exempt_commit_ids(self.commit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._git.close()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def origin(self) -> Remote | None:
        return self._git.origin()

    def commit(self, ref: str) -> str | None:
        """Return the id of the commit that a name stands for, or None if this clone lacks it."""
        try:
            asked = ("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
            return self._git.line(*asked, env=_AS_IT_IS)
        except GitError:
            return None

    def branch(self) -> str | None:
        """Return the branch that is checked out, or None if HEAD is detached."""
        return self._git.line("branch", "--show-current") or None

    def checked_out_at(self) -> float:
        """Return when HEAD last moved, as by a checkout or a commit."""
        files = (self._index.with_name("HEAD"), self._index.with_name("logs") / "HEAD")
        return max((file.stat().st_mtime for file in files if file.exists()), default=0)

    def branches(self) -> list[str]:
        return self._git.line("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split()

    def parents(self, sha: str) -> list[str]:
        # Read from the object, since in a shallow clone git hides a commit's parents.
        return self._headers(sha, "parent")

    def tree(self, ref: str) -> Tree:
        sha = self._require(ref)
        return Tree(self._git, self._headers(sha, "tree")[0], sha)

    def empty_tree(self) -> Tree:
        """Return the tree with no files, which even a repository without a commit has."""
        return Tree(self._git, self._git.line("hash-object", "-t", "tree", "/dev/null"), "")

    def work_tree(self) -> Tree:
        """Return the files on disk: with uncommitted and untracked work, less what git ignores."""
        if not self.commit("HEAD"):
            raise UsageError("the repository has no commit yet; make one first")
        head = self.tree("HEAD")
        index = {"GIT_INDEX_FILE": str(self.scratch / "index")}
        if self._index.exists():
            shutil.copy2(self._index, index["GIT_INDEX_FILE"])
        for tries_left in reversed(range(_READS)):
            try:
                self._git.run("add", "--all", "--ignore-errors", env=index, allow=(0, 1))
                break
            except GitError:
                if not tries_left:
                    raise
        tree_id = self._git.line("write-tree", "--missing-ok", env=index)
        return head if tree_id == head.id else Tree(self._git, tree_id, head.sha, dirty=True)

    def untracked(self) -> list[str]:
        """Return the paths that git does not track, ignored ones too. Folders end in a slash."""
        return self._git.names("ls-files", "-z", "--others", "--directory", "--no-empty-directory")

    def merge_base(self, ref: str, other: str = "HEAD") -> str:
        sha = self._require(ref)
        try:
            return self._git.line("merge-base", sha, other)
        except GitError:
            raise UsageError(
                f"{ref} and {other} share no commit here; "
                "if the clone is shallow, run `git fetch --unshallow`"
            ) from None

    def fetch(self, *shas: str) -> None:
        """Make these commits readable. The clone itself gains nothing and keeps its depth."""
        if missing := [sha for sha in shas if not self.commit(sha)]:
            self._fetch("--depth=1", *missing)

    def fetch_merge_base(self, ref: str, other: str) -> str:
        """Return the merge base of two commits or refs of origin, however shallow the clone is."""
        if found := self.fetch_merge_bases((ref, other))[0]:
            return found
        raise UsageError(f"{ref} and {other} share no commit")

    def fetch_merge_bases(self, *pairs: tuple[str, str]) -> list[str]:
        """Return the merge base of each pair, or "" for a pair that shares no commit."""
        refs = dict.fromkeys(ref for pair in pairs for ref in pair)
        names = {ref: f"refs/wanted/{number}" for number, ref in enumerate(refs)}
        for depth in (64, 1024, 2**31 - 1):
            git = self._fetch(f"--depth={depth}", *(f"+{ref}:{names[ref]}" for ref in refs))
            found = [git.run("merge-base", names[a], names[b], allow=(0, 1)) for a, b in pairs]
            if all(found):
                break
        return [each.decode().strip() for each in found]

    def fetch_commits(self, since: str, until: str, most: int) -> list[str]:
        """Return at most `most` commits after `since` and up to `until`, newest first.

        A merge counts as one commit.
        """
        git = self._fetch(f"--depth={most + 1}", since, until)
        asked = ("rev-list", "--first-parent", f"--max-count={most}", until, f"^{since}")
        return git.line(*asked).split()

    def checkout(self, tree: Tree) -> Path:
        """Return a scratch folder with the tree's files, in which `git rev-parse HEAD` works."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch)) / (self.root.name or "repository")
        folder.mkdir()
        Git(folder, GIT_DIR=str(folder / ".git")).run(*self._init())
        _borrow_objects(folder / ".git/objects", self._objects)
        for name in ("HEAD", "shallow"):
            (folder / ".git" / name).write_text(f"{tree.sha}\n")
        self._write(tree, folder, folder / ".git/index")
        return folder

    def _write(self, tree: Tree, folder: Path, index: Path) -> None:
        self._git.write(tree.id, folder, index)
        for path, entry in tree.files.items():
            if entry.mode == SUBMODULE and (self.root / path / ".git").exists():
                with self._submodule(path) as module:
                    module.fetch(entry.blob)
                    module._write(module.tree(entry.blob), folder / path, module.scratch / "index")

    def _submodule(self, path: str) -> "Repository":
        """Open a submodule. It gets the token only if it is on this repository's own server."""
        with Repository(self.root / path, None, self._environment) as module:
            theirs, ours = module.origin(), self.origin()
        token = ours.token if ours and theirs and ours.server == theirs.server else None
        return Repository(self.root / path, token, self._environment)

    def _fetch(self, depth: str, *wanted: str) -> Git:
        """Fetch into the scratch store, and return a `Git` that sees what was fetched."""
        origin = self.origin()
        if origin is None:
            raise ServiceDown(f"cannot fetch {wanted[0]}: the clone has no remote named origin")
        git = origin.git(self._overlay, [("remote.origin.url", origin.url)])
        if not (self._overlay / "HEAD").exists():
            git.run(*self._init(), "--bare")
            if self._shallow.exists():
                shutil.copy(self._shallow, self._overlay / "shallow")
        # Git takes a missing blob for damage, unless it knows that the remote holds it.
        partial = ["--filter=blob:none"] if self._git.is_partial else []
        try:
            git.run("fetch", "-q", "--no-tags", depth, *partial, "--", "origin", *wanted,
                    timeout=TRANSFER_SECONDS)  # fmt: skip
        except GitError as error:
            raise ServiceDown(
                f"cannot fetch {wanted[0]} from origin ({error}); "
                "the job needs `contents: read`, or `fetch-depth: 2` on its checkout"
            ) from None
        return git

    def _init(self) -> tuple[str, ...]:
        return ("init", "-q", "--template=", f"--object-format={self.object_format}")

    def _require(self, ref: str) -> str:
        if sha := self.commit(ref):
            return sha
        raise UsageError(f"no commit is named {ref!r} here; check the name, or `git fetch` it")

    def _headers(self, sha: str, name: str) -> list[str]:
        """Return the values of a commit's header lines with this name, such as "parent"."""
        header = self._git.read(sha).partition(b"\n\n")[0].decode(errors="replace")
        return [row.split()[1] for row in header.split("\n") if row.startswith(f"{name} ")]


def _describe(git: Git) -> list[str]:
    """Return the object format, then the paths of: root, git folder, objects, index, shallow."""
    asked = ["--show-object-format", "--path-format=absolute", "--show-toplevel"]
    asked += ["--git-common-dir", "--git-path", "objects", "--git-path", "index"]
    try:
        found = git.line("rev-parse", *asked, "--git-path", "shallow").split("\n")
    except GitError as error:
        git.require_version()
        raise NoRepository(f"run goldgate inside a git repository ({error})") from None
    if any(line.startswith("--") for line in found):  # git repeats an option that it does not know
        git.require_version()
    return found


def _borrow_objects(objects: Path, lender: Path) -> None:
    (objects / "info").mkdir(parents=True, exist_ok=True)
    (objects / "info/alternates").write_bytes(bytes(lender) + b"\n")
