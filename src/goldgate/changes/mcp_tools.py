"""How two listings of a suite's MCP servers differ."""

from collections.abc import Iterator

from goldgate.records.errors import Quoting
from goldgate.records.report import Change
from goldgate.records.trials import Run, Tools


def tool_changes(before: Tools, after: Tools, path: str) -> Iterator[Change]:
    for server in sorted(before.keys() | after.keys()):
        old, new = (
            {tool["name"]: tool for tool in side.get(server, [])} for side in (before, after)
        )
        for name in sorted(old.keys() | new.keys()):
            if name not in old or name not in new:
                what = "added" if name in new else "removed"
            else:
                keys = sorted(old[name].keys() | new[name].keys())
                parts = [key for key in keys if old[name].get(key) != new[name].get(key)]
                what = f"{', '.join(parts)} changed" if parts else ""
            if what:
                yield Change("tool", path, None, name, f"tool `{name}` of `{server}`: {what}")


def outside_changes(stored: Run, tools: Tools, model: str | None) -> list[str]:
    """Sentences on what is no longer as it was in a stored run of the same fingerprint."""
    both = stored.mcp_tools.keys() & tools.keys()
    before, after = ({name: side[name] for name in both} for side in (stored.mcp_tools, tools))
    drift = "Drift outside the repository: "
    found = [f"{drift}MCP {change.summary}." for change in tool_changes(before, after, "")]
    earlier = {stored.agent_model, *(trial.answer.model for trial in stored.trials)}
    if model and stored.agent_model and model not in earlier:  # an agent may use several
        names = f"`{model}`, and was `{stored.agent_model}`"
        found.append(Quoting(f"{drift}the model that answers is ", names, ".", instead="another"))
    return found
