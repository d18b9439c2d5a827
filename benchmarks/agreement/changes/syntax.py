"""Finds the places in Python or JavaScript source that play a given role.

A place is `(start, end)`, in characters. The sample agents are ASCII, so bytes are characters.

| role      | place                                                      |
| string    | a literal on one line, quotes included                     |
| number    | a literal                                                  |
| operator  | of a comparison or of arithmetic                           |
| condition | of an `if`                                                 |
| statement | a simple one inside a function                             |
| option    | a keyword argument, or an entry of a dict or object        |
| method    | `.name(...)`, called on something                          |
| local     | the name of a variable, where a function assigns it        |
| function  | a whole function at the top level                          |
| body      | the first statement of such a function, after a docstring  |
| import    | an import statement                                        |
"""

import ast
import re
from functools import cache
from itertools import accumulate

import tree_sitter
import tree_sitter_typescript


def is_python(path):
    return path.endswith(".py")


def places(path, text, role):
    """Returns the places of that role, in the order of the source."""
    return sorted({place for found, place in _all(path, text) if found == role})


def replace(text, place, new):
    return text[: place[0]] + new + text[place[1] :]


@cache
def _all(path, text):
    if is_python(path):
        return list(_Python(text).find())
    language = tree_sitter.Language(tree_sitter_typescript.language_typescript())
    return list(_javascript(tree_sitter.Parser(language).parse(text.encode()).root_node))


class _Python:
    def __init__(self, text):
        self.text, self.tree = text, ast.parse(text)
        self.line_starts = [0, *accumulate(map(len, text.splitlines(keepends=True)))]

    def place(self, node):
        start = self.line_starts[node.lineno - 1] + node.col_offset
        return start, self.line_starts[node.end_lineno - 1] + node.end_col_offset

    def find(self):
        for node in self.tree.body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                yield "import", self.place(node)
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                yield from self.in_function(node)
        yield from self.in_expressions(self.tree)

    def in_function(self, function):
        body = function.body[1:] if ast.get_docstring(function) else function.body
        yield "function", self.place(function)
        yield "body", self.place(body[0])
        for node in (inner for statement in body for inner in ast.walk(statement)):
            if isinstance(node, ast.Assign | ast.AugAssign | ast.Expr | ast.Return | ast.Raise):
                yield "statement", self.place(node)
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                yield "local", self.place(node.targets[0])

    def in_expressions(self, node):
        match node:
            case ast.JoinedStr() | ast.Expr(value=ast.Constant()):
                return  # places inside an f-string are unreliable, and a docstring is no value
            case ast.Constant(value=str()):
                yield "string", self.place(node)
            case ast.Constant(value=value) if type(value) is int:
                yield "number", self.place(node)
            case ast.Compare(left=left, comparators=[right]) | ast.BinOp(left=left, right=right):
                start, end = self.place(left)[1], self.place(right)[0]
                sign = re.search(r"[^\s()]+( in)?", self.text[start:end])
                yield "operator", (start + sign.start(), start + sign.end())
            case ast.If(test=test):
                yield "condition", self.place(test)
            case ast.keyword():
                yield "option", self.place(node)
            case ast.Dict(keys=keys, values=values):
                for key, value in zip(keys, values, strict=True):
                    yield "option", (self.place(key)[0], self.place(value)[1])
            case ast.Call(func=ast.Attribute(attr=name) as method):
                yield "method", (self.place(method)[1] - len(name) - 1, self.place(node)[1])
        for child in ast.iter_child_nodes(node):
            yield from self.in_expressions(child)


_ROLES = {"string": "string", "number": "number", "pair": "option"}
_STATEMENTS = ("expression_statement", "return_statement", "throw_statement")


def _javascript(node, in_function=False):
    part = node.child_by_field_name
    if node.type == "import_statement":
        yield "import", node.byte_range
        return
    if node.type in _ROLES:
        yield _ROLES[node.type], node.byte_range
    elif node.type == "binary_expression":
        yield "operator", part("operator").byte_range
    elif node.type == "if_statement":
        yield "condition", part("condition").named_children[0].byte_range
    elif node.type == "call_expression" and part("function").type == "member_expression":
        name = part("function").child_by_field_name("property")
        yield "method", (name.start_byte - 1, node.end_byte)
    elif node.type == "function_declaration":
        whole = node.parent if node.parent.type == "export_statement" else node
        yield "function", whole.byte_range
        yield "body", part("body").named_children[0].byte_range
    elif in_function and node.type in _STATEMENTS:
        yield "statement", node.byte_range
    elif in_function and node.type == "variable_declarator":
        yield "local", part("name").byte_range
    for child in node.named_children:
        yield from _javascript(child, in_function or node.type == "function_declaration")
