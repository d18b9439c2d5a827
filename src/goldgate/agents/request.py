"""What an agent is asked with in one turn."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field, to_builtins

from goldgate.agents.logs import Log
from goldgate.records.answers import Answer, new_uuid
from goldgate.records.cases import Stimulus

if TYPE_CHECKING:  # every command imports this file, and few need the relay
    from goldgate.relay.tape import Tape


class AgentRequest(Struct, frozen=True):
    """One turn of one trial."""

    stimulus: Stimulus  # in a conversation, `messages` holds all that was said so far
    session: str = field(default_factory=new_uuid)  # the same for every turn of a trial
    is_conversation: bool = False  # other turns may follow, or have gone before
    has_hooks: bool = False  # a `before` or `after` function runs around the trial
    tape: "Tape | None" = None  # records the trial's model calls; None if the relay is off
    # Two ways to tell the relay which trial a model call belongs to:
    headers: dict[str, str] = field(default_factory=dict)  # for the agent's requests to carry
    variables: dict[str, str] = field(default_factory=dict)  # for a process of the trial's own
    log: Log = field(default_factory=Log)  # collects what the agent prints, and its traceback
    memory: dict[str, Any] = field(default_factory=dict)  # for the kind to use from turn to turn
    from_before: Any = None  # what the `before` hook returned

    def as_json(self) -> dict[str, Any]:
        """Return the JSON that a command or a server is sent.

        It has a `session` only if later turns or the hooks can use one.
        """
        session = {"session": self.session} if self.has_hooks or self.is_conversation else {}
        return request_of(self.stimulus) | session


# Asks an open agent one turn. Raises Crash if the agent gives no answer.
Ask = Callable[[AgentRequest], Awaitable[Answer]]


def request_of(stimulus: Stimulus) -> dict[str, Any]:
    """Return the stimulus as the user's code gets it: plain data that always has an `input`."""
    return {**to_builtins(stimulus), "input": stimulus.question}
