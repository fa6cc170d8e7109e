"""The server that `serve` starts."""

import errno
import logging
import re
import secrets
import socket
import sys
import threading
from contextlib import suppress
from functools import lru_cache, partial
from socketserver import ThreadingTCPServer
from typing import Any, Self

from zarrtrail.models.errors import InputError
from zarrtrail.view.answers import Handler, Pages
from zarrtrail.view.served import Catalogue

logger = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"


class _Listener(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 256

    def __init__(self, catalogue: Catalogue, pages: Pages, port: int) -> None:
        self.token = secrets.token_hex(16)
        self.catalogue = catalogue
        self.pages = pages
        self.warn_once = lru_cache(maxsize=256)(partial(logger.warning, "%s"))
        self.connections: set[socket.socket] = set()
        super().__init__((_LOOPBACK, port), partial(Handler, self))
        self.port: int = self.server_address[1]
        self.tunnel = f"ssh -L {self.port}:{_LOOPBACK}:{self.port} {socket.gethostname()}"

    def url(self, host: str | None = None) -> str:
        """The index's URL, with the host as the client spells it, because a tunnel may have another port."""
        local = host and re.fullmatch(r"(localhost|127\.0\.0\.1):[0-9]+", host)
        return f"http://{host if local else f'{_LOOPBACK}:{self.port}'}/{self.token}/"

    def process_request(self, request: Any, client_address: Any) -> None:
        self.connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self.connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # viewers hang up whenever the view moves
            super().handle_error(request, client_address)


class Server:
    """A running server. It stops at `close`, at the end of a `with` block, or when Python ends."""

    def __init__(self, catalogue: Catalogue, pages: Pages, port: int) -> None:
        try:
            self._listener = _Listener(catalogue, pages, port)
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
            raise InputError(f"port {port} is taken or reserved; choose another, or give none") from None
        self.index_url: str = self._listener.url()
        self.urls: tuple[str, ...] = tuple(self.index_url + name for name in catalogue.stores)
        self.ssh_command: str = self._listener.tunnel
        self._thread = threading.Thread(target=self._listener.serve_forever, args=[0.1], daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Return when the server has been closed."""
        self._thread.join()

    def close(self) -> None:
        """Stop listening, and hang up on every client."""
        self._listener.shutdown()
        self._listener.server_close()
        for connection in self._listener.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
