"""`goldgate import`: cases from Langfuse, a log, a dataset or a promptfoo config."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from goldgate.cli.options import config_option, environment
from goldgate.records.errors import UsageError

if TYPE_CHECKING:
    from goldgate.imports.datasets import FieldMap
    from goldgate.imports.importer import Importer
    from goldgate.imports.traces import Filters, Row
    from goldgate.suite.cases_file import SuiteOnDisk

_SCRUBBED = """
E-mail addresses, phone and card numbers, IBANs and keys were replaced.
Names and postal addresses were not: read each draft before you commit it."""
_MOST_GAPS = 3  # for one draft; `meta.left_to_do` has them all
_SUGGESTED = "`must_call` only suggests the tools that were seen. "
_WHAT_NEXT = 'Write what should hold, then delete "draft".'


def _time(_: click.Context, __: click.Parameter, given: str | None) -> datetime | None:
    from goldgate.imports.traces import typed_time

    try:
        return None if given is None else typed_time(given)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _mapping(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> "FieldMap":
    """Return the field and the path of each `--map` option."""
    from goldgate.config.fields import advice
    from goldgate.imports.datasets import NO_TOOLS
    from goldgate.imports.traces import FIELDS
    from goldgate.suite.case_record import KEYS, SPELLINGS

    spellings = SPELLINGS | {"expected": "reference", "expected_tools": "must_call"}
    known, mapped = {*FIELDS, *KEYS, *spellings, NO_TOOLS} - {"checks"}, []
    for field, _sign, path in (pair.partition("=") for pair in pairs):
        if field not in known or not path:
            others = f"FIELD is a field of a case, or one of {', '.join(FIELDS)}"
            raise click.BadParameter(
                f"expected FIELD=PATH; {advice(field, known - {field}, others)}"
            )
        mapped.append((spellings.get(field, field), path))
    return mapped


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
        help="The column or path that holds a field, as in input=request.body.text",
    ),
    click.option("--scrub", metavar="REGEX", multiple=True, help="Replace this pattern too."),
    click.option("--suite", help="The suite that gets the drafts, if there are several."),
    config_option,
)


def _options(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that `langfuse` and `jsonl` share."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


@click.group("import")
def command() -> None:
    """Make cases from production traces, datasets or promptfoo's tests."""


@command.command()
@_options
def langfuse(**options: Any) -> None:
    """Read traces from Langfuse, by default those of the last 24 hours.

    Needs LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, and LANGFUSE_BASE_URL outside the EU cloud.
    """
    from goldgate.imports.langfuse import read_traces

    if not options["since"] and not options["ids"]:
        options["since"] = (options["until"] or datetime.now(UTC)) - timedelta(days=1)
    with closing(read_traces(filters := _filters(options), environment())) as source:
        _import(source, filters, options)


@command.command()
@click.argument("log", type=click.File("rb"))
@_options
def jsonl(log: BinaryIO, **options: Any) -> None:
    """Read traces or a dataset from LOG: JSON, YAML, CSV or .xlsx (- for standard input)."""
    from goldgate.imports.datasets import with_excused_columns
    from goldgate.imports.logs import read_log

    name = getattr(log, "name", "-")
    source, bad_lines = read_log(log.read(), name, options["mapping"])
    if bad_lines:
        where = f"{name}:{bad_lines[0]}"
        _say(f"warning: {where}: no JSON object; skipped {len(bad_lines):,} such line(s)", err=True)
    options["mapping"] = with_excused_columns(options["mapping"], (rows[0] for rows in source))
    _import(source, _filters(options), options)


