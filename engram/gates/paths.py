"""Names and paths that are safe on every disk."""

from __future__ import annotations

import re
import unicodedata

from engram import limits
from engram.errors import Refused

_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def is_safe_id(identifier: str) -> bool:
    return (
        0 < len(identifier.encode(errors="replace")) <= limits.ID_BYTES
        and all(c in "-_." or unicodedata.category(c)[0] in "LMN" for c in identifier)
        and identifier[0] not in ".-"
        and not identifier.endswith(".")
        and ".." not in identifier
        and not _WINDOWS_DEVICE.match(identifier)
        and unicodedata.is_normalized("NFC", identifier)
    )


def check_id(identifier: str) -> None:
    if not is_safe_id(identifier):
        raise Refused("path safety: the id cannot be a file name. Use letters, digits, dashes, dots and underscores.")


def is_inside(path: str) -> bool:
    """Tells whether a relative path or glob stays within its folder."""
    return not re.match(r"[/\\~]|[A-Za-z]:", path) and ".." not in re.split(r"[/\\]", path)


def collision_key(identifier: str) -> str:
    """Returns a key that is equal for names that are one file on a case-insensitive disk."""
    return unicodedata.normalize("NFC", identifier.casefold())
