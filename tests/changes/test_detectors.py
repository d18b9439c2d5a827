"""What is recognised in one file, and how an edit to it is named."""

import json

import pytest

from goldgate.changes.detectors.paths import says_prompt
from goldgate.changes.detectors.reading import read
from goldgate.changes.detectors.vocabulary import PREFILTER
from goldgate.changes.diff import Version, compare


def edit(path, source, old, new):
    assert old in source
    sides = [text.encode() for text in (source, source.replace(old, new))]
    return compare(*(Version(path, "100644", read(path, s), s.split(b"\n")) for s in sides))


def summaries(path, source, old, new):
    return [change.summary for change in edit(path, source, old, new)]


def found_kinds(path, source):
    reading = read(path, source.encode())
    return {f.kind for f in reading.findings if f.certainty > 1} if reading.is_found else set()


PROMPTS = {
    "constant.py": 'SYSTEM = "Keep it OLD."',
    "interpolated.py": 'def go(n):\n    x = f"You are a OLD clerk at {n} and help with parcels."',
    "argument.py": 'client.messages.create(system="Speak OLD English.")',
    "message.py": 'ask([{"role": "system", "content": "Be OLD and kind"}])',
    "pair.py": 'build([("system", "Be OLD and kind"), ("human", "{q}")])',
    "default.py": 'def ask(question, instructions="Be OLD today"): ...',
    "field.py": 'class C:\n    report_template: str = "Write a OLD report. Use one heading each."',
    "unspaced.py": 'SYSTEM_PROMPT = "あなたは親切な係員です。OLD"',
    "exported.ts": "export const systemPrompt = `Answer OLD questions for ${shop}.`;",
    "returned.ts": "function buildPrompt(a) { return a ? `Be OLD now` : `Be long now` }",
    "panel.tsx": "const P = () => <b onClick={() => go({role: 'system', content: 'Be OLD now'})}/>",
    "common.cjs": "module.exports = { instructions: 'Be OLD now' };",
    "default.yaml": "agent:\n  system_template: |\n    # Rules\n    {{ task }} is OLD work\n",
    "config.toml": '[agent]\nprompt = """\nBe OLD\n{{ task }}"""\n',
    "agent.json": '{"system_prompt": "Be OLD now"}',
    "main.go": "const systemPrompt = `Be OLD\nand kind`\n",
    "bot.rb": "TEXT = <<~END\n  You are a OLD clerk in a shop.\nEND\n",
    "Bot.java": 'String x = """\n  You are a OLD clerk in a shop.\n  """;',
    "broken.py": 'SYSTEM = """Be OLD now"""\ndef (:',
    "outline.py": 'REPORT_STRUCTURE = """The report has an OLD opening\nand then a short close"""',
    "prompts.py": 'lead = "Today is {date}, and the OLD topic is {topic}"',
    "observation.yaml": "model:\n  observation_template: <OLD>{{output}}</OLD>",
    "review.toml": 'user = """{{title}}\n{% if x %}OLD{% endif %}"""',
    "loop.py": 'self.add_message("user", f"Stopped by OLD hand: {why}")',
    "option.py": 'parser.add_argument("--voice", default="You are a OLD clerk.")',
    "summary.jinja": "Summarise the OLD text below in one line:\n{{ text }}",
    "agents/scout.md": "Research OLD news. Always cite. Never guess. Respond in JSON.",
    "ternary.ts": "const f = (c) => c ? `Improve the following OLD code: ${c}` : ''",
    "prompts/any.md": "OLD",
    "system.txt": "OLD",
    "triage.prompty": "---\nname: x\n---\nOLD",
    "templates/reply.j2": "You are a OLD clerk.\n{{ question }}",
    "clerk.md": "# Clerk\n\nYou are a OLD clerk.",
}


@pytest.mark.parametrize("path", PROMPTS)
def test_a_prompt_is_found_and_an_edit_to_it_is_a_prompt_change_only(path):
    assert found_kinds(path, PROMPTS[path]) == {"prompt"}
    assert {change.kind for change in edit(path, PROMPTS[path], "OLD", "NEW")} == {"prompt"}


