"""Build a signed store of generated memories, with questions to ask of it, in a new folder.

The text is a random walk over the word pairs of Python's own documentation, so that words are as common and as
rare as in real technical prose, mixed with made-up paths, identifiers and versions. The files are written
directly, which is quicker than `engram import`; the benchmark's `verify` shows that they are in order.
"""

import ast
import json
import os
import random
import re
import subprocess
import sysconfig
from collections import defaultdict
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import click

from engram import Answer, Engram
from engram.agent_shell import VARIABLES
from engram.formats import receipt
from engram.formats.layout import TYPE_FOLDERS, receipt_path, trace_path
from engram.formats.memory import make_id
from engram.formats.memory_keys import Body, title_for
from engram.formats.trace import make_trace
from engram.git.keys import Signer
from engram.index.terms import index_terms, is_filler
from engram.text import content_hash

SOURCE = "project-memory"
# As `engram import` groups them.
CHANGES_PER_RECEIPT, LINES_PER_TRACE, FLAT_FOLDER_FILES = 1000, 200, 1000
SIGNED_AT_ONCE = 2000
QUESTIONS = 40
GUARDS = 10
UPSTREAM_SIZE = 1000
FRAMES = ("how do we {} {} the {}?", "what is the {} for {} in {}", "why does {} {} when the {} is set?", "{} {} {}")
FRONTMATTER = """---
schema_version: 3
id: {id}
type: {type}
scope: workspace
visibility: team
source: {source}
tags: [{tags}]
confidence: high
lifecycle: active
revision: 1
created: {day}
updated: {day}
evidence_refs: [{trace}]
depends_on: []
{scoping}---

"""


