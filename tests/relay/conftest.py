import pytest

from tests.relay.rig import Rig


@pytest.fixture
def rig(project):
    return Rig(project)
