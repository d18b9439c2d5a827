"""An agent's fingerprint, and the prompts and tools in its files."""

import pytest

from goldgate.changes.surface import SourceRange
from goldgate.changes.tree_index import normalised_digest
from goldgate.records.errors import UsageError
from goldgate.records.footprint import Footprint
from tests.changes.samples import APP, PROMPT, PYTHON, SEEN, TOOL, suite, summaries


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


def test_prompts_and_tools_are_those_of_the_files_that_count(project, surface):
    files = {"bot/app.py": APP, "prompts/é ü.md": "Hi", "z/t.py": TOOL, "README.md": APP}
    project.commit(files | {"bot/test_app.py": APP, "goldgate.toml": PYTHON})
    assert surface().tool_spans == [SourceRange("z/t.py", "refund", 1, 4)]
    own = SourceRange("bot/app.py", "SYSTEM", 1, 1)
    assert surface().prompts == [own, SourceRange("prompts/é ü.md", "", 1, 1)]
    assert (surface(seen=SEEN).prompts, surface(seen=SEEN).tool_spans) == ([own], [])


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
