import asyncio
import json

import pytest

from goldgate.agents.instance import Instance
from goldgate.agents.kinds import PromptAgent
from goldgate.agents.prompt import MOST_STEPS, NO_RESULT
from goldgate.agents.prompt_files import parse_tools
from goldgate.agents.request import AgentRequest
from goldgate.agents.workplace import Workplaces
from goldgate.config.environment import Environment
from goldgate.git.repository import Repository
from goldgate.llm.endpoint import Models
from goldgate.llm.ledger import Ledger
from goldgate.records.answers import ToolCall, Usage
from goldgate.records.cases import Stimulus
from goldgate.records.errors import BudgetSpent, ServiceDown, UsageError
from tests.standins.anthropic import error, message, thinking, tool_use
from tests.standins.other_providers import candidate, completion

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
LOOKUP = {"name": "lookup", "description": "Finds an order.", "input_schema": SCHEMA}
FILES = {"system.md": "Be brief.", "tools.json": json.dumps([LOOKUP])}
HELLO = Stimulus("Hello")
WHERE = Stimulus("Where is 7?", tool_results={"lookup": {"city": "Köln"}})
FOUND = ToolCall("lookup", {"id": "7"}, '{"city": "Köln"}')


def ask(project, *stimuli, files=None, ledger=None, concurrency=None, one_trial=False, **settings):
    async def invocation():
        async with Models(ledger or Ledger(10, 0), Environment.read(), concurrency) as models:
            tree = repo.work_tree()
            workplaces = Workplaces(repo, tree, models.environment, models)
            prompted = await Instance(agent, agent.open, tree, workplaces, models, None).open()
            if one_trial:
                memory = {}
                return [await prompted(AgentRequest(one, memory=memory)) for one in stimuli]
            return await asyncio.gather(*(prompted(AgentRequest(one)) for one in stimuli))

    project.commit(FILES | (files or {}))
    defaults = {"prompt": "system.md", "tools": "tools.json", "model": "claude-sonnet-5-6"}
    agent = PromptAgent(**defaults | settings)
    with Repository(project.root) as repo:
        answers = asyncio.run(invocation())
    return answers[0] if len(answers) == 1 else answers


def script(anthropic, *replies):
    anthropic.agent = lambda _: replies[len(anthropic.answered)]


def results(body):
    turns = [turn["content"] for turn in body["messages"][2::2]]
    return [block["content"] for turn in turns for block in turn]


def test_the_loop_feeds_canned_results_and_keeps_thinking(project, anthropic):
    first = [thinking(), {"type": "text", "text": "One moment."}, tool_use("lookup", id="7")]
    script(anthropic, first, [tool_use("notify")], "It is in Köln.")
    answer = ask(project, WHERE)
    assert answer.output == "It is in Köln."
    assert answer.tool_calls == (FOUND, ToolCall("notify", result=NO_RESULT))
    assert (answer.model, answer.usage) == ("claude-sonnet-5-6", Usage(3600, 360))
    last = anthropic.answered[-1]
    assert (last["system"], last["tools"]) == ("Be brief.", [LOOKUP])
    assert last["messages"][1]["content"] == first
    assert results(last) == ['{"city": "Köln"}', NO_RESULT]


def test_a_list_is_one_result_and_a_sequence_is_one_for_each_call(project, anthropic):
    calls = [tool_use(name) for name in ("lookup", "lookup", "lookup", "search")]
    script(anthropic, calls, "Done.")
    given = {"lookup": {"sequence": ["down", "up"]}, "search": ["a", "b"]}
    ask(project, Stimulus("Go", tool_results=given))
    assert results(anthropic.answered[-1]) == ["down", "up", "up", '["a", "b"]']


def test_a_result_under_a_mistyped_name_is_an_error(project, anthropic):
    script(anthropic, [tool_use("lookup")], "Done.")
    answer = ask(project, Stimulus("Go", tool_results={"look_up": "shipped"}))
    assert answer.error == 'tool_results: no tool is called "look_up"; did you mean "lookup"?'


def test_messages_and_context_reach_the_model(project, anthropic):
    turns = [
        {"role": "system", "content": "It is Monday."},
        {"role": "user", "content": "Hi", "name": "a customer"},
        {"role": "assistant", "content": "Hello"},
        {"role": "user", "content": "Bye"},
    ]
    answer = ask(project, Stimulus(messages=turns, context={"plan": "gold"}))
    assert answer.output == "You said: Bye"
    (body,) = anthropic.answered
    assert body["system"] == 'Be brief.\n\nIt is Monday.\n\n<context>\n{"plan": "gold"}\n</context>'
    assert [turn["content"] for turn in body["messages"]] == ["Hi", "Hello", "Bye"]


