"""Finding the stored runs that serve a revision, in a real store."""

import dataclasses
import itertools

import pytest
from msgspec.structs import replace

from goldgate.agents.observing.untracked import content_key
from goldgate.changes.surface import Surface
from goldgate.records.answers import ModelCall
from goldgate.records.footprint import Footprint
from goldgate.records.trials import days_ago
from goldgate.sampling.stored_runs import StoredRuns, footprint_of, with_fingerprint
from goldgate.suite.revision import load
from goldgate.suite.shards import parse_shard
from tests.sampling.bench import idle_bench, opened
from tests.sampling.records import case, letters, run, trial
from tests.toy import APP, SETTINGS, prompt

READS_ALL = Footprint(opened=("app.py", "prompt.md"), code=("app.py",))
EDITS = {
    "docs": {"notes.txt": "Unread."},
    "comment": {"app.py": f"# A comment.\n{APP}"},
    "prompt": {"prompt.md": prompt(topic0="other")},
    "server": {"goldgate.toml": SETTINGS + 'mcp.own.command = "python server.py"\n'},
}


def keys(*names):
    return tuple(sorted(case(name).stimulus.key for name in names))


class Shelf:
    """The toy's store. Each run that is added is newer than the last."""

    def __init__(self, job, surfaces, stored):
        self.job, self.surfaces, self.stored = job, surfaces, stored
        self.main, self._age = surfaces["main"], itertools.count(1000, -1)

    def add(self, *own, **fields):
        self.stored.store.save(new := self._run(*own, **fields))
        return new.id

    def publish(self, *own, **fields):
        """As another machine would: the run is on origin, and not in this store."""
        new = self._run(*own, **fields)
        self.stored.remote.publish([new], answers=True)
        return new.id

    def _run(self, *own, of="main", seen=READS_ALL, **fields):
        new = run(*own or [{"a": "p"}], ran_at=days_ago(next(self._age) / 1000), **fields)
        return with_fingerprint(new, self.surfaces[of], seen)


@pytest.fixture(scope="module")
def revisions(tmp_path_factory):
    """A job, and the toy's surface on main and after each of the edits."""
    with idle_bench(tmp_path_factory.mktemp("revisions"), EDITS) as suite:
        job = suite.session.job
        loaded = {name: load(job.repo.tree(name), job.environment) for name in ("main", *EDITS)}
        yield job, {name: Surface(each.tree, each.settings, "toy") for name, each in loaded.items()}


@pytest.fixture
def shelf(revisions):
    job, surfaces = revisions
    job = dataclasses.replace(job, branch="mine")
    with StoredRuns(job) as stored:
        yield Shelf(job, surfaces, stored)
        stored.store.remove(stored.store.listing())


def ids(runs):
    return [each.id for each in runs]


@pytest.mark.parametrize(
    ("revision", "seen", "serves"),
    [
        ("main", None, True),
        ("docs", READS_ALL, True),
        ("comment", READS_ALL, True),
        ("prompt", READS_ALL, False),
        ("prompt", Footprint(opened=("app.py",)), True),
        ("comment", None, False),
    ],
)
def test_a_run_serves_a_revision_in_which_the_files_that_it_used_mean_the_same(
    shelf, revision, seen, serves
):
    shelf.add(seen=seen)
    assert bool(shelf.stored.baseline(shelf.surfaces[revision], 1).runs) is serves


def test_runs_of_other_agents_and_other_roles_are_looked_past(shelf):
    old = shelf.add()
    shelf.add(of="prompt")
    new = shelf.add()
    shelf.add(of="prompt")
    shelf.add(role="local")
    assert ids(shelf.stored.baseline(shelf.main, 1).runs) == [new, old]


