import json
import re
import tomllib
from importlib.resources import files
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from goldgate.suite.case_record import KEYS
from goldgate.suite.editor_schemas import cases_schema, settings_schema
from tests.suite.test_formats import SUITE

ROOT = Path(__file__).parents[2]
DOCS = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))


@pytest.mark.parametrize(("name", "make"), [("cases", cases_schema), ("settings", settings_schema)])
def test_the_shipped_schema_is_current(name, make):
    path = f"schemas/{name}.schema.json"
    shipped = json.loads(files("goldgate").joinpath(path).read_bytes())
    assert shipped == json.loads(json.dumps(make())), (
        f"run: goldgate schema {name} > src/goldgate/{path}"
    )
    Draft7Validator.check_schema(shipped)


def test_the_schema_of_cases_has_every_field_and_takes_what_goldgate_takes():
    assert cases_schema()["$defs"]["case"]["properties"].keys() == KEYS
    fits = Draft7Validator(cases_schema()).is_valid
    documented = [json.loads(line) for line in re.findall(r'(?m)^\{"id".*"input".*', DOCS)]
    assert fits(SUITE + documented) and fits({"cases": SUITE}) and fits(SUITE[0] | {"notes": "x"})
    for wrong in ({"must_cal": "a"}, {"max_seconds": "soon"}, {"turns": [{"must_call": "a"}]}):
        assert not fits(SUITE[0] | wrong)


def test_the_schema_of_settings_takes_the_documented_ones_and_no_typo():
    validator = Draft7Validator(settings_schema())
    blocks = re.findall(r"(?s)```toml\n(\[.*?)```", DOCS)
    assert len(blocks) > 5
    for block in blocks:
        validator.validate(tomllib.loads(block))
    for wrong in ("[gate]\ntrails = 1", '[suites.s]\nagent = {python = "a:b", model = "m"}'):
        assert not validator.is_valid(tomllib.loads(wrong))
