"""One model call of a trial, from its request to its record."""

import base64
import time
from dataclasses import dataclass, field

from goldgate.dialects import openai_chat
from goldgate.dialects.loose import at, string, unpack
from goldgate.dialects.model_replies import read_reply
from goldgate.dialects.said import Said
from goldgate.llm.prices import price
from goldgate.records.answers import Asker, ModelCall
from goldgate.records.limits import ANSWER_BYTES
from goldgate.relay.sent import Sent


@dataclass(eq=False)
class Step:
    sent: Sent
    asker: Asker = "agent"
    readings: tuple[str, ...] = ()  # of the clock, in the request
    key: str = ""  # the name of the variable whose value the request carried as its credential
    began: float = field(default_factory=time.monotonic)
    ended: float | None = None
    content_type: str | None = None  # set once the model begins to answer
    chunks: list[bytes] = field(default_factory=list)
    call: ModelCall | None = None  # set once it has answered
    said: Said | None = None  # if the reply is a message
    failure: str | None = None
    place: tuple[int, int] | None = None  # which recording it was served from, and which call

    @property
    def is_live(self) -> bool:
        return self.place is None

    @property
    def timeless_digest(self) -> str:
        return self.sent.digest_without(self.readings) if self.readings else ""

    def serve(self, call: ModelCall, place: tuple[int, int]) -> None:
        self.call, self.place, self.ended = call, place, self.began
        self.said = None if call.binary else read_reply(call.reply)

    def fail(self, failure: str) -> None:
        if self.ended is None:
            self.failure, self.ended = failure, time.monotonic()

    def answer(self, reply: str, seconds: float, model: str) -> None:
        """For a call that goldgate made itself, to a `model` that names its provider."""
        self.began, self.chunks = time.monotonic() - seconds, [reply.encode()]
        self.content_type = "application/json"
        self.finish(whole=True, priced_as=model)

    def finish(self, *, whole: bool, priced_as: str | None = None) -> None:
        """Makes the record. `whole`: the reply was read to its end."""
        if self.ended is not None or self.content_type is None:
            return self.fail("the agent did not wait for the reply")
        content, self.chunks = b"".join(self.chunks), []
        try:
            reply, binary = content.decode(), False
        except UnicodeDecodeError:
            reply, binary = base64.b64encode(content).decode(), True
        said = self.said = None if binary else read_reply(reply)
        if whole and said and said.error:
            return self.fail(said.error)
        # Clients hang up at a stream's last event, and some agents as soon as they have enough.
        whole = whole or bool(said and said.stop_reason and not said.error)
        other = None if said or binary else unpack(reply)  # embeddings, say
        usage = said.usage if said else openai_chat.usage(at(other, "usage"))
        model = (said.model if said else string(other, "model")) or self.sent.model
        self.ended = time.monotonic()
        self.call = ModelCall(
            self.sent.digest,
            self.timeless_digest,
            reply if whole and len(reply) <= ANSWER_BYTES else None,
            self.content_type,
            model,
            usage,
            round(self.ended - self.began, 3),
            self.asker,
            request=self.sent.body,
            readings=self.readings,
            binary=binary,
            cost_usd=price(priced_as or model, usage),
            key=self.key,
        )
        return None


def content_of(call: ModelCall) -> bytes | None:
    """The reply's bytes, or None if it is withheld or damaged."""
    if call.reply is None:
        return None
    if call.binary:
        try:
            return base64.b64decode(call.reply, validate=True)
        except ValueError:
            return None
    return call.reply.encode()
