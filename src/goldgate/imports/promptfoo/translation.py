"""One test, as the fields of a case."""

import contextlib
import json
import posixpath
import re
from dataclasses import dataclass, field
from typing import Any

from goldgate.config.fields import listed
from goldgate.dialects.loose import Data, objects, string
from goldgate.imports.promptfoo import assertions
from goldgate.imports.promptfoo.assertions import Scripted, language_of, schema_keywords
from goldgate.imports.promptfoo.config import (
    DATA,
    FILE,
    ConfigFile,
    NoEquivalent,
    is_code,
    read_yaml,
)
from goldgate.imports.promptfoo.providers import RENDERED, ChosenPrompt, Target
from goldgate.llm.templates import PromptTemplate
from goldgate.records.cases import as_text
from goldgate.records.errors import UsageError

_READ = (
    "description",
    "vars",
    "assert",
    "options",
    "metadata",
    "threshold",
    "prompts",
    "providers",
)
_NO_EQUIVALENT = ("provider", "providerOutput", "assertScoringFunction")
_NO_EQUIVALENT_OPTIONS = ("prefix", "suffix", "transformVars", "storeOutputAs")


@dataclass
class Translated:
    fields: Data = field(default_factory=dict)
    scripted: Scripted = field(default_factory=Scripted)
    gaps: list[str] = field(default_factory=list)
    # By a score's name: "judge" or a language. A custom score gets its function once it has a file.
    scorers: dict[str, str] = field(default_factory=dict)

    def new_score(self, name: str, scorer: str) -> str:
        """The name to use. Assertions share a score only where one scorer can grade them all."""
        if self.scorers.setdefault(name, scorer) != scorer:
            return self.new_score(f"{name}_{scorer}", scorer)
        return name

    def scored_by(self, scorer: str) -> list[str]:
        return [name for name, own in self.scorers.items() if own == scorer]


@dataclass
class Translator:
    config: ConfigFile
    prompt: ChosenPrompt
    provider: Data
    question: str  # the variable that is the input
    target: Target
    cases_folder: str

    def translated(self, test: Data) -> Translated:
        case = Translated(gaps=[*self.target.gaps, *self._unsupported(test)])
        values, stored = dict(test["vars"]), dict(test["vars"])
        try:
            self._fill_in(values, stored)
            if not self.prompt.function:
                self._serve_prompt(values, stored)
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
        keys = [key for key in _NO_EQUIVALENT if test.get(key)]
        keys += [f"options.{key}" for key in _NO_EQUIVALENT_OPTIONS if test["options"].get(key)]
        gaps = [f"its `{key}` has no equivalent" for key in keys]
        if unknown := sorted(test.keys() - {*_READ, *_NO_EQUIVALENT}):
            self.config.note(f"These keys of tests were not imported: {', '.join(unknown)}.")
        labels = {"prompts": [self.prompt.label], "providers": [*map(str, self.provider.values())]}
        for key, own in labels.items():
            wanted = [str(each).rstrip("*") for each in listed(test.get(key) or [""])]
            if not any(label.startswith(each) for label in own or [""] for each in wanted):
                gaps.append(f"it is for other {key}: {', '.join(wanted)}")
        return gaps

    def _fill_in(self, values: Data, stored: Data) -> None:
        """`values` become what promptfoo's templates saw, and `stored` what the case holds."""
        for name, value in values.items():
            if isinstance(value, str) and value.startswith(FILE):
                try:
                    values[name] = stored[name] = as_text(self.config.loaded(value, True))
                except UsageError:
                    raise NoEquivalent(f"{value} is not text") from None
                if values[name] and not value.endswith(DATA) and "{{" not in values[name]:
                    path = posixpath.relpath(self.config.located(value), self.cases_folder or ".")
                    stored[name] = {"$file": path}
            elif isinstance(value, str):
                values[name] = stored[name] = value.removesuffix("\n")
        for name, value in values.items():
            if isinstance(value, str) and "{{" in value:
                values[name] = stored[name] = rendered(value, values, lenient=True)

    def _serve_prompt(self, values: Data, stored: Data) -> None:
        used = self.prompt.template.variables
        if special := used & {"env", "_conversation"} - values.keys():
            raise NoEquivalent(f"the prompt reads `{special.pop()}`")
        if values and not used & values.keys() and "prompt" in self.target.settings:
            self.config.note(
                "The prompt uses none of the tests' variables; write them as {{name}}."
            )
        # promptfoo leaves a missing variable empty, where goldgate would stop.
        for name in sorted(used - values.keys()) if self.target.settings else ():
            values[name] = stored[name] = ""
        if self.target.needs_rendered:
            try:
                stored[RENDERED] = as_text(self.prompt.template.filled(values))
            except UsageError as error:
                raise NoEquivalent(str(error)) from None
            self.config.note(f"Each case holds its prompt as `{RENDERED}`, so edits are not seen.")

    def _add(self, case: Translated, given: Any, values: Data, transforms: list[str]) -> None:
        try:
            assertion = self._prepared(given, values, transforms)
            if assertion["type"] == "assert-set" and _needs_all(assertion):
                for each in given["assert"]:
                    self._add(case, each, values, transforms)
                self._note_scoring(assertion, None)
            elif not self._add_one(case, assertion):
                self.config.note(assertions.UNMEASURED)
                case.fields.setdefault("meta", {}).setdefault("not_imported", []).append(given)
        except NoEquivalent as error:
            case.gaps.append(str(error))
            case.fields.setdefault("meta", {}).setdefault("not_imported", []).append(given)

    def _add_one(self, case: Translated, assertion: Data) -> bool:
        """False if it is left out."""
        transforms, fields = assertion.get("transforms", []), case.fields
        checks = assertions.checks_for(assertion | {"transform": " ".join(transforms)})
        criteria = [value for key, value in checks or () if key == "rubric"]
        name = assertions.score_name(assertion)
        if name and criteria:
            _rate(case, name, criteria)
        if assertion.get("weight") == 0:  # promptfoo only measures such a one
            if criteria:
                self.config.note(assertions.MEASURED)
            return bool(criteria)
        if "format" in schema_keywords(assertion.get("value")) and "json" in assertion["type"]:
            raise NoEquivalent("goldgate does not enforce a JSON Schema's `format`")
        if checks is None or any(key == "equals" and key in fields for key, _ in checks):
            ready = case.scripted.add(assertion, self.config)
            if name:
                ready["score"] = case.new_score(name, language_of(assertion))
        else:
            for key, value in checks:
                assertions.join(fields, key, value)
        self._note_scoring(assertion, name)
        if criteria:
            self.config.note(
                "goldgate's judge passes or fails each rubric. Thresholds on a rubric's score, "
                "`rubricPrompt` and the grading provider do not apply; see [judge] in the settings."
            )
        return True

    def _note_scoring(self, assertion: Data, score: str | None) -> None:
        if score:
            self.config.note(assertions.SCORED)
        elif assertion.get("weight", 1) != 1 or "metric" in assertion:
            self.config.note(assertions.UNSCORED)

    def _prepared(self, given: Any, values: Data, transforms: list[str]) -> Data:
        """With its files read and its variables filled in."""
        if not string(given, "type"):
            raise NoEquivalent(f"an assertion has no type: {json.dumps(given)[:60]}")
        kind, value = given["type"].removeprefix("not-"), given.get("value")
        assertion = {k: given[k] for k in ("type", "config") if given.get(k) is not None}
        if metric := string(given, "metric"):
            assertion["metric"] = rendered(metric, values, lenient=True)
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
        if not (kind in ("javascript", "python") and is_code(str(value)) and FILE in str(value)):
            takes_a_list = kind.endswith(("-any", "-all", "tool-used"))
            value = (takes_a_list and _list_named(value, values)) or self._value(
                value, values, True
            )
        if kind.endswith("json") and isinstance(value, str) and value:
            try:
                value = read_yaml(value, "the schema")
            except UsageError as error:
                raise NoEquivalent(str(error)) from None
        more = {"value": value, "transforms": [*transforms, *listed(given.get("transform") or [])]}
        return assertion | {key: item for key, item in more.items() if item not in (None, [])}

    def _value(self, value: Any, values: Data, is_top: bool = False) -> Any:
        if isinstance(value, list) and is_top:
            return [self._value(each, values) for each in value]
        if isinstance(value, str) and not value.startswith(FILE):
            return rendered(value, values)
        return self.config.loaded(value)


