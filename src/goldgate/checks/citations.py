"""The check that an answer names its sources."""

import re
from typing import Any

from goldgate.checks import forms
from goldgate.checks.phrases import Phrase, replies
from goldgate.checks.quoting import quoted
from goldgate.checks.text import plain
from goldgate.config import fields
from goldgate.records.answers import Answer
from goldgate.records.cases import Check

_CITATION = re.compile(
    r"https?://\w|\[\^?\d{1,3}[\],]|【|§|\w\.(pdf|md|docx?|html?|txt)\b"
    r"|\b(sources?|references?|citations?)\*{0,2} ?[:：]|\baccording to\b|\b(section|article) \d"
)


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
        cites = any(_CITATION.search(plain(said).lower()) for said in replies(answer))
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
