"""The server that `serve` starts."""

import errno
import html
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
from zarrtrail.view.answers import Handler, page
from zarrtrail.view.served import Served

logger = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"


class _Listener(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 256

    def __init__(self, stores: dict[str, Served], port: int) -> None:
        self.token = secrets.token_hex(16)
        self.stores = stores
        self.warn_once = lru_cache(maxsize=256)(partial(logger.warning, "%s"))
        self.connections: set[socket.socket] = set()
        super().__init__((_LOOPBACK, port), partial(Handler, self))
        self.port: int = self.server_address[1]
        self.tunnel = f"ssh -L {self.port}:{_LOOPBACK}:{self.port} {socket.gethostname()}"

    def url(self, host: str | None = None) -> str:
        """The index's URL, with the host as the client spells it, because a tunnel may have another port."""
        local = host and re.fullmatch(r"(localhost|127\.0\.0\.1):[0-9]+", host)
        return f"http://{host if local else f'{_LOOPBACK}:{self.port}'}/{self.token}/"

    def index_page(self, host: str | None) -> str:
        rows = "".join(
            f'<dt>{html.escape(str(store.path))}<dd><a href="{name}/">{self.url(host)}{name}</a>\n'
            for name, store in self.stores.items()
        )
        return page(
            "Stores served by zarrtrail",
            "<p>Copy a URL into a viewer, such as napari. Anyone with it can read the store.\n"
            f"<dl>\n{rows}</dl>\n<p>If zarrtrail runs on a cluster, first run this on your own computer:\n"
            f"<pre>{html.escape(self.tunnel)}</pre>",
        )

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

    def __init__(self, stores: dict[str, Served], port: int) -> None:
        try:
            self._listener = _Listener(stores, port)
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
            raise InputError(f"port {port} is taken or reserved; choose another, or give none") from None
        self.index_url: str = self._listener.url()
        self.urls: tuple[str, ...] = tuple(self.index_url + name for name in stores)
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
