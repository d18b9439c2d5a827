"""The patterns of `watch`, `ignore` and `scopes`."""

from collections.abc import Callable, Iterable


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A test for paths against patterns written as in `.gitignore`."""
    if not (lines := list(patterns)):
        return lambda _: False
    import pathspec

    return pathspec.GitIgnoreSpec.from_lines(lines).match_file
