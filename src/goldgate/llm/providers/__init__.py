"""Who serves a model. To add a provider, write its client in one file here and list it below."""

from typing import NamedTuple


class Provider(NamedTuple):
    service: str  # as messages name it
    connect: str  # "module:name" of a function from (Provider, Environment) to a `ModelClient`
    credentials: str  # what the user should check when they are refused
    extra: str | None = None  # of goldgate's, without which the module cannot be imported
    price_list: str | None = None  # a provider of genai-prices; None where the model's name tells
    has_batches: bool = False  # its client is a `BatchClient`
    key: str = ""  # the variable that holds its key, if one does

    @property
    def module(self) -> str:
        return self.connect.partition(":")[0]


_HERE = "goldgate.llm.providers."
DEFAULT = "anthropic"

# By the prefix of a model's name. A module is imported only when one of its models is asked.
PROVIDERS = {
    "anthropic": Provider(
        "the Anthropic API",
        _HERE + "anthropic_client:direct",
        "`ANTHROPIC_API_KEY`",
        key="ANTHROPIC_API_KEY",
        has_batches=True,
    ),
    "bedrock": Provider(
        "Bedrock",
        _HERE + "anthropic_client:on_bedrock",
        "AWS credentials, `AWS_REGION`",
        extra="bedrock",
        price_list="aws",
    ),
    "vertex": Provider(
        "Vertex AI",
        _HERE + "anthropic_client:on_vertex",
        "Google's credentials, `ANTHROPIC_VERTEX_PROJECT_ID`, `CLOUD_ML_REGION`",
        extra="vertex",
        price_list="google",
    ),
    "openai": Provider(
        "the OpenAI-compatible API",
        _HERE + "openai_client:OpenAIClient",
        "`OPENAI_API_KEY`",
        key="OPENAI_API_KEY",
        extra="openai",
    ),
    "gemini": Provider(
        "the Gemini API",
        _HERE + "gemini_client:GeminiClient",
        "`GEMINI_API_KEY`",
        key="GEMINI_API_KEY",
        price_list="google",
    ),
}
