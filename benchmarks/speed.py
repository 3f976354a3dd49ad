"""Time Engram's commands as whole processes on generated stores, and print a Markdown table.

Each run of a command follows a run of its yardstick, so that both meet the same load. A figure is the median of
those ratios. It needs Linux or macOS.
"""

import compileall
import json
import os
import platform
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from string import digits
from typing import NamedTuple

import click

from engram.agent_shell import VARIABLES

HERE = Path(__file__).resolve().parent
ENGRAM = str(Path(sys.executable).with_name("engram"))
FLOOR = (sys.executable, "-c", "import click, sqlite3")
AS_LINKED = ("--host", "claude", "--identity", "agent")
PYTHON_SEARCH = "import sys, engram; print(engram.Engram.open().search(sys.argv[1]))"
STORE = ".agents/.engram"
# Engram lists a folder again for as long as its time is too recent to be relied on.
SETTLING_SECONDS = 2.2
PULLED = 10
# The letter after a size, with its title and the options that build it.
VARIANTS = {"": ("", []), "r": (", a receipt each", ["--receipt-each"]), "u": (", three upstreams", ["--upstreams=3"])}

SEARCH, LOAD, HOOK = "`search`", "`load` with a task and a path", "Prompt hook"
APPROVE, PULL = "Approve one candidate", "First search after a pull of ten approvals"
VERIFY, REBUILD, UPDATE_INDEX = "`verify`", "Rebuild the index", "`git update-index`"
FROM_PYTHON, HELP, STATUS = "A search from Python, with its import", "`--help`", "`status`"
RANKING_HOOK, IDLE_BEFORE, IDLE_AFTER = (
    "Hook after a read, ranking",
    "Hook before a command, with nothing to do",
    "Hook after a read, with nothing to do",
)
# The most that each ratio may be: up to 10,000 memories, and above.
TARGETS = {SEARCH: (1.5, 2), LOAD: (1.5, 2), HOOK: (1.5, 2), PULL: (6, 6), VERIFY: (2, 2), REBUILD: (3, 3)}
TARGETS |= {RANKING_HOOK: (1.5, 2), IDLE_BEFORE: (0.75, 0.75), IDLE_AFTER: (0.75, 0.75), HELP: (1.5, 1.5)}
TARGETS |= {FROM_PYTHON: (1.7, None)}
APPROVAL_TARGET = 5
# `status` hashes every file, so its target is for a store of this size.
STATUS_TARGET, STATUS_SIZE = 3, 1000
MEMORY_TARGETS = {"Peak memory: `search`, `load`, hook": ((SEARCH, LOAD, HOOK), 60)}
MEMORY_TARGETS |= {"Peak memory: `verify`, rebuild": ((VERIFY, REBUILD), 600)}


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


class Figure(NamedTuple):
    ratio: float
    seconds: float
    megabytes: float


