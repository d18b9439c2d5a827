"""Personal data that the repository does not hold already, and so must not be published."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from goldgate.records.secrets import masked
from goldgate.records.strings import map_strings

if TYPE_CHECKING:
    from goldgate.git.repository import Repository

T = TypeVar("T")

# For git: whatever could be an address or a long number. Bytes beyond ASCII count as letters.
_CANDIDATE = r"""[^] "',:;<>()=`*|/[]+@[^] "',:;<>()=`*|/[]+|[0-9]([ ()./-]{0,2}[0-9]){6,}"""
_ESCAPE = re.compile(r"\\+[nrt]?")
_MAY_HOLD_ANY = re.compile(r"[@%\d](?:(?<=@)|(?<=%)40|(?:\D{0,2}\d){6})")


class Strangers:
    """`search` gives the repository's matches of a pattern. It is asked once, and only at need."""

    def __init__(self, search: Callable[[str], Iterable[str]] = lambda pattern: ()) -> None:
        self._search = search

    @classmethod
    def to(cls, repo: "Repository", commits: Iterable[str]) -> "Strangers":
        """Those who stand neither in the checkout nor in any of these commits."""

        def search(pattern: str) -> list[str]:
            trees = [repo.tree(sha) for sha in set(map(repo.commit, {"HEAD", *commits})) if sha]
            names = [name for tree in trees for path in tree.files for name in path.split("/")]
            # A file's name, such as logo@2x.png, can look like an address.
            return [each for tree in trees for each in tree.matches(pattern)] + names

        return cls(search)

    def hidden(self, value: T) -> T:
        """A text, a record or plain data; the same object if it holds nothing personal."""
        result: T = map_strings(value, self._hide)
        return result

    def _hide(self, text: str, key: str) -> str:
        if not _MAY_HOLD_ANY.search(text):
            return text
        from goldgate.records.personal import personal_data

        found = ((start, end) for start, end, _ in personal_data(text, key))
        spans = [span for span in found if _identity(text[slice(*span)]) not in self._known]
        return masked(text, spans) if spans else text

    @cached_property
    def _known(self) -> set[str]:
        found = set(self._search(_CANDIDATE))
        return {_identity(word) for each in found for word in _ESCAPE.split(each)}


def _identity(text: str) -> str:
    """The same with or without a country code, spaces or capitals."""
    text = text.replace("%40", "@")
    return text.lower().strip(".!?_-{}\t\r") if "@" in text else re.sub(r"\D", "", text)[-9:]
