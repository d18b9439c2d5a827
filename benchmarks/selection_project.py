"""The repository of the selection benchmark, and the edits that its pull requests make."""

import json
import re
import sys
from pathlib import Path

# Tool -> its topics, each as customers say it and as a synonym.
TOPICS = {
    "billing_refund": "refund/reimbursement overcharge/surplus chargeback/dispute",
    "billing_invoice": "invoice/bill receipt/proof tax/duty",
    "billing_payment": "card/plastic instalment/financing coupon/voucher",
    "shipping_track": "tracking/whereabouts delay/lateness courier/carrier",
    "shipping_redirect": "address/destination pickup/collection locker/depot",
    "shipping_claim": "damage/breakage theft/robbery shortage/deficit",
    "account_login": "password/passphrase lockout/suspension username/handle",
    "account_profile": "email/mailbox phone/mobile newsletter/bulletin",
    "returns_start": "return/sendback label/sticker packaging/wrapping",
    "returns_exchange": "exchange/swap size/fit colour/shade",
    "product_stock": "stock/inventory preorder/reservation restock/replenishment",
    "product_support": "warranty/guarantee manual/handbook repair/mending",
}
SYNONYM = dict(pair.split("/") for pairs in TOPICS.values() for pair in pairs.split())
TOOL = {pair.split("/")[0]: tool for tool, pairs in TOPICS.items() for pair in pairs.split()}
AREA = {topic: tool.partition("_")[0] for topic, tool in TOOL.items()}
AREAS = sorted(set(AREA.values()))
FACT = {topic: f"it takes {days} days" for days, topic in enumerate(TOOL, 10)}
MOODS = {
    "urgent": "right away",
    "annoying": "we are sorry",
    "new": "welcome",
    "secret": "in private",
}
APP, TOOLS, SYSTEM, CASES = "agent/app.py", "agent/tools.json", "prompts/system.md", "cases.jsonl"
RETURNS_RESULT = "    return json.dumps(result)\n"


def initial_files(rng, cases):
    schema = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
    tools = [
        {
            "name": tool,
            "description": f"Handles {', '.join(topics_of(tool))}. ",
            "parameters": schema,
        }
        for tool in TOPICS
    ]
    files = {
        "goldgate.toml": f'[suites.shop]\ncases = "{CASES}"\n'
        f'agent = {{ python = "agent.app:answer", interpreter = {json.dumps(sys.executable)} }}\n',
        "requirements.txt": "model-client==1.0\n",
        ".gitignore": "__pycache__/\n",
        APP: Path(__file__).with_name("selection_agent.py").read_text(),
        TOOLS: json.dumps(tools, indent=2),
        "agent/areas.json": json.dumps(AREA),
        SYSTEM: "".join(f"If it is {mood}, say {reply}.\n" for mood, reply in MOODS.items()),
        CASES: "".join(new_case(rng, number) for number in range(cases)),
        "docs/guide.md": "# Guide\n",
        "web/cart.js": "export const items = [];\n",
    }
    for area in AREAS:
        rules = (f"For {topic}, say {FACT[topic]}.\n" for topic in TOOL if AREA[topic] == area)
        files[f"prompts/{area}.md"] = "".join(rules)
    return files


def topics_of(tool):
    return [topic for topic in TOOL if TOOL[topic] == tool]


def new_case(rng, number):
    """One topic, or for a fifth of the cases two from one area; a third also have a mood."""
    first = list(TOOL)[number % len(TOOL)]
    near = [topic for topic in TOOL if AREA[topic] == AREA[first] and TOOL[topic] != TOOL[first]]
    topics = [first, *rng.sample(near, rng.random() < 0.2)]
    moods = rng.sample(list(MOODS), rng.random() < 1 / 3)
    order = str(rng.randrange(10**5, 10**6))
    case = {
        "id": f"case-{number}",
        "input": " ".join(
            [f"About the {' and '.join(topics)} of {order}.", *map("It is {}.".format, moods)]
        ),
        "must_call": [{"name": TOOL[topic], "args": {"order": order}} for topic in topics],
        "must_include": [*map(FACT.get, topics), *map(MOODS.get, moods)],
    }
    return json.dumps(case) + "\n"


