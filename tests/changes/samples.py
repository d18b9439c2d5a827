"""Agents and settings that the tests of changes share."""

from goldgate.records.footprint import Footprint

APP = 'SYSTEM = "You are a clerk in a shop."\n'
TOOL = '@tool\ndef refund(amount):\n    """Pay back."""\n    return 1\n'


def suite(lines, name="a"):
    return f"[suites.{name}]\n{lines}\n"


PYTHON = suite('agent = { python = "bot.app:answer" }')
PROMPT = suite('agent = { prompt = "words.md", model = "claude-sonnet-5" }')
SEEN = Footprint(("bot/app.py",), imported_from=("", "bot"), code=("bot/app.py",))


def summaries(found):
    return [change.summary for change in found]
