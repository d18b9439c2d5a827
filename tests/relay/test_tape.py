"""What a tape keeps of a trial's calls, and which reply it gives to each."""

import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from goldgate.llm.ledger import Bill
from goldgate.records.answers import Answer, Usage
from goldgate.records.errors import BudgetSpent
from goldgate.relay.made_up import MadeUpValues
from goldgate.relay.request import SentRequest
from goldgate.relay.tape import Delays, Replies, Tape
from goldgate.store.sealing import Response
from goldgate.throttle import Busy
from tests.relay.stage import asking

SAID = {"choices": [{"message": {"role": "assistant", "content": "Hi"}}]}


def tape(**options):
    return Tape(MadeUpValues(None, ()), **options)


def ask(on, question="Hello", reply=SAID, status=200, charge=None):
    """The exchange, which gets `reply` unless the tape has one for it."""
    exchange = on.new_exchange(SentRequest("POST /chat", {}, asking(question)), "agent")
    on.add(exchange)
    if exchange.is_live:
        exchange.response, exchange.charge = Response(status, {}, b""), charge
        exchange.chunks = [json.dumps(reply).encode()]
        exchange.finish(whole=True)
    return exchange


@pytest.mark.parametrize(
    ("source", "is_timed", "replayed", "delay"),
    [
        ("replies", False, "exact", 0),
        ("replies", True, "exact", 7),
        ("attempted", False, None, 7),
        ("paid_for", False, None, 0),
    ],
)
def test_only_a_recording_s_reply_is_a_replay_and_only_some_keep_their_pace(
    source, is_timed, replayed, delay
):
    known = Replies([replace(ask(tape()).call, seconds=7)])
    exchange = ask(tape(is_timed=is_timed, **{source: known}))
    assert (exchange.is_live, exchange.call.replayed, exchange.delay) == (False, replayed, delay)


def test_what_an_earlier_attempt_only_replayed_is_not_served_as_live():
    live, replayed = ask(tape(), "a").call, replace(ask(tape(), "b").call, replayed="exact")
    attempts = [Answer(model_calls=(live, replayed))]
    assert list(Replies.of(attempts, only_live=True).by_digest) == [live.digest]
    assert list(Replies.of(attempts).by_digest) == [live.digest, replayed.digest]


@pytest.mark.parametrize(("billed", "stored"), [(0.5, None), (0.2, 0.2)])
def test_the_bill_is_recorded_beside_the_cost_only_where_they_differ(billed, stored):
    call = ask(tape(), charge=lambda *_: Bill(Usage(3, 1), 0.5, billed)).call
    assert (call.usage, call.cost_usd, call.billed_usd) == (Usage(3, 1), 0.5, stored)


@pytest.mark.parametrize("usage", [{"prompt_tokens": 5}, {"tokens": 5}])
def test_an_embedding_is_charged_by_the_model_and_usage_that_it_states(usage):
    charged = []
    ask(tape(), reply={"model": "e", "usage": usage}, charge=lambda *each: charged.append(each))
    assert charged == [("e", Usage(5), None)]


@pytest.mark.parametrize(("status", "is_read"), [(201, True), (300, False), (400, False)])
def test_only_a_reply_that_succeeded_is_read_as_a_message(status, is_read):
    assert bool(ask(tape(), status=status).message) == is_read


@pytest.mark.parametrize("is_offline", [False, True])
def test_a_long_conversation_keeps_only_its_first_requests_unless_it_is_offline(is_offline):
    own = tape(is_offline=is_offline)
    kept = [ask(own, "word " * 16_000).call.request is not None for _ in range(4)]
    assert kept == [True, True, is_offline, is_offline]


def test_a_released_call_keeps_its_model_and_what_it_said_but_not_the_conversation():
    exchange = ask(tape(), "A long story")
    exchange.release()
    assert "story" not in exchange.request.canonical + exchange.blanked.canonical
    assert (exchange.request.model, exchange.response.content) == ("gpt-4o", b"")
    assert exchange.reply_contains("Hi")


def test_a_value_with_an_accent_is_found_in_a_reply_that_escapes_it():
    reply = {"choices": [{"message": {"role": "assistant", "content": "Café 7"}}]}
    assert ask(tape(), reply=reply).reply_contains("Café 7")


def test_an_error_that_ends_the_run_outweighs_one_that_voids_the_trial():
    spent, busy = BudgetSpent("no more"), Busy("later")
    for errors in (spent, busy), (busy, spent):
        own = tape()
        for error in errors:
            own.void(error)
        assert own.error is spent


def test_both_headers_carry_the_trial_s_tag():
    own = tape()
    version, trace, span, _ = own.headers["traceparent"].split("-")
    assert own.headers["x-goldgate-trial"] == trace == own.tag
    assert (version, len(trace), len(span)) == ("00", 32, 16)


def test_the_trials_of_one_case_are_one_caller_each_with_its_own_start():
    first, again, other = (tape(case=c, began=t).caller for c, t in [("a", 1), ("a", 2), ("b", 1)])
    assert first[0] == again[0] != other[0] and first.began == other.began != again.began


def test_calls_that_are_held_back_at_the_same_time_count_once(monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("goldgate.relay.tape.time", clock)
    delays, seen = Delays(), []
    for change in (+1, +1, -1, -1, 0, +1):
        delays.change(change)
        clock.now += 10
        seen.append(delays.seconds)
    assert seen == [10, 20, 30, 30, 30, 40]


def test_the_record_says_how_long_the_call_took(monkeypatch):
    exchange = tape().new_exchange(SentRequest("POST /chat", {}, asking("Hello")), "agent")
    clock = SimpleNamespace(monotonic=lambda: exchange.began + 1.25)
    monkeypatch.setattr("goldgate.relay.tape.time", clock)
    exchange.fail("down")
    assert (exchange.call.model, exchange.call.seconds) == ("gpt-4o", 1.25)
