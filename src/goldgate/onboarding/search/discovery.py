"""What a repository holds that may be the agent, and its tools and cases."""

import json
import re

from goldgate.agents.kinds import PromptAgent
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search.callables import callables, in_langgraph_json, is_agent_object
from goldgate.onboarding.search.candidate import Candidate
from goldgate.onboarding.search.code import Code
from goldgate.onboarding.search.file_outline import Definition
from goldgate.onboarding.search.model_use import asks_a_model, frameworks_of, has_model_code
from goldgate.onboarding.search.ranking import ranked
from goldgate.onboarding.search.web_routes import bare_servers, web_routes
from goldgate.suite.case_record import read_case

DEFAULT_MODEL = "claude-sonnet-5-6"


def find_agents(files: ProjectFiles, code: Code) -> list[Candidate]:
    """The likeliest first. `is_clear` says whether that one can be taken unasked."""
    declared = [*in_langgraph_json(files, code)]
    known = {each.entry for each in declared}
    others = [*web_routes(files, code), *callables(files, code)]
    found = declared + ranked(code, [each for each in others if each.entry not in known])
    if found and found[0].entry:  # its tools and steps are no rivals
        parts = code.reach(found[0].entry)[1:]
        found = [
            f
            for f in found
            if not f.entry or f.entry not in parts or is_agent_object(code, f.entry)
        ]
    found = found or [*bare_servers(files, code)] or _prompt_file(files)
    if found and not declared and _is_outshone(code, found[0]):
        found[0] = found[0]._replace(is_clear=False)
    return found


def tools_of(code: Code, entry: Definition) -> list[str]:
    """The names of the tools that are declared as such."""
    names = []
    for each in code.reach(entry):
        if re.search(r"tool", each.decorators):
            renamed = re.search(r"""(?:name\w*=|tool\()'([\w-]+)'""", each.decorators)
            names.append(renamed[1] if renamed else each.name)
        elif each.made_by == "tool" and "ai/tool" in code.libraries(each):
            names.append(each.name)
        names += re.findall(r"([\w$]+): tool\(", each.text)
    return [*dict.fromkeys(names)]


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


def _is_outshone(code: Code, best: Candidate) -> bool:
    """Whether the real agent seems to be something that goldgate cannot call as it stands."""
    if not (best.entry and asks_a_model(code, code.reach(best.entry))):
        return has_model_code(code)
    # An object of such a framework may hold it as a tool.
    objects = (each for each in code.definitions() if frameworks_of(code, each))
    own = code.reach(best.entry)
    return any(best.entry in code.reach(each) for each in objects if each not in own)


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
