"""One row of a dataset: each of its columns goes to a field of a case, or to its notes."""

import contextlib
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from goldgate.config.fields import identifier, listed
from goldgate.dialects.loose import Data, string, unpack
from goldgate.dialects.messages import last_turn_start
from goldgate.imports import expectations, headings
from goldgate.imports.conversations import paired_with_turns, take_conversation
from goldgate.imports.example import Example, is_blank, option
from goldgate.imports.field_paths import first, lookup
from goldgate.imports.headings import NOTE, UNCLEAR, field_for, surely_expects, words
from goldgate.imports.promptfoo.gathering import assertion_in
from goldgate.imports.user_words import has_several_parts, holds_more_than_text, messages_in
from goldgate.records.cases import as_text
from goldgate.suite.case_record import EXPECTED, KEYS

Mapped = Sequence[tuple[str, str]]  # a field, and the column or path that the user says holds it

_OF_A_RUN = {"run_type", "trace_id", "start_time", "timestamp", "time", "ts"}
_LOG_LEVEL = re.compile(r"(?i)debug|info|warn(ing)?|error|fatal|critical|default|\d0")
_OF_AN_EXAMPLE = ("dataset_id", "example_id", "split", "metadata.dataset_split")
_SEVERAL = ("evaluators", "assert")  # lists of checks, in pydantic-evals and in promptfoo
_NO_VALUE = re.compile(r"(?i)nan|#?n/a|<na>|null|[-–—]")  # as pandas and people fill a gap


def example_of(row: Data, mapped: Mapped = ()) -> Example:
    return _Sorter(paired_with_turns(row), mapped).example


