"""What an agent was seen to depend on. This record is part of the stored format."""

from collections.abc import Iterable

from msgspec import Struct, field


class Footprint(Struct, frozen=True, omit_defaults=True):
    """Paths are from the repository's root, which is itself the folder ""."""

    opened: tuple[str, ...] = ()  # tracked files
    listed: tuple[str, ...] = ()  # folders
    installed: tuple[str, ...] = ()  # folders whose code ran from a copy, where nothing is seen
    # Files that were read and that neither git nor the run made, with a digest of each.
    untracked: dict[str, str] = field(default_factory=dict)
    # The keys of the stimuli that were answered. Of any other, the footprint says nothing.
    stimuli: tuple[str, ...] = ()
    # A digest of the exact bytes of all that counts. While it holds, no file needs parsing.
    exact: str = ""


def united(footprints: Iterable[Footprint | None]) -> Footprint | None:
    """All that any of them holds. None stands for every file, and so absorbs the rest."""
    given = list(footprints)
    known = [each for each in given if each is not None]
    if len(known) < len(given):
        return None
    return Footprint(
        opened=tuple(sorted({path for each in known for path in each.opened})),
        listed=tuple(sorted({path for each in known for path in each.listed})),
        installed=tuple(sorted({path for each in known for path in each.installed})),
        untracked={path: key for each in known for path, key in each.untracked.items()},
        stimuli=tuple(sorted({key for each in known for key in each.stimuli})),
    )


def stored_name(path: str) -> str:
    """A path as a footprint holds it. One that is not UTF-8 could not be written as JSON."""
    return path if path.isascii() else path.encode(errors="backslashreplace").decode()
