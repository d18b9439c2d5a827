"""The parts that a report is written in, whatever the format."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from goldgate.records.report import Place
from goldgate.report.answers import Exchange, Parting

_MOST_TALLIES = 2


@dataclass(frozen=True)
class Item:
    sentence: str
    names: Sequence[str] = ()  # the ids or paths that it is about


@dataclass(frozen=True)
class Cause:
    places: Sequence[Place]  # none: not found. Several: only together
    names: Sequence[str]  # none: every case of the section


@dataclass(frozen=True)
class Diff:
    item: Item
    lines: Sequence[str]  # each starts with "-" or "+"


@dataclass(frozen=True)
class Contrast:
    """Cases whose answers part from the base's in the same way."""

    names: Sequence[str]  # none: every case that newly fails, of which there are several
    question: str  # empty unless they share it
    partings: Sequence[Parting]


@dataclass(frozen=True)
class Group:
    """Rows that say the same."""

    names: Sequence[str]
    cells: Sequence[str]


@dataclass(frozen=True)
class Section:
    title: str  # never holds anyone else's text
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
        """Whether it shows the agent's or the model's text, which is the first to give way."""
        return bool(self.exchanges or self.diffs or self.contrasts)

    @cached_property
    def groups(self) -> list[Group]:
        alike: dict[tuple[str, ...], list[Sequence[str]]] = defaultdict(list)
        for row in self.rows:
            cells = zip(self.header[1:], row[1:], strict=True)
            alike[tuple(cell for column, cell in cells if column not in self.tallies)].append(row)
        columns = (zip(*rows, strict=True) for rows in alike.values())
        return [Group(names, list(map(_distinct, cells))) for names, *cells in columns]


def _distinct(cells: Sequence[str]) -> str:
    found = list(dict.fromkeys(filter(None, cells)))
    return ", ".join(found[:_MOST_TALLIES]) + ", …" * (len(found) > _MOST_TALLIES)


def filled(sections: Iterable[Section]) -> list[Section]:
    return [each for each in sections if each.rows or each.items or each.quotes]


def of_sentences(title: str, sentences: Iterable[str]) -> Section:
    return Section(title, items=list(map(Item, sentences)))
