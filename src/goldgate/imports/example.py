"""A dataset's row on its way to a case, with a record of where each column went."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from goldgate.config.fields import listed
from goldgate.dialects.loose import Data
from goldgate.imports.headings import NOTE
from goldgate.suite.case_record import EXPECTED
from goldgate.suite.salvage import loads

_LISTS = re.compile(r"must_\w+|rubric|tags")


class Reading(NamedTuple):
    """One thing that an unclear column may mean, and the options that say so."""

    options: str
    condition: str


@dataclass
class Example:
    name: str = ""
    asked: Any = None  # the question as the record has it, unless `fields` has it
    fields: Data = field(default_factory=dict)
    notes: Data = field(default_factory=dict)
    columns: list[tuple[str, str]] = field(default_factory=list)  # a heading, and its field
    gaps: list[str] = field(default_factory=list)  # why it has to stay a draft
    readings: dict[str, list[Reading]] = field(default_factory=dict)  # of each unclear column
    expects: bool = False  # whether any column is for what should happen, filled or not
    is_logged: bool = False  # a trace, in which a key such as `reference` may mean anything

    @property
    def has_question(self) -> bool:
        return not self.fields.keys().isdisjoint(("input", "messages", "turns"))

    def add(self, heading: str, fields: Data) -> None:
        """Raises ValueError, and adds nothing, if a case could not hold them."""
        joined = {key: value for key, value in fields.items() if not is_blank(value)}
        for key, value in joined.items():
            if (had := self.fields.get(key, value)) != value:
                if not _LISTS.fullmatch(key):
                    raise ValueError(f'the case already has a "{key}"')
                joined[key] = listed(had) + listed(value)
            if not loads(key, joined[key]):
                raise ValueError(f'it is no value for "{key}"')
        self.fields |= joined
        self.columns += [(heading, key) for key in joined]
        self.expects |= not joined.keys().isdisjoint((*EXPECTED, "turns", "user"))

    def note(self, heading: str, value: Any) -> None:
        self.columns.append((heading, NOTE))
        if not is_blank(value):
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


def option(field: str, heading: str) -> str:
    return f"--map {shlex.quote(f'{field}={heading}')}"


def is_blank(value: Any) -> bool:
    return value in (None, [], {}) or (isinstance(value, str) and not value.strip())
