"""A prompt file that is the whole request: the user's message, or a list of messages."""

import json
from typing import Any

import yaml

from goldgate.dialects.loose import unpack
from goldgate.llm.templates import PromptTemplate
from goldgate.records.cases import Stimulus
from goldgate.records.errors import UsageError


class MessageTemplate:
    def __init__(self, source: str, path: str) -> None:
        self._path = path
        self.variables: set[str] = set()
        try:
            given = yaml.safe_load(source) if path.endswith((".yaml", ".yml")) else unpack(source)
        except yaml.YAMLError:
            given = source
        # Each text of a list is filled in by itself, so that a quote in a value breaks nothing.
        self._parts = self._compiled(given if _are_messages(given) else source.strip())

    def messages(self, stimulus: Stimulus) -> list[dict[str, Any]]:
        """Raises UsageError if the template wants what the case does not give."""
        question, values = stimulus.question, dict[str, Any]()
        for given in (question, stimulus.context):
            values |= given if isinstance(given, dict) else {}
        lacking = self.variables - values.keys()
        filled = self.filled(values | dict.fromkeys(lacking if len(lacking) == 1 else (), question))
        said = filled if isinstance(filled, list) else [{"role": "user", "content": filled}]
        if not any(message["role"] == "user" for message in said):
            raise UsageError(f"{self._path}: the prompt holds no message of the user's")
        return [*(stimulus.messages or [])[:-1], *said]

    def filled(self, values: dict[str, Any]) -> Any:
        """Text, or a list of messages."""
        filled = _rendered(self._parts, values)
        return unpack(filled) if _are_messages(unpack(filled)) else filled

    def _compiled(self, part: Any) -> Any:
        if isinstance(part, str):
            template = PromptTemplate(part, self._path)
            self.variables |= template.variables
            return template
        if isinstance(part, dict):
            return {key: self._compiled(item) for key, item in part.items()}
        return list(map(self._compiled, part)) if isinstance(part, list) else part


def _rendered(part: Any, values: dict[str, Any]) -> Any:
    if isinstance(part, PromptTemplate):
        return part.render(values)
    if isinstance(part, dict):
        return {key: _rendered(item, values) for key, item in part.items()}
    return [_rendered(item, values) for item in part] if isinstance(part, list) else part


def _are_messages(value: Any) -> bool:
    listed = value if isinstance(value, list) else []
    whole = (isinstance(each, dict) and each.keys() >= {"role", "content"} for each in listed)
    return bool(listed) and all(whole)


# A prompt agent's tools file.


def parse_tools(text: str, path: str) -> list[dict[str, Any]]:
    """Tools in Anthropic's, OpenAI's or MCP's spelling, as Anthropic's API takes them."""
    given = _load(text, path)
    tools = given.get("tools") if isinstance(given, dict) else given
    if not isinstance(tools, list):
        raise UsageError(f'{path}: expected a list of tools, or an object with "tools"')
    return [_tool(tool, f"{path}: tool {number}") for number, tool in enumerate(tools, 1)]


def _load(text: str, path: str) -> Any:
    if not path.lower().endswith((".yaml", ".yml")):
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise UsageError.at(path, error.lineno, f"not valid JSON: {error.msg}") from None
    import yaml

    try:
        # Through JSON, since YAML reads an unquoted 2027-01-31 as a date.
        return json.loads(json.dumps(yaml.safe_load(text), default=str))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise UsageError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None


def _tool(given: Any, where: str) -> dict[str, Any]:
    tool = given.get("function", given) if isinstance(given, dict) else None
    if not isinstance(tool, dict) or not tool.get("name"):
        raise UsageError(f'{where} has no "name"')
    if "input_schema" in tool or tool.get("type", "function") not in ("function", "custom"):
        return tool  # Anthropic's own spelling, server tools included
    schema = tool.get("parameters") or tool.get("inputSchema") or {"type": "object"}
    described = {"description": tool["description"]} if tool.get("description") else {}
    return {"name": tool["name"], **described, "input_schema": schema}
