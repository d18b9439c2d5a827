"""The headers and cookies with which one trial calls a server."""

import re
from collections.abc import Iterable
from http.cookies import CookieError
from typing import Any

import aiohttp
from yarl import URL

from goldgate.agents.kinds.kind import AgentRequest
from goldgate.agents.processes import Crash
from goldgate.records.cases import as_text
from goldgate.records.secret_detection import is_unlike_a_word, secrets_in
from goldgate.records.secrets import note_issued
from goldgate.relay import tape

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Credentials:
    """What `before` returned, and the cookies that the server has set since.

    It is an aiohttp middleware, so each redirect is a request of its own, and one to another
    origin gets none of the headers.
    """

    def __init__(self, url: str, request: AgentRequest) -> None:
        """Raises Crash if `before` returned headers or cookies that cannot be sent."""
        given = request.from_before if isinstance(request.from_before, dict) else {}
        self._origin = URL(url).origin()
        self._public = f"{request.session} {as_text(request.as_json())}"
        self._headers = _headers(given.get("headers"))
        cookies = _pairs(self._headers.pop("cookie", "").split(";"))
        cookies |= _cookies(given.get("cookies"))
        self.is_signed_in = bool(self._headers or cookies)
        self._keep_secret([*self._headers.values(), *cookies.values()])
        self._jar = aiohttp.CookieJar(unsafe=True, treat_as_secure_origin=self._origin)
        # A browser sends a value back as it came. The jar would add quotes, or drop them.
        self._as_written = {value: value for value in cookies.values()}
        try:
            self._jar.update_cookies(cookies, self._origin)
        except CookieError:
            raise Crash("`before` returned a cookie with a name that cannot be sent") from None

    async def __call__(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if self._headers and request.url.origin() == self._origin:
            request.headers.update(self._headers)
        if len(self._jar) and (held := self._jar.filter_cookies(request.url)):
            cookies = _pairs(request.headers.get("cookie", "").split(";"))
            cookies |= {
                name: self._as_written.get(each.value, each.value) for name, each in held.items()
            }
            request.headers["cookie"] = "; ".join(map("=".join, cookies.items()))
        response = await send(request)
        if not response.cookies:
            return response
        self._jar.update_cookies(response.cookies, request.url)
        self._as_written |= {each.value: each.coded_value for each in response.cookies.values()}
        if self.is_signed_in:  # the server may have renewed its token
            self._keep_secret(each.value for each in response.cookies.values())
        return response

    def _keep_secret(self, values: Iterable[str]) -> None:
        """They are masked from now on, and a random one is no change to a model request."""
        found = {secret for value in values for secret in secrets_in("token", value)}
        secrets = {secret for secret in found if secret not in self._public}
        note_issued(secrets)
        if playing := tape.current.get():
            playing.made_up.issued.update(filter(is_unlike_a_word, secrets))


def _headers(given: Any) -> dict[str, str]:
    """By lower-case name. No error quotes what was given, which is not masked yet."""
    if given is None:
        return {}
    if not _is_table(given) or not all(map(_HEADER_NAME.fullmatch, given)):
        raise Crash("`before` must return `headers` as names, each with one line of text")
    return {name.lower(): value for name, value in given.items()}


def _cookies(given: Any) -> dict[str, str]:
    if isinstance(given, list) and all(isinstance(line, str) and "=" in line for line in given):
        given = _pairs(line.partition(";")[0] for line in given)
    if given is not None and not _is_table(given):
        raise Crash(
            "`before` must return `cookies` as names, each with one line of text, "
            "or as a list of Set-Cookie lines"
        )
    return given or {}


def _is_table(given: Any) -> bool:
    return isinstance(given, dict) and all(
        isinstance(value, str) and not _CONTROL.search(value) for value in given.values()
    )


def _pairs(cookies: Iterable[str]) -> dict[str, str]:
    parts = (cookie.strip().partition("=") for cookie in cookies)
    return {name: value for name, _, value in parts if name}
