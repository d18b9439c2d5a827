"""What an endpoint is sent, and how its reply is found."""

import json
from uuid import UUID

import pytest

from goldgate.agents.request import AgentRequest
from goldgate.agents.urls import proxy_for
from goldgate.config.environment import Environment
from goldgate.records.cases import Stimulus
from goldgate.records.errors import UsageError
from goldgate.suite.settings_file import parse_settings
from tests.agents.asking import answer, answers, reply_of, turns
from tests.standins.server import Reply, Server
from tests.toy import having

HELLO = [{"role": "user", "content": "hello"}]


def sent(project, settings, *requests, path=""):
    with Server(lambda _: Reply("ok")) as server:
        answers(project, f'url = "{server.url}{path}", {settings}', {}, *requests)
    return server.requests


def read(project, settings, body, kind="application/json"):
    with Server(lambda _: Reply(body, headers={"content-type": kind})) as server:
        return answer(project, f'url = "{server.url}"{settings}', {})


@pytest.mark.parametrize(
    ("api", "path", "route", "body"),
    [
        ("openai", "/v1/", "/v1/chat/completions", {"messages": HELLO}),
        ("openai", "/v1/responses", "/v1/responses", {"input": HELLO}),
        ("anthropic", "", "/v1/messages", {"max_tokens": 4096, "messages": HELLO}),
        ("anthropic", "/bot", "/bot", {"max_tokens": 4096, "messages": HELLO}),
    ],
)
def test_an_api_gets_its_own_request_and_body_adds_to_it(project, api, path, route, body):
    [request] = sent(project, f'api = "{api}", body.model = "bot"', "hello", path=path)
    assert (request.path, request.json) == (route, {"model": "bot", **body})


def test_an_ai_sdk_route_gets_what_use_chat_sends(project):
    _, request = sent(project, 'api = "ai-sdk"', *turns("a", "b"))
    assert (request.path, request.json["id"]) == ("/api/chat", "one")
    assert [(each["role"], each["parts"]) for each in request.json["messages"]] == [
        (role, [{"type": "text", "text": text}])
        for role, text in (("user", "a"), ("assistant", "ok"), ("user", "b"))
    ]


def test_an_ai_sdk_route_gets_its_earlier_tool_calls_back(project):
    signed = {"google": {"thoughtSignature": "s"}}
    call = {"type": "tool-input-available", "toolName": "find", "input": {"order": 7}}
    events = [
        {"type": "start-step"},
        call | {"toolCallId": "1", "providerMetadata": signed},
        call | {"toolCallId": "2", "dynamic": True},
        call | {"toolCallId": "never answered"},
        {"type": "tool-output-error", "toolCallId": "2", "errorText": "down"},
        {"type": "tool-output-available", "toolCallId": "1", "output": {"sent": True}},
        {"type": "start-step"},
        {"type": "text-start", "id": "0"},
        {"type": "text-delta", "id": "0", "delta": "o"},
        {"type": "text-delta", "id": "0", "delta": "k"},
        {"type": "finish"},
    ]
    stream = "".join(f"data: {json.dumps(each)}\n\n" for each in events)
    with Server(lambda _: Reply(stream, headers={"content-type": "text/event-stream"})) as server:
        answers(project, f'url = "{server.url}", api = "ai-sdk"', {}, *turns("a", "b"))
    asked = {"input": {"order": 7}}
    found = {"state": "output-available", "output": {"sent": True}, "callProviderMetadata": signed}
    failed = {"state": "output-error", "errorText": "down"}
    assert server.requests[1].json["messages"][1]["parts"] == [
        {"type": "step-start"},
        {"type": "tool-find", "toolCallId": "1", **asked, **found},
        {"type": "dynamic-tool", "toolName": "find", "toolCallId": "2", **asked, **failed},
        {"type": "step-start"},
        {"type": "text", "text": "ok"},
    ]


