"""Recognise a tool's definition, in each of the shapes that SDKs and frameworks give it."""

import re
from collections import Counter

from goldgate.changes.detectors import vocabulary
from goldgate.changes.detectors.syntax import Certainty, Mark, Node, Role

_TOOL_SCHEMA_KEYS = {"input_schema", "inputSchema", "args_schema", "params_json_schema"}
_SCHEMA_KEYS = _TOOL_SCHEMA_KEYS | {"parameters", "schema", "arguments", "args", "inputs"}
_DESCRIPTION_KEYS = {"description", "docstring"}
_HANDLER_KEYS = {"execute", "handler", "func", "fn", "run", "generate", "coroutine"}
_VENDOR_TYPE = re.compile(
    r"[a-z_]*(bash|editor|computer|search|fetch|execution|memory|tool)[a-z_]*_20\d{6}"
    r"|web_search_preview|code_interpreter|file_search|computer_use_preview"
)
_DECORATOR = re.compile(r"(?<!call_)tool(_plain)?$|(kernel|ai|openai)_function$|_for_llm$", re.I)
_FACTORY = re.compile(r"tool(\.from_?(function|defaults))?$|^zodFunction$|Declaration$", re.I)
_TOOL_BASE = re.compile(r"Tool\b|OpenAISchema")
_DESCRIBING_METHOD = re.compile(r"(?:get_?)?(?:(description)|parameters|input_?schema)", re.I)
_ARGUMENTS_NAME = re.compile(r"(Tool|Args|Arguments|Input|Params|Parameters)(Schema)?$")


def mark_tool(node: Node, name: str, *, among_tools: bool, offered: set[str]) -> Mark | None:
    """Return a mark if the node defines a tool.

    `name` is what the node is bound to, and `offered` holds the names in the file's tool lists.
    """
    if node.role is Role.CALL and _FACTORY.search(node.name):
        return _factory_tool(node, name)
    if node.role in (Role.MAPPING, Role.CALL):
        return _mapping_tool(node, name, among_tools)
    decorated = any(map(_declares_tool, node.having(Role.DECORATOR)))
    if node.role is Role.FUNCTION:
        listed = node.name in offered and node.having(Role.DOCSTRING)
        return _function_tool(node) if decorated or listed else None
    if node.role is Role.CLASS:
        return _record_tool(node, node.name) if decorated or _is_tool_class(node, offered) else None
    return None


def mark_schema(node: Node, name: str, *, in_tool_file: bool) -> Mark | None:
    """Return a mark if the node is a pydantic, zod or JSON schema that a tool may use."""
    is_pydantic = node.role is Role.CLASS and re.search("BaseModel|TypedDict", node.text)
    is_zod = node.role is Role.CALL and node.name.startswith(("z.object", "z.strictObject"))
    is_json = (
        node.role is Role.MAPPING
        and (in_tool_file or re.search("tool|param|args|.schema$", name, re.IGNORECASE))
        and node.fields().keys() >= {"type", "properties"}
    )
    name = node.name if is_pydantic else name
    if not (is_pydantic or is_zod or is_json):
        return None
    described = any(
        inner.name.endswith(".describe") or "description" in inner.fields()
        for inner in node.walk()
        if inner.role in (Role.CALL, Role.MAPPING)
    )
    if is_pydantic and name.endswith(("Settings", "Config", "Configuration")):
        return None
    if described:
        sure = not is_pydantic or in_tool_file or _ARGUMENTS_NAME.search(name)
        return Mark("tool", name, node, Certainty.SURE if sure else Certainty.LIKELY, True)
    if node.having(Role.DOCSTRING) or in_tool_file:
        return Mark("tool", name, node, Certainty.POSSIBLE, True)
    return None


