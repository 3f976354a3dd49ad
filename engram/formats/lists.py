"""Lists as people write them in a header: real ones, or one line with commas."""

from __future__ import annotations

import re

# The comma in `*.{ts,tsx}` is part of the glob. Every search imports this and few need it, so it is compiled on use.
_ITEM = r"(?>(?:\{[^{}\n]*+\}|[^,\n])+)"


def split_list(text: str) -> tuple[str, ...]:
    items = (item.strip().strip("\"'") for item in re.findall(_ITEM, text))
    return tuple(item for item in items if item)
