"""Candidates for the `url` setting: POST routes, with the server to start and the body to send."""

import posixpath
import re
from collections.abc import Iterator
from shlex import quote
from typing import Any, NamedTuple

from goldgate.agents.kinds import HttpAgent
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search import packages
from goldgate.onboarding.search.callables import QUESTION, Candidate, Caveat, python_module
from goldgate.onboarding.search.code import Code, is_python
from goldgate.onboarding.search.outline import Definition, Slot

_SIGN_IN = re.compile(
    r"(Depends|Security)\(\w*(user|auth|key|token|verify)|\b40[13]\b|_40[13]_|\b(login|jwt)_required"
    r"|\b(auth|currentUser|getServerSession|getUser)\(|\b(require|with)Auth|authenticate",
    re.IGNORECASE,
)
_PARAMETER = re.compile(r"\{[^/]*\}|<[^/]*>|\[[^/]*\]|:\w+")
_LISTENS = re.compile(r"createServer\b|\.listen\(|\bserve\(")
_COMPARED = re.compile(r"""(?:url|pathname)\s*[=!]==?\s*["'`](/(?!health)[\w/.-]*)["'`]""")


class _Server(NamedTuple):
    """The settings that start a route's server, and what the user must check."""

    start: str
    setup: str | None
    env: dict[str, str]
    caveats: tuple[Caveat, ...] = ()


def web_routes(files: ProjectFiles, code: Code) -> Iterator[Candidate]:
    """Yield a candidate for each POST route whose server goldgate could start."""
    for route in (each for each in code.definitions() if each.shape == "route"):
        prefix, app = _mounted(code, route.path, route.owner)
        if is_python(route.path):
            server = _python_server(files, code, *app)
        else:
            server = _node_server(files, code, route)
        if server:
            path = prefix + route.route
            yield _candidate(code, route, path if is_python(app[0]) else path.rstrip("/"), server)


def bare_servers(files: ProjectFiles, code: Code) -> Iterator[Candidate]:
    """Yield a candidate for each server on Node's own `http`, which declares no routes."""
    for outline in code.outlines.values():
        if "createServer" in outline.text and not is_python(outline.path):
            route = Definition(outline.path, "", "route", outline.text, owner="server")
            if server := _node_server(files, code, route):
                yield _candidate(code, route, [*_COMPARED.findall(outline.text), "/"][0], server)


def _candidate(code: Code, route: Definition, path: str, server: _Server) -> Candidate:
    """Return the settings for a route at `path`, with what the user must still fill in."""
    caveats, settings = [*server.caveats], _request_settings(code, route, path)
    if settings is None:
        advice = f"Set `body` to what POST {path} takes (docs/agents.md#http)."
        caveats.append(Caveat(advice, ("body", "api")))
    if _SIGN_IN.search(route.text):
        advice = f"POST {path} seems to need a sign-in (docs/agents.md#signing-in)."
        caveats.append(Caveat(advice, ("before", "headers")))
    url = "http://127.0.0.1:${PORT}" + _PARAMETER.sub("{{ session }}", path)
    if _PARAMETER.search(path):
        caveats.append(Caveat(f"Check what stands in `url` for the parameters of {path}."))
    agent = HttpAgent(
        url=url, start=server.start, setup=server.setup, env=server.env, **(settings or {})
    )
    what = f"a route: POST {path or '/'} in {route.path}"
    will_fail = bool(caveats) or any(unknown_keys(agent.body))
    return Candidate(agent, what, tuple(caveats), route, will_fail)


def _mounted(code: Code, path: str, owner: str, depth: int = 0) -> tuple[str, tuple[str, str]]:
    """Return the prefix of a router's routes, and the file and name of the app that serves it."""
    router = code.find(path, owner)
    if router is None or depth > 5:
        return "", (path, owner)
    stated = re.search(r"(?:prefix=|basePath\()([^,)]+)", router.text.partition("\n")[0])
    own = _literal(code, stated[1]) if stated else ""
    for outline in code.outlines.values():
        for mount in outline.mounts:
            found = code.find(outline.path, mount.router)
            if found and found.name == "default":
                found = code.find(found.path, found.made_by)
            if found is router:
                above, app = _mounted(code, outline.path, mount.owner, depth + 1)
                given = _literal(code, mount.prefix)
                replaces = given and router.made_by.endswith("Blueprint")
                return above + given + ("" if replaces else own), app
    return own, (router.path, router.name)


