"""A trial that is asked again pays for no model call twice."""

import pytest
from msgspec.structs import replace

from tests.relay.rig import FUNCTION, replayed

CRASHES_ONCE = """\
asked = []
def answer(question):
    first = chat(question)
    asked.append(question)
    assert len(asked) > 1
    return chat(first)
"""
SLOW_CALLS = "def answer(question): return [chat(f'{question} {n}') for n in range(4)][-1]"


def test_what_the_first_attempt_asked_is_served_and_counts_as_live(rig, model):
    rig.commit(CRASHES_ONCE)
    (answer,) = rig.ask(["a"])
    assert (answer.error, replayed(answer), len(model.requests)) == (None, [None, None], 2)
    assert [spend.calls for spend in rig.ledger.spending()] == [2]


@pytest.mark.slow
def test_the_speed_of_served_calls_mends_no_time_out(rig, model):
    handle = model.handle
    model.handle = lambda request: model.closing.wait(0.2) or handle(request)
    rig.commit(SLOW_CALLS)
    (answer,) = rig.ask(["a"], agent=replace(FUNCTION, timeout=0.7))
    assert answer.error == "timed out after 0.7 s"
