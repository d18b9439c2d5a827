"""The kinds of agent: each one's settings, and how it is opened. `KINDS` lists them.

Reading the settings imports this module, so a kind imports what runs it only inside `open`.
The methods that the rest of goldgate asks of an agent are described on `Agent`.
"""

import contextlib
import json
import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from msgspec import field
from msgspec.structs import replace

from goldgate.agents.http_request import PLACEHOLDERS, RequestTemplate, placeholders_in
from goldgate.agents.request import AgentRequest, Ask
from goldgate.agents.urls import is_inside_job, proxy_for
from goldgate.config import variables
from goldgate.config.environment import Environment
from goldgate.config.fields import language_of
from goldgate.config.settings import Agent, CallRoute, Command, Positive
from goldgate.records.answers import Answer
from goldgate.records.errors import ServiceDown
from goldgate.records.secrets import Redactor
from goldgate.records.trials import Isolation

if TYPE_CHECKING:
    from goldgate.agents.instance import Instance

_WITHOUT_A_NEW_PROCESS: tuple[Isolation, ...] = ("one at a time", "alone")
_SHORTEST_SHA = 7
# The keys that signed links and protected previews add to a query, which shape no answer.
_SIGNATURE_KEY = re.compile(r"sig|signature|code|expires|x-(amz|goog|vercel)-.*", re.IGNORECASE)
_SET_BY_GOLDGATE = ("model", "system", "messages", "contents", "tools", "max_tokens", "stream")


class BadSetting(ValueError):
    """A setting's value cannot be used. `setting` is its key, or empty if no one key is wrong."""

    def __init__(self, setting: str, cause: str) -> None:
        super().__init__(cause)
        self.setting = setting


class Kind(Agent, frozen=True, kw_only=True):
    """An agent that can be opened. A subclass's fields are its own settings."""

    named_by: ClassVar[tuple[str, ...]]  # the settings that choose this kind

    def checked(self) -> Self:
        """Return the agent with its defaults filled in. Raises BadSetting."""
        return self

    async def open(self, instance: "Instance") -> Ask:
        """Start the agent, and return the function that asks it one turn.

        Whatever must be ended goes on `instance.stack`. Raises Crash and ServiceDown.
        """
        raise NotImplementedError

    async def ask_in_time(self, ask: Ask, request: AgentRequest) -> Answer:
        """Return what `ask` answers and how long it took, or a time-out after `timeout` seconds."""
        from goldgate.agents.time_limit import ask_within

        return await ask_within(self.timeout, ask, request)


class CommandAgent(Kind, frozen=True, kw_only=True):
    """A program: one process a turn, with JSON on its stdin and the answer on its stdout."""

    command: Command

    named_by: ClassVar = ("command",)
    evaluated: ClassVar = (*Kind.evaluated, "command")
    at_once: ClassVar = (16, 32)  # each trial costs a whole process

    async def open(self, instance: "Instance") -> Ask:
        from goldgate.agents.command import ask_command

        return partial(ask_command, await instance.launcher(), self.command)

    @property
    def program(self) -> Command:
        return self.command

    @property
    def call_route(self) -> CallRoute:
        return "own ports"

    @property
    def isolations(self) -> tuple[Isolation, ...]:
        return _WITHOUT_A_NEW_PROCESS  # each trial has one anyway


class PythonAgent(Kind, frozen=True, kw_only=True):
    """A Python function, or an agent object of a Python framework."""

    python: str

    named_by: ClassVar = ("python",)
    evaluated: ClassVar = (*Kind.evaluated, "python")

    def checked(self) -> Self:
        if language_of(self.python) != "python":
            raise BadSetting("python", "a JavaScript or TypeScript function goes under `node`")
        return self

    async def open(self, instance: "Instance") -> Ask:
        return await (await instance.functions()).load_agent(self.python)

    @property
    def function(self) -> str:
        return self.python


class NodeAgent(Kind, frozen=True, kw_only=True):
    """A JavaScript or TypeScript function, or an agent object of a Node framework."""

    node: str

    named_by: ClassVar = ("node",)
    evaluated: ClassVar = (*Kind.evaluated, "node")

    def checked(self) -> Self:
        if language_of(self.node) != "node":
            raise BadSetting("node", f'expected "src/file.ts:function", not {self.node!r}')
        return self

    async def open(self, instance: "Instance") -> Ask:
        return await (await instance.functions()).load_agent(self.node)

    @property
    def function(self) -> str:
        return self.node


