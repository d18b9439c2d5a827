import pytest

from goldgate.config.environment import Environment
from goldgate.github.api import Api
from tests.github.hosted import APP, GATE, Hosted
from tests.standins.github import REPOSITORY, TOKEN, GitHub


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("goldgate.github.api.FIRST_WAIT", 0.005)
    monkeypatch.setattr("goldgate.github.reruns.POLL", 0.005)


@pytest.fixture
def github():
    with GitHub() as server:
        yield server


@pytest.fixture
def hosted(tmp_path, github):
    """A shop's agent and its three cases, on main."""
    hosted = Hosted(tmp_path, github)
    hosted.push(APP | GATE)
    return hosted


@pytest.fixture
def api(github):
    return Api(Environment({"GITHUB_API_URL": github.api, "GITHUB_REPOSITORY": REPOSITORY}), TOKEN)
