"""What a person typed in a prompt, apart from what the host added and what they pasted.

The prompt hook runs this on every prompt. So it imports only `re`, and a short prompt compiles no pattern.
"""

import re

_HOST_TAG = (
    r"<(system-reminder|task-notification|teammate-message|local-command-[a-z]+|bash-(?:input|stdout|stderr)"
    r"|ide_[a-z_]+|user-prompt-submit-hook|environment_context|user_instructions|INSTRUCTIONS|skill|turn_aborted"
    r"|subagent_notification|user_shell_command|session_context|hook_context|state_snapshot|engram-memory"
    r"|oai-mem-citation|thinking)(?:\s[^<>]{0,500})?>"
)
# Hosts keep adding wrappers, with names like these. People write <task> or <rules>.
_OTHER_WRAPPER = r"(?m)^[ \t]*<([a-z]+[-_][a-z_-]+)[ >]"
_HOST_OPENINGS = (
    "<command-name>",
    "<command-message>",
    "[Request interrupted",
    "Engram sends the agent back to work",
    "# AGENTS.md",
    "Base directory for this skill:",
    "This session is being continued from a previous conversation",
    "Another language model started to solve this problem",
    "This is the Gemini CLI. We are setting up the context",
)
_MACHINE_LINE = (
    r"\s*(?:[>$|{}]|//|/\*|\[?\d{4}-\d\d-\d\d[T ]\d|\[?\d\d:\d\d:\d\d|\[?(?:INFO|WARN|ERROR|DEBUG|FATAL|FAILED)"
    r"|Traceback |File \"|at \S+ ?\(|[\w.]*(?:Error|Exception|error|warning)(?:\[\w+\])?:|npm (?:ERR|WARN)|remote:)"
)
_ANNOUNCES_PASTE = (
    r"(?i)\b(?:here(?:'s| is| are)|this|following|below|got|get|says?|said|wrote|sent|pasted?|copied|from|output"
    r"|logs?|errors?|readme|docs?|e-?mail|ticket|issue|page|message|comment)\b[^.!?]{0,60}[:：]$"
)
_ANNOUNCES_OWN_WORDS = r"(?i)\b(?:remember|rules?|conventions?|from now on|going forward|preferences|in mind)\b"
_ADDRESSES_THE_AGENT = r"^[a-z]|[?？]$|\b(?:I|me|my|[Aa]nyway|Also|OK|From now on|Going forward|[Tt]he above)\b"
# Few people type more than this in one prompt, or more than a remark around what they paste.
_LONGEST_TYPED = 1500
_LONGEST_REMARK = 400


def typed_by_person(prompt: str) -> str:
    """Returns the words of a prompt that its person typed, which may be none."""
    lines = without_host_text(prompt).split("\n")
    pasted = pasted_lines(lines)
    return "\n".join(line for index, line in enumerate(lines) if index not in pasted).strip()


def without_host_text(text: str) -> str:
    """Blanks out what the host or another agent wrote into a message. Lines keep their numbers."""
    if text.lstrip().startswith(_HOST_OPENINGS):
        return ""
    if "<" not in text:
        return text
    kept = []
    position = 0
    never_closed = set()
    for tag in re.finditer(_HOST_TAG, text):
        if tag.start() < position:
            continue
        closing = f"</{tag[1]}>"
        end = -1 if closing in never_closed else text.find(closing, tag.end())
        if end < 0:
            never_closed.add(closing)
            # Within a line, it is someone talking about the tag.
            if tag.start() > position and text[tag.start() - 1] != "\n":
                continue
        kept.append(text[position : tag.start()])
        position = len(text) if end < 0 else end + len(closing)
        kept.append("\n" * text.count("\n", tag.start(), position))
    text = "".join([*kept, text[position:]])
    return "" if text.lstrip().startswith(_HOST_OPENINGS) or _is_wrapped(text.strip()) else text


def _is_wrapped(text: str) -> bool:
    wrapper = re.match(_OTHER_WRAPPER, text)
    return wrapper is not None and "paste" not in wrapper[1] and text.endswith(f"</{wrapper[1]}>")


def pasted_lines(lines: list[str]) -> set[int]:
    """Finds the indexes of a prompt's lines that were pasted. No host marks them all, so this goes by their shape."""
    if len(lines) == 1 and len(lines[0]) <= _LONGEST_TYPED and not lines[0].startswith(("<", ">")):
        return set()
    pasted = _marked_lines(lines)
    prose = [index for index, line in enumerate(lines) if line.strip() and index not in pasted]
    start = _document_start(lines, prose)
    if start is None:
        return pasted
    last = prose[-1]
    is_remark = last > start and not lines[last - 1].strip() and len(lines[last]) <= _LONGEST_REMARK
    if is_remark and lines[last][0].isalpha() and re.search(_ADDRESSES_THE_AGENT, lines[last].strip()):
        return pasted | set(range(start, last))
    return pasted | set(range(start, len(lines)))


def _marked_lines(lines: list[str]) -> set[int]:
    """Finds what is fenced, wrapped, quoted, or printed by a program."""
    marked = set()
    closing = ""
    machine_line = re.compile(_MACHINE_LINE)
    for index, line in enumerate(lines):
        text = line.strip()
        if closing:
            marked.add(index)
            if closing in text:
                closing = ""
        elif text.startswith(("```", "~~~", '"""')):
            marked.add(index)
            closing = "" if text[:3] in text.lstrip(text[0]) else text[:3]
        elif text.startswith("<") and (wrapper := re.match(_OTHER_WRAPPER, text)):
            marked.add(index)
            closing = "" if f"</{wrapper[1]}" in text else f"</{wrapper[1]}"
        elif machine_line.match(line) or (index - 1 in marked and line.startswith(("  ", "\t"))):
            marked.add(index)
    return marked


def _document_start(lines: list[str], prose: list[int]) -> int | None:
    """Finds where unmarked pasted text begins: after its announcement, at a heading, or after a first remark."""
    is_long = sum(len(lines[index]) for index in prose) > _LONGEST_TYPED
    for place, index in enumerate(prose):
        line = lines[index].strip()
        if line.startswith(("# ", "## ", "### ", "diff --git ", "From: ", "Subject: ")):
            return index
        if is_long and (place > 0 or len(line) > _LONGEST_REMARK or not line[0].isalpha()):
            return index
        if line.endswith((":", "：")) and place + 1 < len(prose):
            # If what follows was marked, the announcement was about that.
            is_next = not "".join(lines[index + 1 : prose[place + 1]]).strip()
            if is_next and re.search(_ANNOUNCES_PASTE, line[-200:]) and not re.search(_ANNOUNCES_OWN_WORDS, line):
                return index + 1
    return None
