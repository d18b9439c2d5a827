"""Reading one row of a dataset. Each of its columns goes to a field of a case, or to its notes.

A column whose meaning is unclear makes the case a draft, and gets a list of readings: the `--map`
options from which the user chooses.
"""

import contextlib
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from goldgate.config.fields import identifier, listed
from goldgate.dialects.loose import Data, at, mapping, objects, string, unpack
from goldgate.dialects.messages import last_turn_start
from goldgate.imports.columns import (
    NOTE,
    UNCLEAR,
    adk_turn,
    assertion_fields,
    evaluator_fields,
    field_for,
    fields_for,
    inputs_among,
    is_a_conversation,
    is_a_missing_label,
    is_about_the_answer,
    is_part_of_the_question,
    may_be_the_answer,
    may_describe_the_answer,
    names_the_answer,
    own_field,
    parts_of_numbers,
    promptfoo_variables,
    require_unambiguous,
    states_a_condition,
    surely_expects,
    words,
)
from goldgate.imports.promptfoo.config import assertion_in
from goldgate.imports.values import (
    as_object,
    first,
    gather,
    has_several_parts,
    holds_more_than_text,
    lookup,
    messages_in,
)
from goldgate.records.cases import as_text
from goldgate.suite.case_record import EXPECTED, KEYS, is_valid_field

FieldMap = Sequence[tuple[str, str]]  # from `--map`: a field, and the column or path that holds it
EXCUSED = "excused"  # in a FieldMap, for a column of which only the unclear parts are notes
NO_TOOLS = "no_tools"  # in a FieldMap, for a column of tools in which an empty value bans them all

_KEYS_OF_A_RUN = {"run_type", "trace_id", "start_time", "timestamp", "time", "ts"}
_LOG_LEVEL = re.compile(r"(?i)debug|info|warn(ing)?|error|fatal|critical|default|\d0")
_KEYS_OF_AN_EXAMPLE = ("dataset_id", "example_id", "split", "metadata.dataset_split")
_LISTS_OF_CHECKS = ("evaluators", "assert")  # in pydantic-evals and in promptfoo
_LIST_FIELDS = re.compile(r"must_\w+|rubric|tags")
_SHORTEST_PASSAGE = 200  # characters; labels, addresses and most remarks are shorter
_FILE = re.compile(r'"file://([^"]+)"')  # a whole value, in JSON
_NO_VALUE = re.compile(r"(?i)nan|#?n/a|<na>|null|[-–—]")  # as pandas and people fill a gap

# A heading cannot settle what these columns mean, so the user is given each reading with the
# condition under which it holds. The first is the least likely to fail a right answer.
_UNCHECKED = {NOTE: "to run the case without checking what is unclear in it"}
_AS_ANSWER = {"reference": "if it is the right answer"}
_AS_RUBRIC = {"rubric": "if it describes a right answer"}
_AS_OBSERVED = {NOTE: "if it is what an agent once said"}
_AS_PHRASES = {
    "must_include_any": "if an answer needs only some of them",
    "must_include": "if an answer needs every one",
}
_AS_TOOLS = {"must_call": "if the agent must call every one"}
_AS_NO_TOOLS = {NO_TOOLS: "if an empty value means that the agent may call no tool"}
_AS_LABEL = {"reference": "if it is the right answer, and your agent labels the choices so"}
_AS_ANY_FIELD = {"FIELD": "if it is a field of a case, such as reference, rubric or must_include"}
_AS_SOURCE = {NOTE: "if the right answer was written from it, or it is a note"}
_AS_GIVEN = "if your application hands it to the agent"


class Reading(NamedTuple):
    """One thing that an unclear column may mean, and the options that say so."""

    options: str
    condition: str


