"""What `learn` gives a proposer: guidance, what people typed in many chats, and the commands that agents ran.

It holds no tool output, no pasted text and none of an assistant's prose, and all of it is sanitised.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from pathlib import Path

from engram import limits
from engram.capture.chats.calls import action_of, read_events
from engram.capture.chats.transcripts import chat_header, find_chats, read_turns
from engram.capture.chats.turns import Kind
from engram.capture.guidance import Guidance, read_with_imports
from engram.capture.guidance_files import find_guidance
from engram.capture.quotes import QuoteSource, SourceLine
from engram.capture.sanitise import sanitise
from engram.errors import Refused
from engram.formats.candidate import Speaker
from engram.gates.secrets import find_secrets
from engram.guards.commands import program_of
from engram.progress import tracked
from engram.text import count, describe_size

# These are shares of limits.DIGEST_BYTES, so that no one part crowds out the others.
_GUIDANCE_BYTES = 80_000
_CHAT_BYTES = 30_000
_COMMANDS_BYTES = 5_000
MEMORIES_BYTES = 20_000

_COMMAND_WORDS = 4
_PROGRAM = re.compile(r"[\w.][\w./-]{0,40}")
_SUBCOMMAND = re.compile(r"[a-z][a-z0-9:_-]{0,24}")
# No rule is about these, and their arguments are file names and free text.
_EVERYDAY_PROGRAM = re.compile(
    "awk|cat|cd|cp|cut|diff|done|echo|engram|export|false|fi|find|for|grep|head|if|ls|mkdir|mv|printf|pwd|read|rg|sed"
    "|sleep|sort|tail|tee|test|touch|tr|true|uniq|wc|which|while|xargs"
)


@dataclass(frozen=True)
class Chat:
    """What a person typed in one chat."""

    host: str
    typed: QuoteSource
    # The same, as the proposer gets it.
    text: str


@dataclass(frozen=True)
class GuidanceSource:
    """The part of a guidance file that is sent to the proposer."""

    guidance: Guidance
    lines: QuoteSource
    text: str


@dataclass(frozen=True)
class Digest:
    guidance: list[GuidanceSource]
    # The newest first.
    chats: list[Chat]
    commands: str
    notices: list[str]

    @property
    def words(self) -> str:
        """Returns all the text that people wrote. While it is unchanged, a cached answer can be reused."""
        return "\n".join([file.text for file in self.guidance] + [chat.text for chat in self.chats])

    def prompt(self, memories: str) -> str:
        """Writes the proposer's whole input."""
        sections = {
            "GUIDANCE": "\n".join(file.text for file in self.guidance),
            "MEMORIES": _first_lines(memories, MEMORIES_BYTES),
            "COMMANDS": self.commands,
            "CHATS": "\n".join(chat.text for chat in reversed(self.chats)),
        }
        body = "".join(f"\n===== {name} =====\n{text.strip() or 'None.'}\n" for name, text in sections.items())
        instruction = files(__package__).joinpath("learn_instruction.txt").read_text(encoding="utf-8")
        return f"{instruction}{body}\n===== END OF MATERIAL =====\nNow answer, with one JSON object on each line.\n"


def read_digest(project: Path, most_chats: int) -> Digest:
    """Reads the project's guidance, and as many of its newest chats as the limit has room for."""
    guidance, notices = _read_guidance(project)
    room = limits.DIGEST_BYTES - MEMORIES_BYTES - _COMMANDS_BYTES - _size(Digest(guidance, [], "", []).prompt(""))
    paths = find_chats(project, most_chats)
    chats = []
    seen: set[tuple[datetime, str]] = set()
    commands: Counter[str] = Counter()
    for place, path in enumerate(tracked(paths, "Reading chats", long_from=10)):
        try:
            chat = _read_chat(path, seen, notices)
            ran = set(_commands_in(path))
        except Refused as error:
            notices.append(f"Skipped: {error}")
            continue
        if not chat:
            continue
        room -= _size(chat.text) + 1
        if room < 0:
            oldest = count(len(paths) - place, "oldest chat")
            notices.append(f"Left out the {oldest}: a proposer is given at most {describe_size(limits.DIGEST_BYTES)}.")
            break
        chats.append(chat)
        commands.update(ran)
    commonest = sorted(commands, key=lambda command: (-commands[command], command))
    listed = "\n".join(f"{commands[command]} {command}" for command in commonest)
    return Digest(guidance, chats, sanitise(_first_lines(listed, _COMMANDS_BYTES)).text, notices)


