"""The files that shape an agent without being read by it: manifests, lock files, the workflow."""

import re
from collections.abc import Iterable

from goldgate.changes.detectors import paths
from goldgate.changes.imports import closure
from goldgate.changes.tree_index import TreeIndex
from goldgate.git.tree import above

# Installers read these, often in an earlier step. Runtimes look for some, and a look is not seen.
_MANIFEST = re.compile(
    r"""
    .*[.-]lock(b|file|\.json|\.ya?ml|\.toml)? | pylock\..*\.toml | npm-shrinkwrap\.json
    | pyproject\.toml | setup\.(py|cfg) | (uv|pixi|poetry)\.toml | Pipfile | environment\.ya?ml
    | .*(requirements|constraints).*\.(txt|in)
    | package\.json | pnpm-workspace\.yaml | deno\.jsonc? | bunfig\.toml | [tj]sconfig.*\.json
    | \.(npm|yarn|nvm)rc(\.yml)? | \.[a-z]+-versions? | \.?mise\.toml
    | go\.(mod|sum|work) | Cargo\.toml | Gemfile | composer\.json | mix\.exs | pom\.xml
    | .*\.gradle(\.kts)? | .*\.[cf]sproj | Package\.(swift|resolved) | pubspec\.yaml | flake\.nix
    | \.env(\.(?!example|sample|template)[^/]+)?
    """,
    re.VERBOSE,
)
_MANIFEST_FOLDERS = ("requirements", "patches")
_WORKFLOW_FOLDERS = (".github/workflows", ".gitea/workflows", ".forgejo/workflows", ".circleci")
_OTHER_PIPELINES = (".gitlab-ci.yml", "azure-pipelines.yml", "bitbucket-pipelines.yml")
_LOCAL_STEP = re.compile(r"""\buses:\s*["']?\./([\w./-]+)""")
_PATH = re.compile(r"[\w.][\w./-]*")


def is_manifest(path: str) -> bool:
    return _MANIFEST.fullmatch(path.rpartition("/")[2]) is not None


def manifests_of(index: TreeIndex, files: Iterable[str]) -> set[str]:
    """The manifests and lock files of the projects that these files are in, and of the root."""
    projects = {""}.union(*map(above, {path.rpartition("/")[0] + "/" for path in files}))
    found = {p for folder in projects for p in index.by_folder.get(folder, ()) if is_manifest(p)}
    beside = (f"{folder}/{name}".lstrip("/") for folder in projects for name in _MANIFEST_FOLDERS)
    return found.union(*(index.by_folder.get(folder, ()) for folder in beside))


def workflow_files(index: TreeIndex) -> set[str]:
    """The workflows that run goldgate, with the local actions and the files that they name."""

    text = index.tree.text

    def steps(path: str) -> set[str]:
        used = _LOCAL_STEP.findall(text(path)) if path.endswith((".yml", ".yaml")) else []
        return {file for place in used for file in index.entries_at(place.rstrip("/"))}

    every = [path for folder in _WORKFLOW_FOLDERS for path in index.by_folder.get(folder, ())]
    every += [path for path in _OTHER_PIPELINES if path in index.tree.files]
    parts = (closure([workflow], steps) for workflow in every)
    found = {p for own in parts if any("goldgate" in text(p).lower() for p in own) for p in own}
    named = {name.removeprefix("./") for path in found for name in _PATH.findall(text(path))}
    return found | {p for p in named if p in index.tree.files and not paths.is_doc_or_test(p)}
