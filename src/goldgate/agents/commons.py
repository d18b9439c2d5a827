"""What all the runners of one command have in common."""

from collections import defaultdict
from dataclasses import dataclass, field

from goldgate.agents.load import Load, Traffic
from goldgate.agents.simulated_user import UserModel
from goldgate.agents.workplace import Workplaces
from goldgate.llm.models import Models
from goldgate.store.recording_table import RecordingTable


@dataclass(frozen=True)
class Commons:
    workplaces: Workplaces
    models: Models
    user: UserModel
    concurrency: int | None  # from the command line, which overrides each agent's own
    recordings: RecordingTable | None = None  # where replies wait; with none, they stay in memory
    seals_with_key: bool = False  # every reply, and not only one that may hold the account's data
    traffic: Traffic = field(default_factory=Traffic)  # one, as base and head may share a database
    # Of each revision, by the agent's digest.
    loads: defaultdict[str, list[Load]] = field(default_factory=lambda: defaultdict(list))
