"""The outline of a Python file."""

import ast
import warnings
from collections.abc import Iterator

from goldgate.onboarding.search.file_outline import (
    Definition,
    FileOutline,
    ImportedName,
    Mount,
    Slot,
)

Function = ast.FunctionDef | ast.AsyncFunctionDef


def read_python(path: str, text: str) -> FileOutline:
    outline = FileOutline(path, text)
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text)
        for statement in _top_level(module.body):
            _define(outline, statement)
        for node in ast.walk(module):
            _note(outline, node)
    except (SyntaxError, ValueError, RecursionError):
        return FileOutline(path, text)
    return outline


def _top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if not isinstance(statement, ast.Try | ast.With | ast.If):
            yield statement
        elif not ast.unparse(statement).startswith("if __name__"):
            yield from _top_level(statement.body)


def _define(outline: FileOutline, node: ast.stmt) -> None:
    text = ast.unparse(node)
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            outline.add(_function(outline.path, node.name, node))
            for decorator in node.decorator_list:  # `@agent.tool` makes it a part of the agent
                outline.extend(f"{ast.unparse(decorator)}({node.name})")
        case ast.ClassDef(name):
            outline.add(Definition(outline.path, name, "class", text, tuple(_fields(node))))
            for method in (each for each in node.body if isinstance(each, Function)):
                made = _function(outline.path, f"{name}.{method.name}", method)
                made.slots = made.slots[1:]
                made.text += f"\n{name}"
                outline.add(made)
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
            earlier = outline.definitions.get(name)
            made = Definition(outline.path, name, "value", text, made_by=_maker(value))
            if earlier and name in made.made_by.split("."):  # graph = graph.compile()
                made.text += f"\n{earlier.text}"
                made.made_by = f"{earlier.made_by}.{made.made_by.partition('.')[2]}"
            outline.add(made)
        case _:
            outline.extend(text)


def _note(outline: FileOutline, node: ast.AST) -> None:
    """Imports, routes and mounts count wherever they stand, as in a `create_app`."""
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
                    route = _function(outline.path, f"{node.name}:{node.lineno}", node)
                    route.shape, (route.owner, route.route) = "route", posted
                    outline.add(route)


def _posted_to(decorator: ast.expr) -> tuple[str, str] | None:
    match decorator:
        case ast.Call(ast.Attribute(ast.Name(owner), method), [ast.Constant(str(path)), *_]):
            is_post = method.endswith("route") and "'POST'" in ast.unparse(decorator).upper()
            return (owner, path) if method == "post" or is_post else None
    return None


def _function(path: str, name: str, node: Function) -> Definition:
    given = node.args
    ordered = [*given.posonlyargs, *given.args]
    defaults = [*[None] * (len(ordered) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    slots = tuple(
        Slot(each.arg, ast.unparse(each.annotation) if each.annotation else "", default is None)
        for each, default in zip([*ordered, *given.kwonlyargs], defaults, strict=True)
    )
    decorators = " ".join(map(ast.unparse, node.decorator_list))
    made = Definition(path, name, "function", ast.unparse(node), slots, decorators=decorators)
    made.made_by, made.is_public = _result_maker(node), not node.name.startswith("_")
    return made


def _result_maker(function: Function) -> str:
    nodes = [*ast.walk(function)]
    assigned = {ast.unparse(n.targets[0]): n.value for n in nodes if isinstance(n, ast.Assign)}
    for node in nodes:  # the outermost first
        if isinstance(node, ast.Return) and node.value:
            return _maker(assigned.get(ast.unparse(node.value), node.value))
    return ""


def _maker(value: ast.expr | None) -> str:
    """`a.b.c` for `a.b(...).c[T](...)`, and `|` for a chain."""
    match value:
        case ast.Call(inner) | ast.Subscript(inner) | ast.Await(inner):
            return _maker(inner)
        case ast.Attribute(inner, name):
            return f"{_maker(inner)}.{name}"
        case ast.Name(name):
            return name
        case ast.BinOp(_, ast.BitOr()):
            return "|"
    return ""


def _fields(node: ast.ClassDef) -> Iterator[Slot]:
    for each in node.body:
        match each:
            case ast.AnnAssign(ast.Name(name), annotation, ast.Call(_, given, keywords)):
                named = any("default" in (keyword.arg or "") for keyword in keywords)
                placed = bool(given) and ast.unparse(given[0]) != "..."
                yield Slot(name, ast.unparse(annotation), not (named or placed))
            case ast.AnnAssign(ast.Name(name), annotation, default):
                yield Slot(name, ast.unparse(annotation), default is None)
