"""Checks for phrases in what the agent said."""

from typing import Any

from msgspec import Struct

from goldgate.checks import forms, text
from goldgate.checks.quoting import quoted
from goldgate.config import fields
from goldgate.records.answers import Answer
from goldgate.records.cases import Check

_PHRASES = forms.one_or_more(
    forms.either(forms.TEXT, forms.record("text", text=forms.TEXT, case_sensitive=forms.FLAG))
)
_PHRASE: fields.Readers = {"text": fields.text, "case_sensitive": fields.flag}


class Phrase(Struct, frozen=True, order=True, omit_defaults=True):
    text: str
    case_sensitive: bool = False

    def is_in(self, answer: Answer) -> bool:
        if not answer.turns:
            return text.holds(answer.output, self.text, self.case_sensitive)
        return any(text.holds(said, self.text, self.case_sensitive) for said in replies(answer))

    def may_be_in(self, answer: Answer) -> bool:
        return any(text.may_hold(said, self.text, self.case_sensitive) for said in replies(answer))

    def implies(self, other: "Phrase") -> bool:
        is_as_exact = self.case_sensitive or not other.case_sensitive
        return is_as_exact and text.implies(self.text, other.text, other.case_sensitive)

    def words(self) -> str:
        return quoted(self.text) + " in that case" * self.case_sensitive


def replies(answer: Answer) -> list[str]:
    """All that the agent said: its output, or each reply of a conversation."""
    return [turn.output for turn in answer.turns] or [answer.output]


def read_phrases(value: Any) -> list[Phrase]:
    if not isinstance(value, list | dict):
        return [Phrase(each) for each in fields.texts(value)]
    return sorted(set(map(_phrase, fields.listed(value))))


def _phrase(item: Any) -> Phrase:
    if isinstance(item, dict):
        return Phrase(**fields.read_object(item, _PHRASE, "a phrase"))
    return Phrase(fields.text(item))


class _OnOnePhrase(Check, frozen=True):
    schema = _PHRASES
    phrase: Phrase

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        return [cls(phrase) for phrase in read_phrases(value)]

    @property
    def topic(self) -> object:
        return self

    @property
    def phrases(self) -> tuple[str, ...]:
        return (self.phrase.text,)


class MustInclude(_OnOnePhrase, frozen=True):
    """The output holds each phrase."""

    key = "must_include"
    spellings = ("must_contain",)

    def failure(self, answer: Answer) -> str | None:
        return None if self.phrase.is_in(answer) else f'missing phrase: "{self.phrase.text}"'

    def implies(self, other: Check) -> bool:
        return MustIncludeAny((self.phrase,)).implies(other)

    def words(self) -> str:
        return f"requires {self.phrase.words()}"


class MustNotInclude(_OnOnePhrase, frozen=True):
    """The output holds none of the phrases."""

    key = "must_not_include"
    spellings = ("must_not_contain",)
    is_ban = True

    def failure(self, answer: Answer) -> str | None:
        is_said = self.phrase.may_be_in(answer)
        return f'forbidden phrase: "{self.phrase.text}"' if is_said else None

    def implies(self, other: Check) -> bool:
        return isinstance(other, MustNotInclude) and other.phrase.implies(self.phrase)

    def words(self) -> str:
        return f"forbids {self.phrase.words()}"


class MustIncludeAny(Check, frozen=True):
    """The output holds one of the phrases. With a list of lists, it holds one from each."""

    key = "must_include_any"
    spellings = ("must_contain_any",)
    schema = forms.either(_PHRASES, {"type": "array", "items": _PHRASES})
    options: tuple[Phrase, ...]

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        items = fields.listed(value)
        groups = items if items and all(isinstance(item, list) for item in items) else [value]
        options = sorted({tuple(read_phrases(group)) for group in groups})
        if () in options:
            raise ValueError("give at least one phrase")
        return [cls(each) for each in options]

    def failure(self, answer: Answer) -> str | None:
        if any(phrase.is_in(answer) for phrase in self.options):
            return None
        return "none of the phrases: " + ", ".join(f'"{each}"' for each in self.phrases)

    def implies(self, other: Check) -> bool:
        if isinstance(other, MustInclude):
            other = MustIncludeAny((other.phrase,))
        return isinstance(other, MustIncludeAny) and all(
            any(map(phrase.implies, other.options)) for phrase in self.options
        )

    def words(self) -> str:
        return f"requires one of {', '.join(phrase.words() for phrase in self.options)}"

    @property
    def phrases(self) -> tuple[str, ...]:
        return tuple(phrase.text for phrase in self.options)
