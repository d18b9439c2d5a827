import pytest

from goldgate.config.environment import Environment
from goldgate.config.settings import Settings
from goldgate.edits.golden import golden_edits
from goldgate.git.repository import Repository
from goldgate.records.errors import UsageError
from goldgate.suite.revision import Revision, load
from tests.project import Project, jsonl

CASES = [
    {"id": "a", "input": "A?", "custom": "checks:polite", "tags": ["x", "y"]},
    {"id": "b", "input": "B?", "must_include": ["b", "c"]},
]
LABELS = [
    {"id": "good", "input": "A?", "output": "Yes", "expectation": "Agrees.", "label": "pass"},
    {"id": "bad", "input": "A?", "output": "No", "expectation": "Agrees.", "label": "fail"},
]
SUITE = "[suites.s]\n"
FILES = {
    "goldgate.toml": SUITE,
    "evals/cases.jsonl": CASES,
    "evals/labels.jsonl": LABELS,
    "checks.py": "import words\n\ndef polite(answer):\n    return words.KIND in answer['output']\n",
    "words.py": "KIND = 'please'\n",
    "judge.md": "Be strict.\n",
    "prompts/a.md": "A",
}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("golden"))
    project.commit(FILES)
    with Repository(project.root) as repo:
        yield repo.tree("HEAD")


@pytest.fixture
def edits(tree):
    def revision(files):
        texts = {path: jsonl(v) if isinstance(v, list) else v for path, v in files.items()}
        return load(
            tree.edited({p: t and t.encode() for p, t in texts.items()}) if files else tree,
            Environment.read(),
        )

    return lambda head, base=None: golden_edits(revision(base or {}), revision(head))


def settings(text):
    return {"goldgate.toml": SUITE + text}


def kinds(found):
    return [(edit.id, edit.kind) for edit in found]


@pytest.mark.parametrize(
    ("name", "strong", "weak"),
    [
        ("suites.s.ignore", "ignore = ['ui/a/*']", "ignore = ['ui/**']"),
        ("suites.s.ignore", "ignore = ['ui/*', '!ui/a']", "ignore = ['ui/*']"),
        ("suites.s.ignore", "ignore = ['ui/*', '!ui/a']", "ignore = ['!ui/a', 'ui/*']"),
        ("suites.s.watch", "watch = ['app/**']", "watch = ['app/*.py']"),
        ("suites.s.scopes", "", "scopes = { 'prompts/a.md' = 'x' }"),
        ("suites.s.scopes", "scopes = { 'a.md' = ['x', 'y'] }", "scopes = { 'a.md' = 'x' }"),
        ("suites.s.mcp.crm", "mcp.crm.command = 'crm'", ""),
        ("suites.s.agent.serves_head", "", "agent.serves_head = true"),
        ("suites.s.agent.relay", "", "agent.relay = false"),
        ("suites.s.agent.relay", "agent.relay = ['LLM_URL']", ""),
        ("suites.s.agent.vary", "", "agent.vary = ['T-[0-9]+']"),
        ("suites.s.agent.vary", "agent.vary = ['a']", "agent.vary = ['a', 'b']"),
        ("gate.mode", "", "[gate]\nmode = 'advise'"),
        ("gate.trials", "", "[gate]\ntrials = 1"),
        ("gate.min_pass_rate", "[gate]\nmin_pass_rate = 0.9", ""),
        ("gate.golden_edits", "", "[gate]\ngolden_edits = 'warn'"),
        ("gate.accept_own", "[gate]\naccept_own = false", ""),
        ("gate.max_cost_usd", "", "[gate]\nmax_cost_usd = 99"),
        ("gate.max_agent_calls", "[gate]\nmax_agent_calls = 50", ""),
        ("gate.max_growth", "[gate]\nmax_growth.cost = 2", ""),
        ("gate.max_growth", "[gate]\nmax_growth.cost = 2", "[gate]\nmax_growth.cost = 3"),
        ("store.publish_answers", "[store]\npublish_answers = false", ""),
        ("judge.min_agreement", "", "[judge]\nmin_agreement = 0.5"),
    ],
)
def test_a_weaker_setting_is_loosened_and_a_stronger_one_tightened(edits, name, strong, weak):
    assert kinds(edits(settings(weak), settings(strong))) == [(name, "loosened")]
    assert kinds(edits(settings(strong), settings(weak))) == [(name, "tightened")]


