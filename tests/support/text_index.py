"""A full-text index of a few texts, with the least of a `memories` table beside it."""

import json
import sqlite3
from pathlib import Path

from engram.index import fulltext

DAY = "2031-01-15"


def index_of(texts, days=None):
    """Each text's rowid is its position."""
    days = days or [DAY] * len(texts)
    return index_of_documents([fulltext.IndexedDocument(n, "", text, "", days[n]) for n, text in enumerate(texts)])


def index_of_documents(documents):
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE memories(rowid INTEGER PRIMARY KEY, id TEXT)")
    db.executemany("INSERT INTO memories VALUES (?, ?)", [(d.rowid, d.text) for d in documents])
    fulltext.create(db)
    fulltext.add(db, documents)
    return db


def software_questions():
    """The texts, and each question with the position of its answer."""
    path = Path(__file__).parents[1] / "recall" / "software_questions.json"
    memories = json.loads(path.read_text(encoding="utf-8"))["memories"]
    questions = [(question, n) for n, memory in enumerate(memories) for question in memory["questions"]]
    return [memory["text"] for memory in memories], questions
