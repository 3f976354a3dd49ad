"""One guidance file, sorted into its header, its passages and what is passed over."""

from __future__ import annotations

import os
import re

from engram import limits
from engram.capture.enclosures import EXAMPLE, LINKS_BLOCK, find_enclosures
from engram.capture.guidance_files import GuidanceFile
from engram.capture.header import read_header
from engram.capture.mentions import find_mentions
from engram.capture.passages import Omission, cut
from engram.capture.sanitise import sanitise, without_private
from engram.errors import Refused
from engram.text import read_text

_INDEX_ENTRY = re.compile(r"[-*] \[[^\]]{1,200}\]\(([\w.-]{1,100}\.md)\)")
_LONGEST_QUOTE = 300
_LONGEST_DESCRIPTION = 1000


class Document:
    """Reads a file. Its lines count from 0."""

    def __init__(self, file: GuidanceFile) -> None:
        self._file = file
        self.lines = read_text(file.path, limits.NOTE_BYTES).replace("\r", "\n").split("\n")
        self.header = read_header(self.lines, file.name)
        # The same lines, with the header, tools' blocks, examples and private text blanked.
        self.body = without_private("\n".join([""] * self.header.length + self.lines[self.header.length :])).split("\n")
        self._private = []
        for number in range(self.header.length, len(self.lines)):
            if self.body[number] != self.lines[number]:
                self._private.append(Omission(number, number + 1, "what is marked <private>"))
        self._enclosures = find_enclosures(self.body) + (self._index_entries() if file.is_auto_memory else [])
        for part in self._enclosures:
            self.body[part.start : part.end] = [""] * (part.end - part.start)

        self.passages, self._omissions = cut(self.body)
        if len(self.passages) > limits.BATCH_CANDIDATES:
            raise Refused(f"{file.name} holds more than {limits.BATCH_CANDIDATES:,} passages. Split it into parts.")
        for passage in self.passages:
            # A list takes in the blank lines after it, and some of those are only blanked.
            numbers = passage.line_numbers
            passage.line_numbers = [n for n in numbers if self.body[n].strip() or not self.lines[n].strip()]
        self.mentions = find_mentions(self.body, self._omissions, file.path)

    @property
    def description(self) -> str:
        """Returns the header's description, if it can serve as the context of passages."""
        description = self.header.text("description")
        return description if self.passages and len(description) <= _LONGEST_DESCRIPTION else ""

    @property
    def asides(self) -> list[Omission]:
        """Returns the author's own parts that give no passage, such as comments and examples."""
        return self._omissions + self._private + [part for part in self._enclosures if part.reason == EXAMPLE]

    def passed_over(self) -> tuple[int, list[str]]:
        """Returns how many lines give no passage, and the notices that name them."""
        if self._is_made_by_link():
            return 0, []
        name = self._file.name
        # An import is either followed, or named with the reason why not.
        importing = {mention.line for mention in self.mentions}
        omissions = [part for part in self._omissions if not importing.issuperset(self._filled(part))]
        # Auto memory labels every file with a name and a kind, which instruct nobody.
        unused = self.header.unused(("name", "type") if self._file.is_auto_memory else ())
        if self.header.text("description") and not self.description and (self.passages or not self._enclosures):
            unused.insert(0, f"description: {self.header.text('description')}")

        notices = []
        for part in self._enclosures + self._private[:1]:
            notices.append(f"{name}, line {part.start + 1}: passed over {part.reason}.")
        for part in omissions:
            words = _quote("\n".join(self.body[part.start : part.end]))
            notices.append(f"{name}, line {part.start + 1}: passed over {part.reason}: {words}")
        notices += [f"{name}: passed over the header's {_quote(entry)}" for entry in unused]
        return len(unused) + sum(len(self._filled(part)) for part in self._enclosures + omissions), notices

    def _is_made_by_link(self) -> bool:
        """Says whether the file is only a title and the block that `link` wrote, so that nothing is lost."""
        only_titles = all(self.body[part.start].startswith("# ") for part in self._omissions)
        return not self.passages and only_titles and [part.reason for part in self._enclosures] == [LINKS_BLOCK]

    def _filled(self, part: Omission) -> list[int]:
        return [number for number in range(part.start, part.end) if self.lines[number].strip()]

    def _index_entries(self) -> list[Omission]:
        """Finds the lines in which auto memory's MEMORY.md lists the files beside it, which are read themselves."""
        found = []
        for number, line in enumerate(self.body):
            entry = _INDEX_ENTRY.match(line)
            if entry and os.path.isfile(self._file.path.with_name(entry[1])):
                found.append(Omission(number, number + 1, f"the index entry for {entry[1]}"))
        return found


def _quote(text: str) -> str:
    text = " ".join(sanitise(text).text.split())
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"
