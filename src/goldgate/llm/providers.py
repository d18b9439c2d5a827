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
    base_url: str = ""  # and the one that holds its address; then a judge may have its own of each

    @property
    def module(self) -> str:
        return self.connect.partition(":")[0]


_HERE = "goldgate.llm."
DEFAULT = "anthropic"

# By the prefix of a model's name. A module is imported only when one of its models is asked.
PROVIDERS = {
    "anthropic": Provider(
        "the Anthropic API",
        _HERE + "anthropic_client:direct",
        "`ANTHROPIC_API_KEY`",
        key="ANTHROPIC_API_KEY",
        base_url="ANTHROPIC_BASE_URL",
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
        _HERE + "openai_client:direct",
        "`OPENAI_API_KEY`",
        key="OPENAI_API_KEY",
        base_url="OPENAI_BASE_URL",
        extra="openai",
    ),
    "azure": Provider(
        "Azure OpenAI",
        _HERE + "openai_client:on_azure",
        "`AZURE_OPENAI_API_KEY`",
        key="AZURE_OPENAI_API_KEY",
        base_url="AZURE_OPENAI_ENDPOINT",
        extra="openai",
        price_list="azure",
    ),
    "gemini": Provider(
        "the Gemini API",
        _HERE + "gemini_client:GeminiClient",
        "`GEMINI_API_KEY`",
        key="GEMINI_API_KEY",
        base_url="GOOGLE_GEMINI_BASE_URL",
        price_list="google",
    ),
}
