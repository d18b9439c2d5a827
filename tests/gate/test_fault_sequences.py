"""Whatever the agent and the judge do, green means that every case was graded on head."""

import random

import pytest

from tests.standins.server import RESET, Reply, Server
from tests.toy import TOPICS, cases, prompt

FAULTS = [
    Reply({"error": "busy"}, 429),
    Reply({"error": "overloaded"}, 529),
    Reply({"error": "oops"}, 500),
    Reply("<html>Gateway</html>", headers={"content-type": "text/html"}),
    Reply(
        {}, headers={"content-length": 0, "connection": "close", "content-type": "application/json"}
    ),
    RESET,
]


@pytest.mark.usefixtures("quick_retries")
@pytest.mark.slow
def test_no_sequence_of_faults_is_green_without_a_graded_trial(toy, anthropic, monkeypatch):
    dice, rates, judged = random.Random(6), {"agent": 0, "judge": 0}, set()
    honest, cursed = anthropic.handle, set()

    def fault(service, request):
        doomed = any(
            f"{service} {topic}" in cursed for topic in TOPICS if topic.encode() in request.body
        )
        return dice.choice(FAULTS) if doomed or dice.random() < rates[service] else None

    def judge(request):
        if reply := fault("judge", request):
            return reply
        judged.update(topic for topic in TOPICS if topic.encode() in request.body)
        return honest(request)

    def agent(request):
        return fault("agent", request) or Reply(f"right {request.json['input']} {dice.random()}")

    anthropic.handle = judge
    verdicts = []
    with Server(agent) as server:
        monkeypatch.setenv("AGENT_URL", server.url)
        rubrics = cases(**{topic: {"rubric": 'Says "right".'} for topic in TOPICS})
        toy.start({"goldgate.toml": "[suites.toy]\n", "evals/cases.jsonl": rubrics})
        for number in range(16):
            rates.update({service: dice.choice([0, 0, 0.3, 0.6, 1]) for service in rates})
            cursed = (
                {f"{dice.choice([*rates])} {dice.choice(TOPICS)}"} if number % 3 == 0 else set()
            )
            judged.clear()
            verdicts.append(toy.check({"prompt.md": f"{prompt()}Edit {number}.\n"})["verdict"])
            assert verdicts[-1] != "pass" or judged == set(TOPICS)
    assert {"pass", "inconclusive"} <= set(verdicts)
