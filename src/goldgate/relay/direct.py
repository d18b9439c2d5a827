"""Recording and replaying the model calls that goldgate itself makes within a trial.

Those are a prompt agent's and a simulated user's, which need no server.
"""

import copy
import time

from goldgate.llm.endpoint import CallOptions, Models
from goldgate.llm.faults import Rejected
from goldgate.llm.messages import Reply, Request
from goldgate.records.answers import Asker
from goldgate.relay.request import SentRequest
from goldgate.relay.tape import NOT_RECORDED, Tape
from goldgate.store.sealing import Response


async def send(
    models: Models, model: str, request: Request, options: CallOptions, tape: Tape | None
) -> Reply:
    """Return the reply, as `Models.send` does. A replayed one takes no time, and needs no key."""
    asker: Asker = "agent" if options.stage == "agent" else "user"
    if tape is None:
        return await models.send(model, request, options)
    body = {"model": model, **copy.deepcopy(request)}  # the caller goes on to add to it
    exchange = tape.new_exchange(SentRequest(f"POST {asker}", {}, body), asker)
    exchange.credential = models.key_for(model)
    tape.add(exchange)
    if recorded := exchange.response:
        exchange.release()
        return Reply.read(recorded.content)
    try:
        if tape.is_offline:
            raise Rejected(NOT_RECORDED, 400)
        tape.charge()
        reply = await models.send(model, request, options._replace(caller=tape.caller))
    except Exception as error:
        tape.rerun_live |= isinstance(error, Rejected) and tape.has_replayed
        exchange.fail(str(error) or "timed out")
        raise
    exchange.began, exchange.chunks = time.monotonic() - reply.seconds, [reply.body.encode()]
    exchange.response = Response(200, {"content-type": "application/json"}, b"")
    exchange.charge = lambda *_: reply.bill
    exchange.finish(whole=True)
    exchange.release()
    return reply
