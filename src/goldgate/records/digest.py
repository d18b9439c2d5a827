"""Short, stable keys for plain data."""

import hashlib

import msgspec

_encode = msgspec.json.Encoder(order="sorted").encode


def digest(*parts: object) -> str:
    """Return 16 hex digits that depend on the values, and not on the order of any keys."""
    return hashlib.sha256(_encode(parts)).hexdigest()[:16]
