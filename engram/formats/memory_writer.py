"""The text of a new or edited memory."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any

from engram.formats import writing
from engram.formats.body import Body
from engram.formats.yaml_text import split_header
from engram.text import code_fence


def render_memory(fields: dict[str, Any], body: Body) -> str:
    header = "".join(_field_text(key, json.dumps(value)) for key, value in fields.items())
    return f"---\n{header}---\n\n{body.render()}"


def edit_memory(content: str, changes: dict[str, Any], body: Body | None = None) -> str:
    """Sets some keys, and drops those given as None. Other keys, comments and order are kept."""
    header, old_body = split_header(content, "memory")
    document = writing.load_for_editing(header.lstrip("\n"))
    spellings = {re.sub("[- ]", "_", str(key).lower()): key for key in document}
    for key, value in changes.items():
        if value is None:
            document.pop(spellings.get(key, key), None)
        else:
            document[spellings.get(key, key)] = writing.node(value)
    text = body.render() if body else old_body.strip("\n") + "\n"
    return f"---\n{writing.dump(document)}---\n\n{text}"


def tidy_markdown(text: str) -> str:
    """Puts in the blank line that formatters want between a lead-in and its list or code block."""
    lines: list[str] = []
    opening = ""
    for line in text.strip().split("\n"):
        fence = "" if line[:1].isspace() else code_fence(line)
        opens_block = fence or re.match(r"(1[.)]|[-*]) ", line)
        if opens_block and not opening and lines and re.match(r"(?!\d+[.)] |[-*] )\S", lines[-1]):
            lines.append("")
        lines.append(line if opening else line.rstrip())
        if not opening:
            opening = fence
        elif fence.startswith(opening):
            opening = ""
    return "\n".join(lines)


# Most lines are the same in every memory of a batch, and ruamel.yaml is slow.
@lru_cache(maxsize=4096)
def _field_text(key: str, value_json: str) -> str:
    return writing.dump(writing.node({key: json.loads(value_json)}))
