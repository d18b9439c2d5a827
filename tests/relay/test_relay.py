"""What `Relay` and `Interceptor` do with the options that a run gives them."""

import pytest
from msgspec.structs import replace

from goldgate.llm.faults import Refused
from goldgate.records.answers import Answer, ModelCall
from goldgate.relay.tape import NOT_RECORDED
from goldgate.store.database import Store
from tests.relay.rig import FUNCTION, replayed
from tests.relay.stage import Client
from tests.standins.sampling_model import refusal


def test_replies_wait_in_the_table_and_replay_from_there(stage, model):
    with Store(stage.project.root) as store:
        stage.options = {"table": store.recordings}
        with stage.opened():
            warm, base = stage.outside(lambda c: c.chat("Warm up")), stage.trial(Client.chat)
        assert [call.sealed for call in base.model_calls] == ["", ""]
        with stage.opened(base):
            assert stage.outside(lambda c: c.chat("Warm up")) == warm
            assert stage.trial(Client.chat, base).output == base.output
            rehearsed = stage.trial(Client.chat, base, offline=True)
    assert rehearsed.model_calls[0].sealed  # it is no trial, and so is not stored


def test_where_answers_are_withheld_a_trial_s_and_a_start_s_replies_need_the_key(stage, model):
    stage.options = {"seals_with_key": True}
    with stage.opened():
        stage.outside(lambda client: client.chat("Warm up"))
        base = stage.trial(Client.chat)
    assert [call.sealed.startswith("key:") for call in base.model_calls] == [True, True]
    theirs = {"authorization": "Bearer theirs"}
    head = stage.play(lambda client: client.tries(headers=theirs), base, offline=True)
    assert NOT_RECORDED in head.output


@pytest.mark.parametrize(("options", "delay"), [({}, 0), ({"timed": True}, 0.01)])
def test_a_replayed_reply_takes_the_model_s_time_only_in_a_timed_trial(stage, options, delay):
    def act(client):
        return client.chat() and str(stage.tape.exchanges[0].delay)

    with stage.opened():
        [call] = stage.trial(Client.chat).model_calls
        base = Answer(model_calls=(replace(call, seconds=0.01),))
        assert float(stage.trial(act, base, **options).output) == delay


def test_the_latest_attempt_s_live_replies_are_served_and_those_it_replayed_are_not(stage, model):
    with stage.opened():
        first, second = stage.trial(Client.chat), stage.trial(Client.chat)
        third = stage.trial(Client.chat, attempts=[first, second])
        assert (third.output, replayed(third), model.calls) == (second.output, [None], 2)
        replay = stage.trial(Client.chat, first)
        assert stage.trial(Client.chat, attempts=[replay]).output != first.output


@pytest.mark.parametrize(("name", "is_relayed"), [("agent", True), ("setup", False)])
def test_the_setup_command_is_routed_by_its_own_text(stage, model, name, is_relayed):
    stage.options = {"stage": name}
    with stage.opened(agent=replace(FUNCTION, setup="docker compose run seed")):
        assert (stage.variables["OPENAI_BASE_URL"] != f"{model.url}/v1") == is_relayed


def test_the_setup_command_s_calls_are_charged_to_it(stage):
    stage.options = {"stage": "setup"}
    with stage.opened():
        stage.outside(lambda client: client.chat("Seed"))
    assert [(row.stage, row.calls) for row in stage.ledger.spending()] == [("setup", 1)]


def test_the_agent_is_told_which_origins_the_relay_stands_for(stage, model):
    with stage.opened():
        assert set(stage.variables["GOLDGATE_RELAY_ORIGINS"].split()) == {model.url}


def test_a_key_that_is_refused_at_the_last_call_counts_though_earlier_calls_passed(stage, model):
    def act(client):
        client.chat("a"), client.chat("b")
        model.faults.append(refusal(401, "bad key"))
        return client.tries("c")

    with pytest.raises(Refused):
        stage.play(act)


def test_an_agent_is_known_to_call_a_model_if_any_of_its_recordings_did(stage):
    with stage.opened(Answer(model_calls=(ModelCall("d"),)), Answer(model_calls=())):
        assert stage.relay.calls_a_model
