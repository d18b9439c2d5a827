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
from goldgate.sampling.stored_runs import StoredRuns, with_fingerprint
from goldgate.store.runs import Saver
from goldgate.suite.revision import Revision
from goldgate.together import together

T = TypeVar("T")

PUBLISH_SECONDS = 20.0


@dataclass
class Meter:
    """Counts trials for the progress line."""

    show: Progress | None
    done: int = 0
    total: int = 0
    setups: int = 0  # that are running

    def tick(self, *, done: int = 0, total: int = 0, label: str = "trials") -> None:
        self.done, self.total = self.done + done, self.total + total
        if self.show:
            self.show("running setup" if self.setups else label, self.done, self.total)

    def count_setups(self, change: int) -> None:
        self.setups += change
        self.tick()


class Session:
    """What the suites of one command share."""

    def __init__(
        self,
        job: Job,
        rules: Revision,
        stored_runs: StoredRuns,
        cases: int,
        *,
        withholds_answers: bool = False,
    ) -> None:
        """`rules` is the revision whose judge, budget and store settings apply.

        `cases` sizes the budget of calls. With `withholds_answers`, no answer is published even if
        those settings allow it.
        """
        self.job, self.rules, self.stored_runs = job, rules, stored_runs
        gate = rules.settings.gate
        self.ledger = Ledger(gate.max_cost_usd, gate.call_budget(cases), rules.settings.prices)
        self.models = Models(self.ledger, job.environment, job.concurrency)
        given = for_agents(job.environment, rules.settings)
        self.meter = Meter(job.progress)
        self.workplaces = Workplaces(
            job.repo, job.on_disk, given, self.models, self.meter.count_setups
        )
        user = UserModel(self.models, rules.settings.judge)
        answers = rules.settings.store.publish_answers and not withholds_answers
        self.saver = Saver(stored_runs.store, stored_runs.remote if job.publish else None, answers)
        self._resources = Resources(
            self.workplaces,
            self.models,
            user,
            job.concurrency,
            stored_runs.store.recordings,
            not answers,
        )
        self.grader = Grader(lambda: self.judge_of(rules))
        self._saved = Saved()
        self._ignored = tuple(stored_runs.ignored.values())  # read before any agent starts
        self._runners: list[Runner] = []
        self._shared: dict[str, Runner] = {}
        self._run_sources: list[Callable[[], Run | None]] = []

    def run_all(self, works: Iterable[Callable[[], Awaitable[T]]]) -> tuple[list[T], Totals]:
        """Run the works side by side, and return their values and the totals.

        However they end, what was paid for is stored. An outage or a spent budget ends only the
        work that meets it, which then gives no value.
        """
        started, values, problems = time.monotonic(), list[T](), list[Problem]()
        try:
            # Filled, not returned: as it ends, `asyncio.run` takes the repr of what it returns.
            asyncio.run(self._run_all(works, values, problems))
        finally:
            runs = self._runs_to_save()
            try:
                self.saver.save(runs)
            except KeyboardInterrupt:  # a cancelled job still has some seconds
                self.saver.save(runs)
                raise
        self.saver.tidy(self.job.in_use)
        return values, Totals(
            [*(stopped_by(down) if (down := self.grader.judge_down) else ()), *problems],
            [*self.stored_runs.notes, *self.saver.notes],
            self.ledger.spending(),
            self._saved,
            time.monotonic() - started,
            self.saver.is_published,
        )

    def run_suites(
        self, suites: Iterable[str], work: Callable[[str], Awaitable[T]]
    ) -> tuple[list[T], Totals]:
        """Do `run_all` with the work for each of these suites."""
        settings = self.rules.settings.suites
        return self.run_all(self.in_turn(settings[s].agent, partial(work, s)) for s in suites)

    def in_turn(self, agent: Agent, work: Callable[[], Awaitable[T]]) -> Callable[[], Awaitable[T]]:
        """Return the work, made to wait until no other agent is using the work tree.

        The files that are opened there can then be credited to this agent.
        """

        async def taking_turns() -> T:
            async with self.workplaces.turn(agent):
                return await work()

        return taking_turns

    def judge_of(self, revision: Revision) -> Judge:
        return Judge(revision.settings.judge, revision.tree, self.models, self.stored_runs.store)

    def runner(self, tree: Tree, agent: Agent) -> Runner:
        """Return the one runner of a revision's agent, so that suites which share it share its
        limits.
        """
        key = digest(tree.id, agent)
        if key not in self._shared:
            self._shared[key] = self.new_runner(tree, agent)
        return self._shared[key]

    def new_runner(self, tree: Tree, agent: Agent) -> Runner:
        """Return a runner of the caller's own, which it may close before the session does."""
        runner = Runner(tree, agent, self._resources)
        self._runners.append(runner)
        return runner

    async def tools_of(self, surface: Surface) -> Tools:
        """Return what its MCP servers list, masked as in a stored run so that the two compare."""
        if not (servers := surface.suite.mcp):
            return {}
        launcher = await self.workplaces.prepare(surface.tree, surface.suite.agent)
        tools = {name: await list_tools(name, server, launcher) for name, server in servers.items()}
        return Redactor().record(tools)

    def revision_checker(self, surface: Surface) -> Callable[[Answer], None]:
        """Return a function that raises ServiceDown if an answer may be of another revision."""
        job, tree = self.job, surface.tree
        # A preview deployment is of the pull request's head, which is the test merge's parent 2.
        commits = [tree.sha, *(job.repo.parents(tree.sha)[1:2] if job.pull_request else [])]
        agent, on_disk = surface.suite.agent, tree.id == job.on_disk.id

        @cache
        def why_not(revision: str | None) -> str | None:
            return agent.why_not_serving(commits, revision, on_disk, job.environment)

        def check(answer: Answer) -> None:
            if why := why_not(answer.revision):
                raise ServiceDown(why)

        return check

    def new_run(self, surface: Surface, role: Role, tools: Tools) -> Run:
        """Return a run of this job that has no trials yet."""
        run = Run(
            surface.name,
            surface.tree.sha,
            "",
            role,
            pull_request=None if role == "baseline" else self.job.pull_request,
            shard=self.job.part,
            mcp_tools=tools,
            dirty=surface.tree.dirty,
            branch=self.job.branch,
            suite_size=len(self.rules.active(surface.name)),
            ignored=self._ignored,
        )
        # Should the process be killed, the run is known only to depend on every file.
        return with_fingerprint(run, surface, None)

    def save_from(self, source: Callable[[], Run | None]) -> None:
        """Store the run that `source` returns, now and then and when the session ends."""
        self._run_sources.append(source)

    def expect_costs_of(self, trials: Sequence[Trial]) -> None:
        """Tell the budget what stored trials cost, so that it can admit many at once from the
        start.
        """
        if trials:
            dearest = max((trial.answer for trial in trials), key=billed_for)
            self.ledger.expect(billed_for(dearest), relayed=bool(dearest.agent_calls))

    def count_replays(self, answer: Answer) -> None:
        """Add the answer's replayed calls to what the report says was saved."""
        if calls := [call for call in answer.model_calls or () if call.replayed]:
            cost = sum(call.cost_usd or 0.0 for call in calls)
            self._saved = Saved(self._saved.calls + len(calls), self._saved.cost_usd + cost)

    def _runs_to_save(self) -> list[Run]:
        return [run for source in self._run_sources if (run := source())]

    async def _keep_publishing(self) -> None:
        """Publish the runs so far every few seconds, so that a killed job loses little."""
        while self.job.publish:
            await asyncio.sleep(PUBLISH_SECONDS)
            await asyncio.to_thread(self.saver.checkpoint(self._runs_to_save()))

    async def _run_all(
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
    """Yield a session for a command that looks at one revision, which sets its own rules."""
    cases = sum(len(revision.active(suite)) for suite in revision.cases)
    with StoredRuns(job) as stored_runs:
        yield Session(job, revision, stored_runs, cases * trials)
