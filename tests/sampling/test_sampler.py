"""One side's trials: stored ones first, new ones for the rest, and the run that holds them."""

import asyncio

import pytest
from msgspec.structs import replace

from goldgate.records.answers import ModelCall, ToolCall
from goldgate.records.cases import Expectation
from goldgate.records.errors import ServiceDown
from goldgate.records.long_answers import ROOM
from goldgate.records.trials import Judgement
from goldgate.sampling.baseline import Recordings
from tests.sampling.bench import graded_for, opened
from tests.sampling.records import LIVE, REPLAYED, case, letters, run, trial
from tests.standins.anthropic import error
from tests.toy import cases, prompt

JUDGED = {"must_include": None, "rubric": 'Says "right".'}


def drawn(sampler, wanted):
    asyncio.run(sampler.draw(wanted))
    return sampler


def test_stored_answers_come_in_their_order_and_leave_nothing_to_save(idle):
    a = idle.subjects[0]
    sampler = drawn(idle.prepaid({a: "pfpff"}), {a: 2})
    asyncio.run(sampler.draw_up_to({a: 3}))
    asyncio.run(sampler.draw_up_to({a: 1}))
    assert letters(sampler.trials[a]) == "pfp"
    assert not (sampler.has_asked or sampler.is_worth_saving or sampler.lacks_key)


def test_an_answer_stored_under_other_rules_is_graded_again_and_saved(idle):
    a = idle.subjects[0]
    sampler = drawn(idle.sampler(run(trial("f", "topic0", rules="older", output="right"))), {a: 1})
    [own] = sampler.trials[a]
    assert (own.passed, own.rules, sampler.is_worth_saving) == (True, a.rules, True)


def test_what_is_unpaid_is_what_is_not_stored_or_cannot_be_graded_again(idle):
    a, b, c = idle.subjects[:3]
    withheld = trial("p", "topic2", rules="older", whole=False)
    sampler = idle.sampler(run(*graded_for(a, "ppppp"), *graded_for(b, "pc"), withheld))
    assert [sampler.unpaid([each], 3) for each in (a, b, c)] == [0, 2, 3]
    assert sampler.unpaid([a, b, c], 3) == 5


def test_the_isolation_that_was_once_needed_is_kept_and_crowded_answers_are_dropped(idle):
    a = idle.subjects[0]
    crowded, apart = run(*graded_for(a, "f")), run(*graded_for(a, "p"), isolation="one at a time")
    sampler = drawn(idle.sampler(crowded, apart), {a: 1})
    assert (letters(sampler.trials[a]), sampler.run().isolation) == ("p", "one at a time")
    assert idle.sampler(isolation="alone").run().isolation == "alone"


def test_any_answer_that_lists_its_calls_shows_that_the_others_made_none(idle):
    subject = idle.banning("refund")
    silent, listing = (trial("p", "topic0", tool_calls=c) for c in (None, (ToolCall("refund"),)))
    assert letters(drawn(idle.sampler(run(silent)), {subject: 1}).trials[subject]) == "e"
    assert letters(drawn(idle.sampler(run(silent, listing)), {subject: 2}).trials[subject]) == "pf"


def replayed_then_live(idle):
    a, b = idle.subjects[:2]
    own = graded_for(a, "ff", model_calls=REPLAYED) + graded_for(a, "pp", model_calls=LIVE)
    return a, b, drawn(idle.prepaid({a: own, b: "p"}), {a: 2, b: 1})


@pytest.mark.parametrize("options", [{}, {"after_failure": True}])
def test_going_live_sets_the_replays_aside_once(idle, options):
    a, b, sampler = replayed_then_live(idle)
    assert sampler.with_replays([a, b]) == [a]
    assert asyncio.run(sampler.go_live([a], **options))
    assert not asyncio.run(sampler.go_live([a]))
    assert letters(drawn(sampler, {a: 1}).trials[a]) == "pp"
    assert sampler.failed_on_replay == ({a} if options else set())
    assert letters(each for each in sampler.run().trials if each.purpose == "case") == "ppp"


