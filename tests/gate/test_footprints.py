"""What a stored footprint clears, what it does not, and which answers are then reused."""

import os

import pytest

from tests.toy import APP, SETTINGS, TOPICS, cases, having, prompt, row

# One topic is answered from a file of its own.
OWN_FILE = """
plain = answer
def answer(question):
    said = plain(question)
    return Path(%r).read_text() if question == "topic5" else said
"""
README = {"README.md": "A shop."}


def selected(report):
    return [case["id"] for case in report["cases"] if case["selected"]]


def test_any_change_runs_until_there_is_a_footprint_and_an_unread_prompt_is_not_covered(toy):
    toy.start(record=False)
    assert selected(toy.project.json("plan", "--base", "main")) == []
    toy.project.write(README | {"prompts/other.md": "You are a poet."})
    assert selected(toy.project.json("plan", "--base", "main")) == TOPICS
    assert toy.project.goldgate("run", "--baseline").exit_code == 0  # it reads neither
    toy.calls()
    report = toy.check()
    assert (report["verdict"], selected(report), toy.calls()) == ("pass", [], [])
    assert ["Not covered" in note and "other.md" in note for note in report["notes"]] == [True]


def test_a_footprint_of_some_cases_clears_nothing_for_the_others(toy):
    toy.start({"app.py": APP + OWN_FILE % "five.txt", "five.txt": "right"}, record=False)
    toy.project.goldgate("run", "--case", "topic0", "--case", "topic1")
    report = toy.check({"five.txt": "wrong"})
    assert (selected(report), having(report, "regressed")) == (TOPICS[2:], ["topic5"])


@pytest.mark.slow
def test_a_run_that_reuses_answers_keeps_their_footprints(toy):
    toy.start({"app.py": APP + OWN_FILE % "five.txt", "five.txt": "right"})
    polite = {"prompt.md": prompt() + "Be kind.\n"}
    toy.check(polite)
    more = {"id": "new", "input": "topic0 ", "must_include": "idea"}
    toy.project.write({"evals/cases.jsonl": [*cases(), more]})
    toy.calls()
    assert (toy.check(README)["verdict"], set(toy.calls())) == ("pass", {"topic0"})
    assert having(toy.check({"five.txt": "wrong"}), "regressed") == ["topic5"]


@pytest.mark.parametrize("record", [True, False], ids=["baseline", "none"])
@pytest.mark.slow
def test_a_stale_build_is_never_green_and_answers_follow_the_build(toy, record):
    toy.project.write({".gitignore": "dist/", "src/five.md": "right", "dist/five.txt": "right"})
    toy.start({"app.py": APP + OWN_FILE % "dist/five.txt"}, record=record)
    os.utime(toy.project.root / "dist/five.txt", (0, 0))
    stale = toy.check({"src/five.md": "wrong"})
    assert stale["verdict"] == "inconclusive"
    assert "`dist/five.txt`" in stale["problems"][0] and "`src/five.md`" in stale["problems"][0]
    assert toy.project.goldgate("run").exit_code == 3
    built = toy.check({"dist/five.txt": "wrong"})
    assert built["verdict"] != "pass" and "built again" not in str(built["problems"])
    assert "right" in row(built, "topic5")["reason"]


def test_a_committed_build_must_change_with_its_sources(toy):
    toy.start({"app.py": APP + OWN_FILE % "dist/all.txt", "dist/all.txt": "right", "src/a.ts": "1"})
    assert toy.check({"src/a.ts": "2"})["verdict"] == "inconclusive"
    assert toy.check({"dist/all.txt": "right again"})["verdict"] == "pass"


def test_a_build_that_setup_skipped_leaves_every_change_counting(toy):
    setup = SETTINGS.replace(" }", ', setup = "test -f five.out || cp five.in five.out" }')
    files = {"app.py": APP + OWN_FILE % "five.out", "five.in": "right", ".gitignore": "*.out"}
    toy.project.write(files)
    toy.project.write({"five.out": "right"})
    toy.start(files | {"goldgate.toml": setup})
    assert toy.check({"five.in": "wrong"})["verdict"] == "inconclusive"


MAKES_AN_INDEX = """
if not Path("index.out").exists():
    Path("index.out").write_text("".join(file.read_text() for file in Path("docs").iterdir()))
"""


@pytest.mark.parametrize("edit", [{"docs/a.md": "wrong"}, {"docs/a.md": None}, {"docs/c.md": "x"}])
def test_an_index_that_the_agent_made_once_and_keeps_is_a_stale_build(toy, edit):
    app = APP + MAKES_AN_INDEX + OWN_FILE % "index.out"
    toy.start({"app.py": app, "docs/a.md": "right", "docs/b.md": "", ".gitignore": "*.out"})
    os.utime(toy.project.root / "index.out", (0, 0))
    report = toy.check(edit)
    assert (report["verdict"], "`index.out`" in report["problems"][0]) == ("inconclusive", True)


def test_a_page_is_not_the_source_of_built_code_of_the_same_name(toy):
    toy.project.write({".gitignore": "dist/", "dist/index.js": "right"})
    toy.start({"app.py": APP + OWN_FILE % "dist/index.js", "site/index.html": "a"})
    assert toy.check({"site/index.html": "b"})["verdict"] == "pass"


def test_a_cases_file_that_the_agent_reads_is_part_of_it(toy):
    counts = "\nplain, size = answer, len(Path('evals/cases.jsonl').read_text().splitlines())\n"
    counts += f"answer = lambda q: 'wrong' if q == 'topic5' and size > {len(TOPICS)} else plain(q)"
    toy.start({"app.py": APP + counts})
    more = {"id": "new", "input": "topic0 ", "must_include": "idea"}
    assert having(toy.check({"evals/cases.jsonl": [*cases(), more]}), "regressed") == ["topic5"]


