"""What an agent needs from outside: its model's provider, keys, other programs and a database."""

import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple

from goldgate.config import variables
from goldgate.config.settings import Agent, JudgeSettings
from goldgate.llm import providers
from goldgate.llm.providers import Provider
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search.callables import Candidate
from goldgate.onboarding.search.code import Code
from goldgate.records.secret_detection import is_secret_name

_KEY = re.compile(r"\b[A-Z][A-Z0-9_]*_API_KEY\b")
_TRACING = re.compile(r"LANG(SMITH|CHAIN|FUSE)|LOGFIRE|SENTRY|OTEL")
_LOADS_DOTENV = re.compile(r"dotenv|env[_-]file|next dev")
_OTHER_PROGRAMS = re.compile(r"""["'](npx|node|docker)["' ]""")
_IS_COMPILED = re.compile(r"\b(psycopg2(?!-binary)|mysqlclient|pyaudio|llama.cpp.python)\b")


class Vendor(NamedTuple):
    """A provider of models, as `init` recognises it."""

    keys: tuple[str, ...]  # the usual one first
    code_pattern: str  # a regular expression that matches code which calls it
    url_variable: str = ""  # the variable that points its SDKs elsewhere
    judge: JudgeSettings | None = None  # None where goldgate cannot know which models it serves


def _from_table(provider: Provider) -> Vendor:
    keys = tuple(key for key in provider.keys if key.endswith("_API_KEY"))  # not its login tokens
    address = provider.url_variable if provider.judges else ""
    return Vendor(keys, provider.code_pattern, address, provider.judges)


ANTHROPIC = _from_table(providers.ANTHROPIC)
_IN_TABLE = [_from_table(each) for each in providers.PROVIDERS if each.code_pattern]
_MAKERS = [each for each in _IN_TABLE if each.judge]
# These serve others' models, often through others' SDKs, so one mention outweighs the SDK's.
_HOSTS = (
    *(each for each in _IN_TABLE if not each.judge),
    Vendor(("AWS_ACCESS_KEY_ID",), r"bedrock"),
    Vendor(("OPENROUTER_API_KEY",), r"openrouter"),
    Vendor(("GROQ_API_KEY",), r"groq"),
    Vendor(("DEEPSEEK_API_KEY",), r"deepseek"),
)


class Needs(NamedTuple):
    """The provider, variables and programs that an agent seems to need."""

    vendor: Vendor | None = None
    keys: tuple[str, ...] = ()  # the API keys that its code names, with the model's first
    optional_secrets: tuple[str, ...] = ()  # others that the project's example `.env` lists
    required: tuple[str, ...] = ()  # other variables, without which it does not start
    dotenv: Mapping[str, str] = {}  # what the agent loads by itself
    needs_runner: bool = False  # the action's container lacks a program that it uses

    @property
    def model_key(self) -> tuple[str, ...]:
        """The name of the model's key, or nothing if the provider is not known."""
        return self.keys[:1] if self.vendor else ()

    @property
    def judge(self) -> JudgeSettings:
        """The judges of the agent's own provider, so that one key serves; else the default ones."""
        return (self.vendor and self.vendor.judge) or JudgeSettings()


def needs_of(files: ProjectFiles, code: Code, chosen: Candidate) -> Needs:
    """Return what an agent seems to need, by its code, its manifest and its example `.env`."""
    path, source = chosen.path, chosen.agent.stated_model or _source_of(code, chosen)
    manifest, example = files.text(files.manifest(path)), files.text(files.example_env(path))
    in_example = [
        name for name in re.findall(r"(?m)^(\w+) *=", example) if not _TRACING.match(name)
    ]
    in_code = [key for key in dict.fromkeys(_KEY.findall(source)) if not _TRACING.match(key)]
    mentioned = list(dict.fromkeys([*in_code, *in_example]))

    vendor = _sole_host(in_example) or _vendor(source) or _vendor(manifest)
    own = [key for key in (*mentioned, *vendor.keys) if key in vendor.keys] if vendor else []
    # The keys of the other providers that it could be set to use are not needed.
    model_keys = {key for each in (*_MAKERS, *_HOSTS) for key in each.keys}
    keys = (*own[:1], *(key for key in in_code if key not in model_keys))
    required = tuple(name for name in _required(source) if name not in keys)
    accounted_for = {*keys, *model_keys, *required}
    optional = tuple(n for n in mentioned if is_secret_name(n) and n not in accounted_for)

    dotenv = _dotenv(files, path) if _LOADS_DOTENV.search(source) else {}
    needs_runner = bool(_OTHER_PROGRAMS.search(source) or _IS_COMPILED.search(manifest))
    return Needs(vendor, keys, optional, required, dotenv, needs_runner)


def _dotenv(files: ProjectFiles, path: str) -> dict[str, str]:
    """Return the variables in the `.env` and `.env.local` that are nearest above a path."""
    values: dict[str, str] = {}
    if found := files.nearest(path, ".env.local", ".env"):
        for name in (".env", ".env.local"):
            values |= variables.in_dotenv(
                files.text(posixpath.join(posixpath.dirname(found), name))
            )
    return values


