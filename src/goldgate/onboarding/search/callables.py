"""Candidates for the `python` and `node` settings: agent objects, and functions of a question."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from goldgate.agents.kinds import NodeAgent, PythonAgent
from goldgate.config.settings import SETTINGS_FILE, Agent
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search import packages
from goldgate.onboarding.search.code import Code, is_python
from goldgate.onboarding.search.outline import Definition, Slot

QUESTION = re.compile(
    r"(user|human|customer|new|latest|last)?_?"
    r"(message|msg|question|query|prompt|input|text|content|utterance|request|task|q)(_?text)?",
    re.IGNORECASE,
)
_SUPPLIED = ("messages", "session", "context", "tool_results")  # by the worker, to any function
# Decorators that make a function a tool, a route or the like, and so not the agent.
_OTHER_PURPOSE = re.compile(r"tool|\.(post|get|route|on_\w+|websocket)|command|guardrail|prop")
# By the library that a file imports: the calls that make an agent object.
_AGENT_CONSTRUCTORS = {
    r"(pydantic_ai|agents|@openai/agents)\b": r"\bAgent(\.create)?$",
    r"ai$": r"(ToolLoop|Experimental_|\b)Agent$",
    r"@?(lang(chain|graph)|deepagents)": r"\.compile\b|^\|$|\bAgentExecutor|WithMessageHistory$"
    r"|\bcreate_?([rR]eact_?|[dD]eep_?|sql_)?[aA]gent\b",
}


class Caveat(NamedTuple):
    """Something that the user must check or add, until the agent has one of these `settings`."""

    sentence: str
    settings: tuple[str, ...] = ()


class Candidate(NamedTuple):
    """Something that may be the agent, with the settings that would run it."""

    agent: Agent
    what: str  # such as "a route: POST /chat in app.py"
    caveats: tuple[Caveat, ...] = ()
    entry: Definition | None = None  # where in the source it starts
    will_fail: bool = False  # until the user has finished its settings
    is_clear: bool = True  # False if the source leaves it in doubt that this is the agent

    @property
    def path(self) -> str:
        """A file of the agent's project, from which to find its manifest."""
        return self.entry.path if self.entry else SETTINGS_FILE


def in_langgraph_json(files: ProjectFiles, code: Code) -> Iterator[Candidate]:
    """Yield the graphs that a `langgraph.json` declares."""
    for config in files.matching(r"(^|/)langgraph\.json$"):
        graphs = files.table(config).get("graphs")
        for graph in graphs.values() if isinstance(graphs, dict) else ():
            target = graph.get("path") if isinstance(graph, dict) else graph
            file, _, name = str(target).partition(":")
            path = posixpath.normpath(posixpath.join(posixpath.dirname(config), file))
            module = code.outlines.get(path) or code.module(config + ".py", file.replace(".", "/"))
            if module or files.has(path):
                path, name = module.path if module else path, name or "default"
                entry = code.find(path, name) if module else None
                what = f"a LangGraph graph: {name} in {path}, from {config}"
                yield Candidate(_agent(files, code, path, name), what, entry=entry)


def callables(files: ProjectFiles, code: Code) -> Iterator[Candidate]:
    """Yield each public agent object, factory of one, and function that takes a question."""
    for each in code.definitions():
        if not each.is_public or _OTHER_PURPOSE.search(each.decorators):
            continue
        if not (name := _callable_name(code, each) if "." in each.name else each.name):
            continue
        if is_agent_object(code, each):
            if any(slot.is_required for slot in each.slots):
                continue
            what = f"an agent object: {name}{'()' * (each.shape == 'function')}"
        elif each.shape == "function" and _takes_a_question(each):
            what = f"a {'Python' if is_python(each.path) else 'Node'} agent: {name}()"
        else:
            continue
        yield Candidate(_agent(files, code, each.path, name), f"{what} in {each.path}", entry=each)


def is_agent_object(code: Code, made: Definition, depth: int = 0) -> bool:
    """Return whether a definition is a framework's agent, or a function that returns one."""
    sources = {each.source for each in code.outlines[made.path].imports.values()}
    for library, maker in _AGENT_CONSTRUCTORS.items():
        if re.search(maker, made.made_by) and any(re.match(library, each) for each in sources):
            return True
    if made.made_by.endswith(".compile") and any("Graph" in each.text for each in code.uses(made)):
        return True  # a graph, whose builder comes from another file
    chain = re.sub(r"\.with_?[cC]onfig$", "", made.made_by)
    source = code.find(made.path, chain) if depth < 5 else None
    is_whole = source is not None and source.name == chain.rpartition(".")[2]
    return bool(source and is_whole and is_agent_object(code, source, depth + 1))


def python_module(files: ProjectFiles, code: Code, path: str) -> tuple[str, str]:
    """Return the folder from which the project imports a file, and the module's name there."""
    project = packages.python_folder(files, path)
    source = posixpath.join(project, "src")
    top = source if path.startswith(f"{source}/") else project
    # An absolute import of one of the project's own modules shows where the import path starts.
    imports = code.outlines[path].imports.values() if path in code.outlines else ()
    for each in (each for each in imports if not each.source.startswith(".")):
        module = code.module(path, each.source)
        ending = rf"(^|/){re.escape(each.source)}(/__init__)?\.py$"
        found = module and re.search(ending, module.path)
        if module and found and path.startswith(module.path[: found.end(1)]):
            is_package = files.has(module.path[: found.end(1)] + "__init__.py")
            if found.start() and is_package and each.name and not code.find(module.path, each.name):
                continue  # a library of the same name as one of the project's modules
            top = module.path[: found.start()]
            break
    inner = path.removeprefix(f"{top}/") if top else path
    return top, inner.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _agent(files: ProjectFiles, code: Code, path: str, name: str) -> Agent:
    if not is_python(path):
        return NodeAgent(node=f"{path}:{name}", setup=packages.node_setup(files, path))
    top, module = python_module(files, code, path)
    target = module if all(map(str.isidentifier, module.split("."))) else path
    env = {} if top in ("", "src") else {"PYTHONPATH": top}
    return PythonAgent(python=f"{target}:{name}", setup=packages.python_setup(files, path), env=env)


def _callable_name(code: Code, method: Definition) -> str | None:
    """Return `bot.send` or `Bot.send` for a method; None if there is no instance to be had."""
    # The worker can make the instance itself, if the class needs no arguments.
    owner, _, name = method.name.partition(".")
    values = code.outlines[method.path].definitions.values()
    instance = next((v for v in values if v.shape == "value" and v.made_by == owner), None)
    if instance:
        return f"{instance.name}.{name}"
    makes = code.outlines[method.path].definitions.get(f"{owner}.__init__")
    is_plain = not any(slot.is_required for slot in (makes.slots if makes else ()))
    return method.name if is_plain and method.slots and not method.decorators else None


def _takes_a_question(function: Definition) -> bool:
    if not function.slots:
        return False
    first, *others = function.slots
    needs_more = any(slot.is_required and slot.name not in _SUPPLIED for slot in others)
    return _is_question(first) and not needs_more


def _is_question(slot: Slot) -> bool:
    if slot.name.startswith("{"):
        return bool(re.search(r"\b(messages|prompt|input)\b", slot.name))
    is_text = not slot.type or bool(re.search(r"\b(str|string|[aA]ny)\b", slot.type))
    return slot.name == "messages" or (is_text and bool(QUESTION.fullmatch(slot.name)))
