"""A repository's source as definitions that use one another."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from goldgate.changes.detectors.paths import is_page, is_searched
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search.outline import Definition, FileOutline, read_node, read_python

_SCRATCH_SCRIPT = re.compile(r"(^|/)(test|try|debug)-[^/]*$")
_MOST_FILES = 3000  # nearest the root, and those named for an agent first


class Code:
    """The outlines of a project's source files, with each name resolved across them."""

    def __init__(self, files: ProjectFiles) -> None:
        paths = [p for p in files.matching(r"\.(py|[cm]?[jt]sx?)$") if is_searched(p)]
        paths = [
            p for p in paths if (not is_page(p) or "/route." in p) and not _SCRATCH_SCRIPT.search(p)
        ]
        paths.sort(key=lambda path: len(paths) > _MOST_FILES and not re.search("agent|chat", path))
        self.outlines = {
            path: (read_python if is_python(path) else read_node)(path, files.text(path))
            for path in paths[:_MOST_FILES]
        }
        self._by_ending: dict[tuple[bool, str], list[str]] = defaultdict(list)
        for path in self.outlines:
            parts = _stem(path).split("/")
            for start in range(len(parts)):
                self._by_ending[is_python(path), "/".join(parts[start:])].append(path)
        self._packages = {
            package["name"]: posixpath.dirname(path)
            for path in files.matching(r"/package\.json$")
            if isinstance((package := files.table(path)).get("name"), str)
        }
        self._uses: dict[Definition, list[Definition]] = {}

    def definitions(self) -> Iterator[Definition]:
        for outline in self.outlines.values():
            yield from outline.definitions.values()

    def reach(self, start: Definition) -> list[Definition]:
        """Return a definition and all that it uses, directly or not, the nearest first."""
        found, seen = [start], {start}
        for each in found:
            fresh = [used for used in self.uses(each) if used not in seen]
            found += fresh
            seen.update(fresh)
        return found

    def uses(self, user: Definition) -> list[Definition]:
        """Return the project's definitions that this one names directly."""
        if user not in self._uses:
            outline, found = self.outlines[user.path], []
            for word in sorted(user.words):
                found.append(self.find(user.path, word))
                if word in outline.imports:  # perhaps a module, of which it names a part
                    parts = re.findall(rf"\b{re.escape(word)}\.([\w$]+)", user.text)
                    found += [self.find(user.path, f"{word}.{part}") for part in parts]
            self._uses[user] = [each for each in dict.fromkeys(found) if each]
        return self._uses[user]

    def libraries(self, user: Definition) -> set[str]:
        """Return the imports that a definition uses, as in `"openai/OpenAI"`."""
        imports = self.outlines[user.path].imports
        return {
            f"{source}/{name or ''}"
            for source, name in (imports[word] for word in user.words & imports.keys())
        }

    def find(self, path: str, name: str, depth: int = 0) -> Definition | None:
        """Return the definition that a name, or `module.name`, refers to in a file."""
        outline, (first, _, rest) = self.outlines[path], name.partition(".")
        if own := outline.definitions.get(first):
            return own
        places = [(source, name) for source in outline.stars]
        if given := outline.imports.get(first):
            places = [(given.source, given.name or rest or "default")]
            if given.name and rest:
                places.insert(0, (posixpath.join(given.source, given.name), rest))
        for source, wanted in places if depth < 5 else ():
            module = self.module(path, source)
            if module and (found := self.find(module.path, wanted, depth + 1)):
                return found
        return None

    def module(self, importer: str, source: str) -> FileOutline | None:
        """Return the file that `importer` gets by importing `source`; None for a library."""
        # Import paths and aliases are not read. The nearest file whose path has that ending is
        # taken.
        if source.startswith("."):
            whole = _stem(posixpath.normpath(posixpath.join(posixpath.dirname(importer), source)))
            paths = [p for p in self._ending(importer, whole) if _stem(p) == whole]
        elif package := next((n for n in self._packages if f"{source}/".startswith(f"{n}/")), None):
            folder, inner = self._packages[package], source.removeprefix(package)
            paths = [
                p for top in ("", "/src") for p in self._ending(importer, folder + top + inner)
            ]
        elif is_python(importer) or re.match(r"[@~#]/|\w+/", source):
            paths = self._ending(importer, _stem(re.sub(r"^[@~#]/", "", source)))
        else:
            paths = []
        nearest = max(
            (path for path in paths if path != importer),
            key=lambda path: len(posixpath.commonpath([path, importer])),
            default=None,
        )
        return self.outlines[nearest] if nearest else None

    def _ending(self, importer: str, ending: str) -> list[str]:
        return self._by_ending.get((is_python(importer), ending), [])


def is_python(path: str) -> bool:
    return path.endswith(".py")


def _stem(path: str) -> str:
    """Return a path as an import would write it: no suffix, `/index` or `/__init__`."""
    return re.sub(r"(/(index|__init__))?(\.(py|[cm]?[jt]sx?))?$", "", path, count=1)