def test_an_ai_sdk_turn_with_tool_calls_and_no_text_stays_in_the_history(project):
    def handle(request):
        said = request.json["messages"][-1]["content"]
        events = [
            {"type": "tool-input-available", "toolCallId": said, "toolName": "find", "input": {}},
            {"type": "tool-output-available", "toolCallId": said, "output": "found"},
            *[{"type": "text-delta", "id": "0", "delta": "ok"}] * (said != "a"),
            {"type": "finish"},
        ]
        stream = "".join(f"data: {json.dumps(each)}\n\n" for each in events)
        return Reply(stream, headers={"content-type": "text/event-stream"})

    case = {"id": "a", "turns": [{"input": each} for each in "abc"], "must_include": "ok"}
    with Server(handle) as server:
        settings = f'[suites.s.agent]\nurl = "{server.url}"\napi = "ai-sdk"'
        project.commit({"goldgate.toml": settings, "evals/cases.jsonl": [case]})
        assert project.goldgate("run").exit_code == 0
    history = server.requests[2].json["messages"]
    assert [(each["role"], [part["type"] for part in each["parts"]]) for each in history] == [
        ("user", ["text"]),
        ("assistant", ["tool-find"]),
        ("user", ["text"]),
        ("assistant", ["tool-find", "text"]),
        ("user", ["text"]),
    ]


def test_an_ai_sdk_message_keeps_its_uuid_from_turn_to_turn(project):
    first, second = sent(project, 'api = "ai-sdk"', *turns("a", "b"))
    ids = [UUID(each["id"]) for each in second.json["messages"]]
    assert (len(set(ids)), str(ids[0])) == (3, first.json["messages"][0]["id"])


def test_a_uuid_is_new_for_each_turn_and_the_session_is_one_too(project):
    body = "body = { q = '{{ input }}', chat = '{{ session }}', id = '{{ uuid }}' }"
    request = AgentRequest(Stimulus("hello"))
    one, two = sent(project, f"{body}, headers.X-Id = '{{{{ uuid }}}}'", request, request)
    assert one.json["chat"] == two.json["chat"] == str(UUID(one.json["chat"]))
    assert one.headers["x-id"] == one.json["id"] == str(UUID(one.json["id"])) != two.json["id"]


TABLE = "{ q = 'Q: {{input}}', all = '{{ messages }}', user = ['{{ context.id }}'], k = '${K}' }"
TEXT = '{"q": "Q: {{input}}", "all": "{{ messages }}", "user": ["{{ context.id }}"], "k": "${K}"}'


@pytest.mark.parametrize("body", [TABLE, f"'{TEXT}'"])
def test_a_body_is_filled_in_and_the_cases_text_stays_text(project, monkeypatch, body):
    monkeypatch.setenv("K", "key")
    text = 'say "${K}" {{ session }} \\1'
    [request] = sent(project, f"body = {body}", Stimulus(text, context={"id": 7}))
    messages = [{"role": "user", "content": text}]
    assert request.json == {"q": f"Q: {text}", "all": messages, "user": [7], "k": "key"}


def test_a_cases_text_cannot_reshape_the_url_or_the_headers(project):
    text = "a&b=c#d\r\nX-More: e"
    [request] = sent(project, 'headers.X-Q = "{{ input }}"', text, path="/?q={{ input }}")
    assert (request.query, request.headers["x-q"]) == ({"q": text}, "a&b=c#d X-More: e")


def test_a_session_and_its_cookies_last_for_one_trial(project):
    def handle(request):
        return Reply("ok", headers={"set-cookie": f"last={request.json['input']}; Secure; Path=/"})

    with Server(handle) as server:
        agent = f'url = "{server.url}/t/{{{{ session }}}}", headers.X-Chat = "{{{{ session }}}}"'
        (a, b), (c, d) = turns("a", "b"), turns("c", "d", session="two")
        answers(project, agent, {}, a, c, b, d)
    assert [
        (each.path, each.headers["x-chat"], each.json["session"], each.headers.get("cookie"))
        for each in server.requests
    ] == [
        ("/t/one", "one", "one", None),
        ("/t/two", "two", "two", None),
        ("/t/one", "one", "one", "last=a"),
        ("/t/two", "two", "two", "last=c"),
    ]


PIECES = [{"d": {"t": "thirty "}}, {"note": "aside"}, {"d": {"t": "days"}}]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ({"d": {"t": "thirty days"}, "question": "aside"}, "application/json"),
        ("".join(f"data: {json.dumps(each)}\n\n" for each in PIECES), "text/event-stream"),
        ("".join(f"event: x\r\ndata: {json.dumps(e)}\r\n\r\n" for e in PIECES), "text/plain"),
        ("\n".join(map(json.dumps, PIECES)), "application/x-ndjson"),
    ],
)
def test_reply_names_the_text_in_a_whole_reply_or_in_each_event(project, body, kind):
    assert read(project, ', reply = "d.t"', body, kind).output == "thirty days"


