"""What a path says of a file: its language, and whether it is a prompt, a doc or a test."""

import posixpath
import re
from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import cache

from goldgate.changes.detectors import vocabulary


class Language(Enum):
    PYTHON = auto()
    TYPESCRIPT = auto()
    JSX = auto()  # and plain JavaScript, which may hold JSX under any suffix
    OTHER_SOURCE = auto()
    YAML = auto()
    TOML = auto()
    JSON = auto()
    ENV = auto()
    PROSE = auto()
    UNKNOWN = auto()


_SUFFIXES = {
    Language.PYTHON: "py",
    Language.TYPESCRIPT: "ts mts cts",
    Language.JSX: "js jsx mjs cjs tsx",
    Language.OTHER_SOURCE: "go rs rb java kt scala cs fs php swift dart ex exs clj lua r jl c cc "
    "cpp h hpp vue svelte baml",
    Language.YAML: "yaml yml",
    Language.TOML: "toml",
    Language.JSON: "json",
    Language.ENV: "env",
    Language.PROSE: "md mdx markdown txt text rst j2 jinja jinja2 prompt prompty poml hbs "
    "handlebars mustache liquid tmpl",
}
_LANGUAGES = {s: language for language, names in _SUFFIXES.items() for s in names.split()}
_SOURCE = {Language.PYTHON, Language.TYPESCRIPT, Language.JSX, Language.OTHER_SOURCE}

