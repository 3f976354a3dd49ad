"""The guidance that a host gives its model by itself, which a hook should not give again."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from engram.hosts.guidance_sources import Sources
from engram.text import letters_and_digits


class OwnGuidance:
    """Reads no file until it is asked.

    `opened` are the files that the host's own read tool has opened, which makes it load the guidance for their paths.
    """

    def __init__(self, host: str, project: str, folder: str, opened: Sequence[str] = ()) -> None:
        self._host = host
        self._sources = Sources(project, folder, opened)

    def holds(self, text: str) -> bool:
        """Tells whether whole sentences of the guidance say this. "Never use npm" does not hold "Use npm"."""
        if not self._sentences[0]:
            return False
        # It is asked a paragraph at a time, since a memory may open with the heading that it stood under.
        paragraphs = list(filter(None, map(_bare, text.split("\n\n"))))
        return bool(paragraphs) and all(map(self._has, paragraphs))

    def _has(self, wanted: str) -> bool:
        letters, breaks = self._sentences
        start = letters.find(wanted)
        while start >= 0 and not {start, start + len(wanted)} <= breaks:
            start = letters.find(wanted, start + 1)
        return start >= 0

    @cached_property
    def _sentences(self) -> tuple[str, set[int]]:
        """Returns the letters and digits of all the guidance, and the offsets in them at which a sentence ends."""
        text = "\n".join(self._sources.texts(self._host))
        sentences = [_bare(part) for part in re.split(r"[\n.!?:]", text.replace("。", "."))]
        return "".join(sentences), set(accumulate(map(len, sentences), initial=0))


def _bare(text: str) -> str:
    return letters_and_digits(text).casefold()
