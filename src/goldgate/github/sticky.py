"""The one comment on a pull request, edited in place, and the marker by which it is found."""

import re
from collections.abc import Sequence
from typing import TypeVar
from urllib.parse import quote

from goldgate.github import runner
from goldgate.github.api import Api, GitHubRefusal
from goldgate.github.payloads import Comment, Issue, Pull
from goldgate.records.report import Report
from goldgate.report import markdown
from goldgate.report.links import NO_LINKS, Links

Post = TypeVar("Post", Comment, Issue)

MARKER_START = "<!-- goldgate:"
_MOST_CHARACTERS = 65_536
_OFFER = re.compile(r"`/goldgate accept (\w+)`\r?$", re.MULTILINE)


class Marker:
    """A hidden last line by which goldgate knows its own comments and issues."""

    def __init__(self, api: Api, *names: str) -> None:
        self._api = api
        self._line = f"{MARKER_START} {' '.join(map(quote, names))} -->"
        self.room = _MOST_CHARACTERS - len(self.append_to(""))  # for the text before it

    def append_to(self, text: str) -> str:
        return f"{text.rstrip()}\n\n{self._line}"

    def own(self, posts: Sequence[Post]) -> list[Post]:
        """Return the posts that end with the marker and were written by our token."""
        return [
            post
            for post in posts
            if (post.body or "").rstrip().endswith(f"\n{self._line}")
            and self._api.is_self(post.user)
        ]


class StickyComment:
    """The comment of one settings file. A repository with several has one for each."""

    def __init__(self, api: Api, config: str) -> None:
        self._api, self._marker = api, Marker(api, config)

    def write(
        self, pull: Pull, report: Report, thread: Sequence[Comment], links: Links = NO_LINKS
    ) -> None:
        """Put the report in the comment. A report that is not relevant creates none."""
        api, marker, number = self._api, self._marker, pull.number
        own = marker.own(thread)
        if not (own or report.relevant) or self._is_overtaken(pull):
            return
        body = marker.append_to(markdown.comment(report, limit=marker.room, links=links))
        if own:
            api.edit_comment(number, own[0], body)
        else:
            api.add_comment(
                number, body, took_effect=lambda: bool(marker.own(api.comments(number)))
            )
        for duplicate in own[1:]:  # two jobs that both found none
            api.delete_comment(number, duplicate)

    def note_acceptance(self, pull: Pull, digest: str, by: str) -> None:
        """Say in the comment that the digest was accepted.

        This is for a check that cannot edit the comment, which would go on saying "blocked".
        """
        offer = f"`/goldgate accept {digest}`"
        for comment in self._marker.own(self._api.comments(pull.number))[:1]:
            _headline, *rest = (comment.body or "").replace("\r\n", "\n").split("\n")
            if len(kept := [line for line in rest if not line.endswith(offer)]) < len(rest):
                accepted = f"**Accepted by `{by}`.** The check's summary has the verdict."
                self._api.edit_comment(pull.number, comment, "\n".join([accepted, *kept]))

    def offers(self, thread: Sequence[Comment]) -> set[str]:
        """Return the digests that the comment asks to have accepted."""
        own = self._marker.own(thread)
        return {digest for comment in own for digest in _OFFER.findall(comment.body or "")}

    def _is_overtaken(self, pull: Pull) -> bool:
        """Return whether the pull request has a newer head, whose own job will comment."""
        try:
            head = self._api.head_of(pull.number) or pull.head.sha
        except GitHubRefusal:
            return False
        if head != pull.head.sha:
            runner.annotate(
                "notice", f"the comment is left to the run for {head[:7]}, now the head"
            )
        return head != pull.head.sha