class PromptAgent(Kind, frozen=True, kw_only=True):
    """A prompt and tools, with goldgate itself calling the model and playing the tools."""

    prompt: str
    model: str = ""
    tools: str | None = None
    max_tokens: Positive = 4096
    options: dict[str, Any] = field(default_factory=dict)  # for each request, such as temperature
    template: bool = False  # the prompt is filled in from the case
    sent_as: Literal["system", "messages"] = "system"  # messages: it holds the question too

    named_by: ClassVar = ("prompt",)
    evaluated: ClassVar = (
        *Kind.evaluated,
        *("prompt", "model", "tools", "max_tokens", "options", "template", "sent_as"),
    )

    def checked(self) -> Self:
        if not self.model:
            raise BadSetting("", "a prompt agent needs a model")
        if own := next((name for name in _SET_BY_GOLDGATE if name in self.options), None):
            raise BadSetting("options", f"`{own}` is not an option, since goldgate sets it")
        return self

    async def open(self, instance: "Instance") -> Ask:
        from goldgate.agents.prompt import ToolLoop
        from goldgate.agents.prompt_files import Prompt

        prompt = Prompt(
            instance.tree,
            self.prompt,
            self.tools,
            is_template=self.template,
            holds_question=self.sent_as == "messages",
        )
        return ToolLoop(
            instance.models,
            variables.expand(self.model, variables.agent_environment(instance.environment)),
            prompt,
            max_tokens=self.max_tokens,
            options=self.options,
            timeout=self.timeout,
            may_cache=self.cache,
        ).ask

    async def ask_in_time(self, ask: Ask, request: AgentRequest) -> Answer:
        return await ask(request)  # the loop counts the model's own time, and not its queue

    @property
    def named_files(self) -> dict[str, str]:
        return {"prompt": self.prompt} | ({"tools": self.tools} if self.tools else {})

    @property
    def stated_model(self) -> str:
        return self.model

    @property
    def call_route(self) -> CallRoute:
        return "direct"

    @property
    def isolations(self) -> tuple[Isolation, ...]:
        return ()  # its trials share nothing

    @property
    def is_observed(self) -> bool:
        return bool(self.before or self.after)

    def with_model(self, model: str) -> Self:
        return replace(self, model=model)

    def reads_tool_results(self, *, has_mcp: bool) -> bool:
        return has_mcp or bool(self.tools)


