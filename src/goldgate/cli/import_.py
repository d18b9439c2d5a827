"""`goldgate import`: draft cases from Langfuse or a log file."""

from collections.abc import Callable, Iterable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from goldgate.cli.options import config_option, environment
from goldgate.records.errors import UsageError

if TYPE_CHECKING:
    from goldgate.imports.drafts import CasesFile
    from goldgate.imports.filters import Filters
    from goldgate.imports.importing import Import
    from goldgate.imports.shapes import Row

_WHAT_NEXT = """
E-mail addresses, phone and card numbers, IBANs and keys were replaced.
Names and postal addresses were not: read each draft before you commit it.
`must_call` only suggests the tools that were seen. Write what should hold, then delete "draft"."""


def _time(_: click.Context, __: click.Parameter, given: str | None) -> datetime | None:
    from goldgate.imports.times import typed_time

    try:
        return None if given is None else typed_time(given)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _mapping(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    from goldgate.imports.shapes import FIELDS

    mapping = {field: path for field, _, path in (pair.partition("=") for pair in pairs)}
    if mapping.keys() - FIELDS.keys() or not all(mapping.values()):
        raise click.BadParameter(f"expected FIELD=PATH, with FIELD one of {', '.join(FIELDS)}")
    return mapping


_OPTIONS = (
    click.option("--since", metavar="WHEN", callback=_time, help="An age (24h, 7d) or a UTC time."),
    click.option("--until", metavar="WHEN", callback=_time, help="The end of the time window."),
    click.option(
        "--level",
        type=click.Choice(["warning", "error"], case_sensitive=False),
        help="Only traces with a step at this level or worse.",
    ),
    click.option("--tag", "tags", multiple=True, help="Only traces with one of these tags."),
    click.option("--trace-id", "ids", metavar="ID", multiple=True, help="Only these traces."),
    click.option(
        "--limit", type=click.IntRange(1), default=500, show_default=True, help="Most new drafts."
    ),
    click.option("--show", is_flag=True, help="Print one record, scrubbed, and write nothing."),
    click.option(
        "--map",
        "mapping",
        metavar="FIELD=PATH",
        multiple=True,
        callback=_mapping,
        help="Where a record keeps a field, as in input=request.body.text",
    ),
    click.option("--scrub", metavar="REGEX", multiple=True, help="Replace this pattern too."),
    click.option("--suite", help="The suite that gets the drafts, if there are several."),
    config_option,
)


def _options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


@click.group("import")
def command() -> None:
    """Turn production traces into draft cases."""


@command.command()
@_options
def langfuse(**options: Any) -> None:
    """Read traces from Langfuse, by default those of the last 24 hours.

    Needs LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, and LANGFUSE_BASE_URL outside the EU cloud.
    """
    from goldgate.imports.langfuse import read_traces

    if not options["since"] and not options["ids"]:
        options["since"] = (options["until"] or datetime.now(UTC)) - timedelta(days=1)
    with closing(read_traces(filters := _filters(options))) as source:
        _import(source, filters, options)


@command.command()
@click.argument("log", type=click.File("rb"))
@_options
def jsonl(log: BinaryIO, **options: Any) -> None:
    """Read traces from LOG, a file of JSON records (- for standard input)."""
    from goldgate.imports.logs import read_log

    name = getattr(log, "name", "-")
    source, bad_lines = read_log(log.read(), name)
    if bad_lines:
        where = f"{name}:{bad_lines[0]}"
        _say(f"warning: {where}: no JSON object; skipped {len(bad_lines):,} such line(s)", err=True)
    _import(source, _filters(options), options)


def _filters(options: dict[str, Any]) -> "Filters":
    from goldgate.imports.filters import Filters

    filters = Filters(**{key: options[key] for key in ("since", "until", "level", "tags", "ids")})
    if filters.since and filters.until and filters.since >= filters.until:
        raise UsageError("the time window is empty: --since must be earlier than --until")
    return filters


def _import(source: "Iterable[list[Row]]", filters: "Filters", options: dict[str, Any]) -> None:
    from goldgate.imports.importing import Import
    from goldgate.imports.scrub import Scrubber
    from goldgate.imports.shapes import Shapes
    from goldgate.report.wording import count

    job = Import(Shapes(options["mapping"]), filters, Scrubber(options["scrub"]))
    if options["show"]:
        _show(job, source)
        return
    cases = _cases_file(options["config"], options["suite"])
    job.into(cases, source, options["limit"])
    added = count(len(cases.drafts), "draft case")
    _say(f"Read {count(job.read, 'trace')} and added {added} to {cases.name}.")
    for draft in cases.drafts[:10]:
        _say(f"  {draft['id']}")
    for reason, number in job.skipped.items():
        _say(f"Left out {number:,} {reason}.")
    if len(cases.drafts) == options["limit"]:
        _say("Stopped at --limit; the same command adds the next ones.")
    if cases.drafts:
        _say(_WHAT_NEXT)
    elif not job.read:
        _say("Nothing matched; widen --since or drop a filter.")


def _show(job: "Import", source: "Iterable[list[Row]]") -> None:
    from goldgate.imports.drafts import draft
    from goldgate.imports.field_paths import unpack_all
    from goldgate.report.json_ import readable

    if (trace := next(job.matching(source), None)) is None:
        raise UsageError("no trace matches; widen --since or drop a filter")
    click.echo(readable(job.scrubber.scrub(unpack_all(trace.record)), indent=2))
    if trace.stimulus:
        made = readable(draft(trace, job.scrubber))
        _say(f"\nIts trace would become this draft:\n{made}", err=True)
    else:
        _say("\nNo input was recognised; name its field with --map input=PATH.", err=True)


def _cases_file(config: str, suite: str | None) -> "CasesFile":
    from goldgate.git.repository import Repository
    from goldgate.imports.drafts import CasesFile
    from goldgate.suite.settings_file import settings_on_disk

    with Repository(Path.cwd()) as repo:
        root = repo.root
    suites = settings_on_disk(root, environment(), config).suites
    chosen = [each for name, each in suites.items() if suite in (None, name)]
    if len(chosen) != 1:
        raise UsageError(f"choose a suite with --suite: {', '.join(suites)}")
    return CasesFile(root, chosen[0].cases[0])


def _say(lines: str, err: bool = False) -> None:
    from goldgate.report.plain import plain

    for line in lines.split("\n"):
        click.echo(plain(line), err=err)
