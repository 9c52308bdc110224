"""Stands between Nerite and the S3 server of the tests, and spoils the replies that they pick."""

import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SLOW_DOWN = b"<Error><Code>SlowDown</Code></Error>"


class Relay(BaseHTTPRequestHandler):
    """`server.fate` maps a method and a path to `throttle`, `lose`, `overwrite` or None."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fate = self.server.fate(self.command, self.path)
        if fate == "throttle":
            return self.answer(503, [], SLOW_DOWN)
        with closing(HTTPConnection(self.server.target)) as store:
            store.request(self.command, self.path, body, dict(self.headers))
            reply = store.getresponse()
            content = reply.read()
        if fate == "lose":
            self.close_connection = True
        elif fate == "overwrite" and reply.status == 412:
            self.answer(200, [("ETag", '"0"')], b"")
        else:
            self.answer(reply.status, reply.getheaders(), content)

    do_GET = do_PUT = do_POST = do_DELETE = relay

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)


@contextmanager
def relay_to(endpoint, fate):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.target, server.fate = endpoint.removeprefix("http://"), fate
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
