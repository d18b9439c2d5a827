"""Limits, streams, certificates and proxies, as the agent meets them through the relay."""

import asyncio
import gzip
import http.client
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from ipaddress import ip_address

import aiohttp
import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from msgspec.structs import replace

from goldgate.records.errors import BudgetSpent, ServiceDown
from goldgate.throttle import Busy
from tests.relay.rig import FUNCTION
from tests.relay.stage import Client, asking, until
from tests.standins.sampling_model import refusal
from tests.standins.server import HANG, Reply, Server


@pytest.mark.slow
def test_a_rate_limit_is_waited_out_beyond_the_trial_s_time(rig, model):
    model.faults.append(Reply({}, 429, {"retry-after": "3"}))
    rig.commit("def answer(question): return chat(question)")
    [answer] = rig.ask(["Hello"], agent=replace(FUNCTION, timeout=2.9))
    assert (answer.error, len(model.requests), len(answer.model_calls)) == (None, 2, 1)


def test_a_rate_limit_is_not_the_agent_s_time_nor_its_failure(stage, model, quick_retries):
    model.faults.append(Reply({}, 429, {"retry-after": "0.1"}))
    answer = stage.play(Client.chat)
    [call] = answer.model_calls
    assert (answer.error, call.error, len(model.requests)) == (None, None, 2)
    assert stage.tape.delays.seconds == stage.tape.delays.seconds >= 0.1


def test_a_rate_limit_that_lasts_says_nothing_about_the_agent(stage, model):
    model.faults.append(Reply({}, 429, {"retry-after": "3600"}))
    said = []
    with pytest.raises(ServiceDown, match=r"`gpt-4o` at 127\S+ asks for a wait"):
        stage.play(lambda client: said.append(client.tries()) or "Sorry.")
    assert said[0].startswith("Sorry: 429") and "asks for a wait" in said[0]


def test_a_spent_quota_is_not_waited_for(stage, model):
    model.faults.append(refusal(429, "insufficient_quota"))
    with pytest.raises(ServiceDown, match="spend limit"):
        stage.play(Client.chat)
    assert stage.tape.exchanges[0].call.error and len(model.requests) == 1


def test_but_one_model_s_rate_limit_does_not_stop_a_fallback_to_another(stage, model):
    model.faults.append(Reply({}, 429, {"retry-after": "3600"}))
    answer = stage.play(lambda client: client.tries() and client.chat(model="gpt-4o-mini"))
    assert answer.error is None and "asks for a wait" in answer.model_calls[0].error


def test_a_trial_whose_call_gave_up_behind_a_rate_limit_is_tried_again(stage, model):
    model.faults.append(Reply({}, 429, {"retry-after": "10"}))

    def act(client):
        connection = client.begin("/chat/completions", asking("Hello"))
        until(lambda: model.requests and stage.tape.delays.seconds > 0.05)
        connection.close()
        until(lambda: stage.tape.exchanges[0].call)
        return "Sorry."

    with pytest.raises(Busy, match="gave up"):
        stage.play(act)


def test_so_is_one_whose_call_had_lost_some_of_its_time_there(
    stage, model, quick_retries, monkeypatch
):
    monkeypatch.setattr("goldgate.relay.forwarding._NOTICEABLE", 0.01)
    model.faults += [Reply({}, 429, {"retry-after": "0.02"}), HANG]

    def act(client):
        connection = client.begin("/chat/completions", asking("Hello"))
        until(lambda: len(model.requests) == 2)
        connection.close()
        until(lambda: stage.tape.exchanges[0].call)
        return "Sorry."

    with pytest.raises(Busy, match="gave up"):
        stage.play(act)


def test_but_an_agent_that_gives_up_on_a_slow_model_has_given_its_answer(stage, model, monkeypatch):
    monkeypatch.setattr("goldgate.relay.forwarding._NOTICEABLE", 60)
    model.faults.append(HANG)

    def act(client):
        connection = client.begin("/chat/completions", asking("Hello"))
        until(lambda: model.requests)
        connection.close()
        until(lambda: stage.tape.exchanges[0].call)
        return "Sorry."

    answer = stage.play(act)
    assert (answer.output, answer.error) == ("Sorry.", None)


def test_a_stream_is_not_held_back_and_ends_when_the_agent_hangs_up(stage, model):
    ended = threading.Event()

    def endless():
        try:
            while not model.closing.wait(0.01):
                yield b'data: {"choices": [{"delta": {"content": "on and "}}]}\n\n'
        finally:
            ended.set()

    def act(client):
        with client.send("/chat/completions", asking("Go")) as stream:
            first = stream.readline().decode()
        return f"{first} {ended.wait(20)}"

    model.faults.append(Reply(endless(), headers={"content-type": "text/event-stream"}))
    answer = stage.play(act)
    assert "on and" in answer.output and answer.output.endswith("True") and not answer.error
    assert [(call.is_recorded, call.error) for call in answer.model_calls] == [(False, None)]
    assert stage.ledger.spending()[0].calls == 1


