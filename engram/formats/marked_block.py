"""Text between two marker lines, in a file that belongs to someone else and may hold more."""

import re
from typing import NamedTuple

from engram.errors import Refused


class MarkedBlock(NamedTuple):
    """Edits the block alone. The rest of the text stays as it is, with its byte order mark and its line endings.

    `name` is how an error names the file.
    """

    begin: str
    end: str

    def find(self, text: str, name: str) -> tuple[int, int] | None:
        """Returns where the block starts and ends, markers included. Markers that do not pair up are refused."""
        either = f"{re.escape(self.begin)}|{re.escape(self.end)}"
        markers = list(re.finditer(rf"(?m)(?:^|(?<=\A\ufeff))[ \t]*({either})(?=[ \t]*\r?$)", text))
        if not markers:
            return None
        if [marker[1] for marker in markers] != [self.begin, self.end]:
            line = text.count("\n", 0, markers[-1].start()) + 1
            raise Refused(
                f"{name}, line {line}: expected one {self.begin} followed by one {self.end}. "
                "Nothing was changed. Restore or remove the markers, then try again."
            )
        return markers[0].start(1), markers[1].end()

    def put(self, text: str, block: str, name: str) -> str:
        """Replaces the block, or adds it at the end. `block` includes its markers, and has LF line endings."""
        newline = _newline_of(text)
        block = block.replace("\n", newline)
        span = self.find(text, name)
        if span:
            return text[: span[0]] + block + text[span[1] :]
        if not text:
            return block + newline
        # The file goes on ending as it did, which tells `remove` how to restore it.
        if text.endswith("\n"):
            return text + newline + block + newline
        return text + newline + newline + block

    def remove(self, text: str, name: str) -> str:
        """Cuts out the block, and the blank line that `put` added with it."""
        span = self.find(text, name)
        if not span:
            return text
        newline = _newline_of(text)
        before = text[: span[0]].rstrip(" \t")
        after = text[span[1] :].lstrip(" \t")
        if not after:
            return before.removesuffix(newline).removesuffix(newline)
        after = after.removeprefix(newline)
        if not before:
            return after.removeprefix(newline)
        if before.endswith(newline + newline) and (not after or after.startswith(newline)):
            before = before.removesuffix(newline)
        return before + after


def _newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
