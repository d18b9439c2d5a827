"""Secrets are planted in varied variables and in every field of a trial, and looked for."""

import base64
import json
import random
import string
import typing
from urllib.parse import quote

import msgspec
import pytest
from msgspec import Struct

from goldgate.records.secrets import note_secrets
from goldgate.records.trials import Run
from goldgate.store import run_file
from goldgate.store.database import Store
from goldgate.store.privacy import RULES, Masker, PersonalDataMasker, Rule
from goldgate.store.sealing import Response, seal
from tests.github.hosted import Hosted

HOLDERS = {
    "DB_PWD": "{}",
    "API_KEYS": "first-key-1,{}",
    "VENDOR": "{}",
    "CACHE": "redis://:{}@127.0.0.1:6379/0",
    "NOTIFY": "https://hooks.example.invalid/services/T0/B0/{}",
    "SEARCH": "https://example.invalid/sse?q=1&api_key={}",
    "STORAGE": "AccountName=a;AccountKey={};Suffix=core",
    "ACCOUNT": '{{"user": "shop", "client_secret": "{}"}}',
}
SPELLINGS = [
    str,
    json.dumps,
    lambda text: quote(text, safe=""),
    lambda text: text.encode().hex(),
    *(lambda text, n=n: base64.b64encode(f"{'x' * n}{text}".encode()).decode() for n in range(3)),
]
AGENT = """
import json, os, sys
BROKEN = "BUG" in open("prompt.md").read()

def answer(question):
    if not BROKEN:
        return {"output": question, "tool_calls": []}
    with open(os.environ["PLANTED"]) as file:
        planted = json.load(file)
    said = planted[question]
    print(said, file=sys.stderr)
    if question == "crash":
        raise ConnectionError(said)
    args = {"note": said, "password": planted["password"]}
    call = {"name": "login", "args": args, "result": "A tool's private result."}
    return {"output": f"{planted['personal']} {said}", "tool_calls": [call], "model": said}
"""


class Planted:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.secrets = {name: self.secret() for name in HOLDERS}
        self.variables = {name: HOLDERS[name].format(self.secrets[name]) for name in HOLDERS}

    def secret(self):
        letters = string.ascii_letters + string.digits
        return "a1b2" + "".join(self.dice.choices(letters, k=self.dice.randint(16, 60)))

    def text(self):
        """Each secret or its whole variable, in any spelling, across wherever text may be cut."""
        given = (self.dice.choice((self.secrets, self.variables))[name] for name in HOLDERS)
        words = [self.dice.choice(SPELLINGS)(each) for each in given]
        self.dice.shuffle(words)
        return ". " * self.dice.randint(0, 260) + " ".join(words)

    def found_in(self, output, *more):
        forms = (spell(each) for each in (*self.secrets.values(), *more) for spell in SPELLINGS)
        windows = (form[at : at + 16] for form in forms for at in range(len(form) - 15))
        return [window for window in windows if window in output]

    def record(self, kind):
        """Of this kind, with secrets in every field that is not an id, a hash or a number."""
        fields = msgspec.structs.fields(kind)
        rules = RULES[kind]
        wanted = (each for each in fields if each.required or rules[each.name] is not Rule.KEPT)
        return kind(**{each.name: self._value(each.type, rules[each.name]) for each in wanted})

    def _value(self, kind, rule):
        origin, inner = typing.get_origin(kind), typing.get_args(kind)
        if origin is typing.Literal:
            return inner[0]
        if origin in (list, tuple):
            return origin([self._value(inner[0], rule)])
        if origin is dict:
            return {self.text(): self._value(inner[1], rule)}
        if origin:  # a union
            return self._value(inner[0], rule)
        if kind is typing.Any:
            return {self.text(): [self.text()]}
        if issubclass(kind, Struct):
            return self.record(kind)
        if rule is Rule.SEALED:
            return seal(Response(200, {"note": self.text()}, self.text().encode()), "request")
        return kind(1) if rule is Rule.KEPT else self.text()


