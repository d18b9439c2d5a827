"""The content security policy of goldgate's HTML pages."""

import base64
import hashlib


def content_policy(**sources: str) -> str:
    """Nothing loads or runs but the page's own `style` and `script`, as given."""
    allowed = "".join(f"{kind}-src {_hash(source)}; " for kind, source in sources.items())
    return f"default-src 'none'; {allowed}base-uri 'none'; form-action 'none'"


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
