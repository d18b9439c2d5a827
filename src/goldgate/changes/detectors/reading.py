"""Read one file: its prompts, models and tools, and a digest that ignores its layout."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from goldgate.changes.detectors import formats, paths, python, rules, vocabulary
from goldgate.changes.detectors.paths import Language
from goldgate.changes.detectors.syntax import (
    Certainty,
    Kind,
    Mark,
    Node,
    Role,
    UnparsableError,
)

_LARGEST_SEARCHED = 2_000_000  # beyond this a file is data or a bundle, whatever its suffix
_MAY_BE_PROMPT = re.compile(r"\.(j2|jinja2?|hbs|mustache|txt)$|(^|/)(agents|roles)/[^/]+$")
# Dependencies that a script declares in a comment, which `uv run` installs.
_INLINE_MANIFEST = re.compile(rb"^# /// script$.*?^# ///$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True, slots=True)
class Finding:
    """A prompt, model or tool in a file. It is a `Mark`, with digests in place of the nodes."""

    kind: Kind
    name: str
    line: int
    end_line: int
    certainty: Certainty
    is_code_too: bool
    is_name_known: bool
    value: str
    expression: str
    parts: dict[str, str]
    """A digest for each part, such as a tool's description and its parameters."""


class Token(NamedTuple):
    text: str
    line: int
    finding: tuple[str, str] | None = None
    """The kind and name of the finding that this token stands in for."""


@dataclass(frozen=True, slots=True)
class Reading:
    """What the detectors make of one file."""

    digest: str
    findings: tuple[Finding, ...] = ()
    is_found: bool = False
    """Whether the findings are enough to take the file for part of an agent."""
    outline: tuple[Token, ...] = ()
    """The file's tokens, with each finding replaced by a single one."""
    is_prompt: bool = False
    """Whether the rest of the file is prompt text, and not code."""


def read(path: str, data: bytes, *, as_prompt: bool = False) -> Reading:
    """Return what the detectors find in a file. With `as_prompt`, all of it is a prompt."""
    root, marks, is_prompt = _parse_and_mark(path, data, as_prompt)
    splitter = _Splitter(marks)
    splitter.visit(root, [splitter.outline])
    best = max((mark.certainty for mark in marks), default=None)
    is_found = best is Certainty.SURE or (
        best is Certainty.LIKELY
        and (paths.says_prompt(path) or vocabulary.names_provider(" ".join(splitter.everything)))
    )
    return Reading(
        digest=_digest(splitter.everything),
        findings=tuple(splitter.finding(mark) for mark in marks),
        is_found=is_found,
        outline=tuple(splitter.outline),
        is_prompt=is_prompt,
    )


def meaning(path: str, data: bytes) -> str:
    """Return a digest of the file that layout and comments do not affect."""
    shape = [f"{len(node.children)} {node.token}" for node in syntax_of(path, data).walk()]
    return _digest([*shape, *map(repr, _INLINE_MANIFEST.findall(data))])


@lru_cache(maxsize=32)  # a changed file's meaning is compared first, and then it is read
def syntax_of(path: str, data: bytes) -> Node:
    """Return the file's syntax tree. One that does not parse is searched for strings instead."""
    if _is_opaque(data):
        return Node(Role.OTHER, hashlib.sha256(data).hexdigest(), 0, 0)
    try:
        return _parse(paths.language_of(path), data)
    except (UnparsableError, RecursionError):
        return formats.search(_decoded(data))


def _parse(language: Language, data: bytes) -> Node:
    source = _decoded(data)
    match language:
        case Language.PYTHON:
            return python.parse(data)
        case Language.TYPESCRIPT | Language.JSX:
            from goldgate.changes.detectors import javascript

            return javascript.parse(data, jsx=language is Language.JSX)
        case Language.YAML:
            from goldgate.changes.detectors import yaml_documents

            return yaml_documents.parse(data)
        case Language.JSON:
            return formats.parse_json(source)
        case Language.TOML:
            return formats.parse_toml(source)
        case Language.ENV:
            return formats.parse_env(source)
    return formats.search(source)


