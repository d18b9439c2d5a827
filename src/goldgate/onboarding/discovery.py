"""Guessing which agent a repository holds, and how to install what it needs."""

import ast
import json
import re
import warnings
from typing import NamedTuple

from goldgate.agents.kinds.http_agent import HttpAgent
from goldgate.agents.kinds.prompt_agent import PromptAgent
from goldgate.agents.kinds.python_agent import PythonAgent
from goldgate.changes.detectors.paths import is_searched
from goldgate.config.settings import Agent
from goldgate.config.targets import language_of
from goldgate.onboarding.new_files import ProjectFiles
from goldgate.suite.case_record import read_case

DEFAULT_MODEL = "claude-sonnet-5-6"

# Likeliest first. The vague names count only in a file that is about an agent.
_PLAIN_NAMES = ("answer", "run_agent", "ask_agent", "agent", "respond", "reply", "chat", "ask")
_VAGUE_NAMES = ("handle", "run", "invoke", "generate", "query", "process", "main")
_MODEL_LIBRARY = re.compile(
    r"^\s*(import|from) +(anthropic|openai|agents|lang(chain|graph)|litellm|pydantic_ai"
    r"|claude_agent_sdk|llama_index|google\.genai|crewai|dspy|ollama|mistralai)",
    re.MULTILINE,
)
_SCRIPT = r"\.[cm]?[jt]s$"
_SERVER = re.compile(r"createServer\b|\.listen\(|\bserve\(")
_ROUTE = re.compile(r"""(?:\.post\(|(?:url|pathname)\s*[=!]==?)\s*["'`](/[\w/.-]*)["'`]""")


class Found(NamedTuple):
    agent: Agent
    what: str  # a phrase, for "Found ..."
    to_check: tuple[str, ...] = ()  # what the guess takes for granted
    stated: bool = False  # the user said so, and it is no guess


def find_agent(files: ProjectFiles) -> Found | None:
    return _python_function(files) or _node_server(files) or _prompt_file(files)


def find_cases(files: ProjectFiles) -> str | None:
    for path in files.matching(r"\.jsonl$"):
        if path.rpartition("/")[2] == "golden.jsonl" or _starts_with_a_case(files.text(path)):
            return path
    return None


def python_setup(files: ProjectFiles) -> str | None:
    """A command that fills `.venv`, and leaves alone what a developer has added to it."""
    if files.has("uv.lock"):
        return "uv sync --quiet --frozen --inexact"
    if files.has("requirements.txt"):
        source = "requirements.txt"
    elif re.search(r"^\[(project|tool\.poetry)\]", files.text("pyproject.toml"), re.MULTILINE):
        source = "pyproject.toml"
    else:
        return None
    return f"(test -d .venv || uv venv --quiet) && uv pip install --quiet -p .venv -r {source}"


def node_setup(files: ProjectFiles) -> str | None:
    manager = _node_manager(files)
    install = {
        "npm": "npm install --no-save --no-audit --no-fund",
        "corepack pnpm": "corepack pnpm install --frozen-lockfile",
        "corepack yarn": "corepack yarn install",
    }[manager]
    steps = [install] if re.search(r'"(devD|d)ependencies"', files.text("package.json")) else []
    if "build" in _node_scripts(files):
        steps.append(f"{manager} run build")
    return " && ".join(steps) or None


def uses_node(agent: Agent) -> bool:
    if agent.function:
        return language_of(agent.function) == "node"
    return bool(re.search(r"\b(node|np[mx]|pnpm|yarn)\b", str(agent.program)))


def tool_names(files: ProjectFiles, path: str) -> list[str]:
    """The tools in a JSON file of tool schemas; none for any other file."""
    tools = files.json(path)
    listed = tools.get("tools") if isinstance(tools, dict) else tools
    return [
        str(tool["name"])
        for tool in (listed if isinstance(listed, list) else [])
        if isinstance(tool, dict) and {"name", "input_schema"} <= tool.keys()
    ]


