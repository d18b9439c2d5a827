"""Recording and replaying the model calls that goldgate itself makes within a trial.

Those are a prompt agent's and a simulated user's, which need no server.
"""

import copy
import time

from goldgate.llm.endpoint import CallOptions, Models
from goldgate.llm.faults import Rejected
from goldgate.llm.messages import Reply, Request
from goldgate.records.answers import Asker
from goldgate.relay import tape
from goldgate.relay.request import SentRequest
from goldgate.relay.tape import NOT_RECORDED
from goldgate.store.sealing import Response


async def send(models: Models, model: str, request: Request, options: CallOptions) -> Reply:
    """Return the reply, as `Models.send` does. A replayed one takes no time, and needs no key."""
    asker: Asker = "agent" if options.stage == "agent" else "user"
    if (playing := tape.current.get()) is None:
        return await models.send(model, request, options)
    body = {"model": model, **copy.deepcopy(request)}  # the caller goes on to add to it
    exchange = playing.new_exchange(SentRequest(f"POST {asker}", {}, body), asker)
    exchange.credential = models.key_for(model)
    playing.add(exchange)
    if recorded := exchange.response:
        exchange.release()
        return Reply.read(recorded.content)
    try:
        if playing.is_offline:
            raise Rejected(NOT_RECORDED, 400)
        playing.charge()
        reply = await models.send(model, request, options._replace(caller=playing.caller))
    except Exception as error:
        playing.rerun_live |= isinstance(error, Rejected) and playing.has_replayed
        exchange.fail(str(error) or "timed out")
        raise
    exchange.began, exchange.chunks = time.monotonic() - reply.seconds, [reply.body.encode()]
    exchange.response = Response(200, {"content-type": "application/json"}, b"")
    exchange.charge = lambda *_: reply.bill
    exchange.finish(whole=True)
    exchange.release()
    return reply
