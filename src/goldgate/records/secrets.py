"""Masking secrets, to keep them out of comments, logs and the store.

The secrets that this process has learnt of are global state, as they are in a CI runner. So no code
that prints can be handed too short a list.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import TypeVar

from ahocorasick_rs import BytesAhoCorasick

from goldgate.records import secret_detection
from goldgate.records.secret_detection import MATCHERS, Extent, Matcher
from goldgate.records.strings import fields_in, map_strings

T = TypeVar("T")
_Finder = Callable[[str], list[Extent]]

MASK = "[redacted]"
_WORD = re.compile(r"[A-Za-z0-9]*=*")
_PLAIN_WORDS = re.compile(r"[A-Za-z_-]{1,24}")
# A word may follow an escape such as \n or %3A.
_WHOLE = r"(?:(?<![^\W_])|(?<=\\[nrt])|(?<=%[0-9A-F]{{2}}))(?:{})(?![^\W_])"
_SHORT_CODE = re.compile(r"(?=.*\d)\S{4,}")
_SHORTEST_TEXT = 6  # a shorter one can hold no secret
_BATCH = 64  # issued secrets


@dataclass
class _KnownSecrets:
    secrets: frozenset[str] = frozenset()  # masked wherever they appear
    short_passwords: frozenset[str] = frozenset()  # masked only as whole words of an agent's
    commit_ids: set[str] = field(default_factory=set)  # they look like keys, and are none
    # Tokens that were issued during the run, in batches that each have their own search.
    issued: list[tuple[frozenset[str], _Finder]] = field(default_factory=list)


_known = _KnownSecrets()


def note_secrets(variables: Iterable[tuple[str, str]]) -> None:
    """From now on, mask the secrets that these (name, value) pairs hold."""
    for name, value in variables:
        _known.secrets |= secret_detection.secrets_in(name, value)
        _known.short_passwords |= secret_detection.passwords_in(name, value.strip())
    _known.short_passwords -= _known.secrets
    _known.secrets -= _known.commit_ids


def note_issued(secrets: Iterable[str]) -> None:
    """From now on, mask these tokens, which a service issued during the run."""
    batches = _known.issued
    if new := frozenset(secrets).difference(*(batch for batch, _ in batches)):
        # Each trial may bring its own, so only the last batch is indexed again.
        if batches and len(batches[-1][0]) < _BATCH:
            new |= batches[-1][0]
            batches[-1] = new, _new_finder(new, shapes=False)
        else:
            batches.append((new, _new_finder(new, shapes=False)))


def exempt_commit_ids(is_commit: Callable[[str], object]) -> None:
    """Stop masking the values of 40 or 64 hex digits that are ids of the repository's commits."""
    hashes = filter(secret_detection.WHOLE_HASH.fullmatch, _known.secrets)
    _known.commit_ids.update(filter(is_commit, hashes))
    _known.secrets -= _known.commit_ids


def exempt_public_words(is_public: Callable[[str], object]) -> None:
    """Stop masking the plain words, such as `postgres`, that the repository holds anyway.

    `is_public` is given an extended regular expression for the whole word.
    """
    words = filter(_PLAIN_WORDS.fullmatch, _known.secrets | _known.short_passwords)
    public = {word for word in words if is_public(f"(^|[^a-zA-Z0-9]){word}($|[^a-zA-Z0-9])")}
    _known.secrets -= public
    _known.short_passwords -= public


def without_passwords(said: T) -> T:
    """Return a text, record or plain data with each short password masked as a whole word.

    Use it only on what an agent said: `pass` or `12` would garble verdicts, ids and sentences.
    """
    if not _known.short_passwords:
        return said
    words = _whole_words(_known.short_passwords)
    result: T = map_strings(said, lambda text, _key: words.sub(MASK, text))
    return result


