import pytest

from goldgate.config.environment import Environment
from goldgate.edits.golden import golden_edits
from goldgate.git.repository import Repository
from goldgate.records.cases import AGREES
from goldgate.records.errors import UsageError
from goldgate.suite.cases_file import SuiteOnDisk
from goldgate.suite.revision import load, load_base
from tests.project import Project, jsonl

A = {"id": "a", "input": "A?", "must_include": "a"}
B = {"id": "b", "input": "B?", "reference": "b"}
CASES = "evals/cases.jsonl"


def settings(text):
    return {"goldgate.toml": f"[suites.s]\n{text}"}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("revision"))
    project.commit(settings("") | {CASES: [A, B]})
    with Repository(project.root) as repo:
        start = repo.tree("HEAD")

        def edited(files):
            texts = {path: jsonl(v) if isinstance(v, list) else v for path, v in files.items()}
            return start.edited({path: text and text.encode() for path, text in texts.items()})

        yield edited


@pytest.fixture
def loaded(tree):
    return lambda files: load(tree(files), Environment())


@pytest.fixture
def edits(tree, loaded):
    def between(base, head):
        new = loaded(head)
        return [(e.id, e.kind) for e in golden_edits(load_base(tree(base), new), new)]

    return between


SPLIT = {
    CASES: None,
    "evals/one.yaml": "# first\n- {id: a, input: 'A?', must_include: a}",
    "evals/more/two.csv": "id,input,reference\nb,B?,b",
    "evals/labels.jsonl": "\n",
    "evals/README.md": "Cases.",
}


@pytest.mark.parametrize("cases", ['"evals/**"', '"evals"', '["evals/*/*.csv", "evals/one.yaml"]'])
def test_a_suite_may_be_split_over_files_which_is_no_edit(cases, loaded, edits):
    files = SPLIT | settings(f"cases = {cases}")
    revision = loaded(files)
    places = [(case.id, case.path, case.line) for case in revision.cases["s"]]
    assert places == [("b", "evals/more/two.csv", 2), ("a", "evals/one.yaml", 2)]
    assert "evals/one.yaml" in revision.settings.own_files
    assert edits({}, files) == []


def test_a_file_that_a_glob_no_longer_finds_has_its_cases_removed(edits):
    base, head = (SPLIT | settings(f'cases = "{glob}"') for glob in ("evals/**", "evals/*.yaml"))
    assert edits(base, head) == [("b", "removed")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (settings('cases = "evals/*.yaml"'), r"evals/\*.yaml: no such cases file"),
        (settings('cases = "evals"') | {"evals/more.jsonl": [A]}, f"line 1 of {CASES}"),
        (settings('\nchecks.must_cal = "a"'), 'toml:3: suites.s.checks: .*mean "must_call"'),
        (settings('checks.reference = "a"'), "belongs to one case"),
        ({CASES: [A | {"input": {"$file": "no.md"}}]}, "jsonl:1: .file: no evals/no.md"),
        ({CASES: [A | {"input": {"$file": "../../x"}}]}, "in the repository"),
    ],
)
def test_what_cannot_be_loaded_names_its_place(files, message, loaded):
    with pytest.raises(UsageError, match=message):
        loaded(files)


def test_an_edit_to_a_file_of_text_is_an_edit_to_its_case(loaded, edits):
    named = {CASES: [A | {"input": {"$file": "texts/a.md"}}, B]}
    same, other = (named | {"evals/texts/a.md": text} for text in ("\ufeffA?\r\n", "Say a."))
    assert loaded(same).cases["s"][0].stimulus.input == "A?"
    assert edits({}, same) == []
    assert edits(same, other) == [("a", "rewritten")]


def test_every_case_gets_the_suites_checks_and_keeps_its_own(loaded):
    shared = settings('checks = { must_not_call = "pay", rubric = "Polite." }')
    cases = loaded(shared | {CASES: [A, B, {"id": "c", "input": "C?"}]}).cases["s"]
    assert [case.expectation.tools for case in cases] == [{"pay"}] * 3
    assert cases[0].expectation.phrases == ("a",)
    assert cases[1].expectation.criteria == ("Polite.", AGREES)


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ('must_not_call = "pay"', "", "loosened"),
        ("", 'must_not_call = "pay", rubric = "Polite."', "tightened"),
        ("max_seconds = 5", "max_seconds = 9", "loosened"),
        ("", "max_tool_calls = 50", "loosened"),
        ('rubric = "Polite."', 'rubric = "Kind."', "rewritten"),
        ('must_contain = "a"', 'must_include = ["A"]', None),
    ],
)
def test_an_edit_to_the_suites_checks_is_told_once(old, new, kind, edits):
    found = edits(*(settings(f"checks = {{ {text} }}") for text in (old, new)))
    assert found == ([("suites.s.checks", kind)] if kind else [])


