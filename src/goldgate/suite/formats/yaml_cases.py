"""Cases as YAML: a list of them, a list under `cases`, or one a document.

Only what JSON spells as a number, `true`, `false` or `null` is one, so `no` and `007` stay text.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from goldgate.config.user_files import decode, stray_character_advice
from goldgate.records import limits
from goldgate.records.errors import UsageError
from goldgate.suite.formats import Source

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?\Z")
_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("null", "Null", "NULL", "~", ""), None),
}
# Under these keys 1.50 is a number. Elsewhere it is a phrase or an id, and keeps its spelling.
_DATA_KEYS = {"args", "state", "context", "tool_results", "json_schema", "meta", "messages"}
# What ends unquoted text against its author's wish: `order #7`, or `1,200` in a [list].
_CUT_SHORT = re.compile(r" +#[^\s#]|(?<=\d),\d{3}(?!\d)")
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_write = json.JSONEncoder(ensure_ascii=False).encode


def sources(data: bytes, path: str) -> Iterator[Source]:
    text, line, counted = decode(data, path), 1, 0
    for record in _records(text, path):
        if isinstance(record, _Record) and record.start > counted:
            line, counted = line + text.count("\n", counted, record.start), record.start
        if isinstance(record, dict):
            yield line, _write(record)
        else:
            yield line, ValueError('expected a case, such as "- id: refund"')


def documents(data: bytes, path: str) -> Iterator[Any]:
    return _Builder(decode(data, path), path).documents()


def additions(text: str, path: str, records: list[dict[str, Any]]) -> dict[int, str]:
    added = yaml.dump(records, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    had = len(list(_records(text, path)))
    indent = min(re.findall(r"(?m)^( *)-\s", text), key=len, default="")
    items = re.sub(r"(?m)^(?=.)", indent, added)
    try:
        continues = len(list(_records(f"{text}\n{items}", path))) == had + len(records)
    except UsageError:
        continues = False
    # Where the file does not end in its list of cases, they get a document of their own.
    return {len(text): items if continues else f"---\n{added}"}


def _records(text: str, path: str) -> Iterator[Any]:
    """Yield each case, whichever of the three layouts the file has."""
    for document in _Builder(text, path).documents():
        if isinstance(document, dict) and "cases" in document:
            # Keys that start with "x-" are a place for anchors.
            if others := [key for key in document if key != "cases" and key[:2] != "x-"]:
                raise UsageError.at(path, 1, f'"{others[0]}" has no meaning beside "cases"')
            document = document["cases"]
        if document is not None:
            yield from document if isinstance(document, list) else [document]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_implicit_resolver("!number", _NUMBER, None)  # so that the text "1e3" is quoted


class _Record(dict[str, Any]):
    """A mapping that knows where it starts, so that an error can name its line."""

    __slots__ = ("start",)
    start: int  # its offset in the text


class _Builder:
    """Builds data from the parser's events, since the library's own builders have no limits."""

    def __init__(self, text: str, path: str) -> None:
        self._text, self._path = text, path
        self._events = yaml.parse(text, _LOADER)
        self._anchors: dict[str, tuple[Any, int]] = {}  # each one's value, and its size as text
        self._repeated = 0  # characters that aliases stand for
        self._reached = 0  # where the last value ended
        self._in_check = False  # whether the node being read is under a `must_*` key

    def documents(self) -> Iterator[Any]:
        try:
            for event in self._events:
                if isinstance(event, yaml.NodeEvent):
                    yield self._node(event, 0, False)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            cause = getattr(error, "problem", None) or getattr(error, "reason", "")
            place = mark.index if mark else getattr(error, "position", 0)
            stray = stray_character_advice(self._text, self._text.count("\n", 0, place) + 1)
            raise self._error(place, f"not valid YAML: {cause}{stray}") from None

    def _node(self, event: Any, depth: int, is_data: bool) -> Any:
        """Return the value that starts at an event. Where `is_data`, 1.50 is a number."""
        start, kind, before = event.start_mark.index, type(event), self._repeated
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor, start)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self._error(start, f"the tag {event.tag} is not read; put the text in quotes")
        if depth > limits.NESTING + 2:
            raise self._error(start, f"nested more than {limits.NESTING} levels deep")
        if kind is yaml.ScalarEvent:
            value = self._scalar(event, is_data)
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(start, depth, is_data)
        else:
            value = [self._node(each, depth + 1, is_data) for each in self._children()]
        if event.anchor:
            self._anchors[event.anchor] = value, self._reached - start + self._repeated - before
        return value

    def _children(self) -> Iterator[Any]:
        """Yield the first event of each item, up to the end of the current list or mapping."""
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                self._reached = event.end_mark.index  # type: ignore[union-attr]
                return
            yield event

    def _scalar(self, event: Any, is_data: bool) -> Any:
        text, self._reached = event.value, event.end_mark.index
        if event.style in ("|", ">") and self._in_check and not is_data:
            return text.rstrip("\n")  # or a phrase would be found only at the end of a line
        if event.style or event.tag:
            return text
        if cut := _CUT_SHORT.match(self._text, self._reached):
            sign = cut[0].strip()[0]
            advice = f"put the text in quotes, or a space after {sign}"
            raise self._error(self._reached, f"YAML ends the text at {sign}; {advice}")
        if not _NUMBER.match(text):
            return _WORDS.get(text, text)
        number = json.loads(text)
        return number if is_data or str(number) == text else text

    def _mapping(self, start: int, depth: int, is_data: bool) -> _Record:
        record = _Record()
        record.start = start
        for event in self._children():
            place = event.start_mark.index
            if type(event) is not yaml.ScalarEvent:
                raise self._error(place, "a key must be text; put text that holds { in quotes")
            if (key := event.value) in record:
                raise self._error(place, f'the key "{key}" appears twice')
            value = next(self._events)
            holds_data = key in ("input", "equals") and type(value) is not yaml.ScalarEvent
            outside, self._in_check = self._in_check, self._in_check or key.startswith("must_")
            record[key] = self._node(value, depth + 1, is_data or holds_data or key in _DATA_KEYS)
            self._in_check = outside
        merged = record.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise self._error(start, "<< takes an object, or a list of them")
            record.update({key: item for key, item in other.items() if key not in record})
        return record

    def _alias(self, name: str, start: int) -> Any:
        if name not in self._anchors:
            raise self._error(start, f"no anchor &{name}; put text that starts with * in quotes")
        value, size = self._anchors[name]
        self._repeated += size
        if self._repeated > limits.FILE_BYTES // 4:
            raise self._error(start, "the aliases repeat too much text")
        return value

    def _error(self, place: int, cause: str) -> UsageError:
        line = self._text.count("\n", 0, min(place, len(self._text.rstrip()))) + 1
        return UsageError.at(self._path, line, cause)
