"""Errors, limits, streams and proxies, as the agent meets them through the relay."""

import socket
import threading

import pytest
from msgspec.structs import replace

from goldgate.llm.faults import Refused
from tests.relay.rig import FUNCTION
from tests.standins.sampling_model import KEY, helpful, refusal
from tests.standins.server import RESET, Reply, Server

SORRY = """
def answer(question):
    for attempt in range(2):
        try: return chat(question)
        except OSError as error: cause = error
    return f"Sorry: {type(cause).__name__} {cause}"
"""


def test_errors_reach_the_agent_and_are_never_recorded(rig, model):
    once = [refusal(500, "hiccup")]
    faults = {"down": refusal(503, "down"), "cut": RESET, "key": refusal(401, "bad key")}
    model.behave = lambda seen: (
        faults.get(seen.said[0]) or (once.pop() if once else None) or helpful(seen)
    )
    rig.commit(SORRY)
    down, cut, key, retried = rig.ask([*faults, "Hello"])
    assert (down.output, down.model_calls) == ("Sorry: OSError status 503", ())
    assert down.error == "every model call failed (HTTP 503: down)"
    assert "RemoteDisconnected" in cut.output and "connection" in cut.error
    assert isinstance(key, Refused) and KEY not in str(key)
    assert (retried.error, len(retried.model_calls)) == (None, 1)


@pytest.mark.slow
def test_a_rate_limit_is_waited_out_beyond_the_trial_s_time(rig, model):
    model.faults.append(Reply({}, 429, {"retry-after": "3"}))
    rig.commit("def answer(question): return chat(question)")
    [answer] = rig.ask(["Hello"], agent=replace(FUNCTION, timeout=2.9))
    assert (answer.error, len(model.requests), len(answer.model_calls)) == (None, 2, 1)


def test_a_stream_is_not_held_back_and_ends_when_the_agent_hangs_up(rig, model):
    ended = threading.Event()

    def endless():
        try:
            while not model.closing.wait(0.01):
                yield b'data: {"choices": [{"delta": {"content": "on and "}}]}\n\n'
        finally:
            ended.set()

    model.behave = lambda seen: (
        Reply(endless(), headers={"content-type": "text/event-stream"})
        if seen.said == ["Go"]
        else f"ended: {ended.wait(30)}"
    )
    rig.commit(
        "def answer(question):\n"
        "    said = [{'role': 'user', 'content': 'Go'}]\n"
        "    stream = send('/chat/completions', {'messages': said})\n"
        "    first = stream.readline().decode()\n"
        "    stream.close()\n"
        "    return first + chat('Well?')"
    )
    [answer] = rig.ask(["Hello"])
    assert "on and" in answer.output and answer.output.endswith("ended: True")
    assert [call.reply is None for call in answer.model_calls] == [True, False]


def test_a_call_goes_on_unchanged_and_by_the_agent_s_proxy(rig, model, monkeypatch):
    with Server(model.handle) as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        rig.commit(
            "import urllib.request as web\n"
            "def answer(question):\n"
            "    url = os.environ['OPENAI_BASE_URL'] + '/embeddings?a=%2F'\n"
            "    headers = {'api-key': os.environ['OPENAI_API_KEY'], 'x-mine': 'kept'}\n"
            "    return web.urlopen(web.Request(url, b'{ \"input\" : 1 }', headers)).reason"
        )
        [answer] = rig.ask(["Hello"])
    [request] = proxy.requests
    assert (request.body, request.query, model.requests) == (b'{ "input" : 1 }', {"a": "/"}, [])
    assert request.headers["x-mine"] == "kept" and "x-goldgate-trial" not in request.headers
    assert request.headers["host"] in model.url
    assert (len(answer.model_calls), answer.tool_calls) == (1, None)


def test_a_websocket_is_passed_through_and_leaves_the_tool_calls_unknown(rig, model, monkeypatch):
    rig.commit(
        "import aiohttp, aiohttp.web as web\n"
        "async def echo(request):\n"
        "    await (far := web.WebSocketResponse()).prepare(request)\n"
        "    await far.send_str(await far.receive_str() + request.path)\n"
        "    return far\n"
        "async def answer(question):\n"
        "    await (far := web.ServerRunner(web.Server(echo))).setup()\n"
        "    await web.TCPSite(far, '127.0.0.1', int(os.environ['FAR'])).start()\n"
        "    async with aiohttp.ClientSession() as session:\n"
        "        near = await session.ws_connect(os.environ['LIVE_URL'] + '/realtime')\n"
        "        await near.send_str(question)\n"
        "        return await near.receive_str() + chat('!')[0]"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = {"FAR": str(port), "LIVE_URL": f"http://127.0.0.1:{port}/v1"}
    [answer] = rig.ask(["Hello"], agent=replace(FUNCTION, env=env, relay=("LIVE_URL",)))
    assert (answer.output, answer.error, answer.tool_calls) == ("Hello/v1/realtime!", None, None)


def test_a_reply_in_an_unknown_dialect_leaves_the_tool_calls_unknown(rig, model):
    model.faults.append(Reply({"action": "refund"}))
    rig.commit("def answer(q): return post('/act', {'tools': [{'name': 'refund'}]}) and chat(q)")
    [answer] = rig.ask(["Hello"])
    assert (len(answer.model_calls), answer.tool_calls) == (2, None)


def test_a_redirect_is_the_agent_s_to_follow_and_a_token_is_not_recorded(rig, model):
    with Server(lambda request: Reply({})) as elsewhere:
        model.faults += [Reply({"access_token": "t"}), Reply({}, 307, {"location": elsewhere.url})]
        rig.commit("def answer(q):\n    post('/oauth/token', {})\n    return chat(q)")
        [answer] = rig.ask(["Hello"])
    assert "status 307" in answer.error and (answer.model_calls, elsewhere.requests) == ((), [])


@pytest.mark.parametrize("relay", [True, False])
def test_an_agent_with_a_default_of_its_own_works_as_before(rig, model, monkeypatch, relay):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")  # so that no mistake leaves the machine
    rig.commit(
        f"os.environ.setdefault('OPENAI_BASE_URL', '{model.url}')\nanswer = lambda q: chat(q)"
    )
    [answer] = rig.ask(["Hello"], agent=replace(FUNCTION, relay=relay))
    assert answer.output.startswith("Hello") and answer.tool_calls is None
    assert answer.model_calls == (() if relay else None)
    notes = rig.runner.relay.notes([answer])
    assert ["left `OPENAI_BASE_URL` alone, since `app.py`" in n for n in notes] == [True] * relay
