"""What is recorded of a call, which recording serves one, and how replay hands over."""

import asyncio
import contextlib
import json
import threading
import time
import uuid
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from goldgate.agents.kinds import HttpAgent
from goldgate.dialects.messages import CUT_SHORT
from goldgate.llm.faults import Refused
from goldgate.records.answers import Answer, ModelCall, Usage
from goldgate.records.errors import BudgetSpent, NoKey
from goldgate.relay.attribution import NO_TRIAL
from goldgate.relay.tape import GAVE_UP, NOT_RECORDED
from goldgate.throttle import Unavailable
from tests.relay.rig import FUNCTION, replayed
from tests.relay.stage import Client, asking
from tests.standins.sampling_model import KEY, helpful, refusal
from tests.standins.server import HANG, RESET, Reply

EVENTS = {"content-type": "text/event-stream"}
PIECE = b'data: {"choices": [{"delta": {"content": "You have"}}]}\n\n'
IMPATIENT = replace(FUNCTION, timeout=0.01)
KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")


def reads(client):
    """An agent that makes the best of whatever comes."""
    with contextlib.suppress(Exception):
        return client.send("/chat/completions", asking("Hello")).read().decode()
    return "Sorry."


def says(*questions):
    return lambda client: " ".join(client.tries(each) for each in questions)


def embeds(client, text="the manual"):
    return str(client.post("/embeddings", {"model": "embed-1", "input": text})["data"])


@pytest.fixture
def lose_keys(monkeypatch):
    return lambda: [monkeypatch.setenv(name, "") for name in KEYS]


def test_a_reply_replays_with_its_status_and_headers_but_not_the_account_s(stage, model):
    private = ("set-cookie", "openai-organization", "openai-project", "anthropic-organization-id")
    model.faults.append(Reply(b"\xff", 201, {"Request-Id": "r1", **dict.fromkeys(private, "a")}))

    def act(client):
        reply = client.send("/speech", asking("Hello"))
        return str([reply.status, reply.read(), *map(reply.getheader, ("request-id", *private))])

    base = stage.play(act)
    assert base.output == str([201, b"\xff", "r1", *"aaaa"])
    assert stage.play(act, base).output == str([201, b"\xff", "r1", *[None] * 4])


def test_the_record_has_the_model_that_answered_its_price_and_the_key_s_names(stage, model):
    def act(client):
        model.faults.append(Reply({"model": "gpt-4o", "usage": {"prompt_tokens": 1000}}))
        client.post("/embeddings", {"model": "alias"})
        said = {"choices": [{"message": {"content": "Hi"}}]}
        model.faults += [Reply(said | {"model": "dated"}), Reply(said), Reply({})]
        return client.chat() + client.chat() + str(client.post("/other", {"model": "o"}))

    first, *rest = stage.play(act).model_calls
    assert (first.model, first.usage, first.cost_usd) == ("gpt-4o", Usage(1000), 0.0025)
    assert [call.model for call in rest] == ["dated", "gpt-4o", "o"]
    assert first.key.split() == sorted(KEYS) and KEY not in repr(first)
    assert sum(row.calls for row in stage.ledger.spending()) == 4


def test_an_endpoint_is_an_address_less_its_ids_and_the_key_that_it_was_sent(stage, model):
    def act(client):
        for path in ("/a", "/b", f"/a/{uuid.uuid4()}", f"/a/{uuid.uuid4()}"):
            client.post(path, {})
        return str(client.post("/a", {}, {"authorization": "Bearer another"}))

    model.handle = lambda request: Reply({})
    endpoints = [call.endpoint for call in stage.play(act).model_calls]
    assert [endpoints.index(each) for each in endpoints] == [0, 1, 2, 2, 4]


def test_a_replayed_call_has_this_trial_s_request_and_endpoint(stage):
    [call] = (base := stage.play(Client.chat)).model_calls
    assert call.kind and call.endpoint and call.request["model"] == "gpt-4o"
    published = replace(base, model_calls=(replace(call, request=None, endpoint="", kind=""),))
    assert stage.play(Client.chat, published).model_calls == (replace(call, replayed="exact"),)


