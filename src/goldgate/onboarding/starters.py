"""The text of a first settings file and a first cases file."""

import json
from typing import Any

from msgspec import to_builtins

from goldgate.config.settings import Agent, JudgeSettings, Suite

GREETING = "Hello! What can you do?"


def settings_text(name: str, suite: Suite, judge: JudgeSettings | None = None) -> str:
    lines = [f"[suites.{name}]", f"cases = {_toml(suite.cases[0])}"]
    if suite.watch:
        lines.append(f"watch = {_toml(suite.watch)}")
    lines += ["", f"[suites.{name}.agent]"]
    # What names the agent reads best before what every agent has.
    given = sorted(to_builtins(suite.agent).items(), key=lambda x: x[0] in Agent.__struct_fields__)
    lines += [f"{key} = {_toml(value)}" for key, value in given]
    if judge and judge != JudgeSettings():
        lines += ["", "[judge]", f"cheap = {_toml(judge.cheap)}", f"strict = {_toml(judge.strict)}"]
    return "\n".join(lines) + "\n"


def cases_text(tools: list[str], *, are_mocked: bool) -> str:
    """One case that any agent should pass, and drafts that show the other kinds of check."""
    question = "TODO: a question that your users ask"
    drafts: dict[str, dict[str, Any]] = {
        "states-a-fact": {
            "input": question,
            "must_include": ["TODO: a phrase that the answer needs"],
        },
        "meets-a-rubric": {
            "input": question,
            "rubric": "TODO: one thing that is true of a good answer",
        },
    }
    for tool in tools[:10] or ["a_tool"]:
        drafts[f"calls-{tool}"] = {
            "input": f"TODO: a request that needs {tool}",
            "must_call": [tool],
        }
        if tools and are_mocked:
            drafts[f"calls-{tool}"]["tool_results"] = {tool: "TODO: what the tool returns"}
    greeting = {"id": "answers-a-greeting", "tags": ["smoke"], "input": GREETING}
    cases: list[dict[str, Any]] = [greeting | {"must_match": [r"\w"]}]
    cases += [{"id": name, "draft": True, **draft} for name, draft in drafts.items()]
    return "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases)


def _key(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else _toml(name)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key(key)} = {_toml(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    return json.dumps(value, ensure_ascii=False)  # strings and lists are the same in TOML
