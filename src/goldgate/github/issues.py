"""An issue that goldgate opens, edits and closes, and the one about drift."""

from collections.abc import Sequence

from goldgate.config.settings import SETTINGS_FILE
from goldgate.github.api import Api
from goldgate.github.payloads import Issue
from goldgate.github.sticky import Marker
from goldgate.records.report import Report
from goldgate.report import markdown
from goldgate.report.links import Links


class KeptIssue:
    """There is one for each settings file and `subject`."""

    def __init__(self, api: Api, config: str, title: str, *subject: str) -> None:
        self._api = api
        which = "" if config == SETTINGS_FILE else f" ({config})"
        self._title = f"goldgate: {title}{which}"[:256]
        self.marker = Marker(api, config, *subject)

    def open_ones(self) -> list[Issue]:
        """Two jobs that both found none leave two."""
        return self.marker.own(self._api.own_issues(state="open"))

    def closed_since(self, time: str) -> list[Issue]:
        return self.marker.own(self._api.own_issues(state="closed", since=time))

    def keep(self, found: Sequence[Issue], text: str, *, is_open: bool) -> None:
        """Writes the text to the open issues that were found, and leaves at most one open."""
        body = self.marker.after(text)
        for issue in found:
            close = not is_open or issue is not found[0]
            if close or body != issue.body:
                self._api.edit_issue(issue.number, body, close=close)
        if is_open and not found:
            self._api.open_issue(self._title, body, landed=lambda: bool(self.open_ones()))


def keep_drift_issue(api: Api, config: str, report: Report, links: Links) -> None:
    """A night that could not be evaluated neither opens the issue nor closes it."""
    if report.verdict == "inconclusive":
        return
    issue = KeptIssue(api, config, "the agent has drifted from its baseline")
    text = markdown.comment(report, limit=issue.marker.room, links=links)
    issue.keep(issue.open_ones(), text, is_open=bool(report.having("drifted") or report.blockers))
