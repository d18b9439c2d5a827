"""What `goldgate.toml` can say. Paths are relative to the repository's root."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from msgspec import Meta, Struct, field, to_builtins

from goldgate.config import variables
from goldgate.config.environment import Environment
from goldgate.config.fields import Language, language_of
from goldgate.records.footprint import Footprint
from goldgate.records.trials import Isolation

SETTINGS_FILE = "goldgate.toml"
DEFAULT_DROP = 0.05  # for a score that `max_drop` does not name
_NODE_TOOL = re.compile(r"\b(node|np[mx]|pnpm|yarn)\b")

Command = str | tuple[str, ...]  # a shell line, or a program and its arguments
Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[int, Meta(ge=1)]
Ratio = Annotated[float, Meta(ge=1)]


# direct: goldgate makes the calls itself. own ports: each trial's process gets its own.
# worker: goldgate's worker tags each call with its trial. server: the user's code may do so.
CallRoute = Literal["direct", "own ports", "worker", "server"]


class Agent(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What agents of every kind have. The kinds are its subclasses, in `agents/kinds.py`.

    Values that may hold a credential keep their `${NAME}` until the agent is started.
    """

    setup: Command | None = None
    env: dict[str, str] = field(default_factory=dict)
    share: tuple[str, ...] = ()
    timeout: Annotated[float, Meta(gt=0)] = 120.0
    interpreter: str | None = None
    before: str | None = None
    after: str | None = None
    concurrency: Positive | None = None
    relay: bool | tuple[str, ...] = True  # a list names further base-URL variables
    vary: tuple[str, ...] = ()  # patterns of further values that it makes up anew in each trial
    cache: bool = True  # whether its requests to Claude get cache marks

    # To change one of these is to change the agent, which is evaluated. Any other is a rule.
    evaluated: ClassVar[tuple[str, ...]] = (
        "setup",
        "env",
        "share",
        "timeout",
        "interpreter",
        "concurrency",
    )
    at_once: ClassVar[tuple[int, int]] = (64, 128)  # trials, at first and at most

    # What the settings name. A kind overrides those that it has.

    @property
    def function(self) -> str | None:
        """The target that a worker calls, such as `app:answer`."""
        return None

    @property
    def program(self) -> Command | None:
        """The command that starts the agent."""
        return None

    @property
    def address(self) -> str | None:
        """The agent's URL, with its `${NAME}` unexpanded."""
        return None

    @property
    def named_files(self) -> dict[str, str]:
        """The files that goldgate reads for the agent, by the setting that names each."""
        return {}

    @property
    def passed_on(self) -> dict[str, str]:
        """The variables and headers that the settings give the agent."""
        return self.env

    @property
    def stated_model(self) -> str | None:
        """The model, where that is a setting."""
        return None

    @property
    def relayed_variables(self) -> tuple[str, ...]:
        """The further variables that `relay` names."""
        return () if isinstance(self.relay, bool) else tuple(self.relay)

    # What follows from those, for every kind.

    @property
    def module(self) -> str | None:
        """The part of `function` before the colon, such as `app.agent` or `src/agent.ts`."""
        return self.function.partition(":")[0] if self.function else None

    @property
    def language(self) -> Language | None:
        """The language of its function, or `node` if its command names a Node tool; else None."""
        if self.function:
            return language_of(self.function)
        return "node" if _NODE_TOOL.search(str(self.program)) else None

    # How it runs. The defaults suit an agent whose code goldgate starts from a checkout.

    @property
    def call_route(self) -> CallRoute | None:
        """How its model calls reach the relay. None if they cannot."""
        return "worker"

    @property
    def isolations(self) -> tuple[Isolation, ...]:
        """The ways of keeping its trials apart that can change their results."""
        return ("one at a time", "own process", "alone")

    @property
    def runs_any_revision(self) -> bool:
        """Whether goldgate starts the agent itself, and so can start it from any checkout."""
        return True

    @property
    def base_can_run(self) -> bool:
        """Whether `for_base` gives an agent that answers as the base does."""
        return True

    @property
    def is_observed(self) -> bool:
        """Whether programs that run in the checkout take part in its answers."""
        return True

    def footprint_from(self, observed: Footprint | None) -> Footprint | None:
        """Return the footprint that counts as this agent's: an empty one if it is not observed."""
        return observed if self.is_observed else Footprint()

    def for_base(self) -> Self:
        """Return the agent to ask for the base's answers."""
        return self

    def with_model(self, model: str) -> Self | None:
        """Return the same agent on another model, or None if the model is not a setting."""
        return None

    def reads_tool_results(self, *, has_mcp: bool) -> bool | None:
        """Return whether a case's `tool_results` may be used, or None if only its code can say."""
        return None

    def is_known_to_serve(self, commits: Sequence[str], reported: str | None) -> bool:
        """Return whether an answer with the `reported` revision is surely of one of the commits."""
        return True

    def why_not_serving(
        self, commits: Sequence[str], reported: str | None, on_disk: bool, environment: Environment
    ) -> str | None:
        """Return why an answer cannot be taken to be of one of the commits, or None if it can.

        `reported` is the answer's `revision`. `on_disk` says that the work tree holds the commit.
        """
        return None

    def identity(self, environment: Environment) -> dict[str, object]:
        """The settings that shape answers: expanded, less addresses and issued keys."""
        return {
            name: variables.expand_public(value, environment, name)
            for name, value in self.shaping(environment).items()
        }

    def shaping(self, environment: Environment) -> dict[str, object]:
        """The parts of the identity, as they are written."""
        given: dict[str, object] = to_builtins(self)
        for name in ("share", "env", "concurrency", "cache"):
            given.pop(name, None)
        return given | {f"env.{key}": value for key, value in self.env.items()}


