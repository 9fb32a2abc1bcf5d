"""Headless Chromium, driven over the pipe of its DevTools protocol.

As a program, it succeeds where a Chromium is installed.
"""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from tempfile import TemporaryDirectory

_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
CHROMIUM = next(filter(None, map(shutil.which, _NAMES)), None)
_FLAGS = (
    *("--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
)


@contextmanager
def browser():
    ours, theirs = socket.socketpair()
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile, ours:
        # Chromium reads from descriptor 3 and writes to 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&0 </dev/null >/dev/null 2>&1', "sh"]
        with theirs:
            process = subprocess.Popen(
                [*shell, CHROMIUM, *_FLAGS, f"--user-data-dir={profile}"], stdin=theirs
            )
        try:
            ours.settimeout(120)
            yield Tab(ours)
        finally:
            process.terminate()
            process.wait()


class Tab:
    def __init__(self, pipe):
        self._pipe, self._unread, self._ids, self._to = pipe, b"", count(), {}
        self._events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._to = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def open(self, path, width=1120, height=900, scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self._events.clear()
        self.call("Page.navigate", url=path.absolute().as_uri())
        while not self._seen("Page.loadEventFired"):
            self._events.append(self._receive())
        return self

    def run(self, script):
        reply = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector, script):
        """The value of a script for each `node` that a selector finds."""
        return self.run(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(node => {script})"
        )

    def texts(self, selector):
        return self.each(selector, r"node.textContent.replace(/\s+/g, ' ').trim()")

    def click(self, selector):
        assert self.each(selector, "node.click()"), f"there is no {selector}"

    def type(self, selector, text):
        self.each(selector, "(node.focus(), node.select())")
        self.call("Input.insertText", text=text)

    def press(self, key):
        """Tab or Enter, as the keyboard sends it."""
        code, text = {"Tab": (9, ""), "Enter": (13, "\r")}[key]
        for kind in ("keyDown", "keyUp"):
            event = {"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text}
            self.call("Input.dispatchKeyEvent", **event)

    def pdf(self):
        """The page, printed on A4."""
        reply = self.call("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)
        return base64.b64decode(reply["data"])

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    @property
    def complaints(self):
        """Script errors, and whatever the page's security policy refused."""
        return self._seen("Runtime.exceptionThrown") + self._seen("Log.entryAdded")

    @property
    def requests(self):
        return [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]

    def call(self, method, **params):
        message = {"id": next(self._ids), "method": method, "params": params} | self._to
        self._pipe.sendall(json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != message["id"]:
            self._events.append(reply)
        assert "error" not in reply, reply
        return reply["result"]

    def _seen(self, method):
        return [event["params"] for event in self._events if event["method"] == method]

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._pipe.recv(1 << 20)
            assert chunk, "Chromium has ended"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


if __name__ == "__main__":
    sys.exit(CHROMIUM is None)