class _Sorter:
    """Takes the question first, then the user's own choices, then the other columns."""

    def __init__(self, row: Data, mapped: Mapped) -> None:
        self.example = Example(string(row, "name"), is_logged=_is_logged(row, mapped))
        self._row = {heading: value for heading, value in row.items() if value is not None}
        self._chosen = {field for field, _ in mapped} - {NOTE}
        self._is_a_case = "id" in row and row.keys() <= KEYS and not mapped
        self._question(mapped)
        self._taken = {words(name) for name, _ in self.example.columns}
        for field, path in (pair for pair in mapped if pair[0] != "input"):
            self._place(path, path, lookup(row, path), field if field in KEYS else NOTE)
        self._taken |= {words(path) for _, path in mapped}
        self._outputs()
        for heading, value in self._row.items():
            self._column(heading, heading, value, field_for(heading))
        self._look_over_messages()
        self._look_over_notes()
        self._look_over_reference()

    def _question(self, mapped: Mapped) -> None:
        row, example = self._row, self.example
        paths = [path for field, path in mapped if field == "input"]
        # A conversation that no case could hold is met again among the other columns.
        with contextlib.suppress(ValueError):
            is_named = any(lookup(row, path) is not None for path in paths)
            if not is_named and take_conversation(row, example, partial(example_of, mapped=mapped)):
                return
        found = paths or headings.inputs_among(row)
        parts = {re.sub(r"(?i)^inputs?[._ ]", "", path): lookup(row, path) for path in found}
        is_whole = len(paths) == 1 or [*parts] == found[:1]
        asked = next(iter(parts.values()), None) if is_whole else parts
        example.asked = "" if _NO_VALUE.fullmatch(str(asked)) else asked
        example.columns += [(path, "input") for path in found if lookup(row, path) is not None]
        if self._is_a_case:  # nothing is unwrapped
            example.fields |= {key: row[key] for key in found if row[key] != ""}

    def _outputs(self) -> None:
        """LangSmith's are the right ones in a dataset, but what was observed in a run."""
        is_paired = any(re.match("inputs|input_", name) for name in self._taken)
        has_reference = "reference" in (*self._chosen, *map(field_for, self._row))
        if not is_paired or has_reference or self.example.is_logged:
            return
        found = [name for name in self._row if re.match("outputs?_|outputs$", words(name))]
        is_vouched_for = "outputs" in self._taken or first(self._row, *_OF_AN_EXAMPLE)
        for name in found:
            key = re.sub("^outputs?_", "", words(name))
            field = "reference" if len(found) == 1 else field_for(key, is_expected=True)
            if name == "outputs" and not is_vouched_for:
                self.example.doubt(name, "may be what was observed, not what is right", field)
            self._column(name, key, self._row[name], field)
            self._taken.add(words(name))

    def _column(self, path: str, heading: str, value: Any, field: str) -> None:
        # Other tools' `context` is as often the text from which the right answer was written.
        is_withheld = field in self._chosen or (field == "context" and not self._is_a_case)
        if words(path) not in self._taken:
            self._place(path, heading, value, NOTE if is_withheld else field)

    def _place(self, path: str, heading: str, value: Any, field: str) -> None:
        example, is_expected = self.example, field in (*EXPECTED, UNCLEAR)
        example.expects |= is_expected
        if is_blank(value):
            return
        if inner := _inner_columns(heading, unpack(value), field):
            for key, item, inner_field in inner:
                # What the user chose for a field gives way to no other column, but may lie deeper.
                place = self._place if field in self._chosen else self._column
                place(f"{path}.{key}", key, item, inner_field)
        elif field == NOTE or (isinstance(value, str) and _NO_VALUE.fullmatch(value)):
            example.note(path, value)
        elif causes := self._fill(path, heading, value, field):
            example.note(path, value)
            if heading in _SEVERAL:  # each names its own kind, so there is nothing to map
                example.gaps += causes
                self._taken.add(words(path))
            elif is_expected or field in self._chosen:
                guess = {"rubric": "reference", UNCLEAR: "FIELD"}.get(field, field)
                example.doubt(path, f"was not understood: {causes[0]}", guess)

    def _fill(self, path: str, heading: str, value: Any, field: str) -> list[str]:
        """Adds what it can of a cell to the fields. Returns why it could not add the rest."""
        is_several = heading in _SEVERAL and field == UNCLEAR
        causes = []
        for each in listed(value) if is_several else [value]:
            try:
                self.example.add(path, self._fields(heading, each, field))
            except ValueError as error:
                causes.append(str(error))
        return causes

    def _fields(self, heading: str, value: Any, field: str) -> Data:
        if heading.startswith("__expected") and "reference" not in self._chosen:
            return expectations.assertion_fields(assertion_in(as_text(value)))
        if field == "id":
            return {"id": identifier(value)}
        if field == headings.own_field(heading):
            return {field: value}
        if field != UNCLEAR:
            fields = expectations.fields_for(field, heading, value)
            if field not in self._chosen:
                expectations.require_plain(heading, fields)
            return fields
        if heading == "evaluators":
            return expectations.evaluator_fields(value, self._row.get("expected_output"))
        if heading == "assert":
            return expectations.assertion_fields(value)
        raise ValueError("it looks like an expectation, but like none of the checks")

    def _look_over_messages(self) -> None:
        example = self.example
        if example.expects and has_several_parts(example.asked):
            example.fields["input"] = unpack(example.asked)
        said = messages_in(example.asked)
        if replies := said[last_turn_start(said) :]:  # a case ends with its question
            example.notes["replies"] = [each.text for each in replies]
        if example.expects and not example.has_question and holds_more_than_text(example.asked):
            name = next(name for name, field in example.columns if field == "input")
            example.note(name, example.asked)
            example.gaps.append(f"a message in `{name}` holds more than a role and text")
            example.advice.append(f"{option('messages', name)}, to pass them on as they are")

    def _look_over_notes(self) -> None:
        """What may be the right answer, or a part of the question, is for the user to place."""
        example = self.example
        for name, value in example.notes.items():
            column = name if name in self._row else name.partition(".")[0]
            if column not in self._row or _NO_VALUE.fullmatch(str(value)):
                continue
            if words(name) in self._taken or words(column) in self._taken:
                continue
            if expectations.states_a_condition(name, value):
                example.doubt(name, "may say what the answer has to be", "rubric")
            elif headings.may_be_the_answer(name):
                if "reference" not in example.fields:  # beside one, it is what an agent said
                    example.doubt(name, "may be the right answer", "reference")
            elif headings.is_part_of_the_question(name):
                field = "context" if words(name) == "context" else "input"
                example.doubt(name, "may be a part of the question", field)

    def _look_over_reference(self) -> None:
        example, fields = self.example, self.example.fields
        # An exact comparison leaves nothing for the judge to do.
        is_exact = "equals" in fields and as_text(fields["equals"]) == fields.get("reference")
        if is_exact and "rubric" not in fields and not self._is_a_case:
            del fields["reference"]
            example.columns = [(n, "equals" if f == "reference" else f) for n, f in example.columns]
        if not self._is_a_case:
            for phrase in expectations.parts_of_numbers(fields):
                example.gaps.append(f'"{phrase}" is only a part of a number in the reference')
        given = [name for name, field in example.columns if field == "reference"]
        is_settled = "reference" in self._chosen or self._is_a_case
        if given and not is_settled and expectations.may_describe_the_answer(given[0], fields):
            example.gaps.append(f"`{given[0]}` may describe the answer, and not be one")
            example.advice.append(
                f"{option('rubric', given[0])}, or {option('reference', given[0])}"
            )


def _inner_columns(heading: str, value: Any, field: str) -> list[tuple[str, Any, str]]:
    """Each key, value and field of an object that holds expectations. Of any other, nothing."""
    if not isinstance(value, dict) or heading == NOTE:
        return []
    if field in ("reference", "rubric") or (heading, field) == ("checks", UNCLEAR):
        fields = {key: field_for(key, is_expected=True) for key in value}
        # Otherwise it is one expected answer, which happens to be an object.
        opens = (
            heading == "checks"
            or [*fields.values()] == ["reference"]
            or any(map(surely_expects, value))
            or any(each.startswith(("must_", "rubric")) for each in fields.values())
        )
    else:
        # Under a heading that was not understood, `tools` may as well be banned as demanded.
        fields = {key: field_for(key) if surely_expects(key) else field for key in value}
        opens = field in (NOTE, UNCLEAR) and set(fields.values()) != {field}
    return [(key, item, fields[key]) for key, item in value.items()] if opens else []


def _is_logged(row: Data, mapped: Mapped) -> bool:
    """Whether the record has the marks of a run, and says nothing of what should have happened."""
    stated = {field_for(name) for name in row if surely_expects(name)} | dict(mapped).keys()
    marks = [value for heading, value in row.items() if words(heading) in _OF_A_RUN]
    has_level = bool(_LOG_LEVEL.fullmatch(str(row.get("level"))))
    return EXPECTED.isdisjoint(stated) and (any(marks) or has_level)
