"""The command `engram conflicts`."""

from __future__ import annotations

from engram.cli.output import actor_option, bold, command, connect_and_warn, dim, finish
from engram.text import one_line


@command("engram conflicts")
@actor_option
def conflicts(actor: str | None) -> int:
    """List open conflicts, with both sides."""
    found = connect_and_warn().conflicts(actor=actor)
    lines = []
    for conflict in found:
        heading = bold(one_line(conflict.id))
        if conflict.key:
            heading += f"  key: {one_line(conflict.key)}"
        lines.append(heading)
        for label, side in (("memory", conflict.existing), (conflict.kind, conflict.challenger)):
            lines.append(dim(f"  {label} {one_line(f'{side.id} ({side.source}, priority {side.priority})')}"))
            lines.append(f"    {one_line(side.text)}")
    ending = 'To close one: engram resolve ID --reason "why"' if found else "There are no open conflicts."
    return finish({"conflicts": found}, *lines, ending)
