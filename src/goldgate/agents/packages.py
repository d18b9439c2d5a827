"""Packages that are installed from the repository itself, as links or as copies.

An editable install or a workspace link leads back to the work tree, so a scratch checkout that
borrows the install would run head's code. A copy runs without its source ever being opened.
"""

import contextlib
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

_NOT_A_BUILD = re.compile(r"(__pycache__|\..*_cache|\.egg-info|\.DS_Store)/?$")


@dataclass(frozen=True)
class LocalPackages:
    """Points a scratch checkout at its own version of each linked package that differs."""

    root: Path  # of the work tree
    untracked: Sequence[str]  # there
    folder: Path  # of the checkout
    changed: Sequence[str]  # between the two

    def python_path(self, prefixes: Iterable[Path]) -> list[str]:
        """Return the folders that go on PYTHONPATH, ahead of these Pythons' editable installs."""
        editable = (path for prefix in prefixes for path in _editable_installs(prefix))
        own = dict.fromkeys(filter(None, map(self._own_version, editable)))
        # PYTHONPATH comes before the standard library too, as an install does not.
        return [
            str(place)
            for place in own
            if sys.stdlib_module_names.isdisjoint(file.stem for file in place.glob("*.py"))
        ]

    def link_node_modules(self) -> None:
        """Give the checkout a `node_modules` of links, if a workspace link must lead elsewhere.

        Otherwise nothing is made, and the work tree's whole folder can be borrowed.
        """
        lent, made = self.root / "node_modules", self.folder / "node_modules"
        if made.exists() or not lent.is_dir():
            return
        packages = [*lent.glob("[!@]*"), *lent.glob("@*/*")]
        own = {each: self._own_version(each.resolve()) for each in packages if each.is_symlink()}
        if not any(own.values()):
            return
        for package in packages:
            link = made / package.relative_to(lent)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(own.get(package) or package)

    def _own_version(self, place: Path) -> Path | None:
        """Return the checkout's version of a folder, if that differs and lacks no build."""
        if not place.is_relative_to(self.root):
            return None
        inside = place.relative_to(self.root)
        start = "".join(f"{part}/" for part in inside.parts)
        if not any(path.startswith(start) for path in self.changed):
            return None
        untracked = (path for path in self.untracked if path.startswith(start))
        is_whole = all(_NOT_A_BUILD.search(p) or (self.folder / p).exists() for p in untracked)
        return self.folder / inside if is_whole and (self.folder / inside).is_dir() else None


def installed_copies(
    root: Path, environment: Mapping[str, str], interpreter: str | None
) -> set[str]:
    """Return the folders that `pip install FOLDER` or the like copied into the agent's Python."""
    prefixes = python_prefixes(root, environment, interpreter)
    sources = (source for prefix in prefixes for source in _copied_sources(prefix))
    inside = (source.relative_to(root) for source in sources if source.is_relative_to(root))
    return {"/".join(folder.parts) for folder in inside if (root / folder).is_dir()}


def python_prefixes(
    root: Path, environment: Mapping[str, str], interpreter: str | None
) -> list[Path]:
    """Return the folders, such as `.venv`, under which the agent's Python may keep packages."""
    first = shutil.which("python3", path=environment.get("PATH", os.defpath))
    pythons = [root / python for python in (interpreter, first) if python]
    home = Path(environment.get("HOME", root))
    return [*(python.parent.parent for python in pythons), root / ".venv", home / ".local"]


def _editable_installs(prefix: Path) -> Iterator[Path]:
    for file in sorted(prefix.glob("lib/python*/*-packages/*.pth")):
        with contextlib.suppress(OSError, ValueError):
            yield from map(Path, file.read_text(encoding="utf-8").splitlines())


def _copied_sources(prefix: Path) -> Iterator[Path]:
    for packages in prefix.glob("lib/python*/*-packages"):
        for record in packages.glob("*.dist-info/direct_url.json"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                origin = json.loads(record.read_bytes())
                if not origin["dir_info"].get("editable"):
                    yield Path(unquote(urlsplit(origin["url"]).path))
