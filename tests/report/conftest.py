import shutil

import numpy as np
import pytest
from scipy.special import softmax

from steelyard import evaluate

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="session")
def simulated():
    """From class names and sizes to true labels, a fair model's probabilities, and their result."""

    def simulate(sizes):
        names, counts = np.array(list(sizes)), list(sizes.values())
        codes = np.repeat(np.arange(len(names)), counts)
        noise = np.random.default_rng(0).normal(size=(len(codes), len(names)))
        scores = softmax(2 * noise + 4 * np.eye(len(names))[codes] + np.log(counts), axis=1)
        return names[codes], scores, evaluate(names[codes], scores=scores, classes=names)

    return simulate


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Open a file. The test fails if the page raises an error or asks for any other resource."""
    context, problems = browser.new_context(offline=True), []

    def open_page(path, width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda sent: sent.url == path.as_uri() or problems.append(sent.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert problems == []
