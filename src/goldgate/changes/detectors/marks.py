"""What a rule says of a piece of syntax, and the finding that comes of it."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from goldgate.changes.detectors.syntax import Node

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
    parts: dict[str, str]
    """A digest for each part, such as a tool's description and its parameters."""
