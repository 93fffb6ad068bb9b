"""An HTTP service on loopback that answers as a test tells it to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        server, path = self.server, self.path.lstrip("/")
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        server.calls.append((path, request))
        server.authorization = self.headers["Authorization"]
        answer = server.answers.get(path, {})
        answer = answer(request) if callable(answer) else answer
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(answer if isinstance(answer, int) else 200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def handle(self):
        with suppress(ConnectionError):  # the caller may have given up
            super().handle()

    def setup(self):
        self.server.connections += 1
        super().setup()

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    """Set `answers[path]` to JSON data, bytes, a status, or a function of the request that returns one."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answers, server.calls, server.connections = {}, [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
