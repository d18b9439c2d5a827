"""The errors that end a command early. Each message says what to do next."""

from typing import NamedTuple, Self

from goldgate.records.secrets import without_passwords

WITHHELD = "details withheld"
_STOPPED = f"the agent, a model or another service could not be used ({WITHHELD})"


class Quoting(str):
    """A sentence of goldgate's that may quote an agent or a model.

    `unquoted` is the sentence with `instead` in place of the quote. That version is published
    under `publish_answers = false`.

    >>> said = Quoting("`setup` failed", " (no such table)", "; mend it")
    >>> said, said.unquoted
    ('`setup` failed (no such table); mend it', '`setup` failed; mend it')

    String operations on it return a plain `str`, which has no `unquoted`.
    """

    unquoted: str

    def __new__(cls, before: str, quote: str = "", after: str = "", *, instead: str = "") -> Self:
        sentence = super().__new__(cls, before + without_passwords(quote) + after)
        sentence.unquoted = before + instead + after
        return sentence

    def after(self, start: str) -> "Quoting":
        """Return the sentence with `start`, which quotes nobody, put before it."""
        longer = Quoting(start + self)
        longer.unquoted = start + self.unquoted
        return longer


class Diagnostic(NamedTuple):
    """One thing that is wrong, with the line of the user's file that it is on, if there is one."""

    text: str
    path: str = ""
    line: int | None = None

    def __str__(self) -> str:
        return self.text if self.line is None else f"{self.path}:{self.line}: {self.text}"


class GoldgateError(Exception):
    """Something was not evaluated, so the result is inconclusive."""

    exit_status = 3
    may_quote = False  # whether a message of this class may hold an agent's or a model's words

    @property
    def message(self) -> Quoting:
        """The message. If it may quote and is no `Quoting`, all of it is treated as a quote."""
        if self.args and isinstance(given := self.args[0], Quoting):
            return given
        return Quoting("", str(self), instead=_STOPPED) if self.may_quote else Quoting(str(self))

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """The message as a list. Only a `UsageError` has several, or any with a line."""
        return [Diagnostic(self.message)]


class UsageError(GoldgateError):
    """Bad usage, settings or cases. The message has a line for each thing that is wrong."""

    exit_status = 2

    def __init__(self, *wrong: Diagnostic | str) -> None:
        self._diagnostics = [Diagnostic(each) if isinstance(each, str) else each for each in wrong]
        lines = [str(each) if isinstance(each, Diagnostic) else each for each in wrong]
        # A single line is passed on as it is, since it may be a `Quoting`.
        super().__init__(lines[0] if len(lines) == 1 else "\n".join(lines))

    @classmethod
    def at(cls, path: str, line: int | None, text: str) -> Self:
        """Return an error with the message `path:line: text`. An unknown line is taken as 1."""
        return cls(Diagnostic(text, path, line or 1))

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return self._diagnostics


class ServiceDown(GoldgateError):
    """An agent, a model, GitHub or a git remote cannot be used, and retrying will not help."""

    may_quote = True


class NoKey(ServiceDown):
    """A request that no recording holds must go to the model, and there is no key for it."""

    may_quote = False


class BudgetSpent(GoldgateError):
    """The run reached `max_cost_usd` or `max_agent_calls`."""
