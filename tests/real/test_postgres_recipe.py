"""The recipe for Postgres, on a real server, with Alembic, psycopg and the anthropic SDK."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
import yaml

from goldgate.onboarding.starters import workflow
from tests.docs.recipes import recipe
from tests.toy import having, row

pytestmark = pytest.mark.real

RECIPE = recipe("Postgres and migrations")
WORKFLOW = RECIPE.pop(".github/workflows/goldgate.yml")
NEW_MIGRATION = "migrations/versions/2.py"
PROJECT = """\
[project]
name = "shop"
version = "1"
requires-python = ">=3.11"
dependencies = ["alembic", "anthropic", "psycopg[binary]"]

[tool.alembic]
script_location = "migrations"
"""
APP = '''\
import os

import anthropic
import psycopg

client = anthropic.Anthropic()


@anthropic.beta_tool
def look_up(order: str) -> str:
    """Finds an order."""
    with psycopg.connect(os.environ["DATABASE_URL"]) as database:
        found = database.execute("SELECT status FROM orders WHERE id = %s", [order]).fetchone()
    return found[0] if found else "No such order."


def answer(question):
    messages = [{"role": "user", "content": question}]
    runner = client.beta.messages.tool_runner(
        model="claude-sonnet-5-6", max_tokens=500, tools=[look_up], messages=messages
    )
    return runner.until_done().content[-1].text
'''
ALEMBIC_ENV = """\
import os

from alembic import context
from sqlalchemy import create_engine, make_url

url = make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+psycopg")
with create_engine(url).begin() as connection:
    context.configure(connection=connection)
    context.run_migrations()
"""


def migration(revision, after, *statements):
    steps = "".join(f"    op.execute({each!r})\n" for each in statements)
    names = f"revision, down_revision = {revision!r}, {after!r}"
    return f"from alembic import op\n\n{names}\n\n\ndef upgrade():\n{steps}"


SHOP = {
    ".gitignore": ".venv\n",
    "pyproject.toml": PROJECT,
    "app.py": APP,
    "migrations/env.py": ALEMBIC_ENV,
    "migrations/versions/1.py": migration(
        "1",
        None,
        "CREATE TABLE orders (id text, status text)",
        "INSERT INTO orders VALUES ('7310', 'shipped'), ('1204', 'delivered')",
    ),
}


@pytest.fixture
def job(new_postgres, monkeypatch):
    """Gives a context manager with the workflow's variables, and a new server as its service."""

    @contextmanager
    def start():
        with new_postgres() as address:
            for name, value in yaml.safe_load(WORKFLOW)["jobs"]["goldgate"]["env"].items():
                assert "@postgres:5432" in value
                monkeypatch.setenv(name, value.replace("postgres:5432", address))
            yield

    return start


@pytest.fixture
def shop(project, program, monkeypatch):
    monkeypatch.delenv("UV_PROJECT_ENVIRONMENT", raising=False)
    monkeypatch.setenv("UV_PYTHON", sys.executable)
    project.write(SHOP | RECIPE)
    locked = subprocess.run([program("uv"), "lock"], capture_output=True, text=True)
    if locked.returncode:
        pytest.skip(f"cannot reach the packages: {locked.stderr}")
    project.commit()
    return project


def test_a_bad_migration_is_blamed_in_the_same_job_and_a_harmless_one_passes(job, shop, model):
    def check(statement):
        shop.write({NEW_MIGRATION: migration("2", "1", statement)})
        with job():
            return shop.json("check", "--base", "main")

    with job():
        assert shop.json("run", "--baseline")["verdict"] == "pass"

    bad = check("DELETE FROM orders WHERE status = 'delivered'")
    assert (bad["verdict"], having(bad, "regressed")) == ("blocked", ["finds-old-order"])
    assert [place["path"] for place in row(bad, "finds-old-order")["cause"]] == [NEW_MIGRATION]

    harmless = check("CREATE INDEX ON orders (id)")
    assert harmless["verdict"] == "pass"
    assert having(harmless, "passing") == ["finds-order", "finds-old-order"]


def test_actionlint_finds_nothing_in_the_workflow(program):
    written = workflow(host=False, branch="main", uses="acme/goldgate@v1")
    text = written.replace("jobs:\n  goldgate:\n", WORKFLOW)
    assert yaml.safe_load(text)["jobs"]["goldgate"].keys() >= {"services", "env", "steps"}
    done = subprocess.run([program("actionlint"), "-"], input=text, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
