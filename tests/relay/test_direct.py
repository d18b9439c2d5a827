"""The model calls that goldgate itself makes in a trial: a prompt agent's, a simulated user's."""

import asyncio
from types import SimpleNamespace

import pytest

from goldgate.config.environment import Environment
from goldgate.llm.endpoint import CallOptions, Models
from goldgate.llm.faults import Rejected
from goldgate.llm.ledger import Ledger
from goldgate.records.answers import Usage
from goldgate.records.errors import BudgetSpent
from goldgate.relay import direct
from goldgate.relay.made_up import MadeUpValues
from goldgate.relay.tape import NOT_RECORDED, Replies, Tape
from tests.standins.sampling_model import USAGE, refusal

MODEL = "claude-haiku-5-5"


def tape(replaying=None, **options):
    replies = Replies(each.call for each in replaying.exchanges) if replaying else Replies()
    return Tape(MadeUpValues(None, ()), replies=replies, **options)


def send(on, *questions, stage="agent", model=MODEL):
    """The text of each reply, and what was spent on them."""

    async def ask():
        async with Models(ledger, Environment.read()) as models:
            return [
                await direct.send(models, model, request, CallOptions(stage, 20), on)
                for request in requests
            ]

    ledger = Ledger(10.0, 100)
    requests = [{"max_tokens": 9, "messages": [{"role": "user", "content": q}]} for q in questions]
    texts = [reply.text for reply in asyncio.run(ask())]
    return SimpleNamespace(texts=texts, spending=ledger.spending())


@pytest.mark.parametrize(("stage", "asker"), [("agent", "agent"), ("simulated user", "user")])
def test_a_call_is_recorded_with_its_bill_and_replays_for_nothing(model, stage, asker):
    live = send(base := tape(), "Hello", stage=stage)
    [call] = (each.call for each in base.exchanges)
    assert (call.asker, call.model, call.usage) == (asker, MODEL, Usage(*USAGE))
    assert call.cost_usd == live.spending[0].cost_usd > 0 and 0 <= call.seconds < 60
    replay = send(head := tape(base), "Hello", stage=stage)
    assert (replay.texts, replay.spending, model.calls) == (live.texts, [], 1)
    assert head.exchanges[0].call.replayed == "exact"


@pytest.mark.parametrize("other", [{"model": "claude-sonnet-5-6"}, {"stage": "simulated user"}])
def test_a_reply_serves_no_other_model_and_no_other_asker(model, other):
    send(base := tape(), "Hello")
    send(tape(base), "Hello", **other)
    assert model.calls == 2


def test_with_no_tape_a_call_is_only_sent(model):
    assert send(None, "Hello").texts[0].startswith("Hello")


def test_an_offline_trial_is_refused_a_new_request(model):
    with pytest.raises(Rejected, match=NOT_RECORDED):
        send(offline := tape(is_offline=True), "Hello")
    assert (offline.exchanges[0].call.error, model.requests) == (NOT_RECORDED, [])


def test_a_trial_that_cannot_be_charged_asks_no_model(model):
    def charge():
        raise BudgetSpent("no more trials")

    with pytest.raises(BudgetSpent):
        send(tape(charge=charge), "Hello")
    assert not model.requests


@pytest.mark.parametrize(("questions", "starts_again"), [("ab", True), ("b", False)])
def test_a_refusal_starts_the_trial_again_only_after_a_replayed_reply(
    model, questions, starts_again
):
    send(base := tape(), "a")
    model.faults.append(refusal(400, "not one of ours"))
    with pytest.raises(Rejected):
        send(head := tape(base), *questions)
    assert head.rerun_live == starts_again and "not one of ours" in head.exchanges[-1].call.error


def test_where_answers_are_withheld_another_key_opens_no_reply(model, monkeypatch):
    send(base := tape(seals_with_key=True), "Hello")
    assert send(tape(base, is_offline=True), "Hello").texts[0].startswith("Hello")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "another-account")
    with pytest.raises(Rejected, match=NOT_RECORDED):
        send(tape(base, is_offline=True), "Hello")


def test_the_record_has_the_request_as_it_was_sent_though_the_conversation_goes_on(model):
    async def ask():
        async with Models(Ledger(10.0, 100), Environment.read()) as models:
            request = {"max_tokens": 9, "messages": said}
            await direct.send(models, MODEL, request, CallOptions("agent", 20), own)

    own, said = tape(), [{"role": "user", "content": "Hello"}]
    asyncio.run(ask())
    said.append({"role": "assistant", "content": "Hi"})
    recorded = own.exchanges[0].call.request
    assert (recorded["model"], recorded["messages"]) == (MODEL, said[:1])
