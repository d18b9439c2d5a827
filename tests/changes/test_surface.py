"""Which files make up an agent, and what a commit changed in them."""

import pytest

from goldgate.changes.diff import changed_prompts, find_changes
from goldgate.changes.references import closure, data_named_in, imported_by
from goldgate.changes.surface import SourceRange
from goldgate.changes.tree_index import normalised_digest
from goldgate.records.errors import UsageError
from goldgate.records.footprint import Footprint

APP = 'SYSTEM = "You are a clerk in a shop."\n'
TOOL = '@tool\ndef refund(amount):\n    """Pay back."""\n    return 1\n'
WORKFLOW = "steps:\n- uses: ./.github/actions/prepare\n- run: sh ci/index.sh\n- uses: o/goldgate@v1"


def suite(lines, name="a"):
    return f"[suites.{name}]\n{lines}\n"


PYTHON = suite('agent = { python = "bot.app:answer" }')
PROMPT = suite('agent = { prompt = "words.md", model = "claude-sonnet-5" }')
SEEN = Footprint(("bot/app.py",), imported_from=("", "bot"), code=("bot/app.py",))
EVERYWHERE = dict.fromkeys(
    [
        *("bot/app.py", "bot/requirements.txt", "uv.lock", "web/package.json", "web/faq.csv"),
        *("README.md", "docs/a.md", "tests/test_app.py", "prompts/docs/a.md", "ci/index.sh"),
        *(".github/actions/prepare/action.yml", ".github/workflows/lint.yml", "words.md"),
        *("evals/cases.jsonl", "evals/labels.jsonl"),
    ],
    "",
) | {".github/workflows/gate.yml": WORKFLOW}
IN_CI = {".github/workflows/gate.yml", ".github/actions/prepare/action.yml", "ci/index.sh"}
ALL = {path for path in EVERYWHERE if not path.startswith("evals/")}
OWN = {"bot/app.py", "bot/requirements.txt", "uv.lock", *IN_CI}
NOT_APART = ALL - {"README.md", "docs/a.md", "tests/test_app.py", ".github/workflows/lint.yml"}


def summaries(found):
    return [change.summary for change in found]


def test_what_counts_in_each_situation(project, surface):
    def check(settings, seen, expected):
        project.commit(EVERYWHERE | {"goldgate.toml": settings})
        assert set(surface(seen=seen).paths) == expected

    check(PYTHON, SEEN, OWN)
    check(PYTHON, None, ALL)
    check(PYTHON, Footprint(SEEN.opened, untracked={"dist/a.js": "key"}), ALL)
    check(PYTHON, Footprint(SEEN.opened, untracked={".env": "key"}), OWN)
    check(
        PYTHON,
        Footprint(SEEN.opened, installed=("web",)),
        OWN | {"web/faq.csv", "web/package.json"},
    )
    check(PYTHON, Footprint(("words.md",)), NOT_APART)  # its code is somewhere else
    check(suite('agent = { start = "docker compose up" }'), SEEN, NOT_APART)
    check(PYTHON + 'watch = ["docs/**", "evals/**"]', SEEN, OWN | {"docs/a.md"})
    untracked = Footprint(SEEN.opened, untracked={"state.db": "key"})
    check(PYTHON + 'ignore = ["*.lock", "state.db"]', untracked, OWN - {"uv.lock"})
    check(suite(""), None, NOT_APART)
    check(suite('watch = ["bot/*.py"]'), None, OWN)
    check(PROMPT + 'ignore = ["words.md"]', None, {"words.md", *IN_CI})


CODE = """
import json, os
from pathlib import Path
# see notes.cfg
if os.path.exists("MAINTENANCE") or Path("overrides").is_dir(): ...
open(f"texts/{topic}.txt"), Path(__file__).parent.glob("*.rule"), open("run.log", "a")
"""
NOTICED = [
    *("MAINTENANCE", "overrides/x/y.md", "texts/refund.txt", "bot/late.rule", "data/b.bin"),
    *("bot/plugin.py", "json.py", "extras/__init__.py", "data/deep/c", "lang/fr.md", "web/lib.ts"),
    ".python-version",
]
UNNOTICED = [
    *("README.md", "bot/README.md", "lang/README.md", "notes.cfg", "Dockerfile", "run.log"),
    *("tests/test_new.py", "docs/guide.md", "web/page.tsx", "lang/old/fr.md", "site/package.json"),
]


def test_a_new_or_removed_file_counts_if_the_agent_could_notice_it(project, surface):
    read = {"bot/app.py": CODE, "data/a.txt": "", "lang/en.md": "", "web/lib.js": ""}
    seen = Footprint(tuple(read), ("data",), ("", "bot"), written=("run.log",))
    base = surface(project.commit(read | {"texts/a.txt": "", "goldgate.toml": PYTHON}), seen)
    some = surface(project.commit(dict.fromkeys(UNNOTICED, "new")), seen)
    assert (find_changes(base, some), some.fingerprint) == ([], base.fingerprint)
    full = surface(project.commit({path: path for path in NOTICED}), seen)
    for pair in (base, full), (full, base):
        assert sorted(change.path for change in find_changes(*pair)) == sorted(NOTICED)
    assert full.fingerprint != base.fingerprint


def test_a_file_that_a_search_path_would_find_first_counts(changes):
    read = {"bot/app.py": "", "paths.yaml": "[brand, base]", "base/system.j2": "a"}
    added = dict.fromkeys(("brand/system.j2", "brand/other.j2", "old/system.j2"), "b")
    files = read | {"brand/footer.j2": "", "goldgate.toml": PYTHON}
    found = changes(files, added, Footprint(tuple(read)))
    assert [change.path for change in found] == ["brand/system.j2"]


