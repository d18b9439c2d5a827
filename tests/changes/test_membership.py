"""Which files count for an agent."""

import pytest

from goldgate.changes.diff import find_changes
from goldgate.records.footprint import Footprint
from tests.changes.samples import APP, PROMPT, PYTHON, SEEN, suite, summaries

WORKFLOW = "steps:\n- uses: ./.github/actions/prepare\n- run: sh ci/index.sh\n- uses: o/goldgate@v1"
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
