"""What each host sends to a hook, and what it takes back."""

import json
import os
from typing import Any, NamedTuple

from engram.errors import Refused
from engram.text import normalise


class Format(NamedTuple):
    # The host's name for the prompt event. None if its answer cannot add context.
    prompt_event: str | None
    # By Engram's estimate. Past its own limit, a host shows the model only a preview.
    most_tokens: int = 10**6
    # The reasons for a session start after which earlier context is gone.
    forgets_on: tuple[str, ...] = ("clear", "compact")
    # What appears in the transcript once it has compacted, if no hook tells.
    compaction_mark: bytes = b""


FORMATS = {
    "claude": Format("UserPromptSubmit", most_tokens=2400),
    "codex": Format("UserPromptSubmit", most_tokens=2400),
    # Its PreCompress hook fires on every turn, whether or not it then compresses.
    "gemini": Format("BeforeAgent", forgets_on=("clear", "compact", "resume"), compaction_mark=b"<state_snapshot>"),
    "cursor": Format(None),
    "vscode": Format("UserPromptSubmit"),
}


class Payload(NamedTuple):
    host: str
    conversation: str
    folder: str
    transcript: str
    source: str
    prompt: str


def read_payload(data: bytes, host: str) -> Payload:
    try:
        fields = json.loads(normalise(data).decode().strip() or "{}")
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise Refused("The hook's input is not a JSON object in UTF-8. Run `engram link` to set the hook up again.")

    def text(*values: Any) -> str:
        found = next((value for value in values if value and isinstance(value, str)), "")
        return found.replace("\0", " ").encode(errors="replace").decode()

    roots = fields.get("workspace_roots")
    folder = text(fields.get("cwd"), *(roots if isinstance(roots, list) else ()))
    return Payload(
        # Cursor also runs the hooks that were set up for Claude Code.
        host="cursor" if "cursor_version" in fields else host,
        conversation=text(*map(fields.get, ("conversation_id", "session_id", "sessionId"))),
        folder=os.path.abspath(folder if os.path.isdir(folder) else "."),
        transcript=text(fields.get("transcript_path")),
        source=text(fields.get("source")),
        prompt=text(fields.get("prompt")),
    )


def render(host: str, event: str, context: str = "", notice: str = "") -> str:
    """`context` is for the model, and `notice` for the person. Codex rejects any key that it does not know."""
    output: dict[str, Any] = {}
    if host == "cursor":
        # It has no way to address the person.
        if event == "session-start" and (context or notice):
            output["additional_context"] = context + f"\nTell the person, once: {notice}" * bool(notice)
        elif event == "prompt":
            output["continue"] = True
    else:
        if context:
            name = FORMATS[host].prompt_event if event == "prompt" else "SessionStart"
            output["hookSpecificOutput"] = {"hookEventName": name, "additionalContext": context}
        if notice:
            output["systemMessage"] = notice
    return json.dumps(output, ensure_ascii=False)
