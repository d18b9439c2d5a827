import os
import time

import pytest

from tests.relay.rig import Rig
from tests.relay.stage import Stage
from tests.standins.server import Reply, Server


@pytest.fixture(scope="session")
def dead_end():
    with Server(lambda request: Reply({}, 502)) as server:
        handler = server._http.RequestHandlerClass
        server._http.RequestHandlerClass = type("Proxy", (handler,), {"do_CONNECT": handler.serve})
        yield server


@pytest.fixture(autouse=True)
def no_way_out(dead_end, monkeypatch):
    """A call to a provider's real address ends at a proxy that refuses it."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("https_proxy", dead_end.url)
    dead_end.requests.clear()


@pytest.fixture(autouse=True)
def short_linger(monkeypatch):
    """The first trial of each start would otherwise wait a tenth of a second for late calls."""
    monkeypatch.setattr("goldgate.relay.relay._LINGER", 0.005)


@pytest.fixture
def rig(project):
    return Rig(project)


@pytest.fixture
def stage(project, model):
    return Stage(project)


@pytest.fixture
def zone():
    """Sets this machine's time zone, which is UTC until then."""
    with pytest.MonkeyPatch.context() as patch:

        def set_to(name):
            patch.setenv("TZ", name)
            time.tzset()

        set_to("UTC0")
        yield set_to
    time.tzset()