@pytest.mark.parametrize("status", [400, 404])
def test_a_refusal_is_a_reply_and_what_the_agent_makes_of_it_its_answer(stage, model, status):
    model.faults.append(refusal(status, "content_filter"))
    base = stage.play(Client.tries)
    head = stage.play(Client.tries, base)
    assert base.output == head.output and base.output.startswith(f"Sorry: {status}")
    assert (base.error, head.error, head.model, len(model.requests)) == (None, None, None, 1)
    assert [each.model_calls[0].error for each in (base, head)] == [
        f"HTTP {status}: content_filter"
    ] * 2


def broken():
    yield PIECE
    raise SystemExit  # the server's thread ends, and drops the connection


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (lambda: refusal(503, "down"), "HTTP 503: down"),
        (lambda: refusal(529, "overloaded"), "HTTP 529: overloaded"),
        (lambda: RESET, "the connection to"),
        (lambda: Reply(iter([PIECE]), headers=EVENTS), CUT_SHORT),
        (lambda: Reply(iter([b"\n"]), headers=EVENTS), CUT_SHORT),
        (lambda: Reply(broken(), headers=EVENTS), "the connection to"),
        (lambda: Reply({"error": {"message": "upstream fell"}}), "upstream fell"),
    ],
)
def test_an_outage_is_never_recorded_and_is_an_error_unless_a_retry_mends_it(
    stage, model, reply, error
):
    model.faults += [reply(), reply()]
    with stage.opened():
        sorry = stage.trial(reads)
        mended = stage.trial(lambda client: reads(client) and client.chat())
    [call] = sorry.model_calls
    assert call.error.startswith(error) and not call.is_recorded
    assert sorry.error == f"the model gave no reply ({call.error})"
    assert (mended.error, [bool(c.error) for c in mended.model_calls]) == (None, [True, False])


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_stream_that_breaks_off_is_charged_since_the_model_has_worked(stage, model):
    def breaking():
        yield PIECE
        begun.wait(20)
        raise SystemExit

    def act(client):
        reply = client.send("/chat/completions", asking("Hello"))
        begun.set()
        return reply.read().decode()

    begun = threading.Event()
    model.faults.append(Reply(breaking(), headers=EVENTS))
    assert stage.play(act).error
    assert [(row.model, row.calls) for row in stage.ledger.spending()] == [("gpt-4o", 1)]


def test_a_broken_connection_reaches_the_agent_as_one(stage, model):
    model.faults.append(RESET)
    assert "closed connection" in stage.play(Client.chat).error


def test_a_refused_key_says_nothing_about_the_agent_unless_it_gets_round_that(stage, model):
    model.faults += [refusal(401, "bad key")] * 2
    with stage.opened():
        with pytest.raises(Refused, match=r"check .*OPENAI_API_KEY"):
            stage.trial(Client.tries)
        with pytest.raises(Refused):
            stage.trial(lambda client: Answer(error=says("a", "b")(client)))
        model.faults.append(refusal(401, "bad key"))
        assert stage.trial(says("a", "b")).error is None


def test_an_agent_that_says_it_is_unavailable_is_tried_again_unless_its_key_was_refused(
    stage, model
):
    def act(client):
        raise Unavailable(client.tries())

    with stage.opened():
        with pytest.raises(Unavailable):
            stage.trial(act)
        model.faults.append(refusal(401, "bad key"))
        with pytest.raises(Refused):
            stage.trial(act)


def test_a_call_that_the_agent_does_not_wait_for_is_failed_but_no_outage(stage, model):
    arrived, left_open = threading.Event(), []
    model.behave = lambda seen: arrived.set() or HANG

    def act(client):
        left_open.append(client.begin("/chat/completions", asking("Hello")))
        return f"In time: {not arrived.wait(20)}"

    answer = stage.play(act, agent=IMPATIENT)
    assert (answer.error, [call.error for call in answer.model_calls]) == (None, [GAVE_UP])


@pytest.mark.parametrize(
    ("content", "is_recorded"), [(PIECE + b"data: [DONE]\n\n", True), (b"sound\n", False)]
)
def test_a_reply_that_the_agent_leaves_open_is_recorded_if_it_showed_its_end(
    stage, model, content, is_recorded
):
    def lingering():
        yield content
        model.closing.wait()

    model.faults.append(Reply(lingering(), headers=EVENTS))
    answer = stage.play(
        lambda c: c.send("/chat", asking("Hi")).read(len(content)).decode(), agent=IMPATIENT
    )
    assert [(call.is_recorded, call.error) for call in answer.model_calls] == [(is_recorded, None)]


