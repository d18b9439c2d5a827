"""What a job finds running. Each function takes the drift, and yields the job's variables."""

import socket
from contextlib import contextmanager

from tests.real.postgres import postgres
from tests.standins.server import Reply, Server


@contextmanager
def database(drift):
    with postgres() as address:
        yield {"DATABASE_URL": f"postgresql://postgres@{address}/postgres"}


@contextmanager
def free_port(drift):
    """For the backend that the job itself starts."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    yield {"PRICES_URL": f"http://127.0.0.1:{port}"}


@contextmanager
def supplier(drift):
    """Prices from a service that the repository has no part in."""
    prices = {"K10": 14, "B20": 27, "P30": 19, "J40": 35 if drift == "service" else 33}
    with Server(lambda request: Reply(prices[request.path.rpartition("/")[2]])) as server:
        yield {"PRICES_URL": server.url}
