"""Reading traces from Langfuse's v2 observations API."""

import asyncio
import base64
import json
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from goldgate.config.environment import Environment
from goldgate.imports.logs import unquoted
from goldgate.imports.traces import Filters, Row
from goldgate.records.errors import ServiceDown, UsageError
from goldgate.records.secrets import Redactor
from goldgate.throttle import Busy, Throttle, Unavailable

TIMEOUT = 60.0  # seconds for one page

_CLOUD = "https://cloud.langfuse.com"
_ROUTE = "/api/public/v2/observations"
_TRACES_AT_ONCE = 40  # their ids travel in the URL
_LONGEST_TRACE = timedelta(days=1)  # a lower bound spares the server a search of all history


def read_traces(filters: Filters, environment: Environment) -> Generator[list[Row], None, None]:
    """Yield the rows of each trace that has a matching row, fetching pages as they are needed."""
    with asyncio.Runner() as runner:
        api = _Api(runner, environment)
        try:
            for ids in [filters.ids] if filters.ids else _matching_ids(api, filters):
                for start in range(0, len(ids), _TRACES_AT_ONCE):
                    yield from _whole_traces(api, ids[start : start + _TRACES_AT_ONCE], filters)
        finally:
            api.close()


def _matching_ids(api: "_Api", filters: Filters) -> Iterator[Sequence[str]]:
    """Yield the ids of the traces with a row that matches the filters, a page at a time."""
    # An error is often on an inner row and the input on the root, so rows only give the ids.
    query = {"fields": "core", "limit": "1000"}
    for name, moment in (("fromStartTime", filters.since), ("toStartTime", filters.until)):
        if moment:
            query[name] = moment.isoformat()
    conditions = []
    if filters.level:
        conditions.append(_any_of("level", [level.upper() for level in filters.levels]))
    if filters.tags:
        conditions.append(_any_of("traceTags", filters.tags, "arrayOptions"))
    if conditions:
        query["filter"] = json.dumps(conditions)
    seen: set[str] = set()
    for rows in api.pages(query):
        ids = dict.fromkeys(row.get("traceId") for row in rows)
        new = [id_ for id_ in ids if id_ and id_ not in seen]
        seen.update(new)
        yield new


def _whole_traces(api: "_Api", ids: Sequence[str], filters: Filters) -> list[list[Row]]:
    """Return every row of each of these traces, in the order of `ids`."""
    query = {
        "fields": "core,basic,io,metadata,trace_context",
        "limit": "200",
        "filter": json.dumps([_any_of("traceId", ids)]),
    }
    if filters.since:
        query["fromStartTime"] = (filters.since - _LONGEST_TRACE).isoformat()
    traces: dict[Any, list[Row]] = defaultdict(list)
    for rows in api.pages(query):
        for row in rows:
            traces[row.get("traceId")].append(unquoted(row))
    return [traces[id_] for id_ in dict.fromkeys(ids) if id_ in traces]


def _any_of(column: str, values: Sequence[str], kind: str = "stringOptions") -> dict[str, Any]:
    """Return one condition of Langfuse's `filter` parameter."""
    return {"type": kind, "column": column, "operator": "any of", "value": list(values)}


class _Api:
    """A blocking client for the observations route, which retries passing faults."""

    def __init__(self, runner: asyncio.Runner, environment: Environment) -> None:
        names = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")
        keys = [environment.get(name, "").strip() for name in names]
        if not all(keys):
            raise UsageError(f"set {' and '.join(names)} to the keys of your Langfuse project")
        self._url = _base_url(environment)
        basic = base64.b64encode(":".join(keys).encode()).decode()
        self._headers = {"authorization": f"Basic {basic}"}
        self._runner = runner
        self._throttle = Throttle(f"Langfuse at {self._url}", start=1, most=1)
        self._session = runner.run(self._open())

    def close(self) -> None:
        self._runner.run(self._session.close())

    def pages(self, query: dict[str, str]) -> Iterator[list[Row]]:
        """Yield the rows of each page of a query."""
        cursors = set()
        while True:
            rows, cursor = self._runner.run(self._page(query))
            yield rows
            if not cursor:  # even an empty page may have a successor
                return
            if cursor in cursors:
                raise self._error("sent the same page twice; try a shorter time window")
            cursors.add(cursor)
            query = query | {"cursor": cursor}

    async def _open(self) -> aiohttp.ClientSession:
        timeout = aiohttp.ClientTimeout(total=TIMEOUT, sock_connect=10)
        return aiohttp.ClientSession(headers=self._headers, timeout=timeout, trust_env=True)

    async def _page(self, query: dict[str, str]) -> tuple[list[Row], str | None]:
        """Return a page's rows and the next page's cursor. Raises ServiceDown."""
        try:
            body = await self._throttle.call(lambda: self._get(query))
        except Unavailable as error:
            raise self._error(f"is not answering ({error}); try again later") from None
        try:
            page = json.loads(body)
            return [dict(row) for row in page["data"]], (page.get("meta") or {}).get("cursor")
        except (ValueError, LookupError, TypeError):
            raise self._error("did not answer with observations; check LANGFUSE_BASE_URL") from None

    async def _get(self, query: dict[str, str]) -> bytes:
        url = self._url + _ROUTE
        try:
            async with self._session.get(url, params=query, allow_redirects=False) as response:
                status, body = response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(str(error) or "timed out") from None
        if status == 200:
            return body
        if status == 429:
            raise Busy("HTTP 429", response.headers)
        if status >= 500 and status != 501:
            raise Unavailable(f"HTTP {status}")
        raise self._error(f"answered HTTP {status}: {_advice(status, body)}")

    def _error(self, what: str) -> ServiceDown:
        return ServiceDown(f"Langfuse at {self._url} {what}")


def _base_url(environment: Environment) -> str:
    given = environment.get("LANGFUSE_BASE_URL") or environment.get("LANGFUSE_HOST") or _CLOUD
    url = given.strip().rstrip("/")
    if not url.startswith(("http://", "https://")) or "@" in urlsplit(url).netloc:
        raise UsageError(f"LANGFUSE_BASE_URL must be an address such as {_CLOUD}, with no password")
    return url


def _advice(status: int, body: bytes) -> str:
    """Return what to do about an HTTP status that retrying will not mend."""
    if status in (401, 403):
        return (
            "check LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, "
            "and that LANGFUSE_BASE_URL is the project's region"
        )
    if status in (404, 501):
        return (
            "it has no v2 observations API, which a self-hosted server has from v4 on. "
            "Upgrade it, or export the traces and use `goldgate import jsonl`"
        )
    if status < 400:
        return "set LANGFUSE_BASE_URL to the address that it redirects to"
    return Redactor().text(body.decode(errors="replace"))[:300]
