"""The commands that try variants of the agent: `compare`, `mutate` and `suggest`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from goldgate.cli import options

if TYPE_CHECKING:
    from goldgate.report.sections import Section
    from goldgate.sampling.job import Totals


@click.command("compare")
@click.option("--ref", "refs", multiple=True, metavar="REF", help="The agent at this git ref.")
@click.option("--model", "models", multiple=True, metavar="MODEL", help="The agent on this model.")
@click.option(
    "--prompt", "prompts", multiple=True, metavar="[OLD=]FILE", help="The agent with this prompt."
)
@click.option("--pairwise", is_flag=True, help="Also ask the judge which answer is better.")
@options.trials_option
@options.suite_option
@options.tag_option
@options.config_option
@options.concurrency_option
@options.format_option
def compare_command(
    refs: tuple[str, ...],
    models: tuple[str, ...],
    prompts: tuple[str, ...],
    pairwise: bool,
    trials: int,
    suite: str | None,
    tags: tuple[str, ...],
    config: str,
    concurrency: int | None,
    format_: str,
) -> None:
    """Run the suite on several refs, models or prompts, side by side."""
    from msgspec.structs import asdict

    from goldgate.experiments.compare import compare
    from goldgate.experiments.variants import choose_suite, variants_of
    from goldgate.gate.plan import Choice
    from goldgate.records.secrets import Redactor
    from goldgate.report.experiments import matrix_sections
    from goldgate.sampling.session import open_session
    from goldgate.suite.revision import load

    with options.local_job(config, concurrency) as job:
        revision = load(job.on_disk, job.environment, job.config)
        chosen = Choice(tags=tags).cases(revision)
        suite = choose_suite(chosen, suite)
        variants = variants_of(job, revision, suite, refs, models, prompts)
        with open_session(job, revision, trials * len(variants)) as session:
            matrix, totals = compare(session, variants, chosen[suite], trials, pairwise)
    matrix = Redactor().record(matrix)
    sections = matrix_sections(matrix) if matrix.variants else ()
    _print_result(totals, format_, asdict(matrix), sections)


@click.command("mutate")
@click.option("--dry-run", is_flag=True, help="Only estimate the calls.")
@options.suite_option
@options.config_option
@options.concurrency_option
@options.format_option
def mutate_command(
    dry_run: bool, suite: str | None, config: str, concurrency: int | None, format_: str
) -> None:
    """Delete each prompt rule and tool in turn; list those that no case protects.

    Exits 1 if there is one.
    """
    from goldgate.experiments.mutate import estimate_mutate, find_mutants, mutate
    from goldgate.experiments.variants import choose_suite
    from goldgate.gate.plan import ALL_CASES
    from goldgate.records.secrets import Redactor
    from goldgate.report.experiments import mutant_sections, mutate_estimate
    from goldgate.sampling.session import open_session
    from goldgate.suite.revision import load

    with options.local_job(config, concurrency) as job:
        revision = load(job.on_disk, job.environment, job.config)
        chosen = ALL_CASES.cases(revision)
        suite = choose_suite(chosen, suite)
        (surface, mutants), cases = find_mutants(job, revision, suite), chosen[suite]
        estimate = estimate_mutate(job, surface, cases, mutants)
        click.echo(mutate_estimate(estimate), err=True)
        if dry_run:
            _print_estimate(format_, {"estimated_calls": estimate.agent_calls})
            return
        with open_session(job, revision, len(mutants)) as session:
            results, totals = mutate(session, surface, cases, mutants)
    results = [*map(Redactor().record, results)]
    _print_result(totals, format_, {"mutants": results}, mutant_sections(results))
    if any(result.fate == "missed" for result in results):
        raise click.exceptions.Exit(1)


@click.command("suggest")
@click.option("--dry-run", is_flag=True, help="Only estimate the cost.")
@click.option("--model", metavar="MODEL", help="Who drafts. By default, the strict judge's model.")
@click.option(
    "--notes",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    metavar="FILE",
    help="Also show the model this file, such as the agent's test data.",
)
@options.suite_option
@options.config_option
@options.concurrency_option
@options.format_option
def suggest_command(
    dry_run: bool,
    model: str | None,
    notes: tuple[Path, ...],
    suite: str | None,
    config: str,
    concurrency: int | None,
    format_: str,
) -> None:
    """Draft a case for each prompt rule and tool that no case protects.

    A draft is kept only if it passes on the agent, and fails once its rule is deleted.
    """
    from goldgate.config.user_files import decode
    from goldgate.experiments.drafter import Drafter
    from goldgate.experiments.mutate import find_mutants
    from goldgate.experiments.suggest import Suggester, estimate_suggest
    from goldgate.experiments.variants import choose_suite
    from goldgate.records.secrets import Redactor
    from goldgate.report.experiments import suggest_estimate, suggestion_sections
    from goldgate.sampling.session import open_session
    from goldgate.suite.cases_file import SuiteOnDisk
    from goldgate.suite.revision import load

    texts = [decode(path.read_bytes(), str(path)) for path in notes]
    with options.local_job(config, concurrency) as job:
        revision = load(job.on_disk, job.environment, job.config)
        suite = choose_suite(revision.cases, suite)
        on_disk = SuiteOnDisk(job.repo.root, revision.settings, suite)
        cases = revision.active(suite)
        surface, mutants = find_mutants(job, revision, suite)
        model = model or revision.settings.judge.strict
        drafter = Drafter(model, surface, cases, texts, job.repo.root)
        estimate = estimate_suggest(job, surface, cases, mutants, drafter.likely_cost)
        click.echo(suggest_estimate(estimate, model, revision.settings.gate), err=True)
        if dry_run:
            _print_estimate(format_, {"estimate": estimate})
            return
        with open_session(job, revision, len(mutants)) as session:
            suggester = Suggester(session, surface, mutants, drafter)
            try:
                totals = suggester.run()
            finally:  # not before, since the agent may be running in the work tree
                on_disk.append(suggester.records)
    results, added = [*map(Redactor().record, suggester.results)], suggester.records
    sections = suggestion_sections(results, len(added), on_disk.target)
    _print_result(totals, format_, {"mutants": results, "added": added}, sections)


def _print_estimate(format_: str, data: dict[str, object]) -> None:
    """Print a dry run's JSON, if that is the format. Its text has gone to standard error."""
    from goldgate.report.json_ import SCHEMA, dumps

    if format_ == "json":
        click.echo(dumps({"schema": SCHEMA, **data}))


def _print_result(
    totals: "Totals", format_: str, data: dict[str, object], sections: Iterable["Section"]
) -> None:
    """Print `data` as JSON or `sections` as text; then raise if anything was left undone."""
    from goldgate.records.errors import GoldgateError
    from goldgate.records.secrets import Redactor
    from goldgate.report import terminal, wording
    from goldgate.report.json_ import SCHEMA, costs, dumps
    from goldgate.report.wording import sentence

    problems = [Redactor().text(sentence(problem)) for problem in totals.problems]
    if format_ == "json":
        click.echo(
            dumps({"schema": SCHEMA, **data, "problems": problems, **costs(totals.spending)})
        )
    else:
        terminal.show_sections(sections, wording.time_and_cost(totals.seconds, totals.spending))
    if problems:
        raise GoldgateError("\n".join(problems))
