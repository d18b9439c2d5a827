import subprocess
import sys
from typing import ClassVar

import msgspec
import pytest

from goldgate.agents.kinds import KINDS, HttpAgent, Kind
from goldgate.config.environment import Environment
from goldgate.config.settings import GateSettings, JudgeSettings, StoreSettings, Suite
from goldgate.edits.setting_edits import RULES, suite_settings
from goldgate.records.answers import Answer


class ParrotAgent(Kind, frozen=True, kw_only=True):
    parrot: str
    volume: int = 1

    named_by: ClassVar = ("parrot",)
    evaluated: ClassVar = (*Kind.evaluated, "parrot")

    async def open(self, instance):
        async def ask(request):
            return Answer(f"{self.parrot} {request.stimulus.input}")

        return ask


@pytest.fixture
def parrots():
    KINDS.append(ParrotAgent)
    yield
    KINDS.remove(ParrotAgent)


def test_a_new_kind_takes_one_class_and_one_registration(project, parrots):
    settings = "[suites.s]\nagent.parrot = '{}'"
    case = '{"id": "a", "input": "a cracker", "must_include": "wants a cracker"}'
    project.commit({"goldgate.toml": settings.format("Polly wants"), "evals/cases.jsonl": case})
    assert project.goldgate("run").exit_code == 0
    project.commit({"goldgate.toml": settings.format("Polly hates")})
    assert project.goldgate("check", "--base", "HEAD~1").exit_code == 1


def test_every_setting_has_a_rule_for_edits():
    tables = {"gate": GateSettings, "judge": JudgeSettings, "store": StoreSettings, "suite": Suite}
    names = {f"{name}.{key}" for name, table in tables.items() for key in table.__struct_fields__}
    names |= {
        f"agent.{key}" for kind in KINDS for key in {*kind.__struct_fields__} - {*kind.evaluated}
    }
    own_rules = {f"suite.{key}" for key in ("ignore", "watch", "scopes", "mcp", "agent")}
    assert names - own_rules == RULES.keys()


def test_a_setting_without_a_rule_needs_acceptance():
    old = ParrotAgent(parrot="a")
    new = msgspec.structs.replace(old, parrot="b", volume=2)
    found = [each for each in suite_settings(Suite(agent=old), Suite(agent=new), ()) if each[3]]
    assert [(each.name, each.differences[0].kind) for each in found] == [
        ("agent.volume", "rewritten")
    ]


@pytest.mark.parametrize("is_written", [True, False])
def test_a_query_is_part_of_the_agent_but_for_its_keys_and_signatures(is_written):
    def identity(query, key="Zq8vXk2mTr5wLp9d"):
        url = f"https://example.com/?{query}&api_key="
        agent = HttpAgent(url=url + "${TOKEN}" if is_written else "${URL}")
        return agent.identity(Environment({"URL": url + key, "TOKEN": key}))

    first = identity("variant=a&secret=x&sig=one")
    assert identity("sig=two&variant=a&secret=x", key="d9pLw5rTm2kXv8qZ") == first
    assert identity("variant=b&secret=x&sig=one") != first
    assert identity("variant=a&secret=y&sig=one") != first


def test_planning_a_check_imports_nothing_that_runs_an_agent():
    code = "import sys, goldgate.gate.check; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"asyncio", "aiohttp", "jmespath"} & {*loaded}


@pytest.mark.parametrize(
    ("host", "inside"),
    [
        ("127.0.0.1:8000", True),
        ("localhost", True),
        ("172.17.0.1:8000", True),
        ("agent:8000", True),
        ("172.20.3.4", False),
        ("staging.example", False),
    ],
)
def test_which_hosts_are_inside_the_job(monkeypatch, host, inside):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    agent = HttpAgent(url=f"http://{host}/")
    why = agent.why_not_serving(["a" * 40], None, True, Environment.read())
    assert (why is None) == inside
