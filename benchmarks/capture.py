"""Measure the rules for extraction and verdicts on labelled data.

    python benchmarks/capture.py DATA [--candidates FILE]

DATA holds real-notes/, with its expected.json, and real-edits/pairs.jsonl.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

import click

from engram.capture.chats.transcripts import is_transcript, read_chat
from engram.capture.notes import extract
from engram.capture.sanitise import sanitise
from engram.formats.candidate import Candidate, Verdict
from engram.language.verdict import compare


class Share(NamedTuple):
    part: int
    whole: int

    @classmethod
    def of(cls, outcomes: list[bool]) -> Share:
        return cls(sum(outcomes), len(outcomes))

    @property
    def ratio(self) -> float:
        return self.part / self.whole

    def __str__(self) -> str:
        return f"{self.part} of {self.whole} ({self.ratio:.0%})" if self.whole else "no cases"


def candidates_by_file(folder: Path) -> dict[str, list[Candidate]]:
    """Runs the rules on each note and chat that the folder's expected.json names."""
    found = {}
    for name in json.loads((folder / "expected.json").read_text("utf-8")):
        path = folder / name
        if is_transcript(path):
            found[name] = read_chat(path).candidates
        else:
            found[name] = extract(sanitise(path.read_text("utf-8")).text, name).candidates
    return found


def phrase_figures(folder: Path, found: dict[str, list[Candidate]]) -> dict[str, Share]:
    """Counts the labelled phrases that stand in some candidate of their file."""
    present: dict[str, list[bool]] = {"keep": [], "skip": []}
    for name, phrases in json.loads((folder / "expected.json").read_text("utf-8")).items():
        text = "\n".join(candidate.text for candidate in found[name]).lower()
        for label, outcomes in present.items():
            outcomes += [phrase.lower() in text for phrase in phrases[label]]
    return {"skip phrases let through": Share.of(present["skip"]), "keep phrases held": Share.of(present["keep"])}


def verdict_figures(path: Path) -> dict[str, Share]:
    """Compares each labelled pair, and counts the kinds of mistake."""
    silent, false_noops, overruled, hinted = [], [], [], []
    for line in path.read_text("utf-8").splitlines():
        pair = json.loads(line)
        found = compare(pair["existing"], pair["candidate"])
        if pair["verdict"] != Verdict.NOOP:
            false_noops.append(found.verdict == Verdict.NOOP)
        if pair["verdict"] == Verdict.SUPERSEDE:
            silent.append(found.verdict == Verdict.ADD and not found.hint)
        if pair["verdict"] == Verdict.ADD:
            overruled.append(found.verdict != Verdict.ADD)
            hinted.append(found.hint is not None)
    return {
        "contradictions that get ADD with no hint": Share.of(silent),
        "false NOOPs": Share.of(false_noops),
        "ADD pairs given another verdict": Share.of(overruled),
        "ADD pairs hinted": Share.of(hinted),
    }


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--candidates", "output", type=click.Path(path_type=Path), help="Write them as JSON lines, for grading.")
def main(data: Path, output: Path | None) -> None:
    notes, edits = data / "real-notes", data / "real-edits" / "pairs.jsonl"
    for needed in (notes / "expected.json", edits):
        if not needed.is_file():
            raise click.UsageError(f"{needed} is missing. Give the folder that holds real-notes and real-edits.")
    found = candidates_by_file(notes)
    click.echo(f"candidates: {sum(map(len, found.values()))} from {len(found)} files")
    for name, share in (phrase_figures(notes, found) | verdict_figures(edits)).items():
        click.echo(f"{name}: {share}")
    if output:
        with output.open("w", encoding="utf-8") as file:
            for name, candidates in found.items():
                for candidate in candidates:
                    row = {"file": name, "type": candidate.type, "text": candidate.text, "context": candidate.context}
                    file.write(json.dumps(row, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
