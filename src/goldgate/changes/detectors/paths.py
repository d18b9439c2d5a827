"""What a path says of a file: its language, and whether it is a prompt, a doc or a test."""

import posixpath
import re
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

_NEVER_THE_AGENT = re.compile(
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
_DOC_OR_TEST_FOLDER = r"(^|/)(docs?|documentation|tests?|testdata|e2e|cypress|fixtures|cassettes)/"
_DOCS_AND_TESTS = re.compile(
    rf"""
    {_DOC_OR_TEST_FOLDER} | (^|/)(\.claude|locales?|i18n|mocks)/
    | (^|/)(mock|fake|dummy|stub)s?([_-]?(llm|model|client|provider|data)s?)?\.(py|ts|js)$
    | (^|/)(test_[^/]*\.py|conftest\.py|(unit)?tests?\.py|(AGENTS|CLAUDE|GEMINI)\.md|action\.ya?ml)$
    | [._](tests?|spec|mock|stories)\.\w+$
    | (^|[/_-])(results|outputs|logs)/.*\.(json|md|txt)$
    | \.(ipynb|css|scss|less|svg|html?|csv|tsv|jsonl|ndjson|sql|pot?|patch|diff|pdf|docx|zip|gz)$
    """,
    re.VERBOSE,
)
_BUILD_SCRIPT = re.compile(
    r"(^|/)(setup\.py|_*version_*\.py|noxfile\.py|\.\w+rc\.\w+"
    r"|(next|vite|vitest|jest|tailwind|postcss|eslint|prettier|playwright|webpack|babel|drizzle"
    r"|rollup|tsup)\.config\.\w+)$"
)
_PROMPT_HINT = re.compile("|".join([*vocabulary.PROMPT_WORDS, "system", "skill", "poml"]))
_GUIDE = re.compile(r"prompts?[_-](guide|engineering|tips)\.mdx?$", re.IGNORECASE)
_TEMPLATE_OF_CODE = re.compile(r"\.(html?|css|js|py|sh|conf|sql|xml|service)\.\w+$")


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
    is_component = path.endswith(".js") and "/components/" in f"/{path}"
    return is_component or path.endswith((".tsx", ".jsx", ".vue", ".svelte"))


def is_logic(path: str) -> bool:
    """Source that could take part in an answer, unlike a page or a build script."""
    return is_source(path) and not is_page(path) and not _BUILD_SCRIPT.search(path)


def is_housekeeping(path: str) -> bool:
    """Lock files, READMEs and the like: code that mentions one is seldom prompting with it."""
    if notes := _PROJECT_NOTES.search(path):
        return notes[2].lower() == "readme" or not _in_prompt_folder(path)
    return _NEVER_THE_AGENT.search(path) is not None


def is_doc_or_test(path: str) -> bool:
    return re.search(_DOC_OR_TEST_FOLDER, path) is not None


def is_includable(path: str) -> bool:
    """Text or data that code could load by name and pass to a model."""
    kinds = (Language.PROSE, Language.YAML, Language.TOML, Language.JSON)
    is_text = language_of(path) in kinds or path.endswith((".csv", ".jsonl", ".xml", ".html"))
    return is_text and not is_housekeeping(path) and not path.endswith("pyproject.toml")


@cache
def is_searched(path: str) -> bool:
    """Whether detectors look at a file of their own accord. Docs, tests and data are passed by."""
    if is_housekeeping(path):
        return False
    found = _DOCS_AND_TESTS.search(path)
    # prompts/docs/summary.md is a prompt, while docs/prompts/summary.md is about one.
    return not found or (not is_source(path) and _in_prompt_folder(path[: found.start()] + "/"))


@cache
def says_prompt(path: str) -> bool:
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
