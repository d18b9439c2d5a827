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
from goldgate.imports.promptfoo.providers import Providers, Target, chosen_prompt, chosen_provider
from goldgate.imports.promptfoo.translation import Translated, Translator
from goldgate.records.errors import UsageError
from goldgate.suite.cases_file import SuiteOnDisk
from goldgate.suite.settings_file import parse_settings

_DEFAULT_CASES = Suite().cases[0]
_WITHOUT_EFFECT = {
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
    suite: str
    cases_file: str
    records: list[Data]
    left_out: list[str]  # for each test that was not added, why
    files: list[str]  # the others that were written
    notes: list[str]


@dataclass
class Migration:
    root: Path
    environment: Environment
    settings_path: str

    def carry_out(
        self, file: Path, suite: str | None, prompt: str | None, provider: str | None
    ) -> Migrated:
        config = ConfigFile(self.root, file)
        tests = tests_of(config)
        if unused := sorted(config.given.keys() - _WITHOUT_EFFECT):
            config.note(f"These keys were not imported: {', '.join(unused)}.")
        if not tests:
            raise UsageError("\n".join([f"{config.path}: found no test to import", *config.notes]))
        settings_file = self.root / self.settings_path
        before = settings_file.read_bytes() if settings_file.is_file() else b""
        settings = parse_settings(before, self.environment, self.settings_path)
        named = list(tomllib.loads(decode(before, self.settings_path)).get("suites", {}))
        name = suite or self._suite_for(config, settings, named)
        files = AddedFiles(self.root, f"evals/{name}")
        on_tests = dict(config.notes)
        chosen, called = chosen_prompt(config, prompt), chosen_provider(config, provider)
        question = chosen.question_among(tests)
        # Also for a suite that has its agent, since it says what the assertions were given.
        target = Providers(config, chosen, question, files).target(called)
        after = before
        if name in named:
            files.texts.clear()
            if self._configs_in(settings, name) != {config.path}:
                config.notes = on_tests
                config.note(
                    f"{name} keeps its agent. For promptfoo's provider, name a new --suite."
                )
                target = Target(gives_data=target.gives_data)
        else:
            after = self._with_suite(before, named, name, target)
            settings = parse_settings(after, self.environment, self.settings_path)
        on_disk = SuiteOnDisk(self.root, settings, name)
        folder = posixpath.dirname(on_disk.target)
        translator = Translator(config, chosen, called, question, target, folder)
        cases = [translator.translated(test) for test in tests]
        _add_custom_checks(cases, files, {"input": question, "gives_data": target.gives_data})
        additions, left_out = Additions(on_disk.cases(), self.root, folder), []
        for test, case in zip(tests, cases, strict=True):
            meta = {"promptfoo": config.path, "metadata": test["metadata"]} | case.fields.pop(
                "meta", {}
            )
            fields = case.fields | {"meta": {key: value for key, value in meta.items() if value}}
            label = string(test, "description") or string(case.fields, "input")
            if reason := additions.add_test(label, fields, case.gaps, [config.path, test]):
                left_out.append(reason)
        written = list(files.texts) if additions.records else []
        try:
            if additions.records:
                files.write()
                on_disk.append(additions.records)
            if after != before:
                with settings_file.open("ab") as appended:
                    appended.write(after[len(before) :])
                written.append(self.settings_path)
        except OSError as error:
            raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
        return Migrated(name, on_disk.target, additions.records, left_out, written, [*config.notes])

    def _configs_in(self, settings: Settings, suite: str) -> set[str]:
        cases = SuiteOnDisk(self.root, settings, suite).cases()
        return {string(case.meta, "promptfoo") for case in cases} - {""}

    def _suite_for(self, config: ConfigFile, settings: Settings, named: list[str]) -> str:
        """The one that has this config's tests; or the only one, if it has no other's; or a new."""
        configs = {name: self._configs_in(settings, name) for name in named}
        for name, paths in configs.items():
            if config.path in paths or (len(named) == 1 and not paths):
                return name
        words = re.findall(r"[a-z0-9]+", posixpath.splitext(config.path)[0].lower())
        own = [word for word in words if not word.startswith(("promptfoo", "config", "eval"))]
        stem = "-".join(own[-3:]) or "promptfoo"
        numbered = (f"{stem}-{number}" for number in itertools.count(2))
        return next(name for name in itertools.chain([stem], numbered) if name not in named)

    def _with_suite(self, before: bytes, named: list[str], name: str, target: Target) -> bytes:
        if not re.fullmatch(r"\w[\w-]*", name):
            raise UsageError(f"--suite: {name!r} is no name; use letters, digits and dashes")
        suites: Data = {}
        has_default = (self.root / _DEFAULT_CASES).exists()
        if has_default and not named and name != "default":
            suites["default"] = {}  # or naming a suite would switch these cases off
        free = (f"evals/{name}/cases{f'_{n}' * (n > 1)}.jsonl" for n in itertools.count(1))
        cases = next(path for path in free if not (self.root / path).exists())
        suites[name] = {"cases": cases if named or suites else _DEFAULT_CASES}
        suites[name] |= {"agent": target.settings} if target.settings else {}
        try:
            text = ("\n" if before.endswith(b"\n") else "\n\n") * bool(before)
            text += tomli_w.dumps({"suites": suites})
        except TypeError:
            raise UsageError("the provider's options hold a null, which TOML cannot") from None
        return before + text.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode()


def _add_custom_checks(cases: list[Translated], files: AddedFiles, settings: Data) -> None:
    for language, runner in _RUNNERS.items():
        using = [case for case in cases if language in case.scripted.by_language]
        named = {path for case in using for path in case.scripted.files}
        scripts = [path for path in named if path.endswith(".py") == (language == "python")]
        scores = {name for case in using for name in case.scored_by(language)}
        ending = "".join(map(_SCORE_FUNCTIONS[language].format, sorted(scores)))
        path = files.carry(runner, settings | {"scripts": {}}, scripts, ending) if using else ""
        for case in using:
            case.fields.setdefault("custom", []).append(f"{path}:check")
            for name in case.scored_by(language):
                case.fields.setdefault("scores", {})[name] = {"custom": f"{path}:score_{name}"}
            case.fields.setdefault("meta", {})[language] = case.scripted.by_language[language]
