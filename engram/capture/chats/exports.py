"""Chats that were saved as notes: SpecStory's and aider's exports, and turns labelled `User:` and `Assistant:`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from engram.capture.chats.turns import Turn, prompt_turns
from engram.formats.candidate import Speaker

_NAMES = (
    r"(?:(?P<person>user|human|me|you|用户|ユーザー)|(?P<tool>tool(?: result| output)?|system)"
    r"|assistant|ai|agent|bot|claude|codex|gemini|chatgpt|(?:github )?copilot|cursor|助手|アシスタント)"
)
_DETAIL = r"(?: [(\[][^()\[\]]{1,80}[)\]])?"
_SPECSTORY_LABEL = re.compile(rf"(?i)_\*\*{_NAMES}{_DETAIL}\*\*_\s*$")
_LABEL = re.compile(
    rf"(?i)(?:\[[\d:/ TAPM-]{{4,22}}\] *)?(?P<mark>#{{1,4}} (?:[^\w\s]{{1,2}} )?|\*\*)?{_NAMES}{_DETAIL}"
    r"(?:\*{0,2}(?::\*{0,2}(?: +|$)|：)|(?(mark)\*{0,2}\s*$|(?!)))"
)
_AIDER_START = "# aider chat started at "
_TOOL_OPENING = re.compile(r"<(tool-use|think|details)\b")
_TOOL_LINE = re.compile(r"(?:Read file|Tool use|Listed directory|Searched codebase|Grep search|Edit file)\b")

_Line = tuple[Speaker, str]


def note_turns(text: str) -> list[Turn]:
    """Splits a note by speaker, without the labels. A note that is no chat is one turn, whose speaker is `note`."""
    lines = text.split("\n")
    if any(line.startswith(_AIDER_START) for line in lines):
        spoken = list(_aider_lines(lines))
    elif any(_SPECSTORY_LABEL.match(line) for line in lines):
        spoken = list(_labelled_lines(lines, _SPECSTORY_LABEL))
    elif _has_labelled_turns(lines):
        spoken = list(_labelled_lines(lines, _LABEL))
    else:
        return [Turn(Speaker.NOTE, text, 1)]
    turns: list[Turn] = []
    start = 1
    for speaker, group in groupby(spoken, key=lambda line: line[0]):
        said = [line for _, line in group]
        if speaker == Speaker.PERSON:
            turns += [turn._replace(line=start + turn.line - 1) for turn in prompt_turns("\n".join(said))]
        else:
            turns.append(Turn(speaker, "\n".join(said), start))
        start += len(said)
    return turns


def speakers_by_line(text: str) -> list[Speaker]:
    """Names the speaker of each line of a note. What a host wrote counts as `tool`."""
    speakers = [Speaker.TOOL] * (text.count("\n") + 1)
    for turn in note_turns(text):
        for index, line in enumerate(turn.text.split("\n"), turn.line - 1):
            if line.strip() or turn.speaker == Speaker.NOTE:
                speakers[index] = turn.speaker
    return speakers


def _speaker(label: re.Match[str]) -> Speaker:
    if label["person"]:
        return Speaker.PERSON
    return Speaker.TOOL if label["tool"] else Speaker.ASSISTANT


def _has_labelled_turns(lines: list[str]) -> bool:
    """Tells a chat from a note with a line such as `User: postgres` in it."""
    labels = [_LABEL.match(line) for line in lines if line.strip()]
    speakers = {_speaker(label) for label in labels if label}
    return {Speaker.PERSON, Speaker.ASSISTANT} <= speakers or (bool(labels) and all(labels))


def _aider_lines(lines: list[str]) -> Iterator[_Line]:
    for line in lines:
        if line.startswith("#### "):
            yield Speaker.PERSON, line.removeprefix("#### ").rstrip()
        elif line.startswith((">", _AIDER_START)):
            yield Speaker.TOOL, line
        else:
            yield Speaker.ASSISTANT, line


def _labelled_lines(lines: list[str], labels: re.Pattern[str]) -> Iterator[_Line]:
    speaker = Speaker.NOTE
    # What ends the tool's block or the fence that is open. A label inside one is only quoted.
    closing = ""
    for index, line in enumerate(lines):
        label = labels.match(line)
        # An export may cut a fence short, and SpecStory's labels are unlike anything that code holds.
        if label and (not closing or (closing == "```" and labels is _SPECSTORY_LABEL)):
            speaker, closing = _speaker(label), ""
            rest = line[label.end() :]
            # A label on a line of its own also parts two prompts in a row.
            yield (speaker, rest) if rest.strip() else (Speaker.TOOL, "")
        elif closing:
            yield (speaker if closing == "```" else Speaker.TOOL), line
            if closing in line:
                closing = ""
        elif speaker == Speaker.ASSISTANT and (opening := _TOOL_OPENING.match(line)):
            closing = "" if f"</{opening[1]}>" in line else f"</{opening[1]}>"
            yield Speaker.TOOL, line
        elif _TOOL_LINE.match(line) or (line.strip() == "---" and any(map(labels.match, lines[index : index + 3]))):
            yield Speaker.TOOL, line
        else:
            if line.lstrip().startswith("```") and line.count("```") == 1:
                closing = "```"
            yield speaker, line