_HOUSEKEEPING = re.compile(
    r"""
    (^|/)(node_modules|site-packages|\.venv|\.yarn|\.next|\.vscode|\.idea|\.devcontainer|\.cursor
         |\.changeset|\.husky|\.circleci|__(tests|mocks|snapshots)__|[\w.-]+\.egg-info)/
    | (^|/)(package(-lock)?\.json|pnpm-lock\.yaml|npm-shrinkwrap\.json|go\.(sum|mod)|mkdocs\.yml
           |(requirements|constraints)[\w.-]*\.txt|tsconfig[\w.]*\.json|\.[a-z-]*ignore
           |\.cursorrules|\.pre-commit-config\.yaml|\.gitlab-ci\.yml)$
    | \.(lockb?|min\.js|map|d\.ts|pyi|snap|log|png|jpe?g|gif|webp|ico|mp[34]|mov|wav|woff2?|[ot]tf)$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PROJECT_NOTES = re.compile(
    r"(^|/)(readme|changelog|changes|contributing|licen[cs]e|notice|code_of_conduct)"
    r"(([._-][\w-]+)?\.(mdx?|rst|txt)|[_-][a-z]{2})?$",
    re.IGNORECASE,
)
_DOC_OR_TEST_PATTERN = r"""
    (^|/)(docs?|documentation|tests?|__tests__|testdata|e2e|cypress|\.github|\.vscode|\.idea)/
    | (^|/)(test_[^/]*\.py|conftest\.py|(AGENTS|CLAUDE|GEMINI|SECURITY)\.md|\.gitignore)$
    | [._](tests?|spec|stories)\.(py|go|rb|[cm]?[jt]sx?)$
"""
_DOC_OR_TEST = re.compile(_DOC_OR_TEST_PATTERN, re.VERBOSE)
_NOT_SEARCHED = re.compile(
    rf"""
    {_DOC_OR_TEST_PATTERN} | (^|/)(\.claude|locales?|i18n|mocks|fixtures|cassettes)/
    | (^|/)(mock|fake|dummy|stub)s?([_-]?(llm|model|client|provider|data)s?)?\.(py|ts|js)$
    | (^|/)((unit)?tests?\.py|action\.ya?ml)$ | [._](tests?|spec|mock)\.\w+$
    | (^|[/_-])(results|outputs|logs)/.*\.(json|md|txt)$
    | \.(ipynb|css|scss|less|svg|html?|csv|tsv|jsonl|ndjson|sql|pot?|patch|diff|pdf|docx|zip|gz)$
    """,
    re.VERBOSE,
)
_SCRIPT = re.compile(r"\.(sh|bash|zsh|pl|awk|mk)$|(^|/)([Mm]akefile|[Jj]ustfile)$")
_PROMPT_HINT = re.compile("|".join([*vocabulary.PROMPT_WORDS, "system", "skill", "poml"]))
_GUIDE = re.compile(r"prompts?[_-](guide|engineering|tips)\.mdx?$", re.IGNORECASE)
_TEMPLATE_OF_CODE = re.compile(r"\.(html?|css|js|py|sh|conf|sql|xml|service)\.\w+$")


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Return a test for paths against `.gitignore` patterns, as in `watch` and `ignore`."""
    if not (lines := list(patterns)):
        return lambda _: False
    import pathspec

    return pathspec.GitIgnoreSpec.from_lines(lines).match_file


@cache
def language_of(path: str) -> Language:
    name = posixpath.basename(path).lower()
    if name.startswith((".env", "env.example", "env.sample")) or ".env." in name:
        return _LANGUAGES.get(name.rpartition(".")[2], Language.ENV)
    return _LANGUAGES.get(posixpath.splitext(name)[1][1:], Language.UNKNOWN)


def is_source(path: str) -> bool:
    return language_of(path) in _SOURCE


def is_prose(path: str) -> bool:
    return language_of(path) is Language.PROSE


def is_page(path: str) -> bool:
    """Return whether the file is part of a web page, such as a React component."""
    is_component = path.endswith(".js") and "/components/" in f"/{path}"
    return is_component or path.endswith((".tsx", ".jsx", ".vue", ".svelte"))


def is_logic(path: str) -> bool:
    """Return whether the file is source that could take part in an answer, unlike a page."""
    return is_source(path) and not is_page(path)


def is_parsed_code(path: str) -> bool:
    """Return whether the file is in a programming language that goldgate can parse."""
    return language_of(path) in (Language.PYTHON, Language.TYPESCRIPT, Language.JSX)


def is_script(path: str) -> bool:
    return _SCRIPT.search(path) is not None


def is_program(path: str) -> bool:
    return is_source(path) or is_script(path)


def is_project_note(path: str) -> bool:
    """Return whether the file is a README, changelog, licence or the like."""
    notes = _PROJECT_NOTES.search(path)
    return notes is not None and (notes[2].lower() == "readme" or not _in_prompt_folder(path))


def is_housekeeping(path: str) -> bool:
    """Return whether the file holds no prompt whatever its words, as with a lock file or README."""
    return is_project_note(path) or _HOUSEKEEPING.search(path) is not None


def is_doc_or_test(path: str) -> bool:
    """Return whether the file is plainly a doc or a test, and so of no use to an agent."""
    found = _DOC_OR_TEST.search(path)
    is_one = found is not None and not _in_prompt_folder(path[: found.start()] + "/")
    return is_one or is_project_note(path)


@cache
def is_searched(path: str) -> bool:
    """Return whether to run the detectors on a file that the agent is not known to use."""
    if is_housekeeping(path):
        return False
    found = _NOT_SEARCHED.search(path)
    # prompts/docs/summary.md is a prompt, while docs/prompts/summary.md is about one.
    return not found or (not is_source(path) and _in_prompt_folder(path[: found.start()] + "/"))


@cache
def says_prompt(path: str) -> bool:
    """Return whether the file's name or folder suggests a prompt."""
    if not _PROMPT_HINT.search(path.lower()):
        return False  # the quick way out, for nearly every file of a large repository
    name = posixpath.basename(path)
    stem, suffix = posixpath.splitext(name)
    if suffix in (".prompt", ".prompty", ".poml") or name == "SKILL.md":
        return True
    if (_TEMPLATE_OF_CODE.search(name) or is_page(name)) and not _in_prompt_folder(path):
        return False
    if _GUIDE.search(name) and not _in_prompt_folder(path):
        return False
    names = [stem, stem.partition(".")[0]]
    leads = is_prose(path) and vocabulary.words(stem)[:1] == ("prompt",)
    return leads or any(map(vocabulary.names_prompt, names)) or _in_prompt_folder(path)


def says_tool(path: str) -> bool:
    return not {"tool", "toolkit"}.isdisjoint(vocabulary.words(path))


def _in_prompt_folder(path: str) -> bool:
    return any(f != "system" and vocabulary.names_prompt(f) for f in path.split("/")[:-1])
