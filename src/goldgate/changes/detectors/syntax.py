"""The small syntax tree that every language is turned into, so that each rule is written once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Literal


class Role(Enum):
    TEXT = auto()  # a string; its children are its placeholders
    NAME = auto()  # an identifier
    BINDING = auto()  # an assignment, keyword argument or key; its last child is the value
    MAPPING = auto()
    LIST = auto()
    CALL = auto()
    FUNCTION = auto()
    CLASS = auto()
    DECORATOR = auto()
    DOCSTRING = auto()
    BODY = auto()  # the statements of a function
    BRANCH = auto()  # an `if` statement
    LOOKUP = auto()  # a subscript or a comparison: its strings are keys
    MARKUP = auto()
    FOR_PEOPLE = auto()  # raised errors and imports: their strings reach no model
    OTHER = auto()


class UnparsableError(Exception):
    """The file is not valid in the language that its name suggests."""


@dataclass(slots=True, eq=False)
class Node:
    role: Role
    token: str
    """All that the node means apart from its children. Layout and comments are left out."""
    line: int
    end_line: int
    children: Sequence["Node"] = ()
    name: str = ""
    """What is bound, defined, called or referred to."""
    text: str = ""
    """A string's value, with `{}` for each placeholder; a class's bases."""

    @property
    def value(self) -> "Node":
        return self.children[-1]

    def having(self, role: Role) -> list["Node"]:
        return [child for child in self.children if child.role is role]

    def fields(self) -> dict[str, "Node"]:
        """The bindings of a mapping or class, or the named arguments of a call."""
        holders = [self, *self.having(Role.MAPPING)] if self.role is Role.CALL else [self]
        return {field.name: field for holder in holders for field in holder.having(Role.BINDING)}

    def walk(self) -> Iterator["Node"]:
        stack = [self]
        while stack:
            yield (node := stack.pop())
            if node.children:
                stack.extend(reversed(node.children))


# What a rule says of a piece of syntax, and the finding that comes of it.


Kind = Literal["prompt", "model", "tool"]


class Certainty(IntEnum):
    POSSIBLE = 1  # only gives a better name to a change in a file that counts anyway
    LIKELY = 2  # the file is an agent's if it also speaks of a model provider
    SURE = 3  # the file is an agent's


@dataclass(slots=True, eq=False)
class Mark:
    kind: Kind
    name: str
    node: Node
    certainty: Certainty = Certainty.SURE
    is_code_too: bool = False
    """An edit here may do more than the kind and name say, so it must not narrow a plan."""
    is_name_known: bool = True
    """Without a tool's real name, the cases that call it cannot be told from the rest."""
    value: str = ""
    expression: str = ""
    """For code that picks a model: its value, with the file's variables written out."""
    parts: dict[Node, str | None] = field(default_factory=dict)
    """Nodes that form a named part. None hands one back to the code, as with a tool's body."""


@dataclass(frozen=True, slots=True)
class Detection:
    kind: Kind
    name: str
    line: int
    end_line: int
    certainty: Certainty
    is_code_too: bool
    is_name_known: bool
    value: str
    """The model id, for a model."""
    expression: str
    parts: dict[str, str]
    """A digest for each part, such as a tool's description and its parameters."""