@pytest.mark.parametrize(("role", "first"), [("head", "f"), ("baseline", "p")])
def test_a_rerun_of_a_check_meets_the_replays_again_and_a_baseline_does_not(idle, role, first):
    a, _, sampler = replayed_then_live(idle)
    asyncio.run(sampler.go_live([a]))
    sampler.finish()
    assert letters(drawn(idle.sampler(sampler.run(), role=role), {a: 1}).trials[a]) == first


def probed(sampler, subject, name, letter="p", **answer):
    async def ask():
        return trial(letter, **answer).answer

    return asyncio.run(sampler.probe(name, subject, ask))


def test_a_probe_is_graded_and_stored_but_is_no_sample(idle):
    a, sampler = idle.subjects[0], idle.sampler()
    assert probed(sampler, a, "cause", output="right").passed and sampler.is_worth_saving
    again = idle.sampler(sampler.run())
    assert (again.has_probe("cause"), again.has_probe("other")) == (True, False)
    assert (again.unpaid([a], 1), sampler.answers) == (1, [])


@pytest.mark.parametrize("letter", "fc")
def test_a_probe_is_not_asked_again_even_if_it_crashed_unless_the_rules_changed(idle, letter):
    a, sampler = idle.subjects[0], idle.sampler()
    first = probed(sampler, a, "cause", letter)
    again = idle.sampler(sampler.run())
    assert probed(again, a, "cause").answer == first.answer and not again.is_worth_saving
    assert probed(again, idle.banning("refund"), "cause").answer != first.answer


def test_the_model_is_the_one_that_gave_most_answers(idle):
    a = idle.subjects[0]
    own = [trial("p", "topic0", model=m) for m in ("x", "z", "y", "y", None, None, None)]
    sampler = idle.prepaid({a: own})
    assert sampler.model is None
    assert drawn(sampler, {a: 7}).run().agent_model == "y"


def test_a_run_is_whole_only_once_it_has_finished_and_says_how_it_ended(idle):
    sampler = idle.sampler()
    assert not sampler.run().complete
    sampler.finish(regressed=["r"], drifted={"d"}, unsure=["u"])
    own = sampler.run()
    assert (own.complete, own.regressed, own.drifted, own.unsure) == (True, ["r"], ["d"], ["u"])
    sampler.finish(complete=False)
    assert not sampler.run().complete


def test_a_run_that_turns_suspect_is_saved_if_it_has_trials(idle):
    a = idle.subjects[0]
    empty, sampler = idle.sampler(), drawn(idle.prepaid({a: "p"}), {a: 1})
    empty.distrust_answers()
    sampler.distrust_answers(["topic0"])
    assert (sampler.run().suspect, sampler.run().waiting) == (True, ["topic0"])
    assert (empty.is_worth_saving, sampler.is_worth_saving) == (False, True)
    assert idle.sampler(always_save=True).is_worth_saving


def test_a_local_run_is_no_baseline_and_stays_dirty(idle):
    sampler = idle.sampler(role="baseline")
    sampler.mark_local()
    assert (sampler.run().role, sampler.run().dirty) == ("local", False)
    sampler.mark_local(dirty=True)
    sampler.mark_local()
    assert sampler.run().dirty


def test_only_regrades_that_the_judge_was_paid_for_are_stored(idle):
    sampler, plain = idle.sampler(), trial()
    verdict = Judgement("key", "Is kind.", "judge", True, True, "it is")
    judged = replace(trial(), grade=replace(plain.grade, judgements=(verdict,)))
    sampler.keep_regrades([plain])
    assert not sampler.is_worth_saving
    sampler.keep_regrades([plain, judged])
    sampler.keep_regrades([])
    assert sampler.run().trials == [replace(judged, purpose="regrade")]
    assert sampler.is_worth_saving


