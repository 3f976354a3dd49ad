"""Kills real `engram` processes at random moments of an approval, and checks what the next command sees.

    python scripts/kill_approvals.py [--kills 200] [--seed 1]

It works in a scratch folder, with a HOME and a key of its own, and signals only the processes that it starts.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support.people import Checkout, Person


def next_approval(chance: random.Random, number: int, served: dict[str, str]) -> tuple[str, set[str]]:
    """Candidate text, and what is served once it is approved."""
    text, texts = f"The service number {number} has its own queue.", set(served.values())
    kind = chance.choice(["add", "two stores", "supersede"] if served else ["add"])
    if kind == "supersede":
        old = chance.choice(sorted(served))
        scope = "private" if "notebook" in served[old] else "team"
        text = text.replace("queue", "notebook") if scope == "private" else text
        return f"TYPE: knowledge | TEXT: {text} | SUPERSEDES: {old} | SCOPE: {scope}", texts - {served[old]} | {text}
    lines = {text: "team"} | ({text.replace("queue", "notebook"): "private"} if kind == "two stores" else {})
    candidates = [f"TYPE: knowledge | TEXT: {line} | SCOPE: {scope} | VERDICT: add" for line, scope in lines.items()]
    return "\n".join(candidates), texts | set(lines)


def approve(checkout: Checkout, candidates: str, delay: float | None, with_children: bool) -> tuple[int, float]:
    """The exit status, and the seconds from the answer to the end. The kill comes `delay` after the answer."""
    with subprocess.Popen(
        [sys.executable, "-m", "engram", "save-session", candidates, "--json"],
        cwd=checkout.path,
        env=checkout.person.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        assert process.stdin and process.stderr
        # The preview has begun, so the time of starting Python is not among the moments drawn.
        process.stderr.read(1)
        process.stdin.write(b"A\n")
        process.stdin.close()
        answered = time.monotonic()
        if delay is not None:
            time.sleep(delay)
            # Not reaped yet, so the id is still its own.
            (os.killpg if with_children else os.kill)(process.pid, signal.SIGKILL)
        complaint = process.stderr.read().decode()
        status = process.wait()
    if status not in (0, -signal.SIGKILL):
        sys.exit(f"The approval failed by itself:\n{complaint}")
    return status, time.monotonic() - answered


def search(checkout: Checkout) -> dict[str, str]:
    return {hit["id"]: hit["text"] for hit in checkout.json("search", "service", "--limit", "1000")["hits"]}


def leftovers(checkout: Checkout, repositories: list[Path]) -> list[str]:
    found = [f"{name}: {status}" for name, status in checkout.problems().items()]
    for repository in repositories:
        found += checkout.git("-C", repository, "status", "--porcelain").splitlines()
        patterns = ("*.lock", "refs/**/*.lock", "engram/journal*")
        found += [str(path) for pattern in patterns for path in (repository / ".git").glob(pattern)]
    return found


def run(folder: Path, kills: int, chance: random.Random) -> Counter[str]:
    person = Person(folder / "home", "approver")
    checkout = person.new_repository(folder / "project")
    checkout.run("init")
    checkout.run("save", "rule", "Answer in short sentences.", "--scope", "global", "--force")
    repositories = [checkout.path, person.home / "engram" / "personal"]
    _, span = approve(checkout, "TYPE: knowledge | TEXT: The first service has its own queue.", None, False)
    served = search(checkout)
    tally: Counter[str] = Counter()
    while tally["kills"] < kills:
        tally["approvals"] += 1
        candidates, after = next_approval(chance, tally["approvals"], served)
        status, _ = approve(checkout, candidates, chance.uniform(0, span), with_children=chance.random() < 0.5)
        # Follows the machine's speed, so that about one approval in six ends before its kill.
        span *= 1.02 if status else 0.9
        tally["kills"] += bool(status)
        tally["left a journal"] += any(any(top.glob(".git/engram/journal*")) for top in repositories)
        before, served = set(served.values()), search(checkout)
        texts = set(served.values())
        if texts != after and (texts != before or not status):
            sys.exit(f"Approval {tally['approvals']} is neither whole nor absent: {sorted(texts ^ after)}")
        if left := leftovers(checkout, repositories):
            sys.exit(f"Approval {tally['approvals']} left: {left}")
        tally["killed, then all" if texts == after else "killed, then none"] += bool(status)
    for repository in repositories:
        if complaint := checkout.process("git", "-C", repository, "fsck", "--strict", "--no-dangling").stderr:
            sys.exit(complaint)
        signatures = checkout.git("-C", repository, "log", "--format=%G?", "--grep=^Engram-Via").split()
        if set(signatures) != {"G"}:
            sys.exit(f"{repository} has a commit without a good signature.")
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(run(Path(folder), options.kills, random.Random(options.seed)), indent=2))


if __name__ == "__main__":
    main()
