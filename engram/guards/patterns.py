"""A guard's regular expression, tried on single lines, in a time that neither it nor the lines can make long.

The engine is `regex`, since it can be timed out and has wheels for every system. It is imported at the first line.
"""

import re
import time
from functools import cached_property

TYPE_CHECKING = False
if TYPE_CHECKING:
    import regex

_MOST_CHARACTERS = 500
_LARGEST = 5000
# In seconds of the processor's time. Each line adds to what a pattern may spend, so many lines do not wear it out.
_FOR_ONE_LINE, _TO_START_WITH = 0.1, 0.4
_ADDED_BY_A_LINE, _ADDED_BY_A_CHARACTER = 20e-6, 0.2e-6
_LONG_TEXT = 200
# Looking around, flags, the ends of the text, and whatever does not give back what it has taken.
_SEES_OTHER_LINES = r"\(\?(?!:|i\))|\(\*|\\[AZzGRX]|[*+?}]\+"


class Pattern:
    def __init__(self, written: str) -> None:
        self.written = written
        self._time_left = _TO_START_WITH

    def count_in(self, line: str) -> int | None:
        """Returns how often it matches the line, or None if that took too long. A faulty pattern matches nothing."""
        compiled = self._compiled
        if isinstance(compiled, str):
            return 0
        if self._time_left <= 0:
            return None
        self._time_left += _ADDED_BY_A_LINE + _ADDED_BY_A_CHARACTER * len(line)
        started = time.thread_time()
        try:
            return len(compiled.findall(line.removesuffix("\r"), timeout=_FOR_ONE_LINE))
        except (TimeoutError, MemoryError):
            return None
        finally:
            self._time_left -= time.thread_time() - started

    def may_match_in(self, text: str) -> bool:
        """Rules out a long text in one search, which is many times faster than trying each of its lines."""
        if len(text) < _LONG_TEXT or "\r" in text or not self._across_lines:
            return True
        try:
            return bool(self._across_lines.search(text, timeout=_FOR_ONE_LINE))
        except (TimeoutError, MemoryError):
            self._across_lines = None
            return True

    @cached_property
    def _across_lines(self) -> "regex.Pattern[str] | None":
        """Returns the pattern for a whole text, if that finds all that it finds in the single lines."""
        if isinstance(self._compiled, str) or re.search(_SEES_OTHER_LINES, self.written):
            return None
        import regex

        return regex.compile(self.written, regex.MULTILINE)

    def fault(self) -> str:
        """Says why it cannot be a guard, or nothing if it can."""
        if isinstance(self._compiled, str):
            return self._compiled
        if self.count_in("") and self.count_in("Any words at all"):
            return "it matches every line"
        if re.fullmatch(r"/.+/(?:g|i|m|gi|ig|gm)", self.written):
            return "the slashes and flags around it would be read as text. Leave them out, and write `(?i)` for `i`"
        # Outside brackets and alternatives, a line break must be matched.
        required = re.sub(r"\\[^n]|\[(?:\\.|[^]])*\]", "", self.written)
        if "|" not in required and "(" not in required and re.search(r"\\n(?![?*{])", required):
            return "it needs a line break, and is tried on single lines"
        return ""

    @cached_property
    def _compiled(self) -> "regex.Pattern[str] | str":
        """Returns the compiled pattern, or why there is none."""
        if len(self.written) > _MOST_CHARACTERS:
            return f"it has more than {_MOST_CHARACTERS} characters"
        if _unrolled_size(self.written) > _LARGEST:
            return "its repeats are too large"
        import regex

        try:
            return regex.compile(self.written)
        except regex.error as error:
            return str(error)
        except Exception:
            # Odd flags and very deep brackets raise errors of several other kinds.
            return "it is not a regular expression"


def _unrolled_size(written: str) -> int:
    """Overestimates a pattern's size with its repeats written out. Compiling does that, and has no time-out."""
    size, copies = len(written), 1
    for after_group, least in re.findall(r"(\)?)(?:\+|\{([0-9]+))", "".join(written.split())):
        if after_group:
            copies *= int(least or 1) + 1
        else:
            size += int(least or 1)
    return size * copies