@pytest.mark.parametrize("cache", [True, False])
def test_a_long_prompt_that_recurs_is_marked_ahead_of_the_context(project, anthropic, cache):
    stimuli = Stimulus("Hi", context="gold"), Stimulus("Hi", context="silver")
    ask(project, *stimuli, files={"system.md": "A rule. " * 400}, cache=cache)
    marked = [["cache_control" in b for b in body["system"]] for body in anthropic.answered]
    assert any(prompt for prompt, _ in marked) == cache
    assert not any(context for _, context in marked)


def test_a_paused_turn_is_continued(project, anthropic):
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"q": "x"}}
    script(anthropic, message([{"type": "text", "text": "It is "}, search], "pause_turn"), "sunny.")
    answer = ask(project, HELLO)
    assert answer.output == "It is sunny."
    assert answer.tool_calls == (ToolCall("web_search", {"q": "x"}),)


def test_a_looping_model_is_stopped_with_its_calls(project, anthropic):
    anthropic.agent = lambda _: [tool_use("lookup") for _ in range(10)]
    answer = ask(project, HELLO)
    assert (len(answer.tool_calls), answer.error) == (MOST_STEPS + 10, None)


@pytest.mark.parametrize(
    ("stop", "complaint"),
    [
        ("max_tokens", "cut short by `max_tokens`"),
        ("model_context_window_exceeded", "context is full"),
        ("refusal", "refused"),
        ("schema_enforcement_failed", "void"),
        ("something_new", "stopped with something_new"),
    ],
)
def test_a_reply_that_no_user_would_be_given_is_not_graded(project, anthropic, stop, complaint):
    script(anthropic, message("Your refund is", stop))
    assert complaint in ask(project, HELLO).error


def test_an_accounts_fault_is_not_the_agents_crash(project, anthropic):
    anthropic.faults.append(error(400, code="organization_on_hold"))
    with pytest.raises(ServiceDown, match="refuses the account"):
        ask(project, HELLO)


@pytest.mark.parametrize("id_", [{"id": "call_1"}, {}], ids=["with an id", "without"])
def test_it_runs_on_chat_completions(project, openai, id_):
    call = {**id_, "type": "function", "function": {"name": "lookup", "arguments": '{"id": "7"}'}}
    # Local servers say "stop" after a call, and DeepSeek wants its reasoning back.
    openai.replies += [completion(None, tool_calls=[call], reasoning_content="Look it up.")]
    openai.replies += [completion("In Köln.")]
    answer = ask(project, WHERE, model="openai:local", options={"temperature": 0})
    assert (answer.output, answer.tool_calls, answer.error) == ("In Köln.", (FOUND,), None)
    last = openai.answered[-1]
    system, _, said, result = last["messages"]
    assert (system["content"], result["content"]) == ("Be brief.", FOUND.result)
    assert (said["reasoning_content"], last["temperature"]) == ("Look it up.", 0)
    assert last["tools"][0]["function"]["parameters"] == SCHEMA


def test_it_runs_on_gemini(project, gemini):
    call = {"functionCall": {"name": "lookup", "args": {"id": "7"}}, "thoughtSignature": "c2ln"}
    gemini.replies += [candidate(call), candidate({"text": "In Köln."})]
    options = {"temperature": 0, "safetySettings": []}
    answer = ask(project, WHERE, model="gemini:gemini-2.5-flash", options=options)
    assert (answer.output, answer.tool_calls, answer.error) == ("In Köln.", (FOUND,), None)
    last = gemini.answered[-1]
    result = {"name": "lookup", "response": {"output": FOUND.result}}
    assert last["contents"][2] == {"role": "user", "parts": [{"functionResponse": result}]}
    assert last["generationConfig"] == {"maxOutputTokens": 4096, "temperature": 0}
    assert last["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"] == SCHEMA
    assert (last["safetySettings"], answer.cost_usd > 0) == ([], True)


def test_in_a_conversation_it_remembers_its_own_calls(project, anthropic):
    script(anthropic, [tool_use("lookup")], "<think>Hm.</think>Down.", [tool_use("lookup")], "Up.")
    given = {"lookup": {"sequence": ["down", "up"]}}
    said = [("user", "Is it up?"), ("assistant", "Down."), ("user", "Now?")]
    said = [{"role": role, "content": text} for role, text in said]
    turns = [Stimulus(messages=said[:count], tool_results=given) for count in (1, 3)]
    assert [answer.output for answer in ask(project, *turns, one_trial=True)] == ["Down.", "Up."]
    _, _, first, _, again, _, second = (m["content"] for m in anthropic.answered[-1]["messages"])
    assert (first[0]["content"], again, second[0]["content"]) == ("down", "Now?", "up")


def test_options_reach_claude(project, anthropic):
    ask(project, HELLO, options={"stop_sequences": ["END"]})
    assert anthropic.answered[0]["stop_sequences"] == ["END"]


