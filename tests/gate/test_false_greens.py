"""The ways in which a broken change could pass for harmless."""

import venv

import pytest

from tests.standins.server import Reply, Server
from tests.toy import APP, SETTINGS, TOPICS, cases, having, prompt

BREAK = {"prompt.md": prompt(topic3="wrong")}
HARMLESS = {"prompt.md": prompt() + "Be brief.\n"}
MAIN = """\
import json, sys
from bot.app import answer
print(json.dumps(answer(json.load(sys.stdin)["input"])))
"""


def problems(report):
    return " ".join(report["problems"])


@pytest.mark.parametrize("record", [True, False], ids=["stored baseline", "live base"])
@pytest.mark.parametrize("agent", ['python = "bot.app:answer"', 'command = "python main.py"'])
@pytest.mark.slow
def test_an_editable_install_cannot_make_the_base_fail_for_head(
    toy, tmp_path, monkeypatch, agent, record
):
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True)
    packages = next(environment.glob("lib/*/site-packages"))
    (packages / "bot.pth").write_text(f"{toy.project.root}/lib\n")
    monkeypatch.setenv("VIRTUAL_ENV", str(environment))
    files = {"lib/bot/__init__.py": "", "lib/bot/app.py": APP, "lib/bot/prompt.md": prompt()}
    settings = f"[suites.toy]\nagent = {{ {agent} }}\n"
    toy.start(files | {"main.py": MAIN, "goldgate.toml": settings}, record=record)
    report = toy.check({"lib/bot/prompt.md": prompt(topic3="wrong")})
    assert having(report, "regressed") == ["topic3"]
    # The base's own package would lack what was built, so it runs head's, and clears nothing.
    report = toy.check({".gitignore": "*.so", "lib/bot/fast.so": ""})
    assert report["verdict"] != "pass" and having(report, "drifted") == []


@pytest.mark.parametrize("setup", ["", ', setup = "true"'], ids=["no setup", "a setup"])
@pytest.mark.parametrize(
    "change",
    [{"texts/prompt.md": prompt(topic3="wrong")}, {"texts/a.md": "topic3: wrong\n"}],
    ids=["an edit", "a new file"],
)
@pytest.mark.slow
def test_a_base_that_read_heads_files_does_not_stand_in_for_a_baseline(toy, setup, change):
    texts = f"sorted(Path({str(toy.project.root)!r}, 'texts').iterdir())"
    reading = f"''.join(map(Path.read_text, {texts}))"
    app = APP.replace('Path(__file__).with_name("prompt.md").read_text()', reading)
    settings = SETTINGS.replace(" }", f"{setup} }}")
    toy.start({"app.py": app, "texts/prompt.md": prompt(), "goldgate.toml": settings}, record=False)
    assert toy.check(change)["verdict"] == "inconclusive"
    assert toy.check()["verdict"] == "inconclusive"
    toy.run_base()
    assert having(toy.check(), "regressed") == ["topic3"]


@pytest.mark.slow
def test_a_base_that_read_its_own_files_stands_in_for_a_baseline_on_a_rerun_too(toy):
    toy.start({"prompt.md": prompt(topic3="wrong")}, record=False)
    report = toy.check({"prompt.md": prompt(topic3="wrong") + "Be brief.\n"})
    assert (report["verdict"], having(report, "failing")) == ("pass", ["topic3"])
    toy.calls()
    assert (toy.check()["verdict"], toy.calls()) == ("pass", [])


@pytest.mark.slow
def test_a_path_in_dotenv_leads_the_base_to_its_own_checkout_even_if_only_head_has_it(toy):
    reading = "''.join(p.read_text() for p in [*Path(TEXTS).glob('*'), Path('prompt.md')])"
    app = APP.replace('Path(__file__).with_name("prompt.md").read_text()', reading)
    app = "TEXTS = open('.env').read().strip().partition('=')[2]\n" + app
    dotenv = {".gitignore": ".env\n", ".env": f"TEXTS={toy.project.root}/texts\n"}
    toy.start({"app.py": app} | dotenv, record=False)
    assert having(toy.check({"texts/a.md": "topic3: wrong\n"}), "regressed") == ["topic3"]


