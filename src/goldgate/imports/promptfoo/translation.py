"""Translating one promptfoo test into the fields of a case."""

import contextlib
import json
import posixpath
import re
from dataclasses import dataclass, field
from typing import Any

from goldgate.config.fields import listed
from goldgate.dialects.loose import Data, objects, string
from goldgate.imports.promptfoo.assertions import (
    ScriptedAssertions,
    add_check,
    checks_for,
    language_of,
    schema_keywords,
    score_name,
)
from goldgate.imports.promptfoo.config import (
    DATA_SUFFIXES,
    FILE_PREFIX,
    ConfigFile,
    NoEquivalent,
    is_code,
    read_yaml,
)
from goldgate.imports.promptfoo.providers import RENDERED, ChosenPrompt, ImportedAgent
from goldgate.llm.templates import PromptTemplate
from goldgate.records.cases import as_text
from goldgate.records.errors import UsageError

_KEYS_READ = (
    "description", "vars", "assert", "options", "metadata", "threshold", "prompts", "providers",
)  # fmt: skip
_NO_EQUIVALENT = ("provider", "providerOutput", "assertScoringFunction")
_NO_EQUIVALENT_OPTIONS = ("prefix", "suffix", "transformVars", "storeOutputAs")

# What the user is told about scores.
_SCORED_NOTE = (
    "A rubric or code with a `threshold` or a `metric` is now also a score. A pull request that "
    "lowers its mean by more than 0.05 is blocked; `gate.max_drop` sets another limit."
)
_WEIGHTLESS_RUBRIC_NOTE = (
    "A rubric with `weight: 0` is now a score. It fails no case, but a fall in its mean blocks a "
    "pull request, unless `gate.max_drop` gives it a limit of 1."
)
_UNSCORED_NOTE = (
    "Some assertions are only checks, which pass or fail, "
    "so their `weight` or `metric` has no equivalent."
)
_WEIGHTLESS_NOTE = (
    "An assertion with `weight: 0` is left out unless it is a rubric, since it does not say "
    "whether more is better. It is kept in `meta.not_imported`, for you to write as a score."
)


@dataclass
class Translated:
    """A test as a case. With anything in `gaps`, which say why, the case is a draft."""

    fields: Data = field(default_factory=dict)
    scripted: ScriptedAssertions = field(default_factory=ScriptedAssertions)
    gaps: list[str] = field(default_factory=list)
    # By a score's name: "judge" or a language. A custom score gets its function once it has a file.
    scorers: dict[str, str] = field(default_factory=dict)

    def new_score(self, name: str, scorer: str) -> str:
        """Register a score and return its name, with a suffix if another scorer has the name."""
        if self.scorers.setdefault(name, scorer) != scorer:
            return self.new_score(f"{name}_{scorer}", scorer)
        return name

    def scored_by(self, scorer: str) -> list[str]:
        """Return the names of the scores that the judge, or one language's script, computes."""
        return [name for name, own in self.scorers.items() if own == scorer]


