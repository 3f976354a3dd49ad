"""Time `engram review --web` in Chromium, on a generated store with many candidates waiting.

It needs the `dev` extra, and `chromium` on PATH. Each time is also given as a ratio to `engram review --dry-run`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import click
from playwright.sync_api import sync_playwright
from stores import SOURCE, Writer

from engram.agent_shell import VARIABLES

ENGRAM = (sys.executable, "-m", "engram")


def queue_candidates(project: Path, how_many: int) -> None:
    writer = Writer(seed=how_many)
    folder = project / ".agents" / ".engram" / "inbox" / "candidates"
    folder.mkdir()
    for number in range(how_many):
        candidate = {"type": "knowledge", "text": writer.sentence(), "source": SOURCE}
        record = {"format": 1, "proposer": "agent", "candidate": candidate}
        (folder / f"cand-{number:012}.json").write_text(json.dumps(record))


def use_the_page(link: str, yardstick: float) -> None:
    @contextmanager
    def timed(step: str):
        start = time.perf_counter()
        yield
        seconds = time.perf_counter() - start
        click.echo(f"| {step} | {seconds / yardstick:.2f} × ({seconds:.2f} s) |")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(300_000)
        with timed("Show the queue"):
            page.goto(link)
            page.wait_for_selector(".item")
        with timed("Then read all memory, in the background"):
            page.wait_for_selector("#about:not(:empty)")
        with timed("Approve one, and move on"):
            page.keyboard.press("a")
            page.wait_for_selector(".item.approve")
        page.keyboard.press("e")
        page.get_by_label("Text", exact=True).fill("The walrus cluster is in Oslo.")
        with timed("Edit one"):
            page.keyboard.press("Control+Enter")
            page.wait_for_selector(".lead:has-text('walrus cluster')")
        with timed("Search everything"):
            page.get_by_role("searchbox").fill("walrus cluster")
            page.wait_for_selector("mark")
        page.locator("#sign").click()
        page.get_by_role("button", name="as one commit").focus()
        with timed("Sign, and show what is left"):
            page.keyboard.press("Enter")
            page.wait_for_selector("#notice:has-text('signed commit')")
        page.get_by_role("button", name="Finish").click()


@click.command(help=__doc__)
@click.option("--memories", default=10_000, show_default=True)
@click.option("--waiting", default=1_000, show_default=True)
def main(memories: int, waiting: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "ENGRAM_", *VARIABLES))
        }
        environment |= {"HOME": scratch, "ENGRAM_HOME": os.path.join(scratch, "home")}
        builder = [sys.executable, Path(__file__).with_name("stores.py"), scratch, str(memories)]
        subprocess.run(builder, env=environment, check=True)
        project = Path(scratch, "project")
        queue_candidates(project, waiting)
        settings = {"cwd": project, "env": environment, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        subprocess.run([*ENGRAM, "rebuild-index"], check=True, **settings)
        start = time.perf_counter()
        subprocess.run([*ENGRAM, "review", "--dry-run"], check=True, **settings)
        yardstick = time.perf_counter() - start
        click.echo(f"`engram review --dry-run` took {yardstick:.1f} s.\n")
        with subprocess.Popen([*ENGRAM, "review", "--web", "--no-open"], text=True, **settings) as server:
            try:
                use_the_page(re.search(r"http://\S+", server.stdout.readline())[0], yardstick)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
