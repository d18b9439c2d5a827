import csv
import sqlite3
from pathlib import Path

Path("orders.db").unlink(missing_ok=True)
rows = list(csv.reader(Path("data/orders.csv").read_text().splitlines()))
with sqlite3.connect("orders.db") as database:
    database.execute("create table orders (number, item, status, price integer, age integer)")
    database.execute("create table cancellations (number)")
    database.executemany("insert into orders values (?, ?, ?, ?, ?)", rows[1:])
