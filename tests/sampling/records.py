"""Short ways to write cases, trials and runs.

A trial is a letter: p passed, f failed, c crashed, and e has an answer that could not be graded.
"""

from msgspec.structs import replace

from goldgate.records.answers import Answer, ModelCall
from goldgate.records.cases import Case, Expectation, Stimulus
from goldgate.records.trials import Grade, Run, Trial

LIVE = (ModelCall("request", sealed="reply"),)
REPLAYED = (ModelCall("request", sealed="reply", replayed="exact"),)
_GRADES = {
    "p": Grade("pass"),
    "f": Grade("fail", "wrong", check="must_include"),
    "c": Grade("error", "boom"),
    "e": Grade("error", "no verdict"),
}


def case(name="a", *, asks=None, **fields):
    return replace(Case(name, Stimulus(asks or name), Expectation()), **fields)


def trial(letter="p", name="a", *, purpose="case", rules="", scores=None, **answer):
    """Of the case that asks its own name."""
    said = Answer(**{"output": letter, "error": "boom" if letter == "c" else None} | answer)
    grade = replace(_GRADES[letter], scores=scores or {})
    return Trial(name, Stimulus(name).key, said, rules, grade, purpose)


def trials(letters, name="a", **fields):
    return [trial(letter, name, **fields) for letter in letters]


def run(*own, **fields):
    """A whole baseline run. Each of `own` is a trial, or a mapping of case ids to letters."""
    listed = []
    for each in own:
        is_one = isinstance(each, Trial)
        listed += [each] if is_one else [t for name in each for t in trials(each[name], name)]
    return replace(Run("toy", "sha", "files", "baseline", complete=True, trials=listed), **fields)


def letters(own):
    def letter(each):
        return "c" if each.answer.error else each.grade.status[0]

    return "".join(map(letter, own))