def _python_function(files: ProjectFiles) -> Found | None:
    names = _PLAIN_NAMES + _VAGUE_NAMES
    ranked = []
    for order, path in enumerate(_sources(files, r"^[\w/]+\.py$")):
        source = files.text(path)
        about_an_agent = "agent" in path.lower() or bool(_MODEL_LIBRARY.search(source))
        for function in _functions_of_one_argument(source):
            # `answer` is likelier than `answer_question`, and that than `run`.
            name = function if function in names else function.partition("_")[0]
            if name in (names if about_an_agent else _PLAIN_NAMES):
                rank = (not about_an_agent, name in _VAGUE_NAMES, name != function)
                ranked.append(((*rank, names.index(name), order), path, function))
    if not ranked:
        return None
    _, path, function = min(ranked)
    module = path.removesuffix(".py").removesuffix("/__init__").removeprefix("src/")
    agent = PythonAgent(python=f"{module.replace('/', '.')}:{function}", setup=python_setup(files))
    return Found(agent, f"a Python agent: {function}() in {path}")


def _functions_of_one_argument(source: str) -> list[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return []
    return [
        node.name
        for node in module.body
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and len(node.args.posonlyargs + node.args.args) >= 1
        and len(node.args.posonlyargs + node.args.args) - len(node.args.defaults) <= 1
        and not any(_is_route_or_tool(each) for each in node.decorator_list)
    ]


def _is_route_or_tool(decorator: ast.expr) -> bool:
    return bool(re.match(r"[\w.]*(tool|\.post|\.get|\.route|command)", ast.unparse(decorator)))


def _node_server(files: ProjectFiles) -> Found | None:
    if not files.has("package.json"):
        return None
    sources = {path: files.text(path) for path in _sources(files, _SCRIPT)}
    server = next((path for path, text in sources.items() if _SERVER.search(text)), None)
    if server is None:
        return None
    has_script = "start" in _node_scripts(files)
    start = f"{_node_manager(files)} start" if has_script else f"node {server}"
    routes = [route for text in sources.values() for route in _ROUTE.findall(text)]
    likely = [route for route in routes if re.search("agent|chat|answer|ask|message", route)]
    route = next(iter(likely or [each for each in routes if "health" not in each]), "/")
    to_check = [f'Check that POST {route} takes {{"input": ...}} and returns {{"output": ...}}.']
    if not any("PORT" in text for text in sources.values()):
        to_check.append(f"Make {server} listen on process.env.PORT; goldgate picks the port.")
    agent = HttpAgent(
        url=f"http://127.0.0.1:${{PORT}}{route}", start=start, setup=node_setup(files)
    )
    return Found(agent, f"a Node server: {server}, started by `{start}`", tuple(to_check))


def _node_manager(files: ProjectFiles) -> str:
    if files.has("pnpm-lock.yaml"):
        return "corepack pnpm"
    return "corepack yarn" if files.has("yarn.lock") else "npm"


def _node_scripts(files: ProjectFiles) -> list[str]:
    package = files.json("package.json")
    return list(package.get("scripts") or ()) if isinstance(package, dict) else []


def _prompt_file(files: ProjectFiles) -> Found | None:
    prompts = files.matching(r"(^|/)(system|[^/]*prompt[^/]*|prompts?/(?!readme)[^/]+)\.(md|txt)$")
    if not prompts:
        return None
    prompt = min(prompts, key=lambda path: "system" not in path.lower())
    tools = next((path for path in files.matching(r"\.json$") if tool_names(files, path)), None)
    return Found(
        PromptAgent(prompt=prompt, model=DEFAULT_MODEL, tools=tools),
        f"a prompt: {prompt}" + (f", with the tools in {tools}" if tools else ""),
        (f"If you ship another model than {DEFAULT_MODEL}, name it in the settings.",),
    )


def _sources(files: ProjectFiles, pattern: str) -> list[str]:
    return [path for path in files.matching(pattern) if is_searched(path)]


def _starts_with_a_case(text: str) -> bool:
    try:
        record = json.loads(text.lstrip().partition("\n")[0])
        return isinstance(record, dict) and bool(read_case(record))
    except ValueError:
        return False
