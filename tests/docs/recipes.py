"""The files that a section of docs/recipes.md shows."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text(encoding="utf-8")
NAMES = {"toml": "goldgate.toml", "jsonl": "evals/cases.jsonl"}


def recipe(heading):
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    blocks = re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL)
    return {NAMES.get(kind) or text.split()[1]: text for kind, text in blocks}
