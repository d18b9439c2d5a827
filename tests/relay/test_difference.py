"""How the first request that differs is described."""

import json

import pytest

from goldgate.records.answers import Answer, ModelCall
from goldgate.records.report import RequestDifference
from goldgate.records.secrets import MASK, note_secrets
from goldgate.relay.difference import changed_result, first_difference
from goldgate.relay.request import SentRequest
from goldgate.relay.tape import Exchange

TOOL = {"name": "refund", "description": "Pays.", "input_schema": {"type": "object"}}
BODY = {"model": "m", "system": "Be brief.", "messages": [{"role": "user", "content": "Hi"}]}


def call(headers=None, route="POST /", **more):
    sent = SentRequest(route, headers or {}, {"tools": [TOOL], **BODY, **more})
    return Exchange(sent, sent, {}, keeps_request=True).record()


def answer(*calls):
    return Answer(model_calls=calls)


def differs(*sides):
    """The sides are the base's calls, head's, and perhaps those of the base's second go."""
    return first_difference(*(answer(*calls) for calls in sides))


def after_tools(*results, order=7):
    used = [
        {"type": "tool_use", "id": f"t{n}", "name": "refund", "input": {"order": order}}
        for n in range(len(results))
    ]
    given = [
        {"type": "tool_result", "tool_use_id": f"t{n}", "content": text}
        for n, text in enumerate(results)
    ]
    return call(
        messages=[{"role": "assistant", "content": used}, {"role": "user", "content": given}]
    )


@pytest.mark.parametrize(
    ("change", "part", "before", "after"),
    [
        ({"system": "Be brief.\nBe rude."}, "system prompt", (), ("Be rude.",)),
        ({"model": "n"}, "model", ("m",), ("n",)),
        ({"model": None}, "model", ("m",), ()),
        ({"tools": []}, "tool `refund`", ("refund",), ()),
        ({"tools": [TOOL | {"description": ""}]}, "tool `refund`: description", ("Pays.",), ()),
        ({"tools": [TOOL | {"strict": True}]}, "tool `refund`: `strict`", (), ("true",)),
        ({"max_tokens": 5}, "`max_tokens`", (), ("5",)),
        ({"max_tokens": 5, "previous_response_id": "r", "thread": {}}, "`max_tokens`", (), ("5",)),
        ({"messages": [{"role": "user", "content": "Ho"}]}, "message 1 (user)", ("Hi",), ("Ho",)),
        ({"headers": {"x-route": "cheap"}}, "header `x-route`", (), ()),
        ({"route": "POST /v2"}, "address, attachments or order of tools", (), ()),
    ],
)  # fmt: skip
def test_the_first_request_that_differs_is_named_by_its_part(change, part, before, after):
    first = call(system="Route.")
    seen = differs([first, call()], [first, call(**change)])
    assert seen == RequestDifference(2, part, before, after)


def test_further_parts_are_listed():
    seen = differs([call({"a": "1", "b": "1"})], [call({"a": "1", "b": "2"}, model="n", top_k=1)])
    assert (seen.part, seen.others) == ("model", ("`top_k`", "header `b`"))


def test_a_tool_s_result_is_named_by_its_tool_and_a_call_is_shown_with_its_arguments():
    one = differs([after_tools("late")], [after_tools("lost")])
    assert one == RequestDifference(1, "result of `refund` (message 2)", ("late",), ("lost",))
    second = differs([after_tools("a", "b")], [after_tools("a", "c")])
    assert second.part == "result of `refund` (message 2, result 2)"
    assert differs([after_tools("a")], [after_tools("a", order=8)]).after == (
        'refund({"order": 8})',
    )


@pytest.mark.parametrize(("given", "name"), [({"name": "pay"}, "`pay`"), ({}, "a tool")])
def test_a_result_whose_call_the_provider_holds(given, name):
    base, head = ([call(messages=[{"role": "tool", "content": text, **given}])] for text in "ab")
    assert differs(base, head).part == f"result of {name} (message 1)"


def test_calls_made_side_by_side_are_paired_in_any_order_and_with_their_likes():
    one, other = call(), call(model="n", system="Check.", top_k=1)
    assert differs([one, other], [other, one]) is None
    assert differs([other, one], [call(system="Be kind.")]).before == ("Be brief.",)


def test_a_call_more_or_fewer():
    assert differs([call()], [call()] * 2) == RequestDifference(
        2, "a call that the base did not make"
    )
    assert differs([call()] * 2, [call()]) == RequestDifference(2, "a call that is no longer made")


def test_a_missing_request_is_not_guessed():
    for pair in ([], [call()]), ([ModelCall("1")], [call()]):
        assert differs(*pair) is differs(*reversed(pair)) is None


def test_a_recording_from_before_headers_were_kept_shows_none_as_new():
    released = ModelCall("1", request={"tools": [TOOL], **BODY})
    assert differs([released], [call({"a": "1"}, model="n")]).others == ()


def test_only_a_few_lines_are_shown_and_a_long_one_where_it_changes():
    base, head = ([call(system=f"{'a ' * 500}{word}{' z' * 500}")] for word in ("old", "new"))
    [line] = differs(base, head).after
    assert line.startswith("…a ") and "a new z" in line and line.endswith("…") and len(line) < 170
    short = f"{'a ' * 50}new"
    assert differs([call(system=f"{'a ' * 50}old")], [call(system=short)]).after == (short,)
    base, head = ([call(system="".join(f"{n}\n{w}\n" for n in range(9)))] for w in ("old", "new"))
    seen = differs(base, head)
    assert (seen.before, seen.after) == (("old",) * 4, ("new",) * 4)