def test_a_baseline_with_another_env_is_used_only_if_there_is_no_other(shelf, request):
    (env := shelf.job.repo.root / ".env").write_text("REGION=north\n")
    request.addfinalizer(env.unlink)

    def with_env(key):
        return shelf.add(seen=replace(READS_ALL, untracked={".env": key}))

    other = with_env("another")
    for surface in (shelf.main, shelf.surfaces["docs"]):
        found = shelf.stored.baseline(surface, 1)
        assert (ids(found.runs), found.had_other_env) == ([other], True)
        assert list(shelf.stored.runs(surface, "baseline")) == []
    same = with_env(content_key(env))
    found = shelf.stored.baseline(shelf.main, 1)
    assert (ids(found.runs), found.had_other_env) == ([same], False)


def test_a_build_is_compared_only_for_the_revision_on_disk(shelf):
    built = shelf.add(seen=replace(READS_ALL, untracked={"dist/app.js": "another"}))
    assert shelf.stored.baseline(shelf.main, 1).runs == []
    with StoredRuns(dataclasses.replace(shelf.job, on_disk=shelf.surfaces["docs"].tree)) as stored:
        assert ids(stored.baseline(shelf.main, 1).runs) == [built]


def test_the_tools_of_the_repositorys_own_server_are_part_of_the_agent(shelf):
    surface, tools = shelf.surfaces["server"], {"own": [{"name": "refund"}]}
    same = shelf.add(of="server", mcp_tools=tools)
    other = shelf.add(of="server", mcp_tools={"own": []})
    assert ids(shelf.stored.baseline(surface, 1, tools).runs) == [same]
    assert ids(shelf.stored.runs(surface, "baseline", tools)) == [same]
    assert ids(shelf.stored.earlier(surface, "baseline", tools)) == [same]
    assert ids(shelf.stored.runs(surface, "baseline")) == [other, same]


def test_what_was_observed_is_gathered_from_whole_runs_until_it_covers_the_cases(shelf):
    def saw(path, name, **fields):
        shelf.add(seen=Footprint(opened=(path,), stimuli=keys(name)), **fields)

    assert shelf.stored.observed(shelf.main, keys("a")) is None
    saw("app.py", "a")
    saw("prompt.md", "b")
    saw("goldgate.toml", "c", role="head")
    saw("goldgate.toml", "c", suspect=True)
    saw("goldgate.toml", "c", complete=False)
    both = shelf.stored.observed(shelf.main, keys("a", "b", "c"))
    assert (both.opened, both.stimuli) == (("app.py", "prompt.md"), keys("a", "b"))
    assert shelf.stored.observed(shelf.surfaces["prompt"], keys("a", "b")).stimuli == keys("a")


def test_a_footprint_outlasts_a_new_comment(shelf):
    shelf.add(seen=replace(READS_ALL, stimuli=keys("a")))
    assert shelf.stored.observed(shelf.surfaces["comment"], keys("a")).stimuli == keys("a")


def test_a_check_reuses_only_its_own_pull_requests_runs(shelf):
    local, seventh = shelf.add(role="head"), shelf.add(role="head", pull_request=7)
    pushed = shelf.add(role="head", pull_request=7, of="prompt")
    shelf.add(role="head", pull_request=8)
    baseline = shelf.add()
    assert ids(shelf.stored.earlier(shelf.main, "head")) == [local]
    with StoredRuns(dataclasses.replace(shelf.job, pull_request=7)) as stored:
        assert ids(stored.earlier(shelf.main, "head")) == [seventh]
        assert ids(stored.runs(shelf.main, "baseline")) == [baseline]
        assert ids(stored.of_pull_request("toy", 7)) == [pushed, seventh]


def test_nothing_from_before_an_outage_is_reused(shelf):
    shelf.add(role="head")
    shelf.add(role="head", suspect=True)
    since = shelf.add(role="head")
    assert ids(shelf.stored.earlier(shelf.main, "head")) == [since]


@pytest.mark.parametrize(("role", "left"), [("head", "ppp"), ("base", "pppp")])
def test_a_case_that_waited_is_asked_anew_but_for_the_bases_passes(shelf, role, left):
    shelf.add({"a": "f", "b": "p"}, role=role)
    shelf.add({"a": "fp", "b": "p"}, role=role, suspect=True, waiting=["a"])
    shelf.add({"b": "p"}, role=role, suspect=True, waiting=["b2"])
    assert (
        letters(t for each in shelf.stored.earlier(shelf.main, role) for t in each.trials) == left
    )


