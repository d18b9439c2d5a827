"""From a promptfoo config to a suite. Nothing is written until all of it is known to load."""

import itertools
import posixpath
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from goldgate.config.environment import Environment
from goldgate.config.settings import Settings, Suite
from goldgate.config.user_files import decode
from goldgate.dialects.loose import Data, string
from goldgate.imports.additions import Additions
from goldgate.imports.promptfoo.added_files import AddedFiles
from goldgate.imports.promptfoo.config import ConfigFile, tests_of
from goldgate.imports.promptfoo.providers import (
    ImportedAgent,
    agent_for,
    chosen_prompt,
    chosen_provider,
)
from goldgate.imports.promptfoo.translation import Translated, Translator
from goldgate.records.errors import UsageError
from goldgate.suite.cases_file import SuiteOnDisk
from goldgate.suite.settings_file import parse_settings

_DEFAULT_CASES = Suite().cases[0]
# The keys of a config that are imported, or that do not affect its tests.
_KNOWN_KEYS = {
    "description", "prompts", "providers", "targets", "tests", "scenarios", "defaultTest",
    "assertionTemplates", "outputPath", "sharing", "writeLatestResults", "tags", "metadata",
    "$schema",
}  # fmt: skip
_RUNNERS = {"javascript": "run_assertions.cjs", "python": "run_assertions.py"}
_SCORE_FUNCTIONS = {
    "javascript": '\nexports.score_{0} = scoreOf("{0}");\n',
    "python": '\n\ndef score_{0}(answer, case):\n    return score_of("{0}", answer, case)\n',
}


@dataclass
class Migrated:
    """What an import did, for the command to print."""

    suite: str
    cases_file: str
    records: list[Data]
    left_out: list[str]  # for each test that was not added, why
    files: list[str]  # the others that were written
    notes: list[str]


