"""`/metrics`, `/healthz` and `/readyz`, served from a thread of their own."""

import errno
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

from prometheus_client.exposition import choose_encoder

from stream_lp.errors import SettingsError
from stream_lp.service.metrics import Monitor

log = logging.getLogger(__name__)


class _Server(ThreadingHTTPServer):
    def __init__(self, host: str, port: int, monitor: Monitor) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.monitor = monitor
        super().__init__((host, port), _Handler)

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("a request from %s failed", client_address, exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        monitor = self.server.monitor
        match urlsplit(self.path).path:
            case "/metrics":
                encode, content_type = choose_encoder(self.headers.get("Accept", ""))
                self._answer(HTTPStatus.OK, encode(monitor.registry), content_type)
            case "/healthz":
                self._answer(HTTPStatus.OK, b"alive\n")
            case "/readyz":
                obstacle = monitor.why_not_ready()
                status = HTTPStatus.SERVICE_UNAVAILABLE if obstacle else HTTPStatus.OK
                self._answer(status, f"{obstacle or 'ready'}\n".encode())
            case _:
                self._answer(HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n")

    def _answer(
        self, status: HTTPStatus, body: bytes, content_type: str = "text/plain; charset=utf-8"
    ) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serving(host: str, port: int, monitor: Monitor) -> Iterator[int]:
    """Serve while the block runs. Gives the port, which the system chooses if `port` is 0."""
    try:
        server = _Server(host, port, monitor)
    except OSError as error:
        taken = error.errno == errno.EADDRINUSE
        cause = "it is in use, perhaps by another stream-lp" if taken else error.strerror
        raise SettingsError(
            f"cannot serve metrics at {host}:{port}: {cause}; "
            "choose another address with --http HOST:PORT, or none with --http off"
        ) from error
    with server:
        Thread(target=server.serve_forever, args=[0.05], name="http", daemon=True).start()
        log.info("serving /metrics, /healthz and /readyz at %s:%d", host, server.server_port)
        try:
            yield server.server_port
        finally:
            server.shutdown()
