"""Who can open a recorded reply."""

import base64
import secrets

import msgspec
import pytest
from msgspec.structs import replace

from goldgate.records.answers import Answer, ModelCall
from goldgate.records.errors import NoKey
from goldgate.relay.request import SentRequest
from goldgate.relay.routes import PLACEHOLDER
from goldgate.relay.tape import Exchange
from goldgate.store.privacy import Masker, PersonalDataMasker
from goldgate.store.sealing import Response
from tests.relay.rig import replayed
from tests.relay.stage import Client, asking
from tests.standins.server import Reply

REPLY = Response(200, {"request-id": "req_1"}, b"\xff Ann's balance is 12. " * 100)
HELLO = SentRequest("POST host/v1/chat", {}, asking("Hello"))


def sealed(request=HELLO, key="our-key", **options):
    step = Exchange(request, request, {}, credential=key, **options)
    step.response, step.chunks = REPLY, [REPLY.content]
    step.finish(whole=True)
    return step.call


def opened(call, request, key):
    step = Exchange(request, request, {}, credential=key)
    assert step.replay(call) == (step.response is not None)
    return step.response


def test_where_answers_are_withheld_every_reply_needs_the_key():
    call = sealed(seals_with_key=True)
    assert [opened(call, HELLO, key) for key in ("our-key", "theirs", "")] == [REPLY, None, None]
    assert opened(replace(call, sealed=call.sealed.removeprefix("key:")), HELLO, "") is None


def test_and_an_older_reply_is_sealed_anew_as_it_is_replayed():
    step = Exchange(HELLO, HELLO, {}, credential="our-key", seals_with_key=True)
    assert step.replay(sealed())
    assert [opened(step.call, HELLO, key) for key in ("our-key", "")] == [REPLY, None]


@pytest.mark.parametrize("key", ["", PLACEHOLDER])
def test_and_one_that_has_no_real_key_in_its_seal_is_not_published(key):
    calls = (sealed(key=key, seals_with_key=True), sealed(seals_with_key=True))
    published = Masker(PersonalDataMasker(), answers=False).answer(Answer(model_calls=calls))
    assert [call.sealed for call in published.model_calls] == [None, calls[1].sealed]


def test_a_reply_is_opened_by_its_request_with_any_key_or_none():
    assert [opened(sealed(), HELLO, key) for key in ("our-key", "theirs", "")] == [REPLY] * 3


@pytest.mark.parametrize(
    "other",
    [
        SentRequest(HELLO.route, {}, asking("Hullo")),
        SentRequest(HELLO.route, {"x-route": "b"}, HELLO.body),
        SentRequest("POST other/v1/chat", {}, HELLO.body),
    ],
)
def test_and_by_no_other_request_though_its_digest_is_known(other):
    other.__dict__["digest"] = HELLO.digest
    assert opened(sealed(), other, "our-key") is None


def test_it_is_compressed_unreadable_and_never_the_same_twice():
    one, other = (base64.b64decode(sealed().sealed) for _ in range(2))
    assert len(one) < 200 and b"Ann" not in one and one[12:] != other[12:]


@pytest.mark.parametrize(
    "body",
    [
        None,
        "the digest of an upload",
        {"query": "a search of a vector store"},
        {"model": "m", "name": "a new assistant"},
        *(asking("Hi", **{name: "x"}) for name in ("conversation", "container", "cachedContent")),
        asking("Hi", mcp_servers=[{"url": "https://tools.example"}]),
        asking("Hi", prompt={"id": "pmpt_1"}),
        *(
            asking("Hi", tools=[{"name": "own"}, {name: "x"}])
            for name in ("vector_store_ids", "server_url", "connector_id", "fileSearch")
        ),
        asking("Hi", tools=[{"type": "code_execution_20250825", "name": "code_execution"}]),
        *(asking([{name: "f"}]) for name in ("file_id", "file_uri", "fileUri")),
        asking("Hi", tools=[{"type": "code_interpreter", "container": "cntr_1"}]),
        asking("Hi", tools=[{"file_search": {"file_search_store_names": ["s"]}}]),
        asking("Hi", data_sources=[{"type": "azure_search"}]),
        asking("Hi", previous_response_id="⟨id 1⟩"),  # from a database, say
        asking("Hi", previous_interaction_id="⟨id 1⟩"),
        asking("Hi", agent="deep-research"),
        asking([{"uri": "https://generativelanguage.googleapis.com/v1beta/files/f"}]),
        asking("Hi", providerOptions={"openai": {"conversation": "conv_1"}}),
        asking("Hi", tools=[{"type": "provider", "id": "openai.file_search", "name": "find"}]),
    ],
)
def test_a_reply_that_may_hold_the_account_s_data_needs_its_key_too(body):
    request = SentRequest(HELLO.route, {}, body)
    found = [opened(sealed(request), request, key) for key in ("our-key", "theirs", "")]
    assert found == [REPLY, None, None]


