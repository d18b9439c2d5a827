"""What every command that asks agents has open: the store, the models, the budget, the agents."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence

from goldgate.agents.runner import Runner
from goldgate.agents.serving import why_not_serving
from goldgate.agents.workplace import Workplaces
from goldgate.changes.surface import Surface
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.judge.ladder import Judge, self_judging_note
from goldgate.llm.ledger import Ledger
from goldgate.llm.models import Models
from goldgate.records.answers import Answer
from goldgate.records.cases import Case
from goldgate.records.digest import digest
from goldgate.records.errors import BudgetSpent, ServiceDown
from goldgate.records.report import Report
from goldgate.records.trials import Role, Run
from goldgate.sampling.grader import Grader
from goldgate.sampling.job import Job
from goldgate.sampling.stored_runs import Results, Tools
from goldgate.suite.revision import Revision
from goldgate.together import together


class Session:
    def __init__(self, job: Job, rules: Revision, report: Report, cases: int) -> None:
        """`rules` is the revision whose judge, budget and store settings apply."""
        self.job, self.rules, self.report = job, rules, report
        gate = rules.settings.gate
        self.ledger = Ledger(gate.max_cost_usd, gate.call_budget(cases))
        self.models = Models(self.ledger, job.environment, job.concurrency)
        self.results = Results(job, report.notes)
        self.workplaces = Workplaces(job.repo, job.on_disk, job.environment)
        self.grader = Grader(lambda: self.judge_of(rules))
        self.published = True
        self._runners: list[Runner] = []
        self._shared: dict[str, Runner] = {}
        self._kept: list[Callable[[], Run | None]] = []
        self._done = self._total = 0

    def carry_out(self, works: Iterable[Callable[[], Awaitable[None]]]) -> None:
        """Runs the works side by side. However they end, what was paid for is stored.

        An outage or a spent budget ends only the work that meets it, as a problem in the report.
        """
        started = time.monotonic()
        with self.results:
            try:
                asyncio.run(self._carry_out(works))
            finally:
                self.save([run for news in self._kept if (run := news())])
        if self.grader.judge_down:
            self.report.problems.insert(0, self.grader.judge_down)
        self.report.problems[:] = dict.fromkeys(self.report.problems)
        self.report.notes[:] = dict.fromkeys(self.report.notes)
        self.report.spending = self.ledger.spending()
        self.report.seconds += time.monotonic() - started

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
        runner = Runner(
            tree, agent, self.workplaces, self.models, self.ledger, self.job.concurrency
        )
        self._runners.append(runner)
        return runner

    def new_run(self, surface: Surface, role: Role, tools: Tools) -> Run:
        number = None if role == "baseline" else self.job.pull_request
        sha, part = surface.tree.sha, self.job.part
        return Run(surface.name, sha, surface.fingerprint, role, number, part, mcp_tools=tools)

    def keep(self, news: Callable[[], Run | None]) -> None:
        """`news` is called at the end, and the run that it gives is stored."""
        self._kept.append(news)

    def save(self, runs: Sequence[Run]) -> None:
        answers = self.rules.settings.store.publish_answers
        self.published = self.results.save(runs, publish_answers=answers)

    def vet(self, surface: Surface) -> Callable[[Answer], None]:
        """Refuses answers that may not have come from this revision."""
        tree = surface.tree
        # A preview deployment is of the pull request's head, which is the test merge's parent 2.
        merged = self.job.repo.parents(tree.sha)[1:2] if self.job.pull_request else []
        verdicts: dict[str | None, str | None] = {}

        def vet(answer: Answer) -> None:
            if answer.revision not in verdicts:
                on_disk = tree.id == self.job.on_disk.id
                verdicts[answer.revision] = why_not_serving(
                    surface.suite.agent,
                    answer.revision,
                    [tree.sha, *merged],
                    on_disk,
                    self.job.environment,
                )
            if why := verdicts[answer.revision]:
                raise ServiceDown(why)

        return vet

    def note_model(self, model: str | None, cases: Iterable[Case]) -> None:
        if model and model not in self.report.models:
            self.report.models.append(model)
        judged = any(case.expectation.criteria for case in cases)
        if judged and (note := self_judging_note(self.rules.settings.judge, model)):
            self.report.notes.append(note)

    def tick(self, *, done: int = 0, total: int = 0, label: str = "trials") -> None:
        self._done, self._total = self._done + done, self._total + total
        if self.job.progress:
            self.job.progress(label, self._done, self._total)

    async def _carry_out(self, works: Iterable[Callable[[], Awaitable[None]]]) -> None:
        async def attempt(work: Callable[[], Awaitable[None]]) -> None:
            try:
                await work()
            except (ServiceDown, BudgetSpent) as error:
                self.report.problems.append(str(error))

        async with self.models:
            try:
                await together(map(attempt, works))
            finally:
                await self.workplaces.once.cancel()
                await asyncio.gather(*(runner.close() for runner in self._runners))
