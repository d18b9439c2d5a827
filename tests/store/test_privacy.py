"""What is stored and published of each field, and what a stored answer is still good for."""

import typing

import msgspec
import pytest
from msgspec import UNSET, Struct
from msgspec.structs import replace

from goldgate.git.repository import Repository
from goldgate.records.answers import Answer, ModelCall, ToolCall, Turn
from goldgate.records.secrets import MASK, note_secrets
from goldgate.records.trials import Run, Trial
from goldgate.store.privacy import RULES, WITHHELD_REASON, Masker, PersonalDataMasker, Rule
from tests.store.runs import run

ANSWER = Answer(
    "said",
    (ToolCall("lookup", {"order": "asked"}, "returned"),),
    turns=(Turn("opened", "said", 1),),
    model_calls=(
        ModelCall("digest", "sealed up", request={"system": "sent"}, error="refused"),
        ModelCall("released", reply='{"text":"replied"}'),
    ),
    state={"seat": "ended"},
    log="printed",
)
WORDS = {"said", "asked", "opened", "sealed up", "refused", "ended"}
PRIVATE = {"returned", "sent", "replied", "printed"}


def records_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        return {annotation}
    return set().union(*map(records_in, typing.get_args(annotation)))


def through(masker, answer):
    return masker.run(run(trials=[Trial("a", "s", answer)])).trials[0].answer


def words_in(answer):
    return {word for word in WORDS | PRIVATE if word.encode() in msgspec.json.encode(answer)}


def test_every_field_of_every_stored_record_has_a_rule():
    waiting = [Run]
    while waiting:
        kind = waiting.pop()
        assert set(RULES.get(kind, ())) == set(kind.__struct_fields__), kind
        for field in msgspec.structs.fields(kind):
            inner = records_in(field.type)
            assert bool(inner) == (RULES[kind][field.name] is Rule.RECORDS), field.name
            waiting += inner


def test_a_field_without_a_rule_is_dropped(monkeypatch):
    class Longer(Answer, frozen=True):
        note: str = ""

    monkeypatch.setitem(RULES, Longer, RULES[Answer])
    masked = through(Masker(), Longer("said", note="new"))
    assert (masked.output, masked.note) == ("said", "")


def test_the_store_keeps_all_the_remote_no_private_field_and_withholding_no_word():
    assert through(Masker(), ANSWER) == ANSWER
    published = through(Masker(PersonalDataMasker()), ANSWER)
    assert (words_in(published), published.whole, published.lacks_results) == (WORDS, True, True)
    withheld = through(Masker(PersonalDataMasker(), answers=False), ANSWER)
    assert (words_in(withheld), withheld.whole) == (set(), False)
    assert withheld.calls == (ToolCall("lookup"),)
    assert withheld.model_calls == (
        ModelCall("digest", error=WITHHELD_REASON),
        ModelCall("released"),
    )


@pytest.mark.parametrize(
    ("change", "whole", "lacks_results"),
    [
        ({"log": "hunter2", "model": "hunter2"}, True, False),
        ({"tool_calls": (ToolCall("lookup", {}, "hunter2"),)}, True, True),
        ({"tool_calls": (ToolCall("lookup", {"id": "hunter2"}),)}, False, False),
        ({"state": ["hunter2"]}, False, False),
        ({"turns": (Turn("hi", "hunter2"),)}, False, False),
    ],
)
def test_an_answer_says_what_it_has_lost(change, whole, lacks_results):
    note_secrets([("PASSWORD", "hunter2")])
    masked = through(Masker(), replace(ANSWER, **change))
    assert (masked.whole, masked.lacks_results) == (whole, lacks_results)


def test_an_answer_whose_results_were_never_seen_loses_nothing_by_being_published():
    answer = Answer("said", (ToolCall("lookup", {}, UNSET),))
    assert through(Masker(PersonalDataMasker()), answer) == answer


def test_a_sealed_reply_is_never_masked_though_it_may_spell_a_secret_by_chance():
    note_secrets([("PASSWORD", "hunter2")])
    answer = Answer(model_calls=(ModelCall("digest", "ab+hunter2/4111111111111111+cd"),))
    assert through(Masker(), answer) == through(Masker(PersonalDataMasker()), answer) == answer


def test_the_error_of_a_model_call_is_masked():
    note_secrets([("PASSWORD", "hunter2")])
    answer = Answer(model_calls=(ModelCall("digest", error="hunter2 of ann@example.com"),))
    assert through(Masker(PersonalDataMasker()), answer).model_calls[0].error == f"{MASK} of {MASK}"


def test_personal_data_is_published_only_if_the_repository_has_it(project):
    sha = project.commit({"cases.jsonl": [{"input": "Mine:\nHelp@shop.example, 415-555-0132"}]})
    project.commit({"art/logo@2x.png": ""})
    known = "Ask help@shop.example or +1 (415) 555 0132 for art/logo@2x.png."
    with Repository(project.root) as repo:
        masker = Masker(PersonalDataMasker.for_repository(repo, [sha]))
        assert through(masker, Answer(known)).whole
        masked = through(masker, Answer(f"{known} p@shop.example, 4111 1111 1111 1111"))
    assert (masked.output, masked.whole) == (f"{known} {MASK}, {MASK}", False)


def test_a_short_password_in_a_call_is_masked_where_the_answer_repeats_it():
    answer = Answer("Used zx81q for zx81qa.", (ToolCall("login", {"password": "zx81q"}),))
    assert through(Masker(PersonalDataMasker()), answer).output == f"Used {MASK} for zx81qa."