SCORED = {
    "evals/cases.jsonl": [{"id": "a", "input": "A?", "scores": {"f1": {"custom": "checks:f"}}}]
}


@pytest.mark.parametrize(
    ("limits", "found"),
    [
        ("max_drop.f1 = 0.1", [("gate.max_drop", "loosened")]),
        ("max_drop.f1 = 0.01", [("gate.max_drop", "tightened")]),
        ("max_drop.f1 = 0.05", []),
    ],
)
def test_a_scores_limit_is_compared_with_the_default(edits, limits, found):
    assert kinds(edits(SCORED | settings(f"[gate]\n{limits}"), SCORED)) == found


def test_one_wider_limit_needs_acceptance_beside_a_tighter_one(edits):
    old, new = "max_growth = { cost = 2, length = 2 }", "max_growth = { cost = 1, length = 3 }"
    found = edits(settings(f"[gate]\n{new}"), settings(f"[gate]\n{old}"))
    assert kinds(found) == [("gate.max_growth", "loosened")]
    assert found[0].details == ("`cost` is now 1 (was 2), `length` is now 3 (was 2)",)


def test_a_limit_that_is_dropped_is_named_without_those_that_stay(edits):
    old, new = "max_growth = { cost = 2, length = 2 }", "max_growth = { cost = 2 }"
    [edit] = edits(settings(f"[gate]\n{new}"), settings(f"[gate]\n{old}"))
    assert (edit.kind, edit.details) == ("loosened", ("`length` is now unlimited (was 2)",))


def test_the_code_of_a_score_is_a_rule(edits):
    found = edits(SCORED | {"words.py": "KIND = ''\n"}, SCORED)
    assert kinds(found) == [("custom.checks", "rewritten")]


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ("max_drop.F1 = 0.1", 'goldgate.toml:3: gate.max_drop: no case has a score "F1"; did you'),
        ("max_drop.recall = 0.1", 'no case has a score "recall"; known: f1'),
        ("max_drop = 0.1", "gate.max_drop: expected a table, such as"),
        ("max_drop.f1 = 5", "it cannot fall by 5"),
        ("max_drop.f1 = -0.1", "f1: expected a number from 0 up"),
        ("max_drop.cost = 0.1", "it goes in `max_growth`"),
        ("max_growth.second = 2", 'did you mean "seconds"'),
        ("max_growth.cost = 0.2", "expected a ratio of 1 or more"),
        ("max_growth.cost = nan", "cost: expected a number"),
    ],
)
def test_a_limit_that_could_not_work_is_refused(edits, limits, cause):
    with pytest.raises(UsageError, match=cause):
        edits(SCORED | settings(f"[gate]\n{limits}"))


def test_a_pattern_of_vary_that_takes_anothers_place_needs_acceptance(edits):
    (edit,) = edits(settings("agent.vary = ['.+']"), settings("agent.vary = ['T-[0-9]+']"))
    assert (edit.id, edit.needs_acceptance) == ("suites.s.agent.vary", True)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("judge.strict", "", "[judge]\nstrict = 'claude-haiku-5-5'"),
        ("judge.prompt", "", "[judge]\nprompt = 'judge.md'"),
        ("suites.s.agent.url", "", "agent.url = 'https://user:hunter2@example.com'"),
        ("suites.s.agent.base_url", "", "agent.base_url = 'https://user:hunter2@example.com'"),
        ("suites.s.agent.start", "agent = { url = 'u', start = 'serve' }", "agent.url = 'u'"),
        ("suites.s.mcp.crm", "mcp.crm.command = 'crm'", "mcp.crm.command = 'other'"),
        ("suites.s.agent.before", "agent.before = 'db:reset'", ""),
        ("suites.s.agent.after", "agent.after = 'db:read'", "agent.after = 'db:other'"),
        ("suites.s.agent.reply", "agent.reply = 'text'", "agent.reply = 'draft'"),
        ("suites.s.agent.body", "", "agent.body = { q = '{{ input }}', key = 'hunter2' }"),
        ("suites.s.watch", "", "watch = 'nothing'"),
        (
            "suites.s.scopes",
            "scopes = { 'prompts/*' = 'x', 'prompts/a.md' = 'y' }",
            "scopes = { 'prompts/*' = 'x' }",
        ),
    ],
)
def test_other_settings_that_need_acceptance(edits, name, old, new):
    [edit] = edits(settings(new), settings(old))
    assert (edit.id, edit.needs_acceptance, edit.is_case) == (name, True, False)
    assert "hunter2" not in str(edit.details)


