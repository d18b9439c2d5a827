import pytest

from goldgate.store.database import Store
from tests.store.runs import Origin


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as store:
        yield store


@pytest.fixture
def origin(tmp_path, monkeypatch):
    monkeypatch.setattr("goldgate.git.remote_refs.RETRY_SECONDS", 0.01)
    return Origin(tmp_path)
