"""The addresses that a comment links to."""

import hashlib
from dataclasses import dataclass
from urllib.parse import quote

from goldgate.records.report import Place


@dataclass(frozen=True)
class Links:
    summary: str | None = None
    page: str | None = None  # where the HTML page can be had
    diff: str | None = None  # the page that shows the change

    def to(self, place: Place) -> str | None:
        """GitHub names a file in a diff by the hash of its path, and a line by its side."""
        if not self.diff:
            return None
        file = hashlib.sha256(place.path.encode(errors="replace")).hexdigest()
        side, lines = ("L", place.removed) if place.removed else ("R", (place.line, place.last))
        anchor = "-".join(f"{side}{line}" for line in dict.fromkeys(lines) if line)
        return f"{self.diff}#diff-{file}{anchor}"


NO_LINKS = Links()


def address(url: str) -> str:
    """With nothing that would end a link in Markdown."""
    return quote(url, safe=":/?&=%#")
