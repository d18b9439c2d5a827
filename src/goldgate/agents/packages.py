"""A scratch checkout's own version of the repository's packages, where it borrows an install.

An editable install and a workspace link both lead back to the work tree, and so to head's code.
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

_NO_BUILD = re.compile(r"(__pycache__|\..*_cache|\.egg-info|\.DS_Store)/?$")


@dataclass(frozen=True)
class LocalPackages:
    root: Path  # of the work tree
    untracked: Sequence[str]  # there
    folder: Path  # of the checkout
    changed: Sequence[str]  # between the two

    def python_path(self, prefixes: Iterable[Path]) -> list[str]:
        """What goes on PYTHONPATH, to come before the editable installs of these Pythons."""
        listed = (Path(line) for prefix in prefixes for line in _editable(prefix))
        own = dict.fromkeys(filter(None, map(self._own, listed)))
        # PYTHONPATH comes before the standard library too, as an install does not.
        return [
            str(place)
            for place in own
            if sys.stdlib_module_names.isdisjoint(file.stem for file in place.glob("*.py"))
        ]

    def link_node_modules(self) -> None:
        """Only where a workspace link must lead elsewhere. Otherwise the folder can be borrowed."""
        lent, made = self.root / "node_modules", self.folder / "node_modules"
        if made.exists() or not lent.is_dir():
            return
        packages = [*lent.glob("[!@]*"), *lent.glob("@*/*")]
        own = {each: self._own(each.resolve()) for each in packages if each.is_symlink()}
        for package in packages if any(own.values()) else ():
            link = made / package.relative_to(lent)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(own.get(package) or package)

    def _own(self, place: Path) -> Path | None:
        """The checkout's version of a folder that differs, unless it would lack a build."""
        if not place.is_relative_to(self.root):
            return None
        inside = place.relative_to(self.root)
        start = "".join(f"{part}/" for part in inside.parts)
        if not any(path.startswith(start) for path in self.changed):
            return None
        lacks = (path for path in self.untracked if path.startswith(start))
        is_whole = all(_NO_BUILD.search(p) or (self.folder / p).exists() for p in lacks)
        return self.folder / inside if is_whole and (self.folder / inside).is_dir() else None


def _editable(prefix: Path) -> Iterator[str]:
    for file in sorted(prefix.glob("lib/python*/*-packages/*.pth")):
        with contextlib.suppress(OSError, ValueError):
            yield from file.read_text(encoding="utf-8").splitlines()


# Packages of the repository that were installed as copies, so that their sources are not read.


def installed_from(root: Path, environment: Mapping[str, str], interpreter: str | None) -> set[str]:
    """The folders that `pip install FOLDER`, or the like, has copied into the agent's Python."""
    prefixes = python_prefixes(root, environment, interpreter)
    sources = (source for prefix in prefixes for source in _sources(prefix))
    inside = (source.relative_to(root) for source in sources if source.is_relative_to(root))
    return {"/".join(folder.parts) for folder in inside if (root / folder).is_dir()}


def python_prefixes(
    root: Path, environment: Mapping[str, str], interpreter: str | None
) -> list[Path]:
    """Where the agent's Python may keep its packages."""
    first = shutil.which("python3", path=environment.get("PATH", os.defpath))
    pythons = [root / python for python in (interpreter, first) if python]
    home = Path(environment.get("HOME", root))
    return [*(python.parent.parent for python in pythons), root / ".venv", home / ".local"]


def _sources(prefix: Path) -> Iterator[Path]:
    for packages in prefix.glob("lib/python*/*-packages"):
        for record in packages.glob("*.dist-info/direct_url.json"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                origin = json.loads(record.read_bytes())
                if not origin["dir_info"].get("editable"):
                    yield Path(unquote(urlsplit(origin["url"]).path))
