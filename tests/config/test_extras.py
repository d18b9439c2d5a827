"""The command that adds an extra names the place that goldgate was installed from."""

import json

import pytest

from goldgate.config.extras import command_for

GIT = {"url": "https://example.invalid/o/g", "vcs_info": {"vcs": "git", "commit_id": "abc"}}


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        (GIT, " @ git+https://example.invalid/o/g@abc"),
        ({"url": "file:///g.whl", "archive_info": {}}, " @ file:///g.whl"),
        (None, ""),
    ],
)
def test_an_extra_comes_from_where_goldgate_did(origin, source):
    command = command_for("openai", origin and json.dumps(origin))
    assert command == f"uv tool install 'goldgate[openai]{source}'"