@dataclass
class Translator:
    """Translates the tests of one config, for the chosen prompt and provider."""

    config: ConfigFile
    prompt: ChosenPrompt
    provider: Data
    question: str  # the variable that is the input
    agent: ImportedAgent
    cases_folder: str

    def translated(self, test: Data) -> Translated:
        """Return a test's case, with its question as `input` and other variables as `context`."""
        case = Translated(gaps=[*self.agent.gaps, *self._unsupported(test)])
        values, stored = dict(test["vars"]), dict(test["vars"])
        try:
            self._fill_in(values, stored)
            if not self.prompt.function:
                self._supply_prompt(values, stored)
        except NoEquivalent as error:
            case.gaps.append(str(error))
        asked = stored.pop(self.question, None)
        case.fields = {"input": "" if asked is None else asked}
        case.fields |= {"context": stored} if stored else {}
        transform = (
            self.provider.get("transform"),
            string(test, "options.transform", "options.postprocess"),
        )
        transforms = [each for each in transform if each]
        whole = {"type": "assert-set", "assert": test["assert"], "threshold": test.get("threshold")}
        self._add(case, whole, values, transforms)
        return case

    def _unsupported(self, test: Data) -> list[str]:
        """Return a reason for each key of the test that keeps its case from running."""
        keys = [key for key in _NO_EQUIVALENT if test.get(key)]
        keys += [f"options.{key}" for key in _NO_EQUIVALENT_OPTIONS if test["options"].get(key)]
        gaps = [f"its `{key}` has no equivalent" for key in keys]
        if unknown := sorted(test.keys() - {*_KEYS_READ, *_NO_EQUIVALENT}):
            self.config.note(f"These keys of tests were not imported: {', '.join(unknown)}.")
        labels = {"prompts": [self.prompt.label], "providers": [*map(str, self.provider.values())]}
        for key, own in labels.items():
            wanted = [str(each).rstrip("*") for each in listed(test.get(key) or [""])]
            if not any(label.startswith(each) for label in own or [""] for each in wanted):
                gaps.append(f"it is for other {key}: {', '.join(wanted)}")
        return gaps

    def _fill_in(self, values: Data, stored: Data) -> None:
        """Read the variables' files and fill in their templates, in place.

        `values` become what promptfoo's templates saw, and `stored` what the case holds.
        """
        for name, value in values.items():
            if isinstance(value, str) and value.startswith(FILE_PREFIX):
                try:
                    values[name] = stored[name] = as_text(self.config.loaded(value, True))
                except UsageError:
                    raise NoEquivalent(f"{value} is not text") from None
                if values[name] and not value.endswith(DATA_SUFFIXES) and "{{" not in values[name]:
                    path = posixpath.relpath(self.config.located(value), self.cases_folder or ".")
                    stored[name] = {"$file": path}
            elif isinstance(value, str):
                values[name] = stored[name] = value.removesuffix("\n")
        for name, value in values.items():
            if isinstance(value, str) and "{{" in value:
                values[name] = stored[name] = _rendered(value, values, lenient=True)

    def _supply_prompt(self, values: Data, stored: Data) -> None:
        """Add what the prompt needs to the variables: missing ones, or its own filled-in text."""
        used = self.prompt.template.variables
        if special := used & {"env", "_conversation"} - values.keys():
            raise NoEquivalent(f"the prompt reads `{special.pop()}`")
        if values and not used & values.keys() and "prompt" in self.agent.settings:
            self.config.note(
                "The prompt uses none of the tests' variables; write them as {{name}}."
            )
        # promptfoo leaves a missing variable empty, where goldgate would stop.
        for name in sorted(used - values.keys()) if self.agent.settings else ():
            values[name] = stored[name] = ""
        if self.agent.needs_rendered:
            try:
                stored[RENDERED] = as_text(self.prompt.template.filled(values))
            except UsageError as error:
                raise NoEquivalent(str(error)) from None
            self.config.note(f"Each case holds its prompt as `{RENDERED}`, so edits are not seen.")

    def _add(self, case: Translated, given: Any, values: Data, transforms: list[str]) -> None:
        """Add an assertion, or each of a set. One that is left out goes to `meta.not_imported`."""
        try:
            assertion = self._prepared(given, values, transforms)
            if assertion["type"] == "assert-set" and _needs_all(assertion):
                for each in given["assert"]:
                    self._add(case, each, values, transforms)
                self._note_scoring(assertion, None)
            elif not self._add_one(case, assertion):
                self.config.note(_WEIGHTLESS_NOTE)
                case.fields.setdefault("meta", {}).setdefault("not_imported", []).append(given)
        except NoEquivalent as error:
            case.gaps.append(str(error))
            case.fields.setdefault("meta", {}).setdefault("not_imported", []).append(given)

    def _add_one(self, case: Translated, assertion: Data) -> bool:
        """Add a prepared assertion as checks, a script or a score. Return False if left out."""
        transforms, fields = assertion.get("transforms", []), case.fields
        checks = checks_for(assertion | {"transform": " ".join(transforms)})
        criteria = [value for key, value in checks or () if key == "rubric"]
        name = score_name(assertion)
        if name and criteria:
            _add_judged_score(case, name, criteria)
        if assertion.get("weight") == 0:  # promptfoo only measures such a one
            if criteria:
                self.config.note(_WEIGHTLESS_RUBRIC_NOTE)
            return bool(criteria)
        if "format" in schema_keywords(assertion.get("value")) and "json" in assertion["type"]:
            raise NoEquivalent("goldgate does not enforce a JSON Schema's `format`")
        if checks is None or any(key == "equals" and key in fields for key, _ in checks):
            ready = case.scripted.add(assertion, self.config)
            if name:
                ready["score"] = case.new_score(name, language_of(assertion))
        else:
            for key, value in checks:
                add_check(fields, key, value)
        self._note_scoring(assertion, name)
        if criteria:
            self.config.note(
                "goldgate's judge passes or fails each rubric. Thresholds on a rubric's score, "
                "`rubricPrompt` and the grading provider do not apply; see [judge] in the settings."
            )
        return True

    def _note_scoring(self, assertion: Data, score: str | None) -> None:
        if score:
            self.config.note(_SCORED_NOTE)
        elif assertion.get("weight", 1) != 1 or "metric" in assertion:
            self.config.note(_UNSCORED_NOTE)

    def _prepared(self, given: Any, values: Data, transforms: list[str]) -> Data:
        """Return the assertion with its files read and templates filled in. Raises NoEquivalent."""
        if not string(given, "type"):
            raise NoEquivalent(f"an assertion has no type: {json.dumps(given)[:60]}")
        kind = given["type"].removeprefix("not-")
        assertion = {k: given[k] for k in ("type", "config") if given.get(k) is not None}
        if metric := string(given, "metric"):
            assertion["metric"] = _rendered(metric, values, lenient=True)
        for key in (key for key in ("threshold", "weight") if given.get(key) is not None):
            try:
                assertion[key] = float(given[key])
            except (TypeError, ValueError):
                raise NoEquivalent(f"the {key} of {kind} is no number") from None
        if kind == "assert-set":
            if not isinstance(inner := given.get("assert"), list):
                raise NoEquivalent("an assert-set has no list of assertions")
            if not _needs_all(assertion | {"assert": inner}):
                inner = [self._prepared(each, values, transforms) for each in inner]
            return assertion | {"assert": inner}
        value = self._assertion_value(kind, given.get("value"), values)
        more = {"value": value, "transforms": [*transforms, *listed(given.get("transform") or [])]}
        return assertion | {key: item for key, item in more.items() if item not in (None, [])}

    def _assertion_value(self, kind: str, value: Any, values: Data) -> Any:
        """Return an assertion's value with files read and templates filled in. A script stays."""
        if kind in ("javascript", "python") and is_code(str(value)) and FILE_PREFIX in str(value):
            return value
        if kind.endswith(("-any", "-all", "tool-used")) and (named := _list_named(value, values)):
            return named
        if isinstance(value, list):
            return [self._value(each, values) for each in value]
        value = self._value(value, values)
        if kind.endswith("json") and isinstance(value, str) and value:
            try:
                return read_yaml(value, "the schema")
            except UsageError as error:
                raise NoEquivalent(str(error)) from None
        return value

    def _value(self, value: Any, values: Data) -> Any:
        if isinstance(value, str) and not value.startswith(FILE_PREFIX):
            return _rendered(value, values)
        return self.config.loaded(value)


