"""Agents take turns in the work tree, and each has a footprint of its own."""

import asyncio
import sys

import pytest

from goldgate.agents.kinds import CommandAgent
from goldgate.agents.workplace import Workplaces
from goldgate.config.environment import Environment
from goldgate.git.repository import Repository
from goldgate.llm.endpoint import Models
from goldgate.llm.ledger import Ledger

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux is observed")

A, B = CommandAgent(command="cat a"), CommandAgent(command="cat b")
SET_UP = [CommandAgent(command=f"cat {name}", setup="cat shared") for name in "ab"]


@pytest.fixture
def places(project):
    project.write({".gitignore": ".env\n", ".env": "DAYS=30\n"})
    project.commit(dict.fromkeys(("a", "b", "shared"), "old"))
    project.commit({"b": "new"})
    with Repository(project.root) as repo:
        models = Models(Ledger(10, 0), Environment.read())
        yield Workplaces(repo, repo.tree("HEAD"), models.environment, models)


async def ask(places, agent, tree=None):
    await (await places.prepare(tree or places.on_disk, agent)).run(agent.command)


async def suite(places, agent, work=None):
    async with places.turn(agent):
        await (work or ask(places, agent))


def side_by_side(*works):
    async def run():
        async with asyncio.timeout(30):
            await asyncio.gather(*works)

    asyncio.run(run())


def opened(places, *agents):
    return [places.footprint(places.on_disk, agent).opened for agent in agents]


def test_each_agent_has_its_own_files_however_often_that_is_asked(places):
    side_by_side(suite(places, A), suite(places, B), suite(places, A))
    assert opened(places, A, B, A, B) == [("a",), ("b",)] * 2


def test_a_shared_setup_counts_for_each_agent_that_has_it(places):
    side_by_side(*(suite(places, agent) for agent in (*SET_UP, A)))
    assert opened(places, *SET_UP, A) == [("a", "shared"), ("b", "shared"), ("a",)]


def test_what_is_used_outside_any_turn_counts_for_all(places):
    async def work():
        await suite(places, A)
        await ask(places, B)

    side_by_side(work())
    assert opened(places, A, B) == [("a", "b")] * 2


def test_a_suite_that_starts_nothing_in_the_work_tree_waits_for_no_turn(places):
    asked, ended = asyncio.Event(), asyncio.Event()

    async def holds_the_turn():
        await ask(places, A)
        asked.set()
        await ended.wait()

    async def asks_only_the_base():
        await asked.wait()
        await suite(places, B, ask(places, B, places.repo.tree("HEAD~")))
        ended.set()

    side_by_side(suite(places, A, holds_the_turn()), asks_only_the_base())
    assert opened(places, A) == [("a",)]


def test_a_suite_that_stands_aside_lets_another_run_and_then_goes_on(places):
    aside, ended = asyncio.Event(), asyncio.Event()

    async def waits_long():
        launcher = await places.prepare(places.on_disk, A)
        async with places.without_turn():
            aside.set()
            await ended.wait()
        await launcher.run(A.command)

    async def meanwhile():
        await aside.wait()
        await ask(places, B)
        ended.set()

    side_by_side(suite(places, A, waits_long()), suite(places, B, meanwhile()))
    assert opened(places, A, B) == [("a",), ("b",)]


@pytest.mark.parametrize("is_late", [False, True])
def test_work_before_setup_may_need_a_turn_itself(places, is_late):
    """If late, it is announced when the agent with a `setup` is already in the queue."""
    order, announced = [], asyncio.Event()

    async def holds_the_turn():
        await ask(places, A)
        await announced.wait()

    async def goes_first():
        announced.set()
        await ask(places, B)
        order.append("first")

    async def announces():
        await asyncio.sleep(0.05 if is_late else 0)
        await places.before_setup(places.on_disk, goes_first())

    async def sets_up():
        await asyncio.sleep(0.01)
        await ask(places, SET_UP[0])
        order.append("setup")

    works = ((A, holds_the_turn()), (B, announces()), (SET_UP[0], sets_up()))
    side_by_side(*(suite(places, agent, work) for agent, work in works))
    assert order == ["first", "setup"]


@pytest.mark.parametrize("revision", ["HEAD", "HEAD~"])
def test_work_is_not_first_once_a_setup_has_begun_in_the_work_tree_or_elsewhere(places, revision):
    tree, was_first = places.repo.tree(revision), []

    async def work():
        for _ in range(2):
            was_first.append(await places.before_setup(tree, asyncio.sleep(0)))
            await ask(places, SET_UP[0], tree)

    side_by_side(suite(places, SET_UP[0], work()))
    assert was_first == [True, False]


def test_the_base_has_a_dotenv_of_its_own(places, project):
    async def work():
        await ask(places, A)
        base = CommandAgent(command="grep DAYS=30 .env && echo DAYS=14 >.env")
        await ask(places, base, places.repo.tree("HEAD~"))

    side_by_side(suite(places, A, work()))
    assert places.footprint(places.on_disk, A).untracked == {}
    assert (project.root / ".env").read_text() == "DAYS=30\n"
