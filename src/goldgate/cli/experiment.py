"""What `compare` and `mutate` share on the command line."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from goldgate.records.report import Report
    from goldgate.report.outline import Section


def print_result(
    report: "Report", format_: str, data: dict[str, object], sections: Iterable["Section"]
) -> None:
    """Ends the command as inconclusive if anything was left undone."""
    from goldgate.records.errors import GoldgateError
    from goldgate.report import terminal
    from goldgate.report.json_ import SCHEMA, dumps

    if format_ == "json":
        spent = {
            "problems": report.problems,
            "cost_usd": report.cost_usd,
            "spending": report.spending,
        }
        click.echo(dumps({"schema": SCHEMA, **data, **spent}))
    else:
        terminal.show_sections(sections, report)
    if report.problems:
        raise GoldgateError("\n".join(report.problems))
