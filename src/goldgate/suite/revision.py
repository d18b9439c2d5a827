"""Loading the settings and cases of one revision: strictly for the head, leniently for the base."""

import logging
from dataclasses import dataclass, field

from msgspec.structs import replace

from goldgate.changes.detectors.syntax import Role
from goldgate.config import fields, variables
from goldgate.config.environment import Environment
from goldgate.config.settings import SETTINGS_FILE, Settings, Suite
from goldgate.config.toml_lines import line_of
from goldgate.config.user_files import decode
from goldgate.git.tree import Tree
from goldgate.records.cases import Case, Expectation
from goldgate.records.errors import Diagnostic, UsageError
from goldgate.records.secrets import exempt_public_words, note_secrets
from goldgate.suite.cases_file import CaseReader, files_matching
from goldgate.suite.definitions import defining_files, definition
from goldgate.suite.settings_file import parse_settings

log = logging.getLogger(__name__)

_RESULTS = "tool_results"
_NOT_CODE = (".md", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv")


@dataclass
class Revision:
    """The files of a commit or of the working tree, with the settings and cases in them."""

    tree: Tree
    settings: Settings
    cases: dict[str, list[Case]]  # by suite, drafts included; no entry where the file is missing
    unreadable: list[str] = field(default_factory=list)  # base only: its files that do not load
    # The rest is by suite too.
    files: dict[str, list[str]] = field(default_factory=dict)  # what its `cases` setting finds
    read_from: dict[str, list[str]] = field(default_factory=dict)  # those, and each `$file`
    shared: dict[str, Expectation] = field(default_factory=dict)  # its `checks`, for every case

    def active(self, suite: str) -> list[Case]:
        """Return the suite's cases that run, which are all but its drafts."""
        return [case for case in self.cases.get(suite, []) if not case.draft]


def load(tree: Tree, environment: Environment, config: str = SETTINGS_FILE) -> Revision:
    """Return the revision in a tree, and register the secrets that its agents are given.

    Raises one UsageError that lists every bad line of every suite.
    """
    # A committed store could hold ready-made answers, which the gate would reuse.
    if any(path[:10].lower() in (".goldgate", ".goldgate/") for path in tree.files):
        raise UsageError(".goldgate is tracked by git; run `git rm -r --cached .goldgate`")
    data = tree.read(config)
    if data is None and config != SETTINGS_FILE:
        raise UsageError(f"{config}: no such settings file in the repository")
    settings = parse_settings(data, environment, config)
    revision = _without_cases(tree, settings)
    problems: list[Diagnostic] = []
    for name, suite in settings.suites.items():
        note_secrets(variables.passed_on(suite.agent.passed_on, environment))
        for server in suite.mcp.values():
            note_secrets(variables.passed_on(server.env | server.headers, environment))
        problems += [
            Diagnostic(
                f"{pattern}: no such cases file in the repository; "
                f"run `goldgate init`, or set `cases` in {config}"
            )
            for pattern in suite.cases
            if not _files_of(tree, settings, pattern)
        ]
        problems += [each for _, each in _read_suite(revision, name).problems]
        problems += [
            Diagnostic(
                "tool_results: this agent does not read them, so its real "
                "tools would run; give it a `tool_results` parameter, or remove them",
                case.path,
                case.line,
            )
            for case in _cases_with_unread_results(tree, settings, suite, revision.cases[name])
        ]
    exempt_public_words(tree.has_match)
    # A case that did not load may be the one that has the score.
    if problems := problems or _unknown_scores(revision):
        raise UsageError(*problems)
    _log_warnings(revision)
    return revision


def load_base(tree: Tree, head: Revision) -> Revision:
    """Return as much of the base as loads, and list the other files in its `unreadable`.

    This never raises, since a broken base must not stop the pull request that repairs it.
    """
    try:
        base = _without_cases(tree, _base_settings(tree, head.settings))
    except UsageError:
        base = _without_cases(tree, head.settings)
        base.unreadable.append(head.settings.path)
    for name in (name for name, paths in base.files.items() if paths):
        if _has_same_sources(head, base, name):
            base.cases[name], base.shared[name] = head.cases[name], head.shared[name]
        else:
            base.unreadable += dict(_read_suite(base, name).problems)
            base.cases[name] = _without_unread_results(base, head, name)
    return base


def blob_id(tree: Tree, path: str | None) -> str | None:
    """Return git's hash of the file at a path, through symbolic links. None if there is no file."""
    found = tree.resolve(path) if path else None
    return tree.files[found].blob if found else None


def _without_cases(tree: Tree, settings: Settings) -> Revision:
    """Return a revision that knows its cases files, and has not read them yet."""
    files = {
        name: [
            *dict.fromkeys(path for each in suite.cases for path in _files_of(tree, settings, each))
        ]
        for name, suite in settings.suites.items()
    }
    found = tuple(path for paths in files.values() for path in paths)
    return Revision(tree, replace(settings, cases_files=found), {}, files=files)


def _files_of(tree: Tree, settings: Settings, pattern: str) -> list[str]:
    """Return the files that one entry of a `cases` setting names: a file, a folder or a glob."""
    return [pattern] if tree.resolve(pattern) else files_matching(pattern, tree.files, settings)


def _read_suite(revision: Revision, name: str) -> CaseReader:
    """Put a suite's cases into the revision, and return the reader, which has the problems."""
    tree, config = revision.tree, revision.settings.path
    reader = CaseReader(tree.read)
    try:
        reader.share(revision.settings.suites[name].checks, config)
    except ValueError as error:
        problem = _about_setting(revision, f"suites.{name}.checks", str(error))
        reader.problems.append((config, problem))
    for path in revision.files[name]:
        reader.add(path)
    revision.cases[name], revision.shared[name] = reader.cases, reader.shared
    revision.read_from[name] = reader.paths
    return reader


def _log_warnings(revision: Revision) -> None:
    """Log each of the checks' warnings once, at the first case that it applies to."""
    first: dict[str, Case] = {}
    for case in (case for suite in revision.cases for case in revision.active(suite)):
        for check in case.expectation.all_checks:
            for text in check.warnings:
                first.setdefault(text, case)
    for text, case in first.items():
        log.warning("%s", str(Diagnostic(text, case.path, case.line)))


def _unknown_scores(revision: Revision) -> list[Diagnostic]:
    """Return a diagnostic for each score in `gate.max_drop` that no case has."""
    if not (named := revision.settings.gate.max_drop):
        return []
    cases = (case for own in revision.cases.values() for case in own)
    known = sorted({score.name for case in cases for score in case.expectation.scores})
    otherwise = f"known: {', '.join(known)}" if known else "remove it"
    return [
        _about_setting(
            revision,
            "gate.max_drop",
            f'no case has a score "{name}"; {fields.advice(name, known, otherwise)}',
        )
        for name in named
        if name not in known
    ]


def _about_setting(revision: Revision, setting: str, text: str) -> Diagnostic:
    """Return a diagnostic that names the setting, and is placed at its line."""
    config = revision.settings.path
    line = line_of(decode(revision.tree.read(config) or b"", config), setting) or 1
    return Diagnostic(f"{setting}: {text}", config, line)


def _without_unread_results(base: Revision, head: Revision, name: str) -> list[Case]:
    """Return the base's cases, less the unread `tool_results` that the head has removed."""
    # Removing results that nothing read is a repair, and must not count as an edit.
    bare = {case.id for case in head.cases.get(name, []) if not case.stimulus.tool_results}
    cases = [case for case in base.cases[name] if case.id in bare]
    ids = {
        case.id
        for case in _cases_with_unread_results(
            base.tree, base.settings, base.settings.suites[name], cases
        )
    }
    return [
        replace(case, stimulus=replace(case.stimulus, tool_results=None))
        if case.id in ids
        else case
        for case in base.cases[name]
    ]


def _base_settings(tree: Tree, head: Settings) -> Settings:
    """Return the base's settings. Where it has no file, they are the defaults or the head's."""
    if (data := tree.read(head.path)) is not None:
        return parse_settings(data, head.environment, head.path)
    # Without a file, the default rules are in force wherever the default cases file is.
    if head.path != SETTINGS_FILE or tree.read(Suite().cases[0]) is None:
        return head
    for name, suite in head.suites.items():
        if suite.cases == Suite().cases:
            return Settings({name: Suite(agent=suite.agent)}, environment=head.environment)
    return Settings(parse_settings(None, head.environment).suites, environment=head.environment)


def _has_same_sources(head: Revision, base: Revision, name: str) -> bool:
    """Return whether the base would read a suite from the same text as the head did."""
    old, new = base.settings.suites[name], head.settings.suites.get(name)
    if not new or base.files[name] != head.files[name] or repr(old.checks) != repr(new.checks):
        return False
    return all(
        blob_id(base.tree, path) == blob_id(head.tree, path) for path in head.read_from[name]
    )


def _cases_with_unread_results(
    tree: Tree, settings: Settings, suite: Suite, cases: list[Case]
) -> list[Case]:
    """Return the cases whose `tool_results` no agent, hook, judge or custom check reads.

    For such a case the agent's real tools would run, which its author meant to prevent.
    """
    canned = [case for case in cases if case.stimulus.tool_results and not case.draft]
    if not canned or _agent_may_read(tree, suite):
        return []

    def is_read_by(*targets: str | None) -> bool:
        paths = (p for t in targets if t for p in defining_files(tree, t.partition(":")[0]))
        return any(_RESULTS.encode() in (tree.read(path) or b"") for path in paths)

    if is_read_by(suite.agent.before, suite.agent.after):
        return []
    prompt = settings.judge.prompt and tree.read(settings.judge.prompt)
    is_judged_on = _RESULTS.encode() in (prompt or b"")
    return [
        case
        for case in canned
        if not (is_judged_on and case.expectation.criteria)
        and not is_read_by(*case.expectation.custom)
    ]


def _agent_may_read(tree: Tree, suite: Suite) -> bool:
    """Return False only if the agent is sure to ignore a case's `tool_results`."""
    agent = suite.agent
    if (reads := agent.reads_tool_results(has_mcp=bool(suite.mcp))) is not None:
        return reads
    if agent.function and agent.language == "python":
        found = definition(tree, agent.function)
        if found and found[1].role is Role.FUNCTION:
            # Its body may well have a variable of that name, so only its parameters count.
            heading = (part for part in found[1].children if part.role is not Role.BODY)
            return any(_RESULTS in node.token for part in heading for node in part.walk())
    return any(not path.endswith(_NOT_CODE) for path in tree.grep("tool_?results"))
