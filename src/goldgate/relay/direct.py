"""Recording and replaying the calls that goldgate makes itself within a trial."""

import copy

from goldgate.llm.messages import Reply, Request
from goldgate.llm.models import Models
from goldgate.records.answers import Asker
from goldgate.records.outcomes import Stage
from goldgate.relay import tape
from goldgate.relay.sent import Sent


async def send(models: Models, model: str, request: Request, limit: float, asker: Asker) -> Reply:
    """As `Models.send`. A replayed reply takes no time here, and needs no key."""
    stage: Stage = "agent" if asker == "agent" else "simulated user"
    if (playing := tape.current.get()) is None:
        return await models.send(model, request, limit, stage)
    body = {"model": model, **copy.deepcopy(request)}  # the caller goes on to add to it
    step = playing.begin(Sent(f"POST {asker}", (), body), asker)
    if step.call and step.call.reply:
        return Reply.read(step.call.reply)
    playing.charge()
    try:
        reply = await models.send(model, request, limit, stage)
    except Exception as error:
        step.fail(str(error))
        raise
    step.answer(reply.body, reply.seconds, model)
    return reply