def test_a_secret_is_masked_and_a_header_s_value_is_not_even_kept():
    note_secrets([("PASSWORD", "hunter2")])
    seen = differs([call()], [call(system="It is hunter2", tools=[{"name": "hunter2"}])])
    assert seen.after == (f"It is {MASK}",) and "hunter2" not in repr(seen)
    assert "sesame" not in json.dumps(call({"x-gate": "sesame"}).request)


@pytest.mark.parametrize(("role", "named"), [("assistant", "assistant"), ("@team", "`@team`")])
def test_a_role_of_the_agent_s_own_is_quoted(role, named):
    first = {"role": "user", "content": "Hi"}
    base, head = ([call(messages=[first, {"role": role, "content": text}])] for text in "ab")
    assert differs(base, head).part == f"message 2 ({named})"


def test_an_option_is_shown_line_by_line_and_in_its_own_letters():
    seen = differs([call(stop=["end", "fin"])], [call(stop=["end", "té"])])
    assert [[line.strip() for line in side] for side in (seen.before, seen.after)] == [
        ['"fin"'],
        ['"té"'],
    ]


def test_what_also_differs_between_two_goes_of_the_base_is_left_out():
    base, head, again = (
        [call(system=f"Load 0.{load}.\nBe {tone}.", top_k=load)]
        for load, tone in [(1, "brief"), (2, "rude"), (3, "brief")]
    )
    assert differs(base, head, again) == RequestDifference(
        1, "system prompt", ("Be brief.",), ("Be rude.",)
    )


def test_a_difference_in_nothing_else_is_shown_and_put_down_to_chance():
    base, head, again = ([call(system=f"Load {load}")] for load in (1, 2, 3))
    assert differs(base, head, again) == RequestDifference(
        1, "system prompt", ("Load 1",), ("Load 2",), by_chance=True
    )
    for steady in base, [ModelCall("no request")]:
        assert not differs(base, head, steady).by_chance


@pytest.mark.parametrize(
    ("head", "again"), [("Load 1 now, be rude", "Load 2 now"), ("Load 1", "Load 2 now")]
)
def test_words_that_come_or_go_beside_one_that_varies_are_no_chance(head, again):
    seen = differs(*([call(system=text)] for text in ("Load 1 now", head, again)))
    assert (seen.after, seen.by_chance) == ((head,), False)


def test_a_header_differs_by_chance_only_if_it_does_on_the_base_too():
    base, head, again = ([call({"x-nonce": nonce})] for nonce in "123")
    assert differs(base, head, again).by_chance and not differs(base, head, base).by_chance


def test_a_text_too_long_to_compare_word_by_word_is_put_down_to_chance_if_it_varies():
    base, head, again = ([call(system=f"{n}\n" + "word " * 11_000)] for n in (1, 2, 3))
    assert differs(base, head, again).by_chance and not differs(base, head, base).by_chance


@pytest.mark.parametrize(
    ("base", "head", "after"),
    [
        (["late", "late"], "lost", "lost"),
        (["late"], "lost", None),  # one trial does not show whether it varies
        (["late", "lost"], "lost", None),
        (["late at 1", "late at 2"], "late at 3", None),
        (["late at 1", "late at 1", "late at 2"], "lost at 3", "lost at 1"),
    ],
)
def test_a_tool_s_result_has_changed_if_it_differs_in_more_than_varies_on_the_base(
    base, head, after
):
    known = [answer(after_tools(text)) for text in base]
    seen = changed_result(known, answer(call(), after_tools(head), after_tools(head)))
    assert seen == (after and RequestDifference(2, "result of `refund`", (base[0],), (after,)))


def test_a_result_is_compared_only_with_those_of_the_same_arguments():
    known = [answer(after_tools("late", order={"id": 7, "shop": 1}))] * 2
    assert changed_result(known, answer(after_tools("lost", order={"shop": 1, "id": 7})))
    assert not changed_result(known, answer(after_tools("lost", order={"shop": 1, "id": 8})))
    assert not changed_result(known, answer(ModelCall("no request")))


def test_a_secret_in_a_tool_s_result_is_masked():
    note_secrets([("PASSWORD", "hunter2")])
    seen = changed_result([answer(after_tools("late"))] * 2, answer(after_tools("It is hunter2")))
    assert seen.after == (f"It is {MASK}",)


LONG = " ".join(f"word{n}" for n in range(60))


@pytest.mark.parametrize(
    ("base", "head", "start", "end"),
    [
        (LONG, f"{LONG} more", "…", "word59 more"),
        (LONG, f"New {LONG}", "New word0", "…"),
        ("Hi", f"Hi\n{LONG}", "word0", "…"),
    ],
)
def test_a_long_line_is_cut_only_where_something_is_left_out(base, head, start, end):
    [line] = differs([call(system=base)], [call(system=head)]).after
    assert differs([call(system=head)], [call(system=base)]).before == (line,)
    assert line.startswith(start) and line.endswith(end) and len(line) < 170
