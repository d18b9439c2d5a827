"""What a commit changed in an agent, and what that is called."""

import pytest

from goldgate.changes.diff import changed_prompts
from goldgate.records.footprint import Footprint
from tests.changes.samples import APP, PROMPT, PYTHON, TOOL, summaries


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


def test_changed_prompts_are_found_whoever_reads_them(project, surface):
    files = {"a.py": APP, "b.py": APP + "x = 1", "README.md": APP}
    base = surface(project.commit(files)).tree
    edits = {path: text.replace("1", "2") for path, text in files.items()}
    edits |= {"a.py": APP.replace("shop", "bank"), "README.md": APP * 2, "prompts/new.md": "Hi"}
    found = changed_prompts(base, surface(project.commit(edits)).tree, edits)
    assert sorted(change.path for change in found) == ["a.py", "prompts/new.md"]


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
