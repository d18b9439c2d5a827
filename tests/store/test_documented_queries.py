import re
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.store.runs import run

PAGE = (Path(__file__).parents[2] / "docs/results.md").read_text("utf-8")


def test_the_queries_run_as_they_are_written(store):
    store.save(run({"a": "+", "b": "+"}, days_ago=1))
    store.save(run({"a": "+", "b": "-"}, git_sha="b" * 40))
    with closing(sqlite3.connect(store.folder / "results.db")) as db:
        found = [db.execute(sql).fetchall() for sql in re.findall(r"```sql\n([^`]*)```", PAGE)]
    assert found == [
        [("bbbbbbb", "model-1", 50.0), ("aaaaaaa", "model-1", 100.0)],
        [("b", 1, 2)],
        [("b", "missing: credit", "I cannot help.")],
        [("lookup_order", 4)],
    ]


def test_every_table_and_every_column_of_results_is_described(store):
    sql = """
        SELECT name FROM pragma_table_info('results') UNION ALL
        SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"""
    first_cells = " ".join(re.findall(r"^\| ([^|]*)", PAGE, re.MULTILINE))
    assert [name for (name,) in store.connection.rows(sql) if f"`{name}`" not in first_cells] == []
