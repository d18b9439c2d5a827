"""`goldgate mutate`."""

import click

from goldgate.cli import experiment, options


@click.command("mutate")
@click.option("--dry-run", is_flag=True, help="Only estimate the calls.")
@options.suite_option
@options.config_option
@options.concurrency_option
@options.format_option
def command(
    dry_run: bool, suite: str | None, config: str, concurrency: int | None, format_: str
) -> None:
    """Delete each prompt rule and tool in turn; list those that no case misses.

    Exits 1 if there is one.
    """
    from goldgate.experiments.bench import as_observed, one_suite
    from goldgate.experiments.mutants import mutants_of
    from goldgate.experiments.mutate import FIRST_WAVE, mutate
    from goldgate.gate.record import surface_of
    from goldgate.gate.run import choose_cases
    from goldgate.records.errors import UsageError
    from goldgate.records.secrets import Redactor
    from goldgate.report.experiments import mutant_sections
    from goldgate.report.json_ import SCHEMA, dumps
    from goldgate.sampling.session import open_session
    from goldgate.suite.revision import load

    with options.local_job(config, concurrency) as job:
        revision = load(job.on_disk, job.environment, job.config)
        chosen = choose_cases(revision)
        suite = one_suite(chosen, suite)
        surface, cases = as_observed(job, surface_of(revision, suite)), chosen[suite]
        if not (mutants := list(mutants_of(surface))):
            raise UsageError("no prompt or tool was found in the agent's files; check `watch`")
        least, most = len(mutants) * min(FIRST_WAVE, len(cases)), len(mutants) * len(cases)
        click.echo(
            f"{len(mutants)} deletions, {len(cases)} cases: {least:,} to {most:,} agent calls, "
            "and a few more to confirm each catch.",
            err=True,
        )
        if dry_run:
            if format_ == "json":
                click.echo(dumps({"schema": SCHEMA, "estimated_calls": [least, most]}))
            return
        with open_session(job, revision, len(mutants)) as session:
            results, totals = mutate(session, surface, cases, mutants)
    results = [*map(Redactor().record, results)]
    experiment.print_result(totals, format_, {"mutants": results}, mutant_sections(results))
    if any(result.fate == "missed" for result in results):
        raise click.exceptions.Exit(1)
