"""Asking an agent that is a command."""

import asyncio
import json

from goldgate.agents.processes import Crash, Launcher
from goldgate.agents.replies import answer_in_text, read_limited
from goldgate.agents.request import AgentRequest
from goldgate.config.settings import Command
from goldgate.records.answers import Answer


async def ask_command(launcher: Launcher, command: Command, request: AgentRequest) -> Answer:
    """Run the command with the request on its stdin, and return the answer on its stdout."""
    arguments = launcher.arguments(command)
    async with launcher.start(arguments, piped=True, **request.variables) as program:
        program.stdin.write(json.dumps(request.as_json(), ensure_ascii=False).encode() + b"\n")
        program.stdin.close()
        # A child left in the background would hold stdout open until the time limit.
        status = asyncio.create_task(program.exit_status())
        status.add_done_callback(lambda task: None if task.cancelled() else program.kill())
        try:
            text = await read_limited(program.stdout.read)
            if await status:
                request.log.add(text)
                raise Crash(await program.failure())
            await program.wait_for_output()
        finally:
            status.cancel()
            request.log.add(program.log.text())
    return answer_in_text(text)
