"""Whenever `check --all` blocks, `check` blocks, however the agent gets at its files.

Set GOLDGATE_TEST_SEEDS to try more agents than the default.
"""

import os
import random

import pytest

SEEDS, EDITS = range(int(os.environ.get("GOLDGATE_TEST_SEEDS", "2"))), 4
PRELUDE = """\
import glob, importlib, os, pathlib, subprocess
def text(path):
    return pathlib.Path(path).read_text()
def optional(name):
    try:
        return importlib.import_module(name).TEXT
    except ImportError:
        return "good"
"""
# For a name N: how the agent reads, the files that it has, and those that would break it if added.
WAYS = [
    ('text("N.ini")', ["N.ini"], []),
    ('text("docs/" + "N" + ".md")', ["docs/N.md"], []),
    ('text("tests/N.yaml")', ["tests/N.yaml"], []),
    ('"".join(map(text, glob.glob("N/*")))', ["N/a.txt", "N/README.md"], ["N/b.csv"]),
    ('"".join(text(p) for p in pathlib.Path("N").rglob("*.md"))', ["N/x/a.md"], ["N/y/z/b.md"]),
    ('"good" + "".join(map(text, glob.glob("*.N")))', [], ["late.N"]),
    ('importlib.import_module("N." + "rules").TEXT', ["N/rules.py"], ["N/rules/__init__.py"]),
    ('optional("N"[:2] + "N"[2:])', [], ["N.py"]),
    ('text("N.flag") if os.path.exists("N.flag") else "good"', [], ["N.flag"]),
    ('text(p) if os.path.isfile(p := f"N/{len(q)}.txt") else "good"', [], ["N/2.txt"]),
    ('subprocess.getoutput("cat N/*")', ["N/a"], ["N/b"]),
    ('text("made/N.txt")', ["spec/N.txt"], ["spec/other-N.txt"]),
]
SETUP = "rm -rf made; mkdir made; for f in spec/*; do cat spec/* > made/$(basename $f); done"
UNREAD = ["README.md", "web/menu.ts", "docs/guide.md", "tests/test_app.py", "tools/lint.py"]


def content(path, word):
    return f"TEXT = {word!r}\n" if path.endswith(".py") else f"# {word}\n"


def generated(rng):
    """The files of an agent with one case for each of some ways, and the paths worth editing."""
    files = {path: content(path, "good") for path in (*UNREAD, "spec/base.txt")}
    replies, absent = [], ["web/new.ts", "NOTES.md"]
    for number, way in enumerate(rng.sample(WAYS, 6)):
        name = f"item{number}"
        reading, (there, later) = way[0], ([p.replace("N", name) for p in ps] for ps in way[1:])
        files |= {path: content(path, "good") for path in there}
        absent += later
        replies.append(f'"q{number}": lambda q: {reading.replace("N", name)}')
    paths = [*files, *absent]
    files["app.py"] = f"{PRELUDE}def answer(q):\n    return {{{', '.join(replies)}}}[q](q)\n"
    rules = {"must_include": "good", "must_not_include": "bad"}
    files["evals/cases.jsonl"] = [{"id": f"q{n}", "input": f"q{n}", **rules} for n in range(6)]
    agent = f'{{ python = "app:answer", setup = "{SETUP}" }}'
    files["goldgate.toml"] = f"[suites.a]\nagent = {agent}\n[gate]\ntrials = 1\n"
    return files | {".gitignore": "made/\n"}, paths


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_check_blocks_whenever_a_full_run_does(project, seed):
    rng = random.Random(seed)
    files, paths = generated(rng)
    project.commit(files)
    assert project.goldgate("run", "--baseline").exit_code == 0
    for path in rng.sample(paths, EDITS):
        is_deleted = path in files and rng.random() < 0.25
        project.write({path: None if is_deleted else content(path, "bad")})
        report = project.json("check", "--base", "main")
        if path in UNREAD and not is_deleted:
            assert not any(case["selected"] for case in report["cases"]), path
        if report["verdict"] != "blocked":
            assert project.json("check", "--base", "main", "--all")["verdict"] != "blocked", path
        project.git("reset", "-q", "--hard")
        project.git("clean", "-qfd")
