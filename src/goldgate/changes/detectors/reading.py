"""Read one file: its findings, the digest of its normalised content and the files it mentions."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from goldgate.changes.detectors import json_and_toml, paths, python, rules, text, vocabulary
from goldgate.changes.detectors.marks import Certainty, Finding, Mark
from goldgate.changes.detectors.paths import Language
from goldgate.changes.detectors.syntax import Node, Role, UnparsableError

_LARGEST_SEARCHED = 2_000_000  # beyond this a file is data or a bundle, whatever its suffix
_MAY_BE_PROMPT = re.compile(r"\.(j2|jinja2?|hbs|mustache|txt)$|(^|/)(agents|roles)/[^/]+$")
_FILE_NAME = re.compile(r"[^\n\"'<>|]{1,200}\.[A-Za-z]\w{0,9}(?=(\?\w+)?$)")
_ANY_FILE = re.compile(r"((\*\*|\{\})/)?(\*|\{\})\.\w+")
_INCLUDE = re.compile(
    r"""(?:\b(?:include|extends|import|from|render)\b[ (:=]*["']?|file://|(?<!\S)@|\{\{ *> *)"""
    r"""((?<=["'])[^\n"']{1,200}\.\w+(?=["'])|[\w./-]{1,200}\.\w+)"""
)


class Token(NamedTuple):
    text: str
    line: int
    finding: tuple[str, str] | None = None
    """The kind and name of the finding that this token stands in for."""


@dataclass(frozen=True, slots=True)
class Reading:
    digest: str
    findings: tuple[Finding, ...] = ()
    is_found: bool = False
    """Whether the findings are enough to put the file on a surface."""
    outline: tuple[Token, ...] = ()
    """The normalised content, with one token in the place of each finding."""
    is_prompt: bool = False
    """Whether the outline is itself prompt text rather than code."""
    is_display: bool = False
    """Whether the file is a page, in which nothing but prompts and model ids can reach a model."""
    mentions: tuple[str, ...] = ()
    """Strings that may be the names of other files; `{}` and `*` stand for unknown parts."""

    def only_findings(self) -> "Reading":
        kept = tuple(f for f in self.findings if f.certainty > Certainty.POSSIBLE)
        return Reading(digest(f.name + f.parts["definition"] for f in kept), kept, self.is_found)


def read(path: str, data: bytes, *, as_prompt: bool = False) -> Reading:
    """`as_prompt` is for a file that is known to be sent to a model as it is."""
    return _assemble(path, _mark(path, data, as_prompt), outlined=True)


def summarise(path: str, data: bytes, *, as_prompt: bool = False) -> Reading:
    """A reading without its outline, which is too large to keep for every file."""
    return _assemble(path, _mark(path, data, as_prompt))


def summarise_if_marked(path: str, data: bytes) -> Reading | None:
    """None for a file that surely holds nothing, which saves most of the work of reading it."""
    marked = _mark(path, data, False)
    is_marked = any(mark.certainty > Certainty.POSSIBLE for mark in marked.marks)
    return _assemble(path, marked) if is_marked else None


class _Marked(NamedTuple):
    root: Node
    marks: list[Mark]
    is_prompt: bool
    prose: str | None = None


@lru_cache(maxsize=32)  # a changed file is summarised first, and then read in full
def _mark(path: str, data: bytes, as_prompt: bool) -> _Marked:
    if len(data) > _LARGEST_SEARCHED or b"\0" in data[:8000]:
        return _Marked(Node(Role.OTHER, hashlib.sha256(data).hexdigest(), 0, 0), [], as_prompt)
    source = data.decode("utf-8-sig", errors="surrogateescape")
    language, says_prompt = paths.language_of(path), paths.says_prompt(path)
    is_unknown_prompt = language is Language.UNKNOWN and says_prompt
    if as_prompt or language is Language.PROSE or (is_unknown_prompt and source[:2] != "#!"):
        root = text.parse_prompt(source)
        marks = [mark for mark in rules.mark(root, path) if mark.value]
        if as_prompt or says_prompt or _addresses_a_model(path, source):
            marks.append(Mark("prompt", "", root))
        return _Marked(root, marks, True, source)
    is_prompt = says_prompt and not paths.is_source(path)
    try:
        root = _parse(language, data, source)
        return _Marked(root, rules.mark(root, path), is_prompt)
    except (UnparsableError, RecursionError):
        root = text.search(source)
        return _Marked(root, rules.mark(root, path), is_prompt)


def digest(pieces: Iterable[str]) -> str:
    joined = "".join([f"{len(piece)}:{piece}" for piece in pieces])
    return hashlib.sha256(joined.encode(errors="surrogatepass")).hexdigest()


def _parse(language: Language, data: bytes, source: str) -> Node:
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
            return json_and_toml.parse_json(source)
        case Language.TOML:
            return json_and_toml.parse_toml(source)
        case Language.ENV:
            return text.parse_env(source)
    return text.search(source)


def _addresses_a_model(path: str, source: str) -> bool:
    opening = re.sub(r"\A---.*?\n---|^#[^\n]*", "", source[:2000], flags=re.DOTALL | re.MULTILINE)
    if vocabulary.has_persona(opening.strip()[:200]):
        return True
    if not _MAY_BE_PROMPT.search(path) or vocabulary.count_words(source) < 7:
        return False
    cues = vocabulary.count_cues(source[:1000])
    opens_with_order = vocabulary.is_jinja(source) and vocabulary.opens_with_order(opening)
    return cues >= 3 or opens_with_order or vocabulary.has_persona(source[:4000])


def _mentions(root: Node) -> list[str]:
    nodes = [node for node in root.walk() if node.text or node.name]
    written = {text for call in filter(_writes_file, nodes) for text in call.having(Role.TEXT)}
    strings = [node.text for node in nodes if node.role is Role.TEXT and node not in written]
    names = [name[0].removeprefix("file://") for s in strings if (name := _FILE_NAME.match(s))]
    # In `HERE / "docs" / "a.md"` and `Path("policies").glob("*.md")` the folder stands apart.
    names += [f"{a}/{b}" for a, b in pairwise(strings) if a.isidentifier() and _is_bare_name(b)]
    patterns = {name for name in names if _ANY_FILE.fullmatch(name)}
    folders = {s.strip("/") for s in strings if patterns and re.fullmatch(r"[\w./-]{1,80}", s)}
    names += [f"{f}/{pattern.rpartition('/')[2]}" for f in sorted(folders) for pattern in patterns]
    return names + [name for s in strings if "." in s for name in _INCLUDE.findall(s)]


def _writes_file(node: Node) -> bool:
    if node.name == "open":
        return any(mode.text in ("w", "wb") for mode in node.having(Role.TEXT))
    return node.name.endswith(("writeFile", "writeFileSync"))


def _is_bare_name(text: str) -> bool:
    return re.fullmatch(r"[^/*{}\n]{1,200}\.[A-Za-z]\w{0,9}", text) is not None


def _assemble(path: str, marked: _Marked, *, outlined: bool = False) -> Reading:
    root, marks = marked.root, marked.marks
    splitter = _Splitter(marks)
    splitter.visit(root, [splitter.outline] if outlined else [])
    best = max((mark.certainty for mark in marks), default=None)
    is_found = best is Certainty.SURE or (
        best is Certainty.LIKELY
        and (paths.says_prompt(path) or vocabulary.names_provider(" ".join(splitter.everything)))
    )
    mentions = _mentions(root) if marked.prose is None else _INCLUDE.findall(marked.prose)
    return Reading(
        digest=digest(splitter.everything),
        findings=tuple(splitter.finding(mark) for mark in marks),
        is_found=is_found,
        outline=tuple(splitter.outline) if outlined else (),
        is_prompt=marked.is_prompt,
        is_display=paths.is_page(path) and _is_display(root, marks),
        mentions=tuple(dict.fromkeys(mentions)),
    )


def _is_display(root: Node, marks: list[Mark]) -> bool:
    kinds = {mark.kind for mark in marks if mark.certainty > Certainty.POSSIBLE}
    if not kinds or "tool" in kinds or not any(n.role is Role.MARKUP for n in root.walk()):
        return False
    callees = [node.name for node in root.walk() if node.role is Role.CALL]
    # Servers render markup too, and may build prompts, but only a browser keeps state in hooks.
    in_browser = any(name.rpartition(".")[2] in ("useState", "useChat") for name in callees)
    return in_browser or (kinds == {"model"} and not any(map(vocabulary.calls_model, callees)))


class _Splitter:
    """Deals a tree's tokens out to their findings, and the rest to the outline."""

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
            part: digest(token.text for token in tokens if not token.finding)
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
            parts=parts,
        )
