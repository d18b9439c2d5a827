"""The real relay round an agent that is a function of the test, so that no process is started."""

import asyncio
import http.client
import json
import time
from urllib.parse import urlsplit

from goldgate.config.environment import Environment
from goldgate.git.repository import Repository
from goldgate.llm.endpoint import Models
from goldgate.llm.ledger import Ledger
from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.relay.relay import Interceptor, Relay
from tests.relay.rig import FUNCTION


def asking(question, **more):
    return {"model": "gpt-4o", "messages": [{"role": "user", "content": question}], **more}


def until(condition):
    """For a state of the relay that sets off no event."""
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


class Client:
    def __init__(self, variables, tag, question=None):
        self.variables, self.question = variables, question
        self.headers = {"authorization": f"Bearer {variables.get('OPENAI_API_KEY')}"}
        self.headers |= {"x-goldgate-trial": tag} if tag else {}

    def begin(self, path, body, headers=None):
        """The connection, with the request sent."""
        base = urlsplit(self.variables["OPENAI_BASE_URL"])
        connection = http.client.HTTPConnection(base.netloc, timeout=20)
        connection.request(
            "POST", base.path + path, json.dumps(body), self.headers | (headers or {})
        )
        return connection

    def send(self, path, body, headers=None):
        return self.begin(path, body, headers).getresponse()

    def post(self, path, body, headers=None):
        reply = self.send(path, body, headers)
        if reply.status != 200:
            raise OSError(f"{reply.status} {reply.read().decode()}")
        return json.load(reply)

    def chat(self, question=None, headers=None, **more):
        body = asking(question or self.question, **more)
        return self.post("/chat/completions", body, headers)["choices"][0]["message"]["content"]

    def tries(self, question=None, **more):
        """`chat`, or the error in words."""
        try:
            return self.chat(question, **more)
        except (OSError, http.client.HTTPException) as error:
            return f"Sorry: {error}"


class Stage:
    """`with stage.opened(...)` is one start of the agent. `play` is one with a single trial."""

    def __init__(self, project):
        self.project, self.budget = project, 10.0
        self.options = {}  # for the `Relay`
        project.commit({"README": ""})

    def play(self, act, *recordings, agent=FUNCTION, **options):
        with self.opened(*recordings, agent=agent):
            return self.trial(act, *recordings, **options)

    def opened(self, *recordings, agent=FUNCTION):
        self.ledger, self.attempts, self.charged = Ledger(self.budget, 10**6), 0, False
        self._repo, self._loop = Repository(self.project.root), asyncio.Runner()
        environment, root = Environment.read(), self.project.root
        models = Models(self.ledger, environment)
        self.relay = Relay(agent, self._repo.tree("HEAD"), root, models, **self.options)
        self.relay.learn(recordings)
        self.interceptor = Interceptor(self.relay)

        async def start():
            self.agent = await self.relay.prepare()
            self.variables = {**environment, **self.interceptor.variables()}

        self._loop.run(start())
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._repo, self._loop:
            self._loop.run(self.interceptor.close())
            self._loop.run(self.relay.close())

    def run(self, work):
        return self._loop.run(work)

    def outside(self, act, tag=None):
        """What the agent does in no trial."""
        return self._loop.run(asyncio.to_thread(act, Client(self.variables, tag)))

    def trial(self, act, *recordings, question="Hello", **options):
        """The answer. `act` is given a client, and returns a text or an answer."""
        return self._loop.run(self._trial(act, recordings, question, **options))

    def together(self, act, questions, *recordings):
        async def trials():
            return await asyncio.gather(*(self._trial(act, recordings, each) for each in questions))

        return self._loop.run(trials())

    async def _trial(self, act, recordings, question, **options):
        async def run(own):
            self.attempts += 1
            self.tape = own
            client = Client(
                self.variables | (own.variables if own else {}), own and own.tag, question
            )
            try:
                result = await asyncio.to_thread(act, client)
            except (OSError, http.client.HTTPException) as error:
                return Answer(error=str(error))
            return result if isinstance(result, Answer) else Answer(result)

        def charge():
            self.charged = True

        return await self.interceptor.trial(Stimulus(question), recordings, run, charge, **options)
