"""An agent that is a program: one process a turn, JSON on stdin, the answer on stdout."""

from functools import partial
from typing import TYPE_CHECKING, ClassVar

from goldgate.agents.kinds.kind import Ask, Kind
from goldgate.config.settings import Command

if TYPE_CHECKING:
    from goldgate.agents.instance import Instance


class CommandAgent(Kind, frozen=True, kw_only=True):
    command: Command

    named_by: ClassVar = ("command",)
    evaluated: ClassVar = (*Kind.evaluated, "command")
    at_once: ClassVar = (16, 32)  # each trial costs a whole process

    @property
    def program(self) -> Command:
        return self.command

    async def open(self, instance: "Instance") -> Ask:
        from goldgate.agents.command import ask_command

        return partial(ask_command, await instance.launcher(), self)
