"""The files that an import adds to the repository. It never replaces one."""

import itertools
import json
import posixpath
import pprint
import re
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from goldgate.dialects.loose import Data

_SETTINGS = re.compile(r"^(const )?SETTINGS.* = \{\};?$", re.MULTILINE)


class AddedFiles:
    """Collects new files for one folder, and writes them all at the end."""

    def __init__(self, root: Path, folder: str) -> None:
        self._root, self._folder = root, folder
        self.texts: dict[str, str] = {}

    def add(self, name: str, text: str) -> str:
        """Add a file and return its path, which is numbered if a different file has the name."""
        stem, suffix = posixpath.splitext(f"{self._folder}/{name}")
        for path in (f"{stem}{f'_{n}' * (n > 1)}{suffix}" for n in itertools.count(1)):
            file = self._root / path
            if not file.exists() and not file.is_symlink():
                self.texts[path] = text
                break
            if file.is_file() and file.read_bytes().replace(b"\r\n", b"\n") == text.encode():
                break
        return path

    def add_template(
        self, name: str, settings: Data, scripts: Iterable[str] = (), ending: str = ""
    ) -> str:
        """Add a copy of a file in `carried/` with its settings filled in, and return its path.

        The copy names the user's `scripts`, so that goldgate follows edits to them.
        """
        settings = json.loads(json.dumps(settings))
        if name.endswith(".py"):
            settings |= {"scripts": sorted(scripts)} if scripts else {}
            line = f"SETTINGS: dict[str, Any] = {pprint.pformat(settings, sort_dicts=False)}"
        else:
            line = f"const SETTINGS = {json.dumps(settings, indent=2)};"
            for path in sorted(scripts):
                relative = json.dumps("./" + posixpath.relpath(path, self._folder))
                line += f"\nSETTINGS.scripts[{json.dumps(path)}] = () => import({relative});"
        source = files("goldgate.imports.promptfoo.carried").joinpath(name).read_text("utf-8")
        return self.add(name, _SETTINGS.sub(lambda _: line, source) + ending)

    def write(self) -> None:
        for path, text in self.texts.items():
            (self._root / path).parent.mkdir(parents=True, exist_ok=True)
            with (self._root / path).open("x", encoding="utf-8", newline="\n") as file:
                file.write(text)
