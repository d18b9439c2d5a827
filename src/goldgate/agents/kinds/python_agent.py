"""An agent that is a Python function, or an agent object of a framework."""

from typing import TYPE_CHECKING, ClassVar, Self

from goldgate.agents.kinds.kind import Ask, BadSetting, Kind
from goldgate.config.fields import language_of

if TYPE_CHECKING:
    from goldgate.agents.instance import Instance


class PythonAgent(Kind, frozen=True, kw_only=True):
    python: str

    named_by: ClassVar = ("python",)
    evaluated: ClassVar = (*Kind.evaluated, "python")

    @property
    def function(self) -> str:
        return self.python

    def checked(self) -> Self:
        if language_of(self.python) != "python":
            raise BadSetting("python", "a JavaScript or TypeScript function goes under `node`")
        return self

    async def open(self, instance: "Instance") -> Ask:
        return await (await instance.functions()).agent(self.python)
