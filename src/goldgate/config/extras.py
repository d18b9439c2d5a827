"""How to add one of goldgate's optional parts to the copy that is running."""

import json
from shlex import quote


def install_command(extra: str) -> str:
    """Return the shell command that adds an extra, such as `mcp`, to this installation."""
    from importlib.metadata import distribution

    return command_for(extra, distribution("goldgate").read_text("direct_url.json"))


def command_for(extra: str, direct_url: str | None) -> str:
    """Return that command, given the installer's record of where goldgate came from (PEP 610)."""
    # The bare name would install whatever a registry has under it.
    record, requirement = json.loads(direct_url or "{}"), f"goldgate[{extra}]"
    if vcs := record.get("vcs_info"):
        requirement += f" @ {vcs['vcs']}+{record['url']}@{vcs['commit_id']}"
    elif record:
        requirement += f" @ {record['url']}"
    return f"uv tool install {quote(requirement)}"
