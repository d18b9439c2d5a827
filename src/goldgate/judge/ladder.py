"""Grading an answer with two judges, the *ladder*.

A confident pass by the cheap judge is final. The strict judge decides everything else. Each
judgement is cached in the store, under a key for all that the judge was shown.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from goldgate.checks.grading import first_failure
from goldgate.config.settings import JudgeSettings
from goldgate.judge.model import VERDICT_SCHEMA, JudgeModel, NoVerdict, VerdictReply, reply_schema
from goldgate.judge.prompt import (
    RATING_PROMPT,
    FileSource,
    JudgePrompt,
    Question,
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


class _RatingReply(Struct):
    reason: str
    rating: Literal["1", "2", "3", "4", "5", 1, 2, 3, 4, 5]  # not every provider keeps to a schema


_Reply = VerdictReply | _RatingReply


class Judge:
    """Grades and rates answers against the criteria of a case."""

    def __init__(
        self, settings: JudgeSettings, tree: FileSource, models: Models, store: Store
    ) -> None:
        self._settings, self._store = settings, store
        self._models = models.for_judge(settings)
        self._prompt = JudgePrompt(tree, settings.prompt)
        # The user's own prompt says what passes, so it has no part in a rating.
        self._rating_prompt = JudgePrompt(tree, None, RATING_PROMPT)
        identities = map(settings.identity, (settings.cheap, settings.strict))
        self.key = digest(*identities, self._prompt.key)

        self.strict = JudgeModel(settings.strict, "strict judge", self._models, settings.timeout)
        self.cheap = None  # if the settings name one model for both
        if settings.cheap != settings.strict:
            self.cheap = JudgeModel(settings.cheap, "cheap judge", self._models, settings.timeout)
        self.tiers = [tier for tier in (self.cheap, self.strict) if tier]

        self._in_flight: dict[str, asyncio.Event] = {}  # by cache key
        self._grading_slots = asyncio.Semaphore(AT_ONCE)

    def key_for(self, expectation: Expectation) -> str:
        """Return a key for the models and the prompts that grade and rate such a case."""
        return digest(self.key, self._rating_prompt.key) if expectation.rated else self.key

    def warm(self) -> None:
        """Start importing the judges' SDKs in the background."""
        self._models.warm(*(tier.model for tier in self.tiers))

    async def grade(
        self, stimulus: Stimulus, expectation: Expectation, answer: Answer, *, fresh: bool = False
    ) -> Grade:
        """Return a pass only if every criterion passes. Raises ServiceDown or BudgetSpent.

        With `fresh`, the cache is neither read nor written.
        """
        async with self._grading_slots:  # so that a long queue holds no rendered prompts
            asked = questions(stimulus, expectation, answer)
            grades = await each(lambda question: self._grade_question(question, fresh), asked)
        # One sure fail settles the answer, even if another criterion could not be judged.
        order = ("fail", "error", "pass")
        worst = min(grades, key=lambda grade: order.index(grade.status), default=Grade("pass"))
        judgements = tuple(judgement for grade in grades for judgement in grade.judgements)
        return replace(worst, judgements=judgements)

    async def rate(
        self, stimulus: Stimulus, expectation: Expectation, answer: Answer
    ) -> tuple[Judgement, ...]:
        """Return a rating for each of `expectation.rated`, by the cheap judge if it gives one.

        Raises NoVerdict, ServiceDown or BudgetSpent.
        """

        async def rating(question: Question) -> Judgement:
            cheap = await self._ask_cheap(question, fresh=False)
            return cheap[0] if cheap else await self.ask(self.strict, question)

        async with self._grading_slots:
            return tuple(await each(rating, rating_questions(stimulus, expectation, answer)))

    async def _grade_question(self, question: Question, fresh: bool) -> Grade:
        if ungradable := question.missing_sources:
            return ungradable
        judgements = await self._ask_cheap(question, fresh)
        if not (judgements and is_final(judgements[0])):
            try:
                judgements += (await self.ask(self.strict, question, fresh=fresh),)
            except NoVerdict as error:
                grade = Grade("error", f"judge: {error}", self.strict.model, judgements)
                return replace(grade, check=question.check, turn=question.turn)
        last = judgements[-1]
        grade = Grade("pass", f"judge: {last.reason}", last.model, judgements)
        if last.passed:
            return grade
        return replace(grade, status="fail", check=question.check, turn=question.turn)

    async def ask(self, tier: JudgeModel, question: Question, *, fresh: bool = False) -> Judgement:
        """Return one model's judgement, from the cache unless `fresh`. Raises NoVerdict."""
        if fresh:
            return await self._ask_uncached(tier, question)
        key = self._cache_key(tier, question)
        while key in self._in_flight:
            await self._in_flight[key].wait()
        if known := self._store.judgement(key):
            return known
        self._in_flight[key] = asyncio.Event()
        try:
            judgement = await self._ask_uncached(tier, question)
            self._store.remember(judgement)
            return judgement
        finally:
            self._in_flight.pop(key).set()

    async def prefetch(
        self,
        items: Sequence[tuple[Stimulus, Expectation, Answer]],
        batches: Sequence[str],
        on_submitted: Callable[[str], None],
    ) -> None:
        """Fill the cache through the Batch API, starting with the `batches` of an earlier run.

        `grade` later asks directly for the entries that failed, expired or could not be read.
        """
        tiers = [tier for tier in self.tiers if batch_api.has_batches(tier.model)]
        asked = [one for item in items for one in _questions_to_prefetch(*item)]
        wanted = {self._cache_key(tier, one): (tier, one) for tier in tiers for one in asked}
        billed: set[str] = set()  # keys that an earlier run's batch has answered
        deadline = time.monotonic() + self._settings.batch_timeout
        for batch in list(batches) if wanted else []:
            for tier in tiers:  # each may have a key of its own, which sees only its own batches
                if replied := await self._cache_batch(tier, batch, wanted, deadline):
                    billed |= replied
                    break
        if self.cheap and self.cheap not in tiers:  # it decides what the strict one is asked
            await each(lambda question: self._ask_cheap(question, fresh=False), asked)
        for tier in tiers:
            requests = {
                key: self.request(tier, question)
                for key, (its_tier, question) in wanted.items()
                if its_tier is tier and key not in billed and self._needs_asking(tier, question)
            }
            if requests:
                sent = await batch_api.submit(self._models, tier.model, requests, on_submitted)
                for batch in sent:
                    await self._cache_batch(tier, batch, wanted, deadline)

    def request(self, tier: JudgeModel, question: Question) -> Request:
        prompt = self._prompt_of(question)
        schema = _RATING_SCHEMA if question.is_rating else VERDICT_SCHEMA
        return tier.request(prompt.system, prompt.message(question), schema, prompt.shared)

    def _prompt_of(self, question: Question) -> JudgePrompt:
        return self._rating_prompt if question.is_rating else self._prompt

    async def _ask_cheap(self, question: Question, fresh: bool) -> tuple[Judgement, ...]:
        """Return the cheap judge's judgement, or an empty tuple if the strict one must stand in."""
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

    async def _ask_uncached(self, tier: JudgeModel, question: Question) -> Judgement:
        verdict = await tier.ask(self.request(tier, question), _reply_type(question))
        return self._judgement(tier, question, verdict)

    async def _cache_batch(
        self,
        owner: JudgeModel,
        batch: str,
        wanted: dict[str, tuple[JudgeModel, Question]],
        deadline: float,
    ) -> set[str]:
        """Wait for a batch, and cache its judgements. Return the keys of all its replies."""
        replies = await batch_api.collect(
            self._models, owner.model, batch, deadline - time.monotonic()
        )
        for key, reply in replies.items():
            if key in wanted and not self._store.judgement(key):
                tier, question = wanted[key]
                tokens = TokenCount(
                    reply.usage or Usage(), is_estimate=not reply.usage, tier="batch"
                )
                self._models.ledger.record(tier.stage, tier.model, tokens)
                with suppress(NoVerdict):
                    parsed = tier.read(reply, _reply_type(question))
                    self._store.remember(self._judgement(tier, question, parsed))
        return set(replies)

    def _needs_asking(self, tier: JudgeModel, question: Question) -> bool:
        """Return whether `grade` would ask this tier, and not find the answer in the cache."""
        if tier is self.strict and self.cheap:
            first = self._store.judgement(self._cache_key(self.cheap, question))
            if first is None or is_final(first):
                return False
        return self._store.judgement(self._cache_key(tier, question)) is None

    def _judgement(self, tier: JudgeModel, question: Question, parsed: _Reply) -> Judgement:
        key = self._cache_key(tier, question)
        if isinstance(parsed, _RatingReply):
            rating = (int(parsed.rating) - 1) / 4
            return Judgement(
                key, question.criterion, tier.model, False, False, parsed.reason, rating
            )
        passed, confident = parsed.verdict == "pass", parsed.confidence == "high"
        return Judgement(key, question.criterion, tier.model, passed, confident, parsed.reason)

    def _cache_key(self, tier: JudgeModel, question: Question) -> str:
        model = self._settings.identity(tier.model)
        return digest(question.key, model, tier.effort, self._prompt_of(question).key)


