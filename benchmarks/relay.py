"""What the relay adds to a model call, and whether it ever credits one to the wrong trial.

uv run python -m benchmarks.relay [delay | crediting] [--trials N]
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from tests.project import Project
from tests.relay.rig import Rig
from tests.relay.servers import APP, SERVER, STYLES, is_credited_rightly, orders, sampled
from tests.standins.sampling_model import SamplingModel
from tests.standins.server import Reply

# The agent times the same calls through the relay and past it, in turn, on open connections.
TIMER = """
import time
def answer(size):
    bases = {"relayed": os.environ["OPENAI_BASE_URL"], "direct": os.environ["DIRECT"]}
    lines = {k: http.client.HTTPConnection(urllib.parse.urlsplit(v).netloc) for k, v in bases.items()}
    times = {name: [] for name in lines}
    text = "Where is the order that I made? " * 31 + "At 9:30"
    said = [{"role": role, "content": text} for role in ("assistant", "user")] * max(size // 2, 1)
    for number in range(200 if size else 10):
        body = json.dumps({"model": "gpt-4o", "messages": said, "seed": number, "stream": not size})
        for name, line in lines.items():
            began = time.monotonic()
            line.request("POST", "/v1/chat/completions", body, {"api-key": os.environ["OPENAI_API_KEY"]})
            reply = line.getresponse()
            if size:
                reply.read()
                times[name].append(time.monotonic() - began)
            else:  # each event says when it was sent
                times[name] += [time.monotonic() - float(event[6:]) for event in reply if event.strip()]
    return json.dumps(times)
"""  # noqa: E501


def events():
    for _ in range(20):
        time.sleep(0.01)
        yield f"data: {time.monotonic()}\n\n".encode()


def delay(rig, model, _):
    stream = {"content-type": "text/event-stream"}
    model.behave = lambda seen: Reply(events(), headers=stream) if seen.body["stream"] else "Soon."
    rig.commit(TIMER)
    print("| call | direct, ms | relayed, ms | added, ms |\n|---|---|---|---|")
    for size in (2, 20, 100, 0):
        [answer] = rig.ask([size])
        times = json.loads(answer.output)
        direct, relayed = (1000 * statistics.median(times[way]) for way in ("direct", "relayed"))
        what = f"a request of {size} kB" if size else "each event of a stream"
        print(f"| {what} | {direct:.2f} | {relayed:.2f} | {relayed - direct:.2f} |")


def crediting(rig, model, trials):
    model.behave, model.latency = sampled, 0.02
    print("| sub-agent's call | trials | credited wrongly | run twice | paid for twice |")
    print("|---|---|---|---|---|")
    for style in STYLES:
        rig.commit(APP % style)
        visits = Path(os.environ["VISITS"])
        visits.write_text("")
        model.requests.clear()
        inputs = orders(trials // len(STYLES), different=150)
        answers = rig.ask(inputs, agent=replace(SERVER, concurrency=64), budget=(1e6, 10**6))
        wrong = sum(not is_credited_rightly(*each) for each in zip(inputs, answers, strict=True))
        twice = len(visits.read_text()) - len(inputs)
        wasted = len(model.requests) - sum(len(answer.model_calls) for answer in answers)
        print(f"| {style} | {len(inputs)} | {wrong} | {twice} | {wasted} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("delay", "crediting"))
    parser.add_argument("--trials", type=int, default=10_000)
    options = parser.parse_args()
    for part in (delay, crediting):
        if options.part in (None, part.__name__):
            with tempfile.TemporaryDirectory() as folder, SamplingModel() as model:
                os.environ |= model.environment | {
                    "DIRECT": model.url,
                    "VISITS": f"{folder}/visits",
                }
                part(Rig(Project(Path(folder, "project"))), model, options.trials)


if __name__ == "__main__":
    main()
