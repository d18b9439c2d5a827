"""What `compare`, `mutate` and `suggest` share on the command line."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from goldgate.report.sections import Section
    from goldgate.sampling.job import Totals


def print_estimate(format_: str, data: dict[str, object]) -> None:
    """For a dry run. The estimate in words has gone to standard error."""
    from goldgate.report.json_ import SCHEMA, dumps

    if format_ == "json":
        click.echo(dumps({"schema": SCHEMA, **data}))


def print_result(
    totals: "Totals", format_: str, data: dict[str, object], sections: Iterable["Section"]
) -> None:
    """Ends the command as inconclusive if anything was left undone."""
    from goldgate.records.errors import GoldgateError
    from goldgate.records.secrets import Redactor
    from goldgate.report import terminal, wording
    from goldgate.report.json_ import SCHEMA, costs, dumps
    from goldgate.report.problem_wording import sentence

    problems = [Redactor().text(sentence(problem)) for problem in totals.problems]
    if format_ == "json":
        click.echo(
            dumps({"schema": SCHEMA, **data, "problems": problems, **costs(totals.spending)})
        )
    else:
        terminal.show_sections(sections, wording.time_and_cost(totals.seconds, totals.spending))
    if problems:
        raise GoldgateError("\n".join(problems))
