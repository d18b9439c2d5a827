"""What all the runners of one command have in common."""

from dataclasses import dataclass, field

from goldgate.agents.rate_limit import RateLimit
from goldgate.agents.simulated_user import UserModel
from goldgate.agents.traffic import Traffic
from goldgate.agents.workplace import Workplaces
from goldgate.llm.models import Models


@dataclass(frozen=True)
class Commons:
    workplaces: Workplaces
    models: Models
    user: UserModel
    concurrency: int | None  # from the command line, which overrides each agent's own
    traffic: Traffic = field(default_factory=Traffic)
    _rate_limits: dict[str, RateLimit] = field(default_factory=dict)

    def rate_limit(self, agent: str) -> RateLimit:
        """One for every revision of the agent with this digest."""
        return self._rate_limits.setdefault(agent, RateLimit(self.traffic))
