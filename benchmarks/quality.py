"""Print hit@5 for a folder of corpora. Each is imported into a store of its own, and searched through the API.

A file holds `memories` (id, text, date) and `queries` (query, relevant). hit@5 is the share of queries with a
relevant memory among the first five hits.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import click

from engram import Engram

HITS = 5


def answered(corpus_path: Path, semantic: bool) -> list[bool]:
    corpus = json.loads(corpus_path.read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as scratch:
        project, key, lines = (os.path.join(scratch, name) for name in ("project", "key", "corpus.jsonl"))
        os.environ["ENGRAM_HOME"] = os.path.join(scratch, "home")
        subprocess.run(["git", "init", "-q", project], check=True)
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        with open(lines, "w") as file:
            for memory in corpus["memories"]:
                line = {"id": memory["id"], "type": "knowledge", "text": memory["text"], "created": memory["date"]}
                print(json.dumps(line), file=file)
        Engram.init(project, key=key)
        store = Engram.open(project)
        if refused := len(corpus["memories"]) - len(store.import_(lines, force=True).written):
            click.echo(f"{corpus_path.name}: the gates refused {refused} of its memories.", err=True)
        return [
            any(hit.id in case["relevant"] for hit in store.search(case["query"], HITS, semantic=semantic).hits)
            for case in corpus["queries"]
        ]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--semantic", is_flag=True, help="Search with the local model.")
def main(folder: Path, semantic: bool) -> None:
    # The user's own store must never be the one that is imported into.
    os.environ.pop("ENGRAM_STORE", None)
    results = {path.stem: answered(path, semantic) for path in sorted(folder.glob("*.json"))}
    if not results:
        raise click.UsageError(f"{folder} holds no .json file.")
    results["all"] = [hit for hits in results.values() for hit in hits]
    for name, hits in results.items():
        click.echo(f"{name:12} {sum(hits) / len(hits):.3f}  ({sum(hits)} of {len(hits)})")


if __name__ == "__main__":
    main()
