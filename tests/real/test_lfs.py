"""Git LFS, with the real git-lfs and a private repository on a real forge."""

import json
import os
import re

import pytest

from tests.github.hosted import APP, BREAK, GATE, PROMPT, RULES, launch
from tests.project import Project

pytestmark = pytest.mark.real

REPO = "/repos/maintainer/shop"
IN_LFS = {".gitattributes": "prompts/* filter=lfs -text\n*.png filter=lfs -text\n"}


def gate(folder, gitea, signed_in, pull, *, lfs):
    """A job on a checkout without credentials, on a runner that has git-lfs."""
    workspace = Project(folder / "workspace")
    workspace.git("remote", "add", "origin", signed_in)
    workspace.git("fetch", "-q", "--depth=1", "origin", pull["head"]["sha"])
    workspace.git("lfs", "install", "--local", *([] if lfs else ["--skip-smudge"]))
    workspace.git("checkout", "-q", "--detach", pull["head"]["sha"])
    workspace.git("lfs", "install", "--local", "--force")
    workspace.git("remote", "set-url", "origin", re.sub("//.*@", "//", signed_in))
    (folder / "event").write_text(json.dumps({"action": "opened", "pull_request": pull}))
    env = {name: str(folder / name) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "CALLS")}
    for path in env.values():
        os.close(os.open(path, os.O_CREAT))
    env |= {
        "GITHUB_API_URL": gitea.api,
        "GITHUB_EVENT_NAME": "pull_request",
        "GITHUB_EVENT_PATH": str(folder / "event"),
        "GITHUB_REPOSITORY": "maintainer/shop",
        "INPUT_GITHUB-TOKEN": gitea.tokens["gate"],
    }
    before = sorted((workspace.root / ".git").rglob("*"))
    done = launch(workspace, env)
    assert sorted((workspace.root / ".git").rglob("*")) == before
    return done


@pytest.mark.parametrize("lfs", [True, False])
def test_both_sides_get_lfs_content_or_neither_does(tmp_path, program, gitea, lfs):
    program("git-lfs")
    gitea.ask("maintainer", "POST", "/user/repos", name="shop", private=True)
    signed_in = gitea.url.replace("//", f"//maintainer:{gitea.tokens['maintainer']}@")
    signed_in += "/maintainer/shop.git"
    author = Project(tmp_path / "author")
    author.git("lfs", "install", "--local")
    author.git("remote", "add", "origin", signed_in)
    # Without content, the rules are in a plain file, and the one LFS file is only in the way.
    attributes = IN_LFS if lfs else {".gitattributes": "*.png filter=lfs -text\n"}
    author.commit(APP | GATE | attributes | {"logo.png": b"\x89PNG\0"})
    author.git("push", "-q", "origin", "HEAD:main")
    assert (author.git("show", f"HEAD:{PROMPT}") == RULES.strip()) == (not lfs)
    author.commit(BREAK)
    author.git("push", "-q", "origin", "HEAD:change")
    pull = gitea.ask("maintainer", "POST", f"{REPO}/pulls", base="main", head="change", title="x")

    done = gate(tmp_path / "job", gitea, signed_in, pull, lfs=lfs)
    assert (*done.result, done.outputs["regressed"]) == (1, "blocked", "refund"), done.log
