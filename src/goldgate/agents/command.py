"""Running a command agent for one turn."""

import asyncio
import json

from goldgate.agents.kinds import CommandAgent
from goldgate.agents.processes import Crash, Launcher, end_group, exited, failure
from goldgate.agents.replies import answer_in_text, read_limited
from goldgate.agents.request import AgentRequest
from goldgate.records.answers import Answer


async def ask_command(launcher: Launcher, agent: CommandAgent, request: AgentRequest) -> Answer:
    arguments = launcher.arguments(agent.command)
    async with launcher.start(arguments, talks=True, **request.variables) as (process, output):
        assert process.stdin and process.stdout
        process.stdin.write(json.dumps(request.as_json(agent), ensure_ascii=False).encode() + b"\n")
        process.stdin.close()
        # A child left in the background would hold stdout open until the time limit.
        ending = asyncio.create_task(exited(process))
        ending.add_done_callback(lambda task: None if task.cancelled() else end_group(process))
        try:
            text = await read_limited(process.stdout.read)
            if await ending:
                request.log.add(text)
                raise Crash(await failure(process, output))
            await output.settle()
        finally:
            ending.cancel()
            request.log.add(output.log.text())
    return answer_in_text(text)
