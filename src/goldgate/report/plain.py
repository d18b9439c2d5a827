"""Makes text from an agent or a user safe to print in a terminal or a job log."""

import re

from goldgate.records.secrets import Redactor

_BREAKS = re.compile(r"\r\n|[\t\n\r\u2028\u2029]")
# Control codes, marks that hide or reorder text, and what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\ufeff"
    r"\ud800-\udfff\ufffe\uffff]"
)
# A runner obeys `::` after leading space, and `##[` anywhere in a line.
_WORKFLOW_COMMAND = re.compile(r"^\s*:(?=:)|##(?=\[)")


def plain(text: str) -> str:
    """Return the text as one line without secrets, on which no terminal or runner will act."""
    return inert(Redactor().text(text))


def inert(text: str) -> str:
    """Do what `plain` does, to text that is already redacted.

    Anything that would be a workflow command is broken with a backslash.
    """
    return _WORKFLOW_COMMAND.sub(r"\g<0>\\", visible(_BREAKS.sub(" ", text)))


def visible(text: str) -> str:
    """Return the text with unprintable characters spelt out. Tabs and line breaks stay."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def clip(text: str, most: int) -> str:
    """Return the text cut to `most` characters. Redact first: half a secret is not recognised."""
    return text if len(text) <= most else text[: most - 1] + "…"
