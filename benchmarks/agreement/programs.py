"""Checkouts, and the programs that run in them."""

import os
import signal
import subprocess
from contextlib import suppress

from benchmarks.agreement import libraries
from benchmarks.agreement.model.rules import KEYS
from tests.real.packages import NO_TELEMETRY

NOWHERE = "http://127.0.0.1:9"
PATIENCE_SECONDS = 600


def environment(model=None, has_key=True):
    """Returns the variables for a program, with every client pointed at loopback."""
    url = model.url if model else NOWHERE
    kept = ("PATH", "HOME", "LANG", "TMPDIR", "TZ")
    return {
        **{name: os.environ[name] for name in kept if name in os.environ},
        **NO_TELEMETRY,
        **(KEYS if has_key else dict.fromkeys(KEYS, "")),
        "ANTHROPIC_BASE_URL": url,
        "OPENAI_BASE_URL": f"{url}/v1",
        "GOOGLE_GEMINI_BASE_URL": url,
        "GITHUB_API_URL": NOWHERE,
        "LANGFUSE_BASE_URL": NOWHERE,
        "GIT_CONFIG_GLOBAL": os.devnull,
        "LIBRARIES": str(libraries.FOLDER / "pins"),
    }


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def commit(folder, files, branch):
    """Commits the files on a new branch, in a new repository if there is none."""
    write(folder, files)
    author = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    steps = (["init"], ["checkout", "-b", branch], ["add", "."], [*author, "commit", "-m", branch])
    for step in steps:
        subprocess.run(
            ["git", *step], cwd=folder, env=environment(), check=True, capture_output=True
        )


def run(command, folder, env, given=""):
    """Returns the finished process. One that hangs is killed, with its children."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        command, cwd=folder, env=env, text=True, start_new_session=True, **pipes
    ) as process:
        try:
            out, err = process.communicate(given, timeout=PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            out, err = "", f"killed after {PATIENCE_SECONDS} s"
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    return subprocess.CompletedProcess(command, process.returncode, out, err)