def test_moving_a_check_from_each_case_to_the_suite_needs_no_acceptance(edits):
    each = {CASES: [case | {"must_not_call": "pay"} for case in (A, B)]}
    found = edits(each, settings('checks.must_not_call = "pay"'))
    assert found == [("suites.s.checks", "tightened")]


@pytest.mark.parametrize(
    "refused",
    [{"expected_output": "x"}, {"user": "ann", "state": "CA"}, {"checks": {"must_match": ".*"}}],
)
def test_a_base_that_is_now_refused_can_be_mended_but_still_binds(refused, edits):
    base = {CASES: [A | refused, B]}
    assert edits(base, {}) == []
    assert edits(base, {CASES: [A | {"must_include": "z"}, B]}) == [("a", "rewritten")]
    assert edits(base, {CASES: [B]}) == [("a", "removed")]


CANNED = {CASES: [A | {"tool_results": {"find": 1}}, B]}
PYTHON = settings('agent.python = "app:answer"')
IGNORES = PYTHON | {"app.py": "def answer(q):\n    tool_results = []\n"}
TAKES = PYTHON | {"app.py": "def answer(q, tool_results=None): ...\n"}
COMMAND = settings('agent.command = "node app.js"')


@pytest.mark.parametrize(
    ("files", "is_read"),
    [
        (IGNORES, False),
        (TAKES, True),
        (PYTHON | {"app.py": "def answer(q, **more): ...\n"}, False),
        (COMMAND | {"app.js": "console.log(1)"}, False),
        (COMMAND | {"app.js": "request.tool_results"}, True),
        (settings('agent = { prompt = "p.md", model = "m" }'), False),
        (settings('agent = { prompt = "p.md", model = "m", tools = "t.json" }'), True),
        (settings('agent = { url = "${URL}", api = "openai" }'), False),
        ({}, True),
    ],
)
def test_tool_results_that_nothing_reads_are_refused(files, is_read, loaded):
    if is_read:
        assert loaded(CANNED | files).cases["s"][0].stimulus.tool_results
    else:
        with pytest.raises(UsageError, match=f"{CASES}:1: tool_results"):
            loaded(CANNED | files)


def test_either_way_to_mend_that_is_no_edit(edits):
    assert edits(CANNED | IGNORES, IGNORES) == edits(CANNED | IGNORES, CANNED | TAKES) == []
    assert edits(CANNED | TAKES, TAKES) == [("a", "rewritten")]


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("app.py", "PROMPT = '%s'\ndef after():\n    return {'n': %s}\n"),
        ("app.ts", "const prompt = '%s'\nexport const after = () => ({ n: %s })\n"),
    ],
)
def test_the_code_of_a_hook_is_a_rule_and_what_lies_beside_it_is_not(path, code, edits):
    given = settings(f'agent.after = "{path}:after"') | {CASES: [A | {"state": {"n": 1}}]}
    base = given | {path: code % ("Hi", "count()")}
    assert edits(base, given | {path: code % ("Ho", "count( )")}) == []
    assert edits(base, given | {path: code % ("Hi", "1")}) == [
        ("suites.s.agent.after", "rewritten")
    ]


def test_a_custom_check_in_typescript_is_followed_through_its_imports(edits):
    given = {CASES: [A | {"custom": "evals/c.ts:ok"}], "evals/c.ts": "export { ok } from './d.js'"}
    base, head = (given | {"evals/d.ts": f"export const ok = () => {v}"} for v in ("f()", "true"))
    assert edits(base, head) == [("custom.evals/c.ts", "rewritten")]


def test_cases_are_added_to_the_first_file_unless_one_is_bad(loaded, tmp_path):
    Project(tmp_path).write({path: text for path, text in SPLIT.items() if text})
    suite = SuiteOnDisk(tmp_path, loaded(SPLIT | settings('cases = "evals/**"')).settings, "s")
    suite.append([A | {"id": "c"}])
    with pytest.raises(UsageError, match="already used"):
        suite.append([A | {"id": "d"}, A])
    assert [(case.id, case.path[-3:]) for case in suite.cases()] == [
        ("b", "csv"),
        ("c", "csv"),
        ("a", "aml"),
    ]
