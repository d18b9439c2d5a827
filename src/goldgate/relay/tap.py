"""Where one opening of an agent meets the relay: its ports, and the frame round each trial."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.records.errors import GoldgateError
from goldgate.relay.clues import inputs_of
from goldgate.relay.crediting import Crediting
from goldgate.relay.observed import with_observed
from goldgate.relay.ports import Port
from goldgate.relay.relaying import Relay
from goldgate.relay.routes import Route
from goldgate.relay.stored_replies import Spares
from goldgate.relay.tape import Tape
from goldgate.throttle import Unavailable

if TYPE_CHECKING:
    from goldgate.relay.handling import Handling

log = logging.getLogger(__name__)

RunTrial = Callable[[], Awaitable[Answer]]  # it finds its tape in `tape.current`


class Tap:
    def __init__(self, relay: Relay) -> None:
        self.relay = relay
        self._crediting, self._spares = Crediting(), Spares()
        self._rest = Tape()  # for the calls of no trial, such as those made on import
        self._opened_at, self._ready_at = time.time(), 0.0
        self._ports: dict[Route, Port] | None = None
        self._handling: Handling | None = None

    async def variables(self) -> dict[str, str]:
        """For every process of the agent."""
        await self.relay.prepare()
        if self._ports is None:
            self._opened_at, self._ports = time.time(), self._listen(None)
        if not self._ports:
            return {}
        around, direct = self.relay.around, {}
        if any(name.lower() in ("http_proxy", "all_proxy") for name in around.values):
            hosts = around.values.get("no_proxy") or around.values.get("NO_PROXY")
            hosts = hosts if hosts == "*" else ",".join(filter(None, (hosts, "127.0.0.1")))
            direct = {"no_proxy": hosts, "NO_PROXY": hosts}
        numbers = " ".join(str(port.number) for port in self._ports.values())
        own = {"GOLDGATE_RELAY_PORTS": numbers, **_leading_to(self._ports)}
        own["GOLDGATE_RELAY_ORIGINS"] = " ".join(route.origin for route in self._ports)
        return direct | self.relay.placeholders | own

    async def close(self) -> None:
        for port in (self._ports or {}).values():
            await port.close()
        if self._handling:
            await self._handling.close()

    async def trial(
        self,
        stimulus: Stimulus,
        recordings: Sequence[Answer],
        run: RunTrial,
        charge: Callable[[], None],
    ) -> Answer:
        """Raises ServiceDown, BudgetSpent and Unavailable where the fault is not the agent's.

        `charge` is called, perhaps more than once, unless the whole trial is replayed.
        """
        if not self.relay.is_on:
            charge()
            return await run()
        if not self._ready_at:
            self._ready_at = time.time()
            # Only a server's calls are likely to come without a tag.
            agent = self.relay.agent
            self._crediting.untagged |= self.relay.hindsight.calls_a_model and bool(agent.address)
        if not can_replay(recordings):
            charge()
        again = False
        while True:
            tape = Tape(
                recordings, (self._opened_at, self._ready_at), charge, self.relay.files_with
            )
            tape.spares = self._spares if again and not self._crediting.always_alone else None
            answer = await self._play(tape, stimulus, run, alone=again)
            if tape.in_doubt and not again:
                log.debug("a model call could not be credited, so its trial is run again alone")
                for step in tape.steps:
                    self._spares.add(step)
                again = True
            elif tape.must_go_live and (recordings or tape.spares):
                self._crediting.always_alone |= again
                recordings = ()
            else:
                return self._concluded(answer, tape)

    async def _play(
        self, tape: Tape, stimulus: Stimulus, run: RunTrial, alone: bool
    ) -> Answer | Unavailable:
        async with contextlib.AsyncExitStack() as stack:
            if self.relay.agent.program and not self.relay.agent.address:
                await stack.enter_async_context(self._own_ports(tape))
            elif self._ports and not self.relay.agent.is_driven:
                inputs = inputs_of(stimulus)
                await stack.enter_async_context(self._crediting.admitted(tape, inputs, alone))
            tape.abandoned = True
            try:
                with tape.playing():
                    answer = await run()
            except Unavailable as error:
                return error
            finally:
                for step in tape.steps:  # the agent may have answered before a stream had closed
                    step.finish(whole=False)
            tape.abandoned = answer.error is not None
            return answer

    def _concluded(self, outcome: Answer | Unavailable, tape: Tape) -> Answer:
        if tape.spares and any(step.is_live and step.call for step in tape.steps):
            # Its requests differ from run to run, so running it twice means paying twice.
            self._crediting.always_alone = True
        if tape.fault:
            raise tape.fault
        if isinstance(outcome, Unavailable):
            raise tape.refusal if isinstance(tape.refusal, GoldgateError) else outcome
        answer = with_observed(outcome, tape)
        if tape.refusal and (answer.error or not any(step.call for step in tape.steps[-1:])):
            raise tape.refusal
        if answer.error and not tape.steps and (fault := self._rest.fault or self._rest.refusal):
            raise fault  # it kept the agent from starting
        if not (calls := answer.model_calls) or not all(call.replayed for call in calls):
            tape.charge()
        return self._with_start(answer)

    def _with_start(self, answer: Answer) -> Answer:
        """So that an agent which builds an index as it starts can do that by replay too."""
        calls = [step.call for step in self._rest.steps if step.call and step.call.usage]
        if self.relay.has_told_start or answer.error or not calls:
            return answer
        self.relay.has_told_start = True
        return replace(answer, model_calls=(*(answer.model_calls or ()), *calls))

    @contextlib.asynccontextmanager
    async def _own_ports(self, tape: Tape) -> AsyncIterator[None]:
        ports = self._listen(tape)
        tape.variables = _leading_to(ports)
        try:
            yield
        finally:
            for port in ports.values():
                await port.close()

    def _listen(self, own: Tape | None) -> dict[Route, Port]:
        routes = self.relay.routes.relayed
        return {route: Port(partial(self._serving, route, own)) for route in routes}

    async def _serving(self, route: Route, own: Tape | None) -> Callable[[], asyncio.Protocol]:
        pacing = await self.relay.pacing()
        from goldgate.relay.handling import Handling

        self._handling = self._handling or Handling(
            self.relay, pacing, self._crediting, self._spares, self._rest
        )
        return self._handling.server(route, own)


def can_replay(recordings: Sequence[Answer]) -> bool:
    calls = (call for each in recordings for call in each.model_calls or ())
    return any(call.asker == "agent" and call.reply is not None for call in calls)


def _leading_to(ports: dict[Route, Port]) -> dict[str, str]:
    return {route.variable: route.local(port.number) for route, port in ports.items()}