def _list_named(value: Any, values: Data) -> list[Any] | None:
    """The list for which `{{name}}` stands. As text, an item that holds a comma would be two."""
    name = re.fullmatch(r"\s*\{\{\s*(\w+)\s*\}\}\s*", str(value))
    return found if name and isinstance(found := values.get(name[1]), list) else None


def _rate(case: Translated, name: str, criteria: list[str]) -> None:
    """The judge rates how much of a criterion is met, so those of one metric are joined."""
    scores = case.fields.setdefault("scores", {})
    name = case.new_score(name, "judge")
    earlier = [scores[name]["judge"]] if name in scores else []
    scores[name] = {"judge": "\n".join([*earlier, *criteria])}


def _needs_all(group: Data) -> bool:
    """Whether a set of assertions passes only if each one does."""
    if group.get("threshold") is None:
        return True
    with contextlib.suppress(TypeError, ValueError, ZeroDivisionError):
        weights = [float(each.get("weight", 1)) for each in objects(group["assert"])]
        kinds = {string(each, "type").removeprefix("not-") for each in group["assert"]}
        best_with_a_failure = 1 - min(filter(None, weights), default=0) / sum(weights)
        has_scores = kinds & {"javascript", "python", "assert-set"}
        return bool(group["threshold"] > best_with_a_failure + 1e-9) and not has_scores
    return not group["assert"]


# Templates inside variables and assertions. Jinja reads nearly all that Nunjucks does.


def rendered(text: str, values: Data, lenient: bool = False) -> str:
    """`lenient`: for a variable's text, which may only look like a template."""
    if not re.search(r"\{[{%]", text):
        return text
    if re.search(r"\{[{%][^}]*\benv\.", text) and "env" not in values:
        raise NoEquivalent("it reads the environment, which a case cannot")
    try:
        template = PromptTemplate(text, "a template")
        return template.render(values) if lenient else template.render(_spelt(template, values))
    except UsageError as error:
        if lenient:
            return text
        raise NoEquivalent(str(error)) from None


def _spelt(template: PromptTemplate, values: Data) -> Data:
    """As Nunjucks writes them."""
    known = dict.fromkeys(template.variables, "") | values
    return {name: _as_written(value) for name, value in known.items()}


class _Array(tuple[Any, ...]):
    """JavaScript writes an array as its items with commas between."""

    def __str__(self) -> str:
        return ",".join(str(_as_written(item)) for item in self)


def _as_written(value: Any) -> Any:
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return _Array(value)
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else value
