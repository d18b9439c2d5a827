"""A loopback HTTP server, on which the stand-ins for outside services are built."""

import json
import socket
import struct
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

RESET, HANG = object(), object()


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    body: object = None  # bytes, text, data to send as JSON, or an iterator of bytes to stream
    status: int = 200
    headers: dict = field(default_factory=dict)


class Server:
    """A context manager. `handle(request)` returns a Reply, RESET or HANG."""

    def __init__(self, handle=None):
        if handle:
            self.handle = handle
        self.requests = []
        self.closing = threading.Event()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()


class _Http(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        owner, address = self.server.owner, urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, address.path, dict(parse_qsl(address.query)), headers, body)
        owner.requests.append(request)
        reply = owner.handle(request)
        if reply is HANG:
            owner.closing.wait()
        if reply in (HANG, RESET):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
        elif isinstance(reply.body, Iterator):
            self.stream(reply)
        else:
            self.send(reply)

    def stream(self, reply):
        self.send_response(reply.status)
        for name, value in {"transfer-encoding": "chunked", **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        try:
            for chunk in reply.body:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
        except ConnectionError:
            self.close_connection = True

    def send(self, reply):
        raw = isinstance(reply.body, str | bytes)
        body = reply.body if raw else json.dumps(reply.body)
        body = body.encode() if isinstance(body, str) else body
        kind = "text/plain; charset=utf-8" if raw else "application/json"
        headers = {"content-type": kind, "content-length": len(body), **reply.headers}
        try:
            self.send_response(reply.status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:  # the client has given up
            self.close_connection = True

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = serve

    def log_message(self, *_):
        pass
