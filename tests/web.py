"""A web server on loopback that is like a public archive's: it lists no folders."""

import hashlib
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _send(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        site = self.server
        path, _, query = self.path.partition("?")
        path = unquote(path)
        site.requests.append((self.command, path))
        time.sleep(site.delay)
        status = site.interfere(self.command, path, query, self.headers)
        file = site.folder / path.lstrip("/")
        if status or not file.is_file():
            return self._send(status or (403 if file.is_dir() else 404))
        data = file.read_bytes()
        tag = f'"{hashlib.sha256(data).hexdigest()[:16]}"'
        part = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not (part and site.has_ranges):
            return self._send(200, data, ETag=tag)
        start, stop = int(part[1]), min(int(part[2]) + 1, len(data))
        return self._send(
            206, data[start:stop], ETag=tag, Content_Range=f"bytes {start}-{stop - 1}/{len(data)}"
        )

    do_HEAD = do_GET


class WebSite(ThreadingHTTPServer):
    """`interfere` is called for each request, and may return the status to answer with."""

    request_queue_size = 256

    def __init__(self, folder, delay=0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.delay = Path(folder), delay
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.has_ranges = [], True
        self.interfere = lambda method, path, query, headers: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """Clients hang up on requests that they no longer need."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def chunks_asked_for(self):
        return [path for _, path in self.requests if re.search(r"/\d+\.[\d.]+$|/c/\d", path)]