def test_a_reply_that_is_too_large_is_passed_on_and_not_kept(stage, monkeypatch):
    monkeypatch.setattr("goldgate.relay.tape.ANSWER_BYTES", 10)
    answer = stage.play(Client.chat)
    assert answer.output.startswith("Hello") and not answer.model_calls[0].is_recorded


def test_an_id_that_a_streamed_tool_call_passes_back_replays_with_no_key(stage, model, lose_keys):
    def act(client):
        made = str(uuid.uuid4())
        events = client.send("/messages", asking(made, stream=True)).read().decode()
        data = (json.loads(line[6:]) for line in events.splitlines() if line.startswith("data"))
        pieces = (each.get("delta", {}).get("partial_json", "") for each in data)
        return "".join(pieces).replace(made, "mine")

    model.behave = lambda seen: [("update", {"id": seen.said[0]})]
    base = stage.play(act)
    lose_keys()
    assert stage.play(act, base).output == '{"id": "mine"}'


def test_vary_and_the_agent_s_env_are_heeded(stage, monkeypatch):
    def asks(text, *recordings):
        agent = replace(FUNCTION, vary=(r"T-\d+",), env={"TENANT": f"of ${{A}} {one} {other}"})
        return stage.play(says(text), *recordings, agent=agent)

    one, other = str(uuid.uuid4()), str(uuid.uuid4())
    monkeypatch.setenv("A", "a")
    base = asks(f"T-1234 {one}")
    assert replayed(asks(f"T-5678 {one}", base)) == ["exact"]
    assert replayed(asks(f"T-1234 {other}", base)) == [None]


def test_an_id_in_the_agent_s_dotenv_is_not_made_up(stage, monkeypatch):
    def asks(*recordings):
        store = f"vs_{uuid.uuid4().hex}"
        stage.project.write({".env": f"OPENAI_API_KEY={KEY}\nSTORE={store}"})
        return stage.play(
            lambda c: c.chat(headers={"authorization": KEY}, store=store), *recordings
        )

    for name in KEYS:
        monkeypatch.delenv(name)
    assert replayed(asks(asks())) == [None]


def test_an_id_of_the_case_s_is_not_made_up(stage):
    base = stage.play(Client.chat, question=str(uuid.uuid4()))
    assert replayed(stage.play(Client.chat, base, question=str(uuid.uuid4()))) == [None]


def test_each_reply_serves_once_from_the_first_recording_that_has_its_request(stage, model):
    with stage.opened():
        one, other = stage.trial(says("a", "a")), stage.trial(says("a", "b"))
        head = stage.trial(says("a", "a", "a", "b"), one, other)
    assert replayed(head) == ["exact", "exact", None, "exact"]
    assert head.output.startswith(one.output) and other.output.endswith(head.output[-12:])


def test_a_failed_call_in_the_first_recording_does_not_hide_the_second_s_reply(stage, model):
    model.faults.append(refusal(503, "down"))
    with stage.opened():
        failed, whole = stage.trial(Client.tries), stage.trial(Client.tries)
        assert stage.trial(Client.tries, failed, whole).output == whole.output


def test_a_damaged_recording_is_only_a_live_call(stage):
    [call] = stage.play(Client.chat).model_calls
    head = stage.play(Client.chat, Answer(model_calls=(replace(call, sealed=call.sealed[8:]),)))
    assert replayed(head) == [None] and head.output.startswith("Hello")


def test_after_a_replayed_reply_a_request_goes_on_as_written(stage, model):
    made = str(uuid.uuid4())
    head = stage.play(says("a", made), stage.play(says("a")))
    assert (replayed(head), stage.attempts) == (["exact", None], 1)
    assert model.requests[-1].body == json.dumps(asking(made)).encode()


def test_if_it_is_refused_the_trial_starts_again_live_and_that_outcome_stands(stage, model):
    model.behave = lambda seen: refusal(400, "no") if seen.said == ["b"] else helpful(seen)
    head = stage.play(says("a", "b", "c"), stage.play(says("a")))
    assert (replayed(head), stage.attempts) == ([None] * 3, 2) and "Sorry: 400" in head.output
    asked = [request.json["messages"][0]["content"] for request in model.requests]
    assert asked == ["a", "b", "a", "b", "c"]  # the doomed attempt paid for no "c"


@pytest.mark.parametrize(("questions", "status"), [("ba", 400), ("ab", 503)])
def test_a_refusal_before_any_replay_or_an_outage_does_not(stage, model, questions, status):
    base = stage.play(says("a"))
    model.faults.append(refusal(status, "no"))
    assert stage.play(says(*questions), base).used_replay and stage.attempts == 1


