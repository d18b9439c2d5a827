"""A check that is the user's own function: what it is given, and what its reply means."""

from typing import Any

from msgspec import to_builtins

from goldgate.checks import forms
from goldgate.checks.quoting import quoted, shown
from goldgate.config import fields
from goldgate.config.fields import is_target
from goldgate.records.answers import Answer, ToolCall
from goldgate.records.cases import Check, Ungradable, as_text


class Custom(Check, frozen=True):
    """Each of these functions, "module:function" or "file.ts:function", passes the answer."""

    key = "custom"
    schema = forms.one_or_more({"type": "string"})
    target: str

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        return [cls(target) for target in sorted({*map(read_target, fields.texts(value))})]

    def failure(self, answer: Answer) -> None:
        """Return None. The grader calls `function` instead, once every other check has passed."""

    def words(self) -> str:
        return f"runs {quoted(self.target)}"

    @property
    def topic(self) -> object:
        return self

    @property
    def function(self) -> str:
        return self.target


def read_target(value: Any) -> str:
    """Return a function's "module:function" or "file.ts:function". Raises ValueError."""
    if not is_target(target := fields.text(value).strip().removeprefix("./")):
        raise ValueError(f'expected "module:function" or "file.ts:function", not {target!r}')
    return target


def seen_by_function(answer: Answer, part: Answer) -> dict[str, Any]:
    """Return the argument for the user's function.

    "output" and "tool_calls" are of `part`: the answer, or the one turn that is checked. All else
    is of the whole trial.
    """

    from goldgate.llm.ledger import cost_of  # here, since the ledger is slow to import

    def exchange(each: Answer) -> dict[str, Any]:
        calls = tuple(ToolCall(call.name, call.args, call.result) for call in each.calls)
        return {"output": each.output, "tool_calls": to_builtins(calls)}

    steps = [call for call in answer.agent_calls if not call.error]
    return exchange(part) | {
        "turns": [
            {"input": turn.input} | exchange(answer.of_turn(index))
            for index, turn in enumerate(answer.turns)
        ],
        "model_calls": [
            {"model": call.model, "usage": to_builtins(call.usage), "seconds": call.seconds}
            for call in steps
        ],
        "data": answer.data,
        "state": answer.state,
        "seconds": answer.seconds,
        "cost_usd": cost_of(answer),
        "model": answer.model,
        "usage": to_builtins(answer.usage),
    }


def failure_in(target: str, reply: dict[str, Any]) -> str | None:
    """Return why the function failed the answer, or None if it passed, from a worker's reply.

    Raises Ungradable if the function crashed or returned something else.
    """
    if reply.get("assertion"):
        return f"{target}: {reply['error']}"
    match reply.get("value"):
        case True | [True, _]:
            return None
        case False:
            return f"{target} failed"
        case [False, reason] | (str() as reason) if reason:
            return f"{target}: {as_text(reason)}"
        case value:
            what = "None" if value is None else shown(value)
            cause = reply.get("error") or f"returned {what}, not True, False or a reason"
            if type(value) in (int, float):
                cause += '; a function that returns a number belongs under "scores"'
            raise Ungradable(f"{target}: {cause}")
