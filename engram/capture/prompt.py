"""What a proposer is given: the instruction, the nearest memories, and one part of a sanitised text."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from importlib.resources import files

from engram.capture.quotes import QuoteSource
from engram.errors import Refused
from engram.formats.quote import Speaker

# About 12,000 tokens, which a local model can take.
PART_CHARACTERS = 48_000
MOST_PARTS = 50
# Tool output is most of a long chat, and what went wrong is usually said at its start.
_LONG_FROM_PARTS = 2
_TOOL_CHARACTERS = 1500
_MEMORY_CHARACTERS = 400


def parts_of(source: QuoteSource) -> list[str]:
    """Splits a note or chat between lines, and marks who speaks wherever that changes."""
    parts: list[list[str]] = []
    size = PART_CHARACTERS
    marked = Speaker.NOTE
    for speaker, text in _pieces(source):
        if size + len(text) >= PART_CHARACTERS:
            parts.append([])
            size, marked = 0, Speaker.NOTE
        if speaker != marked:
            parts[-1].append(f"\n[{speaker}]")
            marked = speaker
        parts[-1].append(text)
        size += len(text) + 1
    if len(parts) > MOST_PARTS:
        limit = f"{MOST_PARTS * PART_CHARACTERS:,} characters"
        raise Refused(f"{source.origin} is longer than a proposer's limit of {limit}. Split it, or use --with rules.")
    texts = ["\n".join(lines).strip("\n") for lines in parts]
    return [text for text in texts if text.strip()]


def prompt_for(part: str, memories: Mapping[str, str]) -> str:
    """Writes the whole input for one part. `memories` are texts by id."""
    instruction = files(__package__).joinpath("instruction.txt").read_text(encoding="utf-8")
    listed = []
    for identifier, text in memories.items():
        listed.append(json.dumps({"id": identifier, "memory": text[:_MEMORY_CHARACTERS]}, ensure_ascii=False))
    known = "\n".join(listed) or "None."
    return f"{instruction}\n===== MEMORIES =====\n{known}\n\n===== RECORD =====\n{part}\n===== END OF RECORD =====\n"


def _pieces(source: QuoteSource) -> Iterator[tuple[Speaker, str]]:
    is_long = sum(len(line.text) for line in source.lines) > _LONG_FROM_PARTS * PART_CHARACTERS
    room = _TOOL_CHARACTERS
    for line in source.lines:
        if line.speaker != Speaker.TOOL or not is_long:
            room = _TOOL_CHARACTERS
            for start in range(0, len(line.text) or 1, PART_CHARACTERS):
                yield line.speaker, line.text[start : start + PART_CHARACTERS]
        elif room > 0:
            yield line.speaker, line.text[:room]
            room -= len(line.text) + 1
