"""Checks on the tools that the agent called."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from goldgate.checks import forms
from goldgate.checks.expected_calls import ExpectedCall, distinct, how_often, is_tool, read_calls
from goldgate.checks.matching import MISSING, matches, mismatches, pairs_off
from goldgate.checks.quoting import edits_to_data, quoted, shown
from goldgate.records.answers import Answer
from goldgate.records.cases import Check, Ungradable

_NAME = {"type": "string"}


class _OnOneTool(Check, frozen=True):
    call: ExpectedCall

    @property
    def needs_calls(self) -> bool:
        return True

    @property
    def needs_results(self) -> bool:
        return self.call.result is not None

    @property
    def tools(self) -> tuple[str, ...]:
        return (self.call.name,)

    @property
    def topic(self) -> object:
        return type(self), self.call.name

    def altered_to(self, new: "_OnOneTool") -> Iterator[str]:
        was, now = self.call, new.call
        call = f"the {'forbidden' if self.is_ban else 'required'} call to {quoted(was.name)}"
        yield from (f"{call} {words}" for words in edits_to_data(was.args, now.args))
        before, after = ({} if c.result is None else {"result": c.result} for c in (was, now))
        yield from (f"{call} {words}" for words in edits_to_data(before, after))
        if was.times != now.times:
            yield f"{call} is due {how_often(now.times)} (was {how_often(was.times)})"


class MustCall(_OnOneTool, frozen=True):
    """Each listed tool was called. One that is listed twice needs two calls."""

    key = "must_call"
    schema = forms.one_or_more(
        forms.either(
            _NAME, forms.record("name", name=_NAME, args=forms.OBJECT, times=forms.COUNT, result={})
        )
    )

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        checks: list[Check] = []
        for _, group in groupby(read_calls(value), lambda call: call.name):
            calls = list(group)
            checks += [_ban(each) if each.times == 0 else cls(each) for each in distinct(calls)]
            if len(uncounted := [call for call in calls if call.times is None]) > 1:
                checks.append(SeparateCalls(uncounted[0], tuple(uncounted[1:])))
        return checks

    def failure(self, answer: Answer) -> str | None:
        wanted, count = self.call, sum(map(self.call.fits, answer.calls))
        if wanted.times or not count:
            wanted.require_results(answer.calls)
        if count:
            is_right = wanted.times in (None, count)
            return None if is_right else f"{_called(wanted.name, count)}, expected {wanted.times}"
        if any(map(wanted.is_made_by, answer.calls)):
            # Reasons are published and results are not, so this one cannot be quoted.
            return f"{wanted.name} returned another result, expected {shown(wanted.result)}"
        tries = [call.args for call in answer.calls if is_tool(wanted.name, call.name)]
        if not tries:
            return f"tool not called: {wanted.name}"
        path, expected, given = min((list(mismatches(wanted.args, t)) for t in tries), key=len)[0]
        path = path or "arguments"
        sent = f"without {path}" if given is MISSING else f"with {path} = {shown(given)}"
        return f"{wanted.name} called {sent}, expected {shown(expected)}"

    def implies(self, other: Check) -> bool:
        if isinstance(other, SeparateCalls):
            return other.is_met_by([self.call] * min(self.call.times or 1, len(other.calls)))
        if not isinstance(other, MustCall) or not other.call.covers(self.call):
            return False
        # With narrower arguments, the calls that they leave out are no longer counted.
        times = other.call.times
        return times is None or (times == self.call.times and self.call.covers(other.call))

    def words(self) -> str:
        return f"requires {self.call.words()}"


class SeparateCalls(_OnOneTool, frozen=True):
    """Entries of `must_call` that name the same tool, and so need a call each."""

    key = "must_call"
    others: tuple[ExpectedCall, ...]

    @property
    def calls(self) -> tuple[ExpectedCall, ...]:
        return self.call, *self.others

    def is_met_by(self, required: Sequence[ExpectedCall]) -> bool:
        return pairs_off(self.calls, required, ExpectedCall.covers)

    def failure(self, answer: Answer) -> str | None:
        if pairs_off(self.calls, answer.calls, ExpectedCall.fits):
            return None
        for call in self.calls:
            call.require_results(answer.calls)
        count = sum(is_tool(self.call.name, call.name) for call in answer.calls)
        listed = f"a separate call for each of its {len(self.calls)} entries"
        return f"{_called(self.call.name, count)}, expected {listed}"

    def implies(self, other: Check) -> bool:
        return isinstance(other, SeparateCalls) and other.is_met_by(self.calls)

    def words(self) -> str:
        return f"requires {len(self.calls)} separate calls to {quoted(self.call.name)}"

    def altered_to(self, new: Any) -> Iterator[str]:
        if self.words() == new.words():
            yield f"has other entries for {quoted(self.call.name)}"
        else:
            yield f"now {new.words()} (was {len(self.calls)})"


class MustNotCall(_OnOneTool, frozen=True):
    """No call matches an entry. With `args`, only calls with those arguments are forbidden."""

    key = "must_not_call"
    schema = forms.one_or_more(
        forms.either(_NAME, forms.record("name", name=_NAME, args=forms.OBJECT))
    )
    is_ban = True

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        calls = read_calls(value)
        if any(call.times is not None for call in calls):
            raise ValueError('a forbidden call has no "times"; count calls in "must_call"')
        return [*map(_ban, distinct(calls))]

    def failure(self, answer: Answer) -> str | None:
        # A name typed as "payOut" or "pay-out." must not make a ban that nothing can break.
        name, args = _loosely(self.call.name), self.call.args
        tries = [call.args for call in answer.calls if is_tool(name, _loosely(call.name))]
        if not any(matches(args, each, is_ban=True) for each in tries):
            if answer.lacks_args and not all(tries):
                raise Ungradable(
                    f"the arguments of {self.call.name} were not seen; "
                    'list each call as {"name": ..., "args": ...}'
                )
            return None
        detail = f" with {shown(self.call.args)}" if self.call.args else ""
        return f"forbidden tool called: {self.call.name}{detail}"

    def implies(self, other: Check) -> bool:
        return isinstance(other, MustNotCall) and self.call.covers(other.call)

    def words(self) -> str:
        return f"forbids {self.call.words()}"


def _ban(call: ExpectedCall) -> MustNotCall:
    if call.result is not None:
        raise ValueError('a forbidden call has no "result"')
    return MustNotCall(ExpectedCall(call.name, call.args))


def _loosely(name: str) -> str:
    folded = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
    return re.sub(r"[ -]|(?<!_)_(?!_)", "", folded)


def _called(name: str, count: int) -> str:
    return f"{name} called {'once' if count == 1 else f'{count} times'}"