def test_only_a_pull_requests_last_check_can_be_waiting(shelf):
    waits = {"role": "head", "suspect": True, "waiting": ["a"]}
    shelf.add(pull_request=1, **waits)
    shelf.add(pull_request=1, role="head")
    second = shelf.add(pull_request=2, **waits)
    shelf.add(pull_request=2, role="head", shard=(1, 2))
    shelf.add(pull_request=3, role="head", suspect=True)
    fourth = shelf.add(pull_request=4, **waits)
    assert ids(shelf.stored.waiting("toy")) == [fourth, second]


@pytest.mark.parametrize(
    "flaw", [{"suspect": True}, {"complete": False}, {"mcp_tools": {"x": []}}, {"of": "prompt"}]
)
def test_a_push_takes_over_only_sound_checks_of_the_very_same_agent(shelf, flaw):
    sound = shelf.add(role="head", pull_request=1)
    shelf.add(role="head", pull_request=2, **flaw)
    assert ids(shelf.stored.gated(shelf.main)) == [sound]


def test_the_newest_runs_are_of_any_revision_and_have_ended(shelf):
    baseline = shelf.add(of="prompt")
    gated = shelf.add(of="prompt", role="head", pull_request=1)
    shelf.add(complete=False)
    shelf.add(role="head", pull_request=2, complete=False)
    shelf.add(role="head")
    assert ids(shelf.stored.newest_baselines("toy")) == [baseline]
    assert ids(shelf.stored.newest_gated("toy")) == [gated]
    assert shelf.stored.newest_baselines("another suite") == []


def test_local_checks_of_this_branch_come_first(shelf):
    older = shelf.add(role="head", branch="other")
    mine = shelf.add(role="head", branch="mine", of="prompt")
    newer = shelf.add(role="head", branch="other")
    shelf.add(branch="mine")
    assert ids(shelf.stored.local_checks("toy")) == [mine, newer, older]


def test_the_runs_of_another_suite_or_role_are_never_found(shelf):
    for suite, role in (("other", "head"), ("toy", "base")):
        shelf.add(suite=suite, role=role)
        shelf.add(suite=suite, role=role, pull_request=1)
        shelf.add(suite=suite, role=role, pull_request=2, suspect=True, waiting=["a"])
    stored = shelf.stored
    assert stored.local_checks("toy") == stored.of_pull_request("toy", 1) == []
    assert stored.newest_gated("toy") == stored.waiting("toy") == stored.gated(shelf.main) == []
    assert stored.observed(shelf.main) is None


@pytest.fixture
def origin(toy, tmp_path):
    """A shelf whose repository has an origin."""
    toy.start(record=False)
    toy.project.git("init", "-q", "--bare", str(tmp_path / "origin.git"))
    toy.project.git("remote", "add", "origin", str(tmp_path / "origin.git"))
    with opened(toy.project.root) as suite:
        yield Shelf(suite.session.job, {"main": suite.surface}, suite.session.stored_runs)


def found_baseline(shelf, **job):
    with StoredRuns(dataclasses.replace(shelf.job, **job)) as stored:
        return ids(stored.baseline(shelf.main, 1).runs), stored.notes


@pytest.mark.slow
def test_a_job_always_asks_origin_and_a_laptop_only_if_it_has_no_baseline_to_replay(origin):
    published = origin.publish()
    local = origin.add(trial(model_calls=(ModelCall("request"),)))
    assert found_baseline(origin) == ([local, published], [])
    origin.stored.store.remove(origin.stored.store.listing())
    local = origin.add()
    assert found_baseline(origin) == ([local], [])
    for job in ({"publish": True}, {"pull_request": 1}):
        origin.stored.store.remove([e for e in origin.stored.store.listing() if e.run_id != local])
        assert found_baseline(origin, **job) == ([local, published], [])


