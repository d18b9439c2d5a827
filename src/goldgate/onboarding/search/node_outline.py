"""The outline of a JavaScript or TypeScript file."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from goldgate.changes.detectors.javascript import parser
from goldgate.onboarding.search.file_outline import (
    Definition,
    FileOutline,
    ImportedName,
    Mount,
    Slot,
)

_FUNCTION = re.compile(r"(generator_)?function(_declaration|_expression)?$|arrow_function")
_FROM = re.compile(
    r"""\b(?:import|export)\s+(?!type\b)([\w$\s,*]*(?:\{[^{}]*\})?)\s*from\s*["']([^"']+)"""
    r"""|\b(?:const|let|var)\s+([\w$]+|\{[^{}]*\})\s*=\s*(?:require|await import)\(["']([^"']+)"""
)
_EXPORTS = re.compile(r"(module\.)?exports\b|export\s*\{")
_PAGES_ROUTE = re.compile(r"(?:^|/)pages(/api/.+?)(?:/index)?\.\w+$")
_APP_ROUTE = re.compile(r"(?:^|/)app(/(?:.+/)?)route\.\w+$")


def read_node(path: str, text: str) -> FileOutline:
    outline = FileOutline(path, text)
    for found in _FROM.finditer(text):
        _import(outline, found[1] or found[3] or "", found[2] or found[4])
    root = parser(not path.endswith("ts")).parse(text.encode()).root_node
    # A list of exports may stand above the functions that it names.
    for statement in sorted(root.named_children, key=lambda n: bool(_EXPORTS.match(_text(n)))):
        _define(outline, statement, is_public=False)
    for call in _calls(root):
        _note_route(outline, call)
    _note_file_route(outline)
    return outline


def _import(outline: FileOutline, names: str, source: str) -> None:
    plain, _, listed = names.partition("{")
    if plain.strip() == "*":
        outline.stars.append(source)
    elif bound := re.findall(r"[\w$]+", plain):
        outline.imports[bound[-1]] = ImportedName(source, None)
    for name, alias in re.findall(r"(?:type\s+)?([\w$]+)(?:\s*(?:\bas\b|:)\s*([\w$]+))?", listed):
        outline.imports[alias or name] = ImportedName(source, name)


def _define(outline: FileOutline, node: Node, *, is_public: bool) -> None:
    text = _text(node)
    if node.type == "export_statement":
        inner = node.child_by_field_name("declaration") or node.child_by_field_name("value")
        if inner and re.match(r"export\s+default\b", text):
            _bind(outline, "default", inner, is_public=True)
        elif inner:
            _define(outline, inner, is_public=True)
        else:
            _publish(outline, text)
    elif node.type in ("lexical_declaration", "variable_declaration"):
        for each in node.named_children:
            name, value = _part(each, "name"), each.child_by_field_name("value")
            if value and name not in outline.imports:
                _bind(outline, name, value, is_public=is_public)
    elif name := _part(node, "name"):
        _bind(outline, name, node, is_public=is_public)
    elif exported := re.match(r"(?:module\.)?exports(?:\.([\w$]+))?\s*=", text):
        value = node.named_children[0].child_by_field_name("right")
        if value and value.type == "object":
            _publish(outline, text)
        elif value and exported[1] != _text(value):
            _bind(outline, exported[1] or "default", value, is_public=True)
        else:
            _publish(outline, text)
    else:
        outline.extend(text)


def _publish(outline: FileOutline, text: str) -> None:
    for name in outline.definitions.keys() & re.findall(r"[\w$]+", text):
        outline.definitions[name].is_public = True


def _bind(outline: FileOutline, name: str, value: Node, *, is_public: bool) -> None:
    made = Definition(outline.path, name, "value", _text(value), is_public=is_public)
    if _FUNCTION.match(value.type):
        made.shape, made.slots = "function", tuple(_parameters(value))
        body = value.child_by_field_name("body")
        returns = [n for n in (body.named_children if body else ()) if n.type == "return_statement"]
        result = next(iter(returns[0].named_children), None) if returns else body
        made.made_by = _maker(result)
        if local := re.search(
            rf"\b{re.escape(made.made_by)} = (?:await |new )*([\w$.]+)", made.text
        ):
            made.made_by = local[1] if made.made_by else ""
    elif "class" in value.type:
        made.shape = "class"
    else:
        made.made_by = _maker(value)
    outline.add(made)


def _parameters(function: Node) -> Iterator[Slot]:
    if bare := _part(function, "parameter"):
        yield Slot(bare)
    listed = function.child_by_field_name("parameters")
    for each in listed.named_children if listed else ():
        if pattern := _part(each, "pattern"):
            is_required = each.type == "required_parameter" and not _part(each, "value")
            yield Slot(pattern, _part(each, "type").lstrip(": "), is_required)


def _maker(value: Node | None) -> str:
    """`a.b.c` for `new a.b(...).c(...)`."""
    if value is None or value.type == "identifier":
        return _text(value)
    if value.type == "member_expression":
        return f"{_maker(value.child_by_field_name('object'))}.{_part(value, 'property')}"
    is_wrapper = value.type.endswith("_expression") and value.named_children
    return _maker(value.named_children[0]) if is_wrapper else ""


def _calls(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        waiting += reversed(node.named_children)
        if node.type == "call_expression":
            yield node


def _note_route(outline: FileOutline, call: Node) -> None:
    """As Express, Hono and Fastify write them."""
    owner, _, chain = _maker(call).partition(".")
    method = chain.rpartition(".")[2]
    listed = call.child_by_field_name("arguments")
    given = [_text(each) for each in listed.named_children] if listed else []
    literal = re.fullmatch(r"""["'`](/[^"'`]*)["'`]""", given[0]) if given else None
    if method == "post" and literal and len(given) > 1 and not given[-1].startswith("{"):
        name = f"post:{call.end_byte}"
        text = ", ".join(given)
        outline.add(Definition(outline.path, name, "route", text, owner=owner, route=literal[1]))
    elif method in ("use", "route") and given:
        router = given[-1].partition("(")[0]
        outline.mounts.append(Mount(owner, router, given[0] if len(given) > 1 else ""))


def _note_file_route(outline: FileOutline) -> None:
    """Next.js, where a file's path is its route, less groups such as `(chat)`."""
    for pattern, name in ((_APP_ROUTE, "POST"), (_PAGES_ROUTE, "default")):
        if (found := pattern.search(outline.path)) and (handler := outline.definitions.get(name)):
            handler.shape, handler.slots = "route", ()
            handler.route = re.sub(r"/\([^/]*\)", "", found[1]).rstrip("/") or "/"


def _part(node: Node, field: str) -> str:
    return _text(node.child_by_field_name(field))


def _text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""
