"""An agent that is a JavaScript or TypeScript function."""

from typing import TYPE_CHECKING, ClassVar, Self

from goldgate.agents.kinds.kind import Ask, BadSetting, Kind
from goldgate.config.fields import language_of

if TYPE_CHECKING:
    from goldgate.agents.instance import Instance


class NodeAgent(Kind, frozen=True, kw_only=True):
    node: str

    named_by: ClassVar = ("node",)
    evaluated: ClassVar = (*Kind.evaluated, "node")

    @property
    def function(self) -> str:
        return self.node

    def checked(self) -> Self:
        if language_of(self.node) != "node":
            raise BadSetting("node", f'expected "src/file.ts:function", not {self.node!r}')
        return self

    async def open(self, instance: "Instance") -> Ask:
        return await (await instance.functions()).agent(self.node)
