"""Adding a smoke run to git's pre-push hook, whatever that hook already does."""

import os
import re
import shlex
import sysconfig
from pathlib import Path

from goldgate.config.settings import SETTINGS_FILE
from goldgate.git.process import Git
from goldgate.records.errors import UsageError

_MARK = b"# Added by `goldgate init --hook`. Skip it once with `git push --no-verify`."
_SHELL_SHEBANG = re.compile(rb"#!.*\b(ba|da|z)?sh\b.*\n")


def install_hook(root: Path) -> str:
    """Make the pre-push hook run the smoke cases, and return a line that says what was done."""
    hook = root / Git(root).line("rev-parse", "--git-path", "hooks") / "pre-push"
    if hook.parent.exists() and not hook.parent.is_dir():
        raise UsageError(f"hooks are off, as core.hooksPath is {hook.parent}; unset it first")
    name = os.path.relpath(hook, root)
    old = hook.read_bytes() if hook.exists() else b""
    if _MARK in old:
        return f"Left {name}: it already runs the smoke cases"
    if not os.path.lexists(hook):
        hook.parent.mkdir(parents=True, exist_ok=True)
        _create(hook, b"")
        return f"Wrote {name}"
    shebang = _SHELL_SHEBANG.match(old)
    if shebang and not hook.is_symlink() and os.access(hook, os.X_OK):
        # Edited in place, since hook managers find it by name. Ours is first: the rest may `exit`.
        hook.write_bytes(shebang[0] + _smoke_run() + old[shebang.end() :])
        return f"Added the smoke run to {name}, ahead of what it already does"
    kept = hook.with_name("pre-push.before-goldgate")
    if os.path.lexists(kept):
        raise UsageError(f"{kept} is in the way; move it, and run `goldgate init --hook` again")
    hook.rename(kept)
    _create(hook, b'if [ -x "$0.before-goldgate" ]; then exec "$0.before-goldgate" "$@"; fi\n')
    return f"Wrote {name}, which goes on to your own hook, now named {kept.name}"


def _create(hook: Path, rest: bytes) -> None:
    hook.write_bytes(b"#!/bin/sh\n" + _smoke_run() + rest)
    hook.chmod(0o755)


def _smoke_run() -> bytes:
    """Return the lines of shell that run the smoke cases."""
    # They test for the settings, since other repositories may share the hooks folder. They leave
    # standard input unread, since the rest of the hook may need git's list of refs.
    scripts = shlex.quote(sysconfig.get_path("scripts"))
    return _MARK + os.fsencode(
        f"\nif [ -f {SETTINGS_FILE} ]; then (\n"
        "  unset $(git rev-parse --local-env-vars)\n"
        f'  PATH="$PATH":{scripts} goldgate run --tag smoke </dev/null\n'
        ") || exit; fi\n"
    )
