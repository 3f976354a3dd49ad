"""Print how the cost of reading input grows at ten times the size. Linear growth gives a ratio near 10, or below.

Whole inputs go through the API. The scanners also get one long line of each fragment that a pattern might backtrack on.
"""

import json
import os
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click

from engram import Engram
from engram.capture.notes import extract
from engram.capture.passages import cut
from engram.capture.sanitise import sanitise
from engram.formats.candidate import is_candidate_line
from engram.language.classify import classify
from engram.language.verdict import compare

NOTE = Path(__file__).resolve().parent.parent / "docs" / "threat-model.md"
FRAGMENTS = [
    *" a1A.,-_*`\"'([{<|\\/:=@#&%\u200d缓",
    *(
        "a ",
        "a.",
        "a-",
        "a=",
        "a:",
        "a@",
        "a/",
        "A1",
        "1.",
        "1. ",
        "- ",
        "> ",
        "** ",
        "`a",
        "{a",
        "<a ",
        "[a](",
        "<!--",
    ),
    *("password=", "token: ", "api_key", "https://a:", "Bearer ", "eyJa.", "sk-", "-----BEGIN ", "curl ", "| KEY:"),
    *("ignore ", "ignore all ", "you are ", "do not ", "never ", "remember ", "please ", "the ", "if a, ", "send to "),
]
SCANNERS: dict[str, Callable[[str], object]] = {
    "secrets and injection": sanitise,
    "classifier": classify,
    "extraction": lambda text: extract(text, "note"),
    "candidate lines": is_candidate_line,
    "guidance": lambda text: cut([text]),
    "verdict": lambda text: compare(f"Use {text} a.", f"Use {text} b."),
}
# Below this, a ratio says more about the clock than about the code.
SHORTEST_SECONDS = 0.002


def seconds(work: Callable[[str], object], text: str) -> float:
    start = time.process_time()
    work(text)
    return max(time.process_time() - start, SHORTEST_SECONDS)


def prose(size: int) -> str:
    """Repeats a page of the manual over and over, with other numbers each time."""
    text, chance = NOTE.read_text(encoding="utf-8"), random.Random(1)
    copies = (re.sub(r"\d+", lambda _: str(chance.randrange(1000)), text) for _ in range(size // len(text) + 1))
    return "".join(copies).encode()[:size].decode(errors="ignore")


def candidates(number: int) -> str:
    return "".join(f"TYPE: fact | TEXT: The service s{n} listens on port {n}.\n" for n in range(number))


def corpus(number: int) -> str:
    return "".join(json.dumps({"id": f"m{n}", "text": f"Service s{n} uses port {n}."}) + "\n" for n in range(number))


def row(name: str, small: float, large: float) -> None:
    click.echo(f"| {name} | {small:.2f} s | {large:.2f} s | {large / small:.1f} |")


@click.command(help=__doc__)
def main() -> None:
    click.echo("| Input | A tenth | Whole | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ENGRAM_HOME"] = os.path.join(scratch, "home")
        key, file = Path(scratch, "key"), Path(scratch, "input")
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        path = Engram.init(scratch, store=os.path.join(scratch, "store"), key=str(key), here=True).store
        store = Engram.open(store=path)

        def through(command: Callable[[], object]) -> Callable[[str], object]:
            return lambda text: (file.write_text(text, encoding="utf-8"), command())

        observe = through(lambda: store.observe(file))
        for name, make, size, work in (
            ("Observe a note of 16 MB", prose, 16_000_000, observe),
            ("The same on one line", lambda size: prose(size).replace("\n", " "), 16_000_000, observe),
            ("Preview 10,000 candidates", candidates, 10_000, through(lambda: store.save_session(file=file))),
            ("Preview an import of 100,000", corpus, 100_000, through(lambda: store.import_(file))),
        ):
            row(name, seconds(work, make(size // 10)), seconds(work, make(size)))
    for name, scan in SCANNERS.items():
        timings = []
        for fragment in FRAGMENTS:
            _, small, large = (seconds(scan, fragment * (size // len(fragment))) for size in (100, 20_000, 200_000))
            timings.append((large, small, fragment))
        large, small, fragment = max(timings)
        row(f"Slowest line of 200,000 characters for {name}: {fragment!a}", small, large)


if __name__ == "__main__":
    main()
