"""An import file: one JSON object to a line, each a memory."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

from engram import limits
from engram.capture.imported import Imported, candidate_from, quoted
from engram.errors import Refused
from engram.formats.candidate_candidate import Candidate
from engram.formats.yaml_text import TOO_DEEP
from engram.text import describe_size, read_text

# Room for the largest memory with every character escaped, and for its other keys.
_LONGEST_LINE = 8 * limits.MEMORY_BYTES
_SHAPE = 'Write each memory on one line, like {"id": "…", "type": "rule", "text": "…"}.'


def read_lines(path: Path) -> Imported:
    """Reads a whole file, and refuses it at the first line that is not a memory."""
    lines = read_text(path, limits.BATCH_FILE_BYTES).split("\n")
    if sum(1 for line in lines if line.strip()) > limits.BATCH_CANDIDATES:
        raise Refused(f"{path} holds more than {limits.BATCH_CANDIDATES:,} memories. Split it into parts.")
    candidates: list[Candidate] = []
    first_lines: dict[str, int] = {}
    origin = path.name
    for number, line in enumerate(lines, 1):
        # Files that were joined with `cat` keep their byte order marks.
        line = line.removeprefix("\ufeff").strip()
        if not line:
            continue
        where = f"{path}, line {number}"
        candidate = read_line(line, where, origin, number)
        first = first_lines.setdefault(candidate.id.casefold(), number)
        if candidate.id and first != number:
            raise Refused(f"{where}: the id `{quoted(candidate.id)}` is also on line {first}. Change one.")
        candidates.append(candidate)
    return Imported(candidates, notices=[] if candidates else [f"{origin} is empty."])


def read_line(line: str, where: str, origin: str, number: int) -> Candidate:
    """Reads one memory. `where` opens any refusal."""
    return candidate_from(_parse(line, where), where, origin, number, (line,))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise Refused(f"the key `{quoted(key)}` appears twice. Keep one.")
        fields[key] = value
    return fields


def _finite(written: str) -> float:
    number = float(written)
    if not math.isfinite(number):
        raise Refused(f"`{quoted(written)}` is not a number that JSON can hold. Put it in double quotes.")
    return number


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_finite, parse_constant=_finite)


def _parse(line: str, where: str) -> dict[str, Any]:
    try:
        if len(line) > _LONGEST_LINE:
            raise Refused(f"the line is longer than the limit of {describe_size(_LONGEST_LINE)}. {_SHAPE}")
        fields = _DECODER.decode(line)
        if not isinstance(fields, dict):
            raise Refused(f"this is not a JSON object. {_SHAPE}")
        if "\\u" in line or line.count("[") + line.count("{") > limits.YAML_DEPTH:
            _check_storable(fields, depth=1)
    except Refused as error:
        raise Refused(f"{where}: {error}") from None
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "a number is too long, or it is nested too deeply")
        raise Refused(f"{where}: this is not valid JSON ({cause}). {_SHAPE}") from None
    return fields


def _check_storable(value: Any, depth: int) -> None:
    """Refuses what JSON can hold and a memory file cannot."""
    if isinstance(value, str):
        if "\0" in value or value.encode(errors="replace").decode() != value:
            raise Refused("a \\u escape gives a NUL or half a character. Remove it.")
    elif isinstance(value, dict | list):
        if depth > limits.YAML_DEPTH:
            raise Refused(TOO_DEEP)
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_storable(item, depth + 1)