class McpServer(Struct, frozen=True, omit_defaults=True):
    command: Command | None = None
    env: dict[str, str] = field(default_factory=dict)
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)


class Suite(Struct, frozen=True):
    """One set of cases, with the agent that answers them."""

    cases: tuple[str, ...] = ("evals/cases.jsonl",)  # paths or globs
    agent: Agent = Agent()
    watch: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    scopes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    mcp: dict[str, McpServer] = field(default_factory=dict)
    checks: dict[str, Any] = field(default_factory=dict)  # for every case, as a case writes them


class Connection(NamedTuple):
    """A judge's own server and key, as the settings write them."""

    base_url: str | None = None
    api_key: str | None = None  # always one `${NAME}`

    @property
    def key_variable(self) -> str:
        return (self.api_key or "").removeprefix("${").removesuffix("}")


class JudgeSettings(Struct, frozen=True):
    """The judge's settings. A model is Anthropic's unless it has a prefix such as `openai:`."""

    cheap: str = "claude-haiku-5-5"
    strict: str = "claude-opus-5-6"
    prompt: str | None = None
    labels: str = "evals/labels.jsonl"
    min_agreement: Share = 0.9
    timeout: Annotated[float, Meta(gt=0)] = 120.0
    batch_timeout: Annotated[float, Meta(gt=0)] = 7200.0  # a hosted job is killed at six hours
    # For both judges, or by judge. They keep their `${NAME}` until a model is asked.
    base_url: str | dict[Literal["cheap", "strict"], str] | None = None
    api_key: str | dict[Literal["cheap", "strict"], str] | None = None

    def connection(self, judge: Literal["cheap", "strict"]) -> Connection:
        given = (self.base_url, self.api_key)
        return Connection(*(each.get(judge) if isinstance(each, dict) else each for each in given))

    @property
    def connections(self) -> dict[str, Connection]:
        """The connection of each model that has a server or a key of its own."""
        both = {self.cheap: self.connection("cheap"), self.strict: self.connection("strict")}
        return {model: each for model, each in both.items() if each != Connection()}

    @property
    def key_variables(self) -> set[str]:
        """The names of the variables that hold the judges' own keys."""
        return {each.key_variable for each in self.connections.values() if each.api_key}

    def identity(self, model: str) -> str:
        """Return the name that a model's verdicts are cached under."""
        # On another server, the same name may mean another model.
        url = self.connections.get(model, Connection()).base_url
        return f"{model} at {url}" if url else model


class GateSettings(Struct, frozen=True):
    mode: Literal["block", "advise"] = "block"
    trials: Positive = 3
    min_pass_rate: Share = 0.0
    golden_edits: Literal["block", "warn"] = "block"
    accept_own: bool = True
    max_cost_usd: Annotated[float, Meta(ge=0)] = 10.0
    max_agent_calls: Annotated[int, Meta(ge=0)] | None = None
    max_drop: dict[str, Share] = field(default_factory=dict)  # by a score's name
    max_growth: dict[str, Ratio] = field(default_factory=dict)  # a measure has no limit by default

    def allowed_drop(self, score: str) -> float:
        return self.max_drop.get(score, DEFAULT_DROP)

    def call_budget(self, cases: int) -> int:
        """Return the most calls to the agent that a run of so many cases may make."""
        return max(2000, 14 * cases + 300) if self.max_agent_calls is None else self.max_agent_calls


class StoreSettings(Struct, frozen=True):
    publish_answers: bool = True


class Price(Struct, frozen=True):
    """Dollars for a million tokens."""

    input: Annotated[float, Meta(ge=0)]
    output: Annotated[float, Meta(ge=0)]
    cached_input: Annotated[float, Meta(ge=0)] | None = None


class Settings(Struct, frozen=True):
    suites: dict[str, Suite] = field(default_factory=lambda: {"default": Suite()})
    judge: JudgeSettings = JudgeSettings()
    gate: GateSettings = GateSettings()
    store: StoreSettings = StoreSettings()
    prices: dict[str, Price] = field(default_factory=dict)  # of models with no list price
    path: str = SETTINGS_FILE  # where these were read from; not a setting
    environment: Environment = field(default_factory=Environment)  # what they were read in
    cases_files: tuple[str, ...] = ()  # what each suite's `cases` found there; not a setting

    @property
    def own_files(self) -> set[str]:
        """The files that set the rules, and so are no part of any agent."""
        cases = {*self.cases_files, *(path for each in self.suites.values() for path in each.cases)}
        return {self.path, self.judge.labels, self.judge.prompt or self.path, *cases}
