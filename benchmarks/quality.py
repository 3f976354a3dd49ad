"""Print hit@5 for a folder of corpora, one index for each file.

A file holds `memories` (id, text, date) and `queries` (query, relevant). hit@5 is the share of queries with a
relevant memory among the first five hits.
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import click

from engram.recall import fulltext, semantic

HITS = 5


def answered(corpus_path: Path, by_meaning: bool) -> list[bool]:
    corpus = json.loads(corpus_path.read_text(encoding="utf-8"))
    ids = [memory["id"] for memory in corpus["memories"]]
    documents = [(n, memory["text"], memory["date"]) for n, memory in enumerate(corpus["memories"])]
    results = []
    with closing(sqlite3.connect(":memory:")) as db, tempfile.TemporaryDirectory() as cache:
        db.execute("CREATE TABLE memories(rowid INTEGER PRIMARY KEY, id TEXT)")
        db.executemany("INSERT INTO memories VALUES (?, ?)", enumerate(ids))
        fulltext.create(db)
        fulltext.add(db, (fulltext.Document(n, "", text, "", day) for n, text, day in documents))
        for case in corpus["queries"]:
            matches = fulltext.rank(db, case["query"], limit=semantic.LEXICAL_MATCHES if by_meaning else HITS)
            if by_meaning:
                matches = semantic.rank(case["query"], documents, matches, HITS, Path(cache))
            results.append(any(ids[match.rowid] in case["relevant"] for match in matches))
    return results


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--semantic", "by_meaning", is_flag=True, help="Search with the local model.")
def main(folder: Path, by_meaning: bool) -> None:
    results = {path.stem: answered(path, by_meaning) for path in sorted(folder.glob("*.json"))}
    if not results:
        raise click.UsageError(f"{folder} holds no .json file.")
    results["all"] = [hit for hits in results.values() for hit in hits]
    for name, hits in results.items():
        click.echo(f"{name:12} {sum(hits) / len(hits):.3f}  ({sum(hits)} of {len(hits)})")


if __name__ == "__main__":
    main()
