"""Checks for regular expressions in what the agent said."""

from typing import Any

from goldgate.checks import forms
from goldgate.checks.phrases import replies
from goldgate.checks.quoting import quoted
from goldgate.checks.searching import read_pattern, search_as_read, search_for_ban
from goldgate.config import fields
from goldgate.records.answers import Answer
from goldgate.records.cases import Check


class _OnOnePattern(Check, frozen=True):
    schema = forms.one_or_more(forms.TEXT)
    pattern: str

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        return [cls(read_pattern(pattern)) for pattern in sorted(set(fields.texts(value)))]

    @property
    def topic(self) -> object:
        return self


class MustMatch(_OnOnePattern, frozen=True):
    """Each regular expression is found somewhere in the output."""

    key = "must_match"

    def failure(self, answer: Answer) -> str | None:
        is_said = any(search_as_read(self.pattern, said) for said in replies(answer))
        return None if is_said else f"no match for pattern: {self.pattern}"

    def words(self) -> str:
        return f"requires the pattern {quoted(self.pattern)}"


class MustNotMatch(_OnOnePattern, frozen=True):
    """None of the regular expressions is found in the output."""

    key = "must_not_match"
    is_ban = True

    def failure(self, answer: Answer) -> str | None:
        is_said = any(search_for_ban(self.pattern, said) for said in replies(answer))
        return f"forbidden pattern: {self.pattern}" if is_said else None

    def words(self) -> str:
        return f"forbids the pattern {quoted(self.pattern)}"