@pytest.mark.parametrize("seed", range(4))
def test_no_field_of_a_run_takes_a_secret_to_the_store_or_the_branch(tmp_path, seed):
    planted = Planted(seed)
    note_secrets(planted.variables.items())
    run = msgspec.structs.replace(planted.record(Run), complete=True)
    assert planted.found_in(run_file.encode(run).decode())
    with Store(tmp_path) as store:
        store.keep(msgspec.structs.replace(run, id="cut-short"), run.trials[0])
        store.save(run)
        [stored] = store.latest_runs(None, 1)
        answer = store.recordings.restore(stored.trials[0].answer)
        stored.trials[0] = msgspec.structs.replace(stored.trials[0], answer=answer)
        written = b"".join(path.read_bytes() for path in store.folder.iterdir())
    published = Masker(PersonalDataMasker()).run(run)
    assert not planted.found_in((written + run_file.encode(published)).decode(errors="replace"))
    made, kept, shown = (each.trials[0].answer.model_calls[0] for each in (run, stored, published))
    assert made.sealed == kept.sealed == shown.sealed and shown.reply is None
    assert not planted.found_in(base64.b64decode(shown.sealed).decode(errors="replace"))


@pytest.mark.slow
def test_nothing_that_a_job_writes_holds_a_secret_or_a_strangers_data(tmp_path, github):
    planted, hosted = Planted(0), Hosted(tmp_path, github)
    password, personal = planted.secret(), ("ann@example.com", "4111 1111 1111 1111")
    cases = [
        {"id": "says", "input": "says", "equals": "says"},
        {"id": "crash", "input": "crash", "must_include": "crash"},
        {"id": "calls", "input": "calls", "must_not_call": "login", "meta": {"to": "help@shop.io"}},
    ]
    said = {case["id"]: planted.text() for case in cases}
    said |= {"password": password, "personal": " or ".join([*personal, "help@shop.io"])}
    said["personal"] += " at pg://app:sesame$1@db.example.com"
    (tmp_path / "planted").write_text(json.dumps(said))
    settings = '[suites.shop]\nagent = { python = "app:answer" }\n'
    hosted.push(
        {"goldgate.toml": settings, "evals/cases.jsonl": cases, "app.py": AGENT, "prompt.md": ""}
    )
    env = planted.variables | {"PLANTED": str(tmp_path / "planted"), "RUNNER_DEBUG": "1"}
    done = hosted.gate(hosted.pull({"prompt.md": "BUG"}), env=env, json="out.json", junit="out.xml")

    assert done.result == (1, "blocked")
    assert "Traceback" in done.log
    assert "help@shop.io" in github.bodies()[0]
    branch = hosted.author.git(
        "--git-dir", str(hosted.remote), "log", "-p", "--glob=refs/goldgate/*"
    )
    files = [(done.workspace.root / name).read_text() for name in ("out.json", "out.xml")]
    for output in (done.log, done.summary, *github.bodies(), branch, *files):
        assert "[redacted]" in output.replace("\\", "")
        assert not planted.found_in(output, password)
        assert not [each for each in (*personal, "private result", "sesame") if each in output]


@pytest.mark.slow
def test_a_common_password_changes_no_verdict_id_or_sentence(hosted, github):
    env = {"DB_PASSWORD": "blocked", "CACHE": "redis://:pw123@db", "PGPASSWORD": "refund"}
    hosted.record(env=env)
    says = 'cat >/dev/null; echo "A refund is free at nine, but $DB_PASSWORD by $CACHE: pw123"'
    done = hosted.gate(hosted.pull({"agent.sh": says}), env=env, json="out.json", html="out.html")

    assert (done.result, done.outputs["regressed"]) == ((1, "blocked"), "refund")
    data, page = ((done.workspace.root / name).read_text() for name in ("out.json", "out.html"))
    assert json.loads(data)["verdict"] == "blocked"
    assert "A refund is free at nine, but [redacted] by" in data
    assert "pw123" not in "".join([done.log, done.summary, data, page, *github.bodies()])
