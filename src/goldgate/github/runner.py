"""What the job gets from its runner and leaves with it: inputs, outputs, summary, annotations."""

import os
import posixpath
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from goldgate.config.environment import Environment
from goldgate.config.settings import SETTINGS_FILE
from goldgate.github.api import GitHubRefusal
from goldgate.records.errors import GoldgateError, UsageError
from goldgate.records.report import Place, Report
from goldgate.records.tally import Tally
from goldgate.report import markdown, terminal
from goldgate.report.links import Links
from goldgate.report.plain import clip, plain
from goldgate.report.wording import unplaced, why_it_blocks

Level = Literal["error", "warning", "notice"]

# The model SDK and the settings' `${NAME}` read these from the environment.
_EXPORTED = {"anthropic-api-key": "ANTHROPIC_API_KEY", "agent-url": "AGENT_URL"}
_MOST_PER_LEVEL = 10  # GitHub drops the rest
_LONGEST_ANNOTATION = 1000


@dataclass(frozen=True)
class Inputs:
    """The action's inputs, as a runner or a user's own step passes them."""

    github_token: str | None = field(repr=False)
    config: str
    concurrency: str
    shard: str
    junit: str
    json: str
    html: str
    environment: Environment  # the job's, with the inputs that are read as variables

    def parallelism(self) -> int | None:
        """Return `concurrency` as a number, or None if it is not given."""
        if not self.concurrency:
            return None
        if not self.concurrency.isdecimal() or not int(self.concurrency):
            raise UsageError(f"concurrency: expected a number above 0, not {self.concurrency!r}")
        return int(self.concurrency)


def read_inputs(environment: Environment) -> Inputs:
    def given(name: str) -> str:
        # A runner keeps a name's hyphens; a shell needs underscores.
        key = f"INPUT_{name.upper()}"
        return (environment.get(key) or environment.get(key.replace("-", "_"), "")).strip()

    # A secret that the job may not read arrives as an empty string.
    exported = {variable: given(name) for name, variable in _EXPORTED.items() if given(name)}
    return Inputs(
        given("github-token") or environment.get("GITHUB_TOKEN") or environment.get("GH_TOKEN"),
        posixpath.normpath(given("config") or SETTINGS_FILE),
        given("concurrency"),
        given("shard"),
        given("junit"),
        given("json"),
        given("html"),
        environment | exported,
    )


def write_results(report: Report, inputs: Inputs, links: Links, *, partial: bool) -> None:
    """Write the job's outputs, summary, log and annotations, and the files that were asked for.

    `partial` is for one shard's cases, which make no verdict.
    """
    environment = inputs.environment
    _set_outputs(
        environment,
        {
            "verdict": "partial" if partial else str(report.verdict),
            "pass-rate": _rate(report.head_rate),
            "base-pass-rate": _rate(report.base_rate),
            "regressed": ",".join(case.id for case in report.having("regressed")),
        },
    )
    if partial:
        _add_summary(
            environment, f"Shard {markdown.escape(inputs.shard)}; the merging job decides.\n"
        )
    _add_summary(environment, markdown.summary(report, links))
    terminal.show(report, on_github=True)
    for annotation in () if partial else annotations(report):
        annotate(*annotation)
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
    _set_outputs(environment, {"verdict": "skipped"})
    _add_summary(environment, f"Nothing to evaluate: {markdown.escape(why)}.")
    print(plain(f"Nothing to evaluate: {why}."))


@contextmanager
def warn_on_fault(faults: list[str], may_write: bool = True) -> Iterator[None]:
    """Turn a failure to reach GitHub into a warning, added to `faults`. The verdict stands."""
    try:
        yield
    except GoldgateError as error:
        if isinstance(error, GitHubRefusal) and not may_write:
            annotate("notice", "this job's token cannot comment; see the job summary")
            return
        annotate("warning", str(error))
        faults.append(str(error))


def annotate(
    level: Level, message: str, place: Place | None = None, title: str = "goldgate"
) -> None:
    """Print an annotation, which GitHub shows on the job and beside the line."""
    where = {"file": place.path, "line": place.line} if place else {}
    properties = ",".join(
        f"{name}={_escape(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in (where | {"title": title}).items()
        if value is not None
    )
    sys.stdout.write(f"::{level} {properties}::{_escape(message)}\n")


