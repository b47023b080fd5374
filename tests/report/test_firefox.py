"""The page in Firefox, driven by its own Marionette protocol, which needs no driver."""

import base64
import json
import re
import shutil
import socket
import subprocess
import time
import zlib

import pytest

from steelyard.report.html import Extras, write_report

PAGE_DOWN, ARROW_DOWN, ENTER = "\ue00f", "\ue015", "\ue007"
PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
SHOWN = """return ["class", "threshold", "tp", "fp"]
    .map((name) => document.getElementById(`slider-${name}`).value)"""


class Marionette:
    """Each message is JSON, after its length and a colon."""

    def __init__(self, stream):
        self.stream = stream
        self._read()

    def _read(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def __call__(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%b" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self._read()
        assert error is None, error
        return result.get("value") if isinstance(result, dict) else result

    def run(self, script):
        return self("ExecuteScript", script=script, args=[])

    def press(self, selector, keys):
        (element,) = self("FindElement", using="css selector", value=selector).values()
        self("ElementSendKeys", id=element, text=keys)


@pytest.fixture
def firefox(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        pytest.skip("Firefox is not on PATH")
    profile = tmp_path / "profile"
    profile.mkdir()
    lines = (f'user_pref("{name}", {json.dumps(it)});\n' for name, it in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port, deadline = profile / "MarionetteActivePort", time.monotonic() + 120
            while not (port.exists() and port.read_text()):
                assert process.poll() is None, "Firefox ended"
                assert time.monotonic() < deadline, "Firefox did not start"
                time.sleep(0.1)
            address = ("127.0.0.1", int(port.read_text()))
            with socket.create_connection(address, 120) as link, link.makefile("rwb") as stream:
                browser = Marionette(stream)
                browser("NewSession")
                yield browser
        finally:
            process.terminate()


def page_count(pdf):
    """The list of pages may lie in a compressed stream."""
    streams = re.findall(rb"/ObjStm.*?stream\r?\n(.*?)endstream", pdf, re.DOTALL)
    objects = pdf + b"".join(zlib.decompressobj().decompress(stream) for stream in streams)
    return max(map(int, re.findall(rb"/Count (\d+)", objects)))


def test_the_slider_back_sorting_and_print(firefox, simulated, tmp_path):
    sizes = {"a": 400, "b": 150, "c": 60}
    truth, scores, result = simulated(sizes)
    path = tmp_path / "report.html"
    write_report(result, path, Extras(model="m.steelyard"))
    (tmp_path / "other.html").write_text("<p>Another page")
    firefox("Navigate", url=path.as_uri())
    first = firefox.run(SHOWN)[0]
    firefox.press("#slider-class", ARROW_DOWN)
    opening = firefox.run(SHOWN)
    firefox.press("#slider", PAGE_DOWN)
    name, threshold, found, false = moved = firefox.run(SHOWN)
    flagged = scores[:, list(sizes).index(name)] >= float(threshold)
    assert name != first
    assert moved != opening
    assert int(found) == (flagged & (truth == name)).sum()
    assert int(false) == (flagged & (truth != name)).sum()
    command = firefox.run('return document.getElementById("slider-command").textContent')
    assert f"--threshold {name}={threshold} " in command

    firefox("Navigate", url=(tmp_path / "other.html").as_uri())
    firefox("Back")
    assert firefox.run(SHOWN) == moved
    firefox("Refresh")
    assert firefox.run(SHOWN) == moved
    firefox.press("#slider-reset", ENTER)
    assert firefox.run(SHOWN) == opening

    firefox.press(".classes th:nth-child(2) button", ENTER * 2)
    assert firefox.run('return document.querySelector(".classes tbody th").textContent') == "a"
    printed = base64.b64decode(firefox("Print"))
    assert 2 <= page_count(printed) <= 6