@pytest.mark.slow
def test_a_base_that_shares_heads_packages_does_not_stand_in_for_a_baseline(toy):
    app = APP.replace('Path(__file__).with_name("prompt.md")', "Path('node_modules/prompt.md')")
    settings = SETTINGS.replace(" }", ', setup = "cat prompt.md", share = ["node_modules"] }')
    files = {"app.py": app, "goldgate.toml": settings, ".gitignore": "node_modules\n"}
    toy.start(files, record=False)
    (toy.project.root / "node_modules").mkdir()
    (toy.project.root / "node_modules/prompt.md").symlink_to("../prompt.md")
    assert toy.check(BREAK)["verdict"] == "inconclusive"


@pytest.mark.slow
def test_heads_own_run_does_not_show_that_a_deleted_file_was_unused(toy, monkeypatch):
    monkeypatch.setenv("EXTRA", "facts")
    reading = "''.join(p.read_text() for p in Path(os.environ['EXTRA']).glob('*'))"
    app = APP.replace('Path(__file__).with_name("prompt.md").read_text()', reading)
    toy.start({"app.py": app, "facts/all.txt": prompt()}, record=False)
    toy.project.git("rm", "-q", "facts/all.txt")
    assert [toy.check()["verdict"], toy.check()["verdict"]] == ["blocked", "blocked"]


def test_a_path_into_the_work_tree_is_moved_to_the_bases_checkout(toy, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(toy.project.root / "lib"))
    files = {"lib/bot/__init__.py": "", "lib/bot/app.py": APP, "lib/bot/prompt.md": prompt()}
    toy.start(files | {"goldgate.toml": SETTINGS.replace("app:", "bot.app:")}, record=False)
    report = toy.check({"lib/bot/prompt.md": prompt(topic3="wrong")})
    assert having(report, "regressed") == ["topic3"]


@pytest.mark.parametrize("record", [True, False], ids=["stored baseline", "live base"])
@pytest.mark.parametrize("needs", ["True", "question == 'topic3'"], ids=["all", "one"])
@pytest.mark.slow
def test_a_base_that_lacks_an_untracked_file_clears_nothing(toy, needs, record):
    data = "[db.read_text() for db in Path().glob('*.db')]"
    guard = f"    if {needs} and not {data}:\n        return 'No data.'\n"
    app = APP.replace("    for line", guard + "    for line")
    toy.start({"app.py": app, ".gitignore": "*.db\n", "index.db": "data"}, record=record)
    assert toy.check(BREAK)["verdict"] == "inconclusive"


def test_with_no_baseline_a_case_that_fails_anyway_holds_nothing_up(toy):
    files = {".gitignore": "logs/", "logs/today": "", "prompt.md": prompt(topic0="see the logs")}
    toy.start(files, record=False)
    assert toy.check({"prompt.md": prompt(topic0="read the logs")})["verdict"] == "pass"
    toy.calls()
    assert (toy.check()["verdict"], toy.calls()) == ("pass", [])


@pytest.mark.parametrize("record", [True, False], ids=["stored baseline", "live base"])
@pytest.mark.slow
def test_a_case_that_crashes_on_both_sides_or_is_new_only_fails(toy, record):
    toy.start({"prompt.md": prompt(topic0="CRASH")}, record=record)
    new = {"id": "new", "input": "other", "must_include": "right"}
    edited = prompt(topic0="CRASH") + "other: CRASH\n"
    report = toy.check({"prompt.md": edited, "evals/cases.jsonl": [*cases(), new]})
    outcomes = having(report, "failing"), having(report, "new")
    assert (report["verdict"], outcomes) == ("pass", (["topic0"], ["new"]))


@pytest.mark.slow
def test_a_run_in_which_nearly_everything_crashes_on_both_sides_is_inconclusive(toy):
    crashes = dict.fromkeys(TOPICS[1:], "CRASH")
    toy.start({"prompt.md": prompt(**crashes)})
    report = toy.check({"prompt.md": prompt(**crashes) + "Be brief.\n"})
    assert (report["verdict"], "nearly every case" in problems(report)) == ("inconclusive", True)


@pytest.mark.slow
def test_an_outage_on_one_push_excuses_nothing_on_the_next(toy):
    toy.start()
    (toy.world / "broken-topic3").touch()
    assert toy.check(HARMLESS)["verdict"] == "inconclusive"
    (toy.world / "broken-topic3").unlink()
    assert having(toy.check(BREAK), "regressed") == ["topic3"]


