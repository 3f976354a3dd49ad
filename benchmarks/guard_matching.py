"""Measure guards' misses and false stops on the shell commands that agents really ran. No command is run.

FOLDER holds Claude Code transcripts (.jsonl). The judge is tree-sitter's Bash grammar, and none of Engram's code:
`pip install tree-sitter tree-sitter-bash`.

Each word of a line, and each two in a row, is tried as a guard on that line, and so is `git` with each of git's own
commands that the line holds. A guard must stop the line if the judge finds that program, with the second word as its
first argument, and no help or dry run. It must not if the judge finds no such program, finds the second word nowhere in
its arguments, or finds another subcommand of git. The rest is not judged. Each file that the line redirects to must be
seen as an edit.
"""

import json
import re
import subprocess
import zlib
from collections import Counter
from itertools import pairwise
from pathlib import Path

import click
import tree_sitter
import tree_sitter_bash

from engram.guards.actions import ToolAction
from engram.guards.guard import Guard

PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
WORD = r"(?<![\w./-])-{0,2}[A-Za-z][\w.-]*\w(?![\w/])"
# The grammar does not know that these start a program among their arguments, so it cannot say that one is not run.
STARTERS = {"xargs", "timeout", "time", "env", "sudo", "find", "command", "exec", "eval", "nohup", "npx", "uv", "mise"}
STARTERS |= {"sh", "bash", "zsh", "python", "python3", "node", "docker"}
NOT_THE_ACT = {"--help", "-help", "-h", "help", "--dry-run"}


def shell_lines(chat):
    for record in chat.open(encoding="utf-8", errors="replace"):
        if '"Bash"' in record:
            yield from commands_in(json.loads(record))


def commands_in(value):
    if isinstance(value, dict) and value.get("name") == "Bash" and "command" in value.get("input", ()):
        yield value["input"]["command"]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from commands_in(item)


def nodes(node):
    yield node
    for child in node.children:
        yield from nodes(child)


def text_of(node):
    return re.sub("['\"]", "", node.text.decode())


def simple_commands(tree):
    for node in nodes(tree):
        if node.type in ("command", "declaration_command", "unset_command"):
            words = [text_of(child) for child in node.children if not child.type.endswith(("assignment", "redirect"))]
            if words:
                yield [words[0].rpartition("/")[2], *words[1:]]


def redirected_files(tree):
    for node in nodes(tree):
        if node.type == "file_redirect" and {">", ">>", "&>"} & {child.type for child in node.children}:
            target = text_of(node.child_by_field_name("destination"))
            if not target.startswith("/dev/") and "$" not in target:
                yield target


def should_stop(guard, commands, git_commands):
    """Returns what the grammar says of a guard, or None if it cannot say."""
    program, second = guard[0], guard[1:]
    verdicts = set()
    for words in commands:
        if words[0] != program:
            may_start_it = words[0] in STARTERS and re.search(rf"\b{re.escape(program)}\b", " ".join(words))
            is_a_version = words[0].rstrip("0123456789.") == program
            verdicts.add(None if may_start_it or is_a_version else False)
        elif words[1 : len(guard)] == second:
            is_dry_run = words[0] in ("git", "make") and any(re.fullmatch(r"-[a-z]*n[a-z]*", word) for word in words)
            verdicts.add(None if NOT_THE_ACT & set(words) or is_dry_run else True)
        elif program == "git" and second[0] in git_commands and "".join(words[1:2]) in git_commands:
            verdicts.add(False)
        else:
            verdicts.add(None if any(second[0].lstrip("-") in word for word in words[1:]) else False)
    return True if True in verdicts else None if None in verdicts else False


def judge(line, git_commands):
    """Yields each guard or file that is tried on a line, with what it is and whether Engram got it right."""
    tree = PARSER.parse(line.encode()).root_node
    if tree.has_error:
        yield "", "lines that the judge cannot parse", True
        return
    commands, action = list(simple_commands(tree)), ToolAction()
    action.add_shell_line(line)
    words = re.findall(WORD, line)
    guards = {*zip(words), *pairwise(words), *(("git", word) for word in words if word in git_commands)}
    for guard in sorted(guard for guard in guards if not guard[0].startswith("-")):
        expected = should_stop(list(guard), commands, git_commands)
        stops = bool(Guard({"guard_commands": [" ".join(guard)]}).command_among(action.commands))
        kind = {True: "uses", False: "mentions", None: "not judged"}[expected]
        yield " ".join(guard), kind, expected in (stops, None)
    for target in redirected_files(tree):
        yield target, "redirections", any(edit.path.endswith(target) for edit in action.edits)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--half", type=click.IntRange(0, 1), help="Read only one half of the chats, chosen by file name.")
@click.option("--show", is_flag=True, help="Print each disagreement, with its command.")
def main(folder, half, show):
    chats = [chat for chat in folder.rglob("*.jsonl") if half in (None, zlib.crc32(chat.name.encode()) % 2)]
    lines = sorted({line for chat in chats for line in shell_lines(chat)})
    listed = subprocess.run(["git", "--list-cmds=main"], capture_output=True, text=True, check=True)
    git_commands = set(listed.stdout.split())
    tried, wrong = Counter(), Counter()
    for line in lines:
        for subject, kind, is_right in judge(line, git_commands):
            tried[kind] += 1
            wrong[kind] += not is_right
            if show and not is_right:
                click.echo(f"Wrong among {kind}: `{subject}` in {line[:300]!r}")
    click.echo(f"{len(chats)} chats, {len(lines):,} different lines")
    for kind, mistake in (("uses", "missed"), ("mentions", "stopped"), ("redirections", "missed")):
        click.echo(f"{kind}: {wrong[kind]:,} of {tried.pop(kind, 0):,} {mistake}")
    for kind, number in tried.items():
        click.echo(f"{kind}: {number:,}")


if __name__ == "__main__":
    main()
