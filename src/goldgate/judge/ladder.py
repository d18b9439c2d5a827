"""The ladder: the cheap judge settles its confident passes, and the strict one all the rest."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from goldgate.checks.grading import first_failure
from goldgate.config.settings import JudgeSettings
from goldgate.judge.model import VERDICT_SCHEMA, JudgeModel, NoVerdict, StatedVerdict, reply_schema
from goldgate.judge.prompt import (
    RATING,
    JudgePrompt,
    Question,
    Readable,
    questions,
    rating_questions,
)
from goldgate.llm import batches as batch_api
from goldgate.llm import names
from goldgate.llm.endpoint import Models
from goldgate.llm.faults import Refused
from goldgate.llm.ledger import TokenCount
from goldgate.llm.messages import Request
from goldgate.records.answers import Answer, Usage
from goldgate.records.cases import Expectation, Stimulus
from goldgate.records.digest import digest
from goldgate.records.errors import ServiceDown
from goldgate.records.trials import Grade, Judgement, Status, Trial
from goldgate.store.database import Store
from goldgate.together import AT_ONCE, each

_RATING_SCHEMA = reply_schema(rating=["1", "2", "3", "4", "5"])


class StatedRating(Struct):
    reason: str
    rating: Literal["1", "2", "3", "4", "5", 1, 2, 3, 4, 5]  # not every provider keeps to a schema


Stated = StatedVerdict | StatedRating


class Judge:
    def __init__(
        self, settings: JudgeSettings, tree: Readable, models: Models, store: Store
    ) -> None:
        models, self._identity = models.for_judge(settings), settings.identity
        self._models, self._store, self._batch_timeout = models, store, settings.batch_timeout
        self._prompt = JudgePrompt(tree, settings.prompt)
        self.key = digest(*map(self._identity, (settings.cheap, settings.strict)), self._prompt.key)
        # The user's own prompt says what passes, so it has no part in a rating.
        self._rating_prompt = JudgePrompt(tree, None, RATING)
        self.strict = JudgeModel(settings.strict, "strict judge", models, settings.timeout)
        self.cheap = None
        if settings.cheap != settings.strict:
            self.cheap = JudgeModel(settings.cheap, "cheap judge", models, settings.timeout)
        self.rungs = [rung for rung in (self.cheap, self.strict) if rung]
        self._being_asked: dict[str, asyncio.Event] = {}
        self._in_hand = asyncio.Semaphore(AT_ONCE)

    def key_for(self, expectation: Expectation) -> str:
        """A key for the models and prompts that grade and rate a case."""
        return digest(self.key, self._rating_prompt.key) if expectation.rated else self.key

    def warm(self) -> None:
        self._models.warm(*(rung.model for rung in self.rungs))

    async def grade(
        self, stimulus: Stimulus, expectation: Expectation, answer: Answer, *, fresh: bool = False
    ) -> Grade:
        """Every criterion must pass. Raises ServiceDown or BudgetSpent."""
        async with self._in_hand:  # so that a long queue holds no rendered prompts
            asked = questions(stimulus, expectation, answer)
            grades = await each(lambda question: self._decide(question, fresh), asked)
        # One sure fail settles the answer, even if another criterion could not be judged.
        order = ("fail", "error", "pass")
        worst = min(grades, key=lambda grade: order.index(grade.status), default=Grade("pass"))
        judgements = tuple(judgement for grade in grades for judgement in grade.judgements)
        return replace(worst, judgements=judgements)

    async def rate(
        self, stimulus: Stimulus, expectation: Expectation, answer: Answer
    ) -> tuple[Judgement, ...]:
        """A rating for each of `expectation.rated`. Raises NoVerdict, ServiceDown, BudgetSpent."""

        async def rating(question: Question) -> Judgement:
            cheap = await self._ask_cheaply(question, fresh=False)
            return cheap[0] if cheap else await self.ask(self.strict, question)

        async with self._in_hand:
            return tuple(await each(rating, rating_questions(stimulus, expectation, answer)))

    async def _decide(self, question: Question, fresh: bool) -> Grade:
        if error := question.unanswerable:
            return error
        grade = await self._climb(question, fresh)
        passed = grade.status == "pass"
        return grade if passed else replace(grade, check=question.check, turn=question.turn)

    async def _climb(self, question: Question, fresh: bool) -> Grade:
        asked = await self._ask_cheaply(question, fresh)
        if not (asked and settles(asked[0])):
            try:
                asked += (await self.ask(self.strict, question, fresh=fresh),)
            except NoVerdict as error:
                return Grade("error", f"judge: {error}", self.strict.model, asked)
        last = asked[-1]
        return Grade("pass" if last.passed else "fail", f"judge: {last.reason}", last.model, asked)

    async def ask(self, rung: JudgeModel, question: Question, *, fresh: bool = False) -> Judgement:
        """One rung's judgement. A `fresh` one neither comes from the cache nor enters it."""
        if fresh:
            return await self._ask_anew(rung, question)
        key = self._key(rung, question)
        while key in self._being_asked:
            await self._being_asked[key].wait()
        if known := self._store.judgement(key):
            return known
        self._being_asked[key] = asyncio.Event()
        try:
            judgement = await self._ask_anew(rung, question)
            self._store.remember(judgement)
            return judgement
        finally:
            self._being_asked.pop(key).set()

    async def prefetch(
        self,
        items: Sequence[tuple[Stimulus, Expectation, Answer]],
        batches: Sequence[str],
        submitted: Callable[[str], None],
    ) -> None:
        """Fill the cache through the Batch API, starting with `batches` paid for earlier.

        `grade` asks directly for what is then missing: errored, expired or unreadable entries.
        """
        rungs = [rung for rung in self.rungs if batch_api.has_batches(rung.model)]
        asked = [one for item in items for one in _worth_asking(*item) if not one.unanswerable]
        wanted = {self._key(rung, one): (rung, one) for rung in rungs for one in asked}
        billed: set[str] = set()
        deadline = time.monotonic() + self._batch_timeout
        for batch in list(batches) if wanted else []:
            for rung in rungs:  # each may have a key of its own, which sees only its own batches
                if replied := await self._collect(rung, batch, wanted, deadline):
                    billed |= replied
                    break
        if self.cheap and self.cheap not in rungs:
            await each(lambda question: self._ask_cheaply(question, fresh=False), asked)
        for rung in rungs:
            requests = {
                key: self.request(rung, question)
                for key, (whose, question) in wanted.items()
                if whose is rung and key not in billed and self._is_due(rung, question)
            }
            if requests:
                for batch in await batch_api.submit(self._models, rung.model, requests, submitted):
                    await self._collect(rung, batch, wanted, deadline)

    def request(self, rung: JudgeModel, question: Question) -> Request:
        prompt = self._prompt_of(question)
        schema = _RATING_SCHEMA if question.is_rating else VERDICT_SCHEMA
        return rung.request(prompt.system, prompt.message(question), schema, prompt.shared)

    def _prompt_of(self, question: Question) -> JudgePrompt:
        return self._rating_prompt if question.is_rating else self._prompt

    async def _ask_cheaply(self, question: Question, fresh: bool) -> tuple[Judgement, ...]:
        """The cheap judgement, or none where the strict judge has to stand in."""
        try:
            return (await self.ask(self.cheap, question, fresh=fresh),) if self.cheap else ()
        except NoVerdict:
            return ()
        except Refused:
            raise
        except ServiceDown:
            # Do not sit through the same outage a second time.
            if not await (await self._models.endpoint(self.strict.model)).is_up():
                raise
            return ()

    async def _ask_anew(self, rung: JudgeModel, question: Question) -> Judgement:
        verdict = await rung.ask(self.request(rung, question), _reply_to(question))
        return self._judgement(rung, question, verdict)

    async def _collect(
        self,
        through: JudgeModel,
        batch: str,
        wanted: dict[str, tuple[JudgeModel, Question]],
        deadline: float,
    ) -> set[str]:
        """Cache a batch's verdicts. Returns the keys of all the replies in it."""
        replies = await batch_api.collect(
            self._models, through.model, batch, deadline - time.monotonic()
        )
        for key, reply in replies.items():
            if key in wanted and not self._store.judgement(key):
                rung, question = wanted[key]
                tokens = TokenCount(
                    reply.usage or Usage(), is_estimate=not reply.usage, tier="batch"
                )
                self._models.ledger.record(rung.stage, rung.model, tokens)
                with suppress(NoVerdict):
                    said = rung.read(reply, _reply_to(question))
                    self._store.remember(self._judgement(rung, question, said))
        return set(replies)

    def _is_due(self, rung: JudgeModel, question: Question) -> bool:
        if rung is self.strict and self.cheap:
            first = self._store.judgement(self._key(self.cheap, question))
            if first is None or settles(first):
                return False
        return self._store.judgement(self._key(rung, question)) is None

    def _judgement(self, rung: JudgeModel, question: Question, said: Stated) -> Judgement:
        key = self._key(rung, question)
        if isinstance(said, StatedRating):
            rating = (int(said.rating) - 1) / 4
            return Judgement(key, question.criterion, rung.model, False, False, said.reason, rating)
        passed, confident = said.verdict == "pass", said.confidence == "high"
        return Judgement(key, question.criterion, rung.model, passed, confident, said.reason)

    def _key(self, rung: JudgeModel, question: Question) -> str:
        model = self._identity(rung.model)
        return digest(question.key, model, rung.effort, self._prompt_of(question).key)


