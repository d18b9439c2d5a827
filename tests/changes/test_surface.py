"""Which files make up an agent, and what a commit changed in them."""

import pytest

from goldgate.changes.diff import find_changes
from goldgate.changes.files import normalised_digest
from goldgate.changes.imports import local_imports
from goldgate.changes.surface import Span
from goldgate.records.errors import UsageError

APP = 'SYSTEM = "You are a clerk in a shop."\n'
TOOL = '@tool\ndef refund(amount):\n    """Pay back."""\n    return 1\n'


def suite(lines, name="a"):
    return f"[suites.{name}]\n{lines}\n"


PYTHON = suite('agent = { python = "bot.app:answer" }')
PROMPT = suite('agent = { prompt = "words.md", model = "claude-sonnet-5" }')


def summaries(found):
    return [change.summary for change in found]


def test_without_settings_the_surface_is_found_files_and_the_source_beside_them(project, surface):
    held = {"bot/app.py": APP, "bot/util.py": "x = 1", "prompts/é ü.md": "Hi", "z/t.py": TOOL}
    held["prompts/changelog.md"] = "Hi"
    left_out = {
        "bot/page.tsx": "x = 1",
        "bot/notes.md": "Hi",
        "bot/test_app.py": APP,
        "docs/prompts/a.md": "Hi",
        "README.md": "You are a reader.",
        "README_zh": APP,
        "bot/fake_llm.py": APP,
        "other/util.py": "x = 1",
        "uv.lock": 'model = "gpt-5"',
        ".github/workflows/a.yml": "model: gpt-5",
        "evals/cases.jsonl": APP,
    }
    project.commit(held | left_out)
    assert surface().paths == sorted(held)
    assert surface().tools == {"refund"}
    assert surface().tool_spans == [Span("z/t.py", "refund", 1, 4)]
    assert surface().prompts == [
        Span("bot/app.py", "SYSTEM", 1, 1),
        Span("prompts/changelog.md", "", 1, 1),
        Span("prompts/é ü.md", "", 1, 1),
    ]


def test_a_python_agent_is_what_it_imports(project, surface):
    imported = {
        "src/bot/__init__.py": "",
        "src/bot/app.py": "import json\nfrom . import a\ndef f():\n    from lib.b import x",
        "src/bot/a.py": "importlib.import_module('late')",
        "lib/b.py": "import o as p, bot.app\ntry: from . import ( # import x\n c as d, e,)",
        "lib/c.py": "x = 1; from .deep.f import *  # import bot.unused",
        "lib/e.py": "from ..lib \\\n    import g",
        "lib/g.py": "",
        "lib/deep/f.py": "",
        "late.py": "",
    }
    project.commit(imported | {"src/bot/unused.py": "", "goldgate.toml": PYTHON})
    assert surface().paths == local_imports(surface().tree, "bot.app") == sorted(imported)


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (
            'command = "cd web && node run.js --data=faq.csv"',
            ["web/faq.csv", "web/l.ts", "web/run.js"],
        ),
        ('start = "uvicorn api.main:app --port $PORT"', ["api/main.py"]),
        ('command = ["python", "-m", "api.main"]', ["api/main.py"]),
    ],
)
def test_the_files_that_a_command_names_are_held(project, surface, agent, expected):
    files = {"web/run.js": "import './l.js'", "web/l.ts": "", "web/faq.csv": "", "api/main.py": ""}
    project.commit(files | {"goldgate.toml": suite(f"agent = {{ {agent} }}")})
    assert surface().paths == expected


@pytest.mark.parametrize(("start", "count"), [("npm start", 1), ("node other/main.js", 0)])
def test_a_command_that_names_no_source_could_run_any_of_it(changes, start, count):
    files = {"a/server.js": "x = 1", "other/main.js": "", "action.yml": "model: gpt-5"}
    files["goldgate.toml"] = suite(f'agent = {{ start = "{start}" }}')
    assert len(changes(files, {"a/server.js": "x = 2", "action.yml": ""})) == count


def test_watch_adds_and_ignore_takes_out_but_goldgates_own_files_never_count(project, surface):
    settings = suite('watch = ["docs/**", "evals/**"]\nignore = ["docs/ui/**", "old.py"]')
    names = ["docs/a.md", "docs/ui/a.md", "evals/cases.jsonl", "evals/labels.jsonl", "beside.py"]
    project.commit(
        dict.fromkeys(names, "") | {"old.py": APP, "a.py": APP, "goldgate.toml": settings}
    )
    assert surface().paths == ["a.py", "docs/a.md"]


def test_a_found_file_belongs_to_all_suites_unless_one_claims_it(project, surface):
    settings = PYTHON + suite('agent = { python = "other:answer" }', "b")
    files = {"bot/app.py": "open('prompts/a.md')", "other.py": APP, "goldgate.toml": settings}
    project.commit(files | {"prompts/a.md": "A", "prompts/shared.md": "B"})
    assert surface(suite="a").paths == ["bot/app.py", "prompts/a.md", "prompts/shared.md"]
    assert surface(suite="b").paths == ["other.py", "prompts/shared.md"]