def test_a_template_is_filled_in_from_the_case(project, anthropic):
    files = {"system.md": "Serve {{ name }}, who has {{ items }}."}
    given = Stimulus("Hi", context={"name": "{{ 7 * 7 }}", "items": ["ö"], "plan": "gold"})
    filled, lacking = ask(project, given, HELLO, files=files, template=True)
    rest = '<context>\n{"plan": "gold"}\n</context>'
    assert anthropic.answered[0]["system"] == f'Serve {{{{ 7 * 7 }}}}, who has ["ö"].\n\n{rest}'
    assert (filled.error, "'name' is undefined" in lacking.error) == (None, True)
    ask(project, HELLO, files=files)
    assert anthropic.answered[1]["system"] == files["system.md"]


def test_a_template_may_be_the_whole_request(project, anthropic):
    given = Stimulus('Say "hi"', context={"language": "Dutch", "unused": 1})
    chat = [{"role": "system", "content": "In {{language}}."}, {"role": "user", "content": "{{q}}"}]
    for prompt in json.dumps(chat), "In {{ language }}: {{ text | dump }}\n":
        ask(project, given, files={"system.md": prompt}, sent_as="messages")
    listed, plain = anthropic.answered
    assert (listed["system"], listed["messages"][0]["content"]) == ("In Dutch.", 'Say "hi"')
    assert "system" not in plain
    assert plain["messages"] == [{"role": "user", "content": 'In Dutch: "Say \\"hi\\""'}]


def test_what_this_revision_broke_is_the_answers_error(project, anthropic):
    assert "HTTP 404" in ask(project, HELLO, model="claude-sonet-5").error
    twice = {"tools.json": json.dumps([LOOKUP, LOOKUP])}
    assert "names must be unique" in ask(project, HELLO, files=twice).error


def test_an_outage_is_not_the_revisions_fault(project, anthropic):
    anthropic.faults.append(error(401))
    with pytest.raises(ServiceDown, match="ANTHROPIC_API_KEY"):
        ask(project, HELLO)


def test_the_time_limit_covers_the_whole_loop(project, anthropic):
    anthropic.latency, anthropic.agent = 0.1, lambda _: [tool_use("lookup")]
    assert ask(project, HELLO, timeout=0.35).error == "timed out after 0.35 s"


@pytest.mark.slow
def test_time_in_the_queue_is_not_counted(project, anthropic):
    anthropic.latency = 0.1
    answers = ask(project, *[HELLO] * 14, concurrency=1, timeout=1.2)
    assert [answer.error for answer in answers] == [None] * 14


def test_turns_before_a_failure_are_still_counted(project, anthropic):
    script(anthropic, [tool_use("lookup")], error(401))
    ledger = Ledger(10, 0)
    with pytest.raises(ServiceDown):
        ask(project, HELLO, ledger=ledger)
    assert ledger.spending()[0].usage == Usage(1200, 120)


def test_each_turn_is_priced_alone(project, anthropic):
    script(anthropic, [tool_use("lookup")], "Done.")
    ledger = Ledger(10, 0)
    ask(project, HELLO, ledger=ledger)
    assert (ledger.spending()[0].calls, ledger.spending()[0].usage) == (2, Usage(2400, 240))


def test_no_call_is_made_without_a_budget(project, anthropic):
    with pytest.raises(BudgetSpent):
        ask(project, HELLO, ledger=Ledger(0, 10))
    assert not anthropic.requests


NAMED = {"name": "lookup", "description": "Finds an order."}
YAML = """\
- name: lookup
  description: Finds an order.
  input_schema: {type: object, properties: {id: {type: string}}}
"""


@pytest.mark.parametrize(
    ("path", "tools"),
    [
        ("t.json", {"tools": [LOOKUP]}),
        ("t.json", [{"type": "function", "function": NAMED | {"parameters": SCHEMA}}]),
        ("t.json", [{"type": "function", **NAMED, "parameters": SCHEMA}]),
        ("t.json", {"tools": [NAMED | {"inputSchema": SCHEMA, "title": "Look up"}]}),
        ("t.yaml", YAML),
    ],
)
def test_tools_load_in_every_spelling(path, tools):
    assert parse_tools(tools if tools is YAML else json.dumps(tools), path) == [LOOKUP]


@pytest.mark.parametrize(
    ("settings", "files", "complaint"),
    [
        ({"prompt": "gone.md"}, {}, "gone.md: no such file"),
        ({}, {"tools.json": "[\n{,}]"}, "tools.json:2: not valid JSON"),
        ({}, {"tools.json": "{}"}, "expected a list of tools"),
        ({}, {"tools.json": "[{}]"}, 'tool 1 has no "name"'),
        ({"tools": "t.yml"}, {"t.yml": "a: ["}, "not valid YAML"),
        ({"options": {"temperature": 0}}, {}, "no longer takes `temperature`"),
        ({"template": True}, {"system.md": "\n{% if %}"}, "system.md:2: "),
    ],
)
def test_bad_files_are_named(project, settings, files, complaint):
    with pytest.raises(UsageError, match=complaint):
        ask(project, HELLO, files=files, **settings)
