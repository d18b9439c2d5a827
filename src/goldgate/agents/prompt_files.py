"""The files of a prompt agent: its prompt, which may be a template, and its tools."""

import json
from typing import Any

import yaml
from msgspec.structs import replace

from goldgate.config.user_files import decode
from goldgate.dialects.loose import unpack
from goldgate.git.tree import Tree
from goldgate.llm.templates import PromptTemplate
from goldgate.records.cases import Stimulus, as_text
from goldgate.records.errors import UsageError


class Prompt:
    """A prompt file and a tools file, as one revision has them. Raises UsageError for a bad one.

    The prompt is a system prompt, which may be a template, unless it `holds_question` too.
    """

    def __init__(
        self,
        tree: Tree,
        path: str,
        tools_path: str | None,
        *,
        is_template: bool,
        holds_question: bool,
    ) -> None:
        text = _read(tree, path)
        self._messages = MessageTemplate(text, path) if holds_question else None
        self._system = "" if holds_question else text
        self._template = PromptTemplate(self._system, path) if is_template else None
        self.tools = parse_tools(_read(tree, tools_path), tools_path) if tools_path else []
        # In characters, of the start that is the same in every request. None for a template.
        self.fixed_length = None if is_template else len(self._system) + len(as_text(self.tools))

    def filled_in(self, stimulus: Stimulus) -> tuple[str, Stimulus]:
        """Return the system prompt for a case, and what is left of the case to send after it.

        Raises UsageError if a template wants what the case does not give.
        """
        if self._messages:
            stimulus = Stimulus(messages=self._messages.messages(stimulus))
        if not self._template:
            return self._system, stimulus
        context, used = stimulus.context, self._template.variables
        values = {"input": stimulus.question} | ({} if context is None else {"context": context})
        system = self._template.render(values | _named_values(stimulus))
        if "context" in used:
            context = None
        elif isinstance(context, dict):
            context = {name: value for name, value in context.items() if name not in used} or None
        return system, replace(stimulus, context=context)


def _read(tree: Tree, path: str) -> str:
    if (data := tree.read(path)) is None:
        raise UsageError(f"{path}: no such file in the repository, though the agent names it")
    return decode(data, path)


def _named_values(stimulus: Stimulus) -> dict[str, Any]:
    """Return the keys and values of the case's input and context, where those are objects."""
    tables = (each for each in (stimulus.question, stimulus.context) if isinstance(each, dict))
    return {name: value for table in tables for name, value in table.items()}


class MessageTemplate:
    """A prompt file that is the whole request: the user's message, or a list of messages."""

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
        """Return the case's earlier messages, followed by the template's.

        If the case gives all but one of the variables, that one stands for its input. Raises
        UsageError if more are missing.
        """
        values = _named_values(stimulus)
        missing = self.variables - values.keys()
        if len(missing) == 1:
            values[missing.pop()] = stimulus.question
        filled = self.filled(values)
        messages = filled if isinstance(filled, list) else [{"role": "user", "content": filled}]
        if not any(message["role"] == "user" for message in messages):
            raise UsageError(f"{self._path}: the prompt holds no message of the user's")
        return [*(stimulus.messages or [])[:-1], *messages]

    def filled(self, values: dict[str, Any]) -> Any:
        """Return the template with these values in it: a text, or a list of messages."""
        filled = _rendered(self._parts, values)
        return unpack(filled) if _are_messages(unpack(filled)) else filled

    def _compiled(self, part: Any) -> Any:
        """Return the data with each text as a template, and collect their variables."""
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
    if not value or not isinstance(value, list):
        return False
    return all(isinstance(each, dict) and each.keys() >= {"role", "content"} for each in value)


def parse_tools(text: str, path: str) -> list[dict[str, Any]]:
    """Return a file's tools in Anthropic's form. The file may also use OpenAI's or MCP's."""
    given = _parse_json_or_yaml(text, path)
    tools = given.get("tools") if isinstance(given, dict) else given
    if not isinstance(tools, list):
        raise UsageError(f'{path}: expected a list of tools, or an object with "tools"')
    return [_tool(tool, f"{path}: tool {number}") for number, tool in enumerate(tools, 1)]


def _parse_json_or_yaml(text: str, path: str) -> Any:
    if not path.lower().endswith((".yaml", ".yml")):
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise UsageError.at(path, error.lineno, f"not valid JSON: {error.msg}") from None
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
        return tool  # Anthropic's own form, server tools included
    schema = tool.get("parameters") or tool.get("inputSchema") or {"type": "object"}
    described = {"description": tool["description"]} if tool.get("description") else {}
    return {"name": tool["name"], **described, "input_schema": schema}