@pytest.mark.parametrize(
    "body",
    [
        {"model": "m", "prompt": "Once upon"},
        {"contents": [{"parts": [{"text": "Hi"}]}]},
        asking('Is "file_id":"f" valid?', tools=[{"name": "f", "properties": {"file_id": {}}}]),
        asking("Hi", previous_response_id="resp_from_an_earlier_reply"),
        asking("Hi", tools=[{"type": "function"}, {"type": "custom"}, {"type": "web_search"}]),
        asking("Hi", tools=[{"functionDeclarations": []}, {"googleSearch": {}}]),
    ],
)
def test_one_that_only_looks_like_that_does_not(body):
    request = SentRequest(HELLO.route, {}, body)
    assert opened(sealed(request), request, "") == REPLY


def test_a_damaged_one_is_as_none():
    call = sealed()
    for text in ("", "not base64", call.sealed[:8], call.sealed[:-8], "AAAA" + call.sealed[4:]):
        assert opened(replace(call, sealed=text), HELLO, "our-key") is None
    assert opened(ModelCall("d"), HELLO, "") is opened(ModelCall("d", reply=""), HELLO, "") is None


def test_a_released_recording_of_sound_is_read_from_base64():
    call = ModelCall("d", reply="//s=", binary=True, content_type="audio/mpeg")
    assert opened(call, HELLO, "") == Response(200, {"content-type": "audio/mpeg"}, b"\xff\xfb")


def test_a_recording_in_the_released_format_replays_and_is_sealed_from_then_on(stage, model):
    reply = '{"choices": [{"message": {"role": "assistant", "content": "From before."}}]}'
    # The digest is the one that the release gave this request.
    released = Answer(model_calls=(ModelCall("a34f214dd7574786", reply=reply),))
    first = stage.play(Client.chat, released)
    assert "From before" not in msgspec.json.encode(first.model_calls).decode()
    second = stage.play(Client.chat, first)
    assert (first.output, second.output, model.calls) == ("From before.", "From before.", 0)
    assert second.model_calls[0].sealed == first.model_calls[0].sealed  # so it is stored once


@pytest.mark.parametrize("where", ["authorization", "x-api-key", "?key="])
def test_a_job_with_no_key_replays_all_but_the_account_s_data(stage, model, monkeypatch, where):
    def act(client):
        key = client.headers.pop("authorization").split()[1]
        path = "/chat/completions" + (where + key) * (where == "?key=")
        client.headers |= {} if where == "?key=" else {where: key}
        return str(client.post(path, asking("Hi", **more)))

    more = {}
    plain = stage.play(act)
    more = {"conversation": "c"}
    held = stage.play(act)
    assert replayed(stage.play(act, held)) == ["exact"]
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(name)
    with pytest.raises(NoKey, match="reads the account"):
        stage.play(act, held)
    more = {}
    assert (stage.play(act, plain).output, model.calls) == (plain.output, 2)


def test_the_token_from_an_exchange_is_not_opened_without_the_assertion(stage, model):
    def exchanges(client):
        assertion = ".".join(secrets.token_urlsafe(48) for _ in range(3))  # a job's identity
        del client.headers["authorization"]
        return str(client.post("/oauth/token", {"grant_type": "jwt", "assertion": assertion}))

    model.faults.append(Reply({"access_token": "sesame"}))
    assert "sesame" not in stage.play(exchanges, stage.play(exchanges), offline=True).output
