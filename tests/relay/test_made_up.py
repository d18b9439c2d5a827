"""Made-up values: what is blanked in a request, and what a replayed reply then says."""

import json
import time
import uuid
from datetime import UTC, date, datetime
from types import SimpleNamespace

import pytest

from goldgate.git.repository import Repository
from goldgate.relay.made_up import FixedValues, MadeUpValues, blank_out, fill_in
from goldgate.relay.request import SentRequest
from goldgate.relay.tape import Replies, Tape
from goldgate.store.sealing import Response, unseal
from tests.project import Project

pytestmark = pytest.mark.usefixtures("zone")

THEN, NOW = datetime(2031, 3, 4, 12, 5, 7, tzinfo=UTC), datetime(2031, 12, 31, 9, 41, 3, tzinfo=UTC)
A, B, C, D, IN_FILE, IN_ENVIRONMENT = (str(uuid.uuid5(uuid.NAMESPACE_URL, n)) for n in "123456")
FILES = {
    "prompt.md": f"Tenant {IN_FILE}.\nThe offer ends 2031-03-04.\nOpen from 12:05. Desk 77.",
    "NEWS": "Released 2031-12-31\nStamped 2031-03-04 12:05:07\nTicket 4711, 14712",
    "uv.lock": "uploaded on 2031-03-04",
}


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("made_up"))
    project.commit(FILES)
    with Repository(project.root) as repo:
        yield FixedValues(repo.tree("HEAD"), lambda: [f"t/{IN_ENVIRONMENT}", "2031-03-05"])


@pytest.fixture
def trial(fixed, monkeypatch):
    """Begins a trial at a moment, and sets the clock to that."""

    def begin(moment=THEN, replaying=None, vary=(), case=""):
        today = type("date", (date,), {"today": moment.date})
        monkeypatch.setattr("goldgate.relay.made_up.date", today)
        clock = SimpleNamespace(time=moment.timestamp, monotonic=time.monotonic)
        monkeypatch.setattr("goldgate.relay.tape.time", clock)
        replies = Replies(step.call for step in replaying.exchanges) if replaying else Replies()
        return Tape(MadeUpValues(fixed, vary), case, replies, began=moment.timestamp())

    return begin


def whole(text):
    message = {"role": "assistant", "content": text}
    return json.dumps({"choices": [{"message": message}]}, ensure_ascii=False)


