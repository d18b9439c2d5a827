"""Sparse, blobless and LFS checkouts, submodules on other servers, and an old git."""

import base64
import hashlib
import os
import shutil

import pytest

from goldgate.config.environment import Environment
from goldgate.git.repository import Repository
from goldgate.records.errors import ServiceDown, UsageError
from goldgate.records.secrets import MASK, Redactor
from tests.project import Project
from tests.standins.git_http import GitHttp
from tests.standins.server import Reply

TOKEN = "the-jobs-token"
LOGIN = "basic " + base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
IN_LFS = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}


def private(request):
    return request.headers.get("authorization") != LOGIN and Reply("", 401)


def serve(project, fault=private):
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("config", "uploadpack.allowAnySHA1InWant", "true")
    return GitHttp(project.root / ".git", fault)


def check_out(folder, url, sha, *options, sparse=None):
    """As actions/checkout does it, with `persist-credentials: false`."""
    clone, signed_in = Project(folder), ("-c", f"http.extraheader=authorization: {LOGIN}")
    clone.git("remote", "add", "origin", url)
    clone.git(*signed_in, "fetch", "-q", "--depth=1", *options, "origin", sha)
    if sparse:
        clone.git("sparse-checkout", "set", sparse)
    clone.git(*signed_in, "checkout", "-q", "--detach", sha)
    return clone


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    found = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
    return {name: data for name, data in found.items() if not name.startswith(".git/")}


def pointer(content):
    oid = hashlib.sha256(content).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"


@pytest.mark.parametrize("sparse", [None, "agent"])
def test_a_blobless_or_sparse_checkout_gives_the_base_the_same_files(project, tmp_path, sparse):
    base = project.commit({"agent/a.md": "old", "agent/b.md": "same", "site/c.md": "old site"})
    head = project.commit({"agent/a.md": "new", "site/c.md": "new site"})
    with serve(project) as server:
        clone = check_out(tmp_path / "clone", server.url, head, "--filter=blob:none", sparse=sparse)
        before = files_in(clone.root / ".git")
        with Repository(clone.root, TOKEN) as repo:
            repo.fetch(base)
            tree = repo.tree(base)
            assert files_in(repo.checkout(tree)) == {
                name: data.replace(b"new", b"old") for name, data in files_in(clone.root).items()
            }
            assert tree.changed_paths(repo.work_tree()) == ["agent/a.md", "site/c.md"]
            assert (tree.read("site/c.md"), tree.grep("site")) == (b"old site", ["site/c.md"])
    assert ("site/c.md" in files_in(clone.root)) == (not sparse)
    assert files_in(clone.root / ".git") == before


def test_lfs_files_stay_pointers_where_the_work_tree_has_pointers(project):
    base = project.commit(IN_LFS | {"index.bin": pointer(b"old"), "gone.bin": pointer(b"gone")})
    project.commit({"index.bin": pointer(b"new"), "gone.bin": None})
    # A hosted runner has the filter, and actions/checkout skips it for its own commands only.
    filters = {"filter.lfs.process": "false", "filter.lfs.required": "true"}
    settings = project.root.parent / "gitconfig"
    for key, value in filters.items():
        project.git("config", "--file", str(settings), key, value)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", str(settings))
        with Repository(project.root) as repo:
            found = files_in(repo.checkout(repo.tree(base)))
    assert (found["index.bin"], found["gone.bin"]) == (
        pointer(b"old").encode(),
        pointer(b"gone").encode(),
    )


def test_lfs_content_comes_from_the_clone_without_git_lfs_or_is_missed_aloud(project):
    older = project.commit(IN_LFS | {"index.bin": pointer(b"older")})
    base = project.commit({"index.bin": pointer(b"content")})
    oid = hashlib.sha256(b"content").hexdigest()
    project.write(
        {"index.bin": "content", f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}": "content"}
    )
    with Repository(project.root) as repo:
        assert files_in(repo.checkout(repo.tree(base)))["index.bin"] == b"content"
        assert repo.tree(base).read("index.bin") == b"content"
        with pytest.raises(ServiceDown, match=r"index\.bin from Git LFS"):
            repo.checkout(repo.tree(older))


@pytest.mark.parametrize("same_server", [True, False])
def test_a_submodule_gets_the_token_only_on_the_repositorys_own_server(
    project, tmp_path, same_server
):
    source = Project(tmp_path / "prompts")
    old, new = source.commit({"system.md": "old"}), source.commit({"system.md": "new"})
    with serve(source, lambda request: None) as server:
        check_out(project.root / "prompts", server.url, new)
        ours = server.url if same_server else "http://127.0.0.1:9/shop.git"
        project.git("remote", "add", "origin", ours)
        project.git("update-index", "--add", "--cacheinfo", f"160000,{old},prompts")
        project.git("commit", "-q", "-m", "The base")
        server.requests.clear()
        with Repository(project.root, TOKEN) as repo:
            assert files_in(repo.checkout(repo.tree("HEAD"))) == {"prompts/system.md": b"old"}
    sent = {request.headers.get("authorization") for request in server.requests}
    assert sent == {LOGIN if same_server else None}


def test_the_credential_that_checkout_left_behind_is_masked(project):
    project.git("config", "http.https://example.invalid/.extraheader", f"AUTHORIZATION: {LOGIN}")
    with Repository(project.root):
        assert Redactor().text(f"{TOKEN} {LOGIN}") == f"{MASK} basic {MASK}"


def test_the_users_own_settings_in_the_environment_stay_in_force(project, monkeypatch):
    project.git("remote", "add", "origin", "short:shop")
    given = {"COUNT": "1", "KEY_0": "url.long:.insteadOf", "VALUE_0": "short:"}
    for name, value in given.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    with Repository(project.root, environment=Environment.read()) as repo:
        assert repo.origin().url == "long:shop"


def test_an_old_git_is_named(project, tmp_path, monkeypatch):
    (old := tmp_path / "git").write_text(
        '#!/bin/sh\n[ "$1" = version ] && { echo git version 2.30.2; exit; }\n'
        f'echo --path-format=absolute; exec {shutil.which("git")} "$@"\n'
    )
    old.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(UsageError, match=r"git 2\.31 or later, and this is 2\.30"):
        Repository(project.root)
