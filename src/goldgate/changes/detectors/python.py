"""The syntax tree of Python source, by the standard library's parser."""

import ast
import re
import warnings

from goldgate.changes.detectors.syntax import Node, Role, UnparsableError

_ROLES: dict[type[ast.AST], Role] = {
    ast.List: Role.LIST,
    ast.Tuple: Role.LIST,
    ast.Set: Role.LIST,
    ast.If: Role.BRANCH,
    ast.Subscript: Role.LOOKUP,
    ast.Compare: Role.LOOKUP,
    ast.Raise: Role.FOR_PEOPLE,
    ast.Assert: Role.FOR_PEOPLE,
}
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_IMPORT_BY_CALL = re.compile(r"""(?:import_module|__import__)\(\s*["']([\w.]+)["']""")
_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*+(?:from[ \t]*([\w.]+)[ \t]*)?\bimport\b[ \t]*(\([^)]*|[^;\n]*)", re.MULTILINE
)
_COMMENT = re.compile(r"#.*")


def parse(data: bytes) -> Node:
    """Return the tree of a module, less its `__version__`, or raise UnparsableError."""
    try:
        with warnings.catch_warnings(action="ignore"):  # the user's invalid escapes are theirs
            module = ast.parse(data)
    except (SyntaxError, ValueError, MemoryError) as error:
        raise UnparsableError from error
    module.body = [statement for statement in module.body if not _sets_version(statement)]
    return _convert(module, "", 1)


def imports(data: bytes) -> list[str]:
    """Return the dotted names that a module may import; relative ones keep their leading dots."""
    # Searching is quicker than parsing, and also reads files written for a newer Python. At worst
    # it takes a docstring's example for an import.
    source = _COMMENT.sub("", data.decode("utf-8-sig", errors="replace"))
    source = re.sub(r"\\\r?\n", " ", source)
    return _IMPORT_BY_CALL.findall(source) + [
        _join(package, name)
        for package, listed in _IMPORT.findall(source)
        for name in re.findall(r"(?:^|[(,])\s*([\w.]+|\*)", listed)
    ]


def _sets_version(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Name(id="__version__")], value=ast.Constant()):
            return True
    return False


def _join(package: str, name: str) -> str:
    return f"{package}.{name}" if package.strip(".") else package + name


def _convert(source: ast.AST, field: str, line: int) -> Node:
    """Return the node for what stands in its parent's `field`. `line` serves if it has none."""
    line = getattr(source, "lineno", line)
    end_line = getattr(source, "end_lineno", line)
    node = Node(Role.OTHER, f"{field}:{type(source).__name__}", line, end_line)
    match source:
        case ast.Constant(value=str(text)):
            node.role, node.text, node.token = Role.TEXT, text, f"{node.token}'{text}"
        case ast.Constant(value=value):
            node.token += hex(value) if type(value) is int else repr(value)
        case ast.Name(id=name):
            node.role, node.name, node.token = Role.NAME, name, f"{node.token} {name}"
        case ast.JoinedStr():
            _fill_template(node, source)
        case ast.Dict(keys=keys, values=values):
            node.role = Role.MAPPING
            node.children = [_pair(key, value) for key, value in zip(keys, values, strict=True)]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            _fill_definition(node, source)
        case _:
            _fill(node, source)
            _assign_role(node, source)
    return node


def _fill(node: Node, source: ast.AST, skip: tuple[str, ...] = ("ctx",)) -> None:
    """Copy each field into the node, less the empty ones, which vary between Python versions."""
    children = []
    for field in source._fields:
        value = getattr(source, field, None)
        if value is None or field in skip:
            continue
        for index, item in enumerate(value if isinstance(value, list) else [value]):
            if isinstance(item, ast.AST):
                children.append(_convert(item, field, node.line))
            else:
                node.token += f" {field}{index}={item}"
    node.children = children


def _assign_role(node: Node, source: ast.AST) -> None:
    """Set the role and name of a node whose children are filled in."""
    match source:
        case ast.Call(func=function):
            node.role, node.name = Role.CALL, _dotted(function)
        case ast.keyword(arg=str(name)):
            node.role, node.name = Role.BINDING, name
        case (
            ast.Assign(targets=[target, *_])
            | ast.AugAssign(target=target)
            | ast.AnnAssign(target=target, value=ast.expr())
        ):
            node.role, node.name = Role.BINDING, _dotted(target).rpartition(".")[2]
            node.children = sorted(node.children, key=lambda n: n.token.startswith("value:"))
        case ast.arguments():
            _bind_defaults(node, source)
        case ast.Expr(value=ast.Constant(value=str())):
            node.role, node.children = Role.DOCSTRING, ()
            node.token += ast.unparse(source)
        case _:
            node.role = _ROLES.get(type(source), Role.OTHER)


def _bind_defaults(node: Node, source: ast.arguments) -> None:
    """Turn each parameter's default into a binding that has the parameter's name."""
    positional = [*source.posonlyargs, *source.args]
    keyword = [a for a, value in zip(source.kwonlyargs, source.kw_defaults, strict=True) if value]
    owners = iter([*keyword, *positional[len(positional) - len(source.defaults) :]])
    node.children = [
        Node(Role.BINDING, "default", child.line, child.end_line, [child], next(owners).arg)
        if child.token.startswith(("defaults:", "kw_defaults:"))
        else child
        for child in node.children
    ]


def _fill_template(node: Node, source: ast.JoinedStr) -> None:
    pieces = [str(v.value) if isinstance(v, ast.Constant) else None for v in source.values]
    node.role, node.token = Role.TEXT, node.token + repr(pieces)
    node.text = "".join("{}" if piece is None else piece for piece in pieces)
    node.children = [
        _convert(v, "", node.line) for v in source.values if not isinstance(v, ast.Constant)
    ]


def _pair(key: ast.expr | None, value: ast.expr) -> Node:
    sides = [_convert(side, "", value.lineno) for side in (key, value) if side]
    name = sides[0].text or sides[0].name if key else ""
    return Node(Role.BINDING, "pair", sides[0].line, sides[-1].end_line, sides, name)


def _fill_definition(node: Node, source: _Definition) -> None:
    _fill(node, source, skip=("body", "decorator_list"))
    decorators = [
        Node(Role.DECORATOR, "@", d.lineno, d.lineno, [_convert(d, "", d.lineno)], _dotted(d))
        for d in source.decorator_list
    ]
    body = [_convert(statement, "body", node.line) for statement in source.body]
    if isinstance(source, ast.ClassDef):
        node.role, node.text = Role.CLASS, " ".join(map(_dotted, source.bases))
    else:
        node.role, start = Role.FUNCTION, int(body[0].role is Role.DOCSTRING)
        body[start:] = [Node(Role.BODY, "body", body[0].line, node.end_line, body[start:])]
    node.name, node.children = source.name, [*decorators, *node.children, *body]
    node.line = decorators[0].line if decorators else node.line


def _dotted(source: ast.expr) -> str:
    """Return `a.b.c` for `a.b(...).c` or `a.b["c"]`; empty if the expression has no name."""
    match source:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=owner, attr=name) | ast.Subscript(owner, ast.Constant(str(name))):
            return f"{_dotted(owner)}.{name}"
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return _dotted(inner)
    return ""
