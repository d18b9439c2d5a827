"""Which requests count as the same, and how two that differ are described."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import pytest
from goldgate.relay.stored_replies import StoredReplies

from goldgate.records.answers import Answer, ModelCall
from goldgate.relay import clock
from goldgate.relay.difference import first_difference
from goldgate.relay.sent import Sent
from goldgate.relay.steps import Step

URL = "https://api.example.com/v1/messages"
TOOL = {
    "name": "refund",
    "description": "Pays.",
    "input_schema": {"properties": {"a": {}, "b": {}}},
}
BODY = {"model": "m", "system": "Be brief.", "messages": [{"role": "user", "content": "Hi"}]}
THEN, NOW = datetime(2031, 3, 4, 12, 5, 7, tzinfo=UTC), datetime(2031, 11, 28, 12, 41, tzinfo=UTC)


def sent(url=URL, headers=None, indent=None, **more):
    content = json.dumps({"tools": [TOOL], **BODY, **more}, indent=indent, sort_keys=False)
    return Sent.over_http("POST", url, headers or {}, content.encode())


@pytest.mark.parametrize(
    "other",
    [
        sent(indent=2),
        sent(tools=[dict(reversed(TOOL.items()))]),
        sent(f"{URL}?key=secret-value", {"Authorization": "Bearer x", "X-Api-Key": "y"}),
        sent(headers={"User-Agent": "sdk/2", "X-Stainless-Retry-Count": "1", "traceparent": "00"}),
        sent(metadata={"user_id": "7"}, prompt_cache_key="random"),
    ],
)
def test_spelling_credentials_and_bookkeeping_do_not_count(other):
    assert other.digest == sent().digest and "secret-value" not in repr(other)


@pytest.mark.parametrize(
    "other",
    [
        sent(URL.replace("api.", "gateway.")),
        sent(f"{URL}?api-version=2"),
        sent(headers={"anthropic-beta": "more"}),
        sent(headers={"x-gateway-route": "cheap"}),
        sent(tools=[TOOL | {"input_schema": {"properties": {"b": {}, "a": {}}}}]),
        sent(stream=True),
    ],
)
def test_whatever_may_change_the_reply_counts(other):
    assert other.digest != sent().digest


def test_a_local_port_counts_where_a_file_fixes_it():
    def at(port, files):
        url = f"http://localhost:{port}/v1"
        return Sent.over_http("POST", url, {}, b"{}", lambda text: files).digest

    assert at(1, []) == at(2, []) and at(1, [".env"]) != at(2, [".env"])


@pytest.mark.parametrize(
    ("request_", "is_served"),
    [
        (sent(headers={"X-Stainless-Read-Timeout": "600"}), True),
        (sent(headers={"X-Stainless-Read-Timeout": "None"}), True),
        (sent(headers={"X-Stainless-Read-Timeout": "0.5"}), False),
        (replace(sent(), has_key=False), False),
    ],
)
def test_a_reply_that_the_client_would_not_have_got_is_not_replayed(request_, is_served):
    call = ModelCall(sent().digest, reply="{}", seconds=2, key="OPENAI_API_KEY")
    assert StoredReplies([Answer(model_calls=(call,))]).serve(Step(request_)) == is_served


def test_a_token_in_the_body_is_not_kept_and_an_upload_s_boundary_does_not_count():
    assert "t0ken" not in repr(sent(mcp_servers=[{"authorization_token": "t0ken"}]))
    one, other = (
        Sent.over_http("POST", URL, {"content-type": f"m/f; boundary={b}"}, f"--{b}\nx".encode())
        for b in ("abc", "def")
    )
    assert one.digest == other.digest


def test_an_id_made_up_for_a_call_of_gemini_s_does_not_count_but_an_argument_does():
    def called(id_, order):
        return sent(contents=[{"parts": [{"functionCall": {"id": id_, "args": {"id": order}}}]}])

    assert called("a", 1).digest == called("b", 1).digest != called("a", 2).digest


def step(prompt, moment):
    request = sent(system=prompt)
    span = (moment.timestamp() - 1, moment.timestamp() + 1)
    return Step(request, readings=clock.readings(request.canonical, [span]))


def replays(before, after):
    old = step(before, THEN)
    call = ModelCall(old.sent.digest, old.timeless_digest, "{}", readings=old.readings)
    return StoredReplies([Answer(model_calls=(call,))]).serve(step(after, NOW))


@pytest.mark.parametrize(
    "written",
    [
        str,
        datetime.isoformat,
        datetime.ctime,
        datetime.timestamp,
        lambda moment: int(moment.timestamp() * 1000),
        lambda moment: moment.astimezone(timezone(timedelta(hours=13))).isoformat(),
        lambda moment: moment.astimezone(timezone(timedelta(hours=5.5))).strftime("%F %H:%M"),
        *(
            lambda moment, form=form: moment.strftime(form)
            for form in (
                "%F", "%A, %B %d, %Y", "%-d %b %Y", "%m/%d/%Y", "%d.%m.%Y", "%x", "%F (%A)",
                "%I:%M %p", "%a, %d %b %Y %T GMT", "Today is %A", "%A, %B %-d", "\n%F\n%R",
            )
        ),
    ],
)  # fmt: skip
def test_the_current_date_or_time_does_not_defeat_replay(written):
    assert replays(f"Now: {written(THEN)}. Open at 9:00.", f"Now: {written(NOW)}. Open at 9:00.")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Today is 2031-03-04. Ends 2031-06-01.", "Today is 2031-11-28. Ends 2031-06-02."),
        ("Today is 2031-03-04. Ends 2031-03-05.", "Today is 2031-11-28. Ends 2031-11-29."),
        ("Today is 2031-03-04. Open at 9:00.", "Today is 2031-11-28. Open at 9:30."),
        ("Today is 2031-03-04.", "Today is 2031-11-29."),
        ("Today is 2031-03-04.", "Today is November 28, 2031."),
        ("Ends 2031-01-01.", "Ends 2031-11-28."),
    ],
)
def test_an_edited_date_does(before, after):
    assert not replays(before, after)


def test_a_replayed_reply_may_repeat_the_date_on_which_it_was_given():
    assert replays("It is 2031-03-04. You said 2031-03-04", "It is 2031-11-28. You said 2031-03-04")


def answer(*requests):
    return Answer(model_calls=tuple(ModelCall(each.digest, request=each.body) for each in requests))


@pytest.mark.parametrize(
    ("change", "part", "before", "after"),
    [
        ({"system": "Be brief.\nBe rude."}, "system prompt", (), ("Be rude.",)),
        ({"model": "n"}, "model", ("m",), ("n",)),
        ({"tools": []}, "tool `refund`", ("refund",), ()),
        ({"tools": [TOOL | {"description": ""}]}, "tool `refund`: description", ("Pays.",), ()),
        ({"max_tokens": 5}, "`max_tokens`", (), ("5",)),
        ({"messages": [{"role": "user", "content": "Ho"}]}, "message 1 (user)", ("Hi",), ("Ho",)),
    ],
)  # fmt: skip
def test_the_first_request_that_differs_is_named_by_its_part(change, part, before, after):
    first = sent(system="Route.")
    seen = first_difference(answer(first, sent()), answer(first, sent(**change)))
    assert (seen.call, seen.part, seen.before, seen.after) == (2, part, before, after)
    assert seen.others == ()


def test_a_long_line_is_shown_where_it_changes_and_a_missing_request_is_not_guessed():
    base, head = (answer(sent(system=f"{'a ' * 500}{word}{' z' * 500}")) for word in ("old", "new"))
    [line] = first_difference(base, head).after
    assert "a new z" in line and len(line) < 170
    assert first_difference(base, base) is None
    assert first_difference(Answer(model_calls=(ModelCall("1"),)), head) is None
    assert "did not make" in first_difference(answer(sent()), answer(sent(), sent(model="n"))).part
