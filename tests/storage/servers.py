"""A file server, and a proxy that spoils chosen requests. Both listen on loopback."""

import contextlib
import http.client
import http.server
import re
import socket
import struct
import threading
import time
import urllib.parse

KEY, SECRET = "test-access-key", "test-secret-0123456789"


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.answer(self)

    do_HEAD = do_POST = do_GET

    def reply(self, status, headers=None, body=b"", sent=None):
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body[:sent])

    def reply_in_ranges(self, whole, headers=None, total=None):
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if not wanted:
            return self.reply(200, headers, whole)
        first, part = int(wanted[1]), whole[int(wanted[1]) : int(wanted[2]) + 1]
        extent = {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{total or len(whole)}"}
        return self.reply(206, extent | (headers or {}), part) if part else self.reply(416)

    def log_message(self, *arguments):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.connections = []

    def process_request(self, request, address):
        self.connections.append(request)
        super().process_request(request, address)

    def handle_error(self, request, address):
        """Clients hang up on purpose."""

    def stop(self):
        self.shutdown()
        self.socket.close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Files(Server):
    def __init__(self, folder, ranges=True):
        super().__init__()
        self.folder, self.ranges = folder, ranges

    def answer(self, request):
        path = self.folder / urllib.parse.unquote(request.path).lstrip("/")
        if not path.is_file():
            return request.reply(403 if path.is_dir() else 404)
        whole = path.read_bytes()
        return request.reply_in_ranges(whole) if self.ranges else request.reply(200, body=whole)


class Scripted(Server):
    """Notes each request, and has a function answer it."""

    def __init__(self, script):
        super().__init__()
        self.script, self.requests = script, []

    def answer(self, request):
        self.requests.append((request.path, request.headers))
        self.script(request)


class Proxy(Server):
    """`faults` maps a part of a path to what befalls its next requests, in turn."""

    def __init__(self, upstream):
        super().__init__()
        self.upstream = upstream
        self.faults = {}
        self.requests = []
        self.local = threading.local()

    def answer(self, request):
        self.requests.append((request.path, request.headers, time.monotonic()))
        fault = next(
            (plan.pop(0) for part, plan in self.faults.items() if part in request.path and plan),
            None,
        )
        if isinstance(fault, int):
            return request.reply(fault, {"Retry-After": 1} if fault == 429 else {})
        if isinstance(fault, tuple):
            return request.reply(*fault)
        if fault == "hang":
            return request.rfile.read(1)
        if not hasattr(self.local, "link"):
            self.local.link = http.client.HTTPConnection("127.0.0.1", self.upstream)
        self.local.link.request(request.command, request.path, headers=dict(request.headers))
        answer = self.local.link.getresponse()
        headers = {k: v for k, v in answer.getheaders() if k != "Transfer-Encoding"}
        body = answer.read()
        request.close_connection = fault in ("reset", "short")
        if fault == "reset":
            request.connection.setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
        request.reply(
            answer.status,
            headers,
            body[::-1] if fault == "garble" else body,
            len(body) // 2 if request.close_connection else None,
        )
        return request.connection.close() if fault == "reset" else None
