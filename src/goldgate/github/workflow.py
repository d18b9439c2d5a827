"""The workflow that `goldgate init` writes."""

import textwrap
from collections.abc import Collection, Sequence
from importlib.resources import files

from jinja2 import Template

# Not under HOME, which differs in the container. The runner mounts this, and rewrites the variable.
_UV_CACHE = "${{ runner.temp }}/uv-cache"
_CACHED = {"python": [_UV_CACHE], "node": ["~/.npm", "~/.local/share/pnpm/store", "~/.cache/yarn"]}


def workflow(
    *,
    host: bool,
    branch: str,
    uses: str,
    steps: str = "",
    secrets: Sequence[str] = ("ANTHROPIC_API_KEY",),
    has_url: bool = False,
    caches: Collection[str] = (),
) -> str:
    """Return the workflow's YAML.

    `uses` is `owner/repo@ref` or a local `./path`. `steps` is a YAML list, run before it. `caches`
    names the languages, `python` or `node`, whose downloads are kept between jobs.
    """
    if host:
        place, at, ref = uses.partition("@")
        uses = f"{place.rstrip('/')}/host{at}{ref}"
    source = files(__package__).joinpath("workflow.yml.j2").read_text(encoding="utf-8")
    template: Template = Template(source, trim_blocks=True, keep_trailing_newline=True)
    env = {name: "${{ secrets." + name + " }}" for name in secrets}
    inputs = {"anthropic-api-key": key} if (key := env.pop("ANTHROPIC_API_KEY", "")) else {}
    inputs |= {"agent-url": "${{ vars.AGENT_URL }}"} if has_url else {}
    inputs |= {"html": "goldgate.html"}
    env |= {"UV_CACHE_DIR": _UV_CACHE} if "python" in caches else {}
    return template.render(
        cached=[path for language in sorted(caches) for path in _CACHED[language]],
        branch=branch,
        uses=uses,
        steps=textwrap.dedent(steps).strip(),
        given={"with": inputs, "env": env},
    )
