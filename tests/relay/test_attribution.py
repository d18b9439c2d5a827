"""Many trials at once in one process: each gets its own calls, and none is paid for twice."""

import asyncio
import contextlib
import socket
import threading
import uuid
from urllib.parse import urlsplit

import pytest

from goldgate.agents.kinds import CommandAgent
from goldgate.dialects.messages import Call, Message
from goldgate.records.answers import Answer, ToolCall
from goldgate.records.cases import Stimulus
from goldgate.relay.attribution import NO_TRIAL, Attribution
from goldgate.relay.request import SentRequest
from goldgate.relay.tape import Exchange, Tape
from goldgate.throttle import Unavailable
from tests.relay.rig import FUNCTION, replayed
from tests.relay.servers import (
    APP,
    SERVER,
    STYLES,
    has_only_its_own_call,
    is_credited_rightly,
    orders,
    sampled,
)
from tests.relay.stage import Client, until
from tests.standins.server import Reply


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.slow
def test_a_server_s_calls_are_never_credited_wrongly(rig, model, style, tmp_path, monkeypatch):
    monkeypatch.setenv("VISITS", str(visits := tmp_path / "visits"))
    model.behave = sampled
    rig.commit(APP % style)
    inputs = orders(16, different=12)
    base = rig.ask(inputs, agent=SERVER)
    assert all(map(is_credited_rightly, inputs, base))
    assert len(model.requests) == (paid := sum(len(answer.model_calls) for answer in base))

    visits.unlink()
    head = rig.ask(inputs, base, SERVER)
    assert [each.conduct for each in head] == [each.conduct for each in base]
    assert len(model.requests) == paid and all(all(replayed(each)) for each in head)
    if style in ("quoting", "traced"):
        assert len(visits.read_text()) == len(inputs)  # none had to be run again


@pytest.mark.slow
def test_a_task_that_works_for_every_trial_does_not_mislead(rig, model):
    model.behave = sampled
    rig.commit(
        "import asyncio\n"
        "queue = None\n"
        "async def serve():\n"
        "    while True:\n"
        "        question, result = await queue.get()\n"
        "        result.set_result(await asyncio.to_thread(chat, f'Q: {question}'))\n"
        "async def answer(question):\n"
        "    global queue, task\n"
        "    if not queue: queue, task = asyncio.Queue(), asyncio.create_task(serve())\n"
        "    queue.put_nowait((question, result := asyncio.Future()))\n"
        "    return await result"
    )
    for answer in rig.ask(orders(5, different=5)):
        assert has_only_its_own_call(answer)
    assert len(model.requests) == 5


def test_a_thread_of_the_agent_s_own_and_a_call_on_import_are_told_apart(rig, model):
    model.behave = sampled
    rig.commit(
        "import threading\n"
        "chat('Warm up')\n"
        "def answer(question):\n"
        "    said = []\n"
        "    thread = threading.Thread(target=lambda: said.append(chat('Any news?')))\n"
        "    thread.start(), thread.join()\n"
        "    return said[0]"
    )
    for answer in rig.ask(orders(4, different=4)):
        assert has_only_its_own_call(answer)
    assert len(model.requests) == rig.ledger.spending()[0].calls == 5


def request(*texts, system="You help.", route="POST /chat", model="m", tools=()):
    messages = [{"role": "user", "content": text} for text in texts]
    body = {"model": model, "system": system, "messages": messages}
    return SentRequest(route, {}, body | {"tools": [{"name": name} for name in tools]})