@command.command()
@click.argument(
    "file", metavar="CONFIG", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--suite", help="The suite that gets the cases; a new name makes one.")
@click.option(
    "--prompt", metavar="LABEL", help="Which prompt to gate, or its number.  [default: 1]"
)
@click.option("--provider", metavar="LABEL", help="Which provider, or its number.  [default: 1]")
@config_option
def promptfoo(file: Path, config: str, **chosen: str | None) -> None:
    """Make a suite of the tests, prompt and provider in a promptfoo CONFIG."""
    from goldgate.imports.promptfoo.migration import Migration
    from goldgate.report.wording import count

    made = Migration(_root(), environment(), config).run(file, **chosen)
    drafts = [record for record in made.records if record.get("draft")]
    tests, live = len(made.records) + len(made.left_out), len(made.records) - len(drafts)
    added = f"{count(live, 'case')} and {count(len(drafts), 'draft')}"
    _say(f"Read {count(tests, 'test')} and added {added} to {made.cases_file} ({made.suite}).")
    for reason, number in Counter(made.left_out).items():
        _say(f"Left out {number:,} {reason}.")
    if made.files:
        _say(f"Also wrote {', '.join(made.files)}.")
    if drafts:
        _say('A draft does not run. Mend what `meta.left_to_do` says, then delete "draft".')
        _list_drafts(drafts)
    for note in made.notes:
        _say(note)


def _filters(options: dict[str, Any]) -> "Filters":
    from goldgate.imports.traces import Filters

    filters = Filters(**{key: options[key] for key in ("since", "until", "level", "tags", "ids")})
    if filters.since and filters.until and filters.since >= filters.until:
        raise UsageError("the time window is empty: --since must be earlier than --until")
    return filters


def _import(source: "Iterable[list[Row]]", filters: "Filters", options: dict[str, Any]) -> None:
    """Append the cases that the traces make to a suite, and print a summary."""
    from goldgate.imports.additions import Additions
    from goldgate.imports.importer import Importer
    from goldgate.imports.scrub import Scrubber
    from goldgate.imports.traces import TraceReader
    from goldgate.report.wording import count

    job = Importer(TraceReader(options["mapping"]), filters, Scrubber(options["scrub"]))
    if options["show"]:
        _show(job, source)
        return
    name, suite = _suite(options["config"], options["suite"])
    cases, target = Additions(suite.cases()), suite.target
    job.add_to(cases, source, options["limit"])
    demanded = Counter(tool for case, _ in cases.rows for tool in case.expectation.required_tools)
    if demanded and (tools := _agents_tools(name)):
        cases.draft_unknown_tools(tools)
    suite.append(cases.records)
    drafts = [record for record in cases.records if record.get("draft")]
    added = count(len(drafts), "draft case")
    if live := len(cases.records) - len(drafts):
        added = count(live, "case") + (f" and {added}" if drafts else "")
    read = count(job.read, "record" if job.columns else "trace")
    _say(f"Read {read} and added {added} to {target}.")
    _list_columns(job, f"restore {target} and import again")
    _list_tools(demanded)
    _list_drafts(drafts, 10)
    for reason, number in job.skipped.items():
        _say(f"Left out {number:,} {reason}.")
    if len(cases.records) == options["limit"]:
        _say("Stopped at --limit; the same command adds the next ones.")
    if cases.records:
        _say(_SCRUBBED)
        if traces := [draft for draft in drafts if "left_to_do" not in draft["meta"]]:
            has_calls = any("must_call" in draft for draft in traces)
            _say(_SUGGESTED + _WHAT_NEXT if has_calls else _WHAT_NEXT)
    elif not job.read:
        _say("Nothing matched; widen --since or drop a filter.")


def _show(job: "Importer", source: "Iterable[list[Row]]") -> None:
    """Print the first matching record, and the case that it would become."""
    from goldgate.imports.importer import draft
    from goldgate.imports.values import unpack_all
    from goldgate.report.json_ import readable

    if (trace := next(job.matching(source), None)) is None:
        raise UsageError("no trace matches; widen --since or drop a filter")
    click.echo(readable(job.scrubber.scrub(unpack_all(trace.record)), indent=2))
    job.note_columns(trace)
    _list_columns(job, "import", err=True)
    if example := job.case_of(trace):
        _say(f"\nIt would become a case with these fields:\n{readable(example[1])}", err=True)
    elif trace.stimulus:
        made = readable(draft(trace, job.scrubber))
        _say(f"\nIts trace would become this draft:\n{made}", err=True)
    else:
        _say("\nNo input was recognised; name its field with --map input=PATH.", err=True)


def _suite(config: str, suite: str | None) -> "tuple[str, SuiteOnDisk]":
    """Return the suite that gets the cases, with its name: the one named, or the only one."""
    from goldgate.suite.cases_file import SuiteOnDisk
    from goldgate.suite.settings_file import settings_on_disk

    root = _root()
    settings = settings_on_disk(root, environment(), config)
    chosen = [name for name in settings.suites if suite in (None, name)]
    if len(chosen) != 1:
        raise UsageError(f"choose a suite with --suite: {', '.join(settings.suites)}")
    return chosen[0], SuiteOnDisk(root, settings, chosen[0])


def _agents_tools(suite: str) -> set[str]:
    """Return the agent's tools in the suite's last run, or none if that does not list them."""
    from goldgate.store.connection import FOLDER
    from goldgate.store.database import Store
    from goldgate.suite.health import tools_offered, tools_seen

    if not ((root := _root()) / FOLDER).exists():  # opening the store would create it
        return set()
    with Store(root) as store:
        # Without the model's requests, only the tools that happened to be called are known.
        runs = [run for run in store.latest_runs(suite, 1) if tools_offered(store, run)]
        return {name for run in runs for name in tools_seen(store, run)}


def _root() -> Path:
    from goldgate.git.repository import Repository

    with Repository(Path.cwd(), environment=environment()) as repo:
        return repo.root


def _list_columns(job: "Importer", again: str, err: bool = False) -> None:
    """Print where each column of a dataset went, and how to send it elsewhere."""
    lines = [f"  {name} -> {', '.join(fields)}" for name, fields in job.columns.items()]
    if unseen := job.unseen_columns():
        lines += [
            f"The agent will not see these columns, and no check reads them: {', '.join(unseen)}."
        ]
    if ways := job.ways_to_give(unseen):
        lines += [f"To give it some, {again} with their options from one of these lines:"]
        lines += [f"  {way.options}    {way.condition}" for way in ways]
    if job.readings:
        lines += [f"Some columns are unclear. To settle them, {again} with one line for each:"]
    for line in job.scrubber.scrub(lines + job.questions()):
        _say(line, err)


def _list_tools(tools: Counter[str]) -> None:
    """Print the tools that the cases demand, so that a word which names no tool stands out."""
    if tools:
        listing = ", ".join(f"{name} ({number:,})" for name, number in sorted(tools.items()))
        _say(f"The cases demand calls to these tools: {listing}.")
        _say("Edit any case that names no real tool, or that needs only one of those it lists.")


def _list_drafts(drafts: list[dict[str, Any]], most: int | None = None) -> None:
    for draft in drafts[:most]:
        gaps = draft["meta"].get("left_to_do", [])
        if len(gaps) > _MOST_GAPS:
            gaps = [*gaps[:_MOST_GAPS], f"and {len(gaps) - _MOST_GAPS} more"]
        _say(f"  {draft['id']}: {'; '.join(gaps)}" if gaps else f"  {draft['id']}")


def _say(lines: str, err: bool = False) -> None:
    """Print text, some of it from the imported file, with nothing that would control a terminal."""
    from goldgate.report.plain import plain

    for line in lines.split("\n"):
        click.echo(plain(line), err=err)
