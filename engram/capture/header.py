"""The header of a rule file. Editors write `globs: **/*.ts`, which YAML takes for an alias."""

from __future__ import annotations

import re
from dataclasses import dataclass

from engram.errors import Refused
from engram.formats.lists import split_list
from engram.formats.yaml_text import load_yaml

_KEY = re.compile(r"([A-Za-z][\w-]*)[ \t]*:")
_HOST_KEYS = {"description", "globs", "applyto", "paths", "alwaysapply"}
# Windsurf and Kiro say by these when a rule is loaded.
_OTHER_HOST_KEYS = {"trigger", "inclusion", "filematchpattern"}
_ON_REQUEST = ("manual", "model_decision", "auto")
_GLOB_KEYS = ("globs", "applyto", "paths", "filematchpattern")


@dataclass(frozen=True)
class Header:
    # Keys are in lower case.
    values: dict[str, list[str]]
    # How many lines of the file it takes up.
    length: int = 0

    def text(self, key: str) -> str:
        return " ".join(" ".join(self.values.get(key, [])).split())

    @property
    def globs(self) -> tuple[str, ...]:
        written = [item for key in _GLOB_KEYS for item in self.values.get(key, [])]
        globs = (glob.replace("\\", "/").removeprefix("./") for item in written for glob in split_list(item))
        return tuple(dict.fromkeys(glob for glob in globs if glob not in ("null", "~")))

    def is_on_request(self, file_name: str) -> bool:
        """Says whether the host loads the rule only when someone, or the task, calls for it."""
        if self.text("trigger").lower() in _ON_REQUEST or self.text("inclusion").lower() in _ON_REQUEST:
            return True
        always = self.text("alwaysapply").lower()
        if self.globs or always == "true":
            return False
        return always == "false" or (bool(self.values) and file_name.lower().endswith((".mdc", ".instructions.md")))

    def unused(self, labels: tuple[str, ...]) -> list[str]:
        """Lists the entries that mean nothing to Engram, apart from these labels."""
        used = {*_HOST_KEYS, *_OTHER_HOST_KEYS, *labels}
        return [f"{key}: {self.text(key)}" for key in self.values if key not in used]


def read_header(lines: list[str], name: str) -> Header:
    """Reads the header, if there is one. Each key is read alone, so that one that is not YAML spoils no other."""
    filled = (number for number, line in enumerate(lines) if line.strip())
    opening = next(filled, None)
    if opening is None or lines[opening].strip() != "---":
        return Header({})
    entries: list[tuple[str, list[str]]] = []
    for number in filled:
        line = lines[number].rstrip()
        if line == "---":
            values: dict[str, list[str]] = {}
            for key, entry in entries:
                values.setdefault(key, []).extend(_value(entry))
            return Header(values, number + 1)
        key_match = _KEY.match(line)
        if key_match:
            entries.append((key_match[1].lower(), [line[key_match.end() :]]))
        elif entries:
            entries[-1][1].append(line)
        elif not line.startswith("# ") or not _KEY.match(lines[min(number + 1, len(lines) - 1)]):
            break
    if any(key in _HOST_KEYS for key, _ in entries):
        raise Refused(
            f"{name}, line {opening + 1}: the header opens with `---` and never closes. "
            "Add a `---` line after its last key."
        )
    # It was a horizontal rule.
    return Header({})


def _value(lines: list[str]) -> list[str]:
    try:
        value = load_yaml("value: " + "\n".join(lines), "header")["value"]
    except Refused:
        value = None
    if isinstance(value, str):
        return [value]
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return value
    written = "\n".join(line.split(" #")[0].strip().removeprefix("- ") for line in lines).strip()
    return [written[1:-1] if written.startswith("[") and written.endswith("]") else written]
