"""The manual cannot drift from the code: its examples load, and its reference is complete."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

import click
import msgspec
import pytest
import yaml

from goldgate.agents.kinds import KINDS
from goldgate.agents.replies import answer_of
from goldgate.checks import forms
from goldgate.cli.main import cli
from goldgate.config import fields, settings
from goldgate.config.environment import Environment
from goldgate.records.answers import Answer
from goldgate.records.cases import Check
from goldgate.suite.case_record import read_case
from goldgate.suite.settings_file import parse_settings
from tests.docs import commands

ROOT = Path(__file__).parents[2]
PATTERNS = ("*.md", "docs/*.md", "evals/README.md", "benchmarks/README.md")
PAGES = [page for pattern in PATTERNS for page in sorted(ROOT.glob(pattern))]
TEXT = {page: page.read_text(encoding="utf-8") for page in PAGES}


def blocks(language):
    fence = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    found = [(page, block) for page in PAGES for block in fence.findall(TEXT[page])]
    assert found
    return [pytest.param(block, id=page.stem) for page, block in found]


def table(page, heading):
    """The first two cells of each row under a heading, without their backticks."""
    section = TEXT[ROOT / "docs" / page].split(f"## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| `([\w-]+)` \| ?`?(.*?)`? ?\|", section, re.MULTILINE))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", TEXT.get(page, ""), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("block", blocks("toml"))
def test_settings_examples_load(block):
    assert parse_settings(block.encode(), Environment.read()).suites


def test_examples_of_cases_and_replies_load():
    lines = [line for block in blocks("jsonl?") for line in block.values[0].splitlines()]
    records = [json.loads(line) for line in lines if re.fullmatch(r"\{.*\}", line)]
    cases = [each for each in records if "id" in each and "output" not in each]
    replies = [each for each in records if "id" not in each and "tool_calls" in each]
    assert len(cases) > 3
    assert replies
    assert all(read_case(case).id == case["id"] for case in cases)
    assert all(answer_of(reply).tool_calls for reply in replies)


def test_every_command_line_is_one_that_goldgate_takes():
    shown = [line for block in blocks("sh") for line in block.values[0].splitlines()]
    shown += [
        line for text in TEXT.values() for line in re.findall(r"`(goldgate \w[^`\n]*)`", text)
    ]
    lines = [line.removeprefix("uv run ").removesuffix("\\") for line in shown]
    lines = [line for line in lines if line.startswith("goldgate ")]
    assert len(lines) > 30
    for line in lines:
        command, words = cli, shlex.split(line, comments=True)[1:]
        while isinstance(command, click.Group) and words:
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        known = {name for option in command.params for name in option.opts}
        assert {word for word in words if word.startswith("--")} <= known, line


@pytest.mark.parametrize(
    ("heading", "record"),
    [
        ("`[suites.NAME]`", settings.Suite),
        ("`[suites.NAME.agent]`", KINDS),
        ("`[suites.NAME.mcp.SERVER]`", settings.McpServer),
        ("`[judge]`", settings.JudgeSettings),
        ("`[gate]`", settings.GateSettings),
        ("`[prices.MODEL]`", settings.Price),
        ("`[store]`", settings.StoreSettings),
    ],
)
def test_every_setting_is_listed_with_its_default(heading, record):
    defaults = {
        field.name: json.dumps(field.default)
        if isinstance(field.default, str | int | float) and field.default != ""
        else ""
        for each in (record if isinstance(record, list) else [record])
        for field in msgspec.structs.fields(each)
    }
    assert table("settings.md", heading) == defaults


def test_every_input_and_output_of_the_action_is_listed():
    action = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
    assert table("github.md", "Inputs and outputs").keys() == {
        *action["inputs"],
        *action["outputs"],
    }


def test_the_page_of_commands_is_up_to_date():
    assert TEXT[commands.PAGE] == commands.page(), "run: python -m tests.docs.commands"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", TEXT[page]):
        target = (page.parent / path).resolve() if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_pages_that_the_source_names_exist():
    sources = [*ROOT.glob("src/**/*.py"), *ROOT.glob("src/**/*.j2")]
    code = "".join(source.read_text(encoding="utf-8") for source in sources)
    named = set(re.findall(r"(?<![/\w])(docs/[\w-]+\.md)#?([\w-]*)", code))
    assert named
    for path, anchor in named:
        assert ROOT / path in TEXT, path
        assert not anchor or anchor in anchors(ROOT / path), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", TEXT[ROOT / "README.md"]))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_example_of_a_new_check_works():
    [example] = re.findall(r"```python\n(.*?)```", TEXT[ROOT / "docs/architecture.md"], re.DOTALL)
    names = {"Any": Any, "Answer": Answer, "Check": Check, "fields": fields, "forms": forms}
    exec(example, names)
    [two], [three] = names["MaxWords"].read(2), names["MaxWords"].read(3)
    answer = answer_of("one two three")
    assert two.failure(answer) and not three.failure(answer)
    assert two.implies(three) and not three.implies(two)
    for bad in (True, -1, 2.5, "many"):
        with pytest.raises(ValueError, match="whole number"):
            names["MaxWords"].read(bad)


def test_every_source_file_that_the_architecture_names_exists():
    text = TEXT[ROOT / "docs/architecture.md"]
    named = re.findall(r"`(\w+/[\w/]+\.(?:py|cjs))`", text)
    assert len(named) > 20
    places = ROOT, ROOT / "src/goldgate"
    assert [path for path in named if not any((each / path).exists() for each in places)] == []
