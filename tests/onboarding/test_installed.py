"""goldgate installed as a stranger would, and used outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.project import Project

ROOT = Path(__file__).parents[2]

pytestmark = [pytest.mark.real, pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(version):
    if sys.version.startswith(f"{version}."):
        return sys.executable
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = subprocess.run(["uv", "python", "find", "--system", version], capture_output=True)
    path = found.stdout.decode().strip() or next(pyenv.glob(f"versions/{version}.*/bin/python"), "")
    return path or pytest.skip(f"needs Python {version}")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A wheel, by way of the sdist, and a git URL, both of the files as they are now."""
    copy = Project(tmp_path_factory.mktemp("source") / "goldgate")
    for name in run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            copy.write({name: (ROOT / name).read_bytes()})
    sha = copy.commit()
    copy.git("remote", "add", "origin", "https://github.com/example/goldgate.git")  # never fetched
    run("uv", "build", "--quiet", cwd=copy.root)
    return {
        "wheel": (next(copy.root.glob("dist/*.whl")), "OWNER/goldgate@REF"),
        "git": (f"git+{copy.root.as_uri()}", f"example/goldgate@{sha}"),
    }


@pytest.mark.parametrize("version", ["3.11", "3.13"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_and_init_work(project, tmp_path, sources, source, version):
    package, uses = sources[source]
    run("uv", "venv", "--quiet", "--python", python(version), tmp_path / "venv")
    run("uv", "pip", "install", "--quiet", "--python", tmp_path / "venv", package)
    goldgate = tmp_path / "venv/bin/goldgate"
    bare = {"PATH": str(Path(shutil.which("git")).parent), "HOME": str(tmp_path)}

    assert "both bad changes were blocked" in run(goldgate, "demo", env=bare)
    project.write({"app.py": "def answer(question):\n    return question\n"})
    assert "answer() in app.py" in run(goldgate, "init", env=bare)
    assert f"uses: {uses}" in (project.root / ".github/workflows/goldgate.yml").read_text()
