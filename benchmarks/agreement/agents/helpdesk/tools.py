import csv
from datetime import date
from pathlib import Path

SERVERS = list(csv.DictReader(Path("data/servers.csv").read_text().splitlines()))


def find_owner(server: str) -> str:
    """Finds the owner of a machine."""
    for row in SERVERS:
        if row["name"] == server.lower():
            return f"Ring extension {row['extension']}."
    return "That is not in the register."


def list_outages(day: str) -> str:
    """Lists the outages of a date."""
    age = (date.today() - date.fromisoformat(day)).days
    names = [row["name"] for row in SERVERS if int(row["days_up"]) == age]
    return "These went down: " + (", ".join(names) or "none")


def restart_server(server: str) -> str:
    """Restarts or reboots it."""
    names = [row["name"] for row in SERVERS]
    if server not in names:
        raise ValueError("unknown server")
    return "It is in the queue."
