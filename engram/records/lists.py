"""Lists as people write them in a header: real ones, or one line with commas."""

from __future__ import annotations

import re

# The comma in `*.{ts,tsx}` is part of the glob.
_ITEM = re.compile(r"(?>(?:\{[^{}\n]*+\}|[^,\n])+)")


def split_list(text: str) -> tuple[str, ...]:
    items = (item.strip().strip("\"'") for item in _ITEM.findall(text))
    return tuple(item for item in items if item)
