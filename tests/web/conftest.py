import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(pytestconfig):
    # Playwright turns a skip that is raised while it starts into an error of its own.
    if pytestconfig.getoption("quick"):
        pytest.skip("it needs a new process")
    program = shutil.which("chromium")
    if not program:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens an address, and fails the test if the page throws or asks anything of anywhere else."""
    contexts, errors, strays = [], [], []

    def visit(address, **settings):
        contexts.append(browser.new_context(**settings))
        page = contexts[-1].new_page()
        own = address.partition("?")[0]
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on("request", lambda request: request.url.startswith(own) or strays.append(request.url))
        page.goto(address)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not errors and not strays


@pytest.fixture
def serve(project):
    """Starts `engram review --web` with no terminal, and returns its process and its link."""
    processes = []

    def serve(*options, checkout=project):
        command = [sys.executable, "-m", "engram", "review", "--web", "--no-open", *options]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        processes.append(
            subprocess.Popen(command, cwd=checkout.path, env=checkout.person.environment, text=True, **pipes)
        )
        return processes[-1], re.search(r"http://\S+", processes[-1].stdout.readline())[0]

    yield serve
    for process in processes:
        process.kill()
        process.communicate()