MODELS = [
    ("a.py", 'class C:\n    fast: str = "{}"', "gpt-4o-mini", "gpt-4.1-mini"),
    ("a.py", 'DEFAULTS = dict(google="{}")', "gemini-2.5-pro", "gemini-3-pro"),
    ("a.py", 'create(model="{}")', "o1", "o3"),
    ("a.py", 'import openai\nMODEL = "{}"', "house-small", "house-large"),
    ("a.ts", "const m = provider.imageModel('{}')", "grok-2-image", "dall-e-3"),
    ("a.ts", "export const DEFAULT_CHAT_MODEL = '{}'", "quick", "careful"),
    ("a.tsx", "const P = () => <option value='{}'/>", "gpt-4o", "gpt-5"),
    ("a.py", 'x = "{}"', "meta-llama/Meta-Llama-3.1-8B", "accounts/a/models/llama-v3p1-8b"),
    ("a.toml", 'fallbacks = ["{}"]', "openrouter/meta-llama/llama-3.3-70b", "deepseek-chat"),
    ("a.json", '[["{}"]]', "us.anthropic.claude-sonnet-5-v1:0", "amazon.nova-pro-v1:0"),
    (".env.example", "PORT=80\nMODEL={}\n", "claude-sonnet-5", "claude-sonnet-5-6"),
    ("compose.yaml", "environment:\n  - MODEL={}\n", "mistral-large-2411", "qwen3:8b"),
    ("chart/templates/app.yaml", "{{{{- if .x }}}}\n  value: {}\n", "gpt-5", "command-r-plus"),
    ("compose.yaml", "MODEL: ${{MODEL:-{}}}", "gpt-4o", "gpt-5"),
    ("a.toml", 'model_weak = "{}"', "o3", "o1"),
    ("a.ts", "const chat = openai('{}')", "o1", "house-large"),
    ("a.ts", "const chat = ours.languageModel('{}')", "quick", "careful"),
    ("a.py", 'x = "{}"', "openai/o3", "openrouter/acme/clerk-7b"),
    ("a.py", 'model = "{}"', "Qwen2.5-72B", "Qwen3-32B"),
    ("a.py", 'x = os.getenv("LLM_MODEL", "{}")', "quick", "careful"),
    ("a.py", 'x = typer.Option("{}", help="Which one")', "gpt-4o", "gpt-5"),
    ("main.rs", 'let m = "{}";', "claude-haiku-5-5", "claude-opus-5-6"),
    ("a.prompty", "---\nmodel: {}\n---\nHello", "gpt-4o", "gpt-5"),
]


@pytest.mark.parametrize(("path", "source", "old", "new"), MODELS)
def test_a_model_change_names_both_models(path, source, old, new):
    assert "model" in found_kinds(path, source.format(old))
    assert summaries(path, source.format(old), old, new) == [f"model `{old}` → `{new}`"]


@pytest.mark.parametrize(
    ("path", "source", "old", "new"),
    [
        ("a.py", "bound_model = model.bind(x)\nrun(bound_model)", "bound_model", "runnable"),
        ("a.py", "runnable = model.bind(x)\nrun(runnable)", "runnable", "bound_model"),
        ("a.py", 'MODEL = "gpt-5"\ncreate(model=MODEL)', "MODEL", "CHAT_MODEL"),
        ("a.py", "llm = Chat()\nAgent(model=llm)", "llm", "chat"),
        ("a.ts", "const fast = openai('o3'); run({ model: fast })", "fast", "quick"),
        (".env.example", "MODEL=gpt-5\n", "MODEL", "CHAT_MODEL"),
    ],
)
def test_renaming_a_variable_changes_no_model(path, source, old, new):
    assert {change.kind for change in edit(path, source, old, new)} == {"code"}


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        ('A = "gpt-5"\nB = "gpt-4o"\ncreate(model=A)', "=A", "=B"),
        ("create(model=settings.fast)", "fast", "smart"),
        ('MODEL = "gpt-5"', 'MODEL = "gpt-5"', 'CHAT_MODEL = "gpt-4o"'),
        ("chat.completions.create(temperature=0)", "=0", "=1"),
        ("chat.completions.create(n=1)", "n=1", "temperature=1"),
    ],
)
def test_another_value_is_a_model_change(source, old, new):
    assert edit("a.py", source, old, new)[0].kind == "model"


@pytest.mark.parametrize(("value", "kinds"), [("0.2", {"model"}), ("given", set())])
def test_a_temperature_counts_where_it_is_chosen(value, kinds):
    assert found_kinds("a.py", f"chat.completions.create(model=m, temperature={value})") == kinds


