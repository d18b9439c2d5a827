"""Sentences that mix goldgate's words with an agent's or a model's, and keep the two apart."""

from typing import Self

from goldgate.records.secrets import without_passwords

WITHHELD = "details withheld"


class Quoting(str):
    """A sentence that also knows how it reads `unquoted`, with `instead` in the quote's place.

    >>> said = Quoting("`setup` failed", " (no such table)", "; mend it")
    >>> said, said.unquoted
    ('`setup` failed (no such table); mend it', '`setup` failed; mend it')

    Any text that is made from it is a plain `str` again.
    """

    unquoted: str

    def __new__(cls, before: str, quote: str = "", after: str = "", *, instead: str = "") -> Self:
        sentence = super().__new__(cls, before + without_passwords(quote) + after)
        sentence.unquoted = before + instead + after
        return sentence

    def after(self, start: str) -> "Quoting":
        """The same sentence, with more of goldgate's words before it."""
        longer = Quoting(start + self)
        longer.unquoted = start + self.unquoted
        return longer
