"""Which dates and times in a text are the clock's, and what stays the same from day to day."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from goldgate.relay import made_up

pytestmark = pytest.mark.usefixtures("zone")

THEN = datetime(2031, 3, 4, 12, 5, 7, 250, tzinfo=UTC)  # a Tuesday
OTHER_DAYS = [
    datetime(2031, 11, 28, 14, 41, 0, 9, tzinfo=UTC),
    datetime(2031, 12, 31, 23, 59, 57, 9, tzinfo=UTC),
    datetime(2032, 1, 2, 0, 0, 3, 9, tzinfo=UTC),
    datetime(2032, 2, 29, 9, 30, 0, 9, tzinfo=UTC),
    datetime(2032, 5, 21, 0, 17, 30, 9, tzinfo=UTC),
]
DAY_IS_MONTH = datetime(2031, 7, 7, 8, 13, 1, 9, tzinfo=UTC)
MONTH_FIRST = (
    *("%F", "%Y/%m/%d", "%Y%m%d", "%Y年%-m月%-d日", "%m/%d/%Y", "%m/%d/%y", "%F (%A)", "\n%F\n%R"),
    *("%A, %B %d, %Y", "%A, %B %-d", "%b. %-dth %Y", "Today is %A", "%I:%M %p", "%-I:%M%p", "%T"),
)
DAY_FIRST = ("%d.%m.%Y", "%-d %b %Y", "%d-%b-%Y", "the %-dth of %B", "%a, %d %b %Y %T GMT")
WRITERS = [
    str,
    datetime.isoformat,
    lambda moment: moment.ctime()[:-5],
    datetime.timestamp,
    lambda moment: int(moment.timestamp()),
    lambda moment: int(moment.timestamp() * 1000),
    lambda moment: f"{moment - timedelta(1):%A %F} to {moment + timedelta(1):%A %F}",
    lambda moment: moment.astimezone(timezone(timedelta(hours=13))).isoformat(),
    lambda moment: moment.astimezone(timezone(timedelta(hours=-8))).isoformat(),
    lambda moment: moment.astimezone(timezone(timedelta(hours=5.5))).strftime("%F %H:%M"),
    *(lambda moment, form=form: moment.strftime(form) for form in MONTH_FIRST),
]


def clock_readings(text, periods):
    return made_up.clock_readings(made_up.date_parts(text), periods)


def period(moment, seconds=2):
    return moment.timestamp() - seconds, moment.timestamp() + seconds


def found(text, moment=THEN):
    return [text[each.start : each.end] for each in clock_readings(text, [period(moment)])]


def blanked(written, moment):
    text = str(written)
    for each in reversed(list(clock_readings(text, [period(moment)]))):
        text = f"{text[: each.start]}<{' '.join((each.form, *each.signs[:1]))}>{text[each.end :]}"
    return text


@pytest.mark.parametrize("write", WRITERS, ids=lambda write: str(write(THEN)))
def test_a_reading_is_the_same_on_any_day(write):
    days = [THEN, *OTHER_DAYS, DAY_IS_MONTH]
    assert {blanked(write(day), day) for day in days} == {blanked(write(THEN), THEN)}


@pytest.mark.parametrize("form", DAY_FIRST)
def test_so_is_a_date_with_its_day_first(form):
    assert len({blanked(day.strftime(form), day) for day in [THEN, *OTHER_DAYS]}) == 1


@pytest.mark.parametrize("form", ["%-d %B %Y", "%d.%m.%Y"])
def test_also_when_the_day_s_number_is_the_month_s(form):
    assert len({blanked(day.strftime(form), day) for day in (THEN, DAY_IS_MONTH)}) == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("31/03/04", "03/04/31"),
        ("2031/03/04", "03/04/2031"),
        ("2031-03-04", "2031/03/04"),
        ("2031-03-04", "March 4, 2031"),
        ("2031-03-04", "2031-03-05"),
        ("2031-03-04", "2031-03-03"),
        ("2031-03-03", "2031-03-05"),
        ("2031-03-04", "2031-04-03"),
        ("March 4", "March 4, 2031"),
        ("Today is Tuesday", "Today is Wednesday"),
        ("12:05", "12:05:07"),
        ("12:05", "12:05 PM"),
        ("2031-03-04 12:05:07", "2031-03-04 13:05:07"),
        ("2031-03-04 14:05:07", "2031-03-04 13:05:07"),
        (int(THEN.timestamp()), THEN.timestamp()),
    ],
)
def test_format_zone_and_distance_from_today_count(one, other):
    assert blanked(one, THEN) != blanked(other, THEN)


@pytest.mark.parametrize(
    "text",
    [
        "2031-03-06, 2031-03-02, 2030-03-04, 2031-04-03, March 9",
        "open at 9:00, 12:06:00, 12:04:30, 12:03, 12:05 AM",
        "at 13:05",  # the time somewhere, but with no date
        "2031-06-01 13:05",
        "closed on Tuesday",
        "Today is Friday",
        "2031-06-01, a Tuesday",
        "v1.2031.3.4, 12031-03-04, 203103045, 12:055",
        "UTC+12:05, 1:2:12:05",
        f"{THEN.timestamp() - 60:.0f}, {THEN.timestamp() + 60:.0f}",
    ],
)
def test_other_dates_and_times_are_not_the_clock_s(text):
    assert found(text) == []


def test_a_time_may_follow_a_label_s_colon():
    assert found("Now:12:05:07") == ["12:05:07"]


def test_a_part_is_read_only_with_those_right_beside_it():
    far = " and so on" * 3
    assert found("Tuesday, 2031-03-04, 13:05") == ["Tuesday", "2031-03-04", "13:05"]
    assert found(f"Tuesday{far} 2031-03-04{far} 13:05") == ["2031-03-04"]


def test_a_date_s_zone_is_that_of_the_time_beside_it_that_is_now():
    text = blanked("9:20 2031-03-05 05:05:07", THEN.replace(hour=20))
    assert text.startswith("9:20 <date #-#-#, year first +0>")


def test_a_time_that_was_rounded_down_is_still_now():
    [start, _] = span = (THEN.timestamp() + 0.5, THEN.timestamp() + 1)
    assert len(list(clock_readings(f"12:05, 12:05:07, {int(start)}", [span]))) == 3


def test_a_reading_from_the_agent_s_start_counts_and_none_in_between():
    periods = [period(THEN), period(THEN - timedelta(minutes=9))]
    text = "11:56:07, 12:00:00, 12:05:07"
    assert [each.start for each in clock_readings(text, periods)] == [0, 20]


def test_both_days_are_today_in_a_trial_that_spans_midnight():
    midnight = datetime(2032, 1, 1, tzinfo=UTC)
    forms = [blanked(f"{midnight + timedelta(days):%F}", midnight) for days in (-2, -1, 0, 1)]
    assert [form[-3:-1] for form in forms] == ["-1", "+0", "+0", "+1"]


def test_this_machine_s_zone_is_as_good_as_utc(zone):
    moment = datetime(2033, 8, 10, 2, 11, 20, tzinfo=UTC)
    zone("WEST+8")
    for text in ("2033-08-09 18:11:20", "2033-08-10 02:11:20"):
        assert blanked(text, moment) == blanked("2031-03-04 12:05:07", THEN)


@pytest.mark.parametrize(
    ("text", "may_be_fixed"),
    [
        ("2031-03-04", [True]),
        ("2031-03-04 12:05", [True, True]),
        ("2031-03-04 12:05:07", [False, False]),
        ("2031-03-04 23:59:59", [True]),
        (f"{THEN.timestamp():.0f}", [False]),
    ],
)
def test_no_file_holds_the_present_second_by_chance(text, may_be_fixed):
    assert [each.may_be_fixed for each in clock_readings(text, [period(THEN)])] == may_be_fixed
