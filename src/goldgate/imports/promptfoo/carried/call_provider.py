"""An agent that calls a promptfoo provider or prompt function as promptfoo did.

Written by `goldgate import promptfoo`, and yours to edit.
"""

# ruff: noqa: TID251
from __future__ import annotations

import asyncio
import functools
import importlib.util
import inspect
import json
import os
import re
import shlex
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path
from typing import Any

SETTINGS: dict[str, Any] = {}

_loading = threading.Lock()


def answer(question: Any, context: dict[str, Any] | None = None) -> Any:
    values = {**(context or {}), SETTINGS["input"]: question}
    prompt = _prompt(values)
    if "model" in SETTINGS:
        return _ask_model(prompt, **SETTINGS["model"])
    options = {"config": _filled(SETTINGS["config"], r"env\.(\w+)", dict(os.environ))}
    given = {"vars": values, "prompt": {"raw": prompt}, "test": {"vars": values}}
    reply: dict[str, Any] = {"output": prompt}
    if "provider" in SETTINGS:
        file, name = SETTINGS["provider"]
        reply = _call(file, name or "call_api", prompt, options, given)
    elif "command" in SETTINGS:
        command = [*shlex.split(SETTINGS["command"]), prompt, *map(json.dumps, (options, given))]
        printed = subprocess.check_output(command, cwd=SETTINGS["folder"], encoding="utf-8")
        reply = {"output": printed.strip()}
    if reply.get("error"):
        return {"error": reply["error"]}
    output, used = reply["output"], reply.get("tokenUsage") or {}
    return {
        "output": _text(output),
        "usage": {"input_tokens": used.get("prompt"), "output_tokens": used.get("completion")},
        "end_state": {"metadata": reply.get("metadata"), "is_data": not isinstance(output, str)},
    }


def _text(value: Any) -> str:
    compact = {"separators": (",", ":"), "ensure_ascii": False}
    return value if isinstance(value, str) else json.dumps(value, **compact)  # type: ignore[arg-type]


def _call(file: str, name: str, *arguments: Any) -> Any:
    with _loading:
        module = _module(file)
    result = functools.reduce(getattr, name.split("."), module)(*arguments)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


@functools.cache
def _module(file: str) -> Any:
    sys.path.append(str(Path(file).resolve().parent))
    spec: Any = importlib.util.spec_from_file_location(re.sub(r"\W", "_", file), file)
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _prompt(values: dict[str, Any]) -> str:
    if "prompt_function" in SETTINGS:
        file, name = SETTINGS["prompt_function"]
        made = _call(file, name, {"vars": values, "provider": {}})
        return _text(made.get("prompt", made) if isinstance(made, dict) else made)
    template = SETTINGS.get("prompt") or Path(SETTINGS["prompt_file"]).read_text("utf-8").strip()
    try:
        return _text(_filled(json.loads(template), r"(\w+)", values))
    except ValueError:
        return _text(_filled(template, r"(\w+)", values))


def _filled(template: Any, name: str, values: dict[str, Any]) -> Any:
    if isinstance(template, dict):
        return {key: _filled(item, name, values) for key, item in template.items()}
    if isinstance(template, list):
        return [_filled(item, name, values) for item in template]
    if not isinstance(template, str):
        return template
    return re.sub(rf"\{{\{{\s*{name}\s*\}}\}}", lambda m: _text(values.get(m[1], "")), template)


def _ask_model(prompt: str, name: str, options: dict[str, Any]) -> Any:
    is_chat = re.match(r"\s*\[\s*\{", prompt)
    messages = json.loads(prompt) if is_chat else [{"role": "user", "content": prompt}]
    body = {**options, "model": name.removeprefix("openai:"), "messages": messages}
    headers, service = {"content-type": "application/json"}, "OPENAI"
    base, route = "https://api.openai.com/v1", "/chat/completions"
    if not name.startswith("openai:"):
        base, route, service = "https://api.anthropic.com", "/v1/messages", "ANTHROPIC"
        headers["anthropic-version"] = "2026-10-21"
        body["messages"] = [each for each in messages if each["role"] != "system"]
        if system := [each["content"] for each in messages if each["role"] == "system"]:
            body["system"] = "\n\n".join(system)
    headers["authorization"] = "Bearer " + os.environ.get(f"{service}_API_KEY", "")
    url = (os.environ.get(f"{service}_BASE_URL") or base).rstrip("/") + route
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)
