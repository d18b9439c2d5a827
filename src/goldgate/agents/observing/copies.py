"""Packages of the repository that were installed as copies, so that their sources are not read."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit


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
