"""The small files that hooks keep between calls. They are only a cache: without them, hooks repeat themselves."""

import json
import os
import time
import zlib

from engram import home

DAY = 24 * 60 * 60
_KEPT_DAYS = 30


def path_of(*key: str) -> str:
    # hashlib takes a tenth of an idle hook to import. Each file is checked against its key as well.
    return home.cache_path("hooks", checksum(*key))


def checksum(*texts: str) -> str:
    data = json.dumps(texts).encode()
    return f"{zlib.crc32(data):08x}{zlib.adler32(data):08x}"


def read(*key: str) -> dict[str, object]:
    """Returns what was written under this key, or nothing if it is absent or damaged."""
    try:
        with open(path_of(*key), "rb") as file:
            written_check, _, text = file.read().decode().partition("\n")
        value: dict[str, object] = json.loads(text) if written_check == checksum(*key, text) else {}
    except (OSError, ValueError):
        return {}
    return value


def write(value: dict[str, object], *key: str) -> bool:
    """Keeps the value, and tells whether it could."""
    from engram.text import write_atomically

    text = json.dumps(value)
    try:
        make_folder()
        write_atomically(path_of(*key), f"{checksum(*key, text)}\n{text}".encode())
    except OSError:
        return False
    return True


def make_folder() -> None:
    # The cache holds words of private memory.
    for folder in (home.cache_path(), home.cache_path("hooks")):
        os.makedirs(folder, mode=0o700, exist_ok=True)


def is_due(project: str, subject: str, period: float = DAY) -> bool:
    try:
        return abs(time.time() - os.path.getmtime(path_of(project, subject))) >= period
    except OSError:
        return True


def mark_done(project: str, subject: str) -> bool:
    return write({}, project, subject)


def forget_old() -> None:
    try:
        with os.scandir(home.cache_path("hooks")) as entries:
            for entry in entries:
                if time.time() - entry.stat().st_mtime > _KEPT_DAYS * DAY:
                    os.unlink(entry.path)
    except OSError:
        return