class Trials:
    """Begins and ends trials by hand, and sends their calls."""

    def __init__(self, loop):
        self.attribution, self._loop, self._tasks = Attribution(), loop, {}

    def begin(self, given, alone=False):
        tape, stimulus = Tape(None), given if isinstance(given, Stimulus) else Stimulus(given)

        async def run():
            async with self.attribution.admitted(tape, stimulus, alone):
                await asyncio.Event().wait()

        self._tasks[tape] = self._loop.get_loop().create_task(run())
        self._loop.run(asyncio.sleep(0))
        return tape

    def end(self, *tapes):
        for tape in tapes:
            self._tasks[tape].cancel()
            with contextlib.suppress(asyncio.CancelledError):
                self._loop.get_loop().run_until_complete(self._tasks[tape])

    def call(self, sent, tag=None, message=None):
        """The tape to which it is credited."""
        if tape := self.attribution.tape_of(sent, tag):
            tape.exchanges.append(Exchange(sent, sent, {}, message=message))
        return tape

    def study(self, given="Refund order 99", **kind):
        """One trial runs alone, and quotes its input."""
        tape = self.begin(given, alone=True)
        assert self.call(request(given, **kind)) is tape
        self.end(tape)

    @property
    def running(self):
        return self.attribution.tapes


@pytest.fixture
def trials():
    with asyncio.Runner() as loop:
        yield Trials(loop)


ONE, TWO, ID = "Refund order 1", "Cancel booking 2", "msg_0123456789abcdef"


def test_a_tag_settles_it_and_nobody_s_call_is_no_trial_s(trials):
    one, two = trials.begin(ONE), trials.begin(ONE)
    assert [trials.call(request("Any news?"), tape.tag) for tape in (two, one)] == [two, one]
    assert trials.call(request(ONE), one.tag) is one
    trials.end(two)
    assert trials.call(request(ONE), NO_TRIAL) is trials.call(request(ONE), two.tag) is None
    assert not (one.rerun_alone or trials.attribution.untagged)


def test_a_tag_on_another_trial_s_work_is_the_last_that_is_trusted(trials):
    one, two = trials.begin(ONE), trials.begin(TWO)
    assert trials.call(request(f"Q: {TWO}"), one.tag) is None and two.rerun_alone
    assert trials.call(request("Any news?"), one.tag) is None
    one.is_abandoned = True
    trials.end(one)
    assert trials.call(request(TWO), one.tag) is two
    assert not trials.attribution.was_abandoned(one.tag)


def test_the_trial_whose_tag_misled_is_in_doubt_though_the_call_s_own_is_clear(trials):
    trials.study()
    one, two = trials.begin(ONE), trials.begin(TWO)
    assert trials.call(request(TWO), one.tag) is two
    assert (one.rerun_alone, two.rerun_alone) == (True, False)


@pytest.mark.parametrize(
    ("other", "said", "is_trusted"),
    [
        ("yes", ["Answer yes or no"], True),
        ("yes", [" yes\n"], False),
        (TWO, [f"For example: {TWO}.", "Any news?"], True),
        (TWO, [ID], False),
    ],
)
def test_only_a_telling_input_in_the_last_message_or_an_id_outweighs_a_tag(
    trials, other, said, is_trusted
):
    one, two = trials.begin(ONE), trials.begin(other)
    trials.call(request(other), two.tag, Message(id=ID))
    assert (trials.call(request(*said), one.tag) is one) == is_trusted


@pytest.mark.parametrize(
    ("said", "is_certain"),
    [
        (Message(id=ID), True),
        (Message(calls=[Call(ID, ToolCall("f"))]), True),
        (Message(id="msg_0"), False),
    ],
)
def test_a_long_id_from_a_trial_s_reply_settles_it_whatever_else_is_quoted(
    trials, said, is_certain
):
    one, two = trials.begin(ONE), trials.begin(TWO)
    trials.call(request(ONE), one.tag, said)
    assert trials.call(request(ID, TWO)) is (one if is_certain else None)
    assert one.rerun_alone == two.rerun_alone != is_certain


