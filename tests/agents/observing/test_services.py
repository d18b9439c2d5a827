"""Which addresses are local services, and when an agent names one."""

import pytest

from goldgate.agents.observing.connections import Address, is_local
from goldgate.agents.observing.services import is_named, on_other_hosts

POSTGRES = Address("/var/run/postgresql/.s.PGSQL.5432")


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        (Address("::1", 8000), True),
        (Address("172.18.0.3", 5432), True),
        (Address("/var/run/docker.sock"), True),
        (Address("192.0.2.7", 443), False),
        (Address("127.0.0.53", 53), False),
        (Address("/var/run/nscd/socket"), False),
    ],
)
def test_what_is_local(address, expected):
    assert is_local(address) == expected


@pytest.mark.parametrize(
    ("service", "text", "variables", "expected"),
    [
        (Address("127.0.0.1", 6543), "connect(port=6543)", {}, True),
        (Address("127.0.0.1", 6543), "", {"PGPORT": "6543"}, True),
        (Address("127.0.0.1", 6543), "limit = 6543", {}, False),
        (Address("127.0.0.1", 5432), "", {"DB": "postgres://localhost/shop"}, True),
        (POSTGRES, "psql shop", {}, True),
        (POSTGRES, "psql shop", {"PGHOST": "db"}, False),
        (POSTGRES, "url: str", {"URL": "postgres://@%2Fvar%2Frun%2Fpostgresql"}, True),
        (POSTGRES, "print(1)", {"PGHOST": "/var/run/postgresql"}, False),
        (Address("/tmp/ssh/agent.1"), "print(1)", {"SSH_AUTH_SOCK": "/tmp/ssh/agent.1"}, False),
    ],
)
def test_what_an_agent_names(service, text, variables, expected):
    assert is_named(service, text, variables) == expected


def test_a_url_on_another_private_host_counts_if_its_variable_is_read():
    variables = {
        "SEARCH": "http://172.30.9.3:9200/",
        "UNREAD": "http://172.30.9.4",
        "HERE": "http://127.0.0.1:8000",
        "FAR": "http://192.0.2.7",
    }
    assert on_other_hosts("curl $SEARCH $HERE $FAR", variables) == {Address("172.30.9.3", 9200)}
