"""A prompt agent's tools file."""

import json
from typing import Any

from goldgate.records.errors import UsageError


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
            raise UsageError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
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
