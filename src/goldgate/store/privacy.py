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

WITHHELD = "withheld (publish_answers = false)"


class Rule(Enum):
    KEPT = auto()  # ids, hashes and numbers, on which history joins: as they are
    RECORDS = auto()  # one record or several, each under its own rules
    NAME = auto()  # less secrets
    WORDS = auto()  # less secrets; published less personal data, or withheld
    REASON = auto()  # like WORDS, but that there was one is always published
    SEALED = auto()  # encrypted, so as it is; with answers withheld, only if a key is in the seal
    PRIVATE = auto()  # less secrets, and never published


def _rules(**names: str) -> dict[str, Rule]:
    return {name: Rule[rule.upper()] for rule, listed in names.items() for name in listed.split()}


RULES: dict[type[Struct], dict[str, Rule]] = {
    Run: _rules(
        kept="""suite git_sha fingerprint role pull_request shard id ran_at complete suspect
            drifted batches isolation dirty suite_size regressed beside against branch unsure
            waiting""",
        records="trials footprint",
        name="agent_model mcp_tools",
    ),
    Footprint: _rules(
        kept="""opened listed imported_from written installed untracked stimuli exact code services
            made has_gateway"""
    ),
    Trial: _rules(kept="case_id stimulus rules purpose", records="answer grade"),
    Grade: _rules(
        kept="status graded_by check turn scores missed",
        records="judgements ratings",
        reason="reason",
    ),
    Judgement: _rules(kept="key model passed confident rating", name="criterion", reason="reason"),
    Answer: _rules(
        kept="""id seconds whole lacks_results lacks_args cost_usd calls_deduced gist was_held
            length error_kind""",
        records="tool_calls usage turns model_calls",
        name="model revision",
        words="output data state",
        reason="error first_error",
        private="log",
    ),
    Turn: _rules(kept="calls", words="input output"),
    ToolCall: _rules(kept="failed", name="name", words="args", private="result"),
    ModelCall: _rules(
        kept="digest seconds asker replayed binary cost_usd billed_usd key endpoint kind dates",
        records="usage",
        name="model content_type",
        reason="error",
        sealed="sealed",
        private="request reply",
    ),
    Usage: _rules(
        kept="""input_tokens output_tokens cache_read_tokens cache_write_tokens
            hour_write_tokens web_searches audio_seconds"""
    ),
}


# Applying the privacy rules to a run, for the local store or for the remote.


S = TypeVar("S", bound=Struct)

_EMPTY = (None, UNSET, "", ())


class Masker:
    """With `strangers` it masks for publishing, and else for the local store."""

    def __init__(
        self, strangers: "PersonalDataMasker | None" = None, *, answers: bool = True
    ) -> None:
        self._strangers, self._answers = strangers, answers
        self.text = Redactor().text

    def run(self, run: Run) -> Run:
        return replace(self.header(run), trials=list(map(self.trial, run.trials)))

    def outline(self, run: Run) -> Run:
        """The run with only the ids of its answers."""
        return replace(self.header(run), trials=list(map(self.grade, run.trials)))

    def header(self, run: Run) -> Run:
        """The run without its trials."""
        return self._record(replace(run, trials=[]), Redactor())

    def trial(self, trial: Trial) -> Trial:
        return replace(self.grade(trial), answer=self.answer(trial.answer))

    def grade(self, trial: Trial) -> Trial:
        """The trial with only the id of its answer."""
        bare = replace(trial, answer=Answer(whole=False, id=trial.answer.id))
        grade = trial.grade
        says_why = grade and (grade.reason or grade.judgements or grade.ratings)
        return self._record(bare, _redactor_of(trial.answer)) if says_why else bare

    def answer(self, given: Answer) -> Answer:
        masked = self._record(given, _redactor_of(given))
        return given if masked is given and self._answers else self._with_losses(masked, given)

    def judgement(self, judgement: Judgement) -> Judgement:
        return self._record(judgement, Redactor())

    def _with_losses(self, masked: Answer, given: Answer) -> Answer:
        """Says what a check can no longer rely on."""
        whole = given.whole and self._answers and masked.conduct == given.conduct
        pairs = zip(masked.calls, given.calls, strict=False)
        lost = given.lacks_results or any(new.result != old.result for new, old in pairs)
        return replace(masked, whole=whole, lacks_results=lost)

    def _record(self, record: S, redactor: Redactor) -> S:
        news: dict[str, Any] = {}
        for name, rule in _changeable(type(record)):
            if (old := getattr(record, name)) in _EMPTY:
                continue
            if (new := self._apply(rule, old, redactor)) is NODEFAULT:
                new = _default(type(record), name)
            if new is not old:
                news[name] = new
        return replace(record, **news) if news else record

    def _apply(self, rule: Rule | None, value: Any, redactor: Redactor) -> Any:
        """NODEFAULT drops the value."""
        match rule:
            case Rule.RECORDS if isinstance(value, Struct):
                return self._record(value, redactor)
            case Rule.RECORDS:
                records = [self._record(each, redactor) for each in value]
                same = all(new is old for new, old in zip(records, value, strict=True))
                return value if same else type(value)(records)
            case Rule.NAME:
                return redactor.data(value)
            case Rule.PRIVATE if not self._strangers:
                return redactor.data(value)
            case Rule.WORDS | Rule.REASON if self._answers:
                masked = redactor.data(value)
                return self._strangers.mask(masked) if self._strangers else masked
            case Rule.REASON:
                return WITHHELD
            case Rule.SEALED if self._answers or is_keyed(value):
                return value
        return NODEFAULT


