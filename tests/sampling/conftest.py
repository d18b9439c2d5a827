import pytest

from tests.sampling.bench import Bench, idle_bench


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """An open session, for tests whose answers are all stored, so that no agent starts."""
    with idle_bench(tmp_path_factory.mktemp("idle")) as suite:
        yield suite


@pytest.fixture
def bench(toy):
    return Bench(toy)