@pytest.mark.parametrize(
    ("kind", "is_certain"),
    [
        ({}, True),
        ({"system": "You help desk 8 with its refunds today."}, True),
        ({"system": "You compare."}, False),
        ({"route": "POST /embeddings"}, False),
        ({"model": "n"}, False),
        ({"tools": ["f"]}, False),
    ],
)
def test_an_input_settles_it_only_in_a_kind_of_request_seen_to_quote_its_own(
    trials, kind, is_certain
):
    studied = {"system": "You help desk 7 with its bookings."}
    trials.study(**studied)
    trials.begin(ONE)
    two = trials.begin(TWO)
    assert trials.call(request(TWO, **studied | kind)) is (two if is_certain else None)


def test_a_lone_trial_gets_any_call_but_teaches_nothing_by_one_that_does_not_quote_it(trials):
    lone = trials.begin("Refund order 99", alone=True)
    assert trials.call(request("Any news?")) is lone
    trials.end(lone)
    trials.begin(ONE), trials.begin(TWO)
    assert trials.call(request(TWO)) is None


@pytest.mark.parametrize(
    ("inputs", "said", "whose"),
    [
        (["order 1", "order 12"], "order 12", 1),
        (["order 1", "other"], "order 12 or reorder 1", None),
        (["order 1", "order 1 again"], "order 1 again", 1),
        (["order 1", "order 1 again"], "order 1 again, and order 1", None),
        (["order 1", "other"], "Question:\norder 1", 0),
        (["注文", "other"], "この注文は", 0),
        ([' say "hi"\nnow ', "other"], 'say "hi"\nnow', 0),
        ([{"q": ["order 1"], "note": ""}, {"q": "other", "note": ""}], "order 1", 0),
        ([Stimulus(turns=("a b", "order 1")), "other"], "order 1", 0),
        ([Stimulus(messages=[{"role": "user", "content": "order 1"}]), "other"], "order 1", 0),
        (
            [Stimulus(messages=[{"content": [{"type": "text", "text": t}]}]) for t in ("a b", "c")],
            "a b",
            0,
        ),
    ],
)
def test_an_input_is_found_as_whole_words_and_not_within_another_s(trials, inputs, said, whose):
    trials.study()
    tapes = [trials.begin(each) for each in inputs]
    assert trials.running == tapes
    assert trials.call(request(said)) is (None if whose is None else tapes[whose])


def test_an_untagged_call_before_any_trial_says_nothing_of_the_trials(trials):
    assert trials.call(request("Warm up")) is None
    assert not (trials.attribution.untagged or trials.attribution.has_begun)


@pytest.mark.parametrize("sign", ["the kind quotes", "nothing has begun", "it came late before"])
def test_a_call_that_an_ended_trial_left_behind_is_not_the_next_one_s(trials, sign):
    trials.study(ONE)
    two = trials.begin(TWO)
    late = request(ONE) if sign == "the kind quotes" else request(ONE, system="You sum up.")
    if sign == "it came late before":
        assert trials.call(late) is None
    if sign != "nothing has begun":
        assert trials.call(request(TWO)) is two
    assert trials.call(late) is None and not two.rerun_alone


def test_a_late_call_is_also_known_by_an_id_that_the_ended_trial_was_given(trials):
    one = trials.begin(ONE)
    trials.call(request(ONE), one.tag, Message(id=ID))
    trials.end(one)
    trials.begin(TWO)
    assert trials.call(request(f"Sum up {ID}")) is None


def test_but_a_trial_at_work_may_itself_mention_an_ended_one_s_input(trials):
    trials.study(ONE)
    two = trials.begin(TWO)
    assert trials.call(request("Any news?")) is two
    assert trials.call(request(ONE, system="You compare.")) is two
    trials.end(two)
    again = trials.begin(ONE)
    assert trials.call(request(ONE)) is again


def test_a_trial_that_asks_to_be_alone_waits_for_those_before_it_and_holds_up_the_rest(trials):
    first, lone, given_up, last = (trials.begin(n, alone=n == "b") for n in "abcd")
    assert trials.running == [first]
    trials.end(given_up, first)
    assert trials.running == [lone]
    trials.end(lone)
    assert trials.running == [last]