class Example(Struct):
    """A dataset's row on its way to a case, with a record of where each column went."""

    name: str = ""
    asked: Any = None  # the question as the record has it, unless `fields` has it
    fields: Data = {}
    notes: Data = {}
    columns: list[tuple[str, str]] = []  # each heading, and a field that it went to
    gaps: list[str] = []  # why the case has to stay a draft
    readings: dict[str, list[Reading]] = {}  # of each unclear column
    expects: bool = False  # whether any column is for what should happen, filled or not
    is_logged: bool = False  # a trace, in which a key such as `reference` may mean anything

    @property
    def has_question(self) -> bool:
        """Whether `fields` has the question already, so that `asked` is not needed."""
        return not self.fields.keys().isdisjoint(("input", "messages", "turns"))

    def add(self, heading: str, fields: Data) -> None:
        """Add a column's fields, or none of them and raise ValueError if they are invalid."""
        joined = {key: value for key, value in fields.items() if not _is_blank(value)}
        for key, value in joined.items():
            if (had := self.fields.get(key, value)) != value:
                if not _LIST_FIELDS.fullmatch(key):
                    raise ValueError(f'the case already has a "{key}"')
                joined[key] = listed(had) + listed(value)
            if not is_valid_field(key, joined[key]):
                raise ValueError(f'it is no value for "{key}"')
        self.fields |= joined
        self.columns += [(heading, key) for key in joined]
        self.expects |= not joined.keys().isdisjoint((*EXPECTED, "turns", "user"))

    def note(self, heading: str, value: Any) -> None:
        """Keep a column among the notes. The keys of a `meta` column become notes themselves."""
        self.columns.append((heading, NOTE))
        if not _is_blank(value):
            self.notes |= value if heading == NOTE and isinstance(value, dict) else {heading: value}

    def doubt(self, heading: str, cause: str, conditions: dict[str, str]) -> None:
        """Make the case a draft until the user says where the column belongs.

        `conditions` has each field that the column may be meant for, and when that is so.
        """
        if heading in self.readings:
            return
        self.gaps.append(f"`{heading}` {cause}")
        self.readings[heading] = []
        for target, condition in conditions.items():
            # An input that is mapped replaces the one that was found, so that is named too.
            kept = [name for name, own in self.columns if own == target == "input"]
            options = " ".join(option(target, name) for name in (*kept, heading))
            self.readings[heading].append(Reading(options, condition))


def example_of(row: Data, mapped: FieldMap = ()) -> Example:
    """Return the example that a row makes, under the user's `--map` options."""
    row = _with_answers_in_turns(_without_file_objects(row))
    example = _RowReader(row, mapped).read()
    unclear = [(NOTE, path) for path in paths_for(EXCUSED, mapped) if path in example.readings]
    return _RowReader(row, [*mapped, *unclear]).read() if unclear else example


def with_excused_columns(mapped: FieldMap, rows: Iterable[Data]) -> FieldMap:
    """Return the options, with EXCUSED for `meta` where a row finds that column unclear.

    Such an option answers the import's question, so it must not undo what was understood. Any
    other column that is sent to `meta` goes there whole.
    """
    others = [(field, path) for field, path in mapped if field != NOTE]
    whole = set(paths_for(NOTE, mapped))
    for row in rows:
        if not whole:
            break
        whole -= example_of(row, others).readings.keys()
    return others + [(NOTE if path in whole else EXCUSED, path) for path in paths_for(NOTE, mapped)]


def paths_for(field: str, mapped: FieldMap) -> list[str]:
    """Return the columns that the `--map` options send to a field."""
    return list(dict.fromkeys(path for each, path in mapped if each == field))


def option(field: str, heading: str) -> str:
    """Return the `--map` option that sends a column to a field, quoted for a shell."""
    return f"--map {shlex.quote(f'{field}={heading}')}"


