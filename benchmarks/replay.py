"""Time the replay of guards on a real project, against a bare `git log -p` and a bare JSON parse of the same chats.

PROJECT is a checkout, and CHATS a folder of its Claude Code transcripts (.jsonl), of which the 100 largest are used.
They are copied into a scratch home, as if they had been held in PROJECT. Times are the processor's, git's included.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import tracemalloc
from pathlib import Path

import click

from engram import home, limits
from engram.approval.replay import COMMITS, replay

LINT = {"guard_run": ["mise run lint", "mise run lint:full", "golangci-lint run"], "applies_to": ["**/*.go"]}
PATTERN = {"guard_patterns": [r"\bfmt\.Print(ln|f)?\("], "applies_to": ["**/*.go"]}
OTHERS = [
    {"guard_commands": ["git push --force"]},
    {"guard_commands": ["go test"]},
    {"guard_commands": ["git commit --amend"]},
    {"guard_paths": ["go.sum", "vendor/**"]},
    {"guard_text": ["os.Getwd()"]},
    {"guard_text": ["//nolint"]},
    {"guard_patterns": [r"time\.Sleep\(\d"]},
    {"guard_run": ["mise run test", "go test"], "guard_before": ["end-of-turn"]},
]
CASES = {"a command to run first": [LINT], "a pattern": [PATTERN], "ten guards": [LINT, PATTERN, *OTHERS]}


def move_in(chats: list[Path], project: Path) -> list[Path]:
    """Copies chats to where Claude Code would keep them, with each one's folder changed to the project."""
    folder = Path(home.claude_home(), "projects", home.claude_project_name(project))
    folder.mkdir(parents=True)
    for chat in chats:
        data = chat.read_bytes()
        first = re.search(rb'"cwd": ?"([^"]+)"', data)
        (folder / chat.name).write_bytes(data.replace(first[1], os.fsencode(project)) if first else data)
    return sorted(folder.iterdir())


def bare(project: Path, chats: list[Path]) -> None:
    subprocess.run(["git", "-C", project, "log", "-p", f"-{COMMITS}"], stdout=subprocess.DEVNULL, check=True)
    for chat in chats:
        with chat.open("rb") as file:
            for line in file:
                try:
                    json.loads(line)
                except ValueError:
                    continue


def seconds(work, *arguments) -> float:
    before = sum(os.times()[:4])
    work(*arguments)
    return sum(os.times()[:4]) - before


def forget() -> None:
    shutil.rmtree(home.cache_path("replays"), ignore_errors=True)


@click.command(help=__doc__)
@click.argument("project", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("chats", type=click.Path(exists=True, path_type=Path))
@click.option("--runs", default=3, help="A figure is the median of this many.")
def main(project: Path, chats: Path, runs: int) -> None:
    largest = sorted(chats.glob("*.jsonl"), key=os.path.getsize)[-limits.RECENT_CHATS :]
    with tempfile.TemporaryDirectory() as scratch:
        for variable in ("ENGRAM_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME"):
            os.environ[variable] = os.path.join(scratch, variable)
        copies = move_in(largest, project)
        click.echo(f"{len(copies)} chats, {sum(map(os.path.getsize, copies)) / 1e6:.0f} MB")
        for name, guards in CASES.items():
            times = []
            for _ in range(runs):
                forget()
                yardstick = seconds(bare, project, copies)
                first, second = (seconds(replay, str(project), guards) for _ in range(2))
                times.append((first, first / yardstick, second / first))
            first, to_bare, to_first = map(statistics.median, zip(*times, strict=True))
            click.echo(f"{name}: {first:.1f} s, {to_bare:.2f} x bare (target 2); again {to_first:.2f} x that (0.2)")
            click.echo(f"  {replay(str(project), guards)[0].summary}")
        forget()
        tracemalloc.start()
        replay(str(project), CASES["ten guards"])
        click.echo(f"Most memory in use, with ten guards: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
