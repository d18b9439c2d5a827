"""Adding a header that names the trial to each request that the worker sends to the relay.

It is done at the socket, so that it holds for every HTTP library.
"""

from __future__ import annotations

import contextvars
import os
import re
from typing import Any

_NO_TRIAL = {"x-goldgate-trial": "0" * 32}
_REQUEST_LINE = re.compile(rb"(?:POST|GET|PUT|PATCH|DELETE) /\S* HTTP/1\.1\r\n")
_tag: contextvars.ContextVar[bytes] = contextvars.ContextVar("trial", default=b"")


def set_tag(headers: dict[str, str] | None) -> None:
    """Tag the requests of this thread or task, and of those that it starts, from here on."""
    _tag.set(f"x-goldgate-trial: {(headers or _NO_TRIAL)['x-goldgate-trial']}\r\n".encode())


def install() -> None:
    """Patch sockets to add the tag, and thread pools to pass it on."""
    ports = {int(port) for port in os.environ.get("GOLDGATE_RELAY_PORTS", "").split()}
    if not ports:
        return
    import socket
    from concurrent.futures import ThreadPoolExecutor

    socket_class: Any = socket.socket
    pool: Any = ThreadPoolExecutor
    send, sendall, sendmsg, submit = (
        socket_class.send,
        socket_class.sendall,
        socket_class.sendmsg,
        pool.submit,
    )

    def tagged(sock: Any, data: Any) -> tuple[Any, int]:
        """Return the data, with the tag if it begins a request, and how many bytes were added."""
        line = _REQUEST_LINE.match(data) if _tag.get() else None
        peer: Any = sock.getpeername() if line else ()
        if not line or peer[:1] != ("127.0.0.1",) or peer[1] not in ports:
            return data, 0
        return bytes(line[0]) + _tag.get() + bytes(data[line.end() :]), len(_tag.get())

    def send_some(sock: Any, data: Any, *flags: Any) -> Any:
        data, added = tagged(sock, data)
        return send(sock, data, *flags) - added

    def send_parts(sock: Any, buffers: Any, *more: Any) -> Any:
        first, *rest = list(buffers) or [b""]
        first, added = tagged(sock, first)
        return sendmsg(sock, [first, *rest], *more) - added

    def submit_in_trial(executor: Any, work: Any, /, *arguments: Any, **named: Any) -> Any:
        tag = _tag.get()

        def run() -> Any:
            _tag.set(tag)
            return work(*arguments, **named)

        return submit(executor, run)

    socket_class.send, socket_class.sendmsg, pool.submit = send_some, send_parts, submit_in_trial
    socket_class.sendall = lambda sock, data, *flags: sendall(sock, tagged(sock, data)[0], *flags)
