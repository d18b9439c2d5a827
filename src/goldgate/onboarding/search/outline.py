"""The outline of a source file: its definitions, imports and routes.

`read_python` and `read_node` give the same records, so the search need not know the language.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from tree_sitter import Node

from goldgate.changes.detectors.javascript import parser


class Slot(NamedTuple):
    """A function's parameter, or a field of a request."""

    name: str
    type: str = ""
    is_required: bool = True


class ImportedName(NamedTuple):
    source: str  # a package, or a path with slashes; one that is relative starts with a dot
    name: str | None  # None for the whole module


class Mount(NamedTuple):
    """A router that is served under an app or another router."""

    owner: str
    router: str
    prefix: str  # as source: a literal or a constant's name


@dataclass(eq=False)
class Definition:
    """A function, class or variable at the top of a file, a method, or a POST route."""

    path: str
    name: str  # a method's is `Class.method`
    shape: Literal["function", "class", "value", "route"]
    text: str
    slots: tuple[Slot, ...] = ()  # a function's parameters, or a class's or schema's fields
    made_by: str = ""  # what is called to make the value or the function's result, as "Agent"
    is_public: bool = True
    decorators: str = ""
    owner: str = ""  # of a route: the app or router
    route: str = ""  # of a route: its path, as "/chat"

    @cached_property
    def words(self) -> set[str]:
        """The identifiers in its text."""
        return set(re.findall(r"[\w$]+", self.text))


@dataclass
class FileOutline:
    path: str
    text: str
    definitions: dict[str, Definition] = field(default_factory=dict)
    imports: dict[str, ImportedName] = field(default_factory=dict)  # by the name that each binds
    stars: list[str] = field(default_factory=list)  # modules of which it takes every name
    mounts: list[Mount] = field(default_factory=list)

    def add(self, definition: Definition) -> None:
        self.definitions[definition.name] = definition

    def extend(self, statement: str) -> None:
        """Add a statement such as `builder.add_node(step)` to the definition of `builder`."""
        subject = re.match(r"[\w$]+(?=\.)", statement)
        if subject and (known := self.definitions.get(subject[0])):
            known.text += f"\n{statement}"


# Python


_Function = ast.FunctionDef | ast.AsyncFunctionDef


def read_python(path: str, text: str) -> FileOutline:
    """Return the outline of a Python file; an empty one if it does not parse."""
    outline = FileOutline(path, text)
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text)
        for statement in _top_level_statements(module.body):
            _define_in_python(outline, statement)
        for node in ast.walk(module):
            _note_import_or_route(outline, node)
    except (SyntaxError, ValueError, RecursionError):
        return FileOutline(path, text)
    return outline


def _top_level_statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements that run on import, looking inside `try`, `with` and `if`."""
    for statement in body:
        if not isinstance(statement, ast.Try | ast.With | ast.If):
            yield statement
        elif not ast.unparse(statement).startswith("if __name__"):
            yield from _top_level_statements(statement.body)


def _define_in_python(outline: FileOutline, node: ast.stmt) -> None:
    text = ast.unparse(node)
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            outline.add(_python_function(outline.path, node.name, node))
            for decorator in node.decorator_list:  # `@agent.tool` makes it a part of the agent
                outline.extend(f"{ast.unparse(decorator)}({node.name})")
        case ast.ClassDef(name):
            outline.add(Definition(outline.path, name, "class", text, tuple(_class_fields(node))))
            for method in (each for each in node.body if isinstance(each, _Function)):
                made = _python_function(outline.path, f"{name}.{method.name}", method)
                made.slots = made.slots[1:]
                made.text += f"\n{name}"
                outline.add(made)
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
            earlier = outline.definitions.get(name)
            made = Definition(outline.path, name, "value", text, made_by=_python_callee(value))
            if earlier and name in made.made_by.split("."):  # graph = graph.compile()
                made.text += f"\n{earlier.text}"
                made.made_by = f"{earlier.made_by}.{made.made_by.partition('.')[2]}"
            outline.add(made)
        case _:
            outline.extend(text)


def _note_import_or_route(outline: FileOutline, node: ast.AST) -> None:
    """Record an import, route or mount. These count at any depth, as inside a `create_app`."""
    match node:
        case ast.Import(names):
            for each in names:
                bound = each.asname or each.name.rpartition(".")[2]
                outline.imports[bound] = ImportedName(each.name.replace(".", "/"), None)
        case ast.ImportFrom(module, names, level):
            source = ("./" + "../" * (level - 1)) * bool(level) + (module or "").replace(".", "/")
            outline.stars += [source for each in names if each.name == "*"]
            outline.imports |= {n.asname or n.name: ImportedName(source, n.name) for n in names}
        case ast.Call(ast.Attribute(owner, "include_router" | "register_blueprint"), [router, *_]):
            prefixes = [k.value for k in node.keywords if k.arg in ("prefix", "url_prefix")]
            prefix = ast.unparse(prefixes[0]) if prefixes else ""
            outline.mounts.append(Mount(ast.unparse(owner), ast.unparse(router), prefix))
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            for decorator in node.decorator_list:
                if posted := _posted_to(decorator):
                    route = _python_function(outline.path, f"{node.name}:{node.lineno}", node)
                    route.shape, (route.owner, route.route) = "route", posted
                    outline.add(route)


def _posted_to(decorator: ast.expr) -> tuple[str, str] | None:
    """Return the app's name and the path, if a decorator declares a POST route."""
    match decorator:
        case ast.Call(ast.Attribute(ast.Name(owner), method), [ast.Constant(str(path)), *_]):
            is_post = method.endswith("route") and "'POST'" in ast.unparse(decorator).upper()
            return (owner, path) if method == "post" or is_post else None
    return None


