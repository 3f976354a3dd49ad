"""A receipt: one line of JSON and an SSH signature of that line (docs/format.md, "Receipt").

This file decides whether some bytes have the form of a receipt, and what its name is. It is strict, so that two readers
cannot take one signed line to say different things. It relies on `text.content_hash` and the standard JSON parser. A
parsed receipt proves nothing yet: `git/signatures.py` checks the signature, and `trust/` the signer's rights.
"""

from __future__ import annotations

import base64
import hashlib
import json
import re
from enum import StrEnum
from typing import Any, NamedTuple

from engram.errors import Refused
from engram.formats.trace import is_trace_id
from engram.text import content_hash, is_hex, normalise

NAMESPACE = "engram"
ACTIONS = frozenset({"add", "update", "supersede", "archive", "revert", "remove"})
_ARMOUR = re.compile(rb"-----BEGIN SSH SIGNATURE-----\n[A-Za-z0-9+/=\n]+\n-----END SSH SIGNATURE-----\n")


class Kind(StrEnum):
    """What a file under traces/receipts/ is."""

    MEMORY = "memory"
    POLICY = "policy"
    ENDORSEMENT = "endorsement"
    # No receipt says either of these of itself: one is from a later release, and the other is damaged.
    NEWER = "newer"
    INVALID = "invalid"


# Memory and policy receipts stay at format 1 in any store, or a reader of format 1 would overlook a reset.
FORMATS = {Kind.MEMORY: 1, Kind.POLICY: 1, Kind.ENDORSEMENT: 2}


class Receipt(NamedTuple):
    """A parsed receipt. `line` is the signed bytes, `name` their hash, and `payload` their JSON."""

    name: str
    line: bytes
    signature: bytes
    payload: dict[str, Any]

    @property
    def is_understood(self) -> bool:
        """Says whether this release knows its format, its kind and the action of each change."""
        return _is_understood(self.payload)

    @property
    def kind(self) -> Kind:
        """Returns the kind that it states, or `NEWER` if it is not understood."""
        return Kind(self.payload["kind"]) if self.is_understood else Kind.NEWER


def fingerprint(key: str) -> str:
    """Returns a public key's fingerprint, as `ssh-keygen -l` prints it."""
    try:
        digest = hashlib.sha256(base64.b64decode(key.split()[1])).digest()
    except (IndexError, ValueError):
        return "an unreadable key"
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def payload_line(payload: dict[str, Any]) -> str:
    """Returns the line to sign for a payload: compact JSON and a newline."""
    return json.dumps(payload, separators=(",", ":")) + "\n"


def parse_receipt(data: bytes) -> Receipt:
    """Reads a receipt, and checks its form alone.

    Args:
        data: The whole file, from anyone.

    Returns:
        The receipt, with its signature unchecked. If it is from a later release, only its `key` is known to be there.

    Raises:
        Refused: The file is not one line of strict JSON and one armoured signature, or a field has the wrong type.
    """
    line, _, signature = normalise(data).partition(b"\n")
    if not _ARMOUR.fullmatch(signature):
        raise Refused("what follows line 1 is not exactly one SSH signature")
    # It would be dropped from the name's hash, but not from what is signed.
    if b"\r" in line:
        raise Refused("line 1 holds a carriage return")
    try:
        payload = _DECODER.decode(line.decode())
        # A lone surrogate is valid JSON, but is not text.
        if b"\\ud" in line.lower():
            json.dumps(payload, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        raise Refused("line 1 is not valid JSON") from None
    if not isinstance(payload, dict) or not isinstance(payload.get("key"), str):
        raise Refused("line 1 names no key")
    if _is_understood(payload) and not _is_well_formed(payload):
        raise Refused("line 1 lacks a field, or has one of the wrong type")
    return Receipt(content_hash(line + b"\n"), line + b"\n", signature, payload)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise Refused("line 1 has a duplicate key")
    return mapping


def _no_constant(word: str) -> None:
    raise ValueError(f"{word} is not JSON")


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=_no_constant)


def _is_understood(payload: dict[str, Any]) -> bool:
    # As text, since Python takes `true` and `1.0` for 1.
    stated = (payload.get("kind"), repr(payload.get("format")))
    if not any(stated == (kind, str(number)) for kind, number in FORMATS.items()):
        return False
    changes = payload.get("changes")
    return not isinstance(changes, list) or all(
        str(change.get("action")) in ACTIONS for change in changes if isinstance(change, dict)
    )


# Checked by hand: a store may hold 100,000 receipts, and jsonschema would triple the time to verify them.
def _is_well_formed(payload: dict[str, Any]) -> bool:
    optional_text = ("approver", "proposer", "via", "time", "plan")
    if not all(isinstance(payload.get(key, ""), str) for key in optional_text):
        return False
    store = payload.get("store", "")
    if payload["kind"] == Kind.ENDORSEMENT:
        return is_hash(store) and _are_hashes(payload.get("endorses"))
    if payload["kind"] == Kind.POLICY:
        return (
            (is_hash(store) if payload.get("after") else store is None)
            and ("replaces" not in payload or (store is None and is_hash(payload["replaces"])))
            and isinstance(payload.get("policy"), str)
            and _are_hashes(payload.get("after"))
            and _are_hashes(payload.get("keep", []))
            and _are_hashes(payload.get("settles", []))
        )
    changes = payload.get("changes")
    return (
        is_hash(store)
        and isinstance(changes, list)
        and all(map(_is_change, changes))
        and len({change["id"] for change in changes}) == len(changes)
    )


def _is_change(change: Any) -> bool:
    return (
        isinstance(change, dict)
        and isinstance(change.get("id"), str)
        and change["id"] != ""
        and "/" not in change["id"]
        and isinstance(change.get("source"), str)
        and (change.get("sha256", "") is None or is_hash(change.get("sha256")))
        and _are_hashes(change.get("after"))
        and isinstance(change.get("evidence", []), list)
        and all(map(is_trace_id, change.get("evidence", [])))
    )


def is_hash(value: Any) -> bool:
    """Says whether a value is 64 lower-case hex digits."""
    return isinstance(value, str) and len(value) == 64 and is_hex(value)


def _are_hashes(values: Any) -> bool:
    return isinstance(values, list) and all(map(is_hash, values))
