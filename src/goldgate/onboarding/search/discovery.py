"""Find a repository's agent among the candidates, and its tools and cases."""

import json
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from goldgate.agents.kinds import PromptAgent
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search.callables import (
    Candidate,
    callables,
    in_langgraph_json,
    is_agent_object,
)
from goldgate.onboarding.search.code import Code
from goldgate.onboarding.search.outline import Definition
from goldgate.onboarding.search.web_routes import bare_servers, web_routes
from goldgate.suite.case_record import read_case

DEFAULT_MODEL = "claude-sonnet-5-6"


def find_agents(files: ProjectFiles, code: Code) -> list[Candidate]:
    """Return the candidates, likeliest first. Its `is_clear` says whether to take it unasked."""
    declared = [*in_langgraph_json(files, code)]
    known = {each.entry for each in declared}
    others = [*web_routes(files, code), *callables(files, code)]
    found = declared + _ranked(code, [each for each in others if each.entry not in known])
    if found and found[0].entry:  # its own tools and steps are no alternatives to it
        parts = code.reach(found[0].entry)[1:]
        found = [
            f
            for f in found
            if not f.entry or f.entry not in parts or is_agent_object(code, f.entry)
        ]
    found = found or [*bare_servers(files, code)] or _prompt_file(files)
    if found and not declared and _is_not_the_real_agent(code, found[0]):
        found[0] = found[0]._replace(is_clear=False)
    return found


def tools_of(code: Code, entry: Definition) -> list[str]:
    """Return the names of the tools that an agent's code declares."""
    names = []
    for each in code.reach(entry):
        if re.search(r"tool", each.decorators):
            renamed = re.search(r"""(?:name\w*=|tool\()'([\w-]+)'""", each.decorators)
            names.append(renamed[1] if renamed else each.name)
        elif each.made_by == "tool" and "ai/tool" in code.libraries(each):
            names.append(each.name)
        names += re.findall(r"([\w$]+): tool\(", each.text)
    return [*dict.fromkeys(names)]


def tool_names(files: ProjectFiles, path: str) -> list[str]:
    """Return the names in a JSON file of tool schemas; none for any other file."""
    tools = files.json(path)
    listed = tools.get("tools") if isinstance(tools, dict) else tools
    return [
        str(tool["name"])
        for tool in (listed if isinstance(listed, list) else [])
        if isinstance(tool, dict) and {"name", "input_schema"} <= tool.keys()
    ]


def find_cases(files: ProjectFiles) -> str | None:
    """Return the path of a JSONL file that already holds cases, if there is one."""
    for path in files.matching(r"\.jsonl$"):
        if path.rpartition("/")[2] == "golden.jsonl" or _starts_with_a_case(files.text(path)):
            return path
    return None


def _is_not_the_real_agent(code: Code, best: Candidate) -> bool:
    """Return whether the real agent seems to be something else, which goldgate cannot call."""
    if not (best.entry and _asks_a_model(code, code.reach(best.entry))):
        return has_model_code(code)
    # It may be only a tool of an agent from a framework that needs a recipe.
    objects = (each for each in code.definitions() if _frameworks_of(code, each))
    own = code.reach(best.entry)
    return any(best.entry in code.reach(each) for each in objects if each not in own)


def _prompt_file(files: ProjectFiles) -> list[Candidate]:
    """Return a candidate for the system prompt's file, if there is one."""
    prompts = files.matching(r"(^|/)(system|[^/]*prompt[^/]*|prompts?/(?!readme)[^/]+)\.(md|txt)$")
    if not prompts:
        return []
    prompt = min(prompts, key=lambda path: "system" not in path.lower())
    tools = next((path for path in files.matching(r"\.json$") if tool_names(files, path)), None)
    found = Candidate(
        PromptAgent(prompt=prompt, model=DEFAULT_MODEL, tools=tools),
        f"a prompt: {prompt}" + (f", with the tools in {tools}" if tools else ""),
    )
    return [found]