class Bench:
    """One generated store, with a home of its own."""

    def __init__(self, folder: Path, name: str, runs: int, cpu_time: bool) -> None:
        self.name, self.size = name, int(name.rstrip("ru"))
        self.folder, self.runs, self.cpu_time = folder / name, runs, cpu_time
        self.project = self.folder / "project"
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("GIT_", "ENGRAM_", "XDG_", "CLAUDE", "PYTHONDONTWRITEBYTECODE", *VARIABLES))
        }
        self.environment |= {"HOME": str(self.folder), "ENGRAM_HOME": str(self.folder / "home" / "engram")}
        self.figures: dict[str, Figure] = {}
        if not (self.folder / "material.json").exists():
            # In a process of its own: the peak memory of a child starts from that of its parent.
            build = [sys.executable, HERE / "stores.py", self.folder, str(self.size)]
            subprocess.run([*build, *VARIANTS[name.lstrip(digits)][1]], env=self.environment, check=True)
        self.material = json.loads((self.folder / "material.json").read_text())

    def run(self, *command: str, stdin: str = "") -> Run:
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output:
            given.write(stdin.encode())
            given.seek(0)
            start = time.perf_counter()
            process = subprocess.Popen(
                command, cwd=self.project, env=self.environment, stdin=given, stdout=output, stderr=output
            )
            _, status, usage = os.wait4(process.pid, 0)
            elapsed = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            text = output.read().decode()
        if process.returncode:
            raise click.ClickException(f"{' '.join(command)} failed:\n{text}")
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Run(usage.ru_utime + usage.ru_stime if self.cpu_time else elapsed, megabytes, text)

    def engram(self, *arguments: str, expect: str, stdin: str = "") -> Run:
        """Checks the output, since a command that did not do its work would look quick."""
        run = self.run(ENGRAM, *arguments, stdin=stdin)
        if expect not in run.output or "withheld as" in run.output:
            raise click.ClickException(f"engram {' '.join(arguments)} did not print `{expect}`:\n{run.output}")
        return run

    def record(self, row: str, pairs: Iterable[tuple[Run, Run]]) -> None:
        """Takes pairs, each of a run of the yardstick and a run of the command."""
        ratios, runs = zip(*((run.seconds / yardstick.seconds, run) for yardstick, run in pairs), strict=True)
        figure = Figure(median(ratios), median(run.seconds for run in runs), max(run.megabytes for run in runs))
        click.echo(f"{self.name:>8} {row}: {cell(figure)}, {figure.megabytes:.0f} MB", err=True)
        self.figures[row] = figure

    def against_floor(self, row: str, command: Callable[[str], Run], inputs: Iterable[str]) -> None:
        self.record(row, ((self.run(*FLOOR), command(each)) for each in inputs))

    def search(self, question: str) -> Run:
        return self.engram("search", question, expect="engram show")

    def settle(self) -> None:
        self.search(self.material["questions"][0])
        time.sleep(SETTLING_SECONDS)
        self.search(self.material["questions"][0])

    def hook(self, event: str, chat: str, expect: str, **fields: object) -> Run:
        """Runs a hook as a linked host does."""
        payload = json.dumps({"session_id": chat, "cwd": str(self.project), **fields})
        return self.engram("hook", event, *AS_LINKED, stdin=payload, expect=expect)

    def checking(self) -> None:
        bare = (sys.executable, str(HERE / "bare.py"), STORE)
        rounds = [
            (self.run(*bare), self.engram("verify", expect=f"{self.size:,}"), self.engram("rebuild-index", expect=""))
            for _ in range(3 if self.size <= 10_000 else 1)
        ]
        self.record(VERIFY, ((yardstick, run) for yardstick, run, _ in rounds))
        self.record(REBUILD, ((yardstick, run) for yardstick, _, run in rounds))

    def reading(self) -> None:
        questions, path = self.material["questions"][: self.runs], self.material["path"]

        def from_python(question: str) -> Run:
            run = self.run(sys.executable, "-P", "-c", PYTHON_SEARCH, question)
            if "Hit(" not in run.output:
                raise click.ClickException(f"A search from Python found nothing:\n{run.output}")
            return run

        self.settle()
        self.against_floor(SEARCH, self.search, questions)
        self.against_floor(FROM_PYTHON, from_python, questions)
        self.against_floor(LOAD, lambda task: self.engram("load", task, "--path", path, expect="[rule;"), questions)
        self.against_floor(HELP, lambda _: self.engram("--help", expect="search"), questions)
        self.against_floor(STATUS, lambda _: self.engram("status", expect="rule"), questions[:7])
        self.against_floor("`grep -r`", lambda word: self.run("grep", "-ril", word, f"{STORE}/memory"), ["socket"] * 3)

    def hooks(self) -> None:
        prompts, path = self.material["prompts"][: self.runs], self.material["path"]
        read = {"tool_name": "Read", "tool_input": {"file_path": str(self.project / path)}}
        command = {"tool_name": "Bash", "tool_input": {"command": "git status --short && make test | tail -5"}}

        def started(prompt: str = "") -> str:
            """Starts another chat each time, so that little is left out as already known."""
            chat = os.urandom(8).hex()
            self.hook("session-start", chat, "engram-memory", source="startup")
            if prompt:
                self.hook("prompt", chat, "{", prompt=prompt)
            return chat

        def prompt_hook(prompt: str) -> tuple[Run, Run]:
            chat = started()
            return self.run(*FLOOR), self.hook("prompt", chat, "engram-memory", prompt=f"{prompt} See {path}")

        def ranking_hook(prompt: str) -> tuple[Run, Run]:
            chat = started(prompt)
            return self.run(*FLOOR), self.hook("after-tool", chat, "engram-memory", **read)

        self.settle()
        self.record(HOOK, map(prompt_hook, prompts))
        self.record(RANKING_HOOK, map(ranking_hook, prompts))
        chat = started()
        self.hook("after-tool", chat, "engram-memory", **read)
        self.hook("before-tool", chat, "", **command)
        self.against_floor(IDLE_BEFORE, lambda _: self.hook("before-tool", chat, "{}", **command), prompts)
        self.against_floor(IDLE_AFTER, lambda _: self.hook("after-tool", chat, "{}", **read), prompts)

    def writing(self) -> None:
        def approve(fact: str) -> Run:
            return self.engram("save", "knowledge", fact, stdin="A\n", expect="signed commit")

        def update_index(_: str) -> Run:
            (self.project / "probe").write_bytes(os.urandom(8))
            return self.run("git", "update-index", "--add", "--", "probe")

        def pull_and_search() -> tuple[Run, Run]:
            self.reset()
            self.settle()
            self.run("git", "pull", "-q", "--ff-only", ".", "approved")
            return self.run(*FLOOR), self.search(self.material["facts"][0])

        self.settle()
        self.against_floor(APPROVE, approve, self.material["facts"][:PULLED])
        self.run("git", "branch", "-f", "approved")
        self.against_floor(UPDATE_INDEX, update_index, "12345")
        self.record(PULL, (pull_and_search() for _ in range(3)))
        self.reset()

    def reset(self) -> None:
        self.run("git", "reset", "-q", "--hard", "built")

    def basic_memory(self, program: str) -> None:
        notes = self.folder / "basic-memory"
        shutil.copytree(self.project / STORE / "memory", notes, dirs_exist_ok=True)
        self.environment |= {
            "BASIC_MEMORY_HOME": str(notes),
            "BASIC_MEMORY_NO_PROMOS": "1",
            "BASIC_MEMORY_AUTO_UPDATE": "false",
            "BASIC_MEMORY_DEFAULT_SEARCH_TYPE": "text",
            "HF_HUB_OFFLINE": "1",
        }
        self.run(program, "reindex", "--search")

        def write(fact: str) -> Run:
            return self.run(
                program, "tool", "write-note", "--title", os.urandom(8).hex(), "--folder", "new", stdin=fact
            )

        search = (program, "tool", "search-notes")
        self.against_floor("basic-memory: search", lambda q: self.run(*search, q), self.material["questions"][:3])
        self.against_floor("basic-memory: write", write, self.material["facts"][:3])