def _read_guidance(project: Path) -> tuple[list[GuidanceSource], list[str]]:
    found, notices = read_with_imports(find_guidance(project).paths, project, skip_unreadable=True)
    # The other notices are about lines that `take-control` would not save.
    notices = [notice for notice in notices if notice.startswith("Skipped")]
    sources: list[GuidanceSource] = []
    room = _GUIDANCE_BYTES
    cut = []
    # The team's files go first, so that words which stand in both kinds are not taken for private.
    for guidance in sorted(found, key=lambda guidance: bool(guidance.file.scope)):
        if not guidance.candidates or any(guidance.body == other.guidance.body for other in sources):
            continue
        name = guidance.file.name
        globs = f" (for {', '.join(guidance.applies_to)})" if guidance.applies_to else ""
        heading = sanitise(f"--- {name}{globs} ---").text
        whole = sanitise("\n".join(guidance.body)).text
        body = _first_lines(whole, room - _size(heading) - 2)
        if body != whole:
            cut.append(name)
        if body.strip():
            lines = [SourceLine(number, Speaker.NOTE, line) for number, line in enumerate(body.split("\n"), 1)]
            text = "\n".join([heading, re.sub(r"\n{3,}", "\n\n", body.strip()), ""])
            sources.append(GuidanceSource(guidance, QuoteSource(name, lines), text))
            room -= _size(text) + 1
    if cut:
        notices.append(f"Left out guidance past the first {_GUIDANCE_BYTES // 1000} KB, in {', '.join(cut)}.")
    return sources, notices


def _read_chat(path: Path, seen: set[tuple[datetime, str]], notices: list[str]) -> Chat | None:
    """Reads what the person typed, apart from what is in `seen`. Returns None if that is nothing."""
    header = chat_header(path)
    lines: list[SourceLine] = []
    messages = []
    room = _CHAT_BYTES
    for turn in read_turns(path):
        if turn.speaker != Speaker.PERSON:
            continue
        # A forked chat repeats its parent's prompts, to the millisecond. They were said only once.
        if turn.time and turn.time.microsecond:
            if (turn.time, turn.text) in seen:
                continue
            seen.add((turn.time, turn.text))
        typed = sanitise(turn.text).text.strip().split("\n")
        message = "- " + "\n  ".join(filter(str.strip, typed))
        room -= _size(message) + 1
        if room < 0:
            notices.append(f"Left out what was typed in {header.name} after its first {_CHAT_BYTES // 1000} KB.")
            break
        messages.append(message)
        lines += [SourceLine(turn.line, Speaker.PERSON, line) for line in (*typed, "")]
    if not messages:
        return None
    return Chat(header.host.split()[0], QuoteSource(header.name, lines), "\n".join(["--- chat ---", *messages, ""]))


def _commands_in(path: Path) -> Iterator[str]:
    """Yields each command that the agent ran, cut down to its program and subcommands."""
    calls = (event for event in read_events(path) if event.kind == Kind.CALL)
    for words in (layers[-1] for call in calls for layers, _ in action_of(call).steps):
        program = program_of(words)
        if _EVERYDAY_PROGRAM.fullmatch(program) or not _PROGRAM.fullmatch(program):
            continue
        kept = [words[0] if _PROGRAM.fullmatch(words[0]) else program]
        for word in words[1:_COMMAND_WORDS]:
            if not (_SUBCOMMAND.fullmatch(word) or (word == "-m" and program.startswith("python"))):
                break
            kept.append(word)
        # A secret may be known only by the words after it.
        if len(kept) == 1 or not find_secrets(" ".join(words[: 2 * _COMMAND_WORDS])):
            yield " ".join(kept)


def _first_lines(text: str, size: int) -> str:
    """Returns as many whole lines as fit in this many bytes."""
    if _size(text) <= size:
        return text
    return text.encode()[: max(size, 0)].rpartition(b"\n")[0].decode()


def _size(text: str) -> int:
    return len(text.encode())
