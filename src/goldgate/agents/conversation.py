"""One trial from start to end: `before`, each turn, and `after`, under one session id."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from goldgate.agents.instance import Instance
from goldgate.agents.kinds import Kind
from goldgate.agents.logs import Log, shows_private_output
from goldgate.agents.processes import Crash, ProcessDied
from goldgate.agents.request import AgentRequest, Ask
from goldgate.agents.simulated_user import UserModel
from goldgate.agents.time_limit import timed_out
from goldgate.records.answers import Answer, Turn, Usage
from goldgate.records.cases import Stimulus
from goldgate.relay.tape import Tape

logger = logging.getLogger(__name__)

_NO_HOOK = Answer()
_NOT_QUOTED = "its output may hold a credential, so only `--verbose` shows it, outside CI"


@dataclass(frozen=True)
class Conversation:
    """Runs a trial on an open agent. Each turn and each hook has the agent's `timeout` to itself.

    A case with a plain `input` is a conversation of one turn.
    """

    agent: Kind
    instance: Instance
    ask: Ask
    user: UserModel

    async def run(self, stimulus: Stimulus, tape: Tape | None) -> Answer:
        """Return the trial's answer. A crash or a time-out is an answer with an `error`."""
        trial = AgentRequest(
            stimulus,
            is_conversation=bool(stimulus.turns or stimulus.user),
            has_hooks=bool(self.agent.before or self.agent.after),
        )
        if tape:
            trial = replace(
                trial,
                tape=tape,
                session=tape.session,
                headers=tape.headers,
                variables=tape.variables,
            )
        answer = before = await self._before(trial)
        if before.error is None:
            answer = await self._turns_and_after(replace(trial, from_before=before.state))
        return replace(answer, log=trial.log.text())

    async def _before(self, trial: AgentRequest) -> Answer:
        if not (self.agent.address and self.agent.before):
            return await self._hook("before", self.agent.before, trial)
        # A server's `before` may sign in. Masking cannot know a token that the hook has not
        # returned, so nothing that it prints or raises is stored, or shown in a job's log.
        log = Log()
        answer = await self._hook("before", self.agent.before, replace(trial, log=log), quote=False)
        if answer.error and shows_private_output(self.instance.environment):
            logger.debug("`before` failed, and printed:\n%s", log.text())
        return answer

    async def _turns_and_after(self, trial: AgentRequest) -> Answer:
        try:
            answer = await (self._all_turns if trial.is_conversation else self._turn)(trial)
        except Exception:
            await self._hook("after", self.agent.after, trial)  # it may have to clean up
            raise
        if not self.agent.after:
            return answer  # whose `state` the reply may have given
        after = await self._hook("after", self.agent.after, trial)
        failed = answer if answer.error else after
        return replace(answer, state=after.state, error=failed.error, error_kind=failed.error_kind)

    async def _hook(
        self, name: str, target: str | None, trial: AgentRequest, *, quote: bool = True
    ) -> Answer:
        """Call a hook, and return an answer that has its result as `state`, or else an error.

        Without `quote`, the error holds none of the hook's own words.
        """
        if not target:
            return _NO_HOOK
        try:
            async with asyncio.timeout(self.agent.timeout):
                return Answer(state=await self.instance.call_hook(target, trial))
        except TimeoutError:
            failed = timed_out(self.agent.timeout)
        except Crash as crash:
            failed = self._crashed(
                crash, str(crash) if quote else f"{crash.summary}; {_NOT_QUOTED}"
            )
        return Answer(error=f"`{name}` failed: {failed.error}", error_kind=failed.error_kind)

    async def _all_turns(self, trial: AgentRequest) -> Answer:
        """Play the scripted turns and then the simulated user's, until they end or one fails."""
        stimulus, user, tape = trial.stimulus, trial.stimulus.user, trial.tape
        history = list(stimulus.messages or ())
        script = list(stimulus.turns or ([] if stimulus.input is None else [stimulus.input]))
        if user and not script and history and history[-1]["role"] == "user":
            script = [history.pop()["content"]]  # the case's history ends with the opening
        inputs: list[Any] = []
        answers: list[Answer] = []
        for number in range(user.max_turns if user else len(script)):
            if number < len(script):
                inputs.append(script[number])
            elif user and (text := await self.user.next_message(user.goal, history, number, tape)):
                inputs.append(text)
            else:
                break
            history.append({"role": "user", "content": inputs[-1]})
            turn = replace(stimulus, input=None, messages=list(history), turns=None, user=None)
            answer = await self._turn(replace(trial, stimulus=turn))
            answers.append(answer)
            if tape:
                tape.end_turn()
            if answer.error is not None:
                break
            # The providers refuse an empty message. A kind that can send tool calls back keeps
            # a fuller history of its own.
            if answer.output:
                history.append({"role": "assistant", "content": answer.output})
        return _joined(inputs, answers)

    async def _turn(self, request: AgentRequest) -> Answer:
        try:
            return await self.agent.ask_in_time(self.ask, request)
        except Crash as crash:
            return self._crashed(crash, str(crash))

    def _crashed(self, crash: Crash, message: str) -> Answer:
        """Return the failed answer. If a process died, mark the instance to be replaced."""
        if isinstance(crash, ProcessDied):
            self.instance.death = message
        return Answer(error=message, error_kind="crash")


def _joined(inputs: list[Any], answers: list[Answer]) -> Answer:
    """Return one answer for all the turns: the last output, with every call and the totals."""
    last = answers[-1]
    # An agent may leave `tool_calls` out of a turn in which it made none.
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