class HttpAgent(Kind, frozen=True, kw_only=True):
    """A server: one that goldgate runs by its `start` command, or one that is already up."""

    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    start: Command | None = None
    base_url: str | None = None
    serves_head: bool = False  # the user says that `url` is deployed before the gate runs
    api: Literal["openai", "anthropic", "ai-sdk"] | None = None
    body: Any = None
    reply: str | None = None

    named_by: ClassVar = ("url", "start")
    evaluated: ClassVar = (*Kind.evaluated, "headers")

    def checked(self) -> Self:
        url = self.url or ("http://127.0.0.1:${PORT}/" if self.start else "${AGENT_URL}")
        for setting in ("url", "base_url", "headers"):
            _check_placeholders(setting, getattr(self, setting))
        if self.reply is not None:
            _check_reply_path(self.reply)
        body = None if self.body is None else _checked_body(self.body, self.api)
        return replace(self, url=url, body=body)

    async def open(self, instance: "Instance") -> Ask:
        from goldgate.agents.http import HttpClient, start_server

        launcher, url, server = await instance.launcher(), self.url, None
        if self.start:
            starting = start_server(launcher, self.start, self.timeout)
            server = await instance.stack.enter_async_context(starting)
            url = server.origin + re.sub(r"^\w+://[^/]*", "", url)
        template = RequestTemplate(url, self.headers, self.body, self.api, launcher.environment)
        proxy = proxy_for(template.url, launcher.environment)
        client = HttpClient(template, self.reply, proxy, server, has_before=bool(self.before))
        instance.stack.push_async_callback(client.close)
        instance.origin = template.origin
        return client.ask

    @property
    def program(self) -> Command | None:
        return self.start

    @property
    def address(self) -> str:
        return self.url

    @property
    def passed_on(self) -> dict[str, str]:
        return self.env | self.headers

    @property
    def call_route(self) -> CallRoute | None:
        return "server" if self.start else None

    @property
    def isolations(self) -> tuple[Isolation, ...]:
        return super().isolations if self.start else _WITHOUT_A_NEW_PROCESS

    @property
    def runs_any_revision(self) -> bool:
        return self.start is not None

    @property
    def base_can_run(self) -> bool:
        return self.start is not None or self.base_url is not None

    @property
    def is_observed(self) -> bool:
        return bool(self.start or self.before or self.after)

    def for_base(self) -> Self:
        return replace(self, url=self.base_url) if self.base_url and not self.start else self

    def reads_tool_results(self, *, has_mcp: bool) -> bool | None:
        if self.api:  # the request is that API's own, and has no place for them
            return False
        return None if self.start else True  # the code of a server that is up may be anywhere

    def is_known_to_serve(self, commits: Sequence[str], reported: str | None) -> bool:
        if self.start:
            return True
        prefix = (reported or "").lower()
        return len(prefix) >= _SHORTEST_SHA and any(sha.startswith(prefix) for sha in commits)

    def why_not_serving(
        self, commits: Sequence[str], reported: str | None, on_disk: bool, environment: Environment
    ) -> str | None:
        if self.is_known_to_serve(commits, reported):
            return None
        if reported:
            served = Redactor().text(reported)[:40]
            return f"the agent serves `{served}`, not `{commits[0][:7]}`; deploy it and re-run"
        if not on_disk:
            return (
                "this job did not start the agent from that commit; "
                "give the agent a `start` command"
            )
        url = variables.expand(self.url, variables.agent_environment(environment) | self.env)
        if self.serves_head or is_inside_job(url, environment):
            return None
        return (
            "the agent's URL is outside this job and may serve old code; have it return its commit "
            "as `revision`, or set `serves_head = true` if it is deployed before the gate runs"
        )

    def shaping(self, environment: Environment) -> dict[str, object]:
        settings = super().shaping(environment)
        for name in ("url", "base_url", "serves_head", "headers"):
            settings.pop(name, None)
        settings |= {f"headers.{name}": value for name, value in self.headers.items()}
        # Another route or query on the same server is another agent, wherever that server is.
        if "://" in self.url and (route := urlsplit(self.url).path.strip("/")):
            settings["route"] = route
        return settings | {f"query.{key}": value for key, value in self._query(environment).items()}

    def _query(self, environment: Environment) -> dict[str, list[str]]:
        """Return the values in the URL's query by key, less signatures and secrets."""
        is_written = "?" in self.url  # and so in the repository, for anyone to read
        url = self.url
        if not is_written:  # a variable may hold the whole address
            with contextlib.suppress(ServiceDown):
                url = variables.expand(url, {**environment, **self.env, "PORT": "0"})
        query: dict[str, list[str]] = {}
        for key, value in parse_qsl(url.partition("?")[2], keep_blank_values=True):
            counted = value if is_written else variables.comparable(value, key)
            if counted is not None and not _SIGNATURE_KEY.fullmatch(key):
                query.setdefault(key, []).append(counted)
        return query


# The first is taken where the settings name none.
KINDS: list[type[Kind]] = [HttpAgent, PythonAgent, NodeAgent, CommandAgent, PromptAgent]


def _checked_body(given: Any, api: str | None) -> Any:
    """Return the `body` setting, given as a table or as JSON text, as JSON data."""
    try:
        # Through JSON, since TOML has dates.
        body = json.loads(given if isinstance(given, str) else json.dumps(given, default=str))
    except ValueError as error:
        advice = 'a placeholder stands inside a string, as in "{{ input }}"'
        raise BadSetting("body", f"not valid JSON ({error}); {advice}") from None
    _check_placeholders("body", body)
    if api and not isinstance(body, dict):
        raise BadSetting("body", "with `api`, give a table of keys to add to the request")
    if not api and not {*placeholders_in(body)} & {"input", "messages"}:
        raise BadSetting("body", "it sends no question; put {{ input }} or {{ messages }} in it")
    return body


def _check_placeholders(setting: str, template: Any) -> None:
    for name in placeholders_in(template):
        if name not in PLACEHOLDERS:
            known = ", ".join(PLACEHOLDERS)
            raise BadSetting(setting, f"there is no {{{{ {name} }}}}; known: {known}")


def _check_reply_path(path: str) -> None:
    import jmespath

    try:
        jmespath.compile(path)
    except jmespath.exceptions.JMESPathError:
        raise BadSetting("reply", f"expected a JMESPath such as data.text, not {path!r}") from None
