"""The text of a first settings file and a first cases file."""

import json
from typing import Any

from msgspec import to_builtins

from goldgate.config.settings import Agent, Suite


def settings_text(name: str, suite: Suite) -> str:
    lines = [f"[suites.{name}]", f"cases = {_toml(suite.cases[0])}"]
    if suite.watch:
        lines.append(f"watch = {_toml(suite.watch)}")
    lines += ["", f"[suites.{name}.agent]"]
    # What names the agent reads best before what every agent has.
    given = sorted(to_builtins(suite.agent).items(), key=lambda x: x[0] in Agent.__struct_fields__)
    lines += [f"{key} = {_toml(value)}" for key, value in given]
    return "\n".join(lines) + "\n"


def cases_text(tools: list[str]) -> str:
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
    for tool in tools or ["a_tool"]:
        drafts[f"calls-{tool}"] = {
            "input": f"TODO: a request that needs {tool}",
            "must_call": [tool],
        }
        if tools:
            drafts[f"calls-{tool}"]["tool_results"] = {tool: "TODO: what the tool returns"}
    greeting = {"id": "answers-a-greeting", "tags": ["smoke"], "input": "Hello! What can you do?"}
    cases: list[dict[str, Any]] = [greeting | {"must_match": [r"\w"]}]
    cases += [{"id": name, "draft": True, **draft} for name, draft in drafts.items()]
    return "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{key} = {_toml(item)}" for key, item in value.items())
        return f"{{ {pairs} }}"
    return json.dumps(value, ensure_ascii=False)  # strings and lists are the same in TOML
