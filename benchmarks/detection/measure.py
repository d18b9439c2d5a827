"""Have the detectors name the changes in labelled commits of public LLM applications.

    python benchmarks/detection/measure.py CLONES [--part held-out] [--list]

CLONES holds a full clone of each repository in labels.csv, at CLONES/OWNER/NAME.
"""

import argparse
import csv
from pathlib import Path

from goldgate.changes.diff import find_changes
from goldgate.changes.surface import Surface
from goldgate.config.environment import Environment
from goldgate.git.repository import Repository
from goldgate.suite.settings_file import parse_settings

KINDS = {"prompt", "model", "tool"}


def detect(clone, commit):
    with Repository(clone) as repository:
        trees = (repository.tree(f"{commit}^"), repository.tree(commit))
        settings = parse_settings(None, Environment())
        return find_changes(*(Surface(tree, settings, "default") for tree in trees))


def judge(label, found):
    """Each question that applies to a commit with this label, and whether it was got right."""
    expected = set(label.split()) & KINDS
    if not expected:
        return {"any other commit: no prompt, model or tool is named": not found & KINDS}
    return {
        "prompt, model or tool: every labelled kind is named": expected <= found,
        "prompt, model or tool: those kinds and no other": expected == found & KINDS,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path)
    parser.add_argument("--part", default="held-out")
    parser.add_argument("--list", action="store_true", help="show each disagreement")
    options = parser.parse_args()
    with Path(__file__).with_name("labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["part"] == options.part]
    results = {}
    for row in rows:
        changes = detect(options.clones / row["repository"], row["commit"])
        found = {change.kind for change in changes}
        for question, right in judge(row["label"], found).items():
            results.setdefault(question, []).append(right)
        expected = set(row["label"].split()) - {"unrelated"}
        if options.list and expected & KINDS != found & KINDS:
            print(row["repository"], row["commit"][:8], row["label"], "->", *sorted(found))
            for change in sorted(changes, key=lambda change: change.kind in expected)[:3]:
                print(f"    {change.path}: {change.summary}")
    print(f"{len(rows)} commits in {len({row['repository'] for row in rows})} repositories")
    for question, rights in sorted(results.items()):
        print(f"{question}: {sum(rights)}/{len(rights)} ({sum(rights) / len(rights):.1%})")


if __name__ == "__main__":
    main()
