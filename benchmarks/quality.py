"""Print hit@5 for a folder of corpora. Each is imported into a store of its own, and searched through the API.

A file holds `memories` (id, text, date) and `queries` (query, relevant). hit@5 is the share of queries with a
relevant memory among the first five hits.
"""

import json
import os
import tempfile
from pathlib import Path

import click
from stores import imported_store

from engram import Engram

HITS = 5


def answered(corpus_path: Path, semantic: bool) -> list[bool]:
    corpus = json.loads(corpus_path.read_text(encoding="utf-8"))
    memories = [
        {"id": memory["id"], "type": "knowledge", "text": memory["text"], "created": memory["date"]}
        for memory in corpus["memories"]
    ]
    with tempfile.TemporaryDirectory() as scratch:
        store = Engram.open(imported_store(Path(scratch).resolve(), memories))
        return [
            any(hit.id in case["relevant"] for hit in store.search(case["query"], HITS, semantic=semantic).hits)
            for case in corpus["queries"]
        ]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--semantic", is_flag=True, help="Search with the local model.")
def main(folder: Path, semantic: bool) -> None:
    # Each store gets a home of its own, and the model should not be downloaded into each.
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    results = {path.stem: answered(path, semantic) for path in sorted(folder.glob("*.json"))}
    if not results:
        raise click.UsageError(f"{folder} holds no .json file.")
    results["all"] = [hit for hits in results.values() for hit in hits]
    for name, hits in results.items():
        click.echo(f"{name:12} {sum(hits) / len(hits):.3f}  ({sum(hits)} of {len(hits)})")


if __name__ == "__main__":
    main()
