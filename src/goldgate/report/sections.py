"""The building blocks of a report, which each format lays out in its own way."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from goldgate.records.report import Place
from goldgate.report.answers import Difference, Exchange

_MOST_TALLIES = 2


@dataclass(frozen=True)
class Item:
    """One entry of a list."""

    sentence: str
    names: Sequence[str] = ()  # the ids or paths that it is about


@dataclass(frozen=True)
class Cause:
    """The changed lines that break some cases."""

    places: Sequence[Place]  # empty if not found; several break the cases only together
    names: Sequence[str]  # the cases; empty means all of the section's


@dataclass(frozen=True)
class Diff:
    """A sentence, followed by the lines of a request to the model that changed."""

    sentence: str
    lines: Sequence[str]  # each starts with "-" or "+"


@dataclass(frozen=True)
class Contrast:
    """Cases whose answers differ from the base's in the same way."""

    names: Sequence[str]  # the cases; empty means all of the several that newly fail
    question: str  # empty unless the cases ask the same, in one turn
    differences: Sequence[Difference]


@dataclass(frozen=True)
class Group:
    """Rows that differ only in their names and tallies, shown as one."""

    names: Sequence[str]
    cells: Sequence[str]


@dataclass(frozen=True)
class Section:
    """A heading, with any of a table, a list, causes, answers and a command under it."""

    title: str  # is not escaped, so it must hold only goldgate's own words
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()  # a name, then cells that hold a sentence a line
    items: Sequence[Item] = ()
    causes: Sequence[Cause] = ()
    exchanges: Sequence[Exchange] = ()
    diffs: Sequence[Diff] = ()
    contrasts: Sequence[Contrast] = ()
    command: str | None = None  # reproduces what the section shows
    tallies: Collection[str] = ()  # the columns in which the rows of a group may differ

    @property
    def quotes(self) -> bool:
        """Whether it quotes the agent or the model. Such sections go first if space is short."""
        return bool(self.exchanges or self.diffs or self.contrasts)

    @cached_property
    def groups(self) -> list[Group]:
        """The rows, with those that say the same joined into one."""
        alike: dict[tuple[str, ...], list[Sequence[str]]] = defaultdict(list)
        for row in self.rows:
            cells = zip(self.header[1:], row[1:], strict=True)
            alike[tuple(cell for column, cell in cells if column not in self.tallies)].append(row)
        columns = (zip(*rows, strict=True) for rows in alike.values())
        return [Group(names, list(map(_distinct, cells))) for names, *cells in columns]


def _distinct(cells: Sequence[str]) -> str:
    """Return the first few different cells, joined by commas."""
    found = list(dict.fromkeys(filter(None, cells)))
    shown = ", ".join(found[:_MOST_TALLIES])
    return f"{shown}, …" if found[_MOST_TALLIES:] else shown