def test_without_tags_trials_run_alone_until_one_has_made_a_call(trials):
    early = trials.begin("early")
    trials.call(request("early"))
    silent, studied, one, same, two = map(trials.begin, ("a", "b", ONE, ONE, TWO))
    trials.end(early, silent)
    assert trials.running == [studied]
    trials.call(request("b"))
    trials.end(studied)
    assert trials.running == [one, two]  # and equal inputs are kept apart
    trials.end(one)
    assert trials.running == [two, same]


@pytest.mark.parametrize("came_untagged", [False, True])
def test_a_tag_ends_the_mere_expectation_that_there_are_none(trials, came_untagged):
    trials.attribution.untagged = True
    one = trials.begin(ONE)
    if came_untagged:
        trials.call(request(ONE))
    trials.call(request(ONE), one.tag)
    assert trials.attribution.untagged == came_untagged


def test_once_always_alone_no_two_trials_run_together(trials):
    trials.attribution.always_alone = True
    one, _ = trials.begin(ONE), trials.begin(TWO)
    assert trials.running == [one]


def overlapping(stage, sub_call, *recordings):
    """Two trials each make a call of their own, and then, both in progress, an untagged one."""
    both = threading.Barrier(2, timeout=20)

    def act(client):
        is_first = stage.attempts <= 2
        client.chat()
        if is_first:
            both.wait()
        said = sub_call(Client(client.variables, None))
        if is_first:
            both.wait()
        return said

    return stage.together(act, [ONE, TWO], *recordings)


def test_trials_in_doubt_run_again_alone_on_the_replies_that_they_paid_for(stage, model):
    with stage.opened():
        answers = overlapping(stage, lambda client: client.chat("Any news?"))
    assert (stage.attempts, model.calls, stage.interceptor.attribution.always_alone) == (
        4,
        4,
        False,
    )
    assert [replayed(each) for each in answers] == [[None, None]] * 2
    assert answers[0].output != answers[1].output


def test_no_other_trial_runs_beside_one_that_is_run_again(stage, model):
    running = []

    def sub_call(client):
        running.append(len(stage.interceptor.attribution.tapes))
        return client.chat("Any news?")

    with stage.opened():
        stage.trial(lambda client: Client(client.variables, None).chat("Any news?"))
        stage.trial(Client.chat)  # this one runs alone, which lets the next two run together
        stage.attempts = 0
        overlapping(stage, sub_call)
    assert running == [2, 2, 1, 1]


def test_an_id_from_a_reply_in_doubt_is_not_made_up_so_the_next_call_is_paid_once(stage, model):
    model.behave = lambda seen: str(uuid.uuid4())
    with stage.opened():
        overlapping(stage, lambda client: client.chat(client.chat("Any news?")))
    assert (stage.attempts, model.calls) == (4, 6)


def test_a_call_in_doubt_is_replayed_from_the_recording_of_any_trial_whose_it_may_be(stage, model):
    def act(client):
        return client.chat("Any news?")

    base = stage.play(act)
    with stage.opened():
        answers = overlapping(stage, act, base)
    assert ([replayed(each) for each in answers], model.calls) == ([[None, "exact"]] * 2, 3)


def test_a_call_in_doubt_that_outlasts_another_trial_is_recorded_and_charged(stage, model):
    both, arrived = threading.Barrier(2, timeout=20), threading.Event()

    def slowly(seen):
        arrived.set()
        until(lambda: len(stage.interceptor.attribution.tapes) == 1)
        return "None."

    def act(client):
        if stage.attempts <= 2:
            both.wait()
        if client.question == ONE:
            return Answer(error=f"crashed: {arrived.wait(20)}")
        return Client(client.variables, None).chat("Any news?")

    model.behave = slowly
    with stage.opened():
        stage.together(act, [ONE, TWO])
    assert stage.ledger.spending()[0].calls == model.calls == 1