def _list_named(value: Any, values: Data) -> list[Any] | None:
    """Return the list variable for which a value such as `{{name}}` stands, if it is one."""
    # Rendered as text, an item that holds a comma would become two.
    name = re.fullmatch(r"\s*\{\{\s*(\w+)\s*\}\}\s*", str(value))
    return found if name and isinstance(found := values.get(name[1]), list) else None


def _add_judged_score(case: Translated, name: str, criteria: list[str]) -> None:
    """Add criteria to the judge's score of this name. Those of one metric are joined."""
    scores = case.fields.setdefault("scores", {})
    name = case.new_score(name, "judge")
    earlier = [scores[name]["judge"]] if name in scores else []
    scores[name] = {"judge": "\n".join([*earlier, *criteria])}


def _needs_all(group: Data) -> bool:
    """Return whether a set of assertions passes only if each one does."""
    if group.get("threshold") is None:
        return True
    with contextlib.suppress(TypeError, ValueError, ZeroDivisionError):
        weights = [float(each.get("weight", 1)) for each in objects(group["assert"])]
        kinds = {string(each, "type").removeprefix("not-") for each in group["assert"]}
        best_with_a_failure = 1 - min(filter(None, weights), default=0) / sum(weights)
        has_scores = kinds & {"javascript", "python", "assert-set"}
        return bool(group["threshold"] > best_with_a_failure + 1e-9) and not has_scores
    return not group["assert"]


def _rendered(text: str, values: Data, lenient: bool = False) -> str:
    """Return a Nunjucks template filled in by Jinja, which reads nearly the same syntax.

    With `lenient`, text that only looks like a template is returned as it is.
    """
    if not re.search(r"\{[{%]", text):
        return text
    if re.search(r"\{[{%][^}]*\benv\.", text) and "env" not in values:
        raise NoEquivalent("it reads the environment, which a case cannot")
    try:
        template = PromptTemplate(text, "a template")
        if lenient:
            return template.render(values)
        known = dict.fromkeys(template.variables, "") | values  # a missing variable is empty
        return template.render({name: _as_written(value) for name, value in known.items()})
    except UsageError as error:
        if lenient:
            return text
        raise NoEquivalent(str(error)) from None


class _JavaScriptArray(tuple[Any, ...]):
    """A list that prints as JavaScript's does: its items, with commas between."""

    def __str__(self) -> str:
        return ",".join(str(_as_written(item)) for item in self)


def _as_written(value: Any) -> Any:
    """Return a value that Jinja prints as Nunjucks would print the given one."""
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return _JavaScriptArray(value)
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else value