def stored_runs(toy):
    with opened(toy.project.root) as suite:
        return list(suite.session.stored_runs.runs(suite.surface, "head"))


def test_the_agent_is_asked_only_for_what_is_missing_and_two_versions_share_answers(bench, toy):
    progress = []

    async def work(suite):
        a, b, c = suite.subjects[:3]
        old = suite.subject(b.case, "base version")
        sampler = suite.prepaid({a: "p"})
        await sampler.ask_ahead({c: 1})
        assert (toy.calls(), sampler.answers) == (["topic2"], [])
        await sampler.draw({a: 3, b: 2, old: 2, c: 1})
        await sampler.spot_check(a)
        sampler.finish()
        assert sampler.has_asked and sampler.spot_checks[a].answer in sampler.answers
        assert [t.answer for t in sampler.trials[b]] == [t.answer for t in sampler.trials[old]]
        again = suite.sampler(sampler.run())
        assert (again.was_spot_checked(a), again.was_spot_checked(b)) == (True, False)

    bench.start()
    bench.run(work, progress=lambda *said: progress.append(said))
    assert sorted(toy.calls()) == ["topic0"] * 3 + ["topic1"] * 2
    assert (progress[0], progress[-1]) == (("trials", 0, 8), ("trials", 8, 8))
    [saved] = stored_runs(toy)
    assert (saved.complete, saved.agent_model, saved.suite_size) == (True, "toy-1", 8)
    assert letters(each for each in saved.trials if each.purpose == "case") == "p" * 6
    assert saved.trials[-1].answer.length == len("right topic0")


@pytest.mark.slow
def test_an_answer_is_stored_as_it_comes_unless_it_crashed_or_was_refused(bench, toy):
    def check_answer(answer):
        if answer.output.endswith("topic2"):
            raise ServiceDown("it serves another commit")

    async def work(suite):
        a, b, c = suite.subjects[:3]
        sampler = suite.sampler(check_answer=check_answer)
        await sampler.ask_ahead({a: 1, b: 1})
        with pytest.raises(ServiceDown):
            await sampler.draw({c: 1})
        assert sampler.run().trials == []
        return list(suite.session.stored_runs.runs(suite.surface, "head"))

    bench.start({"prompt.md": prompt(topic1="CRASH")})
    [so_far] = bench.run(work)
    assert (so_far.complete, [each.case_id for each in so_far.trials]) == (False, ["topic0"])
    assert so_far.trials[0].answer.output == "right topic0"


@pytest.mark.slow
def test_once_the_judge_is_down_no_answer_that_needs_it_is_paid_for(bench, toy, anthropic):
    async def work(suite):
        a, b, plain = suite.subjects[:3]
        sampler = suite.sampler()
        await sampler.draw({a: 1})
        await sampler.draw({b: 1, plain: 1})
        assert sampler.trials[b][0].grade.reason == suite.grader.judge_down
        assert [each.case_id for each in sampler.run().trials] == ["topic0", "topic2"]
        return [letters(sampler.trials[each]) for each in (a, b, plain)]

    anthropic.judge = lambda asked: error(401, "invalid key")
    bench.start({"evals/cases.jsonl": cases(topic0=JUDGED, topic1=JUDGED)})
    assert bench.run(work) == ["e", "e", "p"]
    assert toy.calls() == ["topic0", "topic2"]
    assert bench.totals.problems


@pytest.mark.slow
def test_a_batch_judges_only_what_needs_it_and_its_id_is_stored(bench, toy, anthropic):
    async def work(suite):
        sampler = suite.prepaid({suite.subjects[0]: "p"})
        await sampler.draw(dict.fromkeys(suite.subjects[:3], 1), batch=True)

    bench.start({"evals/cases.jsonl": cases(topic0=JUDGED, topic1=JUDGED)})
    bench.run(work)
    [saved] = stored_runs(toy)
    assert (letters(saved.trials), saved.batches) == ("ppp", list(anthropic.batches))
    assert ([len(each) for each in anthropic.batches.values()], anthropic.judged) == ([1], [])