def _starts_with_a_case(text: str) -> bool:
    try:
        record = json.loads(text.lstrip().partition("\n")[0])
        return isinstance(record, dict) and bool(read_case(record))
    except ValueError:
        return False


# Which code calls a model, and through which framework


# Frameworks whose objects goldgate cannot run: each one's package, and its heading in the recipes.
RECIPES = {
    "google/adk/": "Google ADK",
    "strands/": "Strands",
    "crewai/": "CrewAI",
    "llama_index/": "LlamaIndex",
    "smolagents/": "smolagents",
    "dspy/": "DSPy",
}
_MODEL_LIBRARY = re.compile(
    r"@?(anthropic|openai|agents/|ai/|ai-sdk|lang(chain|graph)|litellm|pydantic_ai|deepagents"
    rf"|claude_agent_sdk|llamaindex|google/gen|ollama|mistralai|groq|mastra|{'|'.join(RECIPES)})"
)
_ASKS_A_MODEL = re.compile(
    r"\.(messages|completions|responses)\.\w+\(|generate_?[cC]ontent|(generate|stream)(Text|Object)"
    r"|\.(a?invoke|a?stream|run|iter|generate|chat|send_?[mM]essage)\w*\("
    r"|\b(run|query|a?completion|\w+StreamResponse|dispatch_request)\("
)


def frameworks(code: Code) -> list[str]:
    """Return the frameworks with a recipe that the project imports."""
    imports = (each for outline in code.outlines.values() for each in outline.imports.values())
    return _with_recipes({f"{source}/{name}" for source, name in imports})


def model_callers(code: Code) -> list[Definition]:
    """Return the functions that call a model, whether or not goldgate could call them."""
    functions = (each for each in code.definitions() if each.shape == "function")
    return [
        each
        for each in functions
        if _ASKS_A_MODEL.search(each.text) and _asks_a_model(code, code.reach(each))
    ]


def has_model_code(code: Code) -> bool:
    return bool(frameworks(code) or model_callers(code))


def _asks_a_model(code: Code, used: Collection[Definition]) -> bool:
    """Return whether these definitions, taken together, call a model."""
    if any(_frameworks_of(code, each) for each in used):
        return True  # each has its own way to run an agent, down to calling the object
    libraries = (name for each in used for name in code.libraries(each))
    return any(map(_MODEL_LIBRARY.match, libraries)) and any(
        _ASKS_A_MODEL.search(each.text) or is_agent_object(code, each) for each in used
    )


def _frameworks_of(code: Code, user: Definition) -> list[str]:
    """Return the frameworks with a recipe that a definition itself uses."""
    return _with_recipes(code.libraries(user))


def _with_recipes(libraries: set[str]) -> list[str]:
    return [
        heading
        for package, heading in RECIPES.items()
        if any(f"{name}/".startswith(package) for name in libraries)
    ]


# Which candidate is likeliest to be the one that ships


# Likeliest first. The vague names count only in a file that is about an agent.
_PLAIN_NAMES = ("answer", "run_agent", "ask_agent", "agent", "respond", "reply", "chat", "ask")
_VAGUE_NAMES = ("handle", "run", "invoke", "generate", "query", "process", "main")
_TOP_AGENT_NAMES = re.compile(
    r"triage|main|root|orchestr|supervis|coordinat|router|^(agent|graph|app)$"
)
_SIDE_TASKS = re.compile(
    r"title|summar|guardrail|classif|embed|judge|eval|moderat|suggest|upload|ingest"
)
_HAS_TOOLS = re.compile(r"\btools(ets)?\b|\.tool\w*\(|bind_?[tT]ools|handoffs|ToolNode")


class _Flaws(NamedTuple):
    """What speaks against a candidate, the weightiest first."""

    asks_no_model: bool
    is_side_task: bool  # such as writing a title
    has_no_tools: bool
    is_unusable: bool  # it needs settings from the user, or returns nothing
    is_wrapped: bool  # by another candidate, which ships with the prompt and tools that it adds
    is_no_route: bool
    has_no_agents_name: bool


