"""The ways in which a command ends early. Each message says what to do next."""

from typing import Self

from goldgate.records.secrets import without_passwords

# Sentences that mix goldgate's words with an agent's or a model's, and keep the two apart.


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


_STOPPED = f"the agent, a model or another service could not be used ({WITHHELD})"


class GoldgateError(Exception):
    """Something was not evaluated, so the result is inconclusive."""

    exit_status = 3
    may_quote = False  # an agent or a model

    @property
    def message(self) -> Quoting:
        """Where it may quote and does not say which part, the whole of it is taken for a quote."""
        if self.args and isinstance(given := self.args[0], Quoting):
            return given
        return Quoting("", str(self), instead=_STOPPED) if self.may_quote else Quoting(str(self))


class UsageError(GoldgateError):
    """Bad usage, settings or cases."""

    exit_status = 2


class ServiceDown(GoldgateError):
    """An agent, a model, GitHub or a git remote cannot be used, and retrying will not help."""

    may_quote = True


class NoKey(ServiceDown):
    """A request that no recording holds must go to the model, and there is no key for it."""

    may_quote = False


class BudgetSpent(GoldgateError):
    """The run reached `max_cost_usd` or `max_agent_calls`."""
