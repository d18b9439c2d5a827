"""Applies each migration that the database has not had yet."""

import os
from pathlib import Path

import psycopg

with psycopg.connect(os.environ["DATABASE_URL"]) as database:
    database.execute("create table if not exists migrations (name text)")
    applied = {name for (name,) in database.execute("select name from migrations")}
    for path in sorted(Path("migrations").glob("*.sql")):
        if path.name not in applied:
            database.execute(path.read_text())
            database.execute("insert into migrations values (%s)", [path.name])
