"""What a check concludes from crashes that a second attempt has mended. No agent is asked."""

import pytest

from goldgate.gate.crashes import CALLS, CALLS_AGAIN
from tests.gate.stored import problems
from tests.sampling.records import trials
from tests.toy import TOPICS


def probes(stored, kind, count, crashes=0):
    letters = ("c" * crashes).ljust(count, "p")
    return [stored.probe(f"{kind} {n}", "topic0", letter) for n, letter in enumerate(letters)]


@pytest.mark.parametrize(("head", "base", "blocks"), [(10, 0, True), (9, 0, False), (10, 5, False)])
def test_more_crashes_than_luck_explains_block(stored, head, base, blocks):
    stored.baseline()
    own = stored.add(stored.after, "ppp", {}, *probes(stored, "crashes", CALLS, head), role="head")
    stored.live_base(own, {}, *probes(stored, "crashes", CALLS, base))
    report = stored.check()
    assert (report.verdict, problems(report)) == (
        ("blocked", [("crashes more", ())]) if blocks else ("pass", [])
    )


@pytest.mark.parametrize(
    ("cases", "on_base", "crashing", "is_in_doubt"),
    [
        (7, None, [], True),
        (6, None, [], False),
        (7, "boom", [], False),
        (7, None, ["new crowd"], False),
        (7, None, ["new crowd", "new alone"], True),
    ],
)
def test_first_attempts_that_nearly_all_crash_are_no_pass_unless_load_is_why(
    stored, cases, on_base, crashing, is_in_doubt
):
    stored.baseline(topic0=trials("ppp", "topic0", first_error=on_base))
    mended = {name: trials("ppp", name, first_error="boom") for name in TOPICS[:cases]}
    again = (
        each
        for kind in ("alone", "new alone", "new crowd")
        for each in probes(stored, kind, CALLS_AGAIN, crashes=kind in crashing)
    )
    stored.add(stored.after, "ppp", mended, *again, role="head")
    assert problems(stored.check()) == [("crashes at first", ())] * is_in_doubt
    assert stored.newest("head").suspect is is_in_doubt