def test_what_a_replayed_call_only_seemed_to_make_is_made_anew_before_a_live_call(stage, model):
    made, handle = iter(["first", "second"]), model.handle
    model.handle = lambda r: Reply({"id": next(made)}) if "conversations" in r.path else handle(r)

    def act(word):
        return lambda client: client.chat(f"{word} {client.post('/conversations', {})['id']}")

    base = stage.play(act("in"))
    assert replayed(stage.play(act("in"), base)) == ["exact"] * 2
    assert stage.play(act("within"), base).output.startswith("within second") and model.calls == 2


def test_an_embedding_and_a_call_that_names_no_model_make_nothing(stage, model):
    def act(question):
        nameless = {"contents": [{"parts": [{"text": "Hi"}]}]}
        return lambda c: str([embeds(c), c.post("/generate", nameless), c.chat(question)])

    assert replayed(stage.play(act("b"), stage.play(act("a")))) == ["exact", "exact", None]


@pytest.mark.parametrize("is_recorded", [True, False])
def test_an_offline_trial_is_refused_what_is_not_recorded_and_is_not_charged(
    stage, model, is_recorded
):
    def act(client):
        client.send("/files", {}).read()
        reply = client.send("/chat/completions", asking("Hello"))
        return f"{reply.status} {reply.getheader('x-should-retry')} {reply.read()}"

    model.faults.append(Reply({}))
    base = stage.play(lambda client: str(client.post("/files", {})))
    head = stage.play(act, *[base] * is_recorded, offline=True)
    assert head.output.startswith("400 false") and NOT_RECORDED in head.output
    assert (len(model.requests), stage.attempts, stage.charged) == (1, 1, False)
    assert head.model_calls[-1].error == NOT_RECORDED


def test_a_trial_is_charged_before_it_asks_a_model_and_not_if_it_is_wholly_replayed(stage, model):
    def act(client):
        return f"{stage.charged} {client.chat('a') and stage.charged}"

    assert (base := stage.play(act)).output == "True True"
    assert (stage.play(act, base).output, stage.charged) == ("False False", False)
    assert stage.play(act, stage.play(says("b")), Answer()).output == "False True"
    assert stage.play(lambda client: "No call.", base).output and stage.charged
    assert stage.play(act, Answer(model_calls=(ModelCall("failed"),))).output == "True True"


def test_with_the_relay_off_a_trial_is_only_charged(stage, model):
    with stage.opened(agent=replace(FUNCTION, relay=False)):
        answer = stage.trial(Client.chat)
    assert (answer.model_calls, stage.charged) == (None, True)
    assert stage.variables["OPENAI_BASE_URL"] == f"{model.url}/v1"
    assert "GOLDGATE_RELAY_PORTS" not in stage.variables


def test_a_whole_replay_takes_at_least_as_long_as_the_recording_that_it_follows(stage):
    with stage.opened():
        short, long = (
            replace(stage.trial(says(*each)), seconds=s) for each, s in (("a", 5), ("ab", 9))
        )
        assert stage.trial(says("a"), long, short).seconds == 5
        assert stage.trial(says("a", "c"), short).seconds == 0
        assert stage.trial(lambda client: Answer(client.chat("a"), seconds=7), short).seconds == 7


def calls(text, replayed=None, error=None):
    """A letter for each call. A capital is the user's, `^` the start's, and `!` is not recorded."""
    askers = {"^": "start", **dict.fromkeys("AB", "user")}
    made = (
        ModelCall(c, None if c == "!" else "", asker=askers.get(c, "agent"), replayed=replayed)
        for c in text
    )
    return Answer(model_calls=tuple(made), error=error)


@pytest.mark.parametrize(
    ("answer", "recorded", "is_same"),
    [
        (calls("ba", "exact"), "^a!b", True),
        (calls("a", "exact"), "aa", False),
        (calls("a", "exact"), "aA", False),
        (calls("a", "exact", error="crash"), "ab", True),
        (calls("c", "exact", error="crash"), "ab", False),
        (calls("a"), "a", False),
        (calls("", error="crash"), "a", False),
    ],
)
def test_whether_a_trial_asked_just_what_its_recording_did(answer, recorded, is_same):
    assert answer.replays(calls(recorded)) == is_same


