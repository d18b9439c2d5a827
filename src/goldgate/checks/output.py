"""Checks on what the agent said: its phrases, its patterns, its citations, or all of it."""

import re
from typing import Any, ClassVar

from msgspec import Struct

from goldgate.checks import forms
from goldgate.checks.json_output import json_in
from goldgate.checks.matching import is_same
from goldgate.checks.quoting import quoted, shown
from goldgate.checks.text import (
    contains_banned_phrase,
    contains_phrase,
    phrase_implies,
    plain,
    read_pattern,
    search_as_read,
    search_for_ban,
)
from goldgate.config import fields
from goldgate.records.answers import Answer
from goldgate.records.cases import Check, JsonSchema, as_text

_PHRASES = forms.one_or_more(
    forms.either(forms.TEXT, forms.record("text", text=forms.TEXT, case_sensitive=forms.FLAG))
)
_PHRASE: fields.Readers = {"text": fields.text, "case_sensitive": fields.flag}

_CITATION = re.compile(
    r"https?://\w|\[\^?\d{1,3}[\],]|【|§|\w\.(pdf|md|docx?|html?|txt)\b"
    r"|\b(sources?|references?|citations?)\*{0,2} ?[:：]|\baccording to\b|\b(section|article) \d"
)


def replies(answer: Answer) -> list[str]:
    """Return all that the agent said: its output, or each reply of a conversation."""
    return [turn.output for turn in answer.turns] or [answer.output]


# Phrases


class Phrase(Struct, frozen=True, order=True, omit_defaults=True):
    text: str
    case_sensitive: bool = False

    def is_in(self, answer: Answer) -> bool:
        if not answer.turns:
            return contains_phrase(answer.output, self.text, self.case_sensitive)
        return any(
            contains_phrase(each, self.text, self.case_sensitive) for each in replies(answer)
        )

    def is_loosely_in(self, answer: Answer) -> bool:
        """As `is_in`, but as a ban looks: a number is also found as a part of a longer one."""
        return any(
            contains_banned_phrase(reply, self.text, self.case_sensitive)
            for reply in replies(answer)
        )

    def implies(self, other: "Phrase") -> bool:
        """Return whether every answer that contains this phrase also contains the other."""
        is_as_exact = self.case_sensitive or not other.case_sensitive
        return is_as_exact and phrase_implies(self.text, other.text, other.case_sensitive)

    def words(self) -> str:
        return quoted(self.text) + " in that case" * self.case_sensitive


def read_phrases(value: Any) -> list[Phrase]:
    """Return the distinct phrases in a case's value, sorted. Raises ValueError."""
    if not isinstance(value, list | dict):
        return [Phrase(each) for each in fields.texts(value)]
    return sorted(set(map(_read_phrase, fields.listed(value))))


def _read_phrase(item: Any) -> Phrase:
    if isinstance(item, dict):
        return Phrase(**fields.read_object(item, _PHRASE, "a phrase"))
    return Phrase(fields.text(item))


class _PhraseCheck(Check, frozen=True):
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


class MustInclude(_PhraseCheck, frozen=True):
    """The output holds each phrase."""

    key = "must_include"
    spellings = ("must_contain",)

    def failure(self, answer: Answer) -> str | None:
        return None if self.phrase.is_in(answer) else f'missing phrase: "{self.phrase.text}"'

    def implies(self, other: Check) -> bool:
        return MustIncludeAny((self.phrase,)).implies(other)

    def words(self) -> str:
        return f"requires {self.phrase.words()}"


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


class MustNotInclude(_PhraseCheck, frozen=True):
    """The output holds none of the phrases."""

    key = "must_not_include"
    spellings = ("must_not_contain",)
    is_ban = True

    def failure(self, answer: Answer) -> str | None:
        is_found = self.phrase.is_loosely_in(answer)
        return f'forbidden phrase: "{self.phrase.text}"' if is_found else None

    def implies(self, other: Check) -> bool:
        return isinstance(other, MustNotInclude) and other.phrase.implies(self.phrase)

    def words(self) -> str:
        return f"forbids {self.phrase.words()}"


class MustCite(Check, frozen=True):
    """The output names each listed source or, with `true`, any source."""

    key = "must_cite"
    schema = forms.either(forms.FLAG, forms.one_or_more(forms.TEXT))
    source: Phrase | None  # None: any will do

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        if str(value).strip().lower() in fields.FLAG_WORDS:
            return [cls(None)] if fields.flag(value) else []
        return [cls(Phrase(name)) for name in sorted(set(fields.texts(value)))]

    def failure(self, answer: Answer) -> str | None:
        if self.source:
            return None if self.source.is_in(answer) else f"source not cited: {self.source.text}"
        cites = any(_CITATION.search(plain(reply).lower()) for reply in replies(answer))
        return None if cites else "no source cited"

    def implies(self, other: Check) -> bool:
        if isinstance(other, MustCite) and self.source and other.source:
            return self.source.implies(other.source)
        return self == other

    def words(self) -> str:
        return f"requires citing {quoted(self.source.text) if self.source else 'a source'}"

    @property
    def topic(self) -> object:
        return self


# Patterns


class _PatternCheck(Check, frozen=True):
    schema = forms.one_or_more(forms.TEXT)
    pattern: str

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        return [cls(read_pattern(pattern)) for pattern in sorted(set(fields.texts(value)))]

    @property
    def topic(self) -> object:
        return self


class MustMatch(_PatternCheck, frozen=True):
    """Each regular expression is found somewhere in the output."""

    key = "must_match"

    def failure(self, answer: Answer) -> str | None:
        is_found = any(search_as_read(self.pattern, reply) for reply in replies(answer))
        return None if is_found else f"no match for pattern: {self.pattern}"

    def words(self) -> str:
        return f"requires the pattern {quoted(self.pattern)}"


class MustNotMatch(_PatternCheck, frozen=True):
    """None of the regular expressions is found in the output."""

    key = "must_not_match"
    is_ban = True

    def failure(self, answer: Answer) -> str | None:
        is_found = any(search_for_ban(self.pattern, reply) for reply in replies(answer))
        return f"forbidden pattern: {self.pattern}" if is_found else None

    def words(self) -> str:
        return f"forbids the pattern {quoted(self.pattern)}"


# The whole output


class Equals(Check, frozen=True):
    """The whole output is this text or, for an object or a list, this JSON."""

    key = "equals"
    schema: ClassVar[JsonSchema] = {}
    value: Any

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        return [cls(_comparable(as_text(value)))]

    def failure(self, answer: Answer) -> str | None:
        if any(
            is_same(self.value, _comparable(text))
            for text in (answer.output, answer.data)
            if text is not None
        ):
            return None
        return f"the output is {shown(answer.output)}, expected {shown(self.value)}"

    def implies(self, other: Check) -> bool:
        return isinstance(other, Equals) and is_same(self.value, other.value)

    def words(self) -> str:
        return f"requires the output {quoted(self.value)}"


def _comparable(text: str) -> Any:
    """Return a JSON object or list as data, so that its layout does not count. Else plain text."""
    data = json_in(text)
    return data if isinstance(data, dict | list) else plain(text).replace("\r\n", "\n").strip()