@pytest.mark.slow
def test_a_repair_made_in_an_outage_is_not_held_to_the_last_pushs_base(toy):
    toy.start()
    assert having(toy.check(BREAK), "regressed") == ["topic3"]
    (toy.world / "broken-topic3").touch()
    assert toy.check(HARMLESS)["verdict"] == "inconclusive"
    (toy.world / "broken-topic3").unlink()
    assert toy.check()["verdict"] == "pass"


def test_emptying_the_suite_is_not_green_when_edits_only_warn(toy):
    toy.start({"goldgate.toml": SETTINGS + '[gate]\ngolden_edits = "warn"\n'})
    assert toy.check({"evals/cases.jsonl": ""})["verdict"] == "inconclusive"


def test_a_custom_checks_data_is_the_bases_too(toy):
    check = "def good(answer):\n    return open('evals/want.txt').read() in answer['output']\n"
    custom = cases(topic3={"must_include": None, "custom": "check:good"})
    toy.start({"check.py": check, "evals/want.txt": "right", "evals/cases.jsonl": custom})
    (edit,) = toy.check(BREAK | {"evals/want.txt": "wrong"})["golden_edits"]
    assert edit["masks_failure"]


def test_a_setting_that_is_only_named_like_a_secret_is_a_change(toy):
    settings = SETTINGS.replace(" }", ', env = { PROMPT_KEY = "%s" } }')
    toy.start({"goldgate.toml": settings % "long"})
    assert having(toy.check({"goldgate.toml": settings % "short"}), "skipped") == []


def test_a_shared_file_lets_the_base_run(toy):
    app = APP.replace("    for line", "    Path('index.db').read_text()\n    for line")
    settings = SETTINGS.replace(" }", ', share = "index.db" }')
    toy.start({"app.py": app, ".gitignore": "*.db\n", "index.db": "", "goldgate.toml": settings})
    assert having(toy.check(BREAK), "regressed") == ["topic3"]


@pytest.mark.parametrize("spared", [{}, {"must_include": None, "must_not_include": "secret"}])
@pytest.mark.slow
def test_a_first_baseline_recorded_in_an_outage_excuses_nothing(toy, spared):
    (toy.world / "outage").touch()
    toy.start({"evals/cases.jsonl": cases(topic0=spared or {"tags": []})})
    (toy.world / "outage").unlink()
    assert having(toy.check(BREAK), "regressed") == ["topic3"]


def test_a_baseline_with_a_few_cases_hit_by_an_outage_excuses_nothing(toy):
    hit = [toy.world / f"broken-topic{number}" for number in (1, 2, 3)]
    for file in hit:
        file.touch()
    toy.start()
    for file in hit:
        file.unlink()
    report = toy.check(BREAK)
    assert (having(report, "regressed"), having(report, "fixed")) == (["topic3"], [])


@pytest.mark.slow
def test_an_outage_stays_out_of_the_baseline_until_a_second_run_agrees(toy):
    toy.start()
    (toy.world / "outage").touch()
    assert "looks like an outage" in toy.project.goldgate("run", "--baseline").stdout
    (toy.world / "outage").unlink()
    report = toy.check(BREAK)
    assert (having(report, "regressed"), report["pass_rate"]["base"]) == (["topic3"], 1.0)

    toy.project.git("checkout", "prompt.md")
    (toy.world / "outage").touch()
    assert "starts a new baseline" in toy.project.goldgate("run", "--baseline").stdout


def test_an_outage_during_the_gate_is_inconclusive(toy):
    toy.start()
    (toy.world / "outage").touch()
    assert toy.check(BREAK)["verdict"] == "inconclusive"
    (toy.world / "outage").unlink()
    assert having(toy.check(), "regressed") == ["topic3"]


def test_an_outage_with_no_baseline_is_not_vouched_for_by_cases_that_ask_little(toy):
    lenient = {"must_include": None, "must_not_include": "secret"}
    toy.start({"evals/cases.jsonl": cases(topic0=lenient, topic1=lenient)}, record=False)
    (toy.world / "outage").touch()
    assert "the base does as badly" in problems(toy.check(BREAK))


def test_a_committed_store_is_refused(toy):
    toy.start()
    toy.project.git("add", "-f", ".goldgate/results.db")
    result = toy.project.goldgate("check", "--base", "main")
    assert (result.exit_code, "git rm" in result.stderr) == (2, True)


