"""Running a judge against the stand-in, with a real store."""

import asyncio

from goldgate.config.environment import Environment
from goldgate.config.settings import JudgeSettings
from goldgate.judge.ladder import Judge
from goldgate.llm.endpoint import Models
from goldgate.llm.ledger import Ledger
from goldgate.records.answers import Answer
from goldgate.records.cases import Expectation, Stimulus
from goldgate.records.trials import Run, Trial
from goldgate.store.database import Store
from goldgate.suite.case_record import read_case
from goldgate.together import each

CHEAP, STRICT = JudgeSettings().cheap, JudgeSettings().strict


def item(output="Your refund is on its way.", rubric='Mentions the "refund".', **expected):
    rubric = (rubric,) if isinstance(rubric, str) else rubric
    return Stimulus("Where is my money?"), Expectation(rubric=rubric, **expected), Answer(output)


def items(count):
    return [item(f"refund number {number}") for number in range(count)]


class Bench:
    """Each call is one invocation of goldgate; the store lasts from one to the next."""

    def __init__(self, project, *, budget=10.0, concurrency=None, files=None, **settings):
        project.write(files or {})
        self.root, self.settings = project.root, JudgeSettings(**settings)
        self.budget, self.concurrency = budget, concurrency

    def read(self, path):
        return (self.root / path).read_bytes() if (self.root / path).exists() else None

    def run(self, work):
        async def invocation():
            async with Models(self.ledger, Environment.read(), self.concurrency) as models:
                judge = Judge(self.settings, self, models, store)
                return await asyncio.wait_for(work(judge), 120)

        self.ledger = Ledger(self.budget, 0)
        with Store(self.root) as store:
            return asyncio.run(invocation())

    def grade(self, given=None):
        return self.grade_all([given or item()])[0]

    def grade_all(self, given):
        return self.run(lambda judge: each(lambda one: judge.grade(*one), given))

    @property
    def cost(self):
        return sum(row.cost_usd for row in self.ledger.spending())


def case(name, rubric='Says "refund".', **more):
    return {"id": name, "input": f"About {name}?", "rubric": rubric, **more}


def label(name, output, verdict, expectation='Says "refund".'):
    return {"id": name, "output": output, "expectation": expectation, "label": verdict}


def store_run(project, answered, model=None, **details):
    """Writes the cases, and stores a run that gave these answers: (case, output) pairs."""
    records = {record["id"]: record for record, _ in answered}
    bench = Bench(project, files={"evals/cases.jsonl": list(records.values())})
    if not (project.root / ".goldgate").exists():
        project.commit()
    cases = [read_case(record) for record, _ in answered]
    answers = [Answer(output, model=model) for _, output in answered]
    pairs = list(zip(cases, answers, strict=True))
    grades = bench.grade_all([(one.stimulus, one.expectation, answer) for one, answer in pairs])
    trials = [
        Trial(one.id, one.stimulus.key, answer, grade=grade)
        for (one, answer), grade in zip(pairs, grades, strict=True)
    ]
    run = Run("default", "0" * 40, "print", "baseline", complete=True, trials=trials, **details)
    with Store(project.root) as store:
        store.save(run)
    return run
