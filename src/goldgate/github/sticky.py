"""The one comment on a pull request, and the one issue about drift, each edited in place."""

from collections.abc import Sequence
from typing import TypeVar
from urllib.parse import quote

from goldgate.config.settings import SETTINGS_FILE
from goldgate.github import job_log
from goldgate.github.api import Api
from goldgate.github.client import GitHubRefusal
from goldgate.github.payloads import Comment, Issue, Pull
from goldgate.records.report import Report
from goldgate.report import markdown
from goldgate.report.links import NO_LINKS, Links

Post = TypeVar("Post", Comment, Issue)

MARKER_START = "<!-- goldgate:"
_MOST_CHARACTERS = 65_536


class Sticky:
    """A post is ours if our token wrote it and its last line is the marker of our settings."""

    def __init__(self, api: Api, config: str) -> None:
        self._api, self._config = api, config
        self._marker = f"{MARKER_START} {quote(config)} -->"

    def keep_comment(
        self, pull: Pull, report: Report, thread: Sequence[Comment], links: Links = NO_LINKS
    ) -> None:
        api, number = self._api, pull.number
        own = self._own(thread)
        if not (own or report.relevant) or self._is_overtaken(pull):
            return
        body = self._body(report, links)
        if own:
            api.edit_comment(number, own[0], body)
        else:
            api.add_comment(number, body, landed=lambda: bool(self._own(api.comments(number))))
        for double in own[1:]:  # two jobs that both found none
            api.delete_comment(number, double)

    def note_acceptance(self, pull: Pull, digest: str, by: str) -> None:
        """For a check that cannot edit the comment, which would go on saying "blocked"."""
        offer = f"`/goldgate accept {digest}`"
        for comment in self._own(self._api.comments(pull.number))[:1]:
            _headline, *rest = (comment.body or "").replace("\r\n", "\n").split("\n")
            if len(kept := [line for line in rest if not line.endswith(offer)]) < len(rest):
                accepted = f"**Accepted by `{by}`.** The check's summary has the verdict."
                self._api.edit_comment(pull.number, comment, "\n".join([accepted, *kept]))

    def keep_issue(self, report: Report, links: Links = NO_LINKS) -> None:
        """A night that could not be evaluated neither opens the issue nor closes it."""
        if report.verdict == "inconclusive":
            return
        api, body, drifted = self._api, self._body(report, links), report.verdict == "blocked"
        own = self._own(api.own_open_issues())
        for issue in own:
            api.edit_issue(issue.number, body, "open" if drifted and issue is own[0] else "closed")
        if drifted and not own:
            which = "" if self._config == SETTINGS_FILE else f" ({self._config})"
            title = f"goldgate: the agent has drifted from its baseline{which}"
            api.open_issue(title, body, landed=lambda: bool(self._own(api.own_open_issues())))

    def _is_overtaken(self, pull: Pull) -> bool:
        try:
            head = self._api.head_of(pull.number) or pull.head.sha
        except GitHubRefusal:
            return False
        if head != pull.head.sha:
            job_log.annotate(
                "notice", f"the comment is left to the run for {head[:7]}, now the head"
            )
        return head != pull.head.sha

    def _own(self, posts: Sequence[Post]) -> list[Post]:
        return [
            post
            for post in posts
            if (post.body or "").rstrip().endswith(f"\n{self._marker}")
            and self._api.is_self(post.user)
        ]

    def _body(self, report: Report, links: Links) -> str:
        end = f"\n\n{self._marker}"
        limit = _MOST_CHARACTERS - len(end)
        return markdown.comment(report, limit=limit, links=links).rstrip() + end