def _source_of(code: Code, chosen: Candidate) -> str:
    """Return the text of the files that the agent uses; of all files, if its entry is unknown."""
    used = code.reach(chosen.entry) if chosen.entry else []
    paths = dict.fromkeys(each.path for each in used) or code.outlines
    return "\n".join([str(chosen.agent.program), *(code.outlines[path].text for path in paths)])


def _required(source: str) -> list[str]:
    """Return the environment variables that Python code reads with no default."""
    names = re.findall(r"""environ\[["'](\w+)["']\](?! *=[^=])""", source)
    for body in re.findall(r"\(BaseSettings\):\n((?:(?:[ \t].*)?\n)*)", source):
        if "env_prefix" not in body:
            names += [name.upper() for name in re.findall(r"(?m)^    (\w+): [^=\n]+$", body)]
    return [*dict.fromkeys(names)]


def _sole_host(listed: list[str]) -> Vendor | None:
    """Return the host, such as a gateway, whose key is the only model key among these names."""
    vendors = [each for each in (*_MAKERS, *_HOSTS) if {*each.keys} & {*listed}]
    return vendors[0] if len(vendors) == 1 and vendors[0].judge is None else None


def _vendor(text: str) -> Vendor | None:
    """Return the one host that a text mentions, or else the maker that it mentions most."""

    # Code that mentions every maker offers a choice, so a host in it is only one more option.
    def count(vendor: Vendor) -> int:
        return len(re.findall(vendor.code_pattern, text, re.IGNORECASE))

    hosts, maker = [*filter(count, _HOSTS)], max(_MAKERS, key=count)
    if len(hosts) == 1 and sum(map(bool, map(count, _MAKERS))) < len(_MAKERS):
        return hosts[0]
    return maker if count(maker) else None


# The database


_ENGINES = {
    "Postgres": r"postgres|psycopg|asyncpg|\bpg\b",
    "MySQL": r"mysql|mariadb",
    "MongoDB": r"mongo",
    "SQLite": r"sqlite",
}
_ORM = re.compile(r"sql|(\b|type)orm\b|prisma|sequelize|knex|django/db")
_ADDRESS = re.compile(r"\b(?:[A-Z]+_)*(?:DATABASE|DB|POSTGRES|MYSQL|MONGO)[A-Z_]*_(?:UR[LI]|DSN)\b")
_MIGRATIONS = r"(^|/)(migrations|alembic|drizzle)/"


class Database(NamedTuple):
    engines: list[str]  # empty if the source does not say
    variable: str | None  # the environment variable that holds its address
    migrations: str | None  # the folder of its migrations

    @property
    def what(self) -> str:
        """A description, such as "a Postgres database at $DATABASE_URL"."""
        what = f"a {self.engines[0]} database" if len(self.engines) == 1 else "a database"
        what += f" at ${self.variable}" if self.variable else ""
        return what + (f", with migrations in {self.migrations}" if self.migrations else "")

    @property
    def advice(self) -> str:
        if self.migrations:
            return (
                "Give each copy of the agent its own database, and migrate it in `setup` "
                "(docs/recipes.md#postgres-and-migrations)."
            )
        return (
            "If a case depends on what is in the database, reset that in `before` "
            "(docs/recipes.md#a-database)."
        )

    def is_provided_for(self, agent: Agent) -> bool:
        """Return whether the agent's settings already do as `advice` says."""
        has_its_own = any(variables.INSTANCE in str(each) for each in (agent.env, agent.setup))
        return has_its_own or bool(agent.before and not self.migrations)


def database_of(files: ProjectFiles, code: Code, chosen: Candidate) -> Database | None:
    """Return the agent's database; None unless a file that it uses imports a database library."""
    # All of the entry's file counts, since a server may connect as it starts.
    beside = code.outlines[chosen.path].definitions.values() if chosen.entry else ()
    paths = {used.path for each in beside for used in code.reach(each)}
    outlines = [code.outlines[path] for path in sorted(paths)]
    imported = " ".join(each.source for outline in outlines for each in outline.imports.values())
    if not (_engines(imported) or _ORM.search(imported)):
        return None
    manifest, sample = files.manifest(chosen.path), files.text(files.example_env(chosen.path))
    variable = _ADDRESS.search("\n".join([*(outline.text for outline in outlines), sample]))
    return Database(
        _engines(imported) or _engines(files.text(manifest) + sample),
        variable[0] if variable else None,
        _migrations(files, posixpath.dirname(manifest)),
    )


def _engines(text: str) -> list[str]:
    return [name for name, signs in _ENGINES.items() if re.search(signs, text, re.IGNORECASE)]


def _migrations(files: ProjectFiles, project: str) -> str | None:
    """Return the folder of the project's migrations, or else of any in the repository."""
    paths = sorted(files.matching(_MIGRATIONS), key=lambda path: not path.startswith(project))
    found = re.search(_MIGRATIONS, paths[0], re.IGNORECASE) if paths else None
    return found.string[: found.end() - 1] if found else None