def test_calls_and_the_revision_are_still_read_beside_the_reply(project):
    found = read(
        project, ', reply = "said"', {"said": "ok", "tool_calls": ["pay"], "revision": "a1"}
    )
    assert (found.output, found.calls[0].name, found.revision) == ("ok", "pay", "a1")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"text": "hi"}, '`reply` finds nothing at d.t in: {"text": "hi"}'),
        ("plain words", "finds nothing"),
        ('data: {"d": {"t": "hi"}}\n\ndata: {"error": "down"}\n\n', "with an error: down"),
    ],
)
def test_a_reply_without_the_text_is_a_crash(project, body, cause):
    assert cause in read(project, ', reply = "d.t"', body, "text/plain").error


@pytest.mark.parametrize("charset", ["iso-8859-1", "utf-16", "UTF-8"])
def test_a_declared_charset_is_used(project, charset):
    body = '{"output": "Grüße"}'.encode(charset)
    assert read(project, "", body, f"application/json; charset={charset}").output == "Grüße"


def test_a_loopback_agent_is_not_asked_through_a_proxy(project, monkeypatch):
    with Server(lambda _: Reply("proxy")) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert (read(project, "", "direct", "text/plain").output, proxy.requests) == ("direct", [])


@pytest.mark.parametrize(
    ("host", "proxy"),
    [("localhost:8", None), ("[::1]", None), ("a.inside.example", None), ("out.example", "p")],
)
def test_which_hosts_go_through_the_proxy(host, proxy):
    assert proxy_for(f"http://{host}", {"HTTP_PROXY": "p", "NO_PROXY": ".inside.example"}) == proxy


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("body = { q = '{{ question }}' }", "there is no {{ question }}; known: input"),
        ("body = { q = 'hello' }", "it sends no question"),
        ("""body = '{"q": {{ input }}}'""", "a placeholder stands inside a string"),
        ("url = 'http://a/{{ sesion }}'", "url: there is no {{ sesion }}"),
        ("start = ' '", "start: is empty"),
        ("reply = 'choices[0'", "expected a JMESPath"),
        ("api = 'vercel'", '"ai-sdk"'),
    ],
)
def test_a_bad_setting_says_how_to_mend_it(setting, cause):
    with pytest.raises(UsageError, match=r"goldgate\.toml:2: ") as caught:
        parse_settings(f"[suites.s.agent]\n{setting}".encode(), Environment())
    assert cause in str(caught.value)


def test_an_http_agent_gets_the_stimulus_and_never_the_expectation(project, monkeypatch):
    messages = [{"role": "user", "content": "Grüße"}]
    with Server(lambda request: Reply({"output": "hi"})) as server:
        monkeypatch.setenv("AGENT_URL", server.url)
        monkeypatch.setenv("APP_TOKEN", "a-long-secret")
        agent = 'headers = { Authorization = "Bearer ${APP_TOKEN}" }'
        answer = reply_of(project, agent, {}, {"messages": messages, "context": {"user": 7}})
    (request,) = server.requests
    assert request.json == {"input": "Grüße", "messages": messages, "context": {"user": 7}}
    assert (request.headers["authorization"], answer["output"]) == ("Bearer a-long-secret", "hi")


SERVER = """\
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{self.path} {open('prompt.md').read()}".encode())
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def test_start_serves_each_revision_on_its_own_port(toy):
    settings = (
        '[suites.s]\nagent = { start = "python s.py", url = "http://localhost:${PORT}/ask" }\n'
    )
    cases = [{"id": name, "input": "", "must_include": ["/ask", name]} for name in ("one", "two")]
    files = {"s.py": SERVER, "prompt.md": "one two", "evals/cases.jsonl": cases}
    toy.start(files | {"goldgate.toml": settings}, record=False)
    assert having(toy.check({"prompt.md": "one"}), "regressed") == ["two"]


def test_text_that_happens_to_be_json_is_left_as_it_is(project):
    with Server(lambda request: Reply("12.50")) as server:
        assert reply_of(project, f'url = "{server.url}"', {})["output"] == "12.50"
