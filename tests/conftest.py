import os
import sys
from pathlib import Path

import pytest

from goldgate.records.secrets import _KnownSecrets
from tests.project import Project
from tests.standins.anthropic import Anthropic
from tests.standins.other_providers import ChatCompletions, Gemini
from tests.standins.sampling_model import SamplingModel
from tests.toy import Toy

NOWHERE = "http://127.0.0.1:9"
FOREIGN = ("GITHUB_", "GH_", "INPUT_", "ANTHROPIC_", "OPENAI_", "LANGFUSE_", "AGENT_", "GIT_CONFIG")
FOREIGN += ("AI_GATEWAY_", "GOLDGATE_AI_GATEWAY_", "VERCEL_")
FOREIGN += ("AZURE_OPENAI_",)


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """No test sees the developer's keys or git settings, or can reach a real service."""
    for name in list(os.environ):
        if name.startswith(FOREIGN) or name == "CI":
            monkeypatch.delenv(name)
    for name in ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "LANGFUSE_BASE_URL", "GITHUB_API_URL"):
        monkeypatch.setenv(name, NOWHERE)
    monkeypatch.setattr("goldgate.records.secrets._known", _KnownSecrets())
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", NOWHERE)
    for name in ("GOOGLE_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)  # agents run on this Python
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("goldgate.throttle.FIRST_WAIT", 0.005)
    monkeypatch.setattr("goldgate.throttle.PATIENCE", 0.3)
    monkeypatch.setattr("goldgate.throttle.LONGEST_WAIT", 2.0)
    monkeypatch.setattr("goldgate.agents.retries.RESTS", (0.05, 0.2, 1.0))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty git repository on `main`, as the current directory."""
    project = Project(tmp_path / "project")
    monkeypatch.chdir(project.root)
    return project


@pytest.fixture(scope="session")
def shared_data():
    """Third-party payloads and answers, which are kept outside the repository."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("GOLDGATE_TEST_DATA", beside))
    if not folder.is_dir():
        pytest.skip("no third-party test data; set GOLDGATE_TEST_DATA")
    return folder


@pytest.fixture
def anthropic(isolated, monkeypatch):
    """A stand-in for the Anthropic API, at which the SDK is pointed."""
    yield from _pointed_at(Anthropic(), monkeypatch)


@pytest.fixture
def openai(isolated, monkeypatch):
    yield from _pointed_at(ChatCompletions(), monkeypatch)


@pytest.fixture
def gemini(isolated, monkeypatch):
    yield from _pointed_at(Gemini(), monkeypatch)


def _pointed_at(server, monkeypatch):
    with server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def toy(project, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD", str(tmp_path / "world"))
    return Toy(project, tmp_path / "world")


@pytest.fixture
def model(isolated, monkeypatch):
    """A stand-in model that samples, at which every provider's SDK is pointed."""
    with SamplingModel() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