def test_a_setting_is_told_with_its_values_and_line(edits):
    old, new = "[gate]\nmin_pass_rate = 0.9", "\n[gate]\n# for now\nmin_pass_rate = 0.5"
    [edit] = edits(settings(new), settings(old))
    assert (edit.path, edit.line) == ("goldgate.toml", 5)
    assert edit.details == ("is now `0.5` (was `0.9`)",)
    assert edits(settings("[gate]\nmin_pass_rate = 0.5"), settings(old))[0].content == edit.content
    assert edits({}, settings(old))[0].content != edit.content


def test_moving_files_and_spelling_out_defaults_are_no_edit(edits):
    moved = "cases = 'golden.jsonl'\n[gate]\nmax_cost_usd = 10\n[judge]\nprompt = 'new.md'"
    head = {"golden.jsonl": CASES[::-1], "evals/cases.jsonl": None, "new.md": "Be strict.\r\n"}
    assert edits(head | settings(moved), settings("[judge]\nprompt = 'judge.md'")) == []


def test_pointing_a_suite_at_an_easier_file_is_an_edit(edits):
    head = settings("cases = 'easy.jsonl'") | {"easy.jsonl": CASES[:1]}
    assert kinds(edits(head)) == [("b", "removed")]


def test_a_deleted_suite_is_removed_and_a_new_one_only_adds(edits):
    two = settings("[suites.t]\ncases = 't.jsonl'") | {"t.jsonl": CASES[1:]}
    assert kinds(edits({}, two)) == [("suites.t", "removed")]
    assert kinds(edits(two)) == [("b", "added")]


def test_renaming_a_suite_does_not_hide_an_edit_to_its_cases(edits):
    looser = [CASES[0], CASES[1] | {"must_include": "b"}]
    found = edits({"goldgate.toml": "[suites.t]\nignore = 'app'", "evals/cases.jsonl": looser})
    assert [(edit.suite, edit.id, edit.kind, edit.renamed_to) for edit in found] == [
        ("t", "b", "loosened", None),
        ("s", "suites.s", "renamed", "t"),
        ("t", "suites.t.ignore", "loosened", None),
    ]


def test_the_pull_request_that_adds_goldgate_only_adds(tree):
    head = load(
        tree.edited({"goldgate.toml": b"[suites.s]\n[gate]\ngolden_edits = 'warn'"}),
        Environment.read(),
    )
    found = golden_edits(Revision(tree, Settings(), {}), head)
    assert kinds(found) == [("a", "added"), ("b", "added")]


def test_an_edited_judge_prompt_is_quoted(edits):
    named = settings("[judge]\nprompt = 'judge.md'")
    [edit] = edits(named | {"judge.md": "Be kind."}, named)
    assert edit.details == ("the judge's prompt changed from `Be strict.` to `Be kind.`",)


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (LABELS[::-1], None),
        ([*LABELS, LABELS[0] | {"id": "more", "output": "Sure"}], "added"),
        ([LABELS[0], LABELS[1] | {"label": "pass"}], "rewritten"),
        ([LABELS[0], LABELS[1] | {"output": "NO!"}], "loosened"),
        (LABELS[:1], "loosened"),
        (None, "loosened"),
    ],
)
def test_labels(edits, labels, kind):
    assert kinds(edits({"evals/labels.jsonl": labels})) == (
        [("judge.labels", kind)] if kind else []
    )


