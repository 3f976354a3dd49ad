"""Sentence vectors, cached by model and by the hash of the text."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from engram.index.database import DAMAGE
from engram.index.encoder import Encoder, Vectors
from engram.progress import tracked

# Saved in steps, so that an interrupted first search keeps most of its work.
_SAVE_EVERY = 256


def vectors_of(texts: Sequence[str], encoder: Encoder, cache_folder: Path) -> Vectors:
    """Returns one row for each text. A cache that cannot be read or written costs time and changes no answer."""
    path = cache_folder / f"vectors-{encoder.fingerprint}.sqlite"
    keys = [hashlib.sha256(text.encode()).digest() for text in texts]
    known = _read(path)
    missing = list({key: text for key, text in zip(keys, texts, strict=True) if key not in known}.items())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in tracked(range(0, len(missing), _SAVE_EVERY), "Encoding memory", long_from=3):
            step = dict(missing[start : start + _SAVE_EVERY])
            vectors = (vector.astype("<f2").tobytes() for vector in pool.map(encoder.vector, step.values()))
            fresh = dict(zip(step, vectors, strict=True))
            _write(path, fresh)
            known |= fresh
    packed = np.frombuffer(b"".join(known[key] for key in keys), dtype="<f2")
    return packed.reshape(len(texts), encoder.dimensions).astype(np.float32)


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(path, timeout=2)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS vectors(key BLOB PRIMARY KEY, vector BLOB, checksum INTEGER)")
        yield db


def _read(path: Path) -> dict[bytes, bytes]:
    try:
        with _connect(path) as db:
            rows = db.execute("SELECT CAST(key AS BLOB), CAST(vector AS BLOB), checksum FROM vectors")
            # SQLite does not notice damage inside a value.
            return {key: vector for key, vector, check in rows if key and vector and zlib.crc32(key + vector) == check}
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) in DAMAGE:
            with suppress(OSError):
                path.unlink()
        return {}


def _write(path: Path, vectors: dict[bytes, bytes]) -> None:
    rows = [(key, vector, zlib.crc32(key + vector)) for key, vector in vectors.items()]
    with suppress(OSError, sqlite3.Error):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _connect(path) as db:
            db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
