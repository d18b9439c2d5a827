"""What a source file holds, in the terms that Python and TypeScript share."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple


class Slot(NamedTuple):
    """A function's parameter, or a field of a request."""

    name: str
    type: str = ""
    is_required: bool = True


class ImportedName(NamedTuple):
    source: str  # a package, or a path with slashes; one that is relative starts with a dot
    name: str | None  # None for the whole module


class Mount(NamedTuple):
    """A router that is served under an app or another router."""

    owner: str
    router: str
    prefix: str  # as source: a literal or a constant's name


@dataclass(eq=False)
class Definition:
    path: str
    name: str  # a method's is `Class.method`
    shape: Literal["function", "class", "value", "route"]
    text: str
    slots: tuple[Slot, ...] = ()
    made_by: str = ""  # what is called to make the value, or the function's result
    is_public: bool = True
    decorators: str = ""
    owner: str = ""  # of a route: the app or router
    route: str = ""

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(r"[\w$]+", self.text))


@dataclass
class FileOutline:
    path: str
    text: str
    definitions: dict[str, Definition] = field(default_factory=dict)
    imports: dict[str, ImportedName] = field(default_factory=dict)  # by the name that each binds
    stars: list[str] = field(default_factory=list)  # modules of which it takes every name
    mounts: list[Mount] = field(default_factory=list)

    def add(self, definition: Definition) -> None:
        self.definitions[definition.name] = definition

    def extend(self, statement: str) -> None:
        """A statement such as `builder.add_node(step)` is a part of what it starts with."""
        subject = re.match(r"[\w$]+(?=\.)", statement)
        if subject and (known := self.definitions.get(subject[0])):
            known.text += f"\n{statement}"
