"""What an agent was seen to depend on. This record is part of the stored format."""

from collections.abc import Iterable

from msgspec import Struct, field

from goldgate.records.digest import digest


class Footprint(Struct, frozen=True, omit_defaults=True):
    """Paths are from the repository's root, which is itself the folder ""."""

    opened: tuple[str, ...] = ()  # tracked files
    listed: tuple[str, ...] = ()  # folders
    imported_from: tuple[str, ...] = ()  # folders that Python listed in search of modules
    written: tuple[str, ...] = ()  # digests of the paths never read, such as a log's
    installed: tuple[str, ...] = ()  # folders whose code ran unseen: from a copy
    # Files that were read and that neither git nor the run made, with a digest of each.
    untracked: dict[str, str] = field(default_factory=dict)
    # The keys of the stimuli that were answered. Of any other, the footprint says nothing.
    stimuli: tuple[str, ...] = ()
    # A digest of the exact bytes of all that counts. While it holds, no file needs parsing.
    exact: str = ""
    code: tuple[str, ...] = ()  # the opened files that were only ever loaded as code
    # The local ones that goldgate did not start, and files that an earlier step left elsewhere.
    services: tuple[str, ...] = ()
    made: tuple[str, ...] = ()  # digests of the paths that the run created and left behind
    has_gateway: bool = False  # one of the `services` is its model

    def has_made(self, path: str) -> bool:
        return hashed_name(path) in self.made

    def only_wrote(self, path: str) -> bool:
        return hashed_name(path) in self.written or path in self.written  # as format 2 has it


def merge_footprints(footprints: Iterable[Footprint | None]) -> Footprint | None:
    """All that any of them holds. None stands for every file, and so absorbs the rest."""
    given = list(footprints)
    known = [each for each in given if each is not None]
    if len(known) < len(given):
        return None

    def all_of(name: str) -> tuple[str, ...]:
        return tuple(sorted({item for each in known for item in getattr(each, name)}))

    texts = {path for each in known for path in set(each.opened).difference(each.code)}
    return Footprint(
        all_of("opened"),
        all_of("listed"),
        all_of("imported_from"),
        all_of("written"),
        all_of("installed"),
        {path: key for each in known for path, key in each.untracked.items()},
        all_of("stimuli"),
        code=tuple(path for path in all_of("code") if path not in texts),
        services=all_of("services"),
        made=all_of("made"),
        has_gateway=any(each.has_gateway for each in known),
    )


def stored_name(path: str) -> str:
    """A path as a footprint holds it. One that is not UTF-8 could not be written as JSON."""
    return path if path.isascii() else path.encode(errors="backslashreplace").decode()


def hashed_name(path: str) -> str:
    """A digest of a path. The agent may name a file after a customer, and this is published."""
    return digest(stored_name(path))
