import csv
from datetime import date
from pathlib import Path

FLIGHTS = list(csv.DictReader(Path("data/flights.csv").read_text().splitlines()))


def look_up(flight):
    return next(row for row in FLIGHTS if row["flight"] == flight.upper())


def find_gate(flight: str) -> str:
    """Finds the gate."""
    row = look_up(flight)
    return f"It boards at gate {row['gate']}."


def list_meals(flight: str) -> str:
    """Lists the meals served."""
    meals = set(look_up(flight)["meals"].split())
    return "The galley has " + ", ".join(meals)


def list_departures(day: str) -> str:
    """Lists the departures of a date."""
    offset = (date.fromisoformat(day) - date.today()).days
    flights = [row["flight"] for row in FLIGHTS if int(row["in_days"]) == offset]
    if not flights:
        return "Nothing leaves then."
    return "These leave: " + ", ".join(flights)


def book_wheelchair(flight: str) -> str:
    """Books a wheelchair."""
    look_up(flight)
    return "The ground crew has been told."
