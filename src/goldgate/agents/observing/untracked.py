"""Files that an agent reads and git does not know, such as a build or `.env`."""

import hashlib
from pathlib import Path

from goldgate.config.variables import comparable, is_env_file
from goldgate.records.digest import digest

_LARGEST_HASHED = 64 * 2**20


def content_key(file: Path) -> str | None:
    """Return a key that changes when the file does, or None if it is empty or cannot be read."""
    try:
        if not file.is_file():
            return None
        if is_env_file(file.name):
            return _env_file_key(file)
        if not (status := file.stat()).st_size:
            return None
        if status.st_size > _LARGEST_HASHED:
            return digest(status.st_size, status.st_mtime_ns)
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()[:16]
    except OSError:
        return None


def _env_file_key(file: Path) -> str:
    """Return a key for a `.env` file. It is published, so no secret value goes into it."""
    from dotenv import dotenv_values

    with file.open(encoding="utf-8-sig", errors="replace") as text:
        values = dotenv_values(stream=text, interpolate=False)
    return digest({name: value and comparable(value, name) for name, value in values.items()})
