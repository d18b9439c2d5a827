"""Finding the code of a function that the settings or a case name."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator

from goldgate.changes.detectors import python
from goldgate.changes.detectors.syntax import Node, Role, UnparsableError
from goldgate.changes.references import closure, module_files
from goldgate.config.fields import language_of
from goldgate.git.tree import Tree


def defining_files(tree: Tree, module: str) -> list[str]:
    """Return the files of a module: a script, or a Python module and its packages.

    `module` is the part of a target before the colon, such as `app.agent` or `src/agent.ts`.
    """
    if language_of(f"{module}:") == "python":
        return module_files(tree, module)
    return [module] if tree.resolve(module) else []


def definition(tree: Tree, target: str) -> tuple[str, Node] | None:
    """Return the file and the syntax node that define a target such as `app.agent:answer`.

    None if the module only imports that name, or cannot be parsed.
    """
    module, _, dotted = target.partition(":")
    name = dotted.rpartition(".")[2]
    for path in reversed(defining_files(tree, module)):
        with contextlib.suppress(UnparsableError):
            nodes = _parsed(target, tree.read(path) or b"").walk()
            named = [n for n in nodes if n.name == name and n.role in (Role.FUNCTION, Role.BINDING)]
            # A keyword argument may have the same name, so a function counts first.
            for node in sorted(named, key=lambda node: node.role is not Role.FUNCTION):
                return path, node
    return None


def definitions_used_by(tree: Tree, target: str) -> dict[str, list[tuple[str, Node]]]:
    """Return by name a target's definition, and those in its file that it uses, even indirectly.

    Each name has the file and the syntax node of every statement that defines it.
    """
    if not (found := definition(tree, target)):
        return {}
    path, own = found
    defined = defaultdict(list)
    for node in _outermost_definitions(_parsed(target, tree.read(path) or b"")):
        defined[node.name].append(node)
    defined.setdefault(own.name, [own])  # a method is not outermost

    def used_by(name: str) -> set[str]:
        parts = (part for node in defined[name] for part in node.walk())
        return {part.name for part in parts if part.role is Role.NAME} & defined.keys()

    return {name: [(path, n) for n in defined[name]] for name in closure([own.name], used_by)}


def _outermost_definitions(node: Node) -> Iterator[Node]:
    if node.name and node.role in (Role.FUNCTION, Role.CLASS, Role.BINDING):
        yield node
    else:
        for child in node.children:
            yield from _outermost_definitions(child)


def _parsed(target: str, data: bytes) -> Node:
    if language_of(target) == "python":
        return python.parse(data)
    from goldgate.changes.detectors import javascript

    return javascript.parse(data, jsx=target.partition(":")[0].endswith("x"))
