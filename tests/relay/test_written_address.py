"""A Node client that reads no base-URL variable."""

import shutil
import subprocess
from importlib.resources import files

import pytest

PRELOAD = files("goldgate.agents") / "node_worker/trial_tags.cjs"
FETCH = """globalThis.fetch = (url) => console.log(String(url));
require(process.argv[1]);
for (const url of process.argv.slice(2)) fetch(url);"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_only_calls_to_a_relayed_provider_are_led_to_its_port():
    relay = {
        "GOLDGATE_RELAY_PORTS": "7001 7002",
        "GOLDGATE_RELAY_ORIGINS": "https://one.invalid https://two.invalid",
    }
    others = ["https://two.invalid.invalid/v1/chat", "https://two.invalid/docs"]
    command = [
        shutil.which("node"),
        "-e",
        FETCH,
        PRELOAD,
        "https://two.invalid/v1/chat?a=1",
        *others,
    ]
    done = subprocess.run(command, env=relay, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["http://127.0.0.1:7002/v1/chat?a=1", *others]


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_calls_to_the_ai_gateway_are_led_to_its_variable():
    urls = ["https://ai-gateway.vercel.sh/v4/ai", "https://ai-gateway.vercel.sh.invalid/v4/ai"]
    command = [shutil.which("node"), "-e", FETCH, PRELOAD, *urls]  # whose `fetch` only prints
    relay = {"GOLDGATE_AI_GATEWAY_URL": "http://127.0.0.1:7001/"}
    done = subprocess.run(command, env=relay, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["http://127.0.0.1:7001/v4/ai", urls[1]]
