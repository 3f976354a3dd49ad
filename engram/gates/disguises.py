"""Characters that a reviewer cannot see, and spellings that hide a phrase from a scanner."""

from __future__ import annotations

import string
import unicodedata
from collections.abc import Iterator

from engram.gates.patterns import Pattern

_UNSEEN = Pattern(
    r"(?P<control>[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f]|\r(?!\n|\Z))"
    r"|(?P<bidirectional>[\u202a-\u202e\u2066-\u2069])"
    r"|(?P<flag>\U0001f3f4\U000e0067\U000e0062[\U000e0061-\U000e007a]{3}\U000e007f)"
    r"|(?P<tag>[\U000e0000-\U000e007f])"
    r"|(?P<invisible>[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u2028\u2029"
    r"\u2060-\u2065\u206a-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb"
    r"\U0001d173-\U0001d17a\U000e0100-\U000e01ef])"
)
_EMOJI = Pattern(r"[\xa9\xae\u203c\u2049\u2122-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]")
_JOINING_SCRIPT = Pattern(r"[\u0600-\u061b\u061d-\u0dff\u1000-\u109f\u1780-\u17b3\u17b6-\u17ff\ufb50-\ufdff]")
_ACCENTS = Pattern(r"[\u0300-\u036f\xad\u200b-\u200f\u2060-\u2064\ufe00-\ufe0f\ufeff]+")

# Cyrillic, Greek and small-capital letters that pass for Latin ones.
_LOOK_ALIKES = str.maketrans(
    "авекмнорстухіјѕԁԛԝһӏαβεικνορτυχηıɡɑᴀʙᴄᴅᴇɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏ’‘",
    "abekmhopctyxijsdqwhlabeikvoptuxnigaabcdeghijklmnoprstuvwy''",
)
_DIGITS_AS_LETTERS = bytes.maketrans(b"013457@$l", b"oieastasi")
_NOT_LETTERS = bytes(set(range(256)) - set(f"{string.ascii_lowercase}013457@$\n".encode()))


def unseen_characters(text: str) -> Iterator[tuple[int, str]]:
    """Gives the offset and kind of each character that hides or reorders text."""
    if text.isascii() and text.replace("\n", "").isprintable():
        return
    for match in _UNSEEN.regex.finditer(text):
        if match.lastgroup != "flag" and not _is_needed(text, match.start()):
            yield match.start(), f"{match.lastgroup}-character"


def _is_needed(text: str, offset: int) -> bool:
    """Tells whether an invisible character is the one that emoji and several scripts need after a visible one."""
    character = text[offset]
    if offset == 0:
        return character == "\ufeff"
    before, after = text[offset - 1], text[offset + 1 : offset + 2]
    if character in "\ufe0e\ufe0f":
        return _EMOJI.opens(before) or after == "\u20e3"
    if character == "\u200d" and _EMOJI.opens(after):
        return before == "\ufe0f" or _EMOJI.opens(before)
    if character in "\u200c\u200d":
        return _JOINING_SCRIPT.opens(before)
    if character in "\u200e\u200f\u061c":
        return any(unicodedata.bidirectional(side) in ("R", "AL") and side.isalpha() for side in before + after)
    is_variant = "\ufe00" <= character <= "\ufe02" or character >= "\U000e0100"
    return is_variant and "\u3400" <= before <= "\u9fff"


def fold(text: str) -> str:
    """Lowers a text, with widths, accents and look-alikes read as plain Latin. Lines keep their numbers."""
    if text.isascii():
        return text.lower()
    plain = _ACCENTS.regex.sub("", unicodedata.normalize("NFKD", text))
    return plain.lower().translate(_LOOK_ALIKES)


def letters_only(folded: str) -> str:
    """Drops all but letters and line ends. Digits become the letters that they resemble; `l` becomes `i`."""
    return folded.encode("ascii", "ignore").translate(_DIGITS_AS_LETTERS, _NOT_LETTERS).decode()