def test_with_no_key_a_new_request_says_nothing_about_the_agent(stage, model, lose_keys):
    base = stage.play(says("a"))
    lose_keys()
    heard = []
    with pytest.raises(NoKey, match="no recording holds"):
        stage.play(lambda client: heard.append(client.tries("b")) or "Sorry.", base)
    assert heard[0].startswith("Sorry: 401") and len(model.requests) == 1


def test_a_missing_key_that_env_names_gets_a_placeholder_too(stage, lose_keys):
    base = stage.play(says("a"))
    lose_keys()
    agent = replace(FUNCTION, env={"OPENAI_API_KEY": "${OURS}", "OTHER": "${HOME}"})
    with stage.opened(base, agent=agent):
        assert stage.agent.env == {"OPENAI_API_KEY": "goldgate-has-no-key", "OTHER": "${HOME}"}


def test_a_spent_budget_is_no_answer_though_the_agent_hides_it(stage, model):
    stage.budget, heard = 0.0, []
    with pytest.raises(BudgetSpent):
        stage.play(lambda client: heard.append(client.tries()) or "Sorry.")
    assert heard[0].startswith("Sorry: 400") and not model.requests
    assert "budget" in stage.tape.exchanges[0].call.error


def test_the_calls_of_a_start_are_told_once_by_a_trial_that_ends_well_and_replay(stage, model):
    with stage.opened():
        index = stage.outside(says("Warm up"))
        model.faults.append(Reply({"id": "made"}))
        stage.outside(lambda client: client.post("/files", {}))
        answers = [stage.trial(act) for act in (lambda c: Answer(error="no"), *[Client.chat] * 2)]
    askers = [[call.asker for call in each.model_calls] for each in answers]
    assert askers == [[], ["agent", "start"], ["agent"]]
    with stage.opened(answers[1]):
        assert stage.outside(says("Warm up", "Warm up")) == f"{index} {index}"
        assert stage.trial(says("Warm up"), answers[1]).output != index
        assert stage.outside(says("Warm up"), NO_TRIAL) != index


def test_an_embedding_serves_any_trial_that_replays_and_another_reply_only_its_own(stage, model):
    def act(client):
        said = client.post("/embedded/chat/completions", asking("a"))
        return str([embeds(client), client.post("/rerank", {"input": "a"}), said])

    handle, ranked = model.handle, Reply({"usage": {"prompt_tokens": 1}})
    model.handle = lambda request: ranked if "rerank" in request.path else handle(request)
    with stage.opened():
        first, second = stage.trial(act), stage.trial(says("b"))
        third = stage.trial(act)
    with stage.opened(first, second, third):
        assert replayed(stage.trial(act, second)) == [None, "exact", None]
        assert replayed(stage.trial(act)) == [None] * 3
        assert stage.trial(act, third).output == third.output


@pytest.mark.parametrize("error", [NoKey, Refused])
def test_a_start_that_the_provider_prevented_is_not_the_agent_s_crash(
    stage, model, lose_keys, error
):
    lose_keys() if error is NoKey else model.faults.append(refusal(401, "bad key"))
    with stage.opened():
        stage.outside(says("Warm up"))
        assert stage.trial(lambda client: "Fine.").error is None
        with pytest.raises(error):
            stage.trial(lambda client: Answer(error="it did not start"))
        if error is Refused:
            assert stage.trial(lambda client: Answer(error=client.chat())).error


def test_a_refusal_after_a_replayed_start_does_not_bar_every_later_call_of_no_trial(stage, model):
    with stage.opened():
        stage.outside(embeds)
        base = stage.trial(Client.chat)
    with stage.opened(base):
        stage.outside(embeds)
        model.faults.append(refusal(400, "too long"))
        assert "Sorry" not in stage.outside(lambda c: c.tries("a") and c.tries("b"), NO_TRIAL)


def test_the_time_at_which_the_agent_started_is_made_up_however_long_ago(stage, monkeypatch):
    def asks(ago, *recordings):
        started = time.time() - ago
        with monkeypatch.context() as patch:
            patch.setattr("goldgate.relay.relay.time", SimpleNamespace(time=lambda: started))
            stage.opened(*recordings)
        with stage:
            return stage.trial(says(f"Up since {started}"), *recordings)

    assert replayed(asks(100, asks(200))) == ["exact"]


def test_an_empty_reply_that_is_no_stream_is_a_reply(stage, model):
    model.faults.append(Reply(b""))
    answer = stage.play(reads)
    assert answer.error is None and answer.model_calls[0].is_recorded


