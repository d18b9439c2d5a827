"""Encrypting a recorded reply, with a key that is derived from its request.

A sealed reply needs no masking: whoever can open it could have asked the model the same. Where
asking takes an account, the account's API key goes into the encryption key too.
"""

import base64
import os
import zlib

import msgspec

from goldgate.records.answers import ModelCall

_NONCE_BYTES = 12
_KEYED = "key:"  # starts a reply that takes the account's key to open


class Response(msgspec.Struct, frozen=True):
    """A model's HTTP response."""

    status: int
    headers: dict[str, str]  # by lower-case name
    content: bytes

    @property
    def text(self) -> str:
        """The content as text. `with_text` turns it back into the same bytes, UTF-8 or not."""
        return self.content.decode(errors="surrogateescape")

    def with_text(self, text: str) -> "Response":
        return Response(self.status, self.headers, text.encode(errors="surrogateescape"))


def is_keyed(sealed: str | None) -> bool:
    """Return whether it takes the account's API key to open this reply."""
    return (sealed or "").startswith(_KEYED)


def seal(response: Response, request: str, account_key: str = "") -> str:
    """Return the response compressed and encrypted, as text."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce, packed = os.urandom(_NONCE_BYTES), zlib.compress(msgspec.msgpack.encode(response))
    sealed = AESGCM(_key(request + account_key)).encrypt(nonce, packed, None)
    return _KEYED * bool(account_key) + base64.b64encode(nonce + sealed).decode()


def unseal(call: ModelCall, request: str, account_key: str = "") -> Response | None:
    """Return the call's reply, or None if it is damaged or was sealed by another request or key."""
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        if call.sealed is None:
            content = (
                base64.b64decode(call.reply or "") if call.binary else (call.reply or "").encode()
            )
            return Response(200, {"content-type": call.content_type}, content) if content else None
        data = base64.b64decode(call.sealed.removeprefix(_KEYED))
        secret = request + account_key * is_keyed(call.sealed)
        nonce, sealed = data[:_NONCE_BYTES], data[_NONCE_BYTES:]
        packed = AESGCM(_key(secret)).decrypt(nonce, sealed, None)
        return msgspec.msgpack.decode(zlib.decompress(packed), type=Response)
    except (InvalidTag, ValueError, zlib.error):
        return None


def _key(secret: str) -> bytes:
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

    return HKDF(SHA256(), 32, salt=None, info=b"goldgate reply").derive(secret.encode())
