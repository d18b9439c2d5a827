"""Timing one whole process from a cold start, and checking that it did the work."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.speed import own_tool, peer_tools

PATIENCE = 900  # seconds for one process


@dataclass(frozen=True)
class Result:
    seconds: float
    mib: float  # peak resident memory of the largest process
    fault: str | None  # why the time does not count


@contextmanager
def serving():
    """The stand-in's address. In its own process, since a child's peak memory starts at ours."""
    command = [sys.executable, Path(__file__).with_name("server.py")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield f"127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def measure(tool, load, address):
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="goldgate-speed-")))
        folder, env = home / "project", _environment(home, address)
        folder.mkdir()
        if tool == "goldgate":
            command = own_tool.prepare(load, folder, env, stack)
        else:
            command = peer_tools.prepare(tool, load, folder, env)
        _post(address, "/reset", asdict(load))
        seconds, mib, status = _time(command, folder, env, home / "log")
        log = (home / "log").read_text(errors="replace")
    fault = find_fault(load, _post(address, "/counts", {}), status, log)
    if fault:
        print(f"{tool} {fault}; its output ends:\n{log[-1500:]}", file=sys.stderr)
    return Result(seconds, mib, fault)


def find_fault(load, counts, status, log):
    """Each case must have had one agent call and one judge call, and be reported as passed."""
    cases = 0 if load.unrelated else load.cases
    said = re.findall(r"([\d,]+)(?:/[\d,]+ pass| passed)", log)
    passed = int(said[-1].replace(",", "")) if said else 0
    if status and not said:
        return "aborts"
    if load.unrelated and "verdict=pass" not in log:
        return "gives no verdict"
    if passed < cases:
        return f"loses {cases - passed}"
    for service, calls in (("agent", cases), ("judge", cases if load.judged else 0)):
        if counts[service] != {str(number): 1 for number in range(calls)}:
            return f"makes {sum(counts[service].values())} {service} calls, not one a case"
    return f"exits with {status}" if status else None


def _environment(home, address):
    """Nothing of the user's. The proxy refuses everything: promptfoo reports its own opt-out."""
    url = f"http://{address}"
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "CI": "true",
        "AGENT_URL": f"{url}/agent",
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "not-a-real-key",
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), url),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
    }


def _time(command, folder, env, log):
    with log.open("ab") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=env, process_group=0, **streams)
        limit = threading.Timer(PATIENCE, os.killpg, (process.pid, signal.SIGKILL))
        limit.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            limit.cancel()
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    per_mib = 2**20 if sys.platform == "darwin" else 2**10
    return seconds, usage.ru_maxrss / per_mib, process.returncode


def _post(address, path, data):
    connection = HTTPConnection(address)
    connection.request("POST", path, json.dumps(data))
    return json.load(connection.getresponse())
