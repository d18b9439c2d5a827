"""Which traces the user asked for."""

from dataclasses import dataclass
from datetime import datetime

from goldgate.imports.shapes import LEVELS, LoggedTrace


@dataclass(frozen=True)
class Filters:
    since: datetime | None = None
    until: datetime | None = None
    level: str | None = None  # this one or worse
    tags: tuple[str, ...] = ()  # any of them
    ids: tuple[str, ...] = ()

    @property
    def levels(self) -> tuple[str, ...]:
        return LEVELS[LEVELS.index(self.level) :] if self.level else LEVELS

    def reason_to_skip(self, trace: LoggedTrace) -> str | None:
        if self.since or self.until:
            if trace.time is None:
                return "with no readable time (see --map time=PATH)"
            early = self.since and trace.time < self.since
            if early or (self.until and trace.time >= self.until):
                return "outside the time window"
        wanted = (
            trace.level in self.levels
            and (not self.tags or not trace.tags.isdisjoint(self.tags))
            and (not self.ids or trace.id in self.ids)
        )
        return None if wanted else "not matching the filters"