@pytest.fixture
def deployed(toy, monkeypatch):
    """A server that answers well, under a public name that a proxy on loopback resolves."""
    with Server(lambda request: Reply({"output": "right", **server.says})) as server:
        server.says = {}
        monkeypatch.setenv("http_proxy", server.url)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("AGENT_URL", "http://agent.example/chat")
        toy.start({"goldgate.toml": "[suites.toy]\n"}, record=False)
        yield server


def test_a_url_outside_the_job_must_say_what_it_serves(toy, deployed):
    report = toy.check(BREAK)
    assert (report["verdict"], "revision" in problems(report)) == ("inconclusive", True)
    deployed.says = {"revision": toy.project.git("rev-parse", "main")}
    head = toy.project.commit()
    assert "deploy it" in problems(toy.check())
    deployed.says = {"revision": head[:12]}
    assert toy.check()["verdict"] == "pass"


def test_a_run_against_a_server_that_does_not_say_what_it_serves_is_no_baseline(toy, deployed):
    toy.project.write({"README.md": "Uncommitted, and no part of the agent."})
    assert toy.project.json("run", "--baseline")["verdict"] == "inconclusive"
    report = toy.project.json("run")
    assert report["verdict"] == "pass" and any("no baseline" in note for note in report["notes"])
    deployed.says = {"output": "wrong", "revision": toy.project.commit(BREAK)}
    assert "goldgate run --baseline" in problems(toy.check())


@pytest.mark.slow
def test_a_run_that_reads_an_uncommitted_file_is_refused_as_a_baseline(toy):
    toy.start({"prompt.md": "", "app.py": APP.replace("prompt.md", "mine.md")}, record=False)
    toy.project.write({"mine.md": prompt()})
    result = toy.project.goldgate("run", "--baseline")
    assert (result.exit_code, "uncommitted" in result.stderr) == (2, True)


def test_a_failure_with_no_baseline_and_no_way_to_run_the_base_is_inconclusive(toy, deployed):
    deployed.says = {"output": "wrong", "revision": toy.project.commit(BREAK)}
    report = toy.check()
    assert report["verdict"] == "inconclusive"
    assert "goldgate run --baseline" in problems(report)


def test_a_base_url_that_is_heads_server_clears_nothing(toy, monkeypatch):
    def handle(request):
        broken = f"{request.json['input']}: wrong" in (toy.project.root / "prompt.md").read_text()
        return Reply("wrong" if broken else "right")

    with Server(handle) as server:
        monkeypatch.setenv("AGENT_URL", server.url)
        toy.start({"goldgate.toml": '[suites.toy]\nagent = { base_url = "${AGENT_URL}" }\n'})
        assert "the base does as badly" in problems(toy.check(BREAK))


@pytest.mark.slow
def test_a_judge_that_is_down_is_inconclusive_but_checks_still_block(toy, anthropic, monkeypatch):
    toy.start({"evals/cases.jsonl": cases(topic0={"rubric": 'Says "right".'})})
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    report = toy.check({"prompt.md": prompt(topic0="right on")})
    assert (report["verdict"], len(report["problems"])) == ("inconclusive", 1)
    assert "ANTHROPIC_API_KEY" in problems(report)
    report = toy.check({"prompt.md": prompt(topic0="right on", topic3="wrong")})
    assert (report["verdict"], having(report, "regressed")) == ("blocked", ["topic3"])


@pytest.mark.slow
@pytest.mark.parametrize(("is_reported", "verdict"), [(True, "pass"), (False, "inconclusive")])
def test_with_no_baseline_a_base_url_excuses_only_if_it_reports_its_commit(
    toy, monkeypatch, is_reported, verdict
):
    def serve(says):
        return Server(
            lambda asked: Reply(
                {"output": "wrong" if asked.json["input"] == "topic0" else "right", **says}
            )
        )

    of_base = {}
    with serve({}) as head, serve(of_base) as base:
        monkeypatch.setenv("AGENT_URL", head.url)
        settings = f'[suites.toy]\nagent = {{ base_url = "{base.url}" }}\n'
        toy.start({"goldgate.toml": settings}, record=False)
        if is_reported:
            of_base["revision"] = toy.project.git("rev-parse", "main")
        assert toy.project.json("check", "--base", "main", "--all")["verdict"] == verdict
