"""The JSON Schemas: converting text by them, and validating against them (docs/format.md, "Files").

YAML is read as text, and this file decides what each value becomes, such as whether `admin: no` is false. It relies on
the schemas in schemas/ and on the `jsonschema` library. A `schema` argument is the name of one, such as "policy", and
`where` names the document in messages.
"""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from datetime import date, datetime
from functools import cache
from typing import Any

from engram.errors import Refused

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@cache
def _schema(name: str) -> dict[str, Any]:
    with open(os.path.join(os.path.dirname(__file__), "schemas", f"{name}.json"), "rb") as file:
        schema: dict[str, Any] = json.load(file)
    return schema


@cache
def _validator(name: str) -> Any:
    from jsonschema import Draft202012Validator

    return Draft202012Validator(_schema(name))


def known_keys(schema: str) -> frozenset[str]:
    """Returns the top-level keys that a schema defines."""
    return frozenset(_schema(schema)["properties"])


def validate(document: Any, schema: str, where: str) -> None:
    """Checks a converted document against a schema.

    Raises:
        Refused: It does not fit. The message gives the first fault.
    """
    error = next(_validator(schema).iter_errors(document), None)
    if error:
        place = ".".join(map(str, error.absolute_path))
        expected = error.schema.get("description") if error.validator == "pattern" else None
        cause = f"must be {expected}" if expected else error.message[-200:]
        raise Refused(f"{where}: {f'`{place}` ' if place else ''}{cause}. Correct it and try again.")


def convert(document: dict[str, Any], schema: str, where: str) -> dict[str, Any]:
    """Returns the document with each known key in the type that the schema expects. Unknown keys stay as they are.

    Raises:
        Refused: A key is there twice in different spellings, or `read_date` refuses a date.
    """
    converted: dict[str, Any] = _convert(document, _schema(schema), where)
    return converted


def _convert(value: Any, schema: dict[str, Any], where: str) -> Any:
    kind = schema.get("type")
    if isinstance(value, dict):
        return _convert_mapping(value, schema, where)
    if kind == "array":
        items = split_list(value) if isinstance(value, str) else value
        if not isinstance(items, list | tuple):
            items = [items]
        return [_convert(item, schema["items"], where) for item in items]
    if not isinstance(value, str):
        return str(value) if kind == "string" and isinstance(value, int | float) else value
    value = value.strip()
    if kind == "string":
        return read_date(value, where) if schema.get("format") == "date" else value
    if kind == "boolean":
        return _BOOLEANS.get(value.lower(), value)
    if value.isdecimal() and len(value) <= 9:
        return int(value)
    return float(value) if "." in value and re.fullmatch(r"\d?\.\d{1,20}", value) else value.lower()


def _convert_mapping(mapping: dict[str, Any], schema: dict[str, Any], where: str) -> dict[str, Any]:
    known = schema.get("properties", {})
    other = schema.get("additionalProperties")
    converted = {}
    for key, value in mapping.items():
        name = key if key in known else key.lower().replace("-", "_").replace(" ", "_")
        if name in converted and name in known:
            raise Refused(f"{where}: the key `{name}` appears twice, in different spellings. Keep one.")
        if name not in known:
            converted[key] = _convert(value, other, where) if isinstance(other, dict) else value
        elif value not in ("", None) and (known[name].get("type") == "string" or value not in ("null", "~")):
            converted[name] = _convert(value, known[name], where)
    return converted


# Lists as people write them in a header: real ones, or one line with commas.

# The comma in `*.{ts,tsx}` is part of the glob. Every search imports this and few need it, so it is compiled on use.
_ITEM = r"(?>(?:\{[^{}\n]*+\}|[^,\n])+)"


def split_list(text: str) -> tuple[str, ...]:
    """Returns the items of a list that is written with commas or line breaks, without their quotes."""
    items = (item.strip().strip("\"'") for item in re.findall(_ITEM, text))
    return tuple(item for item in items if item)


# Dates as people write them.

_NAMED_MONTH_FORMATS = ("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")


def read_date(value: str, where: str) -> str:
    """Returns a day as YYYY-MM-DD.

    Raises:
        Refused: The value is not a date, or could mean two days.
    """
    value = value.strip()
    if len(value) == 10 and value[4] == value[7] == "-":
        # Every search reads days in this form, and need not compile the patterns below.
        with suppress(ValueError):
            return date.fromisoformat(value).isoformat()
    readings = set()
    if year_first := re.match(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:$|[T ]\d)", value):
        orders = [year_first.group(1, 2, 3)]
    elif year_last := re.fullmatch(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})", value):
        orders = [year_last.group(3, 2, 1), year_last.group(3, 1, 2)]
    elif compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)", value):
        orders = [compact.group(1, 2, 3)]
    else:
        orders = []
        words = " ".join(re.sub(r"[-,.]|(?<=\d)(?:st|nd|rd|th)", " ", value[:40]).split())
        for spelling in _NAMED_MONTH_FORMATS:
            with suppress(ValueError):
                readings.add(datetime.strptime(words, spelling).date())
    for order in orders:
        with suppress(ValueError):
            readings.add(date(*map(int, order)))
    if len(readings) != 1:
        cause = "could be day-first or month-first" if readings else "is not a date"
        raise Refused(f"{where}: `{value[:40]}` {cause}. Write it as YYYY-MM-DD.")
    return readings.pop().isoformat()
