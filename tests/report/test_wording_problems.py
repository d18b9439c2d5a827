from string import Formatter
from typing import get_args

import pytest

from goldgate.records.errors import UsageError
from goldgate.records.report import Code, Place, Problem, Remedy, stopped_by
from goldgate.report import wording
from goldgate.report.wording import sentence

CODES = [code for group in get_args(Code) for code in get_args(group)]


@pytest.mark.parametrize("code", CODES)
def test_every_problem_has_words(code):
    blanks = {name for _, name, _, _ in Formatter().parse(wording._PROBLEMS[code]) if name}
    facts = dict.fromkeys(blanks - {"detail", "aside"}, "7")
    assert sentence(Problem.of(code, "a {brace}", **facts)).strip()


def test_every_remedy_has_words():
    assert set(wording._REMEDIES) == set(get_args(Remedy))


def test_an_error_in_a_file_keeps_its_place():
    (problem,) = stopped_by(UsageError.at("evals/cases.jsonl", 7, "not valid JSON"))
    assert problem.place == Place("evals/cases.jsonl", 7)
    assert sentence(problem) == "evals/cases.jsonl:7: not valid JSON"