def test_an_agent_whose_requests_never_repeat_is_from_then_on_run_alone(stage, model):
    with stage.opened():
        overlapping(stage, lambda client: client.chat(f"Any news? {uuid.uuid4().int % 10**9}x"))
    assert (stage.attempts, stage.interceptor.attribution.always_alone) == (4, True)
    assert model.calls <= 7  # the second to run again may pay for its first call twice


def test_so_is_one_whose_provider_will_not_go_on_from_a_reply_that_was_paid_for(stage, model):
    def sub_call(client):
        made = client.post("/files", {})["id"]
        return client.chat(f"Read {made}" + " again" * (stage.attempts > 2))

    handle, numbers = model.handle, iter(range(99))
    model.handle = lambda r: Reply({"id": next(numbers)}) if "files" in r.path else handle(r)
    with stage.opened():
        answers = overlapping(stage, sub_call)
    assert sorted(each.output[:6] for each in answers) == ["Read 2", "Read 3"]
    assert stage.interceptor.attribution.always_alone


def test_a_trial_that_was_given_up_pays_for_no_more_calls_and_one_that_ended_well_may(stage, model):
    with stage.opened():
        stage.trial(lambda client: Answer(error="timed out"))
        given_up = stage.tape.tag
        stage.trial(lambda client: "Done.")
        assert "given up" in stage.outside(lambda client: client.tries("Late"), given_up)
        assert stage.outside(lambda client: client.chat("Late"), stage.tape.tag).startswith("Late")
        assert stage.trial(lambda client: "Done.").model_calls == ()
    assert stage.ledger.spending()[0].calls == model.calls == 1


def test_a_trial_that_is_to_be_tried_again_has_been_given_up_too(stage, model):
    def act(client):
        raise Unavailable("busy")

    with stage.opened():
        with pytest.raises(Unavailable):
            stage.trial(act)
        assert "given up" in stage.outside(lambda client: client.tries("Late"), stage.tape.tag)


def test_a_custom_check_s_call_is_on_no_trial_s_record(stage, model):
    with stage.opened():
        answer = stage.trial(
            lambda client: client.chat() + Client(client.variables, NO_TRIAL).chat("?")
        )
    assert len(answer.model_calls) == 1 and not stage.interceptor.attribution.always_alone


def test_a_command_s_trials_have_ports_of_their_own_which_need_no_tag(stage, model):
    both, urls = threading.Barrier(2, timeout=20), []

    def act(client):
        urls.append(urlsplit(client.variables["OPENAI_BASE_URL"]))
        both.wait()
        return Client(client.variables, None).chat("Any news?")

    with stage.opened(agent=CommandAgent(command="agent")):
        assert [len(each.model_calls) for each in stage.together(act, [ONE, ONE])] == [1, 1]
        for url in urls:
            with socket.create_server((url.hostname, url.port)) as free:
                assert free.getsockname()[1] == url.port


def test_a_tag_is_read_from_a_trace_s_header_too(stage, model):
    both = threading.Barrier(2, timeout=20)

    def act(client):
        tag = client.headers.pop("x-goldgate-trial")
        both.wait()
        said = client.chat("Any news?", {"traceparent": f"00-{tag}-{'1' * 16}-01"})
        both.wait()
        return said

    with stage.opened():
        assert [len(each.model_calls) for each in stage.together(act, [ONE, TWO])] == [1, 1]
    assert stage.attempts == 2


@pytest.mark.parametrize(("agent", "expected"), [(SERVER, True), (FUNCTION, False)])
def test_a_server_that_is_known_to_call_a_model_begins_with_a_trial_alone(stage, agent, expected):
    recording = stage.play(Client.chat)
    stage.play(lambda client: "Done.", agent=agent)
    assert not stage.interceptor.attribution.untagged
    stage.play(lambda client: "Done.", recording, agent=agent)
    assert stage.interceptor.attribution.untagged == expected
