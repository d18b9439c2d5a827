import pytest

from tests.standins.langfuse import Langfuse


@pytest.fixture
def langfuse(monkeypatch):
    with Langfuse() as server:
        yield server.connect(monkeypatch)
