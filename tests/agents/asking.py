"""Opening an agent in a project's work tree, and asking it directly."""

import asyncio
import contextlib
import shutil

import pytest
from msgspec.structs import replace

from goldgate.agents.instance import Instance
from goldgate.agents.processes import Crash
from goldgate.agents.request import AgentRequest
from goldgate.agents.workplace import Workplaces
from goldgate.config.environment import Environment
from goldgate.git.repository import Repository
from goldgate.llm.endpoint import Models
from goldgate.llm.ledger import Ledger
from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.relay.relay import Relay
from goldgate.suite.settings_file import parse_settings
from tests.toy import row

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")


@contextlib.asynccontextmanager
async def opened(project, agent, files=None):
    project.commit(files)
    environment = Environment.read()
    settings = parse_settings(f"[suites.s]\nagent = {{ {agent} }}".encode(), environment)
    with Repository(project.root) as repo:
        tree = repo.work_tree()
        models = Models(Ledger(10, 0), environment)
        workplaces = Workplaces(repo, tree, models.environment, models)
        agent = settings.suites["s"].agent
        relay = Relay(replace(agent, relay=False), tree, repo.root, models)
        instance = Instance(agent, agent.open, tree, workplaces, models, relay)
        try:
            yield instance
        finally:
            await instance.close()
            await workplaces.close()


def request_of(given):
    if isinstance(given, AgentRequest):
        return given
    return AgentRequest(given if isinstance(given, Stimulus) else Stimulus(given))


async def outcome(ask, given):
    """A crash as an answer with an error. Either has its log."""
    request = request_of(given)
    try:
        answer = await ask(request)
    except Crash as error:
        answer = Answer(error=str(error))
    return replace(answer, log=request.log.text())


def answers(project, agent, files, *requests, together=False):
    async def run():
        async with opened(project, agent, files) as instance:
            ask = await instance.open()
            if together:
                return await asyncio.gather(*(outcome(ask, each) for each in requests))
            return [await outcome(ask, each) for each in requests]

    return asyncio.run(run())


def answer(project, agent, files, request="hello"):
    return answers(project, agent, files, request)[0]


def turns(*said, session="one", context=None):
    """The requests of a conversation in which the agent always replied "ok"."""
    messages, memory = [], {}
    for each in said:
        messages = [*messages, {"role": "user", "content": each}]
        yield AgentRequest(
            Stimulus(messages=messages, context=context), session, True, memory=memory
        )
        messages = [*messages, {"role": "assistant", "content": "ok"}]


def reply_of(project, agent, files, case=None):
    """The agent's answer to one case, which is made to fail so that the report shows it."""
    case = {"id": "a", "must_include": "never said"} | (case or {"input": "hello"})
    settings = f"[suites.s]\nagent = {{ {agent} }}\n"
    project.commit(files | {"goldgate.toml": settings, "evals/cases.jsonl": [case]})
    return row(project.json("run"), "a")["head_answer"]
