"""One trial from start to end: `before`, each turn, and `after`, under one session id."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from goldgate.agents.instance import Instance
from goldgate.agents.logs import Log
from goldgate.agents.processes import Crash, ProcessDied
from goldgate.agents.request import AgentRequest, Ask
from goldgate.agents.simulated_user import UserModel
from goldgate.agents.time_limit import TimeLimit
from goldgate.records.answers import Answer, Turn, Usage
from goldgate.records.cases import Stimulus
from goldgate.relay import tape

logger = logging.getLogger(__name__)

_NOTHING = Answer()
_NOT_QUOTED = "its output may hold a credential, so only `--verbose` shows it, outside CI"


@dataclass(frozen=True)
class Conversation:
    """Most have one turn. Each turn and each hook has the agent's `timeout` to itself."""

    instance: Instance
    ask: Ask
    limit: TimeLimit
    user: UserModel

    async def carry_out(self, stimulus: Stimulus) -> Answer:
        is_conversation, agent = bool(stimulus.turns or stimulus.user), self.instance.agent
        whole = AgentRequest(stimulus, is_conversation=is_conversation)
        if playing := tape.current.get():
            tagged = {"headers": playing.headers, "variables": playing.variables}
            whole = replace(whole, session=playing.session, **tagged)
        if agent.address and agent.before:
            answer = await self._sign_in(agent.before, whole)
        else:
            answer = await self._hook("before", agent.before, whole)
        if answer.error is None:
            whole = replace(whole, from_before=answer.state)
            try:
                answer = await (self._converse if is_conversation else self._turn)(whole)
            except Exception:
                await self._hook("after", agent.after, whole)  # it may have to clean up
                raise
            end = await self._hook("after", agent.after, whole)
            state = end.state if agent.after else answer.state  # a reply may hold it
            answer = replace(answer, state=state, error=answer.error or end.error)
        return replace(answer, log=whole.log.text())

    async def _sign_in(self, target: str, whole: AgentRequest) -> Answer:
        """Run a server's `before`, keeping what it prints and raises out of the answer."""
        log = Log()
        try:
            async with asyncio.timeout(self.limit.seconds):
                return Answer(state=await self.instance.hook(target, replace(whole, log=log)))
        except TimeoutError:
            return Answer(error=f"`before` failed: {self.limit.message}")
        except Crash as crash:
            cause = crash.summary or "its process ended"
            if isinstance(crash, ProcessDied):
                self.instance.death = f"`before` failed: {cause}"
            return Answer(error=f"`before` failed: {cause}; {_NOT_QUOTED}")
        finally:
            in_ci = self.instance.workplaces.environment.keys() & {"CI", "GITHUB_ACTIONS"}
            if not in_ci and (printed := log.text()):
                logger.debug("`before` printed:\n%s", printed)

    async def _hook(self, name: str, target: str | None, whole: AgentRequest) -> Answer:
        """Its result is the answer's `state`."""
        if not target:
            return _NOTHING
        try:
            async with asyncio.timeout(self.limit.seconds):
                return Answer(state=await self.instance.hook(target, whole))
        except (Crash, TimeoutError) as error:
            cause = self._crashed(error) if isinstance(error, Crash) else self.limit.message
            return Answer(error=f"`{name}` failed: {cause}")

    async def _turn(self, request: AgentRequest) -> Answer:
        try:
            if (
                self.instance.agent.call_route == "direct"
            ):  # it keeps its own time, less the model's queue
                return await self.ask(request)
            answer, seconds = await self.limit.apply(self.ask(request))
        except Crash as error:
            return Answer(error=self._crashed(error))
        except TimeoutError:
            return Answer(error=self.limit.message, seconds=self.limit.seconds)
        return replace(answer, seconds=round(seconds, 3))

    def _crashed(self, crash: Crash) -> str:
        """Its message. An instance whose process has died is marked, and so is not used again."""
        if isinstance(crash, ProcessDied):
            self.instance.death = str(crash)
        return str(crash)

    async def _converse(self, whole: AgentRequest) -> Answer:
        stimulus, user = whole.stimulus, whole.stimulus.user
        said, inputs, answers = list(stimulus.messages or ()), list[Any](), list[Answer]()
        script = list(stimulus.turns or ([] if stimulus.input is None else [stimulus.input]))
        if user and not script and said and said[-1]["role"] == "user":
            script = [said.pop()["content"]]  # the given history ends with the opening
        for number in range(user.max_turns if user else len(script)):
            if number < len(script):
                inputs.append(script[number])
            elif user and (text := await self.user.next_message(user.goal, said, number)):
                inputs.append(text)
            else:
                break
            said.append({"role": "user", "content": inputs[-1]})
            turn = replace(stimulus, input=None, messages=list(said), turns=None, user=None)
            answers.append(await self._turn(replace(whole, stimulus=turn)))
            tape.end_turn()
            if answers[-1].error is not None:
                break
            if answers[-1].output:  # the providers refuse an empty message
                said.append({"role": "assistant", "content": answers[-1].output})
        return _joined(inputs, answers)


def _joined(inputs: list[Any], answers: list[Answer]) -> Answer:
    """An agent may leave `tool_calls` out of a turn in which it made none."""
    last = answers[-1]
    calls_seen = any(answer.tool_calls is not None for answer in answers)
    costs = [answer.cost_usd for answer in answers if answer.cost_usd is not None]
    return replace(
        last,
        error=last.error and f"turn {len(answers)}: {last.error}",
        turns=tuple(Turn(i, a.output, len(a.calls)) for i, a in zip(inputs, answers, strict=True)),
        tool_calls=tuple(call for a in answers for call in a.calls) if calls_seen else None,
        calls_deduced=any(answer.calls_deduced for answer in answers),
        lacks_args=any(answer.lacks_args for answer in answers),
        model=next((answer.model for answer in reversed(answers) if answer.model), None),
        revision=next((answer.revision for answer in reversed(answers) if answer.revision), None),
        usage=Usage.total(answer.usage for answer in answers),
        cost_usd=sum(costs) if costs else None,
        seconds=round(sum(answer.seconds for answer in answers), 3),
    )
