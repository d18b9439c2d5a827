"""Which of the things that may be the agent is likeliest to be the one that ships."""

import json
import re

from goldgate.agents.kinds.prompt_agent import PromptAgent
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search.callables import callables, in_langgraph_json, is_agent_object
from goldgate.onboarding.search.candidate import Candidate
from goldgate.onboarding.search.code import Code
from goldgate.onboarding.search.file_outline import Definition
from goldgate.onboarding.search.web_routes import bare_servers, web_routes
from goldgate.suite.case_record import read_case

DEFAULT_MODEL = "claude-sonnet-5-6"

# Likeliest first. The vague names count only in a file that is about an agent.
_PLAIN_NAMES = ("answer", "run_agent", "ask_agent", "agent", "respond", "reply", "chat", "ask")
_VAGUE_NAMES = ("handle", "run", "invoke", "generate", "query", "process", "main")
_LEADS = re.compile(r"triage|main|root|orchestr|supervis|coordinat|router|^(agent|graph|app)$")
_ASIDES = re.compile(
    r"title|summar|guardrail|classif|embed|judge|eval|moderat|suggest|upload|ingest"
)
_MODEL_LIBRARY = re.compile(
    r"@?(anthropic|openai|agents/|ai/|ai-sdk|lang(chain|graph)|litellm|pydantic_ai|deepagents"
    r"|claude_agent_sdk|llama_?index|google/(gen|adk)|crewai|dspy|ollama|mistralai|groq|mastra)"
)
_ASKS_A_MODEL = re.compile(
    r"\.(messages|completions|responses)\.\w+\(|generate_?[cC]ontent|(generate|stream)(Text|Object)"
    r"|\.(a?invoke|a?stream|run|iter|generate|chat|send_?[mM]essage|kickoff)\w*\("
    r"|\b(run|query|a?completion|\w+StreamResponse|dispatch_request)\("
)
_HAS_TOOLS = re.compile(r"\btools(ets)?\b|\.tool\w*\(|bind_?[tT]ools|handoffs|ToolNode")


def find_agents(files: ProjectFiles, code: Code) -> list[Candidate]:
    """The likeliest first."""
    declared = [*in_langgraph_json(files, code)]
    known = {each.entry for each in declared}
    others = [*web_routes(files, code), *callables(files, code)]
    found = declared + _ranked(code, [each for each in others if each.entry not in known])
    if found and found[0].entry:  # its tools and steps are no rivals
        parts = code.reach(found[0].entry)[1:]
        found = [
            f
            for f in found
            if not f.entry or f.entry not in parts or is_agent_object(code, f.entry)
        ]
    return found or [*bare_servers(files, code)] or _prompt_file(files)


def model_callers(code: Code) -> list[str]:
    """Where a model is asked, for when none of those places can be called as it stands."""
    functions = (each for each in code.definitions() if each.shape == "function")
    return [
        f"{each.name}() in {each.path}"
        for each in functions
        if _ASKS_A_MODEL.search(each.text) and _asks_a_model(code, {*code.reach(each)})
    ]


def tools_of(code: Code, entry: Definition) -> list[str]:
    """The names of the tools that are declared as such."""
    names = []
    for each in code.reach(entry):
        if re.search(r"tool", each.decorators):
            renamed = re.search(r"""(?:name\w*=|tool\()'([\w-]+)'""", each.decorators)
            names.append(renamed[1] if renamed else each.name)
        names += re.findall(r"([\w$]+): tool\(", each.text)
    return [*dict.fromkeys(names)]


def _ranked(code: Code, candidates: list[Candidate]) -> list[Candidate]:
    reach = {each.entry: {*code.reach(each.entry)} for each in candidates if each.entry}
    asks = {entry for entry, used in reach.items() if _asks_a_model(code, used)}
    working = {each.entry for each in candidates if each.entry in asks and not each.will_fail}
    ranked = []
    for order, each in enumerate(candidates):
        entry = each.entry
        assert entry
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", entry.route or entry.name).lower()
        likeness = _likeness(entry, name.rpartition(".")[2], code)
        if entry not in asks and likeness is None:
            continue
        used = reach[entry]
        rank = (
            entry not in asks,
            bool(_ASIDES.search(name)),
            not any(_HAS_TOOLS.search(part.text) for part in used),
            each.will_fail or (entry in asks and not _gives_a_result(entry)),
            # What wraps an agent ships, with the prompt and dependencies that it adds.
            any(used < reach[other] and _gives_a_result(other) for other in working if other),
            entry.shape != "route",
            likeness is None and not _LEADS.search(name),
            -len(used) * (entry in asks),
            likeness or 0,
        )
        ranked.append((rank, order, each))
    return [each for *_, each in sorted(ranked)]


def _asks_a_model(code: Code, used: set[Definition]) -> bool:
    libraries = (name for each in used for name in code.libraries(each))
    return any(map(_MODEL_LIBRARY.match, libraries)) and any(
        _ASKS_A_MODEL.search(each.text) or is_agent_object(code, each) for each in used
    )


def _gives_a_result(entry: Definition) -> bool:
    """Unlike a function that prints the answer, or sends it somewhere."""
    return entry.shape != "function" or bool(re.search(r"\b(return|yield) |=> *[^ {]", entry.text))


def _likeness(entry: Definition, name: str, code: Code) -> int | None:
    """Lower for a name that is more like an agent's: `answer`, then `answer_it`, then `run`."""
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


def find_cases(files: ProjectFiles) -> str | None:
    for path in files.matching(r"\.jsonl$"):
        if path.rpartition("/")[2] == "golden.jsonl" or _starts_with_a_case(files.text(path)):
            return path
    return None


def tool_names(files: ProjectFiles, path: str) -> list[str]:
    """The tools in a JSON file of tool schemas; none for any other file."""
    tools = files.json(path)
    listed = tools.get("tools") if isinstance(tools, dict) else tools
    return [
        str(tool["name"])
        for tool in (listed if isinstance(listed, list) else [])
        if isinstance(tool, dict) and {"name", "input_schema"} <= tool.keys()
    ]


def _prompt_file(files: ProjectFiles) -> list[Candidate]:
    prompts = files.matching(r"(^|/)(system|[^/]*prompt[^/]*|prompts?/(?!readme)[^/]+)\.(md|txt)$")
    if not prompts:
        return []
    prompt = min(prompts, key=lambda path: "system" not in path.lower())
    tools = next((path for path in files.matching(r"\.json$") if tool_names(files, path)), None)
    found = Candidate(
        PromptAgent(prompt=prompt, model=DEFAULT_MODEL, tools=tools),
        f"a prompt: {prompt}" + (f", with the tools in {tools}" if tools else ""),
        (f"If you ship another model than {DEFAULT_MODEL}, name it in the settings.",),
    )
    return [found]


def _starts_with_a_case(text: str) -> bool:
    try:
        record = json.loads(text.lstrip().partition("\n")[0])
        return isinstance(record, dict) and bool(read_case(record))
    except ValueError:
        return False
