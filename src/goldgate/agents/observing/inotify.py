"""Linux's inotify, which tells of files being used by any process, written in any language."""

import contextlib
import ctypes
import enum
import os
import select
import struct
import sys
import threading
from itertools import takewhile
from typing import NamedTuple

_ACCESS, _MODIFY, _OPEN, _MOVED_FROM, _MOVED_TO, _CREATE = 0x1, 0x2, 0x20, 0x40, 0x80, 0x100
_OVERFLOW, _IS_FOLDER = 0x4000, 0x4000_0000
_READS, _WRITES = _ACCESS | _MOVED_FROM, _MODIFY | _MOVED_TO | _CREATE
_EVENT = struct.Struct("iIII")  # the watch, what happened, a cookie, the length of the name
_PAUSE = 0.005  # lets events gather, so that a busy agent does not keep this process busy


class Use(enum.IntFlag):
    OPENED = 1
    READ = 2
    WRITTEN = 4
    READ_FIRST = 8  # before anything was written, so what it held before mattered
    LISTED = 16
    MADE = 32  # created, or moved into place, before any other use


class Usage(NamedTuple):
    use: Use = Use(0)
    openings: int = 0

    def followed_by(self, later: "Usage") -> "Usage":
        first = Use.MADE | (Use.READ_FIRST if self.use & Use.WRITTEN else 0)
        use = self.use | later.use & ~first if self.use else later.use
        return Usage(use, self.openings + later.openings)


Usages = dict[tuple[str, str], Usage]  # by a folder's label and an entry's name, "" for itself


class Inotify:
    """Sums up what happens in some folders, from a thread. Raises OSError where it cannot."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("only Linux has inotify")
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._events = _checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._stop = os.eventfd(0, os.EFD_CLOEXEC)
        self._labels: dict[int, str] = {}
        self._uses: dict[tuple[int, bytes], int] = {}
        self._openings: dict[tuple[int, bytes], int] = {}  # how many each has had
        self._opens: dict[tuple[int, bytes], int] = {}  # the number of each one's last opening
        self._count = 0
        self._overflowed = False
        self._lock = threading.Lock()
        threading.Thread(target=self._keep_reading, daemon=True).start()

    def watch(self, folder: str, label: str) -> None:
        """What happens to the folder's own entries is reported under the label."""
        mask = _OPEN | _READS | _WRITES
        watch = self._libc.inotify_add_watch(self._events, os.fsencode(folder), mask)
        with self._lock:
            self._labels[_checked(watch)] = label

    def take(self) -> Usages:
        """What has happened since the last call."""
        self._read()
        with self._lock:
            if self._overflowed:
                raise OSError("files were used faster than the kernel could report")
            uses, openings = self._uses, self._openings
            self._uses, self._openings = {}, {}
        return {
            (self._labels[watch], os.fsdecode(name.rstrip(b"\0"))): Usage(
                Use(use), openings.get((watch, name), 0)
            )
            for (watch, name), use in uses.items()
        }

    def opened_since(self, count: int) -> tuple[list[tuple[str, str]], int]:
        """The label and name of each file opened after so many openings, and their count now."""
        self._read()
        with self._lock:
            later = takewhile(lambda key: self._opens[key] > count, reversed(self._opens))
            found = [(self._labels[at], os.fsdecode(name.rstrip(b"\0"))) for at, name in later]
            return found, self._count

    def close(self) -> None:
        """Does not wait, since the kernel takes its time over it."""
        os.eventfd_write(self._stop, 1)

    def _keep_reading(self) -> None:
        either, stop = select.poll(), select.poll()
        either.register(self._events, select.POLLIN)
        for poll in (either, stop):
            poll.register(self._stop, select.POLLIN)
        while either.poll() and not stop.poll(1000 * _PAUSE):
            self._read()
        os.close(self._events)
        os.close(self._stop)

    def _read(self) -> None:
        with self._lock, contextlib.suppress(BlockingIOError):
            while True:
                data = os.read(self._events, 1 << 20)
                self._sum_up(data)
                if len(data) < 1 << 19:  # that was all, and more may come for ever
                    break

    def _sum_up(self, data: bytes) -> None:
        # Plain numbers are far quicker.
        opened, read, written, read_first, listed, made = map(int, Use)
        uses, end = self._uses, 0
        while end < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, end)
            end += _EVENT.size + length
            key = (watch, data[end - length : end])
            use = uses.get(key, 0)
            if mask & _OVERFLOW:
                self._overflowed = True
            elif mask & (_CREATE | _MOVED_TO) and not use:
                uses[key] = made | written
            elif mask & _IS_FOLDER:
                if mask & _ACCESS and not length:
                    uses[key] = listed
            elif mask & _OPEN:
                uses[key] = use | opened
                self._openings[key] = self._openings.get(key, 0) + 1
                self._count += 1
                self._opens.pop(key, None)  # so that it moves to the end
                self._opens[key] = self._count
            elif mask & _READS:
                uses[key] = use | read | (0 if use & written else read_first)
            elif mask & _WRITES:
                uses[key] = use | written


def _checked(result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"inotify: {os.strerror(number)}")
    return result