class Redactor:
    """Masks the known secrets, in any common spelling, and whatever is shaped like a secret.

    Mask a text before shortening it: what is left of a secret may no longer be recognised.
    """

    def __init__(self, also: Iterable[str] = ()) -> None:
        given = frozenset(also)
        self._also = frozenset(filter(secret_detection.is_maskable, given))
        # Too short to be masked wherever they stand, but with a digit no ordinary word.
        self._short = frozenset(filter(_SHORT_CODE.fullmatch, given - self._also))

    @classmethod
    def of(cls, record: object) -> "Redactor":
        """Return a redactor that also masks the values of the record's secret fields."""
        # An answer may repeat the `password` argument of one of its tool calls.
        fields = fields_in(record)
        return cls(text for name, text in fields if secret_detection.is_secret_field(name, text))

    def text(self, text: str) -> str:
        """Return the text with its secrets masked."""
        if self._short:
            text = _whole_words(self._short).sub(MASK, text)
        if len(text) < _SHORTEST_TEXT:
            return text
        extents = _finder(_known.secrets, shapes=True)(text)
        for _, find in _known.issued:
            extents += find(text)
        if self._also:
            extents += _finder(self._also, shapes=False)(text)
        return masked(text, extents) if extents else text

    def record(self, record: T) -> T:
        """Return a record or plain data with every string masked; the same object if none was."""
        once = cache(Redactor.of(record)._field)  # a report's rows repeat most of their words
        result: T = map_strings(record, once)
        return result

    def data(self, value: T) -> T:
        """Return something that an agent said with every string masked, short passwords too."""
        result: T = map_strings(value, self._field)
        return without_passwords(result)

    def _field(self, text: str, name: str) -> str:
        return MASK if name and secret_detection.is_secret_field(name, text) else self.text(text)


def shaped_like_secrets(text: str) -> list[Extent]:
    """Return where the text has something that is a secret by its form alone."""
    return _finder(frozenset(), shapes=True)(text)


def masked(text: str, extents: Iterable[Extent]) -> str:
    """Return the text with MASK in place of each extent. Those that touch become one."""
    kept, done = [], -1
    for start, end in sorted(extents):
        if start > done:
            kept += [text[max(done, 0) : start], MASK]
        done = max(done, end)
    return "".join(kept) + text[max(done, 0) :]


def _new_finder(secrets: frozenset[str], shapes: bool) -> _Finder:
    """Return a function that finds these secrets in a text and, with `shapes`, any others."""
    # One pass finds every prefix, however many there are. Only there do the matchers run.
    matchers = [*(MATCHERS.items() if shapes else ()), *_matchers_for(secrets)]
    search = BytesAhoCorasick(_folded(prefix) for prefix, _ in matchers).find_matches_as_indexes

    def find(text: str) -> list[Extent]:
        extents: list[Extent] = []
        for which, start, end in search(_folded(text), overlapping=True):
            covered = extents and extents[-1][0] <= start and end <= extents[-1][1]
            if not covered and (extent := matchers[which][1](text, start)):
                extents.append(extent)
        return extents

    return find


_finder = lru_cache(maxsize=8)(_new_finder)


@lru_cache(maxsize=1)
def _whole_words(words: frozenset[str]) -> re.Pattern[str]:
    longest_first = sorted(words, key=len, reverse=True)
    return re.compile(_WHOLE.format("|".join(map(re.escape, longest_first))))


def _folded(text: str) -> bytes:
    """Return the text in lower case with one byte a character, so that offsets stay the same."""
    return text.encode("ascii", "replace").lower()


def _matchers_for(secrets: Iterable[str]) -> Iterator[tuple[str, Matcher]]:
    """Yield each string that reveals one of the secrets, with the matcher to run there."""
    for secret in secrets:
        yield from ((each, _exactly(each)) for each in secret_detection.spellings(secret))
        yield from ((each, _word_with(each)) for each in set(secret_detection.pieces(secret)))


def _exactly(spelling: str) -> Matcher:
    def matcher(text: str, at: int) -> Extent | None:
        end = at + len(spelling)
        return (at, end) if text[at:end].lower() == spelling.lower() else None

    return matcher


def _word_with(piece: str) -> Matcher:
    """Return a matcher for the word around a piece of a secret."""

    def matcher(text: str, at: int) -> Extent | None:
        before = _WORD.match(text[max(0, at - len(piece)) : at][::-1])
        after = _WORD.match(text, at + len(piece))
        assert before and after
        return at - len(before[0].rstrip("=")), after.end()

    return matcher
