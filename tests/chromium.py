"""Headless Chromium, driven over its DevTools pipe."""

import base64
import json
import os
import select
import subprocess
import time

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
]


class Browser:
    """One tab. `events` holds what it has reported since the page was opened."""

    def __init__(self, program, profile):
        flags = [*FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        # Chromium reads commands from descriptor 3 and answers on 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *flags, "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self._received, self._number, self._session, self.events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def _next(self):
        while b"\0" not in self._received:
            assert select.select([self._process.stdout], [], [], 120)[0], "Chromium does not answer"
            block = self._process.stdout.read(1 << 20)
            assert block, "Chromium has ended"
            self._received += block
        message, _, self._received = self._received.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self._number += 1
        request = {"id": self._number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (answer := self._next()).get("id") != self._number:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def _reported(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, page, width=1280, height=900, fragment="", scheme="light"):
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self._address = page if isinstance(page, str) else page.as_uri()
        for address in ("about:blank", self._address + fragment):  # a new fragment alone would load nothing
            self.events = []
            self.call("Page.navigate", url=address)
            while not self._reported("Page.loadEventFired"):
                self._next()

    def evaluate(self, expression):
        answer = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True, userGesture=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_for(self, expression, seconds=60):
        """Return once a script's expression is true, also if the page is replaced meanwhile."""
        deadline = time.monotonic() + seconds
        while not self.evaluate(expression):
            assert time.monotonic() < deadline, f"never true: {expression}, {self.complaints()}"
            time.sleep(0.03)

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)"
        )

    def text(self, selector):
        """With its white space collapsed."""
        return " ".join(" ".join(self.texts(selector)).split())

    def click(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def enter(self, selector, value):
        self.evaluate(
            f"""(field => {{
                field.value = {json.dumps(value)};
                for (const kind of ["input", "change"]) field.dispatchEvent(new Event(kind));
            }})(document.querySelector({json.dumps(selector)}))"""
        )

    def press(self, key):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key)

    def back(self):
        self.evaluate("new Promise(done => (addEventListener('hashchange', () => done()), history.back()))")

    def exported(self, folder):
        """The rows of the TSV export, by column."""
        header, *lines = (
            line.split("\t") for line in self.download("#export", folder).read_text().splitlines()
        )
        return [dict(zip(header, line, strict=True)) for line in lines]

    def download(self, selector, folder):
        self.call(
            "Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder), eventsEnabled=True
        )
        self.click(selector)
        while not any(event["state"] == "completed" for event in self._reported("Browser.downloadProgress")):
            self._next()
        return folder / self._reported("Browser.downloadWillBegin")[-1]["suggestedFilename"]

    def screenshot(self, **options):
        return base64.b64decode(self.call("Page.captureScreenshot", **options)["data"])

    def complaints(self):
        """Console messages, exceptions, and requests for anything but the page's own content."""
        self.evaluate("0")
        requested = [event["request"]["url"] for event in self._reported("Network.requestWillBeSent")]
        return [
            *self._reported("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"),
            *(url for url in requested if url != self._address and not url.startswith(("data:", "blob:"))),
        ]

    def close(self):
        with self._process:  # Chromium ends when its pipe is closed
            self._process.stdin.close()
