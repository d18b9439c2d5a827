"""`goldgate suggest`."""

from pathlib import Path

import click

from goldgate.cli import experiment, options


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
def command(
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
    from goldgate.experiments.bench import one_suite
    from goldgate.experiments.drafter import Drafter
    from goldgate.experiments.estimates import for_suggest, targets
    from goldgate.experiments.suggest import Suggesting
    from goldgate.records.secrets import Redactor
    from goldgate.report.experiments import suggest_estimate, suggestion_sections
    from goldgate.sampling.session import open_session
    from goldgate.suite.appending import SuiteOnDisk
    from goldgate.suite.revision import load

    texts = [decode(path.read_bytes(), str(path)) for path in notes]
    with options.local_job(config, concurrency) as job:
        revision = load(job.on_disk, job.environment, job.config)
        suite = one_suite(revision.cases, suite)
        on_disk, cases = (
            SuiteOnDisk(job.repo.root, revision.settings, suite),
            revision.active(suite),
        )
        surface, mutants = targets(job, revision, suite)
        model = model or revision.settings.judge.strict
        drafter = Drafter(model, surface, cases, texts, job.repo.root)
        estimate = for_suggest(job, surface, cases, mutants, drafter.likely_cost)
        click.echo(suggest_estimate(estimate, model, revision.settings.gate), err=True)
        if dry_run:
            experiment.print_estimate(format_, {"estimate": estimate})
            return
        with open_session(job, revision, len(mutants)) as session:
            suggesting = Suggesting(session, surface, mutants, drafter)
            try:
                totals = suggesting.carry_out()
            finally:  # not before, since the agent may be running in the work tree
                on_disk.append(suggesting.records)
    results, added = [*map(Redactor().record, suggesting.results)], suggesting.records
    sections = suggestion_sections(results, len(added), on_disk.target)
    experiment.print_result(totals, format_, {"mutants": results, "added": added}, sections)
