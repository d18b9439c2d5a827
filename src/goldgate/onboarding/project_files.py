"""The files in which `init` looks for an agent, committed or not."""

import json
import posixpath
import re
from pathlib import Path, PurePosixPath
from typing import Any

from goldgate.git.process import Git

_NOT_THE_AGENT = re.compile(
    r"(^|/)(\.[^/]+|venv|env|node_modules|vendor|dist|build|docs?|examples?)/"
)
_MOST_BYTES = 1_000_000  # source is shorter, and a cases file is known by its first line


class ProjectFiles:
    """The work tree's files, less those ignored by git and folders such as `docs/` and `dist/`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        listed = Git(root).names("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        own = {path for path in listed if not _NOT_THE_AGENT.search(path)}
        self._paths = sorted(own, key=lambda path: (path.count("/"), path))

    def matching(self, pattern: str) -> list[str]:
        """Return the paths that a regular expression matches, nearest the root first."""
        return [path for path in self._paths if re.search(pattern, path, re.IGNORECASE)]

    def has(self, path: str) -> bool:
        return (self.root / path).is_file()

    def nearest(self, path: str, *names: str) -> str | None:
        """Return the file with one of these names in the nearest folder above a path."""
        for folder in PurePosixPath(path).parents:
            for name in names:
                if self.has(found := posixpath.normpath(folder / name)):
                    return found
        return None

    def manifest(self, path: str) -> str:
        """Return the file that lists the dependencies of a path's project, or ""."""
        return self.nearest(path, "pyproject.toml", "requirements.txt", "package.json") or ""

    def example_env(self, path: str) -> str:
        """Return the file that lists the variables of a path's project, or ""."""
        return self.nearest(path, ".env.example", ".env.sample", ".env.template") or ""

    def text(self, path: str) -> str:
        """Return the start of a file's text, or "" if it cannot be read."""
        try:
            with (self.root / path).open("rb") as file:
                return file.read(_MOST_BYTES).decode("utf-8-sig", errors="replace")
        except OSError:
            return ""

    def json(self, path: str) -> Any:
        """Return a JSON file's value, or None if it is missing or invalid."""
        try:
            return json.loads(self.text(path))
        except ValueError:
            return None

    def table(self, path: str) -> dict[str, Any]:
        """Return a JSON file's object, or an empty one if it holds anything else."""
        found = self.json(path)
        return found if isinstance(found, dict) else {}
