"""Measure a guard's false alarms on the shell commands that agents really ran.

It reads the transcripts (.jsonl and .json) and the shell blocks of the Markdown files under each folder. Every word of
a command, and every two words in a row, is tried as a guard on that command. The judge is tree-sitter's Bash grammar
(`pip install tree-sitter tree-sitter-bash`). It does not see through `sudo`, `xargs` or `sh -c`, so read each
disagreement that is printed.
"""

import json
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import click
import tree_sitter
import tree_sitter_bash

from engram.guards.actions import ToolAction
from engram.guards.guard import Guard

PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def commands_in(value):
    """Yields the shell line of each tool call in a record, whatever the host."""
    if isinstance(value, list):
        for item in value:
            yield from commands_in(item)
    elif isinstance(value, dict):
        arguments = value.get("input") or value.get("args") or value.get("arguments")
        if isinstance(arguments, str) and arguments.startswith("{"):
            arguments = json.loads(arguments)
        line = arguments.get("command") or arguments.get("cmd") if isinstance(arguments, dict) else None
        if line and "name" in value:
            yield line[-1] if isinstance(line, list) else line
        yield from commands_in(list(value.values()))


def read_lines(folders):
    lines = {"transcripts": set(), "Markdown": set()}
    for path in sorted(path for folder in folders for path in folder.rglob("*") if path.is_file()):
        text = path.read_text(errors="replace")
        if path.suffix in (".jsonl", ".json"):
            for record in text.split("\n") if path.suffix == ".jsonl" else [text]:
                lines["transcripts"].update(commands_in(json.loads(record.strip() or "{}")))
        elif ".md" in path.name:
            lines["Markdown"].update(re.findall(r"(?ms)^```(?:bash|sh|shell|zsh)\n(.*?)^```", text))
    return lines


def judged_commands(node):
    if node.type in ("command", "declaration_command", "unset_command"):
        words = [child for child in node.children if child.type not in ("variable_assignment", "file_redirect")]
        yield [word.text.decode().strip("'\"") for word in words]
    for child in node.children:
        yield from judged_commands(child)


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(folders):
    for kind, lines in read_lines(folders).items():
        counts = Counter()
        for line in sorted(lines):
            tree = PARSER.parse(line.encode()).root_node
            # Placeholders such as <file> are no shell.
            if tree.has_error:
                continue
            counts["commands"] += 1
            judged, action = list(judged_commands(tree)), ToolAction()
            action.add_shell_line(line)
            words = re.findall(r"[\w./-]*\w", line)
            for guarded in {*words, *map(" ".join, pairwise(words))}:
                guard = Guard({"guard_commands": [guarded]})
                stops, should = bool(guard.command_among(action.commands)), bool(guard.command_among(judged))
                counts[f"{'uses' if should else 'mentions'} {'stopped' if stops else 'let through'}"] += 1
                if stops != should:
                    click.echo(f"{'Stopped' if stops else 'Missed'} `{guarded}` in {line[:200]!r}")
        click.echo(f"{kind}: {dict(counts)}")


if __name__ == "__main__":
    main()
