"""Keeping credentials out of comments, logs and the store.

What this process has learnt to be secret is kept here, as a runner keeps what it was told to
mask, so that no printer can be handed too short a list.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import TypeVar

from ahocorasick_rs import BytesAhoCorasick

from goldgate.records import secret_detection
from goldgate.records.secret_detection import SHAPES, Shape, Span
from goldgate.records.secret_detection import is_secret_name as is_secret_name
from goldgate.records.strings import fields_in, map_strings

T = TypeVar("T")
Finder = Callable[[str], list[Span]]

MASK = "[redacted]"
_WORD = re.compile(r"[A-Za-z0-9]*=*")
_PLAIN_WORDS = re.compile(r"[A-Za-z_-]{1,24}")
# A word may follow an escape such as \n or %3A.
_WHOLE = r"(?:(?<![^\W_])|(?<=\\[nrt])|(?<=%[0-9A-F]{{2}}))(?:{})(?![^\W_])"
_SHORT_CODE = re.compile(r"(?=.*\d)\S{4,}")
_SHORTEST_TEXT = 6  # that can hold a secret
_BATCH = 64  # issued secrets

_noted: frozenset[str] = frozenset()
_passwords: frozenset[str] = frozenset()  # those that are too short or common to be among them
_commit_ids: set[str] = set()
_issued: list[tuple[frozenset[str], Finder]] = []  # in batches, each with its own search


def note_secrets(variables: Iterable[tuple[str, str]]) -> None:
    """From now on, mask whatever in these is a secret, by its name or by its value."""
    global _noted, _passwords
    for name, value in variables:
        _noted |= secret_detection.secrets_in(name, value)
        _passwords |= secret_detection.passwords_in(name, value.strip())
    _passwords -= _noted
    _noted -= _commit_ids


def note_issued(secrets: Iterable[str]) -> None:
    """From now on, mask these too. Each trial may bring its own, so few are indexed again."""
    if new := frozenset(secrets).difference(*(batch for batch, _ in _issued)):
        if _issued and len(_issued[-1][0]) < _BATCH:
            new |= _issued[-1][0]
            _issued[-1] = new, _new_finder(new, shapes=False)
        else:
            _issued.append((new, _new_finder(new, shapes=False)))


def exempt_commit_ids(is_commit: Callable[[str], object]) -> None:
    """A key of 40 hex digits looks like a commit's id, and only the repository can tell."""
    _commit_ids.update(filter(is_commit, filter(secret_detection.WHOLE_HASH.fullmatch, _noted)))
    note_secrets(())


def exempt_public_words(is_public: Callable[[str], object]) -> None:
    """A plain word that the repository holds, such as `postgres`, is no secret from its readers.

    `is_public` is given an extended regular expression for the whole word.
    """
    global _noted, _passwords
    words = filter(_PLAIN_WORDS.fullmatch, _noted | _passwords)
    public = {word for word in words if is_public(f"(^|[^a-zA-Z0-9]){word}($|[^a-zA-Z0-9])")}
    _noted, _passwords = _noted - public, _passwords - public


def without_passwords(said: T) -> T:
    """A text, a record or plain data, with each short password masked where it is a whole word.

    Only for what an agent said: `pass` or `12` would garble verdicts, ids and sentences.
    """
    if not _passwords:
        return said
    words = _whole_words(_passwords)
    result: T = map_strings(said, lambda text, _key: words.sub(MASK, text))
    return result


class Redactor:
    """Masks what was noted, in any common spelling, and whatever is shaped like a secret.

    Mask before shortening: what is left of a secret may no longer be recognised.
    """

    def __init__(self, also: Iterable[str] = ()) -> None:
        given = frozenset(also)
        self._also = frozenset(filter(secret_detection.is_maskable, given))
        # Too short to be masked wherever they stand, but with a digit no ordinary word.
        self._short = frozenset(filter(_SHORT_CODE.fullmatch, given - self._also))

    @classmethod
    def of(cls, record: object) -> "Redactor":
        """One that also knows the record's secret fields, since other fields may quote them."""
        fields = fields_in(record)
        return cls(text for name, text in fields if secret_detection.is_secret_field(name, text))

    def text(self, text: str) -> str:
        if self._short:
            text = _whole_words(self._short).sub(MASK, text)
        if len(text) < _SHORTEST_TEXT:
            return text
        spans = _finder(_noted, shapes=True)(text)
        for _, find in _issued:
            spans += find(text)
        if self._also:
            spans += _finder(self._also, shapes=False)(text)
        return masked(text, spans) if spans else text

    def record(self, record: T) -> T:
        """Any record or plain data with every string masked; the same object if none needed it."""
        once = cache(Redactor.of(record)._field)  # a report's rows repeat most of their words
        result: T = map_strings(record, once)
        return result

    def data(self, value: T) -> T:
        """What an agent said in the record that this was made `of`, less short passwords too."""
        result: T = map_strings(value, self._field)
        return without_passwords(result)

    def _field(self, text: str, name: str) -> str:
        return MASK if name and secret_detection.is_secret_field(name, text) else self.text(text)


def shaped_like_secrets(text: str) -> list[Span]:
    return _finder(frozenset(), shapes=True)(text)


def masked(text: str, spans: Iterable[Span]) -> str:
    """Spans that overlap or touch become one mask."""
    kept, done = [], -1
    for start, end in sorted(spans):
        if start > done:
            kept += [text[max(done, 0) : start], MASK]
        done = max(done, end)
    return "".join(kept) + text[max(done, 0) :]


def _new_finder(secrets: frozenset[str], shapes: bool) -> Finder:
    """One pass finds every mark, however many there are; only then is the text looked at."""
    marks = [*(SHAPES.items() if shapes else ()), *_marks(secrets)]
    search = BytesAhoCorasick(_folded(mark) for mark, _ in marks).find_matches_as_indexes

    def find(text: str) -> list[Span]:
        spans: list[Span] = []
        for which, start, end in search(_folded(text), overlapping=True):
            covered = spans and spans[-1][0] <= start and end <= spans[-1][1]
            if not covered and (span := marks[which][1](text, start)):
                spans.append(span)
        return spans

    return find


_finder = lru_cache(maxsize=8)(_new_finder)


@lru_cache(maxsize=1)
def _whole_words(words: frozenset[str]) -> re.Pattern[str]:
    longest_first = sorted(words, key=len, reverse=True)
    return re.compile(_WHOLE.format("|".join(map(re.escape, longest_first))))


def _folded(text: str) -> bytes:
    """One byte a character, so that places in it are places in the text."""
    return text.encode("ascii", "replace").lower()


def _marks(secrets: Iterable[str]) -> Iterator[tuple[str, Shape]]:
    for secret in secrets:
        yield from ((each, _exactly(each)) for each in secret_detection.spellings(secret))
        yield from ((each, _word_with(each)) for each in set(secret_detection.pieces(secret)))


def _exactly(spelling: str) -> Shape:
    def shape(text: str, at: int) -> Span | None:
        end = at + len(spelling)
        return (at, end) if text[at:end].lower() == spelling.lower() else None

    return shape


def _word_with(piece: str) -> Shape:
    def shape(text: str, at: int) -> Span | None:
        before = _WORD.match(text[max(0, at - len(piece)) : at][::-1])
        after = _WORD.match(text, at + len(piece))
        assert before and after
        return at - len(before[0].rstrip("=")), after.end()

    return shape
