"""JavaScript, which needs nothing installed. TypeScript is in tests/real/."""

import asyncio
import json
import subprocess

import pytest

from goldgate.agents.request import AgentRequest
from goldgate.records.cases import Stimulus
from goldgate.throttle import Busy
from tests.agents.asking import answer, answers, needs_node, opened, turns

pytestmark = needs_node

APP = 'node = "app.mjs:answer"'

VALUES = """\
import { execFileSync } from "node:child_process";
async function* later() { yield "thirty "; yield "days"; }
const events = 'data: {"token": "thirty "}\\n\\ndata: {"token": "days"}\\n\\n';
export const answer = (source) => eval(source);
"""


def test_values_streams_and_faults(project):
    expected = {
        "({ total: 3n, sizes: new Set([1]) })": '{"total": 3, "sizes": [1]}',
        "later()": "thirty days",
        "Promise.resolve(['thirty ', 'days'].values())": "thirty days",
        "new Response('Grüße').body": "Grüße",
        "new Response(events, { headers: { 'content-type': 'text/event-stream' } })": "thirty days",
        "Response.json({ output: 'fine' })": "fine",
        "({ ok: true, headers: new Map(), text: async () => 'as undici' })": "as undici",
        "execFileSync('echo', ['{\"id\": 7}'], { stdio: 'inherit' }) ?? 'fine'": "fine",
    }
    faults = {
        "undefined": "returned nothing",
        "new Response('no', { status: 500 })": "HTTP 500: no",
        "new Response('<!DOCTYPE html><p>Sign in')": "a web page in place of an answer",
        "'x'.repeat(5e6)": "over the limit",
        "const loop = {}; loop.loop = loop; loop": "circular",
        "new Promise(() => setTimeout(() => { throw new Error('late'); }))": "Error: late",
        "new Promise(() => Promise.reject(new Error('lost')))": "Error: lost",
        "process.exit(9)": "Node ended with exit status 9",
    }
    found = answers(project, APP, {"app.mjs": VALUES}, *expected, *faults)
    assert [each.output for each in found[: len(expected)]] == [*expected.values()]
    for cause, each in zip(faults.values(), found[len(expected) :], strict=True):
        assert cause in each.error


def test_a_rate_limit_is_no_crash(project):
    app = "export function answer() { throw Object.assign(new Error('slow'), { status: 429 }); }"
    with pytest.raises(Busy):
        answer(project, APP, {"app.mjs": app})


@pytest.mark.parametrize(
    ("target", "source"),
    [
        ("app.js:answer", "module.exports = { answer: () => require('@/words').hi };"),
        ("app.js:default", "module.exports = () => require('./lib/words').hi;"),
        (
            "app.mjs:bot.answer",
            "import words from '@/words'; import { mark } from './data.json'; await null;"
            "export const bot = { hi: words.hi + mark, answer() { return this.hi; } };",
        ),
    ],
)
def test_either_kind_of_module_loads_with_the_projects_aliases(project, target, source):
    files = {
        target.partition(":")[0]: source,
        "lib/words.js": "exports.hi = 'hi';",
        "data.json": '\ufeff{"mark": ""}',
        "jsconfig.json": '\ufeff{ // "ours"\r\n "extends": "./config/base", }',
        "config/base.json": '{"compilerOptions": {"paths": {"@/*": ["../lib/*",]}}}',
    }
    found = answer(project, f'node = "{target}"', files)
    assert (found.output, found.error) == ("hi", None)


@pytest.mark.parametrize("path", ["kit/server", "kit/folder", "plugin"])
def test_import_finds_a_packages_file_as_require_and_bundlers_do(project, path):
    files = {
        "app.mjs": f"export const answer = async () => (await import('{path}')).hi;",
        "node_modules/kit/package.json": "{}",
        "node_modules/kit/server.js": "exports.hi = 'hi';",
        "node_modules/kit/folder/index.js": "exports.hi = 'hi';",
        "node_modules/plugin/package.json": '{"type": "module", "main": "index.js"}',
        "node_modules/plugin/index.js": "export { hi } from 'kit/server';",
    }
    found = answer(project, APP, files)
    assert (found.output, found.error) == ("hi", None)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import 'left-out';", "install it with the agent's `setup`"),
        ("export const other = 1;", "app.mjs exports no function answer"),
    ],
)
def test_a_function_that_does_not_load_says_why(project, source, cause):
    assert cause in answer(project, APP, {"app.mjs": source}).error


SIGNATURES = """\
const size = (given) => (typeof given === "string" ? given : given.length);
export const plain = (q, model = "a, b)") => [size(q), model];
export async function chat(/* all, so far */ messages) { return [size(messages)]; }
export const kept = (q, { session, context }) => [size(q), session, context];
export const named = (q, context, messages) => [size(q), context, size(messages)];
export const whole = async ({ input, messages }) => [input, size(messages)];
export const usual = (sessionId, q, history) => [sessionId, q, size(history)];
export const before = () => null;
export const after = session => ({ session });
export const check = (answer, { id }) => answer.output === id;
"""


def test_a_function_gets_what_its_parameters_name(project):
    expected = {
        "plain": [3, "a, b)"],
        "chat": [3],
        "kept": ["b", "kept", 7],
        "named": ["b", 7, 3],
        "whole": ["b", 3],
        "usual": ["usual", "b", 2],
    }

    async def run():
        async with opened(project, APP, {"app.mjs": SIGNATURES}) as instance:
            functions = await instance.functions()
            for name, last in expected.items():
                ask = await functions.load_agent(f"app.mjs:{name}")
                found = [await ask(each) for each in turns("a", "b", session=name, context=7)]
                assert json.loads(found[1].output) == last
            request = AgentRequest(Stimulus("q"), "one")
            assert await instance.call_hook("app.mjs:after", request) == {"session": "one"}
            assert await functions.takes_session("app.mjs:after")
            assert not await functions.takes_session("app.mjs:before")
            checked = await functions.call("check", "app.mjs:check", [{"output": "a"}, {"id": "a"}])
            assert checked["value"] is True

    asyncio.run(run())


def test_typescript_runs_on_a_node_that_can_strip_it_and_any_other_says_what_to_add(project):
    files = {
        "a.ts": "import { hi } from './b';\nexport const answer = (q: string): string => hi;",
        "b.ts": "export const hi: string = 'hi';",
    }
    probe = ["node", "-e", "process.exit(require('node:module').stripTypeScriptTypes ? 0 : 1)"]
    found = answer(project, 'node = "a.ts:answer"', files)
    if subprocess.run(probe).returncode:
        assert "add typescript or tsx" in found.error
    else:
        assert (found.output, found.error) == ("hi", None)
