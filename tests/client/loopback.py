"""Small HTTP servers on loopback: one that answers as a test says, and one that relays to Safepoint."""

import contextlib
import http.client
import json
import socket
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

HANG_UP = None


@dataclass
class Seen:
    method: str
    path: str
    headers: Message
    body: bytes
    connection: socket.socket


class Loopback:
    """`respond(seen)` gives `(status, body)`, `(status, body, headers)` or HANG_UP."""

    def __init__(self, respond, tls=None):
        self.respond = respond
        self.seen = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self.close_connections()

    def close_connections(self):
        for seen in list(self.seen):
            with contextlib.suppress(OSError):
                seen.connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = Seen(self.command, self.path, self.headers, body, self.connection)
        self.server.owner.seen.append(seen)
        answer = self.server.owner.respond(seen)
        if answer is HANG_UP:
            self.close_connection = True
            return
        status, body, headers = (*answer, {})[:3]
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_CONNECT = do_POST

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


class Relay(Loopback):
    """Stands between a client and the real server. Routes are named by the end of their path."""

    def __init__(self, url):
        super().__init__(self._relay)
        self._target = urlsplit(url).netloc
        self.blocked = set()
        self.lose_next_reply = set()
        self.before_next_reply = {}

    def count(self, route):
        return sum(seen.path.endswith(f"/{route}") for seen in self.seen)

    def _relay(self, seen):
        route = seen.path.rpartition("/")[2]
        if {route, "*"} & self.blocked:
            return HANG_UP
        with contextlib.closing(http.client.HTTPConnection(self._target, timeout=30)) as upstream:
            upstream.request(seen.method, seen.path, seen.body, dict(seen.headers))
            response = upstream.getresponse()
            answer = response.status, response.read()
        self.before_next_reply.pop(route, lambda: None)()
        if route in self.lose_next_reply:
            self.lose_next_reply.remove(route)
            return HANG_UP
        return answer
