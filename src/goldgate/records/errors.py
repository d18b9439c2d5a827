"""The ways in which a command ends early. Each message says what to do next."""


class GoldgateError(Exception):
    """Something was not evaluated, so the result is inconclusive."""

    exit_status = 3


class UsageError(GoldgateError):
    """Bad usage, settings or cases."""

    exit_status = 2


class ServiceDown(GoldgateError):
    """An agent, a model, GitHub or a git remote cannot be used, and retrying will not help."""


class NoKey(ServiceDown):
    """A request that no recording holds must go to the model, and there is no key for it."""


class BudgetSpent(GoldgateError):
    """The run reached `max_cost_usd` or `max_agent_calls`."""