@pytest.mark.slow
def test_an_origin_that_cannot_be_read_leaves_the_local_runs_and_a_note(origin, toy, tmp_path):
    local = origin.add()
    toy.project.git("remote", "set-url", "origin", str(tmp_path / "gone.git"))
    assert found_baseline(origin) == ([local], [])
    runs, [note] = found_baseline(origin, pull_request=1)
    assert runs == [local] and "could not be read" in note


def test_a_reused_answer_brings_the_footprint_of_its_run():
    old, fresh = run({"a": "p"}, footprint=Footprint(("old",))), Footprint(("fresh",))
    unused = run({"a": "p"}, footprint=Footprint(("unused",)))
    assert footprint_of(run(*old.trials), fresh, [unused, old]).opened == ("old",)
    assert footprint_of(run(*old.trials, trial()), fresh, [old]).opened == ("fresh", "old")


def test_one_answer_that_was_not_observed_leaves_the_whole_run_unknown():
    seen, unseen = run({"a": "p"}, footprint=Footprint(("old",))), run({"a": "p"})
    assert footprint_of(run(*unseen.trials, trial()), Footprint(), [unseen]) is None
    assert footprint_of(run(*seen.trials, trial()), None, [seen]) is None


@pytest.mark.parametrize(
    ("own", "covered"),
    [
        ({"a": "p", "b": "f", "c": "c"}, "ab"),
        ({"a": "p", "b": "f", "c": "f"}, "a"),
        ({"a": "p", "b": "p", "c": "f"}, "abc"),
    ],
)
def test_a_footprint_does_not_cover_a_crash_nor_the_failures_of_an_outage(own, covered):
    probe = trial("p", "d", purpose="probe")
    assert footprint_of(run(own, probe), Footprint(), []).stimuli == keys(*covered)


@pytest.mark.slow
def test_a_job_finds_on_origin_what_other_jobs_have_seen_and_left_waiting(origin):
    seen = replace(READS_ALL, stimuli=keys("a"))
    waits = origin.publish(role="head", pull_request=2, suspect=True, waiting=["a"])
    checked = origin.publish(role="head", pull_request=3)
    origin.publish(seen=seen)
    with StoredRuns(dataclasses.replace(origin.job, publish=True)) as stored:
        assert ids(stored.waiting("toy")) == [waits]
        assert stored.observed(origin.main, keys("a")).stimuli == keys("a")
        assert ids(stored.gated(origin.main)) == [checked]


@pytest.mark.parametrize(("shard", "is_reached"), [(None, False), ((1, 8), True)])
def test_the_search_for_one_more_run_is_short_and_counts_shards_as_one(shelf, shard, is_reached):
    old = shelf.add(role="head")
    for _ in range(16):
        shelf.add(role="head", of="prompt", shard=shard)
    new = shelf.add(role="head")
    assert ids(shelf.stored.earlier(shelf.main, "head")) == [new, *[old] * is_reached]


def test_the_search_for_a_first_run_goes_further(shelf):
    old = shelf.add()
    for _ in range(16):
        shelf.add(of="prompt")
    assert ids(shelf.stored.baseline(shelf.main, 1).runs) == [old]


def test_the_job_that_merges_finds_the_run_of_every_shard(shelf):
    parts = [shelf.add(role="head", pull_request=7, shard=(n, 12)) for n in range(12, 0, -1)][::-1]
    job = dataclasses.replace(shelf.job, pull_request=7, shard=parse_shard("merge/12"))
    with StoredRuns(job) as stored:
        assert ids(stored.earlier(shelf.main, "head")) == ids(stored.gated(shelf.main)) == parts
        assert ids(stored.of_pull_request("toy", 7)) == parts


@pytest.mark.parametrize(("job", "ignored"), [({}, ["notes.tmp"]), ({"pull_request": 1}, [])])
def test_ignored_files_count_only_outside_ci(toy, job, ignored):
    toy.start({".gitignore": "*.tmp"}, record=False)
    toy.project.write({"notes.tmp": "Local."})
    with opened(toy.project.root, **job) as suite:
        assert list(suite.session.stored_runs.ignored) == ignored