def _literal(code: Code, source: str) -> str:
    """Return the text of a prefix that is written as a string, a constant or a setting."""

    def value(name: str) -> str:
        pattern = rf"""\b{re.escape(name.rpartition(".")[2])}\b[^=\n]*=[^"'\n]*["'](/[^"']*)"""
        found = (re.search(pattern, each.text) for each in code.outlines.values())
        return next((each[1] for each in found if each), "")

    quoted = re.fullmatch(r"""f?["'`](.*)["'`]""", source)
    text = quoted[1] if quoted else f"{{{source}}}" if source else ""
    return re.sub(r"\$?\{([\w.]*)\}", lambda found: value(found[1]), text).rstrip("/")


def _python_server(files: ProjectFiles, code: Code, path: str, name: str) -> _Server | None:
    """Return how to serve the app or app factory `name`; None if it is only a router."""
    outline = code.outlines[path]
    made = [each for each in outline.definitions.values() if each.shape == "function"]
    factory = next((each for each in made if each.made_by in ("FastAPI", "Flask", "Quart")), None)
    app = outline.definitions.get(name)
    if factory and not (app and app.shape == "value"):
        values = (each for each in code.definitions() if each.shape == "value")
        app = next((v for v in values if code.find(v.path, v.made_by) is factory), factory)
    if app is None or app.made_by.endswith(("APIRouter", "Blueprint")):
        return None
    top, module = python_module(files, code, app.path)
    setup, target = packages.python_setup(files, app.path), f"{module}:{app.name}"
    if framework := re.search(r"\b(Flask|Quart)\(", outline.text):
        start = f"{framework[1].lower()} --app {quote(target)} run --port $PORT"
    else:
        start = f"uvicorn {quote(target)}{' --factory' * (app is factory)} --port $PORT"
    folder = packages.python_folder(files, app.path)
    env = {} if top == folder else {"PYTHONPATH": posixpath.relpath(top or ".", folder or ".")}
    return _Server(f"cd {quote(folder)} && {start}" if folder else start, setup, env)


def _node_server(files: ProjectFiles, code: Code, route: Definition) -> _Server | None:
    """Return how to serve a route by Next.js, a package script or its main file; or None."""
    folder = packages.node_folder(files, route.path)
    scripts = packages.scripts(files, folder)
    if not route.owner:
        # `next dev` compiles the one route. A build needs every page's services and secrets.
        start = packages.in_folder(folder, "npx next dev --hostname 127.0.0.1 --port $PORT")
        setup = packages.node_setup(files, route.path)
        return _Server(start, setup, {"NEXT_TELEMETRY_DISABLED": "1"})
    own = [
        each
        for each in code.outlines.values()
        if not is_python(each.path) and packages.node_folder(files, each.path) == folder
    ]
    script = next((name for name in ("start", "serve", "dev") if name in scripts), None)
    main = next((each.path for each in own if _LISTENS.search(each.text)), None)
    if script:
        start = packages.npm(folder, "start" if script == "start" else f"run {script}")
    elif main:
        start = f"{'npx --yes tsx' if main.endswith('ts') else 'node'} {quote(main)}"
    else:
        return None
    caveats = []
    if not any("PORT" in each.text for each in own):
        where = main or route.path
        caveats.append(Caveat(f"Make {where} listen on process.env.PORT; goldgate picks the port."))
    is_built = script == "start" and not re.search(r"\.ts\b", scripts["start"])
    return _Server(
        start, packages.node_setup(files, route.path, build=is_built), {}, tuple(caveats)
    )


# The request and the reply


_UNKNOWN = "TODO"
_INPUT = "{{ input }}"

