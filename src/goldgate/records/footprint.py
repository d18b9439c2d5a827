"""What an agent was seen to depend on. This record is part of the stored format."""

from msgspec import Struct, field


class Footprint(Struct, frozen=True, omit_defaults=True):
    """Paths are from the repository's root."""

    opened: tuple[str, ...] = ()  # tracked files
    listed: tuple[str, ...] = ()  # folders
    untracked: dict[str, str] = field(default_factory=dict)  # a digest of each one's content

    def __or__(self, other: "Footprint") -> "Footprint":
        return Footprint(
            tuple(sorted({*self.opened, *other.opened})),
            tuple(sorted({*self.listed, *other.listed})),
            self.untracked | other.untracked,
        )
