"""The addresses that a comment links to."""

import hashlib
from dataclasses import dataclass
from urllib.parse import quote

from goldgate.records.report import Place


@dataclass(frozen=True)
class Links:
    """The pages that a report can link to. Outside a workflow there are none."""

    summary: str | None = None  # the job summary
    page: str | None = None  # where to download the HTML page
    diff: str | None = None  # the page that shows the change

    def to(self, place: Place) -> str | None:
        """Return the URL of these lines in the pull request's diff, if there is a diff."""
        if not self.diff:
            return None
        # GitHub names a file in a diff by the hash of its path, and a line by its side.
        file = hashlib.sha256(place.path.encode(errors="replace")).hexdigest()
        side, lines = ("L", place.removed) if place.removed else ("R", (place.line, place.last))
        anchor = "-".join(f"{side}{line}" for line in dict.fromkeys(lines) if line)
        return f"{self.diff}#diff-{file}{anchor}"


NO_LINKS = Links()


def address(url: str) -> str:
    """Return the URL with any character escaped that would end a Markdown link."""
    return quote(url, safe=":/?&=%#")
