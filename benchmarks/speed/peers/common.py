"""What the peers' scripts share: the job, and the call to the agent."""

import json
import os
from pathlib import Path

JOB = json.loads(Path("job.json").read_text())


async def ask(session, question):
    async with session.post(os.environ["AGENT_URL"], json={"input": question}) as reply:
        return (await reply.json())["output"]
