"""The small syntax tree into which every language is parsed, and the marks that rules put on it.

With one tree for all languages, each rule is written once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Literal

Kind = Literal["prompt", "model", "tool"]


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
    """The node's own content, for comparing: no children, layout or comments."""
    line: int
    end_line: int
    children: Sequence["Node"] = ()
    name: str = ""
    """What is bound, defined, called or referred to."""
    text: str = ""
    """A string's value, with `{}` for each placeholder; a class's bases."""

    @property
    def value(self) -> "Node":
        """The value of a binding."""
        return self.children[-1]

    def having(self, role: Role) -> list["Node"]:
        """Return the children that have this role."""
        return [child for child in self.children if child.role is role]

    def fields(self) -> dict[str, "Node"]:
        """Return by name the bindings of a mapping or class, or the named arguments of a call."""
        holders = [self, *self.having(Role.MAPPING)] if self.role is Role.CALL else [self]
        return {field.name: field for holder in holders for field in holder.having(Role.BINDING)}

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all below it, in source order."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            if node.children:
                stack.extend(reversed(node.children))


class Certainty(IntEnum):
    POSSIBLE = 1  # a guess, which only gives a better name to a change
    LIKELY = 2  # shows that the file is an agent's, if it also mentions a model provider
    SURE = 3  # shows that the file is an agent's


@dataclass(slots=True, eq=False)
class Mark:
    """A node that a rule takes for a prompt, a model or a tool."""

    kind: Kind
    name: str
    node: Node
    certainty: Certainty = Certainty.SURE
    is_code_too: bool = False
    """The node also holds logic, so an edit to it is a change of code as well."""
    is_name_known: bool = True
    """False for a tool that the model may know by another name than `name`."""
    value: str = ""
    """A model's id, if it is written out."""
    expression: str = ""
    """For code that picks a model: its value, with the file's variables written out."""
    parts: dict[Node, str | None] = field(default_factory=dict)
    """The part of a tool that each node is, such as "description"; None for code, as its body."""
