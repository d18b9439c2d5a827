"""A revision's files, with the settings and cases that they hold."""

from dataclasses import dataclass, field

from goldgate.git.tree import Tree
from goldgate.suite.cases import Case
from goldgate.suite.cases_file import parse_cases
from goldgate.suite.errors import UsageError
from goldgate.suite.settings import SETTINGS_FILE, Settings
from goldgate.suite.settings_file import parse_settings


@dataclass
class Revision:
    tree: Tree
    settings: Settings
    cases: dict[str, list[Case]]  # by suite, drafts included; no entry where the file is missing
    unreadable: list[str] = field(default_factory=list)  # base only: its files that do not load

    def active(self, suite: str) -> list[Case]:
        return [case for case in self.cases.get(suite, []) if not case.draft]


def load(tree: Tree, config: str = SETTINGS_FILE) -> Revision:
    """Raises one UsageError with every bad line of every suite."""
    data = tree.read(config)
    if data is None and config != SETTINGS_FILE:
        raise UsageError(f"{config}: no such settings file in the repository")
    settings = parse_settings(data, config)
    cases, problems = {}, []
    for name, suite in settings.suites.items():
        try:
            if (data := tree.read(suite.cases)) is None:
                raise UsageError(
                    f"{suite.cases}: no such cases file in the repository; "
                    f"run `goldgate init`, or set `cases` in {config}"
                )
            cases[name] = parse_cases(data, suite.cases)
        except UsageError as error:
            problems.append(str(error))
    if problems:
        raise UsageError("\n".join(problems))
    return Revision(tree, settings, cases)