SCHEMA = {"name": "refund", "description": "Pay OLD", "input_schema": {"required": ["amount"]}}
FUNCTION = {"name": "refund", "description": "Pay OLD", "parameters": {"required": ["amount"]}}
TOOLS = {
    "plain.json": json.dumps([SCHEMA]),
    "wrapped.json": json.dumps([{"type": "function", "function": FUNCTION}]),
    "plain.yaml": "- name: refund\n  description: Pay OLD\n  parameters: {required: [amount]}",
    "keyed.toml": '[tools.refund]\ndescription = "Pay OLD"\nargs = ["amount"]',
    "constant.py": f"TOOLS = [{SCHEMA!r}]",
    "decorated.py": '@mcp.tool()\ndef refund(amount: int):\n    """Pay OLD"""\n    return pay(1)',
    "renamed.py": '@tool("refund")\nasync def f(amount):\n    """Pay OLD"""\n    return pay(1)',
    "listed.py": 'def refund(amount):\n    """Pay OLD"""\n    pay(1)\nAgent(tools=[refund])',
    "data_class.py": '@tool\nclass refund(BaseModel):\n    """Pay OLD"""\n    amount: int',
    "subclass.py": "class Args(BaseModel):\n    amount: int = Field(description='Cents')\n"
    "class R(BaseTool):\n    name = 'refund'\n    description = 'Pay OLD'\n"
    "    args_schema = Args\n    def _run(self): pay(1)",
    "action.py": '@registry.action("Pay OLD")\ndef refund(amount):\n    return pay(1)',
    "zod.ts": "export const refund = tool({description: 'Pay OLD',\n"
    "inputSchema: z.object({amount: z.number()}), execute: async () => pay(1)})",
    "apart.ts": "const shape = z.object({amount: z.number().describe('Cents')});\n"
    "const t = {refund: tool({description: 'Pay OLD', parameters: shape})}",
    "action.ts": "const a = {name: 'refund', description: 'Pay OLD', schema: z.object({amount})}",
    "server.ts": "server.tool('refund', 'Pay OLD', {amount: z.number()}, async () => pay(1))",
}


@pytest.mark.parametrize("path", TOOLS)
def test_a_tool_change_names_the_part_and_comes_alone(path):
    assert found_kinds(path, TOOLS[path]) == {"tool"}
    assert summaries(path, TOOLS[path], "OLD", "NEW") == ["tool `refund`: description changed"]
    assert summaries(path, TOOLS[path], "amount", "sum") == ["tool `refund`: parameters changed"]


@pytest.mark.parametrize("path", [path for path in TOOLS if "pay(1)" in TOOLS[path]])
def test_the_body_of_a_tool_is_code(path):
    assert [change.kind for change in edit(path, TOOLS[path], "pay(1)", "pay(2)")] == ["code"]


@pytest.mark.parametrize("decorator", ["kernel_function", "ai_function", "register_for_llm"])
def test_other_frameworks_decorators_make_a_tool(decorator):
    assert found_kinds("a.py", f"@{decorator}\ndef refund(order): ...") == {"tool"}


def test_every_form_passes_the_prefilter():
    sources = [*TOOLS.values(), *(source.format(old) for _, source, old, _ in MODELS)]
    sources += [text for path, text in PROMPTS.items() if not says_prompt(path)]
    lines = PREFILTER.splitlines()
    assert [text for text in sources if not any(line in text.lower() for line in lines)] == []


def test_a_tool_added_to_a_list_is_a_tool_change_only():
    other = json.dumps(SCHEMA | {"name": "cancel"})
    assert summaries("t.json", TOOLS["plain.json"], "[{", f"[{other}, {{") == [
        "tool `cancel`: added"
    ]


@pytest.mark.parametrize(
    "source",
    [
        'T = {"type": "bash_20241022", "name": "bash"}',
        'class Shell(Base):\n    name = "bash"\n    api_type = "bash_20241022"',
    ],
)
def test_a_vendor_tool_is_known_by_its_dated_type(source):
    found = edit("a.py", source, "20241022", "20250124")
    assert [(change.kind, change.name) for change in found] == [("tool", "bash")]


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        (TOOLS["decorated.py"], 'OLD"""\n    return pay(1)', 'NEW"""\n    return pay(2)'),
        ("searchTool = tool(description='OLD')", "OLD", "NEW"),
        ("class Pay(Tool):\n    def get_description(self): return 'OLD'", "OLD", "NEW"),
        ("ARGS = {'type': 'object', 'properties': {'n': {'description': 'OLD'}}}", "OLD", "NEW"),
        ("ToolNode([refund, cancel])", ", cancel", ""),
        ("agent = Agent(tools=[refund, cancel])", ", cancel", ""),
        ("class RefundArgs(BaseModel):\n    n: int = Field(description='OLD')", "OLD", "NEW"),
    ],
)
def test_a_tool_change_that_may_reach_further_comes_with_a_code_change(source, old, new):
    assert [change.kind for change in edit("a.py", source, old, new)] == ["tool", "code"]


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.ts", "streamText({tools: {refund, cancel}})"),
        ("a.ts", "streamText({activeTools: ['refund']})"),
        ("a.py", "import langchain\ndef get_tools(user): return offer(user)"),
    ],
)
def test_code_that_picks_the_tools_on_offer_is_found(path, source):
    assert found_kinds(path, source) == {"tool"}


