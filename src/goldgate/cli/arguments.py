"""Reading words from the command line in any locale."""


def text(argument: str) -> str:
    """A click type for ids, tags and patterns, which are compared with UTF-8 files.

    In the C locale, Python hands over each byte beyond ASCII as a surrogate. Paths need those.
    """
    return argument.encode(errors="surrogateescape").decode(errors="replace")
