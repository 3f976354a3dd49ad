"""Chats that the agent hosts left on disk: finding them, and reading what was said in them."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from engram import limits
from engram.capture.chats import claude, codex, copilot, gemini
from engram.capture.chats.turns import ChatHeader, ChatLog, Record, Turn, open_transcript, parse_record
from engram.capture.notes import read_turn
from engram.capture.sanitise import sanitise
from engram.errors import Refused
from engram.formats.candidate import Candidate, Extraction, PassedLine, Speaker
from engram.git.location import is_checkout, store_at
from engram.git.tree import checkouts
from engram.text import HOW_TO_CONVERT, count, decode

HOSTS = {"claude": claude, "codex": codex, "copilot": copilot, "gemini": gemini}
_HEAD_BYTES = 1024 * 1024
# Older Gemini versions wrote one indented JSON document, which has to be read whole.
DOCUMENT = "gemini document"
_DOCUMENT_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{[ \t\r]*\n")
_DOCUMENT_FIELD = re.compile(rb'"(sessionId|projectHash|kind|type)"\s*:\s*"([\w-]*)"')


def is_transcript(path: Path) -> bool:
    return _peek(path) is not None


def read_turns(path: Path) -> Iterator[Turn]:
    """Yields a chat's turns in order, not yet sanitised. Engram's own calls and their answers are left out."""
    with open_chat(path) as (chat, log):
        yield from _turns(path, chat, log)


def chat_header(path: Path) -> ChatHeader:
    with open_chat(path) as (chat, _):
        return chat


def chat_name(path: Path) -> str:
    return chat_header(path).name


def find_chats(project: Path, limit: int) -> list[Path]:
    """Finds the newest chats held in the project or one of its folders, with any host and in any worktree.

    A damaged file among them may be the project's too. It comes on top of the limit, so that reading it can name it.
    """
    roots = {project.resolve(), Path(os.path.abspath(project)), *_in_every_worktree(project)}
    paths = {path for host in HOSTS.values() for path in host.files(project)}
    # Only Claude Code files its chats by folder.
    paths |= {path for root in roots for path in claude.files(root)}
    changed: dict[Path, float] = {}
    for path in paths:
        # A host may clear out old chats at any moment.
        with suppress(OSError):
            changed[path] = path.stat().st_mtime
    newest_first = sorted(changed, key=lambda path: (changed[path], path), reverse=True)
    found = []
    for path in newest_first:
        if limit <= 0:
            break
        chat = _peek(path)
        if chat is None and _is_damaged(path):
            found.append(path)
        elif chat and any(_was_held_in(root, chat) for root in roots):
            found.append(path)
            limit -= 1
    return found


def read_chat(path: Path, only_marked: bool = False) -> Extraction:
    """Finds a person's standing instructions: first what they asked to have remembered, then their rules.

    With `only_marked`, it gives just those that they marked as lasting.
    """
    found: dict[str, tuple[tuple[bool, ...], Candidate]] = {}
    passed_over: list[PassedLine] = []
    with open_chat(path) as (chat, log):
        origin = chat.name
        for turn in _turns(path, chat, log):
            if turn.speaker != Speaker.PERSON:
                continue
            said = read_turn(turn._replace(text=sanitise(turn.text).text), only_marked)
            passed_over += [PassedLine(turn.line, passed.text, origin) for passed in said.passed_over_lines]
            for candidate in said.candidates:
                rank = (not candidate.requested, candidate.type != "rule")
                wording = " ".join(candidate.text.casefold().split()).rstrip(".!")
                if wording not in found or rank < found[wording][0]:
                    found[wording] = rank, replace(candidate, origin=origin, line=0)
            if len(found) > limits.BATCH_CANDIDATES:
                raise Refused(f"{path} gives more than {limits.BATCH_CANDIDATES:,} candidates. Split it up.")
    notices = []
    if log.unreadable:
        lines = count(log.unreadable, "line")
        notices.append(f"{origin}: skipped {lines} (cut short, too long, or not JSON in UTF-8).")
    if log.has_other_encoding:
        notices.append(f"{path.name} has lines that are not UTF-8 text. {HOW_TO_CONVERT}")
    ranked = sorted(found.values(), key=lambda entry: entry[0])
    return Extraction([candidate for _, candidate in ranked], len(passed_over), notices, passed_over)


@contextmanager
def open_chat(path: Path) -> Iterator[tuple[ChatHeader, ChatLog]]:
    try:
        with open_transcript(path) as file:
            log = ChatLog(file)
            chat = _identify(log)
            if chat is None:
                raise Refused(
                    f"{path} is not a Claude Code, Codex, Copilot CLI or Gemini CLI transcript in UTF-8. "
                    "Give the file as the host wrote it."
                )
            yield chat, log
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _peek(path: Path) -> ChatHeader | None:
    # Looking into a pipe would use up what its real reader needs.
    if not os.path.isfile(path):
        return None
    try:
        with open_chat(path) as (chat, _):
            return chat
    except Refused:
        return None


def _identify(log: ChatLog) -> ChatHeader | None:
    head = log.file.read(_HEAD_BYTES // 16)
    # Only a document needs all of it, and a replay opens hundreds of chats.
    if _DOCUMENT_OPENING.match(head) or head.isspace():
        head += log.file.read(_HEAD_BYTES - len(head))
    if _DOCUMENT_OPENING.match(head) and b'"messages"' in head:
        pairs = [(key.decode(), value.decode()) for key, value in _DOCUMENT_FIELD.findall(head)]
        fields = {"sessionId": "", **dict(reversed(pairs))}
        chat = gemini.identify({**fields, "messages": []})
        if chat and (chat.project_hash or ("type", "gemini") in pairs or fields.get("type") == "user"):
            return replace(chat, host=DOCUMENT)
    # A note that quotes a record is still a note.
    if not head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
        return None
    for _, record in log.records(stop=_HEAD_BYTES + limits.NOTE_BYTES):
        for host in HOSTS.values():
            identified: ChatHeader | None = host.identify(record)
            if identified:
                return identified
    return None


def _turns(path: Path, chat: ChatHeader, log: ChatLog) -> Iterator[Turn]:
    if chat.delegated:
        return
    if chat.host != DOCUMENT:
        yield from HOSTS[chat.host].turns(log)
        return
    yield from gemini.document_turns(read_document(path, log))


def read_document(path: Path, log: ChatLog) -> Record:
    log.file.seek(0)
    limit = limits.CHAT_DOCUMENT_BYTES
    document = parse_record(decode(log.file.read(limit + 1), str(path), limit).encode())
    if document is None:
        raise Refused(f"{path} is not valid JSON; it may be cut short. Give the file as the host wrote it.")
    return document


def _is_damaged(path: Path) -> bool:
    """Tells a file that cannot be read from one in which a host has written only its own records."""
    if not os.path.isfile(path):
        return False
    try:
        with open_transcript(path) as file:
            log = ChatLog(file)
            for _ in log.records(stop=_HEAD_BYTES):
                pass
            return log.unreadable > 0
    except OSError:
        return True


def _in_every_worktree(project: Path) -> Iterator[Path]:
    """Yields the project's folder in each worktree that git has a record of."""
    here = store_at(str(project.resolve()))
    if not (here.worktree and here.common_dir):
        return
    for checkout in checkouts(here.common_dir):
        # A worktree that was deleted leaves its record behind, and another repository may stand there now.
        if not is_checkout(checkout) or store_at(checkout).common_dir == here.common_dir:
            yield Path(checkout, here.prefix)


def _was_held_in(project: Path, chat: ChatHeader) -> bool:
    if chat.delegated:
        return False
    if chat.project_hash:
        return chat.project_hash == hashlib.sha256(os.fsencode(project)).hexdigest()
    if not os.path.isabs(chat.cwd) or not chat.cwd.isprintable():
        return False
    cwd = Path(os.path.realpath(chat.cwd))
    if not cwd.is_relative_to(project):
        return False
    # A repository cloned inside this one is another project.
    between = (cwd, *cwd.parents)[: len(cwd.parts) - len(project.parts)]
    return not any(os.path.isdir(folder / ".git") and is_checkout(folder) for folder in between)