class Writer:
    """Makes up text, the same for the same seed and release of Python."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        prose = []
        for module in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
            for node in ast.walk(ast.parse(module.read_bytes())):
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    prose += re.findall(r"\b[a-z]{2,}\b", (ast.get_docstring(node) or "").lower())
        self.prose = prose
        self.nouns = [word for word in prose if len(word) > 4]
        self.followers = defaultdict(list)
        for word, following in pairwise(prose):
            self.followers[word].append(following)

    def noun(self) -> str:
        return self.random.choice(self.nouns)

    def name(self) -> str:
        a, b, n = self.noun(), self.noun(), self.random.randrange(1, 30)
        return self.random.choice(
            (f"`{a}{b.title()}`", f"`{a}_{b}`", f"src/{a}/{b}.py", f"{a}-{b}", f"{a} {n % 7}.{n}")
        )

    def sentence(self) -> str:
        words = [self.random.choice(self.prose)]
        for _ in range(self.random.randrange(7, 20)):
            words.append(self.random.choice(self.followers[words[-1]] or self.prose))
        if self.random.random() < 0.6:
            words.insert(self.random.randrange(1, len(words)), self.name())
        return " ".join([words[0].title(), *words[1:]]) + "."

    def text(self, kind: str) -> str:
        if kind == "skill":
            steps = (f"{n}. {self.sentence()}" for n in range(1, self.random.randrange(4, 7)))
            return f"{self.sentence()[:-1]}:\n\n" + "\n".join(steps)
        return " ".join(self.sentence() for _ in range(self.random.choice((1, 1, 2, 2, 3))))

    def question(self, text: str) -> str:
        words = re.findall(r"\w{4,}", text)
        frame, chosen = self.random.choice(FRAMES), self.random.choices(words, k=3)
        # Search ignores words such as "with" and "have", so a question of those alone would have no answer.
        if all(is_filler(term) for term in index_terms(" ".join(chosen)).split()):
            chosen[0] = self.noun()
        return frame.format(*chosen)


def memories(writer: Writer, size: int, per_trace: int, files: dict[str, str]) -> tuple[list[dict], list[str]]:
    """Adds memories and their traces to `files`. Returns the change that adds each, and its text."""
    changes, texts = [], []
    folder_sizes: dict[str, int] = defaultdict(int)
    areas = [writer.noun() for _ in range(200)]
    for start in range(0, size, per_trace):
        kinds = writer.random.choices(["rule", "skill", "knowledge"], [15, 10, 75], k=min(per_trace, size - start))
        group = [(kind, writer.text(kind)) for kind in kinds]
        trace = make_trace("\n".join(text for _, text in group), "notes.md", "workspace", "import")
        files[trace_path(trace.id)] = trace.content
        for kind, text in group:
            title = title_for(text)
            identifier = make_id(title, text)
            is_scoped = kind == "rule" and writer.random.random() < 0.5
            scoping = f"applies_to: [src/{writer.random.choice(areas)}/**]\n" if is_scoped else ""
            if kind == "rule" and folder_sizes[kind] < GUARDS:
                scoping += f"guard_commands: [{writer.noun()} --{writer.noun()}]\n"
            content = FRONTMATTER.format(
                id=identifier,
                type=kind,
                source=SOURCE,
                tags=", ".join(writer.random.sample(areas, writer.random.randrange(3))),
                day=date(2024, 1, 1) + timedelta(writer.random.randrange(730)),
                trace=trace.id,
                scoping=scoping,
            )
            content += Body(title, text).render()
            folder_sizes[kind] += 1
            subfolder = f"{content_hash(identifier)[:2]}/" if folder_sizes[kind] > FLAT_FOLDER_FILES else ""
            files[f"memory/{TYPE_FOLDERS[kind]}/{subfolder}{identifier}.md"] = content
            change = {"id": identifier, "action": "add", "source": SOURCE, "sha256": content_hash(content)}
            changes.append(change | {"after": [], "evidence": [trace.id]})
            texts.append(text)
    return changes, texts


def receipts(changes: list[dict], per_receipt: int, signer: Signer, store_id: str) -> dict[str, str]:
    header = {"format": 1, "kind": "memory", "store": store_id, "key": signer.public_key}
    header |= {"approver": "approver@example.com", "proposer": "agent", "via": "force", "time": "2026-01-01T00:00:00Z"}
    lines = [
        receipt.payload_line(header | {"changes": changes[start : start + per_receipt]})
        for start in range(0, len(changes), per_receipt)
    ]
    files = {}
    for start in range(0, len(lines), SIGNED_AT_ONCE):
        part = lines[start : start + SIGNED_AT_ONCE]
        for line, signature in zip(part, signer.sign([line.encode() for line in part], receipt.NAMESPACE), strict=True):
            files[receipt_path(content_hash(line))] = line + signature.decode()
    return files


def imported_store(scratch: Path, memories: list[dict]) -> Path:
    """Makes a project whose store holds these import lines, with a home of its own, and returns its folder."""
    project, key, lines = scratch / "project", str(scratch / "key"), scratch / "memories.jsonl"
    # The user's own store, and what their hosts load, must have no part in it.
    for name in [name for name in os.environ if name.startswith(("ENGRAM_", "CLAUDE", *VARIABLES))]:
        del os.environ[name]
    os.environ |= {"HOME": str(scratch), "ENGRAM_HOME": str(scratch / "home")}
    subprocess.run(["git", "init", "-q", project], check=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    lines.write_text("".join(json.dumps(memory) + "\n" for memory in memories))
    Engram.init(project, key=key)
    refused = len(memories) - len(Engram.open(project).import_(lines, force=True).written)
    if refused:
        click.echo(f"The gates refused {refused} of the {len(memories)} memories.", err=True)
    return project


def git(project: Path, *arguments: str) -> None:
    subprocess.run(["git", *arguments], cwd=project, check=True, stdout=subprocess.DEVNULL)


def build(project: Path, key: str, writer: Writer, size: int, receipt_each: bool) -> tuple[list[str], list[str]]:
    """Makes a repository with a store. Returns the texts, and a file of the project for each scope."""
    project.mkdir(parents=True)
    git(project, "init", "-q", "-b", "main")
    for name, value in (("user.name", "Example"), ("user.email", "approver@example.com"), ("gc.auto", "0")):
        git(project, "config", name, value)
    store_id = Engram.init(project, key=key).store_id

    in_store: dict[str, str] = {}
    changes, texts = memories(writer, size, 1 if receipt_each else LINES_PER_TRACE, in_store)
    in_store |= receipts(changes, 1 if receipt_each else CHANGES_PER_RECEIPT, Signer(key), store_id)
    folders = dict.fromkeys(re.findall(r"applies_to: \[(.*)\*\*", "".join(in_store.values())))
    paths = [f"{folder}main.py" for folder in folders]
    files = {f".agents/.engram/{name}": content for name, content in in_store.items()} | dict.fromkeys(paths, "")
    for name, content in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_bytes(content.encode())
    # Straight into one pack, as a clone has it.
    git(project, "-c", "core.bigFileThreshold=1", "add", "-A")
    git(project, "commit", "-q", "-m", "Add generated memories")
    return texts, paths


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path, resolve_path=True))
@click.argument("size", type=click.IntRange(min=1))
@click.option("--receipt-each", is_flag=True, help="A receipt and a trace for each memory, as if saved one by one.")
@click.option("--upstreams", default=0, help=f"How many upstreams of {UPSTREAM_SIZE:,} memories to add.")
def main(folder: Path, size: int, receipt_each: bool, upstreams: int) -> None:
    project, key = folder / "project", str(folder / "key")
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    writer = Writer(seed=size)
    texts, paths = build(project, key, writer, size, receipt_each)
    for number in range(upstreams):
        upstream = folder / f"upstream{number}"
        build(upstream, key, writer, UPSTREAM_SIZE, receipt_each=False)
        plan = Engram.open(project).upstream_add(upstream.name, str(upstream), ask=lambda _: Answer("accept"))
        if not plan.commit:
            raise click.ClickException(f"{upstream.name} was not added: {plan.message}")
    git(project, "tag", "built")

    material = {
        "questions": [writer.question(writer.random.choice(texts)) for _ in range(QUESTIONS)],
        "prompts": [" ".join(writer.sentence() for _ in range(4)) for _ in range(QUESTIONS)],
        "path": paths[0] if paths else "main.py",
        "facts": [f"The {writer.noun()} {writer.noun()} is kept in {writer.name()}." for _ in range(QUESTIONS)],
    }
    (folder / "material.json").write_text(json.dumps(material))


if __name__ == "__main__":
    main()