_SESSION = re.compile(r"(session|thread|conversation|chat|user)_?id|session", re.IGNORECASE)
_BODY = (
    r"(?:req(?:uest)?\.body|(?:await\s+)?[\w.]*\.(?:get_)?json\b(?:<[^()]*>)?(?:\([^()]*\))?"
    r"|[\w.]*\.valid\(.json.\))"
)
_AI_SDK = re.compile(r"UIMessage|convertTo\w+Messages|\.parts\b|DataStream|x-vercel-ai|streamText")
_STREAMS = re.compile(r"Streaming\w*Response|EventSource|event-stream|ReadableStream|streamSSE")
_REPLIES = ("output", "answer", "response", "reply", "final_output", "text", "content", "result")
# A value for a required field, by the first word of its Python or zod type.
_DEFAULT_VALUES: dict[str, Any] = {
    **{"list": [], "dict": {}, "bool": False, "int": 1, "float": 1},
    **{"array": [], "record": {}, "boolean": False, "number": 1},
}
_ONLY_CHOICE = re.compile(r"""(?:Literal\[|z\.literal\(|z\.enum\(\[)["']([^"']*)["'][\])]""")
_UUID = re.compile(r"\bUUID\d?\b|\.uuid(v\d)?\(")


def _request_settings(code: Code, route: Definition, url: str) -> dict[str, Any] | None:
    """Return the route's `api`, or its `body` and `reply`; None if no field takes a question."""
    if url.endswith(("/chat/completions", "/responses")):
        return {"api": "openai"}
    if url.endswith("/v1/messages"):
        return {"api": "anthropic"}
    near = [route, *code.uses(route)]
    text = "\n".join(each.text for each in near)
    schema = _request_schema(code, route)
    fields = _schema_fields(code, schema) if schema else _fields_read_in(text)
    question = _question_field(fields)
    message = _message_object(code, schema, question, route) if schema and question else None
    has_messages = any(slot.name == "messages" for slot in fields)
    if has_messages and not message and _AI_SDK.search(code.outlines[route.path].text + text):
        others = [slot for slot in fields if slot.name not in ("messages", "id", "trigger")]
        extra = _other_values(others, route) if schema else {}
        return {"api": "ai-sdk", "body": extra or None}
    if not (question or has_messages):
        return None
    asked = {question.name: message or _INPUT} if question else {"messages": "{{ messages }}"}
    body = asked | _other_values([slot for slot in fields if slot.name not in asked], route)
    return {"body": None if body == {"input": _INPUT} else body, "reply": _reply(near)}


def _request_schema(code: Code, route: Definition) -> Definition | None:
    """Return the pydantic model that a handler takes, or the zod schema that it checks with."""
    names = [slot.type for slot in route.slots if slot.is_required]
    names += re.findall(rf"([\w$]+)\.(?:safeP|p)arse\w*\({_body_pattern(route.text)}", route.text)
    names += re.findall(r"zValidator\(.json.,\s*([\w$]+)", route.text)
    schemas = filter(None, (code.find(route.path, name) for name in names))
    return next((schema for schema in schemas if _schema_fields(code, schema)), None)


def _schema_fields(code: Code, schema: Definition | None) -> list[Slot]:
    """Return a schema's fields, with those that it inherits."""
    fields: dict[str, Slot] = {}
    for _ in range(5):
        if not schema or schema.shape not in ("class", "value"):
            break
        fields = {each.name: each for each in schema.slots} | fields
        base = re.search(r"class \w+\(([\w.]+)", schema.text)
        schema = code.find(schema.path, base[1]) if base else None
    return [*fields.values()]


def _fields_read_in(text: str) -> list[Slot]:
    """Return the fields that some code takes out of a request's JSON."""
    body = _body_pattern(text)
    names = re.findall(rf"""{body}\)?(?:\.get\(["']|\[["']|\??\.)(\w+)""", text)
    unpacked = rf"\{{([^{{}}]*)\}}(?:\s*:[^=]+)?\s*=\s*\(?(?:[\w.]*[pP]arse\()?{body}"
    for listed in re.findall(unpacked, text):
        names += re.findall(r"(?:^|,)\s*(\w+)", listed)
    return [Slot(name, is_required=False) for name in dict.fromkeys(names)]


