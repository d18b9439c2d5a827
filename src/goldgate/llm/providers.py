"""The table of model providers, which the judge, the relay and `goldgate init` all read.

Every run imports this module, so a client is named here and imported only when it is needed.
"""

from typing import NamedTuple

from goldgate.config.settings import JudgeSettings


class Provider(NamedTuple):
    service: str  # how error messages name it
    prefix: str = ""  # of its models' names in the settings, as in `openai:gpt-5`

    # How its SDKs find it.
    keys: tuple[str, ...] = ()  # the variables that may hold its key, the usual one first
    key_pattern: str = ""  # how its keys begin; any other key is meant for another host
    key_headers: tuple[str, ...] = ()  # the HTTP headers that carry the key
    url_variable: str = ""  # the variable that holds its base URL
    url_aliases: tuple[str, ...] = ()  # variables that some frameworks read in place of that
    default_url: str = ""  # the relay records agents' calls to each provider that has one
    other_url_pattern: str = ""  # in code that finds the URL another way; a POSIX pattern

    # How goldgate calls it, as a judge or for a prompt agent.
    client: str = ""  # "module:name" of a function from (Provider, Environment) to a `ModelClient`
    credentials: str = ""  # what the user should check when they are refused
    extra: str | None = None  # the extra of goldgate's that installs the client's SDK
    price_list: str | None = None  # its id in genai-prices; None if a model's name is enough
    has_batches: bool = False  # its client is a `BatchClient`
    hosted_families: tuple[str, ...] = ()  # of models that never run on a user's small server

    # How `goldgate init` recognises it.
    code_pattern: str = ""  # in code that calls it
    judges: JudgeSettings | None = None  # to propose; None if it hosts others' models

    @property
    def key(self) -> str:
        """The usual variable for its key. Empty for a cloud that has a login instead."""
        return self.keys[0] if self.keys else ""

    @property
    def client_module(self) -> str:
        return self.client.partition(":")[0]


ANTHROPIC = Provider(
    "the Anthropic API",
    prefix="anthropic",
    keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    key_pattern=r"sk-ant-",
    key_headers=("x-api-key", "authorization"),
    url_variable="ANTHROPIC_BASE_URL",
    url_aliases=("ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
    default_url="https://api.anthropic.com",
    other_url_pattern=r"ANTHROPIC_(PROFILE|CONFIG_DIR)|Anthropic\(.*(profile|config) *=",
    client="goldgate.llm.anthropic_client:direct",
    credentials="`ANTHROPIC_API_KEY`",
    has_batches=True,
    hosted_families=("claude",),
    code_pattern=r"anthropic|claude-",
    judges=JudgeSettings(),
)
BEDROCK = Provider(
    "Bedrock",
    prefix="bedrock",
    client="goldgate.llm.anthropic_client:on_bedrock",
    credentials="AWS credentials, `AWS_REGION`",
    extra="bedrock",
    price_list="aws",
)
VERTEX = Provider(
    "Vertex AI",
    prefix="vertex",
    client="goldgate.llm.anthropic_client:on_vertex",
    credentials="Google's credentials, `ANTHROPIC_VERTEX_PROJECT_ID`, `CLOUD_ML_REGION`",
    extra="vertex",
    price_list="google",
)
OPENAI = Provider(
    "the OpenAI-compatible API",
    prefix="openai",
    keys=("OPENAI_API_KEY",),
    key_pattern=r"sk-(?!ant-|or-|[0-9a-f]{32}$|[A-Z]{2}$)",  # sk-SK is a locale
    key_headers=("authorization",),
    url_variable="OPENAI_BASE_URL",
    url_aliases=("OPENAI_API_BASE",),
    default_url="https://api.openai.com/v1",
    other_url_pattern=r"AZURE_OPENAI|Azure(Chat)?OpenAI|workload_?[iI]dentity|data_?[rR]esidency",
    client="goldgate.llm.openai_client:direct",
    credentials="`OPENAI_API_KEY`",
    extra="openai",
    code_pattern=r"openai|gpt-\d|from agents import",
    judges=JudgeSettings("openai:gpt-5.4-mini", "openai:gpt-5.5"),
)
AZURE = Provider(
    "Azure OpenAI",
    prefix="azure",
    keys=("AZURE_OPENAI_API_KEY",),
    key_headers=("api-key", "authorization"),
    url_variable="AZURE_OPENAI_ENDPOINT",
    client="goldgate.llm.openai_client:on_azure",
    credentials="`AZURE_OPENAI_API_KEY`",
    extra="openai",
    price_list="azure",
    code_pattern=r"Azure(Chat)?OpenAI\(|ai-sdk/azure",
)
GEMINI = Provider(
    "the Gemini API",
    prefix="gemini",
    keys=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    key_pattern=r"AIza|AQ\.",
    key_headers=("x-goog-api-key",),
    url_variable="GOOGLE_GEMINI_BASE_URL",
    url_aliases=("GEMINI_API_BASE",),
    default_url="https://generativelanguage.googleapis.com",
    client="goldgate.llm.gemini_client:GeminiClient",
    credentials="`GEMINI_API_KEY`",
    price_list="google",
    hosted_families=("gemini",),
    code_pattern=r"gemini|google.gen|ai-sdk/google",
    judges=JudgeSettings("gemini:gemini-3.5-flash-lite", "gemini:gemini-3.8-flash"),
)
AI_GATEWAY = Provider(
    "Vercel's AI Gateway",
    keys=("AI_GATEWAY_API_KEY", "VERCEL_OIDC_TOKEN"),
    key_pattern=r"vck_",
    key_headers=("authorization",),
    # The AI SDK reads no variable for it. goldgate's preload for Node reads this one.
    url_variable="GOLDGATE_AI_GATEWAY_URL",
    default_url="https://ai-gateway.vercel.sh",
    code_pattern=r"ai-gateway\.vercel|ai-sdk/gateway",
)

# Add a new one at the end: recordings are sealed with their `key_headers` in this order.
PROVIDERS = (ANTHROPIC, BEDROCK, VERTEX, OPENAI, AZURE, GEMINI, AI_GATEWAY)
BY_PREFIX = {provider.prefix: provider for provider in PROVIDERS if provider.client}
RELAYED = tuple(provider for provider in PROVIDERS if provider.default_url)
