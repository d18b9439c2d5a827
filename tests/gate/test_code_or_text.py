"""Only a file that was loaded as code is compared without its comments."""

import pytest

from tests.agents.asking import needs_node

PYTHON = 'python = "app:answer"'
RULES = "def refuse():\n    # why\n    raise ValueError\n"
TRACEBACK = "try: rules.refuse()\nexcept ValueError: traceback.print_exc()\n"
IMPORTS = "import inspect, linecache, subprocess, traceback, warnings, rules\n"
ANSWER = "\ndef answer(q): return q\n"


def comment_counts(project, agent, files, path, comment):
    own = {
        "goldgate.toml": f"[gate]\ntrials = 1\n[suites.s]\nagent = {{ {agent} }}\n",
        "evals/cases.jsonl": [{"id": "a", "input": "hello", "must_include": "hello"}],
    }
    project.commit(own | files)
    recorded = project.goldgate("run", "--baseline")
    assert recorded.exit_code == 0, recorded.output
    project.write({path: f"{comment}\n{files[path]}"})
    return project.json("plan", "--base", "main")["cases"][0]["selected"]


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        ("", False),
        (TRACEBACK, False),
        ("warnings.warn_explicit('old', UserWarning, rules.__file__, 1)", False),
        ("open('rules.py').read()", True),
        (TRACEBACK + "inspect.getsource(rules.refuse)", True),
        ("linecache.getlines(rules.__file__)", True),
        ("subprocess.getoutput('cat rules.py')", True),
    ],
)
def test_a_python_module(project, line, counts):
    files = {"app.py": IMPORTS + line + ANSWER, "rules.py": RULES}
    assert comment_counts(project, PYTHON, files, "rules.py", "# note") == counts


@pytest.mark.parametrize(
    ("agent", "counts"),
    [
        ('python = "app.py:answer"', False),
        (f'{PYTHON}, setup = "cp app.py /dev/null"', True),
        ('command = "python3 app.py; echo hello"', True),
    ],
)
def test_a_file_that_another_program_opens_may_be_text(project, agent, counts):
    assert comment_counts(project, agent, {"app.py": ANSWER}, "app.py", "# note") == counts


@pytest.mark.slow
@needs_node
@pytest.mark.parametrize(
    ("app", "line", "rules", "counts"),
    [
        ("app.mjs", "import './rules.mjs'", "rules.mjs", False),
        ("app.mjs", "import './rules.cjs'", "rules.cjs", False),
        ("app.cjs", "require('./rules.cjs')", "rules.cjs", False),
        ("app.cjs", "require('fs').readFileSync('r.cjs'); require('./r.cjs')", "r.cjs", True),
        (
            "app.cjs",
            "require('child_process').execSync('cat r.cjs'); require('./r.cjs')",
            "r.cjs",
            True,
        ),
        ("app.mjs", "import fs from 'fs'; fs.readFileSync('rules.mjs')", "rules.mjs", True),
    ],
)
def test_a_node_module(project, app, line, rules, counts):
    exported = "export const answer" if app.endswith(".mjs") else "exports.answer"
    files = {app: f"{line};\n{exported} = (q) => q;", rules: "console.log(new Error().stack);"}
    assert comment_counts(project, f'node = "{app}:answer"', files, rules, "// note") == counts
