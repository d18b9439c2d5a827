import sqlite3
from contextlib import closing


def query(statement, *values):
    with closing(sqlite3.connect("orders.db", timeout=30)) as database, database:
        return database.execute(statement, values).fetchall()


def track_order(order):
    rows = query("select item, status from orders where number = ?", order)
    if not rows:
        return "There is no such order."
    item, status = rows[0]
    return f"The {item} is {status}."


def quote_refund(order):
    [(price, days)] = query("select price, age from orders where number = ?", order)
    if days > 30:
        return "It is too late for a refund."
    amount = price - 5
    return f"The refund comes to {amount} euros."


def cancel_order(order):
    query("insert into cancellations values (?)", order)
    return "The warehouse has been told."


def define(function, description):
    schema = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
    return {"name": function.__name__, "description": description, "input_schema": schema}


FUNCTIONS = {each.__name__: each for each in (track_order, quote_refund, cancel_order)}
DEFINITIONS = [
    define(track_order, "Tracks a parcel."),
    define(quote_refund, "Works out a refund."),
    define(cancel_order, "Cancels a purchase."),
]