class _Rated(NamedTuple):
    candidate: Candidate
    used: set[Definition]
    flaws: _Flaws
    tie_break: tuple[int, int]  # lower for more code, and then for a likelier name


def _ranked(code: Code, candidates: list[Candidate]) -> list[Candidate]:
    """Return the candidates that call a model or are named like an agent, likeliest first."""
    rated = sorted(_rated(code, candidates), key=lambda each: (each.flaws, each.tie_break))
    if not rated:
        return []
    best, *others = rated
    # Such as a webhook, which reaches a model, but takes no question and is not named for one.
    is_unlikely = best.flaws.is_unusable and best.flaws.has_no_agents_name
    is_clear = not is_unlikely and not any(_are_rivals(code, best, each) for each in others)
    return [best.candidate._replace(is_clear=is_clear), *(each.candidate for each in others)]


def _are_rivals(code: Code, one: _Rated, other: _Rated) -> bool:
    """Return whether two are equally likely, and not one agent's `/chat` and `/chat/stream`."""
    if one.flaws.asks_no_model:
        return (one.flaws, one.tie_break) == (other.flaws, other.tie_break)
    return one.flaws == other.flaws and not _asks_a_model(code, one.used & other.used)


def _rated(code: Code, candidates: list[Candidate]) -> Iterator[_Rated]:
    """Yield each candidate that calls a model or is named like an agent, with its flaws."""
    reach = {each.entry: _parts(code, each.entry) for each in candidates if each.entry}
    asks = {entry for entry, used in reach.items() if _asks_a_model(code, used)}
    working = {each.entry for each in candidates if each.entry in asks and not each.will_fail}
    wrappers = [reach[entry] for entry in working if entry and _gives_a_result(entry)]
    for each in candidates:
        entry = each.entry
        assert entry
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", entry.route or entry.name).lower()
        rank = _name_rank(entry, name.rpartition(".")[2], code)
        if entry not in asks and rank is None:
            continue
        used = reach[entry]
        flaws = _Flaws(
            asks_no_model=entry not in asks,
            is_side_task=bool(_SIDE_TASKS.search(name)),
            has_no_tools=not any(_HAS_TOOLS.search(part.text) for part in used),
            is_unusable=each.will_fail or (entry in asks and not _gives_a_result(entry)),
            is_wrapped=any(used < wrapper for wrapper in wrappers),
            is_no_route=entry.shape != "route",
            has_no_agents_name=rank is None and not _TOP_AGENT_NAMES.search(name),
        )
        yield _Rated(each, used, flaws, (-len(used) * (entry in asks), rank or 0))


def _parts(code: Code, entry: Definition) -> set[Definition]:
    """Return the definitions that an entry uses. A method counts as its class."""
    return {each for each in code.reach(entry) if "." not in each.name}


def _gives_a_result(entry: Definition) -> bool:
    """Return whether the entry returns its answer, and does not just print or send it."""
    return entry.shape != "function" or bool(re.search(r"\b(return|yield) |=> *[^ {]", entry.text))


def _name_rank(entry: Definition, name: str, code: Code) -> int | None:
    """Return a lower number for a more agent-like name: `answer`, `answer_it`, `run`; or None."""
    if entry.shape == "route":
        return 0 if re.search("agent|chat|answer|ask|message", name) else None
    imports = (f"{each.source}/" for each in code.outlines[entry.path].imports.values())
    is_about_one = "agent" in entry.path.lower() or any(map(_MODEL_LIBRARY.match, imports))
    names = _PLAIN_NAMES + _VAGUE_NAMES
    known = name if name in names else name.partition("_")[0]
    if known not in (names if is_about_one else _PLAIN_NAMES):
        return None
    flaws = 4 * (not is_about_one) + 2 * (known in _VAGUE_NAMES) + (known != name)
    return flaws * len(names) + names.index(known)
