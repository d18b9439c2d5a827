"""The files of one revision."""

import os
import posixpath
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from goldgate.git.clone import Clone

FILE, SYMLINK, SUBMODULE = "100644", "120000", "160000"
_MOST_LINKS = 16
_MOST_ARGUMENTS = 2000


class Entry(NamedTuple):
    mode: str
    blob: str  # for a submodule, its commit

    @property
    def is_plain(self) -> bool:
        return self.mode not in (SYMLINK, SUBMODULE)


class Tree:
    """The files of a commit, `sha`. If it is `dirty`, they have changes on top of that commit."""

    def __init__(self, git: Clone, tree_id: str, sha: str, dirty: bool = False) -> None:
        self._git, self.id, self.sha, self.dirty = git, tree_id, sha, dirty

    @cached_property
    def files(self) -> dict[str, Entry]:
        files = {}
        for row in self._git.names("ls-tree", "-r", "-z", self.id):
            details, _, path = row.partition("\t")
            mode, _, blob = details.split(" ")
            files[path] = Entry(mode, blob)
        return files

    @cached_property
    def folders(self) -> set[str]:
        """Every folder that holds a file, at any depth. The root is ""."""
        return {
            folder for near in {parent(p) for p in self.files} for folder in (near, *above(near))
        }

    @cached_property
    def uncommitted(self) -> set[str]:
        """The files that the tree has and its commit lacks."""
        if not self.dirty:
            return set()
        options = ("-r", "-z", "--no-renames", "--name-only", "--diff-filter=A")
        return set(self._git.names("diff-tree", *options, self.sha, self.id))

    def differing_on_disk(self, paths: Collection[str]) -> list[str]:
        """Return those of these files whose content on disk differs. Each must exist there."""
        there = [path for path in paths if self.files[path].is_plain]
        blobs: list[str] = []
        for start in range(0, len(there), _MOST_ARGUMENTS):
            some = there[start : start + _MOST_ARGUMENTS]
            blobs += self._git.line("hash-object", "--", *some).split()
        return [p for p, blob in zip(there, blobs, strict=True) if blob != self.files[p].blob]

    def resolve(self, path: str) -> str | None:
        """Return the file that a path leads to through symlinks, or None if the tree has none."""
        for _ in range(_MOST_LINKS):
            link, rest = path, ""
            while link and link not in self.files:
                link, _, name = link.rpartition("/")
                rest = f"/{name}{rest}"
            if not link or self.files[link].mode != SYMLINK:
                return None if rest or not link else link
            target = os.fsdecode(self.blob(link))
            path = posixpath.normpath(posixpath.join(posixpath.dirname(link), target) + rest)
        return None

    def read(self, path: str) -> bytes | None:
        """Return a file's bytes, through symlinks and LFS. None if it is missing or a submodule."""
        found = self.resolve(path)
        if found is None or self.files[found].mode == SUBMODULE:
            return None
        return self._git.large.content(self.blob(found), found)

    def text(self, path: str) -> str:
        """Return a file's text for searching: "" if it is missing, and bad bytes replaced."""
        return (self.read(path) or b"").decode(errors="replace")

    def blob(self, path: str) -> bytes:
        """Return the bytes of the entry itself. For a symlink, that is its target."""
        return self._git.read(self.files[path].blob)

    def changed_paths(self, other: "Tree") -> list[str]:
        """Return the paths that differ in the other tree. A renamed file has both its names."""
        self._git.prefetch(self.id, other.id)
        return self._diff(other, "--no-renames", "--name-only")

    def renames(self, newer: "Tree") -> dict[str, str]:
        """Return the new path of each file that `newer` has renamed, by its old path."""
        row = self._diff(newer, "--find-renames", "--diff-filter=R", "--name-status")
        return dict(zip(row[1::3], row[2::3], strict=True))

    def grep(self, pattern: str, *pathspecs: str) -> list[str]:
        """Return the text files that match an extended regular expression, ignoring ASCII case."""
        self._git.prefetch(None, self.id, *pathspecs)
        options = ("-l", "-z", "-I", "-i", "-E", "--no-color", "--no-recurse-submodules")
        # The pattern may hold a secret, and other programs can read git's arguments.
        lines = os.fsencode(pattern.strip("\r\n") or "^")  # git skips empty lines
        arguments = ("grep", *options, "-f", "-", self.id, "--", *pathspecs)
        found = self._git.run(*arguments, stdin=lines, allow=(0, 1), env={"LC_ALL": "C"})
        return [name.partition(":")[2] for name in os.fsdecode(found).split("\0")[:-1]]

    def files_containing(self, text: str, *pathspecs: str) -> list[str]:
        """Return the text files that contain this text, ignoring ASCII case."""
        return self.grep(re.sub(r"[][.^$*+?(){}|\\]", r"\\\g<0>", text), *pathspecs)

    def has_match(self, pattern: str) -> bool:
        """Return whether any path or text file matches an extended regular expression."""
        return any(re.search(pattern, path) for path in self.files) or bool(self.grep(pattern))

    def matches(self, pattern: str) -> list[str]:
        """Return every match of an extended regular expression in the text files."""
        self._git.prefetch(None, self.id)
        options = ("-o", "-h", "-I", "-E", "--no-color", "--no-line-number", "--no-column")
        found = self._git.run(
            "grep", *options, "-e", pattern, self.id, allow=(0, 1), env={"LC_ALL": "C"}
        )
        return found.decode(errors="replace").split("\n")

    def edited(self, edits: Mapping[str, bytes | Entry | None]) -> "Tree":
        """Return a new tree with these files replaced, added or, for None, deleted."""
        rows = []
        for path, edit in edits.items():
            if isinstance(edit, bytes):
                blob = self._git.run("hash-object", "-w", "--stdin", stdin=edit).decode().strip()
                edit = Entry(self.files[path].mode if path in self.files else FILE, blob)
            mode, blob = edit or ("0", "0" * len(self.id))
            rows.append(os.fsencode(f"{mode} {blob}\t{path}\0"))
        with tempfile.TemporaryDirectory(prefix="goldgate-") as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            self._git.run("read-tree", self.id, env=index)
            self._git.run("update-index", "-z", "--index-info", stdin=b"".join(rows), env=index)
            tree_id = self._git.line("write-tree", "--missing-ok", env=index)
            return Tree(self._git, tree_id, self.sha, dirty=True)

    def _diff(self, other: "Tree", *options: str) -> list[str]:
        return self._git.names(
            "diff-tree", "-r", "-z", "--ignore-submodules=none", *options, self.id, other.id
        )


def parent(path: str) -> str:
    """Return the folder that holds a path. The root is ""."""
    return path.rpartition("/")[0]


def above(path: str) -> Iterator[str]:
    """Yield the folders that hold a path, nearest first. The last is the root, ""."""
    while path:
        path = parent(path)
        yield path
