"""Recording and replaying the calls that goldgate makes itself within a trial."""

import copy
import time

from goldgate.llm.endpoint import CallOptions, Models
from goldgate.llm.faults import Rejected
from goldgate.llm.messages import Reply, Request
from goldgate.records.answers import Asker
from goldgate.relay import tape
from goldgate.relay.request import Sent
from goldgate.relay.tape import NOT_RECORDED
from goldgate.store.sealing import Response


async def send(models: Models, model: str, request: Request, terms: CallOptions) -> Reply:
    """As `Models.send`. A replayed reply takes no time here, and needs no key."""
    asker: Asker = "agent" if terms.stage == "agent" else "user"
    if (playing := tape.current.get()) is None:
        return await models.send(model, request, terms)
    body = {"model": model, **copy.deepcopy(request)}  # the caller goes on to add to it
    step = playing.step(Sent(f"POST {asker}", {}, body), asker)
    step.credential = models.key_for(model)
    playing.enter(step)
    if recorded := step.response:
        step.release()
        return Reply.read(recorded.content)
    try:
        if playing.is_offline:
            raise Rejected(NOT_RECORDED, 400)
        playing.charge()
        reply = await models.send(model, request, terms._replace(caller=playing.whose))
    except Exception as error:
        playing.must_go_live |= isinstance(error, Rejected) and playing.has_replayed
        step.fail(str(error) or "timed out")
        raise
    step.began, step.chunks = time.monotonic() - reply.seconds, [reply.body.encode()]
    step.response = Response(200, {"content-type": "application/json"}, b"")
    step.charge = lambda *_: reply.bill
    step.finish(whole=True)
    step.release()
    return reply
