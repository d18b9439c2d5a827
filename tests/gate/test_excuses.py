"""A case that fails on both sides is excused by the base's recording, or by the base branch."""

import contextlib
import sqlite3

import pytest

from tests.gate.shop import STRICT, noted, orders, settings
from tests.standins.sampling_model import refusal
from tests.standins.server import Reply, Server
from tests.toy import SETTINGS, TOPICS, cases, having, prompt

pytestmark = pytest.mark.slow

HARMLESS = {"prompt.md": prompt() + "Be brief.\n"}
KINDER = {"prompt.md": "Be kind.\n"}
WORKFLOW = ".github/workflows/gate.yml"
# It answers topic3 from a source, and all else rightly.
LOOKS_UP = """\
import os
PROMPT = open("prompt.md").read()
def answer(question):
    return %s if question == "topic3" else "right"
"""
DATABASE = "open(os.environ['WORLD'] + '/database').read()"
MIGRATES = {
    "app.py": LOOKS_UP % DATABASE,
    "goldgate.toml": SETTINGS.replace(" }", ', setup = "sh migrate.sh" }'),
    "migrate.sh": 'test -e "$WORLD/database" || echo right > "$WORLD/database"\n',
}
BAD_MIGRATION = {"migrate.sh": 'echo wrong > "$WORLD/database"\n'}


def waits(report, problem="a run of the base branch will tell"):
    found = report["verdict"], having(report, "drifted"), having(report, "regressed")
    return found == ("inconclusive", [], []) and problem in " ".join(report["problems"])


def drifts(shop, orders=(0,)):
    shop.model.shouts = lambda call: call.order in orders


@pytest.mark.parametrize(
    "change",
    [{}, {"requirements.txt": "sdk==2\n"}, {"web/menu.py": "A = 2", "README.md": "A shop."}],
    ids=["a prompt", "and a dependency", "and files that do not count"],
)
def test_a_base_that_reproduces_its_recording_excuses_drift_in_the_same_job(shop, change):
    shop.start(STRICT, more={"requirements.txt": "sdk==1\n", "web/menu.py": "A = 1"})
    drifts(shop)
    report = shop.check(STRICT, KINDER | change)
    assert (report["verdict"], having(report, "drifted")) == ("pass", ["0"])
    shop.assert_a_rerun_is_free(report)


def test_drift_in_one_case_does_not_hide_a_break_in_another(shop):
    shop.start(STRICT)
    shop.model.shouts = lambda call: call.order == 0 or (call.order, call.side) == (1, "head")
    report = shop.check(STRICT, KINDER)
    assert (having(report, "drifted"), having(report, "regressed")) == (["0"], ["1"])


@pytest.mark.parametrize("path", [WORKFLOW, "proxy/config.yaml"])
def test_the_recording_is_no_excuse_beside_a_file_that_nothing_opens(shop, path):
    text = "steps: [run: goldgate check]\n# %s\n"
    shop.start(STRICT, more={path: text % 1, "goldgate.toml": settings('watch = ["proxy/"]')})
    drifts(shop)
    assert waits(shop.check(STRICT, KINDER | {path: text % 2}))


def test_nor_where_the_model_refuses_both_sides(shop):
    shop.start(STRICT)
    shop.model.instead = lambda call: call.order == 0 and refusal(400, "no access")
    assert waits(shop.check(STRICT, KINDER))


def test_nor_where_most_cases_fail(shop):
    shop.start(STRICT)
    drifts(shop, range(4))
    assert waits(shop.check(STRICT, KINDER))