def _parse_and_mark(path: str, data: bytes, as_prompt: bool) -> tuple[Node, list[Mark], bool]:
    """Return the file's tree, its marks, and whether the unmarked rest is prompt text."""
    if _is_opaque(data):
        return syntax_of(path, data), [], as_prompt
    source = _decoded(data)
    language, says_prompt = paths.language_of(path), paths.says_prompt(path)
    is_unknown_prompt = language is Language.UNKNOWN and says_prompt
    if as_prompt or language is Language.PROSE or (is_unknown_prompt and source[:2] != "#!"):
        root = formats.parse_prompt(source)
        marks = [mark for mark in rules.mark(root, path) if mark.value]
        if as_prompt or says_prompt or _addresses_a_model(path, source):
            marks.append(Mark("prompt", "", root))
        return root, marks, True
    is_prompt = says_prompt and not paths.is_source(path)
    root = syntax_of(path, data)
    try:
        return root, rules.mark(root, path), is_prompt
    except RecursionError:
        root = formats.search(source)
        return root, rules.mark(root, path), is_prompt


def _addresses_a_model(path: str, source: str) -> bool:
    """Return whether a text file reads like a prompt, as with "You are a ..."."""
    opening = re.sub(r"\A---.*?\n---|^#[^\n]*", "", source[:2000], flags=re.DOTALL | re.MULTILINE)
    if vocabulary.has_persona(opening.strip()[:200]):
        return True
    if not _MAY_BE_PROMPT.search(path) or vocabulary.count_words(source) < 7:
        return False
    cues = vocabulary.count_cues(source[:1000])
    opens_with_order = vocabulary.is_jinja(source) and vocabulary.opens_with_order(opening)
    return cues >= 3 or opens_with_order or vocabulary.has_persona(source[:4000])


def _is_opaque(data: bytes) -> bool:
    """Return whether the file is binary, or too large to parse."""
    return len(data) > _LARGEST_SEARCHED or b"\0" in data[:8000]


def _decoded(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="surrogateescape")


def _digest(pieces: Iterable[str]) -> str:
    joined = "".join([f"{len(piece)}:{piece}" for piece in pieces])
    return hashlib.sha256(joined.encode(errors="surrogatepass")).hexdigest()


class _Splitter:
    """Splits a tree's tokens into those of each finding, and the outline that is left."""

    def __init__(self, marks: list[Mark]) -> None:
        self.everything: list[str] = []
        self.outline: list[Token] = []
        self._tokens: dict[Mark, dict[str, list[Token]]] = {m: defaultdict(list) for m in marks}
        self._marks = {mark.node: mark for mark in marks}
        self._parts = {
            node: (mark, part)
            for mark in marks
            if not mark.is_code_too
            for node, part in mark.parts.items()
        }

    def visit(self, node: Node, sinks: list[list[Token]]) -> None:
        """Append the tokens of a node to each list in `sinks`, less those that a mark claims."""
        if node in self._parts:
            owner, part = self._parts[node]
            sinks = [self._tokens[owner][part] if part else self.outline]
        if mark := self._marks.get(node):
            own = self._tokens[mark]["definition"]
            if mark.is_code_too:
                sinks = [*sinks, own]
            else:
                for sink in sinks:
                    sink.append(Token("", node.line, (mark.kind, mark.name)))
                sinks = [own]
        self.everything.append(opening := "(" + node.token)
        for sink in sinks:
            sink.append(Token(opening, node.line))
        for child in node.children:
            self.visit(child, sinks)
        self.everything.append(")")
        for sink in sinks:
            sink.append(Token(")", node.end_line))

    def finding(self, mark: Mark) -> Finding:
        parts = {
            part: _digest(token.text for token in tokens if not token.finding)
            for part, tokens in self._tokens[mark].items()
        }
        return Finding(
            kind=mark.kind,
            name=mark.name,
            line=mark.node.line,
            end_line=mark.node.end_line,
            certainty=mark.certainty,
            is_code_too=mark.is_code_too,
            is_name_known=mark.is_name_known,
            value=mark.value,
            expression=mark.expression,
            parts=parts,
        )