def cell(figure: Figure) -> str:
    duration = f"{figure.seconds:.1f} s" if figure.seconds >= 1 else f"{figure.seconds * 1000:.0f} ms"
    return f"{figure.ratio:.{2 if figure.ratio < 3 else 1}f} × ({duration})"


def target(row: str, bench: Bench, smallest: Bench) -> float | None:
    is_large = bench.size > 10_000
    if row == APPROVE and is_large:
        return 2 * smallest.figures[APPROVE].ratio + bench.figures[UPDATE_INDEX].ratio
    if row == STATUS:
        return STATUS_TARGET if bench.name == str(STATUS_SIZE) else None
    return APPROVAL_TARGET if row == APPROVE else TARGETS.get(row, (None, None))[is_large]


def table(benches: list[Bench]) -> str:
    smallest = min(benches, key=lambda bench: bench.size)

    def judged(text: str, value: float, most: float | None) -> str:
        return f"{text} **miss**" if most and value > most else text

    def timing(row: str, bench: Bench) -> str:
        figure = bench.figures.get(row)
        return judged(cell(figure), figure.ratio, target(row, bench, smallest)) if figure else ""

    lines = [["", "Target", *(f"{b.size:,}{VARIANTS[b.name.lstrip(digits)][0]}" for b in benches)]]
    lines.append(["---"] * len(lines[0]))
    for row in dict.fromkeys(row for bench in benches for row in bench.figures):
        limits = dict.fromkeys(f"{most:.2g} ×" for bench in benches if (most := target(row, bench, smallest)))
        yardstick = " bare script" if row in (VERIFY, REBUILD) else " floor"
        lines.append([row, ", then ".join(limits) + yardstick if limits else "", *(timing(row, b) for b in benches)])
    for title, (rows, most) in MEMORY_TARGETS.items():
        if rows[0] in smallest.figures:
            peaks = (max(bench.figures[row].megabytes for row in rows if row in bench.figures) for bench in benches)
            lines.append([title, f"{most} MB", *(judged(f"{peak:.0f} MB", peak, most) for peak in peaks)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


PARTS = ("checking", "reading", "hooks", "writing")


@click.command(help=__doc__)
@click.option(
    "--size",
    "sizes",
    multiple=True,
    default=("1000", "10000", "10000r", "1000u", "100000"),
    show_default=True,
    help="Memories in a store. With `r` after it, each has its own receipt and trace; with `u`, the store has three "
    "upstreams of 1,000. May be repeated.",
)
@click.option("--only", "parts", multiple=True, type=click.Choice(PARTS), default=PARTS, help="May be repeated.")
@click.option("--runs", type=click.IntRange(1, 40), default=31, show_default=True, help="Of each read and hook.")
@click.option("--keep", type=click.Path(path_type=Path, resolve_path=True), help="Keep the stores here, to use again.")
@click.option("--cpu-time", is_flag=True, help="Count CPU time, not the clock's: steadier on a busy machine.")
@click.option("--basic-memory", type=click.Path(exists=True, resolve_path=True), help="Time this program too.")
def main(
    sizes: tuple[str, ...], parts: tuple[str, ...], runs: int, keep: Path | None, cpu_time: bool, basic_memory: str
) -> None:
    # As an installer does.
    compileall.compile_dir(Path(find_spec("engram").origin).parent, quiet=1)
    benches = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in sizes:
            if not name[:1].isdecimal() or name.lstrip(digits) not in VARIANTS:
                raise click.BadParameter(f"`{name}` is not a number, or a number and `r` or `u`.", param_hint="--size")
            bench = Bench(keep or Path(scratch).resolve(), name, runs, cpu_time)
            bench.reset()
            for part in parts:
                getattr(bench, part)()
            if basic_memory and not benches:
                bench.basic_memory(basic_memory)
            benches.append(bench)
        floor = median(bench.run(*FLOOR).seconds for _ in range(runs))
    click.echo(table(benches))
    click.echo(
        f"\nThe floor took {floor * 1000:.0f} ms. {platform.system()} on {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}{', CPU time' if cpu_time else ''}."
    )


if __name__ == "__main__":
    main()