def test_reordered_tools_are_not_hidden_behind_an_edited_one():
    a, b = json.dumps(SCHEMA), json.dumps(SCHEMA | {"name": "cancel"})
    found = edit("t.json", f"[{a}, {b}]", f"{a}, {b}", f"{b}, {a.replace('OLD', 'NEW')}")
    assert [change.kind for change in found] == ["tool", "code"]


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.py", 'import os\n\nSYSTEM = """Be kind.\nBe brief.\nBe right."""\n'),
        ("a.ts", "// a\n\nconst SYSTEM = `Be kind.\nBe brief.`"),
        ("a.toml", '[a] # SYSTEM = 1\nb = 1\nSYSTEM = """Be kind.\nBe brief.\n"""\n'),
        ("a.yaml", "a: 1\nSYSTEM: |\n  Be kind.\n  Be brief.\nb: 2"),
        ("a.json", '{\n"a": [1,\n {}],\n"SYSTEM": "Be brief."}'),
    ],
)
def test_a_prompt_change_gives_the_edited_line(path, source):
    assert summaries(path, source, "brief", "long") == [f"prompt `SYSTEM` in `{path}`, line 4"]


@pytest.mark.parametrize(
    ("path", "source", "old", "new"),
    [
        ("a.py", 'PROMPT = f"Help {user} today"', "{user}", "{admin}"),
        ("a.py", 'PROMPT = "Help them today"', "them ", "them  "),
        ("a.py", "system_prompt = INTRO + RULES", "INTRO + RULES", "RULES + INTRO"),
        ("a.py", 'if n > 1:\n    prompt += " Cite sources."', "> 1", "> 2"),
        ("a.py", "text = SYSTEM_PROMPT.format(day=today)", "today", "now"),
        ("a.ts", "streamText({system: `${regular}${extra}`})", "extra", "other"),
        ("a.ts", "const getPrompt = (x) => x > 1 ? a : b", "> 1", "> 2"),
        ("a.py", 'notes.append("That was not valid, so try it once more.")', "once", "twice"),
        ("prompts/a.md", "Be kind.\n", "\n", " \n"),
        ("prompts/a.md", "<!-- a -->\nBe kind.\n", "- a", "- b"),
    ],
)
def test_an_edit_without_new_prose_is_still_a_prompt_change(path, source, old, new):
    assert edit(path, source, old, new)[0].kind == "prompt"


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.py", "x = f(a,'b c')", '# note\nx = f(\n    a,\n    "b " "c",\n)  # why\n'),
        ("a.py", 'x = """a\nb"""\n', 'x = """a\r\nb"""\r\n'),
        ("a.ts", "const f = x => g({a: 'it\\'s'})", '// c\nconst f = (x) =>\n g({"a": "it\'s",});'),
        ("a.tsx", "const a = <b>hi you</b>", "const a = (\n<b>\n  hi\n  you\n</b>\n);"),
        ("a.tsx", 'x = <a b="?c=1&d=2">Q & A</a>', '// c\nx = <a b="?c=1&d=2">Q & A</a>;'),
        ("a.py", '__version__ = "1.0"', '__version__ = "1.1"'),
        ("a.json", '{"a":[1,"é"]}', '{\n "a": [\n  1, "\\u00e9"\n ]\n}\n'),
        ("a.yaml", "a: [x, y]", "# c\na:\n  - 'x'\n  - y\n"),
        ("a.toml", "a = {b = 'c'}", '[a] # c\nb = "c"\n'),
        (".env.example", "MODEL=gpt-5\n", "MODEL=gpt-5  # or gpt-4o\n"),
        (".env.example", "MODEL=gpt-5\n", "# c\n\nMODEL=gpt-5\n"),
    ],
)
def test_layout_and_comments_are_not_changes(path, before, after):
    assert edit(path, before, before, after) == []


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.py", 'def f():\n    """a"""', 'def f():\n    """b"""'),
        ("a.py", "if a:\n    b\n    c", "if a:\n    b\nc"),
        ("a.py", "x = 1", "x = 1.0"),
        ("a.py", "x = a[1:]", "x = a[:1]"),
        ("a.py", "def f(*, a=1, b): ...", "def f(*, a, b=1): ..."),
        ("a.ts", "x = (a + b) * c", "x = a + b * c"),
        ("a.ts", "function f() { return a }", "function f() { return\na }"),
        ("a.ts", "x = f`a`", "x = f(`a`)"),
        ("a.ts", "x = {a: 1}", "x = {[a]: 1}"),
        ("a.ts", "x = '\\\\n'", "x = '\\n'"),
        ("a.ts", "const [a] = x", "const [, a] = x"),
        ("a.ts", "const f = ({}) => 1", "const f = () => 1"),
        ("a.tsx", 'x = <a b="?c=1&d=2"/>', 'x = <a b="?c=1&d=3"/>'),
        ("a.tsx", "x = <a>Q & A</a>", "x = <a>Q & B</a>"),
        ("a.ts", "f( {", "f( { // any edit counts in a file that does not parse"),
        ("a.json", '{"a":1,"b":2}', '{"b":2,"a":1}'),
        ("a.yaml", "a: 1", "a: '1'"),
        (".env", 'NAME="a # b"', 'NAME="a # c"'),
        (".env", "MAX_TOKENS=1", "MAX_TOKENS=2"),
        ("a.go", "x := 1", "x := 1 // any edit counts without a parser"),
    ],
)
def test_small_differences_in_meaning_are_changes(path, before, after):
    assert edit(path, before, before, after)


LOOK_ALIKES = {
    "cli.py": 'name = click.prompt("What is your name?")\nprompt = "Delete all files? "',
    "docstring.py": '"""You are a reader of the docs of gpt-4o."""\ndef f():\n    """Use it."""',
    "logs.py": 'log.info("gpt-4o")\nraise ValueError(f"The model gpt-4o is not known to us")',
    "key.py": 'import openai\nkey = getpass(prompt="Paste the key from your account")',
    "hint.py": 'class ConfirmPrompt(Widget):\n    hint = "Press enter to go on"',
    "lookup.py": 'config["chat_model"] = answers["thinker"]',
    "settings.py": "import openai\nclass Settings(BaseModel):\n    n = Field(description='A b')",
    "starters.tsx": "const examples = [{prompt: 'Plan a trip to Rome'}]",
    "rc.sh": 'PROMPT="%n at %m in %~ "',
    "PROMPT_GUIDE.md": "How we write them",
    "blurb/pyproject.toml": '[project]\nkeywords = ["gpt-4"]',
    "orm.py": 'class Car(models.Model):\n    model = "hatchback"',
    "api.py": 'class User(BaseModel):\n    name: str = Field(description="Full name")',
    "denied.py": 'reply = "You are not allowed to open this page."',
    "tools/release.py": 'def main():\n    """Tag a release."""',
    "prompt-form.tsx": 'const PromptForm = () => <input placeholder="Ask me anything you like"/>',
    "welcome.tsx": 'const QUICK_START_PROMPTS = ["Plan a trip to Rome"]',
    "call.tsx": "const V = ({tool}) => tool.name === 'refund' && <p className='a b c d e f'/>",
    "pyproject.toml": '[tool.poetry]\nname = "a"\ndescription = "b c"\nopenai = "1"',
    "openapi.yaml": "get:\n  description: List\n  parameters:\n  - {name: a, description: b}",
    "shell.sh": 'PS1="\\u at \\h > "',
    "templates/page.html.j2": "<html><div>Use the form to write to us</div></html>",
    "notes.md": "We moved to gpt-4o and rewrote the system prompt.",
}


@pytest.mark.parametrize("path", LOOK_ALIKES)
def test_a_look_alike_is_not_found(path):
    assert found_kinds(path, LOOK_ALIKES[path]) == set()


AWKWARD = {
    "deep.json": b"[" * 50_000 + b"]" * 50_000,
    "deep.yaml": b"[" * 50_000 + b"]" * 50_000,
    "deep.py": b"x = 1" + b" + 1" * 5000,
    "deep.ts": b"x = " + b"[" * 5000 + b"]" * 5000,
    "loop.yaml": b"&a [*a]",
    "latin.py": b"x = '\xe9'",
    "latin.ts": b"x = '\xe9'",
    "surrogate.json": b'{"system": "a b \\ud800"}',
    "binary.md": b"\0\1\2",
    "empty.yaml": b"",
    "unclosed.go": b'a = "' * 20_000 + b"<<A\n" * 5000,
}


@pytest.mark.parametrize("path", AWKWARD)
def test_an_awkward_file_is_still_read(path):
    assert read(path, AWKWARD[path]).digest != read(path, AWKWARD[path] + b"\nx").digest
