"""The recipes that need no framework."""

import pytest

from tests.docs.recipes import recipe
from tests.toy import having

SEATS = """\
import sqlite3
db = sqlite3.connect(":memory:")
db.execute("CREATE TABLE seats (passenger, seat)")
def answer(messages):
    if messages[-1]["content"] == "Yes.":
        db.execute("UPDATE seats SET seat = ? WHERE seat = '9A'", [messages[0]["content"][-3:-1]])
    return "As you wish."
"""
SEARCH = """\
import sqlite3
def answer(question):
    return sqlite3.connect("index.db").execute("SELECT * FROM pages(?)", [question]).fetchone()[0]
"""


def regressed(project, files, edit):
    project.commit(files | {".gitignore": "index.db"})
    assert project.json("run", "--baseline")["verdict"] == "pass"
    project.write(edit)
    return having(project.json("check", "--base", "main"), "regressed")


def test_a_write_that_no_longer_happens_is_blocked(project):
    files = recipe("A database") | {"app.py": SEATS}
    assert regressed(project, files, {"app.py": SEATS.replace("Yes.", "Yes!")}) == ["moves-seat"]


@pytest.mark.slow
def test_an_edit_to_an_indexed_document_is_blocked(project):
    files = recipe("Retrieval") | {"app.py": SEARCH, "kb/returns.md": "Returns: 30 days."}
    assert regressed(project, files, {"kb/returns.md": "Returns: 3 days."}) == ["return-window"]
