"""Drives headless Chromium through the DevTools pipe of its command line."""

import base64
import json
import os
import select
import shutil
import subprocess
from pathlib import Path

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # Containers cannot have one, and it opens only the tests' own files.
    "--disable-gpu",
    "--hide-scrollbars",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
PATIENCE = 120


def find_chromium():
    """None if there is none. Ubuntu's is a snap, which cannot read the tests' folders."""
    program = shutil.which("chromium")
    return None if program is None or Path(program).is_relative_to("/snap") else program


class Browser:
    def __init__(self, program, profile):
        its_input, self.commands = os.pipe()
        self.answers, its_output = os.pipe()
        script = f'exec "$@" 3<&0 4>&1 </dev/null >"{profile}/log" 2>&1'
        self.process = subprocess.Popen(
            ["sh", "-c", script, "sh", program, *FLAGS, f"--user-data-dir={profile}"],
            stdin=its_input,
            stdout=its_output,
        )
        os.close(its_input)
        os.close(its_output)
        self.unread = b""
        self.events = []
        self.calls = 0
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        os.close(self.commands)  # Chromium ends with its pipe.
        self.process.wait(PATIENCE)
        os.close(self.answers)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.answers], [], [], PATIENCE)[0], "Chromium does not answer"
            data = os.read(self.answers, 1 << 20)
            assert data, "Chromium has ended; see the log in its profile"
            self.unread += data
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **parameters):
        self.calls += 1
        message = {"id": self.calls, "method": method, "params": parameters, **self.session}
        os.write(self.commands, json.dumps(message).encode() + b"\0")
        while (answer := self.receive()).get("id") != self.calls:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def heard(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, path, fragment="", width=1280, scheme="light"):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)
        self.events.clear()
        # The query makes it a new page, though only the fragment may differ.
        self.call("Page.navigate", url=f"{path.as_uri()}?{self.calls}{fragment}")
        while not self.heard("Page.loadEventFired"):
            self.receive()
        self.value("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def complaints(self):
        """Exceptions, breaches of the page's policy, and requests other than for the page."""
        requests = self.heard("Network.requestWillBeSent")[1:]
        return self.heard("Runtime.exceptionThrown", "Log.entryAdded") + requests

    def value(self, script):
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression="node.textContent"):
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{nodes}.map((node) => {expression})")

    def text(self, selector):
        return "\n".join(self.each(selector))

    def click(self, selector, across=0.5):
        self.each(selector, "node.scrollIntoView({block: 'nearest'})")
        box = self.each(selector, "node.getBoundingClientRect().toJSON()")[0]
        place = {"x": box["x"] + across * box["width"], "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def press(self, key):
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key)

    def type(self, words):
        self.call("Input.insertText", text=words)

    def screenshot(self):
        """The whole page, as PNG."""
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        shot = self.call(
            "Page.captureScreenshot", clip={**size, "scale": 1}, captureBeyondViewport=True
        )
        return base64.b64decode(shot["data"])
