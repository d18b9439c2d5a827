"""What an agent is asked with."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct, field, to_builtins

from goldgate.agents.logs import Log
from goldgate.config.settings import Agent
from goldgate.records.answers import Answer, new_uuid
from goldgate.records.cases import Stimulus


def request_of(stimulus: Stimulus) -> dict[str, Any]:
    """As an agent, a hook or a custom check is given it."""
    return {**to_builtins(stimulus), "input": stimulus.question}


class AgentRequest(Struct, frozen=True):
    """One turn of one trial."""

    stimulus: Stimulus  # in a conversation, `messages` holds all that was said so far
    session: str = field(default_factory=new_uuid)  # the same for every turn of a trial
    is_conversation: bool = False  # other turns may follow, or have gone before
    # Two ways to tell the relay whose model calls these are:
    headers: dict[str, str] = field(default_factory=dict)  # for the agent's requests to carry
    variables: dict[str, str] = field(default_factory=dict)  # for a process of the trial's own
    log: Log = field(default_factory=Log)  # is given what the agent prints, and its traceback
    memory: dict[str, Any] = field(default_factory=dict)  # the kind's own, from turn to turn
    from_before: Any = None  # what the `before` hook returned

    def as_json(self, agent: Agent | None = None) -> dict[str, Any]:
        """Given the agent, `session` is left out unless later turns or its hooks can use it."""
        is_needed = agent is None or agent.before or agent.after or self.is_conversation
        session = {"session": self.session} if is_needed else {}
        return request_of(self.stimulus) | session


Ask = Callable[[AgentRequest], Awaitable[Answer]]
