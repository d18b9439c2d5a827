"""Telling whether the code of a `before` or `after` function has changed.

That code is the function, the definitions in its module that it uses, and the files that the module
imports. What the agent uses too is left out: a hook often imports the agent's code, or lies beside
it, and a change to the agent needs no acceptance.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from goldgate.changes.detectors.paths import is_doc_or_test
from goldgate.changes.references import closure, imported_by
from goldgate.changes.tree_index import normalised_digest
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.records.digest import digest
from goldgate.suite.definitions import defining_files, definitions_used_by

_EVALS_FOLDER = re.compile(r"(^|/)evals?/")


class Code(NamedTuple):
    """A piece of a hook's code: one definition or, with no `line`, a whole file."""

    path: str
    line: int | None
    content: str  # a digest that layout and comments do not affect


def changed_code(hook: str, agent: Agent, base: Tree, head: Tree) -> Code | None:
    """Return where a hook's code first differs in head, or None if it does not.

    The `content` stands for all the differences. The `path` is empty if code was only removed.
    """
    was, now = (_code_of(tree, hook, agent) for tree in (base, head))
    old, new = ([piece.content for piece in side] for side in (was, now))
    if old == new:
        return None
    first = next((piece for piece in now if piece.content not in old), Code("", None, ""))
    return first._replace(content=digest(old, new))


def _code_of(tree: Tree, hook: str, agent: Agent) -> list[Code]:
    """Return the hook's own definitions, by name, and then its own imported files, by path."""
    module = hook.partition(":")[0]
    used = definitions_used_by(tree, hook)
    is_beside_agent = agent.module == module
    shared = definitions_used_by(tree, agent.function or "") if is_beside_agent else {}
    definitions = [
        Code(path, node.line, digest([(each.token, len(each.children)) for each in node.walk()]))
        for name in sorted(used.keys() - shared.keys())
        for path, node in used[name]
    ]

    is_agents = _agent_files(tree, agent)

    def own_imports(path: str) -> list[str]:
        return [each for each in imported_by(tree, path) if not is_agents(each)]

    start = defining_files(tree, module)[-1:]
    imported = sorted(closure(start, own_imports).difference(start))
    return [*definitions, *(Code(path, None, normalised_digest(tree, [path])) for path in imported)]


def _agent_files(tree: Tree, agent: Agent) -> Callable[[str], bool]:
    """Return a function that says whether a source file may be the agent's."""
    if agent.program or agent.address:  # nothing says where its code starts
        return lambda path: not (is_doc_or_test(path) or _EVALS_FOLDER.search(path))
    start = defining_files(tree, agent.module) if agent.module else []
    return closure(start, partial(imported_by, tree)).__contains__
