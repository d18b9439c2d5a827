"""The ways in which a command ends early. Each message says what to do next."""

from goldgate.records.quoting import WITHHELD, Quoting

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
