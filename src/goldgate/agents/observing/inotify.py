"""How each file in some folders was used, by any process in any language. It needs Linux."""

import enum
import os
import select
import sys
import threading
from collections import Counter
from itertools import takewhile
from typing import NamedTuple

from inotify_simple import Event, INotify, flags

# Plain numbers, since enums are far slower and a busy agent causes many events.
_OPEN, _ACCESS, _IS_FOLDER = int(flags.OPEN), int(flags.ACCESS), int(flags.ISDIR)
_OVERFLOW = int(flags.Q_OVERFLOW)
_CREATES = flags.CREATE | flags.MOVED_TO
_READS = flags.ACCESS | flags.MOVED_FROM
_WRITES = flags.MODIFY | _CREATES
_PAUSE_MILLISECONDS = 5  # lets events gather, so that a busy agent does not keep goldgate busy


class Use(enum.IntFlag):
    OPENED = 1
    READ = 2
    WRITTEN = 4
    READ_FIRST = 8  # before anything was written, so its earlier content mattered
    LISTED = 16
    MADE = 32  # created, or moved into place, before any other use


class Usage(NamedTuple):
    """How one file or folder was used in some period."""

    use: Use = Use(0)
    openings: int = 0

    def followed_by(self, later: "Usage") -> "Usage":
        """Return the usage over this period and a later one."""
        no_longer_first = Use.MADE | (Use.READ_FIRST if self.use & Use.WRITTEN else 0)
        use = self.use | (later.use & ~no_longer_first) if self.use else later.use
        return Usage(use, self.openings + later.openings)


Entry = tuple[str, str]  # a watched folder's label, and a name in it or "" for the folder itself
Usages = dict[Entry, Usage]


class FolderWatcher:
    """Sums up inotify's events from a thread. Raises OSError where it cannot watch."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("only Linux has inotify")
        self._inotify = INotify(nonblocking=True)
        self._stop = os.eventfd(0, os.EFD_CLOEXEC)
        self._labels: dict[int, str] = {}  # by inotify's number for the watch
        # These go by that number and a name. The first two are since the last `take`.
        self._uses: dict[tuple[int, str], int] = {}
        self._openings = Counter[tuple[int, str]]()
        self._last_opening: dict[tuple[int, str], int] = {}  # its serial number; the newest last
        self._opening_count = 0
        self._overflowed = False
        self._lock = threading.Lock()
        threading.Thread(target=self._keep_reading, daemon=True).start()

    def watch(self, folder: str, label: str) -> None:
        """Report the use of the folder's entries, but not its subfolders', under a label."""
        watch = self._inotify.add_watch(folder, _OPEN | _READS | _WRITES)
        with self._lock:
            self._labels[watch] = label

    def take(self) -> Usages:
        """Return what was used since the last call. Raises OSError once any event was lost."""
        self._read()
        with self._lock:
            if self._overflowed:
                raise OSError("files were used faster than the kernel could report")
            uses, openings = self._uses, self._openings
            self._uses, self._openings = {}, Counter()
        return {
            (self._labels[watch], name): Usage(Use(use), openings[watch, name])
            for (watch, name), use in uses.items()
        }

    def opened_since(self, count: int) -> tuple[list[Entry], int]:
        """Return the files opened after the first `count` openings, and the count for next time."""
        self._read()
        with self._lock:
            newest_first = reversed(self._last_opening)
            later = takewhile(lambda key: self._last_opening[key] > count, newest_first)
            return [(self._labels[watch], name) for watch, name in later], self._opening_count

    def close(self) -> None:
        """Tell the thread to close inotify. The kernel is slow at that, so this does not wait."""
        os.eventfd_write(self._stop, 1)

    def _keep_reading(self) -> None:
        events_or_stop, stop = select.poll(), select.poll()
        events_or_stop.register(self._inotify, select.POLLIN)
        events_or_stop.register(self._stop, select.POLLIN)
        stop.register(self._stop, select.POLLIN)
        while events_or_stop.poll() and not stop.poll(_PAUSE_MILLISECONDS):
            self._read()
        self._inotify.close()
        os.close(self._stop)

    def _read(self) -> None:
        with self._lock:
            self._add(self._inotify.read(timeout=0))

    def _add(self, events: list[Event]) -> None:
        opened, read, written, read_first, listed, made = map(int, Use)
        uses = self._uses
        for watch, mask, _, name in events:
            key = watch, name
            use = uses.get(key, 0)
            if mask & _OVERFLOW:
                self._overflowed = True
            elif mask & _CREATES and not use:
                uses[key] = made | written
            elif mask & _IS_FOLDER:
                if mask & _ACCESS and not name:
                    uses[key] = listed
            elif mask & _OPEN:
                uses[key] = use | opened
                self._openings[key] += 1
                self._opening_count += 1
                self._last_opening.pop(key, None)  # so that it moves to the end
                self._last_opening[key] = self._opening_count
            elif mask & _READS:
                uses[key] = use | read | (0 if use & written else read_first)
            elif mask & _WRITES:
                uses[key] = use | written
