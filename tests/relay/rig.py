"""Asking an agent through the relay, with no gate round it."""

import asyncio

from goldgate.agents.kinds import PythonAgent
from goldgate.agents.runner import Resources, Runner
from goldgate.agents.simulated_user import UserModel
from goldgate.agents.workplace import Workplaces
from goldgate.config.environment import Environment
from goldgate.config.settings import JudgeSettings
from goldgate.git.repository import Repository
from goldgate.llm.endpoint import Models
from goldgate.llm.ledger import Ledger
from goldgate.records.cases import Stimulus

# The smallest client that there is, so that these tests start quickly.
CLIENT = """\
import http.client, json, os, urllib.parse
def send(path, body, **headers):
    base = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
    connection = http.client.HTTPConnection(base.netloc)
    headers["authorization"] = "Bearer " + os.environ["OPENAI_API_KEY"]
    connection.request("POST", base.path + path, json.dumps(body), headers)
    reply = connection.getresponse()
    if reply.status != 200:
        raise OSError(f"status {reply.status}")
    return reply
def post(path, body, **headers):
    return json.load(send(path, body, **headers))
def chat(question, system="Be brief.", tool=None, **headers):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    tools = [{"type": "function", "function": {"name": "look_up"}}] * bool(tool)
    while True:
        body = {"model": "gpt-4o", "messages": messages, "tools": tools}
        said = post("/chat/completions", body, **headers)["choices"][0]["message"]
        if not said.get("tool_calls"):
            return said["content"]
        messages.append(said)
        for call in said["tool_calls"]:
            result = tool(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
"""
FUNCTION = PythonAgent(python="app:answer")


class Rig:
    def __init__(self, project):
        self.project = project
        self.ledger = None

    def commit(self, app, **files):
        self.project.commit(
            {"client.py": CLIENT, "app.py": f"from client import *\n{app}", **files}
        )

    def ask(self, inputs, recordings=None, agent=FUNCTION, **options):
        """An answer, or the exception, for each input. `recordings` has one answer for each."""
        earlier = [[each] for each in recordings] if recordings else [[] for _ in inputs]
        stimuli = [each if isinstance(each, Stimulus) else Stimulus(each) for each in inputs]

        def trials(runner):
            asks = zip(stimuli, earlier, strict=True)
            return asyncio.gather(
                *(runner.ask(each, recordings=old) for each, old in asks), return_exceptions=True
            )

        return self.run(trials, agent, **options)

    def run(self, work, agent=FUNCTION, budget=(10.0, 10**6), revision="HEAD"):
        """Awaits `work(runner)`. Any revision but HEAD gets a scratch checkout."""
        self.ledger = Ledger(*budget)
        self.ledger.expect(0.0)
        return asyncio.run(self._run(work, agent, revision))

    async def _run(self, work, agent, revision):
        environment = Environment.read()
        with Repository(self.project.root) as repo:
            async with Models(self.ledger, environment) as models:
                workplaces = Workplaces(repo, repo.tree("HEAD"), models.environment, models)
                user = UserModel(models, JudgeSettings())
                self.resources = Resources(workplaces, models, user, None)
                self.runner = Runner(repo.tree(revision), agent, self.resources)
                try:
                    return await work(self.runner)
                finally:
                    await workplaces.close()
                    await self.runner.close()


def replayed(answer):
    return [call.replayed for call in answer.model_calls]