def test_repairing_a_broken_labels_file_only_adds(edits):
    assert kinds(edits({}, {"evals/labels.jsonl": "{oops"})) == [("judge.labels", "added")]


def test_a_custom_check_is_edited_through_what_it_imports_but_not_by_a_comment(edits):
    [edit] = edits({"words.py": "KIND = ''\n"})
    assert (edit.id, edit.kind, edit.path) == ("custom.checks", "rewritten", "words.py")
    assert edits({"words.py": '# Manners.\nKIND   = "please"\n', "app.py": "x = 1"}) == []


@pytest.mark.parametrize(
    "path", ['f"limits/{id}.json"', 'Path(__file__).parent / "limits" / f"{id}.json"']
)
def test_a_custom_check_is_edited_through_a_file_whose_name_it_builds(edits, path):
    check = {"checks.py": f"def polite(answer):\n    return open({path}).read()\n"}
    base, head = (check | {"limits/a.json": limit} for limit in ("1", "99"))
    assert [(edit.id, edit.path) for edit in edits(head, base)] == [
        ("custom.checks", "limits/a.json")
    ]


READS_SEATS = {
    "evals/cases.jsonl": [{"id": "a", "input": "A?", "state": {"seat": "1A"}}],
    "app.py": "import db\ndef answer(question): return db.book()",
    "db.py": "def book(): return 1",
    "evals/hooks.py": (
        "import db\nfrom evals.seats import rows\nTABLE = 'seats'\n"
        "def after(): return read_seats()\n"
        "def read_seats(): return rows(TABLE)\n"
        "def unused(): return 1\n"
    ),
    "evals/seats.py": "def rows(table): return query(table)",
}


def edited(files, path, old, new):
    assert old in files[path]
    return files | {path: files[path].replace(old, new)}


@pytest.mark.parametrize("agent", ["python = 'app:answer'", "start = 'python app.py'"])
@pytest.mark.parametrize(
    ("path", "old", "new", "line"),
    [
        ("evals/hooks.py", "rows(TABLE)", "{'seat': '1A'}", 5),
        ("evals/hooks.py", "'seats'", "'wishes'", 3),
        ("evals/seats.py", "query(table)", "{'seat': '1A'}", None),
    ],
)
def test_a_hook_is_edited_through_its_helpers_but_not_the_agents(
    edits, agent, path, old, new, line
):
    settings = f"{SUITE}agent = {{ {agent}, after = 'evals.hooks:after' }}"
    base = READS_SEATS | {"goldgate.toml": settings}
    [edit] = edits(edited(base, path, old, new), base)
    assert (edit.id, edit.path, edit.line) == ("suites.s.agent.after", path, line)
    head = edited(edited(base, "db.py", "1", "2"), "evals/hooks.py", "return 1", "return 2")
    assert edits(edited(head, "evals/seats.py", "def", "# Rows.\ndef"), base) == []


@pytest.mark.parametrize(
    ("kind", "path", "code"),
    [
        (
            "python",
            "app.py",
            "SEATS = {'free': 8}\ndef answer(q): return SEATS\n"
            "def read(): return dict(SEATS)\ndef after(): return read()",
        ),
        (
            "node",
            "app.ts",
            "const SEATS = { free: 8 }\nexport const answer = (q) => SEATS\n"
            "function read() { return dict(SEATS) }\nexport const after = () => read()",
        ),
    ],
)
def test_beside_the_agent_a_hook_owns_the_helpers_that_only_it_uses(edits, kind, path, code):
    settings = f"{SUITE}agent = {{ {kind} = '{path}:answer', after = '{path}:after' }}"
    base = READS_SEATS | {"goldgate.toml": settings, path: code}
    assert edits(edited(base, path, "8", "9"), base) == []
    imports = "import more" if kind == "python" else "import './more'"
    grown = {"more.py": "x = 1", "more.ts": "1", path: f"{imports}\n{code}"}
    assert edits(base | grown, base) == []
    [edit] = edits(edited(base, path, "dict(SEATS)", "1"), base)
    assert (edit.id, edit.line) == ("suites.s.agent.after", 3)
