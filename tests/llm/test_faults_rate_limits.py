"""A 429 that no wait would clear, wherever it is met."""

import json

import pytest

from goldgate.llm import faults
from goldgate.records.errors import ServiceDown
from goldgate.throttle import Busy
from tests.agents.test_faults import start
from tests.agents.test_prompt import HELLO, ask
from tests.judge.judging import Bench, items
from tests.standins.other_providers import openai_error
from tests.standins.server import Reply, Server
from tests.toy import having, row

TOO_LARGE = (
    "Request too large for gpt-4o in organization org-shop on tokens per min (TPM): "
    "Limit 30000, Requested 31538. The input or output tokens must be reduced."
)
NO_QUOTA = "Quota exceeded for metric: generate_content_free_tier_requests, limit: 0, model: pro"
APP = """\
import openai
client = openai.OpenAI(api_key="none", max_retries=0)
def answer(question):
    said = [{"role": "user", "content": question}]
    return client.chat.completions.create(model="gpt-4o", messages=said).choices[0].message.content
"""


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        (TOO_LARGE, faults.Rejected),
        ("Rate limit reached: Limit 6000, Used 0, Requested ~6100.", faults.Rejected),
        (NO_QUOTA, faults.Refused),
        ("Quota exceeded for metric: requests, limit: 0\nPlease retry in 9s.", faults.Refused),
        ("This would exceed the rate limit of 0 input tokens per minute.", faults.Refused),
        ("Request too large: Limit 0, Requested 12.", faults.Refused),
        ("Your account is suspended due to insufficient balance", faults.Refused),
        ("Rate limit reached: Limit 30000, Used 29000, Requested 2000.", Busy),
        ("Quota exceeded for metric: requests, limit: 10, model: pro", Busy),
        ("This would exceed the rate limit of 30,000 input tokens per minute.", Busy),
        ("Over the limit of 0.5 requests a second", Busy),
        ("", Busy),
    ],
)
def test_which_429_is_waited_for(message, kind):
    body = json.dumps({"error": {"message": message}}).encode()
    assert type(faults.from_status(429, {}, body, service="it", credentials="the key")) is kind


def test_a_judge_with_no_quota_ends_the_run_at_once(project, gemini):
    asked = []
    gemini.handle = lambda request: asked.append(request) or openai_error(429, NO_QUOTA)
    with pytest.raises(ServiceDown, match="no quota for this model"):
        Bench(project, cheap="gemini:pro", concurrency=1).grade_all(items(10))
    assert len(asked) == 1


def test_the_strict_judge_takes_what_is_too_large_for_the_cheap_one(project, openai):
    openai.replies.append(openai_error(429, TOO_LARGE))
    grade = Bench(project, cheap="openai:small", strict="openai:large").grade()
    assert (grade.status, grade.graded_by, len(openai.requests)) == ("pass", "openai:large", 2)


def test_a_prompt_agent_asks_once(project, openai):
    openai.replies.append(openai_error(429, TOO_LARGE))
    assert "Request too large" in ask(project, HELLO, model="openai:local").error
    assert len(openai.requests) == 1


def test_an_endpoint_that_passes_it_on_loses_only_that_case(project):
    def handle(request):
        return Reply(TOO_LARGE, 429) if request.json["input"] == "c1" else Reply("fine")

    with Server(handle) as server:
        start(project, f'url = "{server.url}"', count=3)
        only_c1_is_too_large(project.json("run"))


@pytest.mark.slow
@pytest.mark.parametrize("relay", ["true", "false"])
def test_so_does_an_agent_whose_sdk_raises_it(project, openai, relay):
    serve, refusal = openai.handle, openai_error(429, TOO_LARGE)
    openai.handle = lambda request: refusal if b'"c1"' in request.body else serve(request)
    start(project, f'python = "app:answer", relay = {relay}', count=3, files={"app.py": APP})
    only_c1_is_too_large(project.json("run"))


def only_c1_is_too_large(report):
    assert having(report, "passing") == ["c0", "c2"]
    assert "Request too large" in json.dumps(row(report, "c1"))
