"""How to add one of goldgate's optional parts to the copy that is running."""

import json
from shlex import quote


def install_command(extra: str) -> str:
    from importlib.metadata import distribution

    return command_for(extra, distribution("goldgate").read_text("direct_url.json"))


def command_for(extra: str, direct_url: str | None) -> str:
    """From the installer's record of origin (PEP 610): the bare name would ask a registry."""
    record, requirement = json.loads(direct_url or "{}"), f"goldgate[{extra}]"
    if vcs := record.get("vcs_info"):
        requirement += f" @ {vcs['vcs']}+{record['url']}@{vcs['commit_id']}"
    elif record:
        requirement += f" @ {record['url']}"
    return f"uv tool install {quote(requirement)}"
