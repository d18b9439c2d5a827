"""An agent that is a system prompt and tools, with goldgate driving the tool loop."""

from typing import TYPE_CHECKING, ClassVar, Self

from msgspec.structs import replace

from goldgate.agents.kinds.kind import Ask, BadSetting, Kind
from goldgate.config import variables
from goldgate.config.settings import Positive

if TYPE_CHECKING:
    from goldgate.agents.instance import Instance


class PromptAgent(Kind, frozen=True, kw_only=True):
    prompt: str
    model: str = ""
    tools: str | None = None
    max_tokens: Positive = 4096

    named_by: ClassVar = ("prompt",)
    evaluated: ClassVar = (*Kind.evaluated, "prompt", "model", "tools", "max_tokens")
    is_driven: ClassVar = True

    @property
    def named_files(self) -> dict[str, str]:
        return {"prompt": self.prompt} | ({"tools": self.tools} if self.tools else {})

    @property
    def stated_model(self) -> str:
        return self.model

    def with_model(self, model: str) -> Self:
        return replace(self, model=model)

    def checked(self) -> Self:
        if not self.model:
            raise BadSetting("", "a prompt agent needs a model")
        return self

    async def open(self, instance: "Instance") -> Ask:
        from goldgate.agents.prompt import PromptLoop

        environment = variables.agent_environment(instance.workplaces.environment)
        agent = self.with_model(variables.expand(self.model, environment))
        loop = PromptLoop(agent, instance.tree, instance.models)
        return lambda request: loop.ask(request.stimulus)
