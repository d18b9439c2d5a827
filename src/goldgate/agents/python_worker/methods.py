"""`module:Class.method` as an agent. Each trial gets an instance, which may keep a history."""

from __future__ import annotations

import inspect
from typing import Any

_MOST_INSTANCES = 2000  # far more trials than are in flight; nothing says when one has ended


def attribute(owner: Any, name: str) -> Any:
    found = getattr(owner, name)
    if not (inspect.isclass(owner) and inspect.isfunction(inspect.getattr_static(owner, name, 0))):
        return found
    own = [*inspect.signature(found).parameters][1:]
    instances: dict[str, Any] = {}

    def call(question: Any, session: str, **more: Any) -> Any:
        if session not in instances:
            instances[session] = owner()
            if len(instances) > _MOST_INSTANCES:
                instances.pop(next(iter(instances)), None)
        more.update({"session": session} if "session" in own else {})
        return found(instances[session], question, **more)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = dict.fromkeys([*(own or ["question"]), "session"])
    signature = inspect.Signature([inspect.Parameter(each, kind) for each in names])
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call