def test_nothing_is_added_to_a_request_and_a_packed_reply_arrives_readable(stage, model):
    headers = {"content-encoding": "gzip", "set-cookie": "a=1", "x-long": "x" * 20_000}
    model.faults += [Reply(gzip.compress(b"plain"), headers=headers)]
    own = {"accept-encoding": "unheard-of", "connection": "close", "x-long": "y" * 20_000}

    def act(client):
        reply = client.send("/a%7Eb/chat/completions?" + "q" * 20_000, asking("Hello"), own)
        client.chat()
        return str([reply.read(), *map(reply.getheader, ("content-encoding", "set-cookie"))])

    assert stage.play(act).output == str([b"plain", None, "a=1"])
    assert model.requests[0].path == "/v1/a%7Eb/chat/completions"
    first, second = (request.headers for request in model.requests)
    assert set(second) == {"host", "authorization", "accept-encoding", "content-length"}
    assert set(first) == {*second, "x-long"} and "unheard" not in first["accept-encoding"]


def test_a_header_in_latin_1_goes_through(stage, model):
    assert stage.play(lambda client: client.chat(headers={"x-title": "Café"})).error is None


def test_a_client_that_waits_for_leave_to_send_its_body_is_given_it(stage, model):
    def act(client):
        port = int(client.variables["GOLDGATE_RELAY_PORTS"].split()[0])
        with socket.create_connection(("127.0.0.1", port), timeout=5) as line:
            line.sendall(b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n")
            line.sendall(b"Expect: 100-continue\r\n\r\n")
            return line.recv(100).decode()

    assert stage.play(act).output.startswith("HTTP/1.1 100 Continue")


def test_closing_ends_the_calls_in_flight_and_frees_the_ports(stage, model):
    arrived = threading.Semaphore(0)
    model.behave = lambda seen: arrived.release() or HANG

    def act(client):
        connection = client.begin("/chat/completions", asking("Hello"))
        assert arrived.acquire(timeout=20)
        return connection

    with stage.opened():
        calls = [stage.outside(act)]
        stage.variables["OPENAI_BASE_URL"] = stage.variables["ANTHROPIC_BASE_URL"]
        calls.append(stage.outside(act))
        stage.run(stage.interceptor.close())
        for connection in calls:
            with pytest.raises(ConnectionError):
                connection.getresponse()
        for port in stage.variables["GOLDGATE_RELAY_PORTS"].split():
            with socket.create_server(("127.0.0.1", int(port))) as free:
                assert free.getsockname()[1] == int(port)


def test_a_packed_request_goes_on_as_it_is(stage, model):
    def act(client):
        connection = http.client.HTTPConnection(client.variables["ANTHROPIC_BASE_URL"][7:])
        connection.request("POST", "/", packed, {"content-encoding": "gzip"})
        return connection.getresponse().reason

    packed = gzip.compress(b"{}")
    model.faults.append(Reply({}))
    assert (stage.play(act).output, model.requests[0].body) == ("OK", packed)


@pytest.mark.parametrize(
    "cap", [{}, {"max_tokens": 1}, {"generationConfig": {"maxOutputTokens": 1}}]
)
def test_a_call_waits_for_the_budget_unless_its_cap_leaves_room(stage, model, cap):
    """Each uncapped call could spend it all. The wait is neither the agent's nor the model's."""
    stage.budget, both = 0.1, threading.Barrier(2, timeout=20)

    def behave(seen):
        if cap:
            both.wait()
        elif not model.seen:
            until(lambda: stage.tape.delays.seconds > 0.2)
        return "Done."

    def act(client):
        with ThreadPoolExecutor() as pool:
            return str([*pool.map(lambda q: client.chat(q, **cap), "ab")])

    model.behave = behave
    calls = stage.play(act).model_calls
    assert [call.error for call in calls] == [None, None]
    assert cap or min(call.seconds for call in calls) < stage.tape.delays.seconds


def test_the_model_s_time_is_the_agent_s(stage, model):
    model.behave = lambda seen: str(stage.tape.delays.seconds == stage.tape.delays.seconds)
    assert stage.play(Client.chat).output == "True"


@pytest.fixture
def secure(model, tmp_path, monkeypatch):
    """The model behind a certificate that nobody trusts, and the file that holds that."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=stand-in")
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    days = datetime(2020, 1, 1), datetime(2120, 1, 1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *days)
    certificate = builder.add_extension(loopback, False).sign(key, SHA256())
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (file := tmp_path / "own.pem").write_bytes(certificate.public_bytes(Encoding.PEM) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    server = Server(model.handle)
    server._http.socket = context.wrap_socket(server._http.socket, server_side=True)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url.replace("http", "https"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with server:
        yield file


@pytest.mark.parametrize(
    ("variables", "is_trusted"),
    [
        ({}, False),
        ({"NODE_EXTRA_CA_CERTS": "{}", "CURL_CA_BUNDLE": "{}.missing"}, True),
        ({"NODE_TLS_REJECT_UNAUTHORIZED": "0"}, True),
    ],
)
def test_a_certificate_is_trusted_if_the_agent_would_trust_it(
    stage, secure, model, monkeypatch, variables, is_trusted
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(secure))
    assert (stage.play(Client.chat).error is None, model.calls) == (is_trusted, is_trusted)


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


def test_a_websocket_is_passed_through_and_leaves_the_tool_calls_unknown(stage, model, monkeypatch):
    async def echo(request):
        if request.path != "/v1/realtime":
            return web.Response(status=403)
        await (far := web.WebSocketResponse(protocols=["b"])).prepare(request)
        await far.send_bytes((await far.receive_str() + request.headers["x-mine"]).encode())
        await far.close(code=4000)
        return far

    async def talk(url, headers):
        await (far := web.ServerRunner(web.Server(echo))).setup()
        await web.SockSite(far, listening).start()
        async with aiohttp.ClientSession(headers=headers | {"x-mine": "!"}) as session:
            with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                await session.ws_connect(f"{url}/closed")
            near = await session.ws_connect(f"{url}/realtime", protocols=["a", "b"])
            await near.send_str("Hello")
            heard = [near.protocol, *[(await near.receive(20)).data for _ in range(2)]]
        await far.cleanup()
        return str(heard)

    def act(client):
        client.chat(tools=[{"function": {"name": "look_up"}}])
        return asyncio.run(talk(client.variables["LIVE_URL"], client.headers))

    with socket.create_server(("127.0.0.1", 0)) as listening:
        monkeypatch.setenv("LIVE_URL", f"http://127.0.0.1:{listening.getsockname()[1]}/v1")
        answer = stage.play(act, agent=replace(FUNCTION, relay=("LIVE_URL",)))
    assert (answer.output, answer.tool_calls) == (str(["b", b"Hello!", 4000]), None)
    assert [call.error for call in answer.model_calls] == [None] * 3
    assert None in [spend.cost_usd for spend in stage.ledger.spending()]  # its cost is not known


def test_no_websocket_is_opened_once_the_budget_is_spent(stage, model):
    stage.budget = 0.0
    with pytest.raises(BudgetSpent):
        stage.play(lambda client: client.tries(headers={"connection": "Upgrade"}))
    assert not model.requests


def test_a_reply_in_an_unknown_dialect_leaves_the_tool_calls_unknown(rig, model):
    model.faults.append(Reply({"action": "refund"}))
    rig.commit("def answer(q): return post('/act', {'tools': [{'name': 'refund'}]}) and chat(q)")
    [answer] = rig.ask(["Hello"])
    assert (len(answer.model_calls), answer.tool_calls) == (2, None)


def test_a_redirect_is_the_agent_s_to_follow_and_leads_through_the_relay_if_it_can(stage, model):
    def act(client):
        return " ".join(client.send("/chat", asking("Hi")).getheader("location") for _ in range(2))

    with Server(lambda request: Reply({})) as elsewhere:
        for url in (model.url, elsewhere.url):
            model.faults.append(Reply({}, 307, {"location": f"{url}/v2"}))
        answer = stage.play(act)
    assert (answer.output, elsewhere.requests) == (f"/v2 {elsewhere.url}/v2", [])
    assert not any(call.is_recorded for call in answer.model_calls)


def test_a_file_is_sent_to_the_relay_whether_its_address_is_live_or_replayed(stage, model):
    def act(client):
        address = client.send("/upload", {}).getheader("x-goog-upload-url")
        return address.replace(client.variables["OPENAI_BASE_URL"].removesuffix("/v1"), "relay")

    model.faults.append(Reply("", headers={"x-goog-upload-url": f"{model.url}/upload?id=1"}))
    live = stage.play(act)
    assert live.output == stage.play(act, live).output == "relay/upload?id=1"
    assert len(model.requests) == 1


def test_a_stream_keeps_its_status_and_headers(stage, model):
    begun = threading.Event()

    def pieces():
        yield b"so"
        begun.wait(20)

    def act(client):
        reply = client.send("/speech", asking("Hello"))
        begun.set()
        return f"{reply.status} {reply.getheader('request-id')} {reply.read()}"

    model.faults.append(Reply(pieces(), 201, {"request-id": "r1"}))
    assert stage.play(act).output == "201 r1 b'so'"


@pytest.mark.parametrize("is_limited", [False, True])
def test_an_answer_says_whether_goldgate_held_a_call_back(
    stage, model, quick_retries, monkeypatch, is_limited
):
    monkeypatch.setattr("goldgate.relay.forwarding._NOTICEABLE", 0.01 if is_limited else 60)
    model.faults += [Reply({}, 429, {"retry-after": "0.02"})] * is_limited
    assert stage.play(Client.chat).was_held is is_limited


def test_a_cookie_from_one_reply_is_not_sent_with_later_calls(stage, model, monkeypatch):
    # aiohttp's own cookie jar would ignore a host that is given as an IP address.
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1".replace("127.0.0.1", "localhost"))
    model.faults.append(Reply({}, headers={"set-cookie": "session=1; Path=/"}))
    stage.play(lambda client: f"{client.post('/files', {})} {client.chat()}")
    assert ["cookie" in request.headers for request in model.requests] == [False, False]
