"""A loopback front for the S3 server that records requests and can answer them itself."""

import http.client
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes


class Answer(NamedTuple):
    status: int
    body: bytes = b""
    headers: tuple = ()
    cut_at: int | None = None  # the connection breaks after this many bytes of the body
    seconds_per_byte: float = 0


def s3_error(status, code, message=""):
    return Answer(
        status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()
    )


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        answer = self.server.rule(request) or self.server.forward(request)
        self.send_response(answer.status)
        for name, value in (*answer.headers, ("Content-Length", len(answer.body))):
            self.send_header(name, value)
        self.end_headers()
        body = answer.body[: answer.cut_at]
        while answer.seconds_per_byte and body:
            time.sleep(answer.seconds_per_byte)
            body = body[self.wfile.write(body[:1]) :]
        self.wfile.write(body)
        self.close_connection = answer.cut_at is not None

    do_GET = do_PUT = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass


class Front(ThreadingHTTPServer):
    """`rule` takes a Request and gives an Answer, or None to pass the request on."""

    request_queue_size = 64

    def __init__(self, s3, rule=lambda request: None, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.s3 = s3
        self.rule = rule
        self.requests = []
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Daemons are killed with their connections open."""

    def forward(self, request):
        connection = http.client.HTTPConnection("127.0.0.1", self.s3.port, timeout=60)
        try:
            connection.request(request.method, request.path, request.body, dict(request.headers))
            response = connection.getresponse()
            kept = [
                (k, v) for k, v in response.getheaders() if k.lower() in ("etag", "content-range")
            ]
            return Answer(response.status, response.read(), tuple(kept))
        finally:
            connection.close()

    def seen(self, method, part):
        return [r for r in self.requests if r.method == method and part in r.path]
