"""The workflow that `goldgate init` writes."""

import textwrap
from importlib.resources import files

from jinja2 import Template


def workflow(*, host: bool, branch: str, uses: str, steps: str = "") -> str:
    """`uses` is `owner/repo@ref` or a local `./path`; `steps` is a YAML list, run before it."""
    if host:
        place, at, ref = uses.partition("@")
        uses = f"{place.rstrip('/')}/host{at}{ref}"
    source = files(__package__).joinpath("workflow.yml.j2").read_text(encoding="utf-8")
    template: Template = Template(source, trim_blocks=True, keep_trailing_newline=True)
    return template.render(branch=branch, uses=uses, steps=textwrap.dedent(steps).strip())