def _reply_to(question: Question) -> type[Stated]:
    return StatedRating if question.is_rating else StatedVerdict


def _worth_asking(stimulus: Stimulus, expectation: Expectation, answer: Answer) -> list[Question]:
    """An answer that fails a check is still rated, but needs no verdict."""
    ratings = rating_questions(stimulus, expectation, answer)
    if ratings and first_failure(expectation, answer):
        return ratings
    return [*questions(stimulus, expectation, answer), *ratings]


def settles(cheap: Judgement) -> bool:
    return cheap.rating is not None or (cheap.passed and cheap.confident)


def self_judging_note(settings: JudgeSettings, agent_model: str | None) -> str | None:
    """A warning if a judge is the model whose answers it grades."""
    for rung, model in (("cheap", settings.cheap), ("strict", settings.strict)):
        if agent_model and names.identity(model) == names.identity(agent_model):
            return (
                f"The {rung} judge `{model}` is the agent's own model, and may favour its own "
                "answers. Choose another, or measure it: `goldgate judge probe --against MODEL`."
            )
    return None


# Equal answers share one verdict of the judge, which is then only one piece of evidence.


def repeated_verdicts(trials: Sequence[Trial], status: Status, seen: Iterable[Trial]) -> list[int]:
    """The places of the trials with this status whose verdict an earlier one has, or one `seen`."""
    keys, found = {each.key for trial in seen for each in trial.judgements}, []
    for index, trial in enumerate(trials):
        own = {each.key for each in trial.judgements}
        if own & keys and trial.grade and trial.grade.status == status and trial.answer.whole:
            found.append(index)
        keys |= own
    return found
