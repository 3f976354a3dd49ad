"""Reading, writing, hashing and measuring text. It is read as UTF-8, with a leading BOM dropped and CRLF as LF.

`content_hash` decides when two files are the same, so every signature rests on it and on `normalise`. Both use only the
standard library. The rest of this file takes no part in trust.
"""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Set
from functools import lru_cache

from engram.errors import Refused

_RETRIES_OF_A_RENAME = 10
HOW_TO_CONVERT = "Save it as UTF-8, or convert it with `iconv -f UTF-16 -t UTF-8` or `iconv -f WINDOWS-1252 -t UTF-8`."


def normalise(data: bytes) -> bytes:
    """Returns the bytes without one leading byte-order mark, and with each CRLF as LF."""
    data = data.removeprefix(b"\xef\xbb\xbf")
    # Looking for one byte is ten times as fast as looking for two.
    return data.replace(b"\r\n", b"\n") if b"\r" in data else data


def content_hash(content: bytes | str) -> str:
    """Returns the SHA-256 of the normalised content, in hex. A checkout with CRLF has the same hashes."""
    data = content.encode() if isinstance(content, str) else content
    return hashlib.sha256(normalise(data)).hexdigest()


def path_key(*parts: str | os.PathLike[str]) -> str:
    """Returns the name under which per-user state about a project, store or file is kept.

    Pins and logs are stored under these names, so the result must never change.
    """
    return content_hash(b"\0".join(map(os.fsencode, parts)))[:32]


def describe_size(size: int) -> str:
    """Returns a number of bytes as whole KB or MB."""
    return f"{size // 2**20} MB" if size >= 2**20 else f"{size // 2**10} KB"


def decode(data: bytes, name: str, limit: int) -> str:
    """Returns a file's bytes as normalised text. `name` is for the message.

    Raises:
        Refused: There are more than `limit` bytes, or they are not UTF-8, or they hold a NUL.
    """
    if len(data) > limit:
        raise Refused(f"{name} is larger than the limit of {describe_size(limit)}. Split it into parts.")
    try:
        # UTF-16 without a mark is valid UTF-8 full of NULs.
        if b"\0" in data:
            raise UnicodeDecodeError("utf-8", data, data.index(b"\0"), len(data), "NUL")
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refused(f"{name}, line {line}: this is not UTF-8 text. {HOW_TO_CONVERT}") from None


def read_text(path: str | os.PathLike[str], limit: int) -> str:
    """Returns the text of a file of at most `limit` bytes.

    Raises:
        Refused: The file cannot be read, or `decode` refuses it.
    """
    try:
        with open(path, "rb") as file:
            return with_line_feeds(decode(file.read(limit + 1), os.fspath(path), limit))
    except OSError as error:
        raise Refused(f"Cannot read {os.fspath(path)}: {error.strerror}. Check the path.") from None


def with_line_feeds(text: str) -> str:
    """Reads a lone CR as the end of a line, as some Mac programs still write it."""
    return text if "\n" in text else text.replace("\r", "\n")


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey or hide."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in "\n\t\u00a0\u200c\u200d\u3000" else c.encode("unicode_escape").decode()
        for c in text
    )


def count(number: int, singular: str, plural: str = "") -> str:
    """Returns a number with its noun, such as "1 rule" or "1,200 rules"."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def one_line(text: str, width: int = 0) -> str:
    """Returns the text as one printable line, cut to `width` characters if that is given."""
    line = printable(single_spaced(text))
    return line[: width - 1] + "…" if width and len(line) > width else line


def single_spaced(text: str) -> str:
    """Returns the text with each run of white space as one space."""
    return " ".join(text.split())


def without_spaces(text: str) -> str:
    """Returns a text in a form that stays the same when a formatter wraps or indents it."""
    return "".join(text.split())


def letters_and_digits(text: str) -> str:
    """Returns the text without any other character."""
    return "".join(filter(str.isalnum, text))


def lower_words(text: str) -> list[str]:
    """Returns the words of a text, in lower case."""
    return re.findall(r"\w+", text.lower())


@lru_cache(maxsize=8192)
def snowball_stem(word: str, language: str = "english") -> str:
    """Returns the stem of a word."""
    # Imported late, since most commands stem nothing.
    import snowballstemmer

    # A stemmer keeps state while it works, so threads cannot share one. Making one is cheap.
    return str(snowballstemmer.stemmer(language).stemWord(word))


def overlap(one: Set[str], other: Set[str]) -> float:
    """Gives the share of their words that two texts have in common, from 0 to 1: the Dice coefficient."""
    return 2 * len(one & other) / (len(one) + len(other)) if one and other else 0.0


def code_fence(line: str) -> str:
    """Returns the backticks or tildes with which a line opens or closes a Markdown code block, or else nothing."""
    line = line.lstrip()
    if not line.startswith(("```", "~~~")):
        return ""
    rest = line.lstrip(line[0])
    # With more backticks after it, this is a code span.
    return "" if "`" in rest else line.removesuffix(rest)


def write_atomically(path: str, data: bytes, scratch: str = "", durable: bool = False, mode: int | None = None) -> None:
    """Writes a file so that a reader sees the old one or the new one.

    `scratch` is the folder where a crash may leave a fragment, and `mode` gives the new file its permissions.
    """
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    temporary = os.path.join(scratch or folder, f".{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if mode is not None:
                os.chmod(temporary, mode)
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        replace_file(temporary, path)
    except OSError:
        if os.path.exists(temporary):
            os.unlink(temporary)
        raise


def relative_path(path: str, start: str | os.PathLike[str]) -> str:
    """Spells a path from `start`, with `/`. On Windows a path on another drive has no such form, and stays whole."""
    try:
        return os.path.relpath(path, start).replace(os.sep, "/")
    except ValueError:
        return path.replace(os.sep, "/")


def replace_file(source: str, destination: str) -> None:
    """Renames a file over another. Windows refuses while a scanner or an editor has it open, so it waits a little."""
    for _ in range(_RETRIES_OF_A_RENAME):
        try:
            return os.replace(source, destination)
        except PermissionError:
            time.sleep(0.05)
    return os.replace(source, destination)


# What a text costs a model to read.


def estimate_tokens(text: str) -> int:
    """Counts a token for four ASCII characters, and one for each other character."""
    plain = len(text.encode("ascii", errors="ignore"))
    return -(-plain // 4) + len(text) - plain


def is_hex(text: str) -> bool:
    """Says whether the text has nothing but lower-case hex digits. An empty text passes."""
    return not text.strip("0123456789abcdef")
