"""The files and services that an agent was seen to use. This is part of the stored format."""

from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from goldgate.records.digest import digest


class Footprint(Struct, frozen=True, omit_defaults=True):
    """What a run depended on. Paths are relative to the repository's root, which is ""."""

    opened: tuple[str, ...] = ()  # tracked files
    listed: tuple[str, ...] = ()  # folders
    imported_from: tuple[str, ...] = ()  # folders that Python listed in search of modules
    written: tuple[str, ...] = ()  # digests of the paths written and never read, such as a log's
    installed: tuple[str, ...] = ()  # folders whose code ran from an installed copy
    # Files that were read and that neither git nor the run made, with a digest of each.
    # Their names are masked, by `agents/observing/private_names.py`.
    untracked: dict[str, str] = field(default_factory=dict)
    # The keys of the stimuli that were answered. For any other, the agent may use other files.
    stimuli: tuple[str, ...] = ()
    # A digest of the exact bytes of the agent's files. If it is unchanged, none needs parsing.
    exact: str = ""
    code: tuple[str, ...] = ()  # the opened files that were only ever loaded as code
    # Local services that goldgate did not start, and files that an earlier step left elsewhere.
    services: tuple[str, ...] = ()
    made: tuple[str, ...] = ()  # digests of the paths that the run created and left behind
    has_gateway: bool = False  # the agent reaches its model through one of the `services`
    # The tracked files that the CI job's earlier steps read, and so may have built something from.
    read_earlier: tuple[str, ...] = ()

    def with_read_earlier(self, names: Iterable[str]) -> "Footprint":
        """Return the footprint with these stored names added to `read_earlier`."""
        return replace(self, read_earlier=tuple(sorted({*self.read_earlier, *names})))

    def has_made(self, path: str) -> bool:
        """Return whether the run created this file and left it behind."""
        return hashed_name(path) in self.made

    def only_wrote(self, path: str) -> bool:
        """Return whether the run wrote to this file and never read it."""
        return hashed_name(path) in self.written or path in self.written  # as format 2 has it


def merge_footprints(footprints: Iterable[Footprint | None]) -> Footprint | None:
    """Return the union of the footprints, or None if any is None, which means "every file"."""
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
        read_earlier=all_of("read_earlier"),
    )


def stored_name(path: str) -> str:
    """Return a path as a footprint holds it: with bytes that are not UTF-8 escaped, for JSON."""
    return path if path.isascii() else path.encode(errors="backslashreplace").decode()


def hashed_name(path: str) -> str:
    """Return a digest of a path."""
    # The agent may name a file after a customer, and footprints are published.
    return digest(stored_name(path))
