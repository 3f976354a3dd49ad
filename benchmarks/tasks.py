"""Play coding tasks through the hooks, and print how much of the memory that they need arrives, and at what cost.

FOLDER holds a folder for each project, with `memories.jsonl` to import and `tasks.jsonl`. A task has a `prompt`, the
`paths` that it touches, the ids that are `relevant`, and a `kind`: `commit`, `question` or `nothing`. Each is a new
chat in Claude Code: the start, the prompt, and then a read of each file.
"""

import io
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import click
from stores import imported_store

from engram.agents import hooks
from engram.text import estimate_tokens

HOST = "claude"
START_TOKENS = 2000
# The ranking's weights were chosen on these projects. The others check them.
TUNED_ON = ("deepagents", "prefect", "sentry-cocoa")


class Played(NamedTuple):
    kind: str
    # The share of the relevant memories that were served, or None if none is labelled.
    recall: float | None
    start_tokens: int
    later_tokens: int
    later_memories: int


class Chat:
    def __init__(self, project: Path, in_process: bool) -> None:
        self.project, self.in_process = project, in_process
        self.session = os.urandom(8).hex()

    def hook(self, event: str, **fields: object) -> str:
        """Returns the text that the model would be given."""
        payload = json.dumps({"session_id": self.session, "cwd": str(self.project), **fields}).encode()
        if self.in_process:
            reply = hooks.answer(hooks.Call(event, HOST), io.BytesIO(payload))
            output, problem = reply.output, reply.problem
        else:
            command = [sys.executable, "-P", "-m", "engram", "hook", event, "--host", HOST]
            done = subprocess.run(command, input=payload, cwd=self.project, capture_output=True, check=True)
            output, problem = done.stdout.decode(), done.stderr.decode()
        if problem:
            raise click.ClickException(f"The {event} hook failed: {problem}")
        return json.loads(output).get("hookSpecificOutput", {}).get("additionalContext", "")


def play(task: dict, chat: Chat, ids: set[str]) -> Played:
    start = chat.hook("session-start", source="startup")
    later = [chat.hook("prompt", prompt=task["prompt"])]
    for path in task["paths"]:
        later.append(chat.hook("after-tool", tool_name="Read", tool_input={"file_path": str(chat.project / path)}))
    served_later = ids & labels_in("".join(later))
    served = labels_in(start) | served_later
    recall = mean(name in served for name in task["relevant"]) if task["relevant"] else None
    return Played(task["kind"], recall, estimate_tokens(start), sum(map(estimate_tokens, later)), len(served_later))


def labels_in(text: str) -> set[str]:
    return set(re.findall(r"\[([\w-]+)[;\]]", text))


def play_project(source: Path, in_process: bool) -> list[Played]:
    memories, tasks = read_lines(source / "memories.jsonl"), read_lines(source / "tasks.jsonl")
    with tempfile.TemporaryDirectory() as scratch:
        project = imported_store(Path(scratch).resolve(), memories)
        for path in {path for task in tasks for path in task["paths"]}:
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            (project / path).touch()
        ids = {memory["id"] for memory in memories}
        return [play(task, Chat(project, in_process), ids) for task in tasks]


def read_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line.strip()]


def row(name: str, played: list[Played]) -> str:
    def average(kind: str, measure: str, shape: str) -> str:
        values = [getattr(task, measure) for task in played if task.kind == kind]
        values = [value for value in values if value is not None]
        return format(mean(values), shape) if values else ""

    idle = [task for task in played if task.kind == "nothing"]
    cells = [
        name,
        average("commit", "recall", ".2f"),
        average("commit", "later_tokens", ",.0f"),
        average("question", "recall", ".2f"),
        average("question", "later_tokens", ",.0f"),
        f"{sum(task.later_memories > 0 for task in idle)} of {len(idle)}",
        f"{max(task.start_tokens for task in played):,}",
    ]
    return f"| {' | '.join(cells)} |"


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--in-process", is_flag=True, help="Call the hooks' entry point, and start no process for each hook.")
def main(folder: Path, in_process: bool) -> None:
    projects = {
        path.parent.name: play_project(path.parent, in_process) for path in sorted(folder.glob("*/tasks.jsonl"))
    }
    if not projects:
        raise click.UsageError(f"No folder in {folder} holds a tasks.jsonl.")
    groups = {
        "Tuned on": [task for name in projects if name in TUNED_ON for task in projects[name]],
        "Checked on": [task for name in projects if name not in TUNED_ON for task in projects[name]],
        "All": [task for played in projects.values() for task in played],
    }
    click.echo("| | Commits: recall | Tokens after the start | Questions: recall | Tokens | Idle answered | Start |")
    click.echo("|---" * 7 + "|")
    for name, played in (projects | groups).items():
        if played:
            click.echo(row(name, played))
    if any(task.start_tokens > START_TOKENS for task in groups["All"]):
        raise click.ClickException(f"A start took more than {START_TOKENS:,} tokens, so the recall does not count.")


if __name__ == "__main__":
    main()
