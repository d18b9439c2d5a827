"""What a job tells its runner: annotations, outputs and the summary."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from goldgate.config.environment import Environment
from goldgate.github.client import GitHubRefusal
from goldgate.records.errors import GoldgateError
from goldgate.records.report import Place
from goldgate.report.plain import clip, plain

Level = Literal["error", "warning", "notice"]

_LONGEST_ANNOTATION = 1000


def annotate(
    level: Level, message: str, place: Place | None = None, title: str = "goldgate"
) -> None:
    where = {"file": place.path, "line": place.line} if place else {}
    properties = ",".join(
        f"{name}={_escape(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in (where | {"title": title}).items()
        if value is not None
    )
    sys.stdout.write(f"::{level} {properties}::{_escape(message)}\n")


@contextmanager
def verdict_stands(faults: list[str], may_write: bool = True) -> Iterator[None]:
    """Failing to tell GitHub is only a warning, which is added to `faults`."""
    try:
        yield
    except GoldgateError as error:
        if isinstance(error, GitHubRefusal) and not may_write:
            annotate("notice", "this job's token cannot comment; see the job summary")
            return
        annotate("warning", str(error))
        faults.append(str(error))


def set_outputs(environment: Environment, outputs: Mapping[str, str]) -> None:
    # One line each, so that no value can add an output.
    lines = "".join(f"{name}={plain(text)}\n" for name, text in outputs.items())
    _append(environment.get("GITHUB_OUTPUT"), lines)


def add_summary(environment: Environment, markdown: str) -> None:
    _append(environment.get("GITHUB_STEP_SUMMARY"), markdown.rstrip() + "\n")


def _append(path: str | None, text: str) -> None:
    if path:
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)


def _escape(text: str) -> str:
    return clip(plain(text), _LONGEST_ANNOTATION).replace("%", "%25")
