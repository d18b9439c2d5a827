"""A revision's files, with the settings and cases that they hold."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field

from goldgate.config import variables
from goldgate.config.environment import Environment
from goldgate.config.settings import SETTINGS_FILE, Settings, Suite
from goldgate.git.tree import Tree
from goldgate.records.cases import Case
from goldgate.records.errors import UsageError
from goldgate.records.secrets import note_secrets
from goldgate.suite.cases_file import parse_cases
from goldgate.suite.settings_file import parse_settings


@dataclass
class Revision:
    tree: Tree
    settings: Settings
    cases: dict[str, list[Case]]  # by suite, drafts included; no entry where the file is missing
    unreadable: list[str] = field(default_factory=list)  # base only: its files that do not load

    def active(self, suite: str) -> list[Case]:
        return [case for case in self.cases.get(suite, []) if not case.draft]


def load(tree: Tree, environment: Environment, config: str = SETTINGS_FILE) -> Revision:
    """Raises one UsageError with every bad line of every suite."""
    # A committed store could hold ready-made answers, which the gate would reuse.
    if any(path[:10].lower() in (".goldgate", ".goldgate/") for path in tree.files):
        raise UsageError(".goldgate is tracked by git; run `git rm -r --cached .goldgate`")
    data = tree.read(config)
    if data is None and config != SETTINGS_FILE:
        raise UsageError(f"{config}: no such settings file in the repository")
    settings = parse_settings(data, environment, config)
    cases, problems = {}, []
    for name, suite in settings.suites.items():
        note_secrets(variables.passed_on(suite.agent.passed_on, environment))
        for server in suite.mcp.values():
            note_secrets(variables.passed_on(server.env | server.headers, environment))
        try:
            if (data := tree.read(suite.cases_file)) is None:
                raise UsageError(
                    f"{suite.cases_file}: no such cases file in the repository; "
                    f"run `goldgate init`, or set `cases` in {config}"
                )
            cases[name] = parse_cases(data, suite.cases_file)
        except UsageError as error:
            problems.append(str(error))
    if problems:
        raise UsageError("\n".join(problems))
    return Revision(tree, settings, cases)


def load_base(tree: Tree, head: Revision) -> Revision:
    """Never raises: a base that is broken must not stop the pull request that repairs it."""
    base = Revision(tree, head.settings, {})
    try:
        base.settings = _base_settings(tree, head.settings)
    except UsageError:
        base.unreadable.append(head.settings.path)
    for name, suite in base.settings.suites.items():
        if (data := tree.read(suite.cases_file)) is None:
            continue
        if name in head.cases and head.tree.read(head.settings.suites[name].cases_file) == data:
            base.cases[name] = head.cases[name]
            continue
        try:
            base.cases[name] = parse_cases(data, suite.cases_file)
        except UsageError:
            base.unreadable.append(suite.cases_file)
            base.cases[name] = _salvage(data)
    return base


def _base_settings(tree: Tree, head: Settings) -> Settings:
    if (data := tree.read(head.path)) is not None:
        return parse_settings(data, head.environment, head.path)
    # Without a file, the default rules are in force wherever the default cases file is.
    users = [name for name, suite in head.suites.items() if suite.cases == Suite().cases]
    if head.path != SETTINGS_FILE or tree.read(Suite().cases_file) is None:
        return head
    suites = {name: Suite(agent=head.suites[name].agent) for name in users[:1]}
    return Settings(
        suites or parse_settings(None, head.environment).suites, environment=head.environment
    )


def _salvage(data: bytes) -> list[Case]:
    """The lines of a broken file that still load, less any id that is used twice."""
    cases: list[Case] = []
    for line in data.split(b"\n"):
        with contextlib.suppress(UsageError):
            cases += parse_cases(line.rstrip().removesuffix(b","), "")
    uses = Counter(case.id for case in cases)
    return [case for case in cases if uses[case.id] == 1]
