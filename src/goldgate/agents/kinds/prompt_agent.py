"""An agent that is a system prompt and tools, with goldgate driving the tool loop."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from msgspec import field
from msgspec.structs import replace

from goldgate.agents.kinds.kind import Ask, BadSetting, Kind
from goldgate.config import variables
from goldgate.config.settings import Positive

if TYPE_CHECKING:
    from goldgate.agents.instance import Instance

_SET_BY_GOLDGATE = ("model", "system", "messages", "contents", "tools", "max_tokens", "stream")


class PromptAgent(Kind, frozen=True, kw_only=True):
    prompt: str
    model: str = ""
    tools: str | None = None
    max_tokens: Positive = 4096
    options: dict[str, Any] = field(default_factory=dict)  # for each request, such as temperature
    template: bool = False  # the prompt is filled in from the case
    sent_as: Literal["system", "messages"] = "system"  # messages: it holds the question too

    named_by: ClassVar = ("prompt",)
    evaluated: ClassVar = (
        *Kind.evaluated,
        "prompt",
        "model",
        "tools",
        "max_tokens",
        "options",
        "template",
        "sent_as",
    )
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
        if own := next((name for name in _SET_BY_GOLDGATE if name in self.options), None):
            raise BadSetting("options", f"`{own}` is not an option, since goldgate sets it")
        return self

    async def open(self, instance: "Instance") -> Ask:
        from goldgate.agents.prompt import PromptLoop

        environment = variables.agent_environment(instance.workplaces.environment)
        agent = self.with_model(variables.expand(self.model, environment))
        return PromptLoop(agent, instance.tree, instance.models).ask