def offered_names(root: Node) -> set[str]:
    """Return the identifiers in lists such as `tools=[search, refund]`."""
    return {
        item.name
        for node in root.walk()
        if node.name
        and node.role in (Role.BINDING, Role.CALL)
        and vocabulary.names_tools(node.name)
        for holder in (node.having(Role.LIST) or ([node] if node.role is Role.CALL else []))
        for item in holder.having(Role.NAME)
        if item.name != node.name
    }


def adopt_definitions(root: Node, tools: list[Mark]) -> None:
    """Add to each tool's `parts` the schemas and texts defined apart that only it uses."""
    uses = Counter(node.name for node in root.walk() if node.role is Role.NAME)
    definitions = {node.name: node for node in _top_level(root)}
    for tool in tools:
        own = Counter(node.name for node in tool.node.walk() if node.role is Role.NAME)
        for holder, part in list(tool.parts.items()):
            for use in holder.walk() if part else ():
                definition = definitions.get(use.name) if use.role is Role.NAME else None
                if definition is None or definition.line <= tool.node.line <= definition.end_line:
                    continue
                inside = sum(n.role is Role.NAME and n.name == use.name for n in definition.walk())
                if uses[use.name] == own[use.name] + inside and _is_declarative(definition):
                    tool.parts[definition] = part


def _declares_tool(decorator: Node) -> bool:
    is_described_action = decorator.name.endswith(".action") and " " in _first_text(decorator.value)
    return is_described_action or _DECORATOR.search(decorator.name) is not None


def _describing_methods(node: Node) -> dict[Node, str]:
    """Return the part of a tool that each method such as `get_description` gives."""
    return {
        method: "description" if found[1] else "parameters"
        for method in node.having(Role.FUNCTION)
        if (found := _DESCRIBING_METHOD.fullmatch(method.name))
    }


def _is_tool_class(node: Node, offered: set[str]) -> bool:
    fields = node.fields()
    if any(_VENDOR_TYPE.fullmatch(field.value.text) for field in fields.values()):
        return True
    if "description" in fields and fields.keys() & {"parameters", *_TOOL_SCHEMA_KEYS}:
        return True
    described = node.having(Role.DOCSTRING) or "description" in fields or _describing_methods(node)
    return bool(described and (_TOOL_BASE.search(node.text) or node.name in offered))


def _top_level(node: Node) -> list[Node]:
    """Return the variables and classes that are defined outside any function or class."""
    if node.role in (Role.BINDING, Role.CLASS):
        return [node]
    is_block = node.role in (Role.OTHER, Role.BRANCH)
    return [d for c in node.children for d in _top_level(c)] if is_block else []


def _is_declarative(definition: Node) -> bool:
    """Return whether a definition is a text or a schema, with no function in it."""
    if any(node.role is Role.FUNCTION for node in definition.walk()):
        return False
    if definition.role is Role.CLASS:
        return True
    value = definition.value
    return value.role in (Role.TEXT, Role.MAPPING) or value.name.startswith("z.")


def _literal(fields: dict[str, Node], *keys: str) -> str:
    """Return the first string that one of these keys has as its value, or ""."""
    return next((fields[k].value.text for k in keys if k in fields and fields[k].value.text), "")


def _first_text(call: Node) -> str:
    return next((text.text for text in call.having(Role.TEXT)), "")


def _function_tool(node: Node) -> Mark:
    """Return the mark for a tool that is written as a function."""
    mark = Mark("tool", node.name, node)
    for child in node.children:
        if child.role is Role.DECORATOR:
            call = child.value
            given = _literal(call.fields(), "name", "name_override") or _first_text(call)
            if _declares_tool(child):
                mark.name = given if vocabulary.could_be_alias(given) else mark.name
                mark.parts |= _parts(call)
                mark.parts |= {t: "description" for t in call.having(Role.TEXT) if " " in t.text}
            else:
                mark.parts[child] = None
        else:
            by_role = {Role.DOCSTRING: "description", Role.BODY: None}
            mark.parts[child] = by_role.get(child.role, "parameters")
    return mark


