"""`check --watch`: check again on each save, but never for what the check itself wrote.

The file system does not say who wrote a file. Between checks no agent runs, so any change is the
user's. During a check, a change to code, prompts, cases or settings is taken for the user's, and
one to another committed file gets a note. Any other file is taken for output, such as a log.
"""

import os
from collections import Counter
from collections.abc import Callable, Collection, Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Self

import click
import watchfiles

from goldgate.changes.detectors.paths import is_program, is_prose, says_prompt
from goldgate.cli import options
from goldgate.cli.output import show_error
from goldgate.config.variables import is_env_file
from goldgate.git.repository import Repository
from goldgate.git.tree import Entry
from goldgate.records.errors import GoldgateError, UsageError
from goldgate.records.trials import now
from goldgate.report.plain import plain
from goldgate.store.database import Store
from goldgate.suite.revision import load

_MOST_IN_A_ROW = 3  # checks started by one file changing during a check; then it is ignored
_QUIET_MS = 100  # a save may be several writes, and to several files
_MOST_NAMED = 3
_FILTER = watchfiles.DefaultFilter()  # leaves out `.git`, caches and editors' swap files


@dataclass(frozen=True)
class _Snapshot:
    """The work tree's files, less what git ignores."""

    root: Path
    files: dict[str, Entry]
    uncommitted: set[str]

    @classmethod
    def take(cls) -> Self:
        with _repository() as repo:
            tree = repo.work_tree()
            return cls(repo.root, tree.files, tree.uncommitted)

    def changed_since(self, old: Self) -> set[str]:
        return {path for path, _ in self.files.items() ^ old.files.items() if _is_watched(path)}


def watch(check: Callable[[], NoReturn], config: str) -> NoReturn:
    """Run `check` now and after each save. Ctrl-C between checks exits with the last status."""
    in_a_row, news = Counter[str](), "Checking."
    while True:
        before, began = _Snapshot.take(), now()
        _say(news)
        try:
            status = _status_of(check)
        finally:
            after = _Snapshot.take()
            changed = after.changed_since(before)
            sources = _sources(changed, config)
            edited = sources | (changed & (before.files.keys() - before.uncommitted))
            if edited:  # the stored answers may come from a mix of two versions
                with Store(after.root) as store:
                    store.stop_reusing_checks(since=began)

        # An agent that writes code may give each file a new name, so a new one starts no check.
        saved = sources & before.files.keys()
        in_a_row.update(saved)
        saved = {path for path in saved if in_a_row[path] <= _MOST_IN_A_ROW}
        if not saved:
            if edited:
                _say(f"{_names(edited)} changed during the check. If you did that, save again.")
            try:
                saved = _next_save(after, ignored=changed - edited)
            except KeyboardInterrupt:
                raise click.exceptions.Exit(status) from None
            for path in saved:
                del in_a_row[path]
        news = f"\n{_names(saved)} changed. Checking again."


def _status_of(check: Callable[[], NoReturn]) -> int:
    """Run one check, print any error, and return its exit status."""
    try:
        check()
    except click.exceptions.Exit as end:
        return end.exit_code
    except GoldgateError as error:
        show_error(error.message)
        return error.exit_status


def _sources(paths: set[str], config: str) -> set[str]:
    """Return the paths that are code, prompts, cases or settings, which an agent seldom writes."""
    if not paths:
        return set()
    with _repository() as repo:
        named = {config := options.in_repository(repo, config)}
        with suppress(UsageError):  # the next check says what is wrong
            settings = load(repo.work_tree(), options.environment(), config).settings
            named |= settings.own_files
            for suite in settings.suites.values():
                named.update(suite.agent.named_files.values())
    return {p for p in paths if p in named or is_program(p) or (is_prose(p) and says_prompt(p))}


def _next_save(last: _Snapshot, ignored: set[str]) -> set[str]:
    """Wait for a save, and return its files. One that changes nothing counts, as a way to retry."""
    with closing(_batches(last.root)) as batches:
        touched = next(batches)  # what was saved before this shows only in the snapshot
        _say("Watching for changes. Ctrl-C ends.")
        while True:
            current = _Snapshot.take()
            saved = {path for path in touched if path in current.files or is_env_file(path)}
            if saved := (saved | current.changed_since(last)) - ignored:
                return saved
            touched = next(filter(None, batches))


def _batches(root: Path) -> Generator[set[str], None, None]:
    """Yield the paths of each burst of writes, and an empty set whenever all is quiet."""
    try:
        for changes in watchfiles.watch(
            root,
            watch_filter=None,
            step=_QUIET_MS,
            rust_timeout=_QUIET_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            yield set(filter(_is_watched, (os.path.relpath(path, root) for _, path in changes)))
    except (OSError, RuntimeError) as error:
        raise GoldgateError(
            f"cannot watch the files ({error}); try again with WATCHFILES_FORCE_POLLING=true"
        ) from None


def _is_watched(path: str) -> bool:
    return _FILTER(watchfiles.Change.modified, path)


def _repository() -> Repository:
    return Repository(Path.cwd(), environment=options.environment())


def _names(paths: Collection[str]) -> str:
    more = len(paths) - _MOST_NAMED
    return plain(", ".join(sorted(paths)[:_MOST_NAMED])) + (f" and {more:,} more" * (more > 0))


def _say(line: str) -> None:
    click.secho(line, fg="cyan", err=True)