def _body_pattern(text: str) -> str:
    """Return a regular expression for the request's JSON, or a variable that holds it."""
    names = re.findall(rf"([\w$]+)(?:\s*:[^=\n]+)?\s*=\s*\(?(?:[\w.]*[pP]arse\()?{_BODY}", text)
    return "(?:{})".format("|".join([_BODY, *(rf"\b{re.escape(name)}\b" for name in names)]))


def _question_field(fields: list[Slot]) -> Slot | None:
    """Return the field that is named like a question, a required one for preference."""
    questions = (slot for slot in fields if QUESTION.fullmatch(slot.name))
    return min(questions, key=lambda slot: not slot.is_required, default=None)


def _message_object(
    code: Code, schema: Definition, question: Slot, route: Definition
) -> dict[str, Any] | None:
    """Return the value of a question field that has a schema of its own, or else None.

    For example, `{"id": "{{ uuid }}", "role": "user", "content": "{{ input }}"}`.
    """
    inner = code.find(schema.path, re.split(r"[^\w$]", question.type)[0])
    fields = _schema_fields(code, inner) if inner else []
    asked: dict[str, Any]
    if any(slot.name == "parts" for slot in fields):  # the AI SDK's form of a message
        asked = {"parts": [{"type": "text", "text": _INPUT}]}
    elif text := _question_field(fields):
        asked = {text.name: _INPUT}
    else:
        return None
    others = [slot for slot in fields if slot.name not in asked]
    return _other_values(others, route, in_message=True) | asked


def _other_values(
    fields: list[Slot], route: Definition, *, in_message: bool = False
) -> dict[str, Any]:
    """Return a value for the conversation's id and for each required field; `TODO` if unknown."""
    # A bare `id` is the conversation's, as in `useChat`, unless another field is named for that.
    has_session = any(_SESSION.fullmatch(f.name) and "user" not in f.name for f in fields)
    body: dict[str, Any] = {}
    for name, type_, is_required in fields:
        value, is_uuid = _default_value(type_), bool(_UUID.search(type_))
        # A route that looks an id up would not know one that goldgate made.
        looks_up = re.search(rf"404|\b(get|find|load)_(?!or_)\w+\([\w.]*\b{name}\)", route.text)
        can_invent = value == _UNKNOWN and not looks_up
        is_chat_id = name == "id" and is_uuid and not (in_message or has_session)
        if can_invent and (_SESSION.fullmatch(name) or is_chat_id):
            body[name] = "{{ session }}"
        elif is_required:
            body[name] = "{{ uuid }}" if can_invent and is_uuid else value
    return body


def _default_value(type_: str) -> Any:
    if only := _ONLY_CHOICE.match(type_):
        return only[1]
    return _DEFAULT_VALUES.get(re.split(r"\W", type_.removeprefix("z.").lower())[0], _UNKNOWN)


def unknown_keys(body: Any) -> Iterator[str]:
    """Yield the dotted keys of a body whose values the user must give."""
    for key, value in body.items() if isinstance(body, dict) else ():
        if value == _UNKNOWN:
            yield key
        yield from (f"{key}.{inner}" for inner in unknown_keys(value))


def _reply(near: list[Definition]) -> str | None:
    """Return the key that holds the text of the reply, if `reply` needs setting.

    `near` is the route, followed by the definitions that it uses.
    """
    route = near[0]
    if _STREAMS.search(route.text):
        return None
    results = re.findall(r"(?:\breturn\b|\.json\(|\.send\().*?(\{[^{}]*|\([^()]*)", route.text)
    keys = re.findall(
        r"""[{,(]\s*["']?(\w+)["']?\s*(?=[:=,]|$)""", "\n".join(results), re.MULTILINE
    )
    declared = re.findall(r"(?:response_model=|-> )(\w+)", route.text)
    keys += [slot.name for each in near if each.name in declared for slot in each.slots]
    key = next((key for key in (*_REPLIES, "message") if key in keys), None)
    return None if key == "output" else key  # read by default, along with the tool calls