def _parts(node: Node) -> dict[Node, str | None]:
    """Return the part of a tool that each of a node's fields is; None for its code."""
    parts: dict[Node, str | None] = dict.fromkeys(node.having(Role.DOCSTRING), "description")
    if node.role is Role.CLASS:  # fields without a default
        parts |= dict.fromkeys(node.having(Role.OTHER), "parameters")
    for key, field in node.fields().items():
        if key in _DESCRIPTION_KEYS:
            parts[field] = "description"
        elif key in _HANDLER_KEYS:
            parts[field] = None
        elif key in _SCHEMA_KEYS or (node.role is Role.CLASS and key != "name"):
            parts[field] = "parameters"
    return parts


def _record_tool(node: Node, name: str, inner: Node | None = None) -> Mark:
    """Return the mark for a tool that is written as keys and values, which `inner` may hold."""
    inner = inner or node
    given = _literal(inner.fields(), "name", "id", "name_override")
    mark = Mark("tool", given or name, node, parts=_parts(inner))
    mark.parts |= {child: None for child in node.walk() if child.role is Role.FUNCTION}
    mark.parts |= _describing_methods(node)
    # `const searchTool = tool(...)` is offered under some other name, which is not known here.
    is_alias = "name" in inner.fields() or not name or "tool" in vocabulary.words(name)
    # A class may inherit its name.
    is_alias |= node.role is Role.CLASS and not node.having(Role.DECORATOR)
    mark.is_name_known = "{}" not in given if given else not is_alias
    return mark


def _factory_tool(node: Node, name: str) -> Mark | None:
    """Return a mark if a call such as `tool({...})` or `server.tool(...)` defines a tool."""
    keys, first = node.fields().keys(), _first_text(node)
    registers = vocabulary.could_be_alias(first) and (
        node.having(Role.FUNCTION) or len(node.having(Role.TEXT)) > 1
    )
    if not (registers or keys & _DESCRIPTION_KEYS or keys & _TOOL_SCHEMA_KEYS):
        return None
    mark = _record_tool(node, first if vocabulary.could_be_alias(first) else name)
    mark.is_name_known |= mark.name == first != ""
    if registers:  # server.tool("name", "description", {...}, handler)
        mark.parts |= dict.fromkeys(node.having(Role.TEXT)[1:], "description")
        mark.parts |= dict.fromkeys(node.having(Role.MAPPING), "parameters")
    return mark


def _mapping_tool(node: Node, name: str, among_tools: bool) -> Mark | None:
    """Return a mark if a mapping, or a call's named arguments, has the keys of a tool."""
    if not (fields := node.fields()):
        return None
    kind, keys = _literal(fields, "type"), fields.keys()
    if kind == "function" and "function" in keys:
        inner = fields["function"].value
        is_definition = inner.fields().keys() & {"description", "parameters"}
        return _record_tool(node, name, inner) if is_definition else None
    if _VENDOR_TYPE.fullmatch(kind):
        return _record_tool(node, kind)
    described = bool(keys & _DESCRIPTION_KEYS)
    if keys & _TOOL_SCHEMA_KEYS and (described or "name" in keys):
        return _record_tool(node, name)
    # OpenAPI's operations and pipelines' steps have `parameters` too, but as a list.
    has_parameters = "parameters" in keys and fields["parameters"].value.role is not Role.LIST
    is_named = "name" in keys and (described or kind == "function")
    if has_parameters and (is_named or keys & _HANDLER_KEYS):
        return _record_tool(node, name)
    is_action = "name" in keys and "schema" in keys and fields["schema"].value.name.startswith("z.")
    if described and keys & _SCHEMA_KEYS and (among_tools or is_action or keys & _HANDLER_KEYS):
        return _record_tool(node, name)
    if among_tools and described and "name" in keys:
        mark = _record_tool(node, name)
        mark.certainty = Certainty.LIKELY
        return mark
    return None
