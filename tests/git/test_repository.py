"""Reading revisions, and leaving the clone as it was."""

import pytest

from goldgate.git.repository import Repository
from goldgate.records.errors import UsageError
from tests.project import Project


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_work_tree_has_uncommitted_and_untracked_work_but_nothing_ignored(project):
    project.commit({"a.md": "old", "gone.md": "x", ".gitignore": "*.log"})
    project.write({"a.md": "new", "gone.md": None, "naïve name.md": "x", "run.log": "x"})
    before = contents(project.root / ".git")
    with Repository(project.root) as repo:
        tree = repo.work_tree()
        assert repo.tree("HEAD").changed_paths(tree) == ["a.md", "gone.md", "naïve name.md"]
        assert (tree.dirty, tree.read("a.md")) == (True, b"new")
    assert contents(project.root / ".git") == before


def test_an_editors_file_may_vanish_while_the_work_tree_is_read(project):
    project.commit({".gitattributes": "*.md filter=tidy"})
    project.git("config", "filter.tidy.clean", "rm -f z.tmp; cat")  # git has listed z.tmp by then
    project.write({"a.md": "new", "z.tmp": "x"})
    with Repository(project.root) as repo:
        assert repo.tree("HEAD").changed_paths(repo.work_tree()) == ["a.md"]


def test_files_are_read_through_links_but_never_outside_the_tree(project):
    project.write({"v2/system.md": "text"})
    for name, target in {"now": "v2", "out": "../secret", "loop": "loop"}.items():
        (project.root / name).symlink_to(target)
    project.commit()
    with Repository(project.root) as repo:
        read = repo.tree("HEAD").read
        assert [read(path) for path in ("now/system.md", "out", "loop")] == [b"text", None, None]


def test_a_shallow_clone_reads_its_parent_and_gains_nothing(project, tmp_path):
    parent = project.commit({"a.md": "old"})
    project.commit({"a.md": "new"})
    project.git("clone", "-q", "--depth=1", f"file://{project.root}", str(tmp_path / "clone"))
    before = contents(tmp_path / "clone")
    with Repository(tmp_path / "clone") as repo:
        assert repo.parents(repo.commit("HEAD")) == [parent]
        repo.fetch(parent)
        checkout = repo.checkout(repo.tree(parent))
        assert (checkout / "a.md").read_text() == "old"
        assert Project(checkout).git("rev-parse", "HEAD") == parent
    assert (contents(tmp_path / "clone"), checkout.exists()) == (before, False)


def test_a_checkout_holds_a_submodule_at_that_revisions_commit(project, tmp_path):
    module = Project(project.root / "prompts")
    module.commit({"system.md": "old"})
    base = project.commit()
    module.commit({"system.md": "new"})
    with Repository(project.root) as repo:
        assert (repo.checkout(repo.tree(base)) / "prompts/system.md").read_text() == "old"


def test_a_wrong_place_or_name_says_what_to_do(project, tmp_path):
    with pytest.raises(UsageError, match="inside a git repository"):
        Repository(tmp_path)
    project.commit()
    with Repository(project.root) as repo, pytest.raises(UsageError, match="git fetch"):
        repo.merge_base("mian")


def test_text_that_is_searched_for_is_not_among_gits_arguments(project, tmp_path):
    project.commit({"a.txt": "Ticket TCK-123456 (open)", "b.txt": "other"})
    trace = tmp_path / "trace"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_TRACE", str(trace))
        with Repository(project.root) as repo:
            assert repo.tree("HEAD").files_containing("tck-123456 (") == ["a.txt"]
    assert "git grep" in trace.read_text() and "123456" not in trace.read_text()
