"""The syntax tree of JavaScript and TypeScript source, by tree-sitter."""

import re
from functools import cache

import tree_sitter
import tree_sitter_typescript

from goldgate.changes.detectors.syntax import Node, Role, UnparsableError

_OTHER = Role.OTHER  # looking up an enum member is slow, and this is done for every node
_ROLES = {
    "object": Role.MAPPING,
    "array": Role.LIST,
    "identifier": Role.NAME,
    "shorthand_property_identifier": Role.NAME,
    "arrow_function": Role.FUNCTION,
    "function_declaration": Role.FUNCTION,
    "function_expression": Role.FUNCTION,
    "generator_function": Role.FUNCTION,
    "generator_function_declaration": Role.FUNCTION,
    "method_definition": Role.FUNCTION,
    "class_declaration": Role.CLASS,
    "if_statement": Role.BRANCH,
    "subscript_expression": Role.LOOKUP,
    "jsx_element": Role.MARKUP,
    "jsx_self_closing_element": Role.MARKUP,
    "throw_statement": Role.FOR_PEOPLE,
    "import_statement": Role.FOR_PEOPLE,
}
# For each kind of binding, the grammar's fields for its name and its value.
_BINDINGS = {
    "variable_declarator": ("name", "value"),
    "pair": ("key", "value"),
    "public_field_definition": ("name", "value"),
    "enum_assignment": ("name", "value"),
    "required_parameter": ("pattern", "value"),
    "assignment_expression": ("left", "right"),
    "augmented_assignment_expression": ("left", "right"),
    "object_assignment_pattern": ("left", "right"),
}
_CALLEES = {"call_expression": "function", "new_expression": "constructor"}
_NAMED = {*_BINDINGS, *_CALLEES, "binary_expression"}
# Left out of the tree: its shape implies them, and formatters add and remove them.
_LAYOUT = {"comment", ";", ",", "(", ")", "{", "}", "empty_statement"}
_WRAPPERS = {"parenthesized_expression", "formal_parameters", "arguments", "class_body"}
_ESCAPED_QUOTE = re.compile(r"""(\\\\)|\\(["'`])""")


def parse(data: bytes, *, jsx: bool) -> Node:
    """Return the tree of a file, or raise UnparsableError."""
    root = parser(jsx).parse(data).root_node
    if not _is_valid(root):
        raise UnparsableError
    return _convert(root)


@cache
def parser(jsx: bool) -> tree_sitter.Parser:
    grammars = tree_sitter_typescript
    grammar = grammars.language_tsx() if jsx else grammars.language_typescript()
    return tree_sitter.Parser(tree_sitter.Language(grammar))


def _is_valid(source: tree_sitter.Node) -> bool:
    """Return whether the source parsed without an error."""
    # The grammar trips over a bare `&` in markup, which is valid and harms nothing around it.
    if source.is_error:
        in_markup = source.parent is not None and source.parent.type in ("string", "jsx_element")
        return in_markup and _source(source).startswith("&")
    return not source.is_missing and all(_is_valid(c) for c in source.children if c.has_error)


def _source(source: tree_sitter.Node | None) -> str:
    return (source.text or b"").decode(errors="surrogateescape") if source else ""


def _convert(source: tree_sitter.Node) -> Node:
    kind = source.type
    node = Node(_ROLES.get(kind, _OTHER), kind, source.start_point[0] + 1, source.end_point[0] + 1)
    if kind in ("string", "template_string") and source.is_named:
        _fill_string(node, source)
    elif source.child_count == 0 or source.is_error:
        node.name = _source(source)
        node.token = " ".join(node.name.split()) if kind == "jsx_text" else node.name
    else:
        node.children = _children(source)
        if kind in _NAMED or node.role is not _OTHER:
            _assign_role(node, source)
    return node


def _children(source: tree_sitter.Node) -> list[Node]:
    children = []
    for child in source.children:
        kind = child.type
        if kind in _WRAPPERS and not _has_meaning(child, source):
            children += _children(child)
        elif kind not in _LAYOUT or _has_meaning(child, source):
            node = _convert(child)
            if kind == "required_parameter" and len(node.children) == 1:
                node = node.value  # `x => y` and `(x) => y` are one function
            if node.token:
                children.append(node)
    return children


def _has_meaning(punctuation: tree_sitter.Node, parent: tree_sitter.Node) -> bool:
    """Return whether punctuation changes the meaning, as in `(a?.b).c`, `[, b]` and `for (;;)`."""
    if parent.type == "member_expression":
        return punctuation.type in _WRAPPERS and "?." in _source(punctuation)
    if parent.type in ("array", "array_pattern") and punctuation.type == ",":
        return _source(punctuation.prev_sibling) in ("[", ",")
    return parent.type == "for_statement" and punctuation.type in (";", "empty_statement")


def _fill_string(node: Node, source: tree_sitter.Node) -> None:
    pieces, placeholders = [""], []
    for child in source.named_children:
        if child.type == "template_substitution":
            placeholders.append(_convert(child))
            pieces.append("")
        else:
            pieces[-1] += _source(child)
    pieces = [_ESCAPED_QUOTE.sub(r"\1\2", piece).replace("\r\n", "\n") for piece in pieces]
    node.role, node.token, node.children = Role.TEXT, repr(pieces), placeholders
    node.text = "{}".join(pieces).replace("\\n", "\n")


def _assign_role(node: Node, source: tree_sitter.Node) -> None:
    """Set the role and name of a node whose children are filled in."""
    field = source.child_by_field_name
    if source.type in _BINDINGS:
        name, value = _BINDINGS[source.type]
        if field(value):
            node.role, node.name = Role.BINDING, _dotted(field(name)).rpartition(".")[2]
        if source.type == "pair" and node.children[0].role is Role.TEXT:
            key = node.children[0]
            key.token = node.name = key.text  # a key means the same with or without quotes
    elif source.type in _CALLEES:
        node.role, node.name = Role.CALL, _dotted(field(_CALLEES[source.type]))
        if (arguments := field("arguments")) and arguments.type == "template_string":
            node.token = "tagged_template"
    elif source.type == "binary_expression" and "=" in _source(field("operator")):
        node.role = Role.LOOKUP
    elif node.role is Role.FUNCTION:
        node.name = _source(field("name"))
    elif node.role is Role.CLASS:
        heritage = [child for child in source.children if child.type == "class_heritage"]
        node.name, node.text = _source(field("name")), " ".join(map(_source, heritage))


def _dotted(source: tree_sitter.Node | None) -> str:
    """Return `a.b.c` for `a.b(...).c`; empty if the expression has no name."""
    if source is None:
        return ""
    field = source.child_by_field_name
    if source.type == "member_expression":
        return f"{_dotted(field('object'))}.{_source(field('property'))}"
    if source.type == "call_expression":
        return _dotted(field("function"))
    return _source(source) if source.child_count == 0 else ""
