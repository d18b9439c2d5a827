"""The agents' libraries, installed once in each of several releases."""

import shutil
from functools import partial

from tests.real.conftest import CACHE
from tests.real.packages import installed, node_packages, python_packages

FOLDER = CACHE / "agreement"
# Oldest first. The base has the first of each, and an upgrade moves to a later one.
VERSIONS = {
    "anthropic": ("2.21.0", "2.22.0", "2.24.0", "2.25.0"),
    "openai": ("3.66.0", "3.72.0", "3.75.0", "3.77.0"),
    "pydantic-ai-slim": ("2.79.0", "2.81.0", "2.84.0", "2.85.0"),
    "langgraph": ("1.2.20", "1.2.25", "1.3.3", "1.3.6"),
    "langchain-openai": ("1.7.4", "1.8.1", "1.8.9", "1.8.11"),
    "ai": ("6.0.320", "6.0.326", "6.0.343", "6.0.347"),
    "@ai-sdk/anthropic": ("3.0.125", "3.0.131", "3.0.143", "3.0.146"),
    "@ai-sdk/openai": ("3.0.120", "3.0.128", "3.0.137", "3.0.141"),
}
NODE = ("ai", "@ai-sdk/anthropic", "@ai-sdk/openai")
UNPINNED = ("pydantic-ai-slim[openai]", "psycopg[binary]", "python-dotenv")
RELEASES = range(4)


def install():
    """Installs whatever is missing, and links `FOLDER/pins/NAME/VERSION` to where it is."""
    for release in RELEASES:
        folder = FOLDER / str(release)
        pins = {name: versions[release] for name, versions in VERSIONS.items()}
        python = [f"{name}=={pins[name]}" for name in pins if name not in NODE]
        node = [f"{name}@{pins[name]}" for name in NODE]
        packages = " ".join([*python, *UNPINNED])
        installed(folder / ".venv", _program, partial(python_packages, packages=packages))
        installed(folder, _program, partial(node_packages, [*node, "zod@4"]))
        for name, version in pins.items():
            link = FOLDER / "pins" / name / version
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.is_symlink():
                link.symlink_to(folder)


def _program(name):
    return shutil.which(name) or name