def test_a_file_that_another_suite_lets_go_is_a_change(changes):
    settings = PYTHON + suite('agent = { python = "other:answer" }', "b")
    files = {"bot/app.py": "", "other.py": "import words", "words.py": APP}
    found = changes(files | {"goldgate.toml": settings}, {"other.py": ""})
    assert [(change.kind, change.path) for change in found] == [("config", "words.py")]


def test_unrelated_files_layout_and_comments_change_nothing(changes):
    edits = {"bot/app.py": f"# note\n\n{APP}", "docs/a.md": "Hi", "web/a.ts": "x = 2"}
    assert changes({"bot/app.py": APP, "web/a.ts": "x = 1"}, edits) == []


@pytest.mark.parametrize(
    "files",
    [
        {"app.py": 'SYSTEM = (HERE / "docs" / "returns.md").read_text()'},
        {"app.py": APP, "load.py": 'open("docs/returns.md")'},
        {"app.ts": "import text from './docs/returns.md?raw'; const model = 'gpt-5'"},
        {
            "prompts/a.j2": '{% include "part.txt" %}',
            "x/part.txt": "{% include 'docs/returns.md' %}",
        },
        {"agent.yaml": "system_prompt: file://docs/returns.md"},
    ],
)
def test_an_included_file_is_a_prompt_even_among_the_docs(changes, files):
    found = changes(files | {"docs/returns.md": "A\n30 days"}, {"docs/returns.md": "A\n14 days"})
    assert summaries(found) == ["prompt `docs/returns.md`, line 2"]


@pytest.mark.parametrize("loader", ['open(f"FOLDER/{topic}.md")', 'Path("FOLDER").glob("*.md")'])
@pytest.mark.parametrize(("folder", "count"), [("policies", 1), ("docs", 0)])
def test_a_pattern_includes_a_folders_files_but_not_the_docs(changes, loader, folder, count):
    files = {"app.py": APP + loader.replace("FOLDER", folder), f"{folder}/a.md": "A"}
    assert len(changes(files, {f"{folder}/a.md": "B"})) == count


def test_a_file_included_only_from_outside_the_surface_is_not_held(changes):
    files = {"app.py": APP, "site/build.py": 'open("docs/a.md")', "docs/a.md": "A"}
    assert changes(files, {"docs/a.md": "B"}) == []


def test_a_plain_function_in_an_imported_tools_module_is_held(changes):
    files = {"app.py": APP + "from tools.pay import f", "tools/pay.py": "f = 1", "tools/ci.py": ""}
    found = changes(files, {"tools/pay.py": "f = 2", "tools/ci.py": "x = 1"})
    assert [change.path for change in found] == ["tools/pay.py"]


PICKER = "const Page = () => <b>Hi</b>; const models = ['gpt-5'];"


@pytest.mark.parametrize(
    ("page", "settings", "old", "new", "kinds"),
    [
        (PICKER, "", "Hi", "Bye", []),
        (PICKER, "", "gpt-5", "gpt-4o", ["model"]),
        (PICKER, suite('watch = ["*.tsx"]'), "Hi", "Bye", ["code"]),
        (PICKER + "streamText({n: 1})", "", "n: 1", "n: 2", ["code"]),
    ],
)
def test_in_a_page_that_only_lists_models_only_they_count(changes, page, settings, old, new, kinds):
    found = changes({"a.tsx": page, "goldgate.toml": settings}, {"a.tsx": page.replace(old, new)})
    assert [change.kind for change in found] == kinds


CHAT = (
    "const P = () => { useState(); send({role: 'system', content: 'Be kind'}); return <b>Hi</b> }"
)


@pytest.mark.parametrize(
    ("page", "settings", "old", "kinds"),
    [
        (CHAT, "", "Hi", []),
        (CHAT, "", "kind", ["prompt"]),
        (CHAT.replace("useState", "load"), "", "Hi", ["code"]),
        (CHAT, suite('agent = { command = "npm start" }'), "Hi", ["code"]),
    ],
)
def test_in_a_page_that_runs_in_a_browser_only_prompts_count(changes, page, settings, old, kinds):
    found = changes({"a.tsx": page, "goldgate.toml": settings}, {"a.tsx": page.replace(old, "X")})
    assert [change.kind for change in found] == kinds


@pytest.mark.parametrize(("mode", "count"), [("w", 0), ("r", 1)])
def test_a_file_that_the_agent_only_writes_is_not_included(changes, mode, count):
    files = {"app.py": f'{APP}open("report.md", "{mode}")', "report.md": "A"}
    assert len(changes(files, {"report.md": "B"})) == count