@dataclass
class Migration:
    """Imports a config into the repository at `root`."""

    root: Path
    environment: Environment
    settings_path: str

    def run(
        self, file: Path, suite: str | None, prompt: str | None, provider: str | None
    ) -> Migrated:
        """Import the config in `file`. The other arguments are the options. Raises UsageError."""
        config = ConfigFile(self.root, file)
        tests = tests_of(config)
        if unused := sorted(config.given.keys() - _KNOWN_KEYS):
            config.note(f"These keys were not imported: {', '.join(unused)}.")
        if not tests:
            raise UsageError("\n".join([f"{config.path}: found no test to import", *config.notes]))

        settings_file = self.root / self.settings_path
        before = settings_file.read_bytes() if settings_file.is_file() else b""
        settings = parse_settings(before, self.environment, self.settings_path)
        named = list(tomllib.loads(decode(before, self.settings_path)).get("suites", {}))
        name = suite or self._suite_for(config, settings, named)

        files = AddedFiles(self.root, f"evals/{name}")
        notes_on_tests = dict(config.notes)
        chosen, called = chosen_prompt(config, prompt), chosen_provider(config, provider)
        question = chosen.question_variable(tests)
        # Also for a suite that has its agent, since it says what the assertions were given.
        agent = agent_for(called, config, chosen, question, files)
        new_table = b""
        if name in named:
            files.texts.clear()
            if self._configs_in(settings, name) != {config.path}:
                config.notes = notes_on_tests
                config.note(
                    f"{name} keeps its agent. For promptfoo's provider, name a new --suite."
                )
                agent = ImportedAgent(gives_data=agent.gives_data)
        else:
            new_table = self._suite_table(before, named, name, agent)
            settings = parse_settings(before + new_table, self.environment, self.settings_path)

        on_disk = SuiteOnDisk(self.root, settings, name)
        folder = posixpath.dirname(on_disk.target)
        translator = Translator(config, chosen, called, question, agent, folder)
        cases = [translator.translated(test) for test in tests]
        _add_custom_checks(cases, files, {"input": question, "gives_data": agent.gives_data})
        additions = Additions(on_disk.cases(), self.root, folder)
        left_out = []
        for test, case in zip(tests, cases, strict=True):
            if reason := _add_case(additions, config, test, case):
                left_out.append(reason)
        written = self._write(on_disk, additions.records, files, new_table)
        return Migrated(name, on_disk.target, additions.records, left_out, written, [*config.notes])

    def _write(
        self, suite: SuiteOnDisk, records: list[Data], files: AddedFiles, new_table: bytes
    ) -> list[str]:
        """Write the cases and the suite's table. Return the paths written, but for the cases'."""
        written = []
        try:
            if records:
                files.write()
                suite.append(records)
                written += list(files.texts)
            if new_table:
                with (self.root / self.settings_path).open("ab") as settings_file:
                    settings_file.write(new_table)
                written.append(self.settings_path)
        except OSError as error:
            raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
        return written

    def _configs_in(self, settings: Settings, suite: str) -> set[str]:
        """Return the paths of the configs from which a suite's cases were imported."""
        cases = SuiteOnDisk(self.root, settings, suite).cases()
        return {string(case.meta, "promptfoo") for case in cases} - {""}

    def _suite_for(self, config: ConfigFile, settings: Settings, named: list[str]) -> str:
        """Return the name of the suite that gets the tests, where the user chose none.

        It is the suite that has this config's tests; or the only suite, if it has no other
        config's; or a new one, named after the config's path.
        """
        configs = {name: self._configs_in(settings, name) for name in named}
        for name, paths in configs.items():
            if config.path in paths or (len(named) == 1 and not paths):
                return name
        words = re.findall(r"[a-z0-9]+", posixpath.splitext(config.path)[0].lower())
        own = [word for word in words if not word.startswith(("promptfoo", "config", "eval"))]
        stem = "-".join(own[-3:]) or "promptfoo"
        numbered = (f"{stem}-{number}" for number in itertools.count(2))
        return next(name for name in itertools.chain([stem], numbered) if name not in named)

    def _suite_table(
        self, before: bytes, named: list[str], name: str, agent: ImportedAgent
    ) -> bytes:
        """Return the TOML for a new suite, to append to the settings that were there `before`."""
        if not re.fullmatch(r"\w[\w-]*", name):
            raise UsageError(f"--suite: {name!r} is no name; use letters, digits and dashes")
        suites: Data = {}
        has_default = (self.root / _DEFAULT_CASES).exists()
        if has_default and not named and name != "default":
            suites["default"] = {}  # or naming a suite would switch these cases off
        free = (f"evals/{name}/cases{f'_{n}' * (n > 1)}.jsonl" for n in itertools.count(1))
        cases = next(path for path in free if not (self.root / path).exists())
        suites[name] = {"cases": cases if named or suites else _DEFAULT_CASES}
        suites[name] |= {"agent": agent.settings} if agent.settings else {}
        try:
            text = ("\n" if before.endswith(b"\n") else "\n\n") * bool(before)
            text += tomli_w.dumps({"suites": suites})
        except TypeError:
            raise UsageError("the provider's options hold a null, which TOML cannot") from None
        return text.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode()


def _add_case(additions: Additions, config: ConfigFile, test: Data, case: Translated) -> str | None:
    """Add a test's case, with its origin in `meta`. Return the reason if it is left out."""
    meta = {"promptfoo": config.path, "metadata": test["metadata"]} | case.fields.pop("meta", {})
    fields = case.fields | {"meta": {key: value for key, value in meta.items() if value}}
    label = string(test, "description") or string(case.fields, "input")
    return additions.add_test(label, fields, case.gaps, [config.path, test])


def _add_custom_checks(cases: list[Translated], files: AddedFiles, settings: Data) -> None:
    """Copy in the scripts that run assertions, and make them the cases' checks and scores."""
    for language, runner in _RUNNERS.items():
        using = [case for case in cases if language in case.scripted.by_language]
        if not using:
            continue
        named = {path for case in using for path in case.scripted.files}
        scripts = [path for path in named if path.endswith(".py") == (language == "python")]
        scores = {name for case in using for name in case.scored_by(language)}
        ending = "".join(map(_SCORE_FUNCTIONS[language].format, sorted(scores)))
        path = files.add_template(runner, settings | {"scripts": {}}, scripts, ending)
        for case in using:
            case.fields.setdefault("custom", []).append(f"{path}:check")
            for name in case.scored_by(language):
                case.fields.setdefault("scores", {})[name] = {"custom": f"{path}:score_{name}"}
            case.fields.setdefault("meta", {})[language] = case.scripted.by_language[language]
