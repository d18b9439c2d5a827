"""Running a command agent for one turn."""

import asyncio
import json

from goldgate.agents.kinds.kind import AgentRequest
from goldgate.agents.processes import Crash, Launcher, end_group, exited, failure
from goldgate.agents.replies import answer_in_text, read_limited
from goldgate.config.settings import Command
from goldgate.records.answers import Answer


async def ask_command(launcher: Launcher, command: Command, request: AgentRequest) -> Answer:
    async with launcher.start(launcher.arguments(command), talks=True, **request.variables) as (
        process,
        tail,
    ):
        assert process.stdin and process.stdout
        process.stdin.write(json.dumps(request.as_json(), ensure_ascii=False).encode() + b"\n")
        process.stdin.close()
        # A child left in the background would hold stdout open until the time limit.
        ending = asyncio.create_task(exited(process))
        ending.add_done_callback(lambda task: None if task.cancelled() else end_group(process))
        try:
            text = await read_limited(process.stdout.read)
            if await ending:
                raise Crash(await failure(process, tail))
        finally:
            ending.cancel()
    return answer_in_text(text)
