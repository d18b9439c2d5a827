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

        def at(ref="HEAD", seen=None, bound_by=None):
            tree = repository.tree(ref) if ref else repository.work_tree()
            settings = parse_settings(tree.read("goldgate.toml"), Environment.read())
            return Surface(tree, settings, next(iter(settings.suites)), seen, bound_by)

        yield at


@pytest.fixture
def changes(project, surface):
    """Commit files, then edits, and find the changes. Also holds the fingerprint to agree."""

    def between(files, edits, seen=None):
        base = surface(project.commit(files), seen)
        head = surface(project.commit(edits), seen, base.suite)
        found = find_changes(base, head)
        assert bool(found) == (base.fingerprint != head.fingerprint)
        assert not found or base.exact != head.exact
        return found

    return between
