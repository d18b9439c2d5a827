"""The grades that the import is held to are those that promptfoo gives."""

import json
import os
import subprocess

import pytest

from tests.imports.promptfoo_samples import ANSWERS, ASSERTIONS, SCRIPTS

pytestmark = pytest.mark.real

GRADE = """
const [answers, tests] = JSON.parse(process.argv[1]);
(async () => {
  const { assertions } = await import(`${process.env.NODE_PATH}/promptfoo/dist/src/index.js`);
  let marks = "";
  for (const test of tests) {
    for (const output of answers) {
      const providerResponse = { output, metadata: { size: output.length } };
      const given = { providerResponse, test: { ...test, vars: { word: "way" } } };
      const result = await assertions.runAssertions(given).catch(() => ({}));
      marks += result.pass ? "+" : "-";
    }
    marks += " ";
  }
  console.log(marks);
})();
"""
OFFLINE = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")


def test_promptfoo_grades_the_samples_as_they_say(project, program, node_modules):
    modules = node_modules("--ignore-scripts", "--omit=optional", "promptfoo@0.121.20")
    project.write(SCRIPTS)
    environment = os.environ | {f"PROMPTFOO_DISABLE_{name}": "1" for name in OFFLINE}
    environment |= {"NODE_PATH": str(modules), "PROMPTFOO_CONFIG_DIR": str(project.root / "own")}
    given = json.dumps([ANSWERS, [test for test, _ in ASSERTIONS]])
    command = [program("node"), "-e", GRADE, given]
    printed = subprocess.check_output(command, cwd=project.root, env=environment, text=True)
    assert printed.splitlines()[-1].split() == [marks for _, marks in ASSERTIONS]