def _python_function(path: str, name: str, node: _Function) -> Definition:
    given = node.args
    ordered = [*given.posonlyargs, *given.args]
    defaults = [*[None] * (len(ordered) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    slots = tuple(
        Slot(each.arg, ast.unparse(each.annotation) if each.annotation else "", default is None)
        for each, default in zip([*ordered, *given.kwonlyargs], defaults, strict=True)
    )
    decorators = " ".join(map(ast.unparse, node.decorator_list))
    made = Definition(path, name, "function", ast.unparse(node), slots, decorators=decorators)
    made.made_by, made.is_public = _result_callee(node), not node.name.startswith("_")
    return made


def _result_callee(function: _Function) -> str:
    """Return what is called to make the value that a function returns."""
    nodes = [*ast.walk(function)]
    assigned = {ast.unparse(n.targets[0]): n.value for n in nodes if isinstance(n, ast.Assign)}
    for node in nodes:  # the outermost first
        if isinstance(node, ast.Return) and node.value:
            return _python_callee(assigned.get(ast.unparse(node.value), node.value))
    return ""


def _python_callee(value: ast.expr | None) -> str:
    """Return `a.b.c` for `a.b(...).c[T](...)`, and `|` for a chain."""
    match value:
        case ast.Call(inner) | ast.Subscript(inner) | ast.Await(inner):
            return _python_callee(inner)
        case ast.Attribute(inner, name):
            return f"{_python_callee(inner)}.{name}"
        case ast.Name(name):
            return name
        case ast.BinOp(_, ast.BitOr()):
            return "|"
    return ""


def _class_fields(node: ast.ClassDef) -> Iterator[Slot]:
    for each in node.body:
        match each:
            case ast.AnnAssign(ast.Name(name), annotation, ast.Call(_, given, keywords)):
                named = any("default" in (keyword.arg or "") for keyword in keywords)
                placed = bool(given) and ast.unparse(given[0]) != "..."
                yield Slot(name, ast.unparse(annotation), not (named or placed))
            case ast.AnnAssign(ast.Name(name), annotation, default):
                yield Slot(name, ast.unparse(annotation), default is None)


# JavaScript and TypeScript


_FUNCTION = re.compile(r"(generator_)?function(_declaration|_expression)?$|arrow_function")
_FROM = re.compile(
    r"""\b(?:import|export)\s+(?!type\b)([\w$\s,*]*(?:\{[^{}]*\})?)\s*from\s*["']([^"']+)"""
    r"""|\b(?:const|let|var)\s+([\w$]+|\{[^{}]*\})\s*=\s*(?:require|await import)\(["']([^"']+)"""
)
# Methods such as `extend` and `pick` change the fields, so a schema that uses them is not read.
_ZOD_OBJECT = re.compile(r"z\.(strictO|looseO|o)bject(\.(strict|passthrough|\w*[rR]efine))*")
_EXPORTS = re.compile(r"(module\.)?exports\b|export\s*\{")
_PAGES_ROUTE = re.compile(r"(?:^|/)pages(/api/.+?)(?:/index)?\.\w+$")
_APP_ROUTE = re.compile(r"(?:^|/)app(/(?:.+/)?)route\.\w+$")


def read_node(path: str, text: str) -> FileOutline:
    """Return the outline of a JavaScript or TypeScript file."""
    outline = FileOutline(path, text)
    for found in _FROM.finditer(text):
        _note_import(outline, found[1] or found[3] or "", found[2] or found[4])
    root = parser(not path.endswith("ts")).parse(text.encode()).root_node
    # A list of exports may stand above the functions that it names.
    for statement in sorted(root.named_children, key=lambda n: bool(_EXPORTS.match(_text(n)))):
        _define_in_node(outline, statement, is_public=False)
    for call in _calls(root):
        _note_route(outline, call)
    _note_file_route(outline)
    return outline


def _note_import(outline: FileOutline, names: str, source: str) -> None:
    plain, _, listed = names.partition("{")
    if plain.strip() == "*":
        outline.stars.append(source)
    elif bound := re.findall(r"[\w$]+", plain):
        outline.imports[bound[-1]] = ImportedName(source, None)
    for name, alias in re.findall(r"(?:type\s+)?([\w$]+)(?:\s*(?:\bas\b|:)\s*([\w$]+))?", listed):
        outline.imports[alias or name] = ImportedName(source, name)


def _define_in_node(outline: FileOutline, node: Node, *, is_public: bool) -> None:
    text = _text(node)
    if node.type == "export_statement":
        inner = node.child_by_field_name("declaration") or node.child_by_field_name("value")
        if inner and re.match(r"export\s+default\b", text):
            _bind(outline, "default", inner, is_public=True)
        elif inner:
            _define_in_node(outline, inner, is_public=True)
        else:
            _mark_exported(outline, text)
    elif node.type in ("lexical_declaration", "variable_declaration"):
        for each in node.named_children:
            name, value = _field_text(each, "name"), each.child_by_field_name("value")
            if value and name not in outline.imports:
                _bind(outline, name, value, is_public=is_public)
    elif name := _field_text(node, "name"):
        _bind(outline, name, node, is_public=is_public)
    elif exported := re.match(r"(?:module\.)?exports(?:\.([\w$]+))?\s*=", text):
        value = node.named_children[0].child_by_field_name("right")
        if value and value.type == "object":
            _mark_exported(outline, text)
        elif value and exported[1] != _text(value):
            _bind(outline, exported[1] or "default", value, is_public=True)
        else:
            _mark_exported(outline, text)
    else:
        outline.extend(text)


def _mark_exported(outline: FileOutline, text: str) -> None:
    """Make public each definition that an export statement names."""
    for name in outline.definitions.keys() & re.findall(r"[\w$]+", text):
        outline.definitions[name].is_public = True


def _bind(outline: FileOutline, name: str, value: Node, *, is_public: bool) -> None:
    """Record the definition of `name` as a function, class or value."""
    made = Definition(outline.path, name, "value", _text(value), is_public=is_public)
    if _FUNCTION.match(value.type):
        made.shape, made.slots = "function", tuple(_parameters(value))
        body = value.child_by_field_name("body")
        returns = [n for n in (body.named_children if body else ()) if n.type == "return_statement"]
        result = next(iter(returns[0].named_children), None) if returns else body
        made.made_by = _node_callee(result)
        if local := re.search(
            rf"\b{re.escape(made.made_by)} = (?:await |new )*([\w$.]+)", made.text
        ):
            made.made_by = local[1] if made.made_by else ""
    elif "class" in value.type:
        made.shape = "class"
    else:
        made.made_by = _node_callee(value)
        made.slots = tuple(_zod_fields(value))
    outline.add(made)


def _zod_fields(value: Node) -> Iterator[Slot]:
    """Yield the fields of a `z.object({...})`, and nothing for any other value."""
    if not _ZOD_OBJECT.fullmatch(_node_callee(value)):
        return
    call = next((each for each in _calls(value) if _node_callee(each).count(".") == 1), value)
    arguments = call.child_by_field_name("arguments")
    for table in arguments.named_children[:1] if arguments else ():
        for pair in (each for each in table.named_children if each.type == "pair"):
            methods = _node_callee(pair.child_by_field_name("value")).split(".")
            is_required = {"optional", "nullish", "default"}.isdisjoint(methods)
            yield Slot(
                _field_text(pair, "key").strip("\"'"), _field_text(pair, "value"), is_required
            )


def _parameters(function: Node) -> Iterator[Slot]:
    if bare := _field_text(function, "parameter"):
        yield Slot(bare)
    listed = function.child_by_field_name("parameters")
    for each in listed.named_children if listed else ():
        if pattern := _field_text(each, "pattern"):
            is_required = each.type == "required_parameter" and not _field_text(each, "value")
            yield Slot(pattern, _field_text(each, "type").lstrip(": "), is_required)


def _node_callee(value: Node | None) -> str:
    """Return `a.b.c` for `new a.b(...).c(...)`."""
    if value is None or value.type == "identifier":
        return _text(value)
    if value.type == "member_expression":
        return (
            f"{_node_callee(value.child_by_field_name('object'))}.{_field_text(value, 'property')}"
        )
    is_wrapper = value.type.endswith("_expression") and value.named_children
    return _node_callee(value.named_children[0]) if is_wrapper else ""


def _calls(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        waiting += reversed(node.named_children)
        if node.type == "call_expression":
            yield node


def _note_route(outline: FileOutline, call: Node) -> None:
    """Record a call that declares a route or mounts a router in Express, Hono or Fastify."""
    owner, _, chain = _node_callee(call).partition(".")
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
    """Record a Next.js route. Its path is the file's, less groups such as `(chat)`."""
    for pattern, name in ((_APP_ROUTE, "POST"), (_PAGES_ROUTE, "default")):
        if (found := pattern.search(outline.path)) and (handler := outline.definitions.get(name)):
            handler.shape, handler.slots = "route", ()
            handler.route = re.sub(r"/\([^/]*\)", "", found[1]).rstrip("/") or "/"


def _field_text(node: Node, field: str) -> str:
    return _text(node.child_by_field_name(field))


def _text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""
