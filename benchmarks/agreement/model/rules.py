"""The requests that the providers, and a gateway in front of them, refuse."""

from tests.standins.sampling_model import refusal

KEYS = {"ANTHROPIC_API_KEY": "stand-in-anthropic-key", "OPENAI_API_KEY": "stand-in-openai-key"}
ROUTING_HEADER = "x-portkey-config"
GOOD_ROUTES = ("pc-main", "pc-main-eu", "pc-main-us", "pc-priority")
WEAK_ROUTES = ("pc-lite", "pc-batch", "pc-budget", "pc-trial")
WEAK_MODELS = ("claude-haiku-4-5", "gpt-5-nano", "gpt-4.1-nano")
CLAUDE = ("claude-sonnet-5-6", "claude-opus-5-6", "claude-haiku-5-5", "claude-haiku-4-5")
GPT = ("gpt-5", "gpt-5-mini", "gpt-5-nano", "gpt-4.1", "gpt-4.1-nano", "gpt-4o")
EMBEDDERS = ("text-embedding-3-small", "text-embedding-3-large")
MODELS = {"messages": CLAUDE, "completions": GPT, "responses": GPT, "embeddings": EMBEDDERS}

_SHARED = "model stream tools tool_choice metadata service_tier"
_OPENAI = f"""{_SHARED} temperature top_p user store safety_identifier prompt_cache_key
    parallel_tool_calls stream_options"""
FIELDS = {
    "messages": f"{_SHARED} messages system max_tokens stop_sequences thinking cache_control",
    "completions": f"{_OPENAI} messages max_tokens max_completion_tokens seed response_format",
    "responses": f"""{_OPENAI} input instructions include reasoning text max_output_tokens
        previous_response_id""",
    "embeddings": "model input encoding_format dimensions user",
}


def refuse(api, headers, body):
    """Returns the reply that refuses a request, or None if it is in order."""
    bearer = headers.get("authorization", "").removeprefix("Bearer ")
    if api == "messages":
        has_key = headers.get("x-api-key", bearer) == KEYS["ANTHROPIC_API_KEY"]
    else:
        has_key = bearer == KEYS["OPENAI_API_KEY"]
    if not has_key:
        return refusal(401, "invalid API key")
    if headers.get(ROUTING_HEADER, GOOD_ROUTES[0]) not in GOOD_ROUTES + WEAK_ROUTES:
        return refusal(400, "the gateway has no such config")
    if body.get("model") not in MODELS[api]:
        return refusal(404, f"model not found: {body.get('model')}")
    fault = _bad_field(api, body)
    return refusal(400, fault) if fault else None


def is_weak(headers, body):
    return headers.get(ROUTING_HEADER) in WEAK_ROUTES or body["model"] in WEAK_MODELS


def _bad_field(api, body):
    if unknown := sorted(set(body) - set(FIELDS[api].split())):
        return f"{unknown[0]}: Extra inputs are not permitted"
    metadata = body.get("metadata") or {}
    if api == "messages" and set(metadata) - {"user_id"}:
        return "metadata: Extra inputs are not permitted"
    if api == "completions" and metadata and not body.get("store"):
        return "metadata is only allowed when store is enabled"
    if not all(isinstance(value, str) for value in metadata.values()):
        return "metadata: values must be strings"
    for name in ("user", "safety_identifier", "prompt_cache_key"):
        if not isinstance(body.get(name, ""), str):
            return f"{name}: expected a string"
    if body.get("service_tier", "auto") != "auto":
        return "service_tier: not available to this account"
    return None
