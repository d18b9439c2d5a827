"""What is stored and what is published, field by field. A field that has no rule is dropped."""

import re
from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import NODEFAULT, UNSET, Struct
from msgspec.structs import replace

from goldgate.records.answers import Answer, ModelCall, ToolCall, Turn, Usage
from goldgate.records.footprint import Footprint
from goldgate.records.secrets import Redactor, masked
from goldgate.records.strings import map_strings
from goldgate.records.trials import Grade, Judgement, Run, Trial
from goldgate.store.sealing import is_keyed

if TYPE_CHECKING:
    from goldgate.git.repository import Repository

S = TypeVar("S", bound=Struct)
T = TypeVar("T")

WITHHELD_REASON = "withheld (publish_answers = false)"
_EMPTY = (None, UNSET, "", ())
# For git: whatever could be an address or a long number. Bytes beyond ASCII count as letters.
_CANDIDATE = r"""[^] "',:;<>()=`*|/[]+@[^] "',:;<>()=`*|/[]+|[0-9]([ ()./-]{0,2}[0-9]){6,}"""
_ESCAPE = re.compile(r"\\+[nrt]?")
_MAY_HOLD_ANY = re.compile(r"[@%\d](?:(?<=@)|(?<=%)40|(?:\D{0,2}\d){6})")


class Rule(Enum):
    """What happens to a field of a record. "Withheld" is under `publish_answers = false`."""

    KEPT = auto()  # ids, hashes, numbers and goldgate's own words: left as they are
    RECORDS = auto()  # one record or several, each under its own rules
    NAME = auto()  # secrets are masked
    WORDS = auto()  # secrets are masked, and on publishing personal data too; may be withheld
    REASON = auto()  # like WORDS, but a placeholder shows that one was withheld
    SEALED = auto()  # encrypted, so left as it is; withheld unless it takes an API key to open
    PRIVATE = auto()  # secrets are masked, and it is never published
    # Only for reports, in `github/publishing.py`:
    IF_PUBLIC = auto()  # withheld unless the repository holds the same text
    NAMES_IF_PUBLIC = auto()  # goldgate's words, around names in backticks that are IF_PUBLIC


def field_rules(**names: str) -> dict[str, Rule]:
    """Return the rule of each field. `field_rules(kept="id seconds")` gives two Rule.KEPT."""
    return {name: Rule[rule.upper()] for rule, listed in names.items() for name in listed.split()}


RULES: dict[type[Struct], dict[str, Rule]] = {
    Run: field_rules(
        kept="""suite git_sha fingerprint role pull_request shard id ran_at complete suspect
            drifted batches isolation dirty suite_size regressed beside against branch unsure
            waiting own_files""",
        records="trials footprint",
        name="agent_model mcp_tools",
        private="ignored",
    ),
    Footprint: field_rules(
        kept="""opened listed imported_from written installed untracked stimuli exact code services
            made has_gateway read_earlier"""
    ),
    Trial: field_rules(kept="case_id stimulus rules purpose", records="answer grade"),
    Grade: field_rules(
        kept="status graded_by check turn scores missed",
        records="judgements ratings",
        reason="reason",
    ),
    Judgement: field_rules(
        kept="key model passed confident rating", name="criterion", reason="reason"
    ),
    Answer: field_rules(
        kept="""id seconds whole lacks_results lacks_args cost_usd calls_deduced gist was_held
            length error_kind""",
        records="tool_calls usage turns model_calls",
        name="model revision",
        words="output data state",
        reason="error first_error",
        private="log",
    ),
    Turn: field_rules(kept="calls", words="input output"),
    ToolCall: field_rules(kept="failed", name="name", words="args", private="result"),
    ModelCall: field_rules(
        kept="digest seconds asker replayed binary cost_usd billed_usd key endpoint kind dates",
        records="usage",
        name="model content_type",
        reason="error",
        sealed="sealed",
        private="request reply",
    ),
    Usage: field_rules(
        kept="""input_tokens output_tokens cache_read_tokens cache_write_tokens
            hour_write_tokens web_searches audio_seconds"""
    ),
}


class PersonalDataMasker:
    """Masks email addresses and phone, card and account numbers that the repository lacks.

    Those that it holds, such as a test customer's, are public already. `search` gives the
    repository's matches of a pattern. It is called once, and only if there is something to mask.
    """

    def __init__(self, search: Callable[[str], Iterable[str]] = lambda pattern: ()) -> None:
        self._search = search

    @classmethod
    def for_repository(cls, repo: "Repository", commits: Iterable[str]) -> "PersonalDataMasker":
        """Return a masker that leaves what the checkout or any of these commits holds."""

        def search(pattern: str) -> list[str]:
            trees = [repo.tree(sha) for sha in set(map(repo.commit, {"HEAD", *commits})) if sha]
            names = [name for tree in trees for path in tree.files for name in path.split("/")]
            # A file's name, such as logo@2x.png, can look like an address.
            return [each for tree in trees for each in tree.matches(pattern)] + names

        return cls(search)

    def mask(self, value: T) -> T:
        """Return a text, record or plain data masked; the same object if nothing had to be."""
        result: T = map_strings(value, self._mask_text)
        return result

    def _mask_text(self, text: str, key: str) -> str:
        if not _MAY_HOLD_ANY.search(text):
            return text
        from goldgate.records.personal import personal_data

        found = ((start, end) for start, end, _ in personal_data(text, key))
        extents = [
            extent for extent in found if _identity(text[slice(*extent)]) not in self._in_repository
        ]
        return masked(text, extents) if extents else text

    @cached_property
    def _in_repository(self) -> set[str]:
        found = set(self._search(_CANDIDATE))
        return {_identity(word) for each in found for word in _ESCAPE.split(each)}


