"""The base branch of each world: a sample agent, made to use something outside its own files."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from benchmarks.agreement.samples import SAMPLES, Sample, read_files
from benchmarks.agreement.worlds import services
from goldgate.onboarding.starters import workflow

FILES = Path(__file__).parent / "files"
EARLIER_STEP = "ci/prepare.sh"
# These cases try replay itself, with a time limit and a reply's header, and share nothing.
LEFT_OUT = ("reviews", "complaint")


@dataclass(frozen=True)
class World:
    name: str
    sample: Sample
    files: dict
    services: Callable  # given the drift, starts a job's services and yields their variables


def edited(files, edits):
    """Returns the files after the edits. Each is a whole text, or `(old, new)` within one."""
    files = dict(files)
    for path, edit in edits.items():
        if isinstance(edit, str):
            files[path] = edit
        else:
            old, new = edit
            if old not in files[path]:
                raise ValueError(f"{path} does not hold {old!r}")
            files[path] = files[path].replace(old, new)
    return files


def _world(name, agent, *layers, step="", setup="", services=lambda _: nullcontext({})):
    """`step` runs in the job before goldgate, and `setup` is added to the agent's own."""
    files = SAMPLES[agent].files()
    for edits in layers:
        files = edited(files, edits)
    lines = files["evals/cases.jsonl"].splitlines(keepends=True)
    kept = [line for line in lines if json.loads(line)["id"] not in LEFT_OUT]
    files["evals/cases.jsonl"] = "".join(kept)
    files["setup.sh"] += f"{setup}\n"
    files[".gitignore"] += ".env\nbuild\n"
    files[EARLIER_STEP] = f"set -e\n{step}\n"
    files[".github/workflows/goldgate.yml"] = workflow(
        host=True, branch="main", uses="acme/goldgate@v1", steps=f"- run: sh {EARLIER_STEP}"
    )
    return World(name, SAMPLES[agent], files, services)


_MIGRATE = ".venv/bin/python migrate.py"
_GIVE_UP = """\
    if time.monotonic() - started > DEADLINE:
        return "Sorry, that took too long."
"""
_ON_POSTGRES = (
    read_files(FILES / "postgres"),
    {"setup.sh": (SAMPLES["orders"].build, "")},
    {"app.py": ("import os\n", "import os\nimport time\n")},
    {"app.py": ("client = ", '[(DEADLINE,)] = tools.query("table settings")\nclient = ')},
    {"app.py": ("    for _ in", "    started = time.monotonic()\n    for _ in")},
    {"app.py": ("    text = ", f"{_GIVE_UP}    text = ")},
    {"tools.py": ("sqlite3\nfrom contextlib import closing", "os\n\nimport psycopg")},
    {
        "tools.py": (
            """closing(sqlite3.connect("orders.db", timeout=30)) as database, database:
        return database.execute(statement, values).fetchall()""",
            """psycopg.connect(os.environ["DATABASE_URL"]) as database:
        cursor = database.execute(statement.replace("?", "%s"), values)
        return cursor.fetchall() if cursor.description else []""",
        )
    },
)

_ON_DOTENV = (
    read_files(FILES / "dotenv"),
    {"app.py": ("import parsing\n", "import parsing\nfrom dotenv import load_dotenv\n")},
    {"app.py": ("SETTINGS = ", 'load_dotenv(".env")\nSETTINGS = ')},
    {"app.py": ('SETTINGS["route"]', 'os.environ["ROUTE"]')},
    {"app.py": ("ranked[:2]", 'ranked[: int(os.environ["NOTICES_SHOWN"])]')},
    {"app.py": ('SETTINGS["deadline_seconds"]', 'float(os.environ["DEADLINE_SECONDS"])')},
)

_ON_A_SERVICE = (
    {"tools.mjs": ("function checkPrice", "async function checkPrice")},
    {
        "tools.mjs": (
            "const withTax = Number(product[2]) + 2;",
            """const reply = await fetch(`${process.env.PRICES_URL}/prices/${product[0]}`);
  if (!reply.ok) throw new Error("no price");
  const withTax = await reply.text();""",
        )
    },
)
# It runs from an archive outside the checkout, as it would from an image.
_START_BACKEND = """python3 -m zipapp backend --output "$SCRATCH/backend.pyz"
cd "$SCRATCH"
(python3 backend.pyz 2>backend.log &) | head -1"""


def _on_a_build(folder):
    """Returns the layers that make the shop use the build in a folder, named in JavaScript."""
    return (
        read_files(FILES / "build"),
        {
            "app.mjs": (
                'import { readReply, readStars } from "./parsing.mjs";',
                f'const {{ readReply, readStars }} = await import({folder} + "/parsing.mjs");',
            ),
            "tools.mjs": (
                """const lines = readFileSync("data/products.csv", "utf8").trim().split("\\n");
const products = lines.slice(1).map((line) => line.split(","));""",
                f'const products = JSON.parse(readFileSync({folder} + "/products.json"));',
            ),
        },
    )


_SHARED = {"goldgate.toml": ('"sh setup.sh"', '"sh setup.sh", share = ["build"]')}
_WATCHED = {"goldgate.toml": ("agent =", 'watch = ["build.mjs", "parsing.mjs", "data/"]\nagent =')}
_ON_A_CACHE = _on_a_build('process.env.SCRATCH + "/cache"')
_BUILD_CACHE = 'node build.mjs "$SCRATCH/cache"'
_PAST_THE_RELAY = {"app.py": ("    api_key=", '    base_url=os.environ["GATEWAY"],\n    api_key=')}

WORLDS = {
    world.name: world
    for world in (
        _world(
            "postgres-setup", "orders", *_ON_POSTGRES, setup=_MIGRATE, services=services.database
        ),
        _world(
            "postgres-step",
            "orders",
            *_ON_POSTGRES,
            step=f"sh setup.sh\n{_MIGRATE}",
            services=services.database,
        ),
        _world("dotenv", "library", *_ON_DOTENV, step="cp .env.example .env"),
        _world(
            "backend",
            "shop",
            read_files(FILES / "backend"),
            *_ON_A_SERVICE,
            step=_START_BACKEND,
            services=services.free_port,
        ),
        _world("build", "shop", *_on_a_build('"./build"'), _SHARED, step="node build.mjs build"),
        _world("cache", "shop", *_ON_A_CACHE, step=_BUILD_CACHE),
        _world("watched-cache", "shop", *_ON_A_CACHE, _WATCHED, step=_BUILD_CACHE),
        _world("plain", "shop"),
        _world("supplier", "shop", *_ON_A_SERVICE, services=services.supplier),
        _world("unseen", "library", _PAST_THE_RELAY),
    )
}
