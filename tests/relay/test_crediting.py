"""Many trials at once in one process: each gets its own calls, and none is paid for twice."""

import pytest

from tests.relay.rig import replayed
from tests.relay.servers import APP, SERVER, STYLES, is_credited_rightly, orders


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.slow
def test_a_server_s_calls_are_never_credited_wrongly(rig, model, style, tmp_path, monkeypatch):
    monkeypatch.setenv("VISITS", str(visits := tmp_path / "visits"))
    rig.commit(APP % style)
    inputs = orders(16, different=12)
    base = rig.ask(inputs, agent=SERVER)
    assert all(map(is_credited_rightly, inputs, base))
    assert model.calls == (paid := sum(len(answer.model_calls) for answer in base))

    visits.unlink()
    head = rig.ask(inputs, base, SERVER)
    assert [each.conduct for each in head] == [each.conduct for each in base]
    assert model.calls == paid and all(all(replayed(each)) for each in head)
    if style in ("quoting", "traced"):
        assert len(visits.read_text()) == len(inputs)  # none had to be run again


def test_a_task_that_works_for_every_trial_does_not_mislead(rig, model):
    rig.commit(
        "import asyncio\n"
        "queue = None\n"
        "async def serve():\n"
        "    while True:\n"
        "        question, result = await queue.get()\n"
        "        result.set_result(await asyncio.to_thread(chat, f'Q: {question}'))\n"
        "async def answer(question):\n"
        "    global queue, task\n"
        "    if not queue: queue, task = asyncio.Queue(), asyncio.create_task(serve())\n"
        "    queue.put_nowait((question, result := asyncio.Future()))\n"
        "    return await result"
    )
    for answer in rig.ask(orders(5, different=5)):
        [call] = answer.model_calls
        assert answer.output in call.reply
    assert model.calls == 5


def test_a_thread_of_the_agent_s_own_and_a_call_on_import_are_told_apart(rig, model):
    rig.commit(
        "import threading\n"
        "chat('Warm up')\n"
        "def answer(question):\n"
        "    said = []\n"
        "    thread = threading.Thread(target=lambda: said.append(chat('Any news?')))\n"
        "    thread.start(), thread.join()\n"
        "    return said[0]"
    )
    for answer in rig.ask(orders(4, different=4)):
        [call] = (each for each in answer.model_calls if each.asker == "agent")
        assert answer.output in call.reply
    assert model.calls == rig.ledger.spending()[0].calls == 5