def test_an_agent_that_goldgate_does_not_start_is_not_relayed(stage):
    answer = stage.play(lambda client: "Done.", agent=HttpAgent(url="http://127.0.0.1:9"))
    assert answer.model_calls is None and stage.relay.notes([Answer(model_calls=())]) == []


def test_a_reply_in_pieces_and_in_no_dialect_is_recorded_at_its_end(stage, model):
    begun = threading.Event()

    def pieces():
        yield b"so"
        begun.wait(20)
        yield b"und"

    def act(client):
        reply = client.send("/speech", asking("Hello"))
        begun.set()
        return reply.read().decode()

    model.faults.append(Reply(pieces()))
    assert stage.play(act, stage.play(act)).output == "sound"


def test_a_tool_call_whose_arguments_were_streamed_gives_its_ids_to_the_next_request(stage, model):
    def act(client):
        client.send("/messages", asking("Hi", stream=True)).read()
        return client.chat(given)

    given = str(uuid.uuid4())
    model.behave = lambda seen: [("f", {"id": given})] if seen.said == ["Hi"] else "Done."
    assert stage.play(act).model_calls[1].request["messages"][0]["content"] == given


def test_each_trial_of_a_process_has_its_own_values_and_the_same_gist(stage, model):
    def act(client):
        client.chat(made := str(uuid.uuid4()))
        said = client.chat("Which was it?")
        return f"{said} {said == made}"

    model.behave = lambda seen: (model.seen or [seen])[0].said[0]
    with stage.opened():
        base = stage.trial(act)
        head, other = stage.trial(act, base), stage.trial(says(str(uuid.uuid4())))
        assert not stage.trial(says("a")).gist
    assert head.output.endswith("True") and head.output != base.output
    assert base.gist == head.gist != other.gist


@pytest.mark.parametrize("has_key", [True, False])
def test_start_up_checks_are_charged_and_need_a_key(stage, model, lose_keys, has_key):
    def starts(client):
        return embeds(client, "a") + embeds(client, "b") + client.chat("Warm up")

    with stage.opened():
        index, base = stage.outside(starts), stage.trial(Client.chat)
    model.requests.clear()
    if not has_key:
        lose_keys()
    with stage.opened(base):
        assert stage.outside(starts) == index
    assert sum(row.calls for row in stage.ledger.spending()) == len(model.requests) == 2 * has_key


def test_a_call_that_is_still_on_its_way_at_the_answer_is_waited_for(stage, model):
    arrived, left_open = threading.Event(), []

    def act(client):
        left_open.append(client.begin("/chat/completions", asking("Sum up")))
        return str(arrived.wait(20))

    with stage.opened():
        stage.trial(Client.chat)  # from which the agent seems to make no such calls
        model.behave = lambda seen: arrived.set() or model.closing.wait(0.2) or "Late."
        assert [call.is_recorded for call in stage.trial(act).model_calls] == [True]


@pytest.mark.parametrize("first_lingers", [True, False])
def test_so_is_one_that_begins_just_after_if_the_first_trial_made_one(
    stage, model, monkeypatch, first_lingers
):
    clients, sleep = [], asyncio.sleep

    async def meanwhile(seconds):
        if seconds and clients:
            await asyncio.to_thread(clients.pop().chat, "Sum up")
        await sleep(0)

    def act(client):
        clients.append(client)
        return client.chat()

    monkeypatch.setattr(asyncio, "sleep", meanwhile)
    with stage.opened():
        stage.trial(lambda client: "No call.")
        stage.trial(act if first_lingers else Client.chat)
        stage.trial(Client.chat)
        assert len(stage.trial(act).model_calls) == 1 + first_lingers
        assert len(stage.trial(lambda client: Answer(error=act(client))).model_calls) == 1


def test_one_start_up_call_of_each_kind_is_checked_live_and_the_agent_gets_the_recording(
    stage, model
):
    def starts(client):
        return [client.tries("Sum up the manual"), client.tries("Sum up the terms")]

    with stage.opened():
        recorded, base = stage.outside(starts), stage.trial(Client.chat)
    model.seen.clear()
    with stage.opened(base):
        assert (stage.outside(starts), model.calls) == (recorded, 1)
    model.faults.append(refusal(401, "wrong key"))
    with stage.opened(base):
        assert "wrong key" in stage.outside(starts)[0]