def test_added_removed_and_moved_files(changes):
    files = {"prompts/old name.md": "Be kind.\n" * 9, "prompts/gone.md": "Bye"}
    edits = dict.fromkeys(files) | {"prompts/née.md": "Be kind.\n" * 9, "z/t.py": TOOL}
    assert summaries(changes(files, edits)) == [
        "prompt `prompts/gone.md` removed",
        "`prompts/old name.md` moved to `prompts/née.md`",
        "code in `z/t.py` added",
        "tool `refund`: added",
    ]


def test_a_file_that_loses_its_last_prompt_is_a_change(changes):
    found = changes({"app.py": APP}, {"app.py": "x = 1"})
    assert summaries(found)[0] == "prompt `SYSTEM` in `app.py` removed"


def test_a_prompt_behind_a_symlink_changes_with_the_target_and_with_the_link(project, changes):
    (project.root / "words.md").symlink_to("docs/v1.md")
    files = {"docs/v1.md": "A", "docs/v2.md": "B", "goldgate.toml": PROMPT}
    found = changes(files, {"docs/v1.md": "C", "docs/v2.md": "D"})
    assert summaries(found) == ["prompt `docs/v1.md`, line 1"]


def test_a_repointed_symlink_is_a_change(project, surface):
    (project.root / "prompts").symlink_to("v1")
    base = project.commit({"v1/a.md": "A", "v2/a.md": "B"})
    (project.root / "prompts").unlink()
    (project.root / "prompts").symlink_to("v2")
    assert surface(base).paths == ["prompts", "v1/a.md"]
    assert summaries(find_changes(surface(base), surface(None))) == ["symlink `prompts` changed"]


@pytest.mark.parametrize(
    ("path", "settings", "counts"),
    [
        ("vendor/kit", "", True),
        ("docs/theme", "", False),
        ("docs/theme", suite('watch = ["docs/theme/text/*.md"]'), True),
    ],
)
def test_a_submodule_bump(project, surface, path, settings, counts):
    project.commit({"goldgate.toml": settings})
    for digit in "12":
        project.git("update-index", "--add", "--cacheinfo", f"160000,{digit * 40},{path}")
        project.git("commit", "-m", "bump")
    found = find_changes(surface("HEAD~"), surface())
    assert summaries(found) == [f"submodule `{path}` changed"] * counts


def test_uncommitted_and_untracked_work_counts(project, surface):
    project.commit({"app.py": APP})
    project.write({"app.py": APP.replace("shop", "bank"), "prompts/new.md": "Hi"})
    assert [c.path for c in find_changes(surface(), surface(None))] == ["app.py", "prompts/new.md"]


def test_git_attributes_do_not_hide_a_file(changes):
    files = {"app.py": APP + "# attributes", ".gitattributes": "*.py -diff"}
    assert changes(files, {"app.py": APP.replace("shop", "mill")})


def test_widening_ignore_does_not_hide_an_edit(changes):
    edits = {"app.py": APP.replace("shop", "bank"), "goldgate.toml": suite('ignore = ["app.py"]')}
    found = changes({"app.py": APP, "goldgate.toml": suite("")}, edits)
    assert [change.kind for change in found] == ["prompt"]


def test_watching_another_file_is_a_change(changes):
    files = {"a.csv": "1", "goldgate.toml": suite("")}
    found = changes(files, {"goldgate.toml": suite('watch = ["a.csv"]')})
    assert [(change.kind, change.path) for change in found] == [("config", "a.csv")]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("sonnet-5", "sonnet-5-6", ["model `claude-sonnet-5` → `claude-sonnet-5-6`"]),
        (" }", ", max_tokens = 9 }", ["agent setting `max_tokens` changed"]),
        (" }", " }\n[gate]\nmax_cost_usd = 1", []),
    ],
)
def test_edited_settings(changes, old, new, expected):
    files = {"words.md": "Hi", "goldgate.toml": PROMPT}
    assert summaries(changes(files, {"goldgate.toml": PROMPT.replace(old, new)})) == expected


def test_every_character_of_the_named_prompt_counts_whatever_its_suffix(changes):
    files = {"words.yaml": "a: b", "goldgate.toml": PROMPT.replace(".md", ".yaml")}
    assert [c.kind for c in changes(files, {"words.yaml": "a: b # c"})] == ["prompt"]


@pytest.mark.parametrize("settings", [PROMPT, suite('scopes = { "words.md" = ["x"] }')])
def test_a_named_file_must_exist(project, surface, settings):
    project.commit({"goldgate.toml": settings})
    with pytest.raises(UsageError, match=r"suites\.a\..* names words\.md, which does not exist"):
        surface().check_named_files()
    project.commit({"words.md": "Hi"})
    surface().check_named_files()


def test_the_normalised_digest_ignores_layout_only(project, surface):
    trees = [surface(project.commit({"a.py": text})).tree for text in ("x=1", "x = 1 # c", "x=2")]
    first, same, other = (normalised_digest(tree, ["a.py", "missing.py"]) for tree in trees)
    assert first == same != other
