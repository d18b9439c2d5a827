"""What a command that asks agents has open: the store, the models, the budget and the agents."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeVar

from goldgate.agents.mcp import list_tools
from goldgate.agents.runner import Resources, Runner
from goldgate.agents.simulated_user import UserModel
from goldgate.agents.workplace import Workplaces
from goldgate.changes.surface import Surface
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.judge.ladder import Judge
from goldgate.llm.endpoint import Models, for_agents
from goldgate.llm.ledger import Ledger, billed_for
from goldgate.records.answers import Answer
from goldgate.records.digest import digest
from goldgate.records.errors import BudgetSpent, ServiceDown
from goldgate.records.report import Problem, Saved, stopped_by
from goldgate.records.secrets import Redactor
from goldgate.records.trials import Role, Run, Tools, Trial
from goldgate.sampling.grader import Grader
from goldgate.sampling.job import Job, Progress, Totals
from goldgate.sampling.stored_runs import Results, footprint_of, stamp
from goldgate.store.runs import Saver
from goldgate.suite.revision import Revision
from goldgate.together import together

T = TypeVar("T")

PUBLISH_SECONDS = 20.0


@dataclass
class Meter:
    show: Progress | None
    done: int = 0
    total: int = 0

    def tick(self, *, done: int = 0, total: int = 0, label: str = "trials") -> None:
        self.done, self.total = self.done + done, self.total + total
        if self.show:
            self.show(label, self.done, self.total)


class Session:
    def __init__(
        self, job: Job, rules: Revision, results: Results, cases: int, *, withholds: bool = False
    ) -> None:
        """`rules` is the revision whose judge, budget and store settings apply.

        With `withholds`, no answer is published even if those settings allow it.
        """
        self.job, self.rules, self.results = job, rules, results
        gate = rules.settings.gate
        self.ledger = Ledger(gate.max_cost_usd, gate.call_budget(cases), rules.settings.prices)
        self.models = Models(self.ledger, job.environment, job.concurrency)
        given = for_agents(job.environment, rules.settings)
        self.workplaces = Workplaces(job.repo, job.on_disk, given, self.models)
        user = UserModel(self.models, rules.settings.judge)
        answers = rules.settings.store.publish_answers and not withholds
        self.saver = Saver(results.store, results.remote if job.publish else None, answers)
        self._resources = Resources(
            self.workplaces,
            self.models,
            user,
            job.concurrency,
            results.store.recordings,
            not answers,
        )
        self.grader = Grader(lambda: self.judge_of(rules))
        self.meter = Meter(job.progress)
        self._saved = Saved()
        self._surfaces: dict[str, Surface] = {}  # by run
        self._runners: list[Runner] = []
        self._shared: dict[str, Runner] = {}
        self._kept: list[Callable[[], Run | None]] = []

    def carry_out(self, works: Iterable[Callable[[], Awaitable[T]]]) -> tuple[list[T], Totals]:
        """Runs the works side by side. However they end, what was paid for is stored.

        An outage or a spent budget ends only the work that meets it, which then gives no value.
        """
        started, values, problems = time.monotonic(), list[T](), list[Problem]()
        try:
            # Filled, not returned: as it ends, `asyncio.run` takes the repr of what it returns.
            asyncio.run(self._carry_out(works, values, problems))
        finally:
            runs = self._news()
            try:
                self.saver.save(runs)
            except KeyboardInterrupt:  # a cancelled job still has some seconds
                self.saver.save(runs)
                raise
        self.saver.tidy(self.job.in_use)
        return values, Totals(
            [*(stopped_by(down) if (down := self.grader.judge_down) else ()), *problems],
            [*self.results.notes, *self.saver.notes],
            self.ledger.spending(),
            self._saved,
            time.monotonic() - started,
            self.saver.is_published,
        )

    def carry_out_suites(
        self, suites: Iterable[str], work: Callable[[str], Awaitable[T]]
    ) -> tuple[list[T], Totals]:
        """`carry_out`, with the work for each of these suites in its agent's turn."""
        settings = self.rules.settings.suites
        return self.carry_out(self.in_turn(settings[s].agent, partial(work, s)) for s in suites)

    def in_turn(self, agent: Agent, work: Callable[[], Awaitable[T]]) -> Callable[[], Awaitable[T]]:
        """A suite's work, so that what it uses in the work tree is credited to its agent alone."""

        async def taking_turns() -> T:
            async with self.workplaces.turn(agent):
                return await work()

        return taking_turns

    def judge_of(self, revision: Revision) -> Judge:
        return Judge(revision.settings.judge, revision.tree, self.models, self.results.store)

    def runner(self, tree: Tree, agent: Agent) -> Runner:
        """One for each revision and agent, so that suites which share an agent share its limits."""
        key = digest(tree.id, agent)
        if key not in self._shared:
            self._shared[key] = self.new_runner(tree, agent)
        return self._shared[key]

    def new_runner(self, tree: Tree, agent: Agent) -> Runner:
        """One of the caller's own, which it may close before the session does."""
        runner = Runner(tree, agent, self._resources)
        self._runners.append(runner)
        return runner

    async def tools_of(self, surface: Surface) -> Tools:
        """What its MCP servers list, masked as a stored run's are, so that the two can be equal."""
        if not (servers := surface.suite.mcp):
            return {}
        launcher = await self.workplaces.prepare(surface.tree, surface.suite.agent)
        tools = {name: await list_tools(name, server, launcher) for name, server in servers.items()}
        return Redactor().record(tools)

    def vetter(self, surface: Surface) -> Callable[[Answer], None]:
        """A function that raises ServiceDown for an answer that may be of another revision."""
        job, tree = self.job, surface.tree
        # A preview deployment is of the pull request's head, which is the test merge's parent 2.
        commits = [tree.sha, *(job.repo.parents(tree.sha)[1:2] if job.pull_request else [])]
        agent, on_disk = surface.suite.agent, tree.id == job.on_disk.id

        @cache
        def why_not(revision: str | None) -> str | None:
            return agent.why_not_serving(commits, revision, on_disk, job.environment)

        def vet(answer: Answer) -> None:
            if why := why_not(answer.revision):
                raise ServiceDown(why)

        return vet

    def new_run(self, surface: Surface, role: Role, tools: Tools) -> Run:
        number, tree = None if role == "baseline" else self.job.pull_request, surface.tree
        run = Run(surface.name, tree.sha, "", role, number, self.job.part)
        run.mcp_tools, run.dirty, run.branch = tools, tree.dirty, self.job.branch
        run.suite_size = len(self.rules.active(surface.name))
        stamp(run, surface, None)  # all that can be said of it, should the process be killed
        self._surfaces[run.id] = surface
        return run

    def seal(self, run: Run, tree: Tree, earlier: Sequence[Run]) -> Surface:
        """Ties a run to what its answers depended on. `tree` is where it asked for fresh ones."""
        surface = self._surfaces[run.id]
        seen = footprint_of(run, self.workplaces.footprint(tree, surface.suite.agent), earlier)
        stamp(run, surface, seen)
        return surface.under(seen)

    def keep(self, news: Callable[[], Run | None]) -> None:
        """`news` is called now and then, and at the end, and the run that it gives is stored."""
        self._kept.append(news)

    def expect_as_in(self, trials: Sequence[Trial]) -> None:
        """What stored trials cost lets the budget admit many at once from the start."""
        if trials:
            dearest = max((trial.answer for trial in trials), key=billed_for)
            self.ledger.expect(billed_for(dearest), relayed=bool(dearest.agent_calls))

    def note_replay(self, answer: Answer) -> None:
        if calls := [call for call in answer.model_calls or () if call.replayed]:
            cost = sum(call.cost_usd or 0.0 for call in calls)
            self._saved = Saved(self._saved.calls + len(calls), self._saved.cost_usd + cost)

    def _news(self) -> list[Run]:
        return [run for news in self._kept if (run := news())]

    async def _keep_publishing(self) -> None:
        """So that a job which is killed loses little of what it has paid for."""
        while self.job.publish:
            await asyncio.sleep(PUBLISH_SECONDS)
            await asyncio.to_thread(self.saver.checkpoint(self._news()))

    async def _carry_out(
        self, works: Iterable[Callable[[], Awaitable[T]]], values: list[T], problems: list[Problem]
    ) -> None:
        async def attempt(work: Callable[[], Awaitable[T]]) -> list[T]:
            try:
                return [await work()]
            except (ServiceDown, BudgetSpent) as error:
                problems.extend(stopped_by(error))
                return []

        async with self.models:
            publishing = asyncio.create_task(self._keep_publishing())
            try:
                values += [value for own in await together(map(attempt, works)) for value in own]
            finally:
                publishing.cancel()
                await self.workplaces.close()
                await asyncio.gather(*(runner.close() for runner in self._runners))


@contextmanager
def open_session(job: Job, revision: Revision, trials: int = 1) -> Iterator[Session]:
    """For a command that looks at one revision, which sets its own rules."""
    cases = sum(len(revision.active(suite)) for suite in revision.cases)
    with Results(job) as results:
        yield Session(job, revision, results, cases * trials)
