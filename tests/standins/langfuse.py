"""A stand-in for Langfuse's v2 observations API: field groups, filters and cursors."""

import base64
import json
from datetime import UTC, datetime, timedelta

from tests.standins.server import Reply, Server

PUBLIC_KEY, SECRET_KEY = "pk-lf-stand-in", "sk-lf-stand-in-secret"
GROUPS = {
    "core": ("id", "traceId", "startTime", "endTime", "projectId", "parentObservationId", "type"),
    "basic": ("name", "level", "statusMessage", "userId", "sessionId", "isRootObservation"),
    "io": ("input", "output"),
    "metadata": ("metadata",),
    "trace_context": ("tags", "release", "traceName"),
}
COLUMNS = {"level": "level", "traceId": "traceId", "traceTags": "tags"}
PARAMETERS = {"fields", "limit", "cursor", "fromStartTime", "toStartTime", "filter"}


class Langfuse(Server):
    """Pages are short, and every second one is empty though it has a cursor, as the API allows."""

    page_size = 3

    def __init__(self):
        super().__init__()
        self.rows = []
        self.faults = []  # replies to give first

    def connect(self, monkeypatch):
        monkeypatch.setenv("LANGFUSE_BASE_URL", self.url)
        monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", PUBLIC_KEY)
        monkeypatch.setenv("LANGFUSE_SECRET_KEY", SECRET_KEY)
        return self

    def observe(self, trace, type="SPAN", *, hours_ago=1, **fields):
        """The first row of a trace is its root. Input and output are kept as JSON text."""
        root = next((row["id"] for row in self.rows if row["traceId"] == trace), None)
        start = datetime.now(UTC) - timedelta(hours=hours_ago)
        texts = {name: json.dumps(fields[name]) for name in GROUPS["io"] if name in fields}
        row = {
            "id": f"row-{len(self.rows)}",
            "traceId": trace,
            "startTime": start.isoformat().replace("+00:00", "Z"),
            "parentObservationId": root,
            "isRootObservation": root is None,
            "type": type,
            "level": "DEFAULT",
            "tags": [],
        }
        self.rows.append(row | fields | texts)

    def handle(self, request):
        query = request.query
        basic = base64.b64encode(f"{PUBLIC_KEY}:{SECRET_KEY}".encode()).decode()
        if self.faults:
            return self.faults.pop(0)
        if request.path != "/api/public/v2/observations":
            return Reply("<html>Not found</html>", 404)
        if request.headers.get("authorization") != f"Basic {basic}":
            return Reply({"message": "Invalid credentials"}, 401)
        if query.keys() - PARAMETERS or int(query.get("limit", 50)) > 1000:
            return Reply({"message": "Invalid request data"}, 400)
        rows = [row for row in self.rows if _matches(row, query)]
        rows.sort(key=lambda row: row["startTime"], reverse=True)
        page = int(base64.b64decode(query.get("cursor", "MA==")))
        start, end = (self.page_size * ((page + offset) // 2) for offset in (0, 1))
        groups = {"core", *query.get("fields", "basic").split(",")}
        names = [name for group in groups for name in GROUPS[group]]
        data = [{name: row.get(name) for name in names} for row in rows[start:end]]
        cursor = base64.b64encode(str(page + 1).encode()).decode()
        return Reply({"data": data, "meta": {"cursor": cursor} if end < len(rows) else {}})


def _matches(row, query):
    start = datetime.fromisoformat(row["startTime"])
    if "fromStartTime" in query and start < datetime.fromisoformat(query["fromStartTime"]):
        return False
    if "toStartTime" in query and start >= datetime.fromisoformat(query["toStartTime"]):
        return False
    return all(_holds(row, **condition) for condition in json.loads(query.get("filter", "[]")))


def _holds(row, type, column, operator, value):
    held = row[COLUMNS[column]]
    assert operator == "any of"
    assert type == ("arrayOptions" if isinstance(held, list) else "stringOptions")
    return bool(set(held if isinstance(held, list) else [held]) & set(value))