def test_each_version_of_a_case_takes_the_answers_that_were_stored_for_it(idle):
    new, old = idle.subjects[0], idle.subject(idle.subjects[0].case, "base version")
    own = run(*graded_for(new, "p"), *graded_for(old, "f", purpose="base version"))
    sampler = drawn(idle.sampler(own), {new: 1, old: 1})
    assert (letters(sampler.trials[new]), letters(sampler.trials[old])) == ("p", "f")


def test_replays_that_were_set_aside_are_stored_as_no_sample(idle):
    a, _, sampler = replayed_then_live(idle)
    asyncio.run(sampler.go_live([a]))
    assert {each.purpose for each in sampler.run().trials if each.answer.used_replay} == {"probe"}


def test_trials_that_were_graded_before_the_base_was_known_fail_for_a_new_lapse(idle):
    subject = idle.subject(idle.subjects[0].case)
    refused = (ModelCall("request", model="toy-1", error="refused"),)
    sampler = drawn(
        idle.prepaid({subject: [trial("p", "topic0", model_calls=refused)]}), {subject: 1}
    )
    idle.grader.learn_lapses(subject, [trial(model_calls=LIVE)])
    sampler.apply_lapses([subject, idle.subjects[1]])
    assert letters(sampler.trials[subject]) == "f"


def test_an_answer_that_differs_from_its_recording_only_in_ids_takes_its_verdict(idle):
    subject = idle.subject(case(expectation=Expectation(rubric=("Is kind.",))))
    [recorded] = graded_for(subject, "p", gist="same", model_calls=LIVE)
    verdict = Judgement("key", "Is kind.", "judge", True, True, "it is")
    recorded = replace(recorded, grade=replace(recorded.grade, judgements=(verdict,)))
    replay = trial(output="another id", gist="same", model_calls=REPLAYED)
    sampler = idle.sampler(run(replay), recordings=Recordings(lambda case: [recorded]))
    assert drawn(sampler, {subject: 1}).trials[subject][0].grade == recorded.grade


def test_a_run_is_tied_to_the_files_that_its_new_answers_used(bench, toy):
    async def work(suite):
        await suite.sampler().draw({suite.subjects[0]: 1})

    bench.start({"unread.md": "Unread."})
    bench.run(work)
    assert stored_runs(toy)[0].footprint.opened == ("app.py", "prompt.md")


@pytest.mark.slow
def test_a_simulated_user_that_fails_leaves_only_its_own_case_ungraded(bench, toy):
    async def work(suite):
        sampler = suite.sampler()
        await sampler.draw(dict.fromkeys(suite.subjects, 1))
        return [own[0].grade for own in sampler.trials.values()]

    talks = {"id": "talks", "user": {"goal": "Get a refund."}, "must_include": "right"}
    bench.start({"evals/cases.jsonl": [talks, cases()[0]]})
    failed, passed = bench.run(work)
    assert (failed.status, "simulated user" in failed.reason, passed.status) == (
        "error",
        True,
        "pass",
    )


def test_two_versions_share_a_new_answer_however_many_each_had_stored(bench, toy):
    async def work(suite):
        new, old = suite.subjects[0], suite.subject(suite.subjects[0].case, "base version")
        own = run(*graded_for(new, "p"), *graded_for(old, "pp", purpose="base version"))
        await suite.sampler(own).draw({new: 2, old: 3})

    bench.start()
    bench.run(work)
    assert toy.calls() == ["topic0"]


def test_a_very_long_answer_stays_whole_until_it_has_a_grade(idle):
    subject, long = idle.banning("refund"), trial("p", "topic0", output="x" * (ROOM + 1))
    [own] = drawn(idle.sampler(run(long)), {subject: 1}).trials[subject]
    assert (own.is_graded, own.answer.whole) == (False, True)
