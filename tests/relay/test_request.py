"""Which requests count as the same."""

import json
from functools import partial

import pytest
from multidict import CIMultiDict

from goldgate.relay.request import SentRequest

URL = "https://api.example.com/v1/messages"
SCHEMA = {"properties": {"a": {}, "b": {}}}
TOOL = {"name": "refund", "description": "Pays.", "input_schema": SCHEMA}
BODY = {"model": "m", "system": "Be brief.", "messages": [{"role": "user", "content": "Hi"}]}


def sent(url=URL, headers=None, indent=None, method="POST", **more):
    content = json.dumps({"tools": [TOOL], **BODY, **more}, indent=indent)
    return SentRequest.over_http(method, url, headers or {}, content.encode())


request = partial(partial, sent)  # made in the test, so that a fault fails only that


@pytest.mark.parametrize(
    "names",
    [
        "Authorization X-Api-Key api-key x-goog-api-key Proxy-Authorization Cookie",
        "x-portkey-api-key Helicone-Auth cf-aig-authorization Ocp-Apim-Subscription-Key",
        "OpenAI-Organization OpenAI-Project anthropic-workspace-id",
        "Host Accept Accept-Encoding Connection Keep-Alive Content-Length Content-Type",
        "Transfer-Encoding TE Expect Sec-Fetch-Mode",
        "traceparent tracestate baggage b3 X-B3-TraceId sentry-trace x-datadog-trace-id",
        "x-goldgate-trial User-Agent X-Stainless-Retry-Count x-goog-api-client",
    ],
)
def test_credential_transport_tracing_and_sdk_headers_are_left_out(names):
    assert sent(headers=dict.fromkeys(names.split(), "1")) == sent()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (request(), request(indent=2)),
        (request(x={"y": {"a": 1, "b": 2}}), request(x={"y": {"b": 2, "a": 1}})),
        (request(), request(tools=[dict(reversed(TOOL.items()))])),
        (request(), request(f"{URL}?key=secret")),
        (request(f"{URL}?a=1&b=2"), request(f"{URL}?b=2&a=1")),
        (request(headers={"a": "1", "B": "2"}), request(headers={"b": "2", "A": "1"})),
        (request(headers={"anthropic-beta": "a,b"}), request(headers={"anthropic-beta": "b, a"})),
        (request(a=SCHEMA, b={"properties": {}}), request(b={"properties": {}}, a=SCHEMA)),
        (
            request(x={"a": SCHEMA, "b": {"properties": {}}}),
            request(x={"b": {"properties": {}}, "a": SCHEMA}),
        ),
        (request(messages=[SCHEMA]), request(messages=[{"properties": {"b": {}, "a": {}}}])),
    ],
)
def test_how_a_request_is_spelt_does_not_count(one, other):
    assert one().digest == other().digest


@pytest.mark.parametrize(
    "other",
    [
        request(method="PUT"),
        request(URL.replace("api.", "gateway.")),
        request(URL.replace(".com", ".com:8443")),
        request(URL.replace("v1", "v2")),
        request(f"{URL}?api-version=2"),
        request(f"{URL}?routing_key=2"),
        request(headers={"anthropic-beta": "more"}),
        request(headers={"x-portkey-config": "pc-bad"}),
        request(headers={"x-portkey-virtual-key": "other"}),
        request(headers={"hostile": "1"}),
        request(metadata={"user_id": "7"}),
        request(prompt_cache_key="shop"),
        request(authorization="a field like any other"),
        request(stream=True),
        request(x={"properties": 1}),
        request(tools=[TOOL | {"input_schema": {"properties": {"b": {}, "a": {}}}}]),
        request(tools=[TOOL | {"input_schema": SCHEMA | {"authorization": "x"}}]),
    ],
)
def test_everything_else_counts(other):
    assert other().digest != sent().digest


def test_the_order_of_a_gateway_s_fallbacks_counts():
    one, other = ({"x-fallbacks": each} for each in ("small,large", "large,small"))
    assert sent(headers=one).digest != sent(headers=other).digest


def test_each_value_of_a_repeated_header_counts():
    one, other = (CIMultiDict([("anthropic-beta", a), ("anthropic-beta", "z")]) for a in "ab")
    assert sent(headers=one).digest != sent(headers=other).digest


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::1]"])
def test_a_local_port_counts_only_where_it_is_fixed(host):
    def at(port, fixed=()):
        url = f"http://{host}:{port}/v1"
        return SentRequest.over_http(
            "POST", url, {}, b"{}", lambda address: address in fixed
        ).digest

    fixed = [f"{host}:1", f"{host}:2"]
    assert at(1) == at(2) and at(1, fixed) != at(2, fixed)


def test_content_that_is_no_json_object_counts_but_for_an_upload_s_boundary():
    def upload(boundary, text):
        headers = {"content-type": f'multipart/form-data; boundary="{boundary}"'}
        return SentRequest.over_http("POST", URL, headers, f"--{boundary}\n{text}".encode())

    assert upload("abc", "x").digest == upload("def", "x").digest != upload("abc", "y").digest
    contents = (b"[1]", b"[2]", b"[" * 100_000, b"\xff")
    assert len({SentRequest.over_http("POST", URL, {}, each).digest for each in contents}) == 4
    assert SentRequest.over_http("GET", URL, {}, b"").body is None
    assert upload("abc", "x").model is None


def test_the_ai_gateway_s_model_is_read_from_a_header_and_counts():
    def through_gateway(model, version):
        body = {"prompt": BODY["messages"], "headers": {"user-agent": version}}
        headers = {"ai-language-model-id": model, "ai-o11y-region": version}
        return SentRequest.over_http("POST", URL, headers, json.dumps(body).encode())

    one = through_gateway("a/m", "1")
    assert (one.model, one.parsed.messages[0].text) == ("a/m", "Hi")
    assert through_gateway("a/m", "2") == one != through_gateway("b/m", "1")


def test_gemini_s_model_is_read_from_the_path():
    url = "https://api.example.com/v1beta/models/gemini-2.5-flash:generateContent"
    assert (sent(url, model=None).model, sent().model) == ("gemini-2.5-flash", "m")


@pytest.mark.parametrize(
    ("roles", "system", "read"),
    [
        ("system user assistant user assistant user", "0", ["4", "5"]),
        ("user assistant user", "", ["1", "2"]),
        ("system user user", "0", ["1", "2"]),
    ],
)
def test_of_a_long_history_only_the_prompt_and_the_newest_messages_are_read(roles, system, read):
    messages = [{"role": role, "content": str(n)} for n, role in enumerate(roles.split())]
    asked = sent(system=None, messages=messages).parsed
    assert [said.text for said in sent(messages=None, input="Hi").parsed.messages] == ["Hi"]
    assert sent(messages=["odd"]).parsed.messages == []
    assert (asked.system, [said.text for said in asked.messages]) == (system, read)


@pytest.mark.parametrize(("query", "kept"), [("", ""), ("?b=2&key=secret&a=X", "?a=X&b=2")])
def test_a_route_keeps_the_form_by_which_stored_recordings_are_found(query, kept):
    assert sent(URL + query).route == f"POST api.example.com/v1/messages{kept}"