class _RowReader:
    """Places the question first, then what the user mapped, then the other columns.

    `path` is a column's whole name, such as `expect.tool`, and `heading` its last part.
    """

    def __init__(self, row: Data, mapped: FieldMap) -> None:
        self.example = Example(string(row, "name"), is_logged=_is_logged(row, mapped))
        # A null may say "no tools", but deepeval writes one for every field that is unset.
        tools = [name for name in row if field_for(name) == "must_call"]
        kept = [] if "tools_called" in map(words, row) else tools + paths_for("must_call", mapped)
        self._row = {name: cell for name, cell in row.items() if cell is not None or name in kept}
        self._mapped = mapped
        self._chosen = {field for field, _ in mapped} - {NOTE}  # the fields that the user mapped
        self._taken: set[str] = set()  # the `words` of the columns that have their place
        # A row of a cases file is taken as it is, and nothing in it is doubted.
        self._is_a_case = "id" in row and row.keys() <= KEYS and not mapped

    def read(self) -> Example:
        self._take_question()
        self._take_context()
        self._taken |= {words(name) for name, _ in self.example.columns}
        placed = [(field, path) for field, path in self._mapped if field not in (EXCUSED, NO_TOOLS)]
        for field, path in placed:
            if field not in ("input", "context"):
                self._place(path, path, _cell(self._row, path), field if field in KEYS else NOTE)
        self._taken |= {words(path) for _, path in placed}
        self._take_outputs()
        for heading, value in self._row.items():
            self._take_column(heading, heading, value, field_for(heading))
        self._review_messages()
        self._review_labels()
        self._review_notes()
        self._review_reference()
        self._review_file_names()
        return self.example

    def _take_question(self) -> None:
        row, example = self._row, self.example
        paths = paths_for("input", self._mapped)
        if gather(row, paths) is None:
            # A conversation that no case could hold is met again among the other columns.
            with contextlib.suppress(ValueError):
                if _take_conversation(row, example, self._mapped):
                    return
        found = paths or inputs_among(row)
        is_a_part = not paths and as_object(row, found).keys() != set(found)  # `input_city`
        asked = as_object(row, found) if is_a_part else gather(row, found)
        example.asked = "" if _NO_VALUE.fullmatch(str(asked)) else asked
        example.columns += [(path, "input") for path in found if lookup(row, path) is not None]
        if self._is_a_case:  # nothing is unwrapped
            example.fields |= {key: row[key] for key in found if row[key] != ""}

    def _take_context(self) -> None:
        if paths := paths_for("context", self._mapped):
            self._place(paths[0], paths[0], gather(self._row, paths), "context")
            filled = (path for path in paths if not _is_blank(lookup(self._row, path)))
            self.example.columns += [(path, "context") for path in filled]

    def _take_outputs(self) -> None:
        """Place LangSmith's `outputs`, which are right in a dataset but only observed in a run."""
        is_paired = any(re.match("inputs|input_", name) for name in self._taken)
        has_reference = "reference" in (*self._chosen, *map(field_for, self._row))
        if not is_paired or has_reference or self.example.is_logged:
            return
        found = [name for name in self._row if re.match("outputs?_|outputs$", words(name))]
        is_from_a_dataset = "outputs" in self._taken or first(self._row, *_KEYS_OF_AN_EXAMPLE)
        for name in found:
            key = re.sub("^outputs?_", "", words(name))
            field = "reference" if len(found) == 1 else field_for(key, is_expected=True)
            if name == "outputs" and not is_from_a_dataset:
                cause = "may be what was observed, not what is right"
                self.example.doubt(name, cause, _AS_ANSWER | _AS_OBSERVED)
                self._offer_inner_answer(name)
            self._take_column(name, key, self._row[name], field)
            self._taken.add(words(name))

    def _offer_inner_answer(self, heading: str) -> None:
        """Offer `outputs.response` first, where the keys beside it only describe a run."""
        cell = mapping(self._row, heading)
        if not _inner_columns(heading, cell, "reference"):
            paths = (f"{heading}.{key}" for key in cell if may_be_the_answer(key))
            inner = [Reading(option("reference", path), _AS_ANSWER["reference"]) for path in paths]
            self.example.readings[heading] = inner + self.example.readings[heading]

    def _take_column(self, path: str, heading: str, value: Any, field: str) -> None:
        """Place a column for which the user gave no option, unless it has its place already."""
        # A field that the user mapped takes no other column. Other tools' `context` is as often
        # the text from which the right answer was written.
        is_withheld = field in self._chosen or (field == "context" and not self._is_a_case)
        if words(path) not in self._taken:
            self._place(path, heading, value, NOTE if is_withheld else field)

    def _place(self, path: str, heading: str, value: Any, field: str) -> None:
        """Put a cell into `field`. If it does not fit, keep it as a note and mark it unclear."""
        example, is_expected = self.example, field in (*EXPECTED, UNCLEAR)
        example.expects |= is_expected
        if field == "must_call" and unpack(value) in (None, "null", []) and not own_field(heading):
            value = "none" if (NO_TOOLS, path) in self._mapped else None
            if not value and (NOTE, path) not in self._mapped:
                example.doubt(path, "is empty, which may ban every tool", _UNCHECKED | _AS_NO_TOOLS)
        if _is_blank(value):
            return
        if inner := _inner_columns(heading, unpack(value), field):
            for key, item, inner_field in inner:
                # What the user chose for a field gives way to no other column, but may lie deeper.
                place = self._place if field in self._chosen else self._take_column
                place(f"{path}.{key}", key, item, inner_field)
        elif field == NOTE or (isinstance(value, str) and _NO_VALUE.fullmatch(value)):
            example.note(path, value)
        elif causes := self._fill(path, heading, value, field):
            example.note(path, value)
            if heading in _LISTS_OF_CHECKS:
                self._taken.add(words(path))
                # Each check names its own kind, so no field would take them all.
                if (EXCUSED, path) not in self._mapped:
                    example.gaps += causes
                    example.readings[path] = [Reading(option(NOTE, path), _UNCHECKED[NOTE])]
            elif is_expected or field in self._chosen:
                cause = f"was not understood: {causes[0]}"
                example.doubt(path, cause, _readings_of(heading, value, field))

    def _fill(self, path: str, heading: str, value: Any, field: str) -> list[str]:
        """Add what fits of a cell to the fields, and return why the rest does not."""
        is_several = heading in _LISTS_OF_CHECKS and field == UNCLEAR
        causes = []
        for each in listed(value) if is_several else [value]:
            try:
                self.example.add(path, self._fields(heading, each, field))
            except ValueError as error:
                causes.append(str(error))
        return causes

    def _fields(self, heading: str, value: Any, field: str) -> Data:
        """Return the fields that one value gives. Raises ValueError with the cause."""
        if heading.startswith("__expected") and field not in self._chosen:
            return assertion_fields(assertion_in(as_text(value)))
        if field == "id":
            return {"id": identifier(value)}
        if field == own_field(heading):
            return {field: value}
        if field != UNCLEAR:
            fields = fields_for(field, heading, value)
            if field not in self._chosen:
                require_unambiguous(heading, fields)
            return fields
        if heading == "evaluators":
            return evaluator_fields(value, self._row.get("expected_output"))
        if heading == "assert":
            return assertion_fields(value)
        raise ValueError("it looks like an expectation, but like none of the checks")

    def _review_messages(self) -> None:
        """Keep whatever would be lost when the question is reduced to its text."""
        example = self.example
        if example.expects and has_several_parts(example.asked):
            example.fields["input"] = unpack(example.asked)
        said = messages_in(example.asked)
        after = said[last_turn_start(said) :]  # a case ends with its question
        if replies := [each.text for each in after if each.role != "system"]:
            example.notes["replies"] = replies
        if example.expects and not example.has_question and holds_more_than_text(example.asked):
            name = next(name for name, field in example.columns if field == "input")
            example.note(name, example.asked)
            example.gaps.append(f"a message in `{name}` holds more than a role and text")
            example.readings[name] = [Reading(option("messages", name), "to send them as they are")]

    def _review_labels(self) -> None:
        """Mark as unclear an answer such as "B", where the choices have no letters."""
        cells = self._row | (self.example.asked if isinstance(self.example.asked, dict) else {})
        for name, value in self._row.items():
            is_an_answer = field_for(name) == "reference" or may_be_the_answer(name)
            is_settled = words(name) in self._taken or self._is_a_case
            if is_an_answer and not is_settled and is_a_missing_label(value, cells):
                self.example.doubt(name, "is a label that none of the choices has", _AS_LABEL)

    def _review_notes(self) -> None:
        """Mark as unclear each note that may be a condition, the answer or part of the question."""
        example = self.example
        for name, value in example.notes.items():
            column = name if name in self._row else name.partition(".")[0]
            if column not in self._row or _NO_VALUE.fullmatch(str(value)):
                continue
            if words(name) in self._taken or words(column) in self._taken:
                continue
            if states_a_condition(name, value):
                example.doubt(name, "may say what the answer has to be", _UNCHECKED | _AS_RUBRIC)
            elif may_be_the_answer(name):
                if "reference" not in example.fields:  # beside one, it is what an agent said
                    example.doubt(name, "may be the right answer", _AS_ANSWER | _AS_OBSERVED)
            elif re.fullmatch(r"tools?(_names?)?", words(name)) and not objects(unpack(value)):
                example.doubt(name, "may be what to call", _readings_of(name, value, "must_call"))
            elif name in promptfoo_variables(self._row) and "input" not in self._chosen:
                example.doubt(name, "may be used by the prompt", _AS_SOURCE | {"input": _AS_GIVEN})
            elif is_part_of_the_question(name) or self._is_a_passage(name, value):
                given = {"context" if words(name) == "context" else "input": _AS_GIVEN}
                # Prose beside a right answer is most often the text that it was written from.
                is_prose = words(name) == "context" and not isinstance(unpack(value), dict)
                conditions = _AS_SOURCE | given if is_prose else given | _AS_SOURCE
                example.doubt(name, "may be a part of the question", conditions)

    def _is_a_passage(self, heading: str, value: Any) -> bool:
        """Return whether a cell is a text that the question may be about, such as an e-mail."""
        if not isinstance(value, str) or value.startswith(("[", "{")):
            return False
        is_long = len(value) > max(_SHORTEST_PASSAGE, len(as_text(self.example.asked or "")))
        return is_long and not is_about_the_answer(heading)

    def _review_reference(self) -> None:
        """Drop a reference that `equals` repeats, and mark one that may be no answer."""
        example, fields = self.example, self.example.fields
        # An exact comparison leaves nothing for the judge to do.
        is_exact = "equals" in fields and as_text(fields["equals"]) == fields.get("reference")
        if is_exact and "rubric" not in fields and not self._is_a_case:
            del fields["reference"]
            example.columns = [(n, "equals" if f == "reference" else f) for n, f in example.columns]
        if not self._is_a_case:
            for phrase in parts_of_numbers(fields):
                example.gaps.append(f'"{phrase}" is only a part of a number in the reference')
        given = [name for name, field in example.columns if field == "reference"]
        is_settled = "reference" in self._chosen or self._is_a_case
        if given and not is_settled and may_describe_the_answer(given[0], fields):
            name = given[0]
            conditions = _fitting_fields(name, lookup(self._row, name), _AS_RUBRIC) | _UNCHECKED
            is_likely = names_the_answer(name)
            conditions = _AS_ANSWER | conditions if is_likely else conditions | _AS_ANSWER
            example.doubt(name, "may describe the answer, and not be one", conditions)
            for key in mapping(self._row, name):
                options = f"{option('FIELD', f'{name}.{key}')} {option(NOTE, name)}"
                example.readings[name].append(Reading(options, _AS_ANY_FIELD["FIELD"]))

    def _review_file_names(self) -> None:
        """Make the case a draft if a value is a file's name, and not its text."""
        for name in sorted(set(_FILE.findall(as_text([self.example.asked, self.example.fields])))):
            self.example.gaps.append(f"it names the file {name}; put in its text, or a `$file`")