class Masker:
    """Applies RULES to runs and their parts.

    With `personal_data` it masks for publishing, and without it for the local store. `answers` is
    the setting `publish_answers`.
    """

    def __init__(
        self, personal_data: PersonalDataMasker | None = None, *, answers: bool = True
    ) -> None:
        self._personal_data, self._answers = personal_data, answers
        self.text = Redactor().text

    def run(self, run: Run) -> Run:
        """Return the whole run, masked."""
        return replace(self.header(run), trials=list(map(self.trial, run.trials)))

    def outline(self, run: Run) -> Run:
        """Return the masked run with only the ids of its answers."""
        return replace(self.header(run), trials=list(map(self.grade, run.trials)))

    def header(self, run: Run) -> Run:
        """Return the masked run without its trials."""
        return self._record(replace(run, trials=[]), Redactor())

    def trial(self, trial: Trial) -> Trial:
        return replace(self.grade(trial), answer=self.answer(trial.answer))

    def grade(self, trial: Trial) -> Trial:
        """Return the masked trial with only the id of its answer."""
        bare = replace(trial, answer=Answer(whole=False, id=trial.answer.id))
        grade = trial.grade
        says_why = grade and (grade.reason or grade.judgements or grade.ratings)
        return self._record(bare, _redactor_of(trial.answer)) if says_why else bare

    def answer(self, given: Answer) -> Answer:
        masked = self._record(given, _redactor_of(given))
        return (
            given if masked is given and self._answers else self._with_losses_noted(masked, given)
        )

    def judgement(self, judgement: Judgement) -> Judgement:
        return self._record(judgement, Redactor())

    def _with_losses_noted(self, masked: Answer, given: Answer) -> Answer:
        """Return the masked answer, marked with what a check can no longer rely on."""
        whole = given.whole and self._answers and masked.conduct == given.conduct
        pairs = zip(masked.calls, given.calls, strict=False)
        lost = given.lacks_results or any(new.result != old.result for new, old in pairs)
        return replace(masked, whole=whole, lacks_results=lost)

    def _record(self, record: S, redactor: Redactor) -> S:
        news: dict[str, Any] = {}
        for name, rule in _fields_to_mask(type(record)):
            if (old := getattr(record, name)) in _EMPTY:
                continue
            if (new := self._apply(rule, old, redactor)) is NODEFAULT:
                new = _default(type(record), name)
            if new is not old:
                news[name] = new
        return replace(record, **news) if news else record

    def _apply(self, rule: Rule | None, value: Any, redactor: Redactor) -> Any:
        """Return the value as the rule leaves it, or NODEFAULT if it is to be dropped."""
        match rule:
            case Rule.RECORDS if isinstance(value, Struct):
                return self._record(value, redactor)
            case Rule.RECORDS:
                records = [self._record(each, redactor) for each in value]
                same = all(new is old for new, old in zip(records, value, strict=True))
                return value if same else type(value)(records)
            case Rule.NAME:
                return redactor.data(value)
            case Rule.PRIVATE if not self._personal_data:
                return redactor.data(value)
            case Rule.WORDS | Rule.REASON if self._answers:
                masked = redactor.data(value)
                return self._personal_data.mask(masked) if self._personal_data else masked
            case Rule.REASON:
                return WITHHELD_REASON
            case Rule.SEALED if self._answers or is_keyed(value):
                return value
        return NODEFAULT


@cache  # most fields are KEPT, and looking at each takes a third longer
def _fields_to_mask(kind: type[Struct]) -> list[tuple[str, Rule | None]]:
    """Return each field that is not KEPT, with its rule if it has one."""
    rules = ((name, RULES.get(kind, {}).get(name)) for name in kind.__struct_fields__)
    return [(name, rule) for name, rule in rules if rule is not Rule.KEPT]


def _default(kind: type[Struct], name: str) -> Any:
    """Return the value that a dropped field takes."""
    field = _fields(kind)[name]
    if field.default_factory is not NODEFAULT:
        return field.default_factory()
    return "" if field.default is NODEFAULT else field.default


@cache  # msgspec evaluates the type hints each time
def _fields(kind: type[Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(kind)}


def _redactor_of(answer: Answer) -> Redactor:
    """Return a redactor that also knows the secrets in the answer's arguments and state."""
    tables = [call.args for call in answer.calls if call.args]
    return Redactor.of([tables, answer.state]) if tables or answer.state else Redactor()


def _identity(text: str) -> str:
    """Return a form of the value that ignores a country code, spaces and capitals."""
    text = text.replace("%40", "@")
    return text.lower().strip(".!?_-{}\t\r") if "@" in text else re.sub(r"\D", "", text)[-9:]
