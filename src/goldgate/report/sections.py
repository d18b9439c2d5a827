"""The parts that a report is written in, whatever the format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from goldgate.records.outcomes import Place
from goldgate.report.exchanges import Exchange
from goldgate.report.parting import Parting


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

    @property
    def quotes(self) -> bool:
        """Whether it shows the agent's or the model's text, which is the first to give way."""
        return bool(self.exchanges or self.diffs or self.contrasts)

    @property
    def rows_are_alike(self) -> bool:
        return all(row[1:] == self.rows[0][1:] for row in self.rows)


def filled(sections: Iterable[Section]) -> list[Section]:
    return [each for each in sections if each.rows or each.items or each.quotes]


def of_sentences(title: str, sentences: Iterable[str]) -> Section:
    return Section(title, items=list(map(Item, sentences)))