@cache
def _changeable(kind: type[Struct]) -> list[tuple[str, Rule | None]]:
    rules = ((name, RULES.get(kind, {}).get(name)) for name in kind.__struct_fields__)
    return [(name, rule) for name, rule in rules if rule is not Rule.KEPT]


def _default(kind: type[Struct], name: str) -> Any:
    field = _fields(kind)[name]
    if field.default_factory is not NODEFAULT:
        return field.default_factory()
    return "" if field.default is NODEFAULT else field.default


@cache
def _fields(kind: type[Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(kind)}


def _redactor_of(answer: Answer) -> Redactor:
    tables = [call.args for call in answer.calls if call.args]
    return Redactor.of([tables, answer.state]) if tables or answer.state else Redactor()


# Personal data that the repository does not hold already, and so must not be published.


T = TypeVar("T")

# For git: whatever could be an address or a long number. Bytes beyond ASCII count as letters.
_CANDIDATE = r"""[^] "',:;<>()=`*|/[]+@[^] "',:;<>()=`*|/[]+|[0-9]([ ()./-]{0,2}[0-9]){6,}"""
_ESCAPE = re.compile(r"\\+[nrt]?")
_MAY_HOLD_ANY = re.compile(r"[@%\d](?:(?<=@)|(?<=%)40|(?:\D{0,2}\d){6})")


class PersonalDataMasker:
    """`search` gives the repository's matches of a pattern. It is asked once, and only at need."""

    def __init__(self, search: Callable[[str], Iterable[str]] = lambda pattern: ()) -> None:
        self._search = search

    @classmethod
    def for_repository(cls, repo: "Repository", commits: Iterable[str]) -> "PersonalDataMasker":
        """Those who stand neither in the checkout nor in any of these commits."""

        def search(pattern: str) -> list[str]:
            trees = [repo.tree(sha) for sha in set(map(repo.commit, {"HEAD", *commits})) if sha]
            names = [name for tree in trees for path in tree.files for name in path.split("/")]
            # A file's name, such as logo@2x.png, can look like an address.
            return [each for tree in trees for each in tree.matches(pattern)] + names

        return cls(search)

    def mask(self, value: T) -> T:
        """A text, a record or plain data; the same object if it holds nothing personal."""
        result: T = map_strings(value, self._hide)
        return result

    def _hide(self, text: str, key: str) -> str:
        if not _MAY_HOLD_ANY.search(text):
            return text
        from goldgate.records.personal import personal_data

        found = ((start, end) for start, end, _ in personal_data(text, key))
        spans = [span for span in found if _identity(text[slice(*span)]) not in self._known]
        return masked(text, spans) if spans else text

    @cached_property
    def _known(self) -> set[str]:
        found = set(self._search(_CANDIDATE))
        return {_identity(word) for each in found for word in _ESCAPE.split(each)}


def _identity(text: str) -> str:
    """The same with or without a country code, spaces or capitals."""
    text = text.replace("%40", "@")
    return text.lower().strip(".!?_-{}\t\r") if "@" in text else re.sub(r"\D", "", text)[-9:]
