"""The text of the files that `init` writes: settings, cases and a workflow."""

import json
import re
import textwrap
from collections.abc import Collection, Sequence
from importlib import resources
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from jinja2 import Template
from msgspec import to_builtins

from goldgate.config.settings import Agent, JudgeSettings, Suite
from goldgate.git.repository import Repository
from goldgate.onboarding.needs import ANTHROPIC, Needs
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.records.errors import UsageError

GREETING = "Hello! What can you do?"

WORKFLOW = ".github/workflows/goldgate.yml"
PLACEHOLDER = "OWNER/goldgate@REF"

_SETUP_NODE = "actions/setup-node@820762786026740c76f36085b0efc47a31fe5020  # v7.0.0"
_NAME = r"[\w.-]+/[\w.-]+"
# Not under HOME, which differs in the container. The runner mounts this, and rewrites the variable.
_UV_CACHE = "${{ runner.temp }}/uv-cache"
_CACHED = {"python": [_UV_CACHE], "node": ["~/.npm", "~/.local/share/pnpm/store", "~/.cache/yarn"]}


def settings_text(name: str, suite: Suite, judge: JudgeSettings | None = None) -> str:
    """Return a `goldgate.toml` with one suite, leaving out what has its default value."""
    lines = [f"[suites.{name}]", f"cases = {_toml(suite.cases[0])}"]
    if suite.watch:
        lines.append(f"watch = {_toml(suite.watch)}")
    lines += ["", f"[suites.{name}.agent]"]
    # The settings that name the agent go before those that every kind has.
    given = sorted(to_builtins(suite.agent).items(), key=lambda x: x[0] in Agent.__struct_fields__)
    lines += [f"{key} = {_toml(value)}" for key, value in given]
    if judge and judge != JudgeSettings():
        lines += ["", "[judge]", f"cheap = {_toml(judge.cheap)}", f"strict = {_toml(judge.strict)}"]
    return "\n".join(lines) + "\n"


def cases_text(tools: list[str], *, are_mocked: bool) -> str:
    """Return one case that any agent should pass, and drafts that show the other checks.

    With `are_mocked`, the draft for each tool also has a place for the tool's result.
    """
    question = "TODO: a question that your users ask"
    drafts: dict[str, dict[str, Any]] = {
        "states-a-fact": {
            "input": question,
            "must_include": ["TODO: a phrase that the answer needs"],
        },
        "meets-a-rubric": {
            "input": question,
            "rubric": "TODO: one thing that is true of a good answer",
        },
    }
    for tool in tools[:10]:
        drafts[f"calls-{tool}"] = {
            "input": f"TODO: a request that needs {tool}",
            "must_call": [tool],
        }
        if are_mocked:
            drafts[f"calls-{tool}"]["tool_results"] = {tool: "TODO: what the tool returns"}
    if not tools:
        drafts["calls-a-tool"] = {
            "input": "TODO: a request that needs a tool",
            "must_call": ["TODO: the tool's name"],
        }
    greeting = {"id": "answers-a-greeting", "tags": ["smoke"], "input": GREETING}
    cases: list[dict[str, Any]] = [greeting | {"must_match": [r"\w"]}]
    cases += [{"id": name, "draft": True, **draft} for name, draft in drafts.items()]
    return "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases)


def workflow_text(
    files: ProjectFiles, agents: list[Agent], needs: Needs, path: str, uses: str, branch: str
) -> str:
    """Return a workflow that `uses` this action, and records baselines on `branch`.

    `path` is any file of the agent, by which its Node version is found.
    """
    uses_node = any(agent.language == "node" for agent in agents)
    is_local = any(agent.program or is_loopback(agent.address) for agent in agents)
    # The container has Python and uv alone; the runner has other toolchains, and its localhost.
    host = needs.needs_runner or uses_node or is_local
    pinned = files.nearest(path, ".nvmrc", ".node-version")
    steps = ""
    if pinned and uses_node:
        steps = f"- uses: {_SETUP_NODE}\n  with:\n    node-version-file: {json.dumps(pinned)}"
    has_url = any(agent.address == "${AGENT_URL}" for agent in agents)
    text = workflow(
        host=host,
        branch=branch,
        uses=uses,
        steps=steps,
        secrets=[*needs.keys, *judge_key(needs)],
        has_url=has_url,
        caches=_caches(agents),
    )
    if uses == PLACEHOLDER:
        text = text.replace("@REF\n", "@REF  # PLACEHOLDER: fill in OWNER and REF\n")
    return text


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
    source = resources.files(__package__).joinpath("workflow.yml.j2").read_text(encoding="utf-8")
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


def choose_action(given: str | None) -> str:
    """Return OWNER/REPO@REF: as given, else where this goldgate came from, else a placeholder."""
    if given is None:
        return installed_from(distribution("goldgate").read_text("direct_url.json")) or PLACEHOLDER
    if not re.fullmatch(rf"{_NAME}@[\w./-]+", given):
        raise UsageError(f"--action: expected OWNER/REPO@REF, not {given!r}")
    return given


def installed_from(direct_url: str | None) -> str | None:
    """Return OWNER/REPO@COMMIT from the text of a `direct_url.json` (PEP 610), if on GitHub."""
    record = json.loads(direct_url or "{}")
    url, commit = record.get("url", ""), record.get("vcs_info", {}).get("commit_id")
    folder = Path(unquote(urlsplit(url).path))
    if url.startswith("file:") and (folder / ".git").exists():
        with Repository(folder) as checkout:
            origin = checkout.origin()
            url, commit = origin.url if origin else "", commit or checkout.commit("HEAD")
    name = re.search(rf"(?://|@)github\.com[:/]({_NAME}?)(\.git)?/?$", url)
    return f"{name[1]}@{commit}" if name and commit else None


def judge_key(needs: Needs) -> tuple[str, ...]:
    """Return the name of the judge's key, or nothing if the judge uses the agent's."""
    return () if needs.vendor and needs.vendor.judge else ANTHROPIC.keys


def is_loopback(address: str | None) -> bool:
    return bool(re.match(r"https?://(localhost|127\.0\.0\.1|\[::1\])([:/]|$)", address or ""))


def _caches(agents: list[Agent]) -> set[str]:
    """Return the languages whose packages a `setup` may download."""
    return {agent.language or "python" for agent in agents if agent.setup}


def _key(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else _toml(name)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key(key)} = {_toml(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)  # strings and numbers are the same in TOML
