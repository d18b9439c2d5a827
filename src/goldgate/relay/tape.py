"""One trial's model calls: which are replayed, which are asked, and how long they held it up."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

from goldgate.records.answers import Answer, Asker, new_id
from goldgate.records.errors import GoldgateError
from goldgate.relay import clock
from goldgate.relay.sent import Sent
from goldgate.relay.steps import Step
from goldgate.relay.stored_replies import Spares, StoredReplies

_SKEW = 2.0  # seconds

current: ContextVar["Tape | None"] = ContextVar("tape", default=None)


class Tape:
    def __init__(
        self,
        recordings: Sequence[Answer] = (),
        start_up: clock.Span | None = None,
        charge: Callable[[], None] = lambda: None,
        files_with: Callable[[str], Sequence[str]] = lambda text: (),
    ) -> None:
        """`start_up` is when the agent may have read the clock before this trial.

        `charge` is called before each call that goes to the model, and may raise to stop it.
        `files_with` gives the contents of the agent's files that hold a text.
        """
        self.tag, self.session = os.urandom(16).hex(), new_id()
        self.variables: dict[str, str] = {}  # for a process that is this trial's alone
        self.recordings, self.charge = StoredReplies(recordings), charge
        self.spares: Spares | None = None
        self.steps: list[Step] = []
        self.turn_ends: list[int] = []  # how many steps there were as each turn ended
        self.fault: GoldgateError | None = None  # why the trial says nothing about the agent
        self.refusal: Exception | None = None  # the same, unless the agent gets round it
        self.in_doubt = False  # a call that may be this trial's could not be credited
        self.must_go_live = False  # it went on from a replayed reply in a way that cannot work
        self.blind = False  # something passed through that could not be read
        self.abandoned = False  # it was given up while the agent was still at work
        self._began, self._start_up, self._files_with = time.time(), start_up, files_with
        self._waiting, self._waiting_since, self._waited = 0, 0.0, 0.0

    @property
    def headers(self) -> dict[str, str]:
        """For the agent to pass on. One that is traced passes the second on by itself."""
        return {"x-goldgate-trial": self.tag, "traceparent": f"00-{self.tag}-{self.session}-01"}

    def step(self, sent: Sent, asker: Asker = "agent") -> Step:
        """The call, not yet entered, with what it shows of the clock."""
        spans = [(self._began - _SKEW, time.time() + _SKEW)]
        spans += [self._start_up] if self._start_up else []
        session = (self.session,) if self.session in sent.canonical else ()
        shown = clock.readings(sent.canonical, spans)
        read = (
            each for each in shown if not clock.is_written(each, sent.canonical, self._files_with)
        )
        return Step(sent, asker, (*read, *session))

    def begin(self, sent: Sent, asker: Asker = "agent") -> Step:
        """The step has its `call` already if it can be replayed."""
        step = self.step(sent, asker)
        self.steps.append(step)
        if not self.recordings.serve(step) and self.spares:
            self.spares.serve(step)
        return step

    def hold(self, change: int) -> None:
        """One call more, or one fewer, is being held back by goldgate."""
        self._waited, self._waiting_since = self.waited(), time.monotonic()
        self._waiting += change

    def waited(self) -> float:
        """Seconds so far in which a call was held back. They are not the agent's."""
        return self._waited + (time.monotonic() - self._waiting_since if self._waiting else 0.0)

    @contextlib.contextmanager
    def playing(self) -> Iterator[None]:
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)


def waited() -> float:
    """For the trial that this task is running."""
    return tape.waited() if (tape := current.get()) else 0.0


def end_turn() -> None:
    if tape := current.get():
        tape.turn_ends.append(len(tape.steps))