def test_a_package_that_holds_only_data_is_listed_for_more_than_modules(toy):
    lists = "\nimport texts\n[f.read_text() for f in Path(*texts.__path__).glob('[a-z]*')]"
    files = {"texts/__init__.py": "", "texts/README.md": "", "texts/a.txt": "a"}
    toy.start(files | {"app.py": APP + lists})
    toy.project.write({"texts/b.yaml": "b"})
    assert selected(toy.project.json("plan", "--base", "main")) == TOPICS


def test_a_log_that_stays_empty_is_no_build(toy):
    toy.project.write({".gitignore": "*.log", "agent.log": ""})
    toy.start({"app.py": APP + "\nopen('agent.log', 'a')"})
    toy.project.write(README)
    assert selected(toy.project.json("plan", "--base", "main")) == []


def test_of_several_agents_an_edit_runs_only_the_one_that_reads_it(project):
    files = {"goldgate.toml": "[gate]\ntrials = 1\n", "common.py": ""}
    for name in "abc":
        files["goldgate.toml"] += f'[suites.{name}]\nagent.python = "{name}.app:answer"\n'
        files[f"{name}/app.py"] = (
            f"import common\nopen('{name}/prompt.md')\ndef answer(q): return q"
        )
        files[f"{name}/prompt.md"] = "Be brief."
    project.commit(
        files | {"evals/cases.jsonl": [{"id": "hi", "input": "hi", "must_include": "hi"}]}
    )
    project.goldgate("run", "--baseline")

    def suites_after(edit):
        project.write(files | edit)
        cases = project.json("plan", "--base", "main")["cases"]
        return [case["suite"] for case in cases if case["selected"]]

    assert suites_after({"b/prompt.md": "Be kind."}) == ["b"]
    assert suites_after({"common.py": "X = 1"}) == ["a", "b", "c"]
    assert suites_after({"common.py": "# a note"}) == []


KEEPS_STATE = """
import sqlite3
Path("cache").mkdir(exist_ok=True)
Path("cache/index").write_text("made")
sqlite3.connect("state.db").executescript("create table if not exists t (x); select * from t")
"""


def test_plan_names_the_untracked_file_that_makes_every_change_count(toy):
    toy.project.write({".gitignore": "state.db\ncache/", "state.db": "old"})
    toy.start({"app.py": APP + "\nopen('state.db').read()"})
    toy.project.write(README)
    plan = toy.project.json("plan", "--base", "main")
    assert selected(plan) == TOPICS
    assert ["Every change counts" in n and "`state.db`" in n for n in plan["notes"]] == [True]
    toy.project.write({"README.md": None, "prompt.md": "Be kind."})
    assert toy.project.json("plan", "--base", "main")["notes"] == []


def test_plan_says_when_it_is_for_want_of_a_stored_run(toy):
    toy.start(record=False)
    toy.project.write(README)
    assert "no stored run" in toy.project.json("plan", "--base", "main")["notes"][0]


@pytest.mark.parametrize("ignored", ["state.db\ncache/", ""])
def test_what_the_agent_made_is_no_change_until_it_is_committed(toy, ignored):
    toy.start({"app.py": APP + KEEPS_STATE, ".gitignore": ignored})
    toy.project.write(README)
    plan = toy.project.json("plan", "--base", "main")
    assert (selected(plan), plan["notes"]) == ([], [])
    toy.project.git("add", "-f", "state.db")
    toy.project.git("commit", "-m", "state")
    assert selected(toy.project.json("plan", "--base", "main")) == TOPICS


@pytest.fixture
def unobserved(monkeypatch):
    """Files cannot be watched, as on macOS."""

    def no_inotify(**_):
        raise OSError("no inotify")

    monkeypatch.setattr("goldgate.agents.observing.inotify.INotify", no_inotify)


READS_IF_THERE = """
plain, extra = answer, Path(%s)
def answer(question):
    return extra.read_text() if extra.exists() else plain(question)
"""
POLITE = {"prompt.md": prompt() + "Be kind.\n", ".gitignore": ".env\n*.yaml\n*.swp\n__pycache__"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "written"), [(".env", "'.e' + 'nv'"), ("local.yaml", "'local.yaml'")]
)
def test_answers_are_asked_again_once_an_ignored_file_that_may_be_read_arrives(toy, name, written):
    toy.start({"app.py": APP + READS_IF_THERE % written})
    assert (toy.check(POLITE)["verdict"], bool(toy.calls())) == ("pass", True)
    assert (toy.check({".prompt.md.swp": "x"})["verdict"], toy.calls()) == ("pass", [])
    assert toy.check({name: "MODEL=weak"})["verdict"] != "pass"


@pytest.mark.slow
def test_unobserved_answers_are_asked_again_once_an_env_file_changes(toy, unobserved):
    toy.start({"app.py": APP + READS_IF_THERE % "'.env'", ".gitignore": ".env", ".env": "A=right"})
    assert toy.check(POLITE)["verdict"] == "pass"
    assert toy.check({".env": "A=wrong"})["verdict"] != "pass"


@pytest.mark.slow
def test_unobserved_a_build_that_is_older_than_its_source_gets_a_note(toy, unobserved):
    toy.project.write({".gitignore": "dist/", "src/five.md": "right", "dist/five.txt": "right"})
    toy.start({"app.py": APP + OWN_FILE % "dist/five.txt"})
    os.utime(toy.project.root / "dist/five.txt", (0, 0))
    assert "`dist/`" not in str(toy.check(README)["notes"])
    assert "`dist/` is older than `src/five.md`" in str(toy.check({"src/five.md": "no"})["notes"])
    assert "`dist/`" not in str(toy.check({"dist/five.txt": "no"})["notes"])