def test_a_named_file_that_becomes_executable_counts(project, surface):
    files = {"bot/app.py": "os.access('hook', os.X_OK)", "hook": "", "other": ""}
    base = surface(project.commit(files | {"goldgate.toml": PYTHON}), SEEN)
    for name in "hook", "other":
        (project.root / name).chmod(0o755)
    head = surface(None, SEEN)
    assert [change.path for change in find_changes(base, head)] == ["hook"]
    assert base.fingerprint != head.fingerprint


def test_layout_and_comments_are_no_change_in_code_but_are_in_data(changes):
    files = {"bot/app.py": APP, "a.ts": "x = 1", "a.yaml": "a: 1", "goldgate.toml": PYTHON}
    edits = {"bot/app.py": f"# see a.yaml\n\n{APP}", "a.ts": "x=1; // c", "a.yaml": "a: 1 # c"}
    code = ("a.ts", "bot/app.py")
    assert changes(files, edits, Footprint(code, code=code)) == []
    assert summaries(changes(files, edits, Footprint((*code, "a.yaml"), code=code[1:]))) == [
        "code in `a.ts` changed",
        "file `a.yaml` changed",
    ]
    assert len(changes(files, edits, None)) == 3


def test_a_scripts_inline_dependencies_are_no_mere_comment(changes):
    script = '# /// script\n# dependencies = ["search==1"]\n# ///\n'
    files = {"bot/app.py": script, "goldgate.toml": PYTHON}
    assert changes(files, {"bot/app.py": script.replace("1", "2")}, SEEN)


def test_only_a_file_that_is_read_or_looks_like_an_agents_is_called_a_prompt(changes):
    files = dict.fromkeys(["README.md", "docs/a.md", "prompts/a.md", "uv.lock"], "A")
    edits = dict.fromkeys(files, "B")
    files |= {"bot/app.py": "", "goldgate.toml": PYTHON}
    assert summaries(changes(files, edits)) == [
        "file `README.md` changed",
        "file `docs/a.md` changed",
        "prompt `prompts/a.md`, line 1",
        "dependencies in `uv.lock` changed",
    ]
    found = changes(files, edits, Footprint(("bot/app.py", "docs/a.md")))
    assert [change.kind for change in found] == ["prompt", "config"]


def test_prompts_and_tools_are_those_of_the_files_that_count(project, surface):
    files = {"bot/app.py": APP, "prompts/é ü.md": "Hi", "z/t.py": TOOL, "README.md": APP}
    project.commit(files | {"bot/test_app.py": APP, "goldgate.toml": PYTHON})
    assert surface().tool_spans == [SourceRange("z/t.py", "refund", 1, 4)]
    own = SourceRange("bot/app.py", "SYSTEM", 1, 1)
    assert surface().prompts == [own, SourceRange("prompts/é ü.md", "", 1, 1)]
    assert (surface(seen=SEEN).prompts, surface(seen=SEEN).tool_spans) == ([own], [])


def test_changed_prompts_are_found_whoever_reads_them(project, surface):
    files = {"a.py": APP, "b.py": APP + "x = 1", "README.md": APP}
    base = surface(project.commit(files)).tree
    edits = {path: text.replace("1", "2") for path, text in files.items()}
    edits |= {"a.py": APP.replace("shop", "bank"), "README.md": APP * 2, "prompts/new.md": "Hi"}
    found = changed_prompts(base, surface(project.commit(edits)).tree, edits)
    assert sorted(change.path for change in found) == ["a.py", "prompts/new.md"]


def test_a_checks_imports_and_data_are_followed_without_running_it(project, surface):
    imported = {
        "src/bot/__init__.py": "",
        "src/bot/app.py": "import json\nfrom . import a\ndef f():\n    from lib.b import x",
        "src/bot/a.py": "importlib.import_module('late')",
        "lib/b.py": "import o as p, bot.app\ntry: from . import ( # import x\n c as d, e,)",
        "lib/c.py": "x = 1; from .deep.f import *  # import bot.unused",
        "lib/e.py": "from ..lib \\\n    import g",
        "lib/g.py": "",
        "lib/deep/f.py": "",
        "late.py": 'open(f"rules/{a}.md"), HERE / "docs" / "b.md", open("out.md", "w")',
    }
    data = dict.fromkeys(["rules/a.md", "docs/b.md", "docs/c.md", "out.md"], "")
    project.commit(imported | data | {"src/bot/unused.py": ""})
    tree = surface().tree
    assert closure(["src/bot/app.py"], lambda path: imported_by(tree, path)) == imported.keys()
    assert data_named_in(tree, "late.py") == {"rules/a.md", "docs/b.md"}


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
    files = {"v1/a.md": "A", "v2/a.md": "B", "bot/app.py": "", "goldgate.toml": PYTHON}
    base, seen = project.commit(files), Footprint(("bot/app.py", "v1/a.md"))
    (project.root / "prompts").unlink()
    (project.root / "prompts").symlink_to("v2")
    found = find_changes(surface(base, seen), surface(None, seen))
    assert summaries(found) == ["symlink `prompts` changed"]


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
    edits = {"app.py": APP.replace("shop", "bank"), "goldgate.toml": suite('ignore = ["*.py"]')}
    found = changes({"app.py": APP, "goldgate.toml": suite("")}, edits | {"new.py": ""})
    assert [change.kind for change in found] == ["prompt", "code"]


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
