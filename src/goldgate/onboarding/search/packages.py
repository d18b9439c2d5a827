"""The project that a file belongs to, and the command that installs what it needs."""

import posixpath
import re
from collections.abc import Iterator
from shlex import quote

from goldgate.onboarding.project_files import ProjectFiles

_PYTHON_MANIFESTS = ("pyproject.toml", "requirements.txt", "Pipfile")
_NODE_LOCKS = ("pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", "package-lock.json")
_VENV = "(test -d .venv || uv venv --quiet)"
_PNPM_OF_LOCK = {"5": "7", "6": "8", "9": "10"}


def python_folder(files: ProjectFiles, path: str) -> str:
    return posixpath.dirname(files.nearest(path, *_PYTHON_MANIFESTS) or "")


def node_folder(files: ProjectFiles, path: str) -> str:
    return posixpath.dirname(files.nearest(path, "package.json") or "")


def python_setup(files: ProjectFiles, path: str) -> str | None:
    """Return a command that installs into the root's `.venv`, and removes nothing from it."""
    folder = python_folder(files, path)
    project, listed, _ = (posixpath.join(folder, name) for name in _PYTHON_MANIFESTS)
    lock = files.nearest(path, "uv.lock") or ""
    top = posixpath.dirname(lock)
    in_workspace = "tool.uv.workspace" in files.text(posixpath.join(top, "pyproject.toml"))
    if lock and (top == folder or in_workspace):
        line = "uv sync --quiet --frozen --inexact" + " --all-packages" * in_workspace
        return f'UV_PROJECT_ENVIRONMENT="$PWD/.venv" {line} --project {quote(top)}' if top else line
    for name, tool in (
        ("poetry.lock", "poetry install --no-root"),
        ("Pipfile.lock", "pipenv sync"),
    ):
        if files.has(posixpath.join(folder, name)):
            return f"{_VENV} && . .venv/bin/activate && {in_folder(folder, f'uvx {tool}')}"
    is_project = re.search(r"^\[(project|tool\.poetry)\]", files.text(project), re.MULTILINE)
    source = listed if files.has(listed) else project if is_project else None
    return source and f"{_VENV} && uv pip install --quiet -p .venv -r {quote(source)}"


def node_setup(files: ProjectFiles, path: str, *, build: bool = False) -> str | None:
    """Return a command that installs by the lock file, and builds the local packages needed.

    With `build`, it also builds the package that holds `path`.
    """
    folder = node_folder(files, path)
    lock = files.nearest(path, "pnpm-workspace.yaml", *_NODE_LOCKS)
    top = posixpath.dirname(lock) if lock else folder
    if not lock and "workspaces" in files.table("package.json"):
        top = ""
    steps = [in_folder(top, _install(files, top))] if _dependencies(files, folder) else []
    for each in [*_workspace_dependencies(files, folder, {folder}), *[folder] * build]:
        if "build" in scripts(files, each):
            steps.append(npm(each, "run build"))
    return " && ".join(steps) or None


def scripts(files: ProjectFiles, folder: str) -> dict[str, str]:
    return _section(files, folder, "scripts")


def npm(folder: str, words: str) -> str:
    """Return an npm command for a folder. npm runs scripts, whichever manager installed them."""
    return f"npm --prefix {quote(folder)} {words}" if folder else f"npm {words}"


def in_folder(folder: str, line: str) -> str:
    return f"(cd {quote(folder)} && {line})" if folder else line


def _install(files: ProjectFiles, top: str) -> str:
    """Return the install command for the lock file in `top`."""
    # Other managers come through npx, since not every Node has corepack.
    pinned = str(files.table(posixpath.join(top, "package.json")).get("packageManager"))
    version = re.search(r"@(\d[\d.]*)", pinned)
    pnpm, yarn, *bun, _ = (posixpath.join(top, name) for name in _NODE_LOCKS)
    if files.has(pnpm) or files.has(posixpath.join(top, "pnpm-workspace.yaml")):
        form = re.search(r"lockfileVersion: \W?(\d+)", files.text(pnpm))
        wanted = version[1] if version else _PNPM_OF_LOCK.get(form[1] if form else "9", "latest")
        frozen = "--frozen-lockfile" if files.has(pnpm) else "--no-lockfile"
        return f"npx --yes pnpm@{wanted} install {frozen}"
    if "__metadata:" in files.text(yarn):
        cli = f"@yarnpkg/cli-dist@{version[1] if version else 4}"
        return f"npx --yes --package {cli} yarn install --immutable"
    if files.has(yarn):
        return "npx --yes yarn@1 install --frozen-lockfile"
    if any(map(files.has, bun)):
        return "npx --yes bun install --frozen-lockfile"
    return "npm install --no-save --no-audit --no-fund"  # `npm ci` would empty node_modules


def _workspace_dependencies(files: ProjectFiles, folder: str, seen: set[str]) -> Iterator[str]:
    """Yield the folders of the repository's own packages that one needs, in build order."""
    needs = _dependencies(files, folder)
    for manifest in files.matching(r"/package\.json$"):
        other = posixpath.dirname(manifest)
        if other not in seen and str(files.table(manifest).get("name")) in needs:
            seen.add(other)
            yield from _workspace_dependencies(files, other, seen)
            yield other


def _dependencies(files: ProjectFiles, folder: str) -> dict[str, str]:
    return _section(files, folder, "dependencies") | _section(files, folder, "devDependencies")


def _section(files: ProjectFiles, folder: str, key: str) -> dict[str, str]:
    found = files.table(posixpath.join(folder, "package.json")).get(key)
    return {name: str(value) for name, value in found.items()} if isinstance(found, dict) else {}
