"""The gates that every memory file passes before it is previewed or signed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from engram import limits
from engram.errors import Refused
from engram.formats import schema
from engram.gates import paths
from engram.gates.injection import find_injections
from engram.gates.secrets import find_secrets
from engram.text import describe_size


def check_size(text: str) -> None:
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise Refused("encoding: this is not UTF-8 text. Convert it and try again.") from None
    if size > limits.MEMORY_BYTES:
        raise Refused(f"size: larger than the limit of {describe_size(limits.MEMORY_BYTES)}. Split it.")


def check_text(text: str, first_line: int = 1) -> None:
    """Refuses a secret or an injection. The refusal names the rule and the line, never what was found."""
    check_size(text)
    for gate, find, remedy in (
        ("secret", find_secrets, "Remove it, or put a placeholder in its place."),
        ("prompt injection", find_injections, "Remove or reword that line."),
    ):
        findings = find(text)
        if findings:
            raise Refused(f"{gate} ({findings[0].rule}), line {findings[0].line + first_line - 1}. {remedy}")


def check_fields(fields: Mapping[str, Any], all_engrams_own: bool = False) -> None:
    """Refuses frontmatter that breaks the schema, or names a path outside the project.

    The schema is for values that somebody gave. Its validator takes a fifth of an approval's time to import.
    """
    if not all_engrams_own:
        schema.validate(fields, "memory", "schema")
    paths.check_id(fields["id"])
    for key in ("source_files", "applies_to"):
        if not all(map(paths.is_inside, fields.get(key, ()))):
            raise Refused(f"path safety: `{key}` leaves the project. Use relative paths with no `..`.")


def strings_in(value: Any) -> list[str]:
    """Lists every text in a value, however it is nested, each after its key if it has one."""
    if isinstance(value, dict):
        return [f"{key}: {text}" for key, item in value.items() for text in strings_in(item) or [""]]
    if isinstance(value, list | tuple):
        return [text for item in value for text in strings_in(item)]
    return [value] if isinstance(value, str) and value else []