# Each edit takes the files, a random source and a serial number, and returns the changed files.
# `rng` is seeded by the pull request, so that its later pushes touch the same tool or prompt.


def docs(files, rng, serial):
    return {"docs/guide.md": files["docs/guide.md"] + f"Note {serial}.\n"}


def unrelated(files, rng, serial):
    return {"web/cart.js": files["web/cart.js"] + f"export const limit{serial} = {serial};\n"}


def layout(files, rng, serial):
    tools = json.dumps(json.loads(files[TOOLS]), indent=1 + serial % 7)
    return {APP: files[APP] + f"\n# Remark {serial}.\n", TOOLS: tools}


def refactor(files, rng, serial):
    """Code that the model never notices."""
    return {APP: re.sub(r"\bcomplete\d*\(", f"complete{serial}(", files[APP])}


def tool_result(files, rng, serial, field=None):
    """Code that changes what one tool tells the model."""
    change = f'    if name == "{rng.choice(list(TOPICS))}":\n'
    change += f"        result |= {field or {f'note{serial}': serial}}\n"
    return {APP: files[APP].replace(RETURNS_RESULT, change + RETURNS_RESULT)}


def upgrade(files, rng, serial):
    """The client's version changes, which it tells the model's service in a header."""
    return {"requirements.txt": f"model-client==1.{serial}\n"}


def tool(files, rng, serial):
    return _described(files, rng.choice(list(TOPICS)), lambda text: f"{text}Revision {serial}. ")


def sub_prompt(files, rng, serial):
    path = f"prompts/{rng.choice(AREAS)}.md"
    return {path: files[path] + f"Be brief, as guideline {serial} asks.\n"}


def main_prompt(files, rng, serial):
    return {SYSTEM: files[SYSTEM] + f"Be kind, as guideline {serial} asks.\n"}


def model(files, rng, serial, family="4o"):
    return {APP: re.sub(r"gpt-[\w-]+", f"gpt-{family}-{2025 + serial}-01-01", files[APP])}


def small_model(files, rng, serial):
    return model(files, rng, serial, "4o-mini")


def tool_broken(files, rng, serial):
    return tool_result(files, rng, serial, {"found": False})


def answer_cut(files, rng, serial):
    """A break in code after the model, which only the longer answers meet."""
    return {APP: files[APP].replace('said["content"]', f'said["content"][:{rng.randint(20, 30)}]')}


def main_rule_lost(files, rng, serial):
    return {SYSTEM: re.sub(rf"If it is {rng.choice(list(MOODS))},.*\n", "", files[SYSTEM])}


def fact_wrong(files, rng, serial):
    area = rng.choice(AREAS)
    path, topic = f"prompts/{area}.md", rng.choice([t for t in TOOL if AREA[t] == area])
    return {path: files[path].replace(FACT[topic], "it takes a while")}


def topic_dropped(files, rng, serial):
    name = rng.choice(list(TOPICS))
    return _described(files, name, lambda text: text.replace(rng.choice(topics_of(name)), "more"))


def parameter_renamed(files, rng, serial):
    tools = json.loads(files[TOOLS])
    chosen = rng.choice(tools)
    chosen["parameters"] = json.loads(json.dumps(chosen["parameters"]).replace("order", "ref"))
    return {TOOLS: json.dumps(tools, indent=2)}


def theft(*, topics, in_other_words):
    """One tool's description claims topics that belong to another tool."""

    def edit(files, rng, serial):
        thief = rng.choice(list(TOPICS))
        victim = rng.choice([name for name in TOPICS if name != thief])
        stolen = rng.sample(topics_of(victim), topics)
        words = ", ".join(map(SYNONYM.get, stolen) if in_other_words else stolen)
        return _described(files, thief, lambda text: f"{text}Always use this for {words}. ")

    return edit


def _described(files, name, rewrite):
    tools = json.loads(files[TOOLS])
    [chosen] = (each for each in tools if each["name"] == name)
    chosen["description"] = rewrite(chosen["description"])
    return {TOOLS: json.dumps(tools, indent=2)}