def streamed(text, size=5):
    deltas = ({"content": text[at : at + size]} for at in range(0, len(text), size))
    events = ({"id": "r1", "choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"


def ask(tape, given, reply=None, headers=None, **more):
    """The step, which is answered with `reply` unless it is replayed."""
    step = tape.new_exchange(
        SentRequest("POST /", headers or {}, {"model": "m", "input": given, **more}), "agent"
    )
    tape.add(step)
    if step.is_live and reply:
        kind = "text/event-stream" if reply.startswith("data:") else "application/json"
        step.response, step.chunks = Response(200, {"content-type": kind}, b""), [reply.encode()]
        step.finish(whole=True)
    return step


def shown(tape, given):
    return ask(tape, given).blanked.body["input"]


@pytest.mark.parametrize(
    "value",
    [
        A,
        A.upper(),
        A.replace("-", ""),
        "0123456789abcdef",
        "1930392307000000123",  # the time in nanoseconds
        "01ARZ3NDEKTSV4RRFFQ69G5FAV",  # a ULID
        "V1StGXR8_Z5jdHi6B-myT",  # a Nano ID
        "run_zzzzzzzzzzzzzzz7",
    ],
)
def test_an_id_is_made_up(trial, value):
    assert shown(trial(), f"Saved as {value}.") == "Saved as ⟨id 1⟩."


@pytest.mark.parametrize(
    "text",
    [
        "claude-sonnet-4-5-20250929",
        "getWeatherReport",
        "getWeatherReportForCity",
        "internationalisation",
        "a1b2c3d4e5f6",
        "a1b2c3----------",
        "0.4111111111111111",
        "data:image/png;base64," + "iVBORw0KGgo4AAA9NSUhEUg/" * 10,
        "iVBORw0KGgo4AAA9NSUhEUg+" * 10,
    ],
)
def test_a_name_a_fraction_or_an_attachment_is_not(trial, text):
    assert shown(trial(), text) == text


def test_the_words_round_an_id_count(trial):
    assert shown(trial(), f"draft_{A}_v2") == "draft_⟨id 1⟩_v2"


def test_ids_are_paired_one_to_one_and_two_looks_at_the_clock_are_not(trial):
    assert shown(trial(), [A, B, {"of": A}]) == ["⟨id 1⟩", "⟨id 2⟩", {"of": "⟨id 1⟩"}]
    assert shown(trial(), ["12:05:07"] * 2) == shown(trial(), ["12:05:06", "12:05:07"])


def test_the_order_in_which_a_client_writes_keys_does_not_matter(trial):
    assert shown(trial(), {"a": A, "b": B}) == shown(trial(), {"b": D, "a": C})


def test_headers_and_numbers_have_blanks_too_but_never_the_model_s_name(trial):
    numbers = [int(THEN.timestamp()), THEN.timestamp(), 1_500_000_000, 0.1]
    blanked = ask(
        trial(vary=[r"^0\.1$"]), numbers, headers={"x-request-id": A}, model="m-2031-03-04"
    ).blanked
    assert blanked.body["input"] == ["⟨epoch #⟩", "⟨epoch #.#⟩", 1_500_000_000, 0.1]
    assert (blanked.headers, blanked.model) == ({"x-request-id": "⟨id 1⟩"}, "m-2031-03-04")


@pytest.mark.parametrize(
    ("vary", "text", "blanked"),
    [
        (r"T-\d+", "T-81, T-82, T-81", "⟨varied 1⟩, ⟨varied 2⟩, ⟨varied 1⟩"),
        (r"took (\d+) ms", "took 81 ms of 81", "took ⟨varied 1⟩ ms of 81"),
        (r"took (\d*)", "took long", "took long"),
        (r"x(\d*)", "x", "x"),
        (r"job .*", f"job {A} done", "⟨varied 1⟩"),
        (r"Ticket (\d+)", "Ticket 4711", "Ticket 4711"),
        (r"Ticket (\d+)", "Ticket 471", "Ticket ⟨varied 1⟩"),
        (r"\d+", "4712", "⟨varied 1⟩"),
    ],
)
def test_vary_names_further_values(trial, vary, text, blanked):
    assert shown(trial(vary=[vary]), text) == blanked


@pytest.mark.parametrize(
    "text",
    [
        f"For {IN_FILE}",
        f"For {IN_ENVIRONMENT}",
        "Due 2031-03-05",
        "Hello. The offer ends 2031-03-04.",
        "Hello.\nOpen from 12:05",
    ],
)
def test_what_stands_in_a_file_or_the_environment_is_not_made_up(trial, text):
    assert shown(trial(), text) == text


@pytest.mark.parametrize(
    "text", ["Today is 2031-03-04", "uploaded on 2031-03-04", "Stamped 2031-03-04 12:05:07"]
)
def test_but_a_file_may_hold_today_s_date_by_chance(trial, text):
    assert "2031" not in shown(trial(), text)


def test_nor_is_what_the_case_gives(trial):
    text = f"{A} on 2031-03-04"
    assert shown(trial(case=json.dumps({"input": text})), f"{text}, {B}") == f"{text}, ⟨id 1⟩"


@pytest.mark.parametrize(
    "reply", [whole(A), streamed(f"It is {A}"), json.dumps({"id": A})], ids=("whole", "cut", "id")
)
def test_nor_what_an_earlier_reply_gave_whether_live_or_replayed(trial, reply):
    ask(base := trial(), "Hello", reply)
    assert not ask(head := trial(replaying=base), "Hello").is_live
    assert shown(base, [A, B]) == shown(head, [A, B]) == [A, "⟨id 1⟩"]


def test_nor_what_a_reply_has_given_so_far_to_any_trial_whose_call_it_may_be(trial):
    ask(other := trial(), "Hello").chunks.append(A.encode())
    assert trial().new_exchange(
        SentRequest("POST /", {}, [A, B]), "agent", [other]
    ).blanked.body == [
        A,
        "⟨id 1⟩",
    ]


def test_a_reading_may_be_a_moment_off(trial):
    assert shown(trial(), ["12:05:05", "12:05:09"]) == shown(trial(), ["12:05:07"] * 2)


def test_a_value_stays_made_up_when_the_model_repeats_it(trial):
    ask(tape := trial(), A, whole(f"Saved {A}"))
    assert shown(tape, f"Saved {A}") == "Saved ⟨id 1⟩"


@pytest.mark.parametrize("form", [whole, streamed, lambda text: streamed(text, 1)])
def test_a_replayed_reply_has_this_trial_s_values_and_the_record_has_none(trial, form):
    text = "Linked {1} to {0}, and {0} again, at {2:%T} on {2:%B %-d}."
    first = ask(base := trial(), f"{A} {B} {THEN:%B %-d, at %T}", form(text.format(A, B, THEN)))
    again = ask(trial(NOW, base), f"{C} {D} {NOW:%B %-d, at %T}")
    assert again.message.text == text.format(C, D, NOW)
    kept = repr([first.call, unseal(first.call, first.blanked.canonical)])
    assert not [value for value in (A[:8], B[:8], "12:05", "March") if value in kept]


def test_also_when_the_provider_holds_the_request_that_had_them(trial):
    def talk(tape, value):
        ask(tape, value, whole("Noted."))
        return ask(tape, "Which was it?", whole(f"It was {value}."))

    talk(base := trial(), A)
    again = talk(trial(replaying=base), B)
    assert (again.is_live, again.message.text) == (False, f"It was {B}.")


def test_a_reply_that_repeats_a_value_from_a_call_that_is_no_longer_made_is_not_replayed(trial):
    ask(base := trial(), A, whole("Noted."))
    ask(base, "Which was it?", whole(A))
    assert ask(trial(replaying=base), "Which was it?").is_live


def test_of_two_equal_values_a_reply_repeats_that_of_its_own_request(trial):
    ask(base := trial(), f"First {A}", whole("Noted."))
    ask(base, f"Then {A}", whole(A))
    assert ask(trial(replaying=base), f"Then {B}").message.text == B


def test_yesterday_today_and_tomorrow_move_with_the_day_in_iso_s_form(trial):
    reply = whole("2031-03-03 2031-03-04 2031-03-05T10:00 2031-03-06")
    ask(base := trial(), "Today is March 4", reply)
    again = ask(head := trial(NOW, base), "Today is December 31")
    assert again.message.text == "2031-12-30 2031-12-31 2032-01-01T10:00 2031-03-06"
    assert shown(base, "Gone 2031-03-03") == shown(head, "Gone 2031-12-30")


def test_but_not_for_a_model_that_was_not_told_the_date(trial):
    ask(base := trial(), A, whole("2031-03-04"))
    assert ask(trial(NOW, base), A).message.text == "2031-03-04"


def test_nor_where_the_request_also_holds_that_date_as_a_fixed_one(trial):
    offer = "The offer ends 2031-03-04."
    ask(base := trial(), ["Today is March 4", offer], whole(offer))
    again = ask(head := trial(NOW, base), ["Today is December 31", offer])
    assert again.message.text == offer
    assert shown(base, "Until 2031-03-04") == shown(head, "Until 2031-03-04")


JULY_7 = datetime(2031, 7, 7, 8, 13, tzinfo=UTC)


@pytest.mark.parametrize(
    ("before", "after", "replayed"),
    [
        ((THEN, "04/03/2031"), (NOW, "31/12/2031"), "exact"),
        ((THEN, "04/03/2031"), (NOW, "12/31/2031"), None),
        ((THEN, "04/03/2031"), (THEN, "03/04/2031"), None),
        ((THEN, "04/03/2031"), (JULY_7, "07/07/2031"), "timeless"),
        ((JULY_7, "07/07/2031"), (NOW, "31/12/2031"), "timeless"),
        ((JULY_7, "7 July"), (NOW, "31 December"), "exact"),
        ((JULY_7, "2031-07-07"), (NOW, "2031-12-31"), "exact"),
        ((JULY_7, "2031-07-07"), (NOW, "2032-01-01"), "timeless"),  # today, further east
        ((JULY_7, "2031-07-06 to 2031-07-08"), (NOW, "2032-01-01 to 2031-12-30"), "timeless"),
    ],
)
def test_a_swapped_date_does_not_replay_and_an_unsure_one_says_so(trial, before, after, replayed):
    ask(base := trial(before[0]), f"It is {before[1]}", whole("Noted."))
    call = ask(trial(after[0], base), f"It is {after[1]}").call
    assert (call and call.replayed) == replayed


def test_a_value_that_a_whole_reply_has_as_a_number_is_put_in(trial):
    ask(base := trial(), f"{THEN.timestamp():.0f}", f'{{"since": {THEN.timestamp():.0f}}}')
    again = ask(trial(NOW, base), f"{NOW.timestamp():.0f}")
    assert json.loads(again.response.text) == {"since": NOW.timestamp()}


def test_only_a_whole_value_is_put_into_a_reply(trial):
    text = "{}, not 1812, 8123 or 812th; {}/b"
    vary = [r"(812|903)(?!/)", r"\d+/a"]
    ask(base := trial(vary=vary), "812 812/a", whole(text.format(812, "812/a")))
    again = ask(trial(replaying=base, vary=vary), "903 55/a")
    assert again.message.text == text.format(903, "55/a")


@pytest.mark.parametrize("old", ["C:é1", "C:\\tmp"])
def test_a_value_is_escaped_as_the_reply_s_json_needs(trial, old):
    new, vary = 'D:\\"new"', [r"[CD]:\S+"]
    ask(base := trial(vary=vary), old, whole(f"In {old}."))
    assert ask(trial(replaying=base, vary=vary), new).message.text == f"In {new}."


def test_a_stream_that_repeats_its_whole_text_has_the_value_each_time(trial):
    item = {"type": "message", "content": [{"type": "output_text", "text": A}]}
    events = (
        {"type": "response.output_text.done", "text": A},
        {"type": "response.completed", "response": {"status": "completed", "output": [item]}},
    )
    ask(base := trial(), A, "".join(f"data: {json.dumps(event)}\n\n" for event in events))
    assert ask(trial(replaying=base), B).response.text.count(B) == 2


def test_a_value_that_follows_an_escaped_character_is_put_in(trial):
    ask(base := trial(), A, whole(f"“{A}” — “{A}”").replace("“", "\\u2018"))
    assert ask(trial(replaying=base), B).message.text.count(B) == 2


def test_a_short_value_leaves_the_reply_s_own_fields_alone(trial):
    vary, reply = [r"took (\d+) ms"], json.dumps({"choices": [{"index": 0, "message": {}}]})
    ask(base := trial(vary=vary), "took 0 ms", reply)
    assert ask(trial(replaying=base, vary=vary), "took 3 ms").response.text == reply


def test_a_credential_that_the_trial_signed_in_with_is_made_up_as_a_whole(trial):
    own = trial()
    own.made_up.issued |= {"a+b.c", f"a+b.c.{A}", "unused"}
    assert shown(own, f"Use a+b.c.{A}, a+b.c or {B}") == "Use ⟨id 1⟩, ⟨id 2⟩ or ⟨id 3⟩"


@pytest.mark.parametrize("credential", ["Stamped", IN_FILE, IN_ENVIRONMENT])
def test_but_not_one_that_a_file_or_the_environment_holds(trial, credential):
    own = trial()
    own.made_up.issued.add(credential)
    assert shown(own, f"Use {credential}") == f"Use {credential}"


def test_two_answers_have_one_gist_if_they_differ_only_in_made_up_values(trial):
    def gist(value, said):
        ask(own := trial(), value)
        return own.made_up.gist([said.format(value)])

    assert gist(A, "Made {}") == gist(B, "Made {}") != gist(B, "Lost {}")


def test_a_fixed_value_does_not_hide_a_made_up_one_after_it(trial):
    assert shown(trial(), f"{IN_FILE} and {A}") == f"{IN_FILE} and ⟨id 1⟩"


def test_of_two_values_that_begin_alike_a_reply_repeats_the_longer():
    values = {"short": "ticket-abcdef", "long": "ticket-abcdef-2"}
    for order in values, dict(reversed(values.items())):
        stored = blank_out("See ticket-abcdef-2", order, is_stream=False)
        assert fill_in(stored, {"short": "s", "long": "l"}) == "See l"


def test_a_reply_whose_blank_cannot_be_filled_is_left_for_another_call(trial):
    base = trial()
    ask(base, A), ask(base, "Which?", whole(A))
    head = trial(replaying=Tape(None, exchanges=base.exchanges[1:]))
    step = head.new_exchange(base.exchanges[1].request, "agent")
    assert not head.replies.serve(step) and step.is_live


@pytest.mark.parametrize(
    ("text", "blanked"),
    [
        ("Tuesday, March 4, 2031", "⟨weekday⟩, ⟨date @ #, #⟩"),
        ("2031/03/04 at 12:05:07", "⟨date #/#/#, year first⟩ at ⟨time #:#:#⟩"),
        ("04.03.2031, 5:35 pm", "⟨date #.#.#⟩, ⟨time #:# @ at +5.5 h⟩"),
        (f"{THEN.timestamp()}", "⟨epoch #.#⟩"),
    ],
)
def test_blanks_keep_the_words_by_which_stored_recordings_are_found(trial, text, blanked):
    assert shown(trial(), text) == blanked