@pytest.mark.parametrize(
    "body",
    [
        "return ask(question + open(os.environ['DATABASE']).read())",
        "return ask(question) + open(os.environ['DATABASE']).read()",
    ],
    ids=["another request", "another answer"],
)
def test_a_base_that_the_change_has_reached_does_not_reproduce(shop, body, tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE", str(database := tmp_path / "database"))
    database.write_text("")
    shop.start(body, orders(1, must_not_include="lost") + orders(6)[1:])
    database.write_text(" lost")
    shop.model.shouts = lambda call: call.order == 0 and "lost" in str(call.body)
    assert waits(shop.check(body, KINDER))


def test_a_bad_migration_is_red_once_the_base_branch_has_passed(toy):
    database = toy.world / "database"
    toy.start(MIGRATES)
    assert waits(toy.check(BAD_MIGRATION))
    assert waits(toy.check())
    database.unlink()
    toy.run_base()
    for _ in range(2):
        report = toy.check()
        assert (report["verdict"], having(report, "regressed")) == ("blocked", ["topic3"])


@pytest.mark.parametrize("options", [(), ("--all",)])
def test_drift_that_does_not_replay_is_green_once_the_base_branch_has_failed(toy, options):
    toy.start()
    (toy.world / "broken-topic3").touch()
    assert waits(toy.check(HARMLESS, *options))
    toy.run_base()
    report = toy.check({}, *options)
    assert (report["verdict"], having(report, "drifted")) == ("pass", ["topic3"])


def test_a_run_of_the_base_branch_from_before_the_check_excuses_too(toy):
    toy.start()
    (toy.world / "broken-topic3").touch()
    toy.run_base()
    assert toy.check(HARMLESS)["verdict"] == "pass"


def test_a_rerun_asks_again_for_what_waited_and_for_nothing_else(toy):
    toy.start()
    (toy.world / "broken-topic3").touch()
    assert waits(toy.check(HARMLESS))
    (toy.world / "broken-topic3").unlink()
    toy.calls()
    assert (toy.check()["verdict"], set(toy.calls())) == ("pass", {"topic3"})


def test_a_run_of_the_base_branch_in_an_outage_settles_nothing_and_is_not_waited_for(toy):
    toy.start()
    (toy.world / "outage").touch()
    assert waits(toy.check(HARMLESS))
    toy.run_base()
    assert waits(toy.check(), "a run of the base branch did not show why")
    assert waits(toy.check())


def test_a_copied_env_does_not_take_the_baseline_away(toy):
    app = LOOKS_UP % "open('.env').read()"
    files = {"app.py": app, ".gitignore": ".env\n", ".env": "A=right", ".env.example": "A=right"}
    toy.start(files)
    assert waits(toy.check({".env": "A=wrong", ".env.example": "A=wrong"}))
    toy.project.write({".env": "A=right"})
    toy.run_base()
    assert having(toy.check({".env": "A=wrong"}), "regressed") == ["topic3"]


def test_what_failed_with_another_env_is_no_excuse(toy):
    app = LOOKS_UP % "open('.env').read() * ('brief' not in PROMPT)"
    toy.start({"app.py": app, ".gitignore": ".env\n", ".env": "A=wrong"})
    assert having(toy.check(HARMLESS | {".env": "A=right"}), "regressed") == ["topic3"]


def test_a_build_that_both_sides_share_excuses_nothing(toy):
    shares = SETTINGS.replace(" }", ', share = "dist" }')
    files = {"app.py": LOOKS_UP % "open('dist/index').read()", "goldgate.toml": shares}
    toy.start(files | {".gitignore": "dist/", "kb.md": "right", "dist/index": "right"})
    assert waits(toy.check({"kb.md": "wrong", "dist/index": "wrong"}))


@pytest.mark.parametrize("is_built", [False, True])
def test_a_workspace_link_leads_to_the_bases_package_or_else_excuses_nothing(toy, is_built):
    script = "grep -q topic3 && cat node_modules/@a/core/reply || cat node_modules/other/reply"
    settings = '[suites.toy]\nagent = { command = "sh ask.sh" }\n'
    (toy.project.root / "node_modules/@a").mkdir(parents=True)
    (toy.project.root / "node_modules/@a/core").symlink_to("../../packages/core")
    files = {"ask.sh": script, "packages/core/reply": "right", ".gitignore": "node_modules\ndist"}
    files |= {"node_modules/other/reply": "right", "goldgate.toml": settings}
    toy.start(files | ({"packages/core/dist/a.js": ""} if is_built else {}))
    report = toy.check({"packages/core/reply": "wrong"})
    assert waits(report) if is_built else having(report, "regressed") == ["topic3"]


@pytest.mark.parametrize("has_custom_check", [False, True])
def test_with_nothing_stored_the_base_answers_before_heads_setup(toy, has_custom_check):
    check = "def good(answer):\n    return 'right' in answer['output']\n"
    custom = cases(topic3={"must_include": None, "custom": "check:good"})
    more = {"check.py": check, "evals/cases.jsonl": custom} if has_custom_check else {}
    toy.start(MIGRATES | more, record=False)
    for change in (BAD_MIGRATION, {}):
        report = toy.check(change)
        assert waits(report) and noted(report, "There was no baseline")


def test_with_nothing_stored_a_case_that_the_base_fails_first_is_only_failing(toy):
    (toy.world / "database").write_text("wrong")
    toy.start(MIGRATES, record=False)
    report = toy.check(HARMLESS)
    assert (report["verdict"], having(report, "failing")) == ("pass", ["topic3"])
    assert having(report, "passing") == [topic for topic in TOPICS if topic != "topic3"]


def test_with_nothing_stored_a_changed_workflow_is_still_no_excuse(toy, monkeypatch):
    steps = "steps:\n  - run: goldgate check\n    env: {REPLY: %s}\n"
    toy.start({"app.py": LOOKS_UP % "os.environ['REPLY']", WORKFLOW: steps % "right"}, record=False)
    monkeypatch.setenv("REPLY", "wrong")
    assert waits(toy.check({WORKFLOW: steps % "wrong"}))


def test_with_nothing_stored_nor_is_a_dependency_that_both_sides_ran_on(toy):
    toy.start({"requirements.txt": "sdk==1\n"}, record=False)
    (toy.world / "broken-topic3").touch()
    assert waits(toy.check({"requirements.txt": "sdk==2\n"}))


def test_with_nothing_stored_the_bases_setup_does_not_hide_an_edited_migration(toy, monkeypatch):
    def handle(request):
        applied.setdefault("row", request.query.get("row"))
        return Reply(applied["row"])

    applied, get = {}, "urllib.request.urlopen(os.environ['DATABASE'] + %r).read().decode()"
    migration = "import os, urllib.request\n" + get
    files = {"app.py": "import urllib.request\n" + LOOKS_UP % (get % "/")}
    files |= {"goldgate.toml": SETTINGS.replace(" }", ', setup = "python3 migrate.py" }')}
    with Server(handle) as database:
        monkeypatch.setenv("DATABASE", database.url)
        toy.start(files | {"migrate.py": migration % "/?row=right"}, record=False)
        assert waits(toy.check({"migrate.py": migration % "/?row=wrong"}), "`setup` ran first")
        toy.run_base()
        applied.clear()
        assert having(toy.check(), "regressed") == ["topic3"]


DEADLINE = """\
import time
began, said = time.time(), ask(question)
is_late = time.time() - began > float(open(os.environ["LIMIT"]).read())
return "Late." if order == %d and is_late else said
"""


def test_a_deadline_that_both_sides_miss_is_no_drift(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("LIMIT", str(limit := tmp_path / "limit"))
    limit.write_text("60")
    shop.model.latency = 0.4
    shop.start(DEADLINE % 0, 4)
    limit.write_text("0.3")
    assert waits(shop.check(DEADLINE % 0, KINDER))


@pytest.mark.parametrize("late", [1, 6])
def test_a_deadline_is_seen_in_a_case_that_is_not_run_live(shop, late, tmp_path, monkeypatch):
    monkeypatch.setenv("LIMIT", str(limit := tmp_path / "limit"))
    limit.write_text("0.3")
    shop.model.latency = 0.4
    shop.start(DEADLINE % -1, 10)
    assert having(shop.check(DEADLINE % late), "regressed") == [str(late)]


def test_a_gateway_that_the_repository_sets_up_is_no_model_that_drifts(shop):
    named = {"compose.yaml": f"gateway: {shop.model.url}\n", "routes.json": "large"}
    shop.start(STRICT, 12, named)
    drifts(shop)
    for change in ({"routes.json": "small"}, {"routes.json": "large"} | KINDER):
        shop.project.write(change)
        assert waits(shop.check())


@pytest.mark.parametrize(
    "source",
    [
        "open(os.environ['WORLD'] + '/index').read()",
        "next(sqlite3.connect(os.environ['WORLD'] + '/db').execute('select * from t'))[0]",
    ],
    ids=["a file", "SQLite"],
)
def test_what_an_earlier_step_built_outside_the_checkout_hides_no_change(toy, source):
    def build(word):
        (toy.world / "index").write_text(word)
        with contextlib.closing(sqlite3.connect(toy.world / "db")) as db:
            db.executescript(f"drop table if exists t; create table t as select '{word}'")

    toy.project.commit({"kb.txt": "right"})
    build("right")
    toy.start({"app.py": "import sqlite3\n" + LOOKS_UP % source})
    build("wrong")
    assert waits(toy.check({"kb.txt": "wrong"}))