def _readings_of(heading: str, value: Any, field: str) -> dict[str, str]:
    """Return the fields, with their conditions, for a cell that did not plainly fit `field`."""
    if field == "must_include":
        return _fitting_fields(heading, value, _AS_PHRASES) | _UNCHECKED
    if field == "must_call":
        return _UNCHECKED | _fitting_fields(heading, value, _AS_TOOLS)
    if field == "rubric":
        return _UNCHECKED | _AS_ANSWER
    return _UNCHECKED | _AS_ANY_FIELD


def _fitting_fields(heading: str, value: Any, conditions: dict[str, str]) -> dict[str, str]:
    """Return the fields that would take the cell, so that no option is offered and refused."""
    fitting = {}
    for field, condition in conditions.items():
        with contextlib.suppress(ValueError):
            Example().add(heading, fields_for(field, heading, value))
            fitting[field] = condition
    return fitting


def _without_file_objects(value: Any) -> Any:
    """Return the value with each `{"$file": PATH}` as `file://PATH`, which a draft can hold."""
    if isinstance(value, list):
        return [_without_file_objects(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"$file"}:
        return f"file://{value['$file']}"
    return {key: _without_file_objects(item) for key, item in value.items()}


def _inner_columns(heading: str, value: Any, field: str) -> list[tuple[str, Any, str]]:
    """Return the key, value and field of each entry, if a cell is an object of expectations.

    MLflow's `expectations` is one. For any other cell the list is empty.
    """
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


def _cell(row: Data, path: str) -> Any:
    """Return the value at a path, which is None for a null; "" if the row has no such path."""
    parent, _, key = path.rpartition(".")
    value = lookup(row, path)
    return value if value is not None or path in row or key in mapping(row, parent) else ""


def _is_blank(value: Any) -> bool:
    return value in (None, [], {}) or (isinstance(value, str) and not value.strip())


def _is_logged(row: Data, mapped: FieldMap) -> bool:
    """Return whether a record has the keys of a logged run, and states no expectation."""
    stated = {field_for(name) for name in row if surely_expects(name)} | dict(mapped).keys()
    marks = [value for heading, value in row.items() if words(heading) in _KEYS_OF_A_RUN]
    has_level = bool(_LOG_LEVEL.fullmatch(str(row.get("level"))))
    return EXPECTED.isdisjoint(stated) and (any(marks) or has_level)


def _with_answers_in_turns(row: Data) -> Data:
    """Return the row with a list of answers shared out among as many `turns`, if it has both."""
    turns = unpack(row.get("turns"))
    if not isinstance(turns, list) or objects(turns):
        return row
    for heading in (name for name in row if field_for(name) == "reference"):
        answers = unpack(row[heading])
        if isinstance(answers, list) and len(answers) == len(turns):
            script = [{"input": q, heading: a} for q, a in zip(turns, answers, strict=True)]
            return {name: cell for name, cell in row.items() if name != heading} | {"turns": script}
    return row


def _take_conversation(row: Data, example: Example, mapped: FieldMap) -> bool:
    """Add the row's script, or its goal for a simulated user. Return whether it has either."""
    for heading in row.keys() & {"session_input", "sessionInput", "initial_session"}:
        session = dict(mapping(row, heading))
        example.add(heading, {"context": session.pop("state", None)})
        example.note(heading, session)
    if row.keys() >= {"query", "expected_tool_use"}:
        example.add("query", adk_turn(row)[0])
        example.columns += [("expected_tool_use", "must_call"), ("reference", "reference")]
        return True
    heading = next(
        (name for name, cell in row.items() if is_a_conversation(name, unpack(cell))), ""
    )
    if any(row[name] for name in inputs_among(row)):
        return False
    if _take_goal(row, example):
        if heading:  # beside a goal, it only records one way in which the talk may go
            example.note(heading, row[heading])
        return True
    if heading:
        _take_script(heading, objects(unpack(row[heading])), example, mapped)
    return bool(heading)


def _take_script(heading: str, turns: list[Data], example: Example, mapped: FieldMap) -> None:
    """Add a list of turns: plain messages as the question, and others each with its checks."""
    if len(messages_in(turns)) == len(turns):
        example.asked = turns
        example.columns.append((heading, "input"))
        return
    if len(turns) > 1:  # a context belongs to the whole case
        mapped = [(field, path) for field, path in mapped if field != "context"]
    script = []
    for turn in turns:
        is_adk = at(turn, "userContent", "expected_tool_use") is not None
        fields, rest = adk_turn(turn) if is_adk else ({}, turn)
        said = example_of(rest, mapped)
        said.add(heading, fields)
        notes = said.notes | ({"id": said.fields.pop("id")} if "id" in said.fields else {})
        script.append({"input": said.asked, **said.fields, NOTE: notes})
        example.gaps += said.gaps
        example.readings |= said.readings
        example.columns += [
            (f"{heading}[].{name}", field) for name, field in said.columns if name != heading
        ]
    example.expects = True  # a script is a test, though its checks may be kept elsewhere
    if len(script) == 1:
        example.notes |= script[0].pop(NOTE)
        example.add(heading, script[0])
    else:
        example.add(heading, {"turns": [{k: v for k, v in t.items() if v != {}} for t in script]})


def _take_goal(row: Data, example: Example) -> bool:
    """Add deepeval's `scenario` or ADK's `conversation_scenario`. Return whether there is one."""
    heading = next((name for name in row if words(name).endswith("scenario")), "")
    goal = string(row.get(heading), "conversationPlan")
    if not goal and "expected_outcome" in map(words, row):
        goal = string(row, heading)
    if goal:
        user = {"goal": f"{goal} {string(row, 'userDescription')}".strip()}
        example.add(heading, {"user": user, "input": at(row[heading], "startingPrompt")})
        example.columns += [(name, "user") for name in row if words(name) == "user_description"]
    return bool(goal)
