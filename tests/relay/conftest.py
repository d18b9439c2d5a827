import pytest

from tests.relay.rig import Rig
from tests.standins.sampling_model import SamplingModel


@pytest.fixture
def rig(project):
    return Rig(project)


@pytest.fixture
def model(isolated, monkeypatch):
    with SamplingModel() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