class Annotation(NamedTuple):
    level: Level
    message: str
    place: Place | None = None
    title: str = "goldgate"


def annotations(report: Report) -> list[Annotation]:
    """Return the report's most urgent annotations, as many as GitHub will show."""
    count: Counter[Level] = Counter()
    kept = []
    for annotation in _most_urgent_first(report):
        count[annotation.level] += 1
        if count[annotation.level] <= _MOST_PER_LEVEL:
            kept.append(annotation)
    return kept


def _most_urgent_first(report: Report) -> Iterator[Annotation]:
    red: Level = "error" if report.exit_status else "warning"
    for problem in (*report.blockers, *report.problems):
        yield Annotation(red, unplaced(problem), problem.place)
    yield from _causes(report, red)
    yield from _scores(report, red)
    yield from _golden_edits(report, red)
    drift = red if report.kind == "drift" else "warning"
    levels: dict[str | None, Level] = {"regressed": red, "drifted": drift, "errored": "warning"}
    reported = {None, *(problem.detail for problem in report.problems)}
    for case in report.cases:
        if case.outcome == "errored" and case.reason in reported:
            continue
        level = levels.get(case.outcome) or ("warning" if case.outcome == "new" else None)
        if level and (case.reason or case.outcome != "new"):
            outcome = "is new and fails" if case.outcome == "new" else case.outcome
            message = ": ".join(filter(None, (f"{case.id} {outcome}", case.reason)))
            yield Annotation(level, message, case.place, f"Case {outcome}")


def _causes(report: Report, level: Level) -> Iterator[Annotation]:
    """Yield an annotation for each changed line that was found to break cases."""
    broken: dict[Place, list[str]] = {}
    for case in report.having("regressed"):
        for place in case.cause or ():
            together = " (only together with another change)" if len(case.cause or ()) > 1 else ""
            broken.setdefault(place, []).append(case.id + together)
    for place, ids in broken.items():
        yield Annotation(level, f"This change breaks {', '.join(ids)}", place, "Cause")


def _scores(report: Report, level: Level) -> Iterator[Annotation]:
    """Yield an annotation for each score that blocks, at the case that moved most."""
    for score in report.blocking_scores:
        furthest = {(score.suite, moved.id) for moved in score.moved[:1]}
        place = next((c.place for c in report.cases if (c.suite, c.id) in furthest), None)
        yield Annotation(level, why_it_blocks(score, report), place, "Past its limit")


def _golden_edits(report: Report, red: Level) -> Iterator[Annotation]:
    in_the_way = set(report.edits_in_the_way)
    for edit in report.golden_edits:
        if edit.kind == "added":
            continue
        mild: Level = "warning" if edit.needs_acceptance else "notice"
        masks = ", which hides a failure" if edit.hides_failure else ""
        message = ": ".join(
            filter(None, (f"{edit.id} {edit.verb}{masks}", "; ".join(edit.details)))
        )
        place = Place(edit.path, edit.line) if edit.path else None
        yield Annotation(red if edit in in_the_way else mild, message, place, "Golden edit")


def _set_outputs(environment: Environment, outputs: Mapping[str, str]) -> None:
    # One line each, so that no value can add an output.
    lines = "".join(f"{name}={plain(text)}\n" for name, text in outputs.items())
    _append(environment.get("GITHUB_OUTPUT"), lines)


def _add_summary(environment: Environment, markdown: str) -> None:
    _append(environment.get("GITHUB_STEP_SUMMARY"), markdown.rstrip() + "\n")


def _rate(tally: Tally | None) -> str:
    return str(round(tally.rate, 4)) if tally and tally.trials else ""


def _save(name: str, text: str) -> None:
    """Write a file, owned like the folder that it goes into."""
    # In a container we are root, but later steps must be able to remove what we made.
    path = Path(name).absolute()
    try:
        made = [folder for folder in path.parents if not folder.exists()]
        owner = path.parents[len(made)].stat()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        for each in (path, *made) if os.geteuid() == 0 else ():
            os.lchown(each, owner.st_uid, owner.st_gid)
    except OSError as error:
        annotate("warning", f"cannot write {name}: {error.strerror}")


def _append(path: str | None, text: str) -> None:
    if path:
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)


def _escape(text: str) -> str:
    return clip(plain(text), _LONGEST_ANNOTATION).replace("%", "%25")
