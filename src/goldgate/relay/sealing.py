"""A recorded reply is encrypted with a key that only its own request gives.

So it needs no masking: whoever can open it could have asked the model the same.
"""

import base64
import os
import re
import zlib

import msgspec

from goldgate.dialects.loose import mapping, objects
from goldgate.records.answers import ModelCall
from goldgate.relay.sent import Sent

_NONCE_BYTES = 12
# The fields by which a request, or one of its tools, draws on what the provider keeps.
_HELD = {"conversation", "container", "mcp_servers", "cachedContent"}
_HELD_BY_TOOL = {"vector_store_ids", "server_url", "connector_id", "fileSearch"}
_HELD_FILE = re.compile(r'"(file_id|file_uri|fileUri)":"')


class Response(msgspec.Struct, frozen=True):
    status: int
    headers: dict[str, str]  # by lower-case name
    content: bytes

    @property
    def text(self) -> str:
        """`with_text` gives the same bytes back, also where they are not UTF-8."""
        return self.content.decode(errors="surrogateescape")

    def with_text(self, text: str) -> "Response":
        return Response(self.status, self.headers, text.encode(errors="surrogateescape"))


def seal(response: Response, request: Sent, credential: str) -> str:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce, packed = os.urandom(_NONCE_BYTES), zlib.compress(msgspec.msgpack.encode(response))
    sealed = AESGCM(_key(request, credential)).encrypt(nonce, packed, None)
    return base64.b64encode(nonce + sealed).decode()


def unseal(call: ModelCall, request: Sent, credential: str) -> Response | None:
    """None if the call's reply is damaged, or was sealed for another request or account."""
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        if call.sealed is None:
            content = (
                base64.b64decode(call.reply or "") if call.binary else (call.reply or "").encode()
            )
            return Response(200, {"content-type": call.content_type}, content) if content else None
        data = base64.b64decode(call.sealed)
        nonce, sealed = data[:_NONCE_BYTES], data[_NONCE_BYTES:]
        packed = AESGCM(_key(request, credential)).decrypt(nonce, sealed, None)
        return msgspec.msgpack.decode(zlib.decompress(packed), type=Response)
    except (InvalidTag, ValueError, zlib.error):
        return None


def _key(request: Sent, credential: str) -> bytes:
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

    secret = request.canonical + (credential if _reads_the_account(request) else "")
    return HKDF(SHA256(), 32, salt=None, info=b"goldgate reply").derive(secret.encode())


def _reads_the_account(request: Sent) -> bool:
    """Whether the reply may hold data that the provider keeps, which the request does not show."""
    asked, body = request.asked, request.body if isinstance(request.body, dict) else {}
    return bool(
        not (request.model or asked.messages)
        or _HELD & body.keys()
        or mapping(body, "prompt")
        or any(_HELD_BY_TOOL & tool.keys() for tool in objects(body.get("tools")))
        or _HELD_FILE.search(request.canonical)
    )
