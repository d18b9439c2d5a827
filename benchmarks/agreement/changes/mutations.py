"""Operators that mutate code. None writes an address or names a provider."""

import re

from benchmarks.agreement.changes.draw import CODE
from benchmarks.agreement.changes.syntax import is_python

OTHER_OPERATORS = {
    "==": ["!="],
    "===": ["!=="],
    ">": [">=", "<"],
    "+": ["-"],
    "-": ["+"],
    "*": ["+"],
    "/": ["*"],
    "in": ["not in"],
    "not in": ["in"],
}


def swap_operator(draw):
    path, place, sign = draw.place("operator")
    return draw.edit(path, place, draw.pick(OTHER_OPERATORS.get(sign, [])))


def change_number(draw):
    path, place, digits = draw.place("number")
    return draw.edit(path, place, draw.miscount(digits))


def misspell_string(draw):
    path, place, literal = draw.place("string")
    return draw.edit(path, place, draw.misspell(literal))


def negate_condition(draw):
    path, place, test = draw.place("condition")
    return draw.edit(path, place, f"not ({test})" if is_python(path) else f"!({test})")


def delete_statement(draw):
    path, place, _ = draw.place("statement")
    return draw.edit(path, place, "pass" if is_python(path) else ";")


def drop_option(draw):
    path, (start, end), _ = draw.place("option")
    comma = re.match(r",?\s*", draw.files[path][end:])
    return draw.edit(path, (start, end + comma.end()), "")


def drop_cleaning(draw, among=CODE):
    """Drops a call that tidies text, such as `.strip()` or `.toLowerCase()`."""
    tidies = r"\.(r?strip|trim|remove|replace|lower|upper|to\w+Case|pad)"
    path, place, _ = draw.place("method", among, like=tidies)
    return draw.edit(path, place, "")


def tighten_parser(draw):
    return drop_cleaning(draw, among=["parsing.*"])


def break_tool(draw):
    """Makes a function in the file of tools begin by using a name that does not exist."""
    path, place, first = draw.place("body", among=["tools.*"], like=r"(?!schema|return tool)")
    call = f"{draw.pick(['audit', 'log', 'metrics', 'trace'])}.note({draw.name()})"
    return draw.edit(path, place, f"{call}\n    {first}" if is_python(path) else f"{call}; {first}")


def make_serial(draw):
    if "pool.map(" in draw.files.get("app.py", "") and draw.pick([True, False]):
        return draw.substitute("app.py", r"pool\.map\(", lambda _: "map(")
    return draw.setting("parallel_calls", lambda _: 1)
