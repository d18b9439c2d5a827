import pytest

from goldgate.changes.diff import find_changes
from goldgate.changes.surface import Surface
from goldgate.config.environment import Environment
from goldgate.git.repository import Repository
from goldgate.suite.settings_file import parse_settings


@pytest.fixture
def surface(project):
    """The surface of a commit, under that commit's own settings."""
    with Repository(project.root) as repository:

        def at(ref="HEAD", suite=None):
            tree = repository.tree(ref) if ref else repository.work_tree()
            settings = parse_settings(tree.read("goldgate.toml"), Environment.read())
            return Surface(tree, settings, suite or next(iter(settings.suites)))

        yield at


@pytest.fixture
def changes(project, surface):
    """Commit files, then edits, and find the changes. Also holds the surface to its promises."""

    def between(files, edits, suite=None):
        base = surface(project.commit(files), suite)
        head = surface(project.commit(edits), suite)
        found = find_changes(base, head)
        assert bool(found) == (base.fingerprint != head.fingerprint)
        assert [path for path in sorted(head.tree.files) if head.among([path])] == head.paths
        return found

    return between
