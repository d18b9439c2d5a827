"""What `goldgate.toml` can say. Paths are relative to the repository's root."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field, to_builtins

from goldgate.config import variables
from goldgate.config.environment import Environment
from goldgate.records.secrets import is_secret_name

SETTINGS_FILE = "goldgate.toml"

AgentKind = Literal["http", "python", "command", "prompt"]
Command = str | tuple[str, ...]  # a shell line, or a program and its arguments
Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[int, Meta(ge=1)]


class Agent(Struct, frozen=True, omit_defaults=True):
    """Values that may hold a credential keep their `${NAME}` until the agent is started."""

    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    start: Command | None = None
    base_url: str | None = None
    serves_head: bool = False
    python: str | None = None
    interpreter: str | None = None
    command: Command | None = None
    prompt: str | None = None
    model: str | None = None
    tools: str | None = None
    max_tokens: Positive = 4096
    setup: Command | None = None
    env: dict[str, str] = field(default_factory=dict)
    share: tuple[str, ...] = ()
    timeout: Annotated[float, Meta(gt=0)] = 120.0

    @property
    def kind(self) -> AgentKind:
        if self.python:
            return "python"
        if self.command:
            return "command"
        return "prompt" if self.prompt else "http"

    @property
    def runs_any_revision(self) -> bool:
        """Whether goldgate starts the agent itself, and so can start it from any checkout."""
        return self.kind != "http" or self.start is not None

    @property
    def base_can_run(self) -> bool:
        return self.runs_any_revision or self.base_url is not None

    def identity(self, environment: Environment) -> dict[str, object]:
        """The settings that shape answers: expanded, less addresses and credentials."""
        given = to_builtins(self)
        for name in ("url", "base_url", "serves_head", "share", "headers", "env"):
            given.pop(name, None)
        given |= {f"headers.{k}": v for k, v in self.headers.items() if not is_secret_name(k)}
        given |= {f"env.{key}": value for key, value in self.env.items()}
        # Another route on the same server is another agent, wherever that server is.
        if self.url and "://" in self.url and (route := urlsplit(self.url).path.strip("/")):
            given["route"] = route
        # A name such as PROMPT_KEY may be no secret, so what is written for it still counts.
        return {
            name: value if is_secret_name(name) else variables.expand_public(value, environment)
            for name, value in given.items()
        }


class McpServer(Struct, frozen=True, omit_defaults=True):
    command: Command | None = None
    env: dict[str, str] = field(default_factory=dict)
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)


class Suite(Struct, frozen=True):
    cases: str = "evals/cases.jsonl"
    agent: Agent = Agent(url="${AGENT_URL}")
    watch: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    scopes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    mcp: dict[str, McpServer] = field(default_factory=dict)


class JudgeSettings(Struct, frozen=True):
    """A model is Anthropic's unless it starts with `bedrock:`, `vertex:` or `openai:`."""

    cheap: str = "claude-haiku-5-5"
    strict: str = "claude-opus-5-6"
    prompt: str | None = None
    labels: str = "evals/labels.jsonl"
    min_agreement: Share = 0.9
    timeout: Annotated[float, Meta(gt=0)] = 120.0


class GateSettings(Struct, frozen=True):
    min_pass_rate: Share = 0.0
    golden_edits: Literal["block", "warn"] = "block"
    accept_own: bool = True
    max_cost_usd: Annotated[float, Meta(ge=0)] = 10.0
    max_agent_calls: Annotated[int, Meta(ge=0)] | None = None

    def call_budget(self, cases: int) -> int:
        return max(2000, 14 * cases + 300) if self.max_agent_calls is None else self.max_agent_calls


class StoreSettings(Struct, frozen=True):
    publish_answers: bool = True


class Settings(Struct, frozen=True):
    suites: dict[str, Suite] = field(default_factory=lambda: {"default": Suite()})
    judge: JudgeSettings = JudgeSettings()
    gate: GateSettings = GateSettings()
    store: StoreSettings = StoreSettings()
    path: str = SETTINGS_FILE  # where these were read from; not a setting
    environment: Environment = field(default_factory=Environment)  # what they were read in

    @property
    def own_files(self) -> set[str]:
        """The files that set the rules, and so are no part of any agent."""
        cases = (suite.cases for suite in self.suites.values())
        return {self.path, self.judge.labels, self.judge.prompt or self.path, *cases}
