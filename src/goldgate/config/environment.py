"""The process's environment, which is read once, at the edge, and then passed in."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from goldgate.records.secrets import note_secrets


class Environment(Mapping[str, str]):
    """A read-only mapping of variables, whose `repr` never shows a value."""

    def __init__(self, values: Mapping[str, str] | None = None) -> None:
        self._values = dict(values or {})

    @classmethod
    def read(cls) -> "Environment":
        """Return the process's environment. The secrets in it are masked from now on."""
        note_secrets(os.environ.items())
        return cls(os.environ)

    @contextmanager
    def for_libraries(self) -> Iterator[None]:
        """Make these variables the process's own until the block ends."""
        # GitPython always hands the process's environment on to git.
        before = dict(os.environ)
        _install(self)
        try:
            yield
        finally:
            _install(before)

    def without(self, is_left_out: Callable[[str], bool]) -> "Environment":
        """Return a copy without the variables whose names `is_left_out` accepts."""
        return Environment({name: value for name, value in self.items() if not is_left_out(name)})

    def __or__(self, more: Mapping[str, str]) -> "Environment":
        return Environment({**self._values, **more})

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def is_ci(environment: Mapping[str, str]) -> bool:
    """Return whether these are the variables of a CI job, on GitHub or elsewhere."""
    return "CI" in environment or "GITHUB_ACTIONS" in environment


def _install(values: Mapping[str, str]) -> None:
    for name in os.environ.keys() - values.keys():  # not all, since other threads may be reading
        del os.environ[name]
    os.environ.update(values)
