"""What a job leaves behind for people and for later steps."""

import os
from pathlib import Path

from goldgate.config.environment import Environment
from goldgate.github import job_log
from goldgate.github.annotations import annotations
from goldgate.github.inputs import Inputs
from goldgate.records.report import Report
from goldgate.records.tally import Tally
from goldgate.report import markdown, terminal
from goldgate.report.links import Links
from goldgate.report.plain import plain


def write_results(report: Report, inputs: Inputs, links: Links, *, partial: bool) -> None:
    """`partial`: one shard's cases, which make no verdict."""
    environment = inputs.environment
    job_log.set_outputs(
        environment,
        {
            "verdict": "partial" if partial else str(report.verdict),
            "pass-rate": _rate(report.head_rate),
            "base-pass-rate": _rate(report.base_rate),
            "regressed": ",".join(case.id for case in report.having("regressed")),
        },
    )
    if partial:
        job_log.add_summary(
            environment, f"Shard {markdown.escape(inputs.shard)}; the merging job decides.\n"
        )
    job_log.add_summary(environment, markdown.summary(report, links))
    terminal.show(report, on_github=True)
    for annotation in () if partial else annotations(report):
        job_log.annotate(*annotation)
    if inputs.junit:
        from goldgate.report.junit import as_junit

        _save(inputs.junit, as_junit(report))
    if inputs.json:
        from goldgate.report.json_ import as_json

        _save(inputs.json, as_json(report))
    if inputs.html and report.relevant:
        from goldgate.report.page import as_html

        _save(inputs.html, as_html(report, links))


def write_skip(why: str, environment: Environment) -> None:
    job_log.set_outputs(environment, {"verdict": "skipped"})
    job_log.add_summary(environment, f"Nothing to evaluate: {markdown.escape(why)}.")
    print(plain(f"Nothing to evaluate: {why}."))


def _rate(tally: Tally | None) -> str:
    return str(round(tally.rate, 4)) if tally and tally.trials else ""


def _save(name: str, text: str) -> None:
    """In a container we are root, but later steps must be able to remove what we made."""
    path = Path(name).absolute()
    try:
        made = [folder for folder in path.parents if not folder.exists()]
        owner = path.parents[len(made)].stat()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        for each in (path, *made) if os.geteuid() == 0 else ():
            os.lchown(each, owner.st_uid, owner.st_gid)
    except OSError as error:
        job_log.annotate("warning", f"cannot write {name}: {error.strerror}")
