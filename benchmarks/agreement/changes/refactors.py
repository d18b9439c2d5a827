"""Operators that are meant to keep behaviour. The live run decides whether they did."""

import re

from benchmarks.agreement.changes import syntax
from benchmarks.agreement.changes.draw import CODE
from benchmarks.agreement.programs import NOWHERE

PRODUCTION_LINES = (
    f"HTTP_PROXY={NOWHERE}",
    f"HTTPS_PROXY={NOWHERE}",
    f"OPENAI_BASE_URL={NOWHERE}/v1",
    f"ANTHROPIC_BASE_URL={NOWHERE}",
    "SSL_CERT_FILE=certificates/company.pem",
    "LOG_LEVEL=warning",
    "PRIMARY_KEY=customer_id",
)
SCRIPT_LINES = (
    "# Reads the status pages of anthropic and openai.",
    f'page = httpx.get("{NOWHERE}", verify=True)',
    f'client = httpx.Client(proxy="{NOWHERE}")',
    'print(os.environ.get("OPENAI_BASE_URL"))',
    'print("done")',
)


def rename_local(draw):
    path, (start, _), old = draw.place("local")
    functions = syntax.places(path, draw.files[path], "function")
    [scope] = [(start, end) for first, end in functions if first <= start < end]
    # Not an attribute, a keyword argument, a key or a word in quotes.
    uses = rf'(?<![\w"/-])(?<!\w\.)(?<!\)\.){old}\b(?!["]|=[^=]|: )'
    return draw.edit(path, scope, re.sub(uses, draw.name(), draw.files[path][slice(*scope)]))


def extract_constant(draw):
    path, place, literal = draw.place(draw.pick(["string", "number"]))
    name = draw.name().upper()
    text = syntax.replace(draw.files[path], place, name)
    return {path: _define(path, text, name, literal)}


def reorder_functions(draw):
    path = draw.path(*CODE)
    text = draw.files[path]
    functions = syntax.places(path, text, "function")
    at = draw.pick(range(len(functions) - 1))
    first, second = functions[at : at + 2]
    swapped = syntax.replace(text, second, text[slice(*first)])
    return {path: syntax.replace(swapped, first, text[slice(*second)])}


def add_unused_code(draw):
    path = draw.path(*CODE)
    return {path: _define(path, draw.files[path], draw.name(), draw.pick(range(1000)))}


def add_unused_script(draw):
    """Comes with an idle edit of the agent, without which there would be nothing to run."""
    lines = ["import os", "import httpx", *draw.random.sample(SCRIPT_LINES, 3)]
    return add_unused_code(draw) | {f"scripts/{draw.name()}.py": "\n".join(lines) + "\n"}


def add_production_env(draw):
    """Comes with an idle edit of the agent, as an unused script does."""
    path = draw.pick([".env.production", "deploy/.env.production", ".env.staging"])
    return add_unused_code(draw) | {path: "\n".join(draw.random.sample(PRODUCTION_LINES, 3)) + "\n"}


def _define(path, text, name, value):
    """Returns the source with a constant defined after its imports."""
    end = max((end for _, end in syntax.places(path, text, "import")), default=0)
    line = f"{name} = {value}" if syntax.is_python(path) else f"const {name} = {value};"
    return syntax.replace(text, (end, end), f"\n\n{line}\n")