def is_final(cheap: Judgement) -> bool:
    """Return whether the cheap judge's judgement stands without asking the strict one."""
    return cheap.rating is not None or (cheap.passed and cheap.confident)


def self_judging_note(settings: JudgeSettings, agent_model: str | None) -> str | None:
    """Return a warning if a judge is the model whose answers it grades, or else None."""
    for tier, model in (("cheap", settings.cheap), ("strict", settings.strict)):
        if agent_model and names.identity(model) == names.identity(agent_model):
            return (
                f"The {tier} judge `{model}` is the agent's own model, and may favour its own "
                "answers. Choose another, or measure it: `goldgate judge probe --against MODEL`."
            )
    return None


def repeated_verdicts(trials: Sequence[Trial], status: Status, seen: Iterable[Trial]) -> list[int]:
    """Return the indexes of the trials with this status that reuse an earlier trial's judgement.

    Equal answers share one cached judgement, which is only one piece of evidence. The trials in
    `seen` count as earlier ones.
    """
    keys = {each.key for trial in seen for each in trial.judgements}
    found = []
    for index, trial in enumerate(trials):
        own = {each.key for each in trial.judgements}
        if own & keys and trial.grade and trial.grade.status == status and trial.answer.whole:
            found.append(index)
        keys |= own
    return found


def _reply_type(question: Question) -> type[_Reply]:
    return _RatingReply if question.is_rating else VerdictReply


def _questions_to_prefetch(
    stimulus: Stimulus, expectation: Expectation, answer: Answer
) -> list[Question]:
    asked = rating_questions(stimulus, expectation, answer)
    # An answer that fails a check is still rated, but needs no verdict.
    if not (asked and first_failure(expectation, answer)):
        asked = questions(stimulus, expectation, answer) + asked
    return [question for question in asked if not question.missing_sources]
