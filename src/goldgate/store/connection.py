"""Opening results.db safely beside other processes, and saying what went wrong with it."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from goldgate.records.errors import GoldgateError, UsageError
from goldgate.store.schema import MIGRATIONS

FOLDER = ".goldgate"
_LOCK_SECONDS = 60.0


class Connection:
    """One SQLite connection, shared by threads under a lock. It migrates the file on opening.

    SQLite's errors are raised as GoldgateError. No statement stays open between calls.
    """

    def __init__(self, root: Path) -> None:
        self.path = root / FOLDER / "results.db"
        self._lock = threading.RLock()
        try:
            _create_files(self.path, root)
            self._db = sqlite3.connect(
                self.path, timeout=_LOCK_SECONDS, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise UsageError(f"cannot open {self.path} ({error}); it must be writable") from None
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def rows(self, sql: str, *values: object) -> list[Any]:
        """Run one statement and return its rows. It commits, unless it is inside `transaction`."""
        with self._lock:
            try:
                return self._db.execute(sql, values).fetchall()
            except sqlite3.DatabaseError as error:
                raise self._explain(error) from None

    @contextlib.contextmanager
    def transaction(self, kind: str = "IMMEDIATE") -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                with self._db:
                    self._db.execute(f"BEGIN {kind}")
                    yield self._db
            except sqlite3.DatabaseError as error:
                raise self._explain(error) from None

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Open a read transaction. JSON that fails to decode in it is reported as damage."""
        try:
            with self.transaction("DEFERRED") as db:
                yield db
        except (msgspec.DecodeError, TypeError) as error:  # TypeError: JSON of another kind
            raise self._damaged(error) from None

    def _migrate(self) -> None:
        if self._version() < len(MIGRATIONS):
            self._use_wal()
            with self.transaction() as db:
                # Asked again, since another process may have got there first.
                for migration in MIGRATIONS[self._version() :]:
                    for statement in migration.split(";\n"):
                        db.execute(statement)
                db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        # With WAL, a commit then outlives the process without waiting for the disk.
        self.rows("PRAGMA synchronous = NORMAL")

    def _version(self) -> int:
        version: int = self.rows("PRAGMA user_version")[0][0]
        if version > len(MIGRATIONS):
            raise newer_format(str(self.path), version, len(MIGRATIONS))
        return version

    def _use_wal(self) -> None:
        # This one statement reports a lock at once, where others wait for it.
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.DatabaseError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise self._explain(error) from None
                time.sleep(0.01)

    def _explain(self, error: sqlite3.DatabaseError) -> GoldgateError:
        is_corrupt = _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        if is_corrupt or str(error).startswith(("malformed JSON", "Could not decode")):
            return self._damaged(error)
        return GoldgateError(f"cannot use {self.path}: {error}")

    def _damaged(self, error: Exception) -> UsageError:
        return UsageError(
            f"{self.path} is damaged ({error}) and was left as it is. Move {FOLDER} aside "
            "to start afresh; published runs come back from the remote"
        )


def placeholders(values: Sequence[object]) -> str:
    """Return "?, ?, ?", with one mark for each value."""
    return ", ".join("?" * len(values))


def newer_format(name: str, version: int, known: int) -> UsageError:
    """Return the error for data that a later release wrote."""
    return UsageError(
        f"{name} has format version {version}, and this goldgate reads up to version {known}; "
        "upgrade goldgate"
    )


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _create_files(database: Path, root: Path) -> None:
    """Create the folder, its .gitignore and the database, owned by the repository's owner."""
    # In a container we are root. SQLite gives its own side files to the database's owner.
    folder, ignore, owner = database.parent, database.with_name(".gitignore"), root.stat()
    for path in (folder, ignore, database):
        if path.is_symlink():  # a commit could otherwise aim root's writes anywhere
            raise UsageError(f"{path} is a symbolic link; remove it")
        with contextlib.suppress(FileExistsError):
            path.mkdir() if path == folder else path.touch(exist_ok=False)
        if os.geteuid() == 0 and path.stat().st_uid != owner.st_uid:
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)
        if path == ignore and not ignore.stat().st_size:
            ignore.write_text("*\n")
