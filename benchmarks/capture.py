"""Measure the rules for extraction and verdicts on labelled data.

    python benchmarks/capture.py DATA [--candidates FILE]

DATA holds real-notes/, with its expected.json, and real-edits/pairs.jsonl. With --chats FOLDER, which holds each chat
of DATA/chats/labels.jsonl as BLOB.jsonl, it also counts the candidates that come from a prompt labelled as lasting.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

import click

from engram.capture.chats.transcripts import is_transcript, read_chat, read_turns
from engram.capture.notes import extract, read_turn
from engram.capture.sanitise import sanitise
from engram.formats.candidate import Candidate, Speaker, Verdict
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


def chat_figures(labels: Path, folder: Path) -> dict[str, Share]:
    """Counts apart the chats that the rules were tuned on, which are every other one."""
    outcomes: dict[str, list[bool]] = {}
    for number, line in enumerate(labels.read_text("utf-8").splitlines()):
        chat = json.loads(line)
        path = folder / f"{chat['blob']}.jsonl"
        records = path.read_bytes().split(b"\n")
        lasting = {prompt["entry"] for prompt in chat["prompts"] if prompt["label"] == "lasting"}
        for turn in read_turns(path):
            if turn.speaker != Speaker.PERSON:
                continue
            record = json.loads(records[turn.line - 1])
            is_lasting = record.get("uuid") in lasting or record.get("timestamp") in lasting
            for reader, only_marked in (("end hook", True), ("save-session", False)):
                found = read_turn(turn._replace(text=sanitise(turn.text).text), only_marked).candidates
                name = f"{reader}, lasting, {'held out' if number % 2 else 'tuned on'}"
                outcomes.setdefault(name, []).extend([is_lasting] * len(found))
    return {name: Share.of(found) for name, found in outcomes.items()}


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
@click.option("--chats", type=click.Path(exists=True, file_okay=False, path_type=Path), help="The labelled chats.")
def main(data: Path, output: Path | None, chats: Path | None) -> None:
    notes, edits = data / "real-notes", data / "real-edits" / "pairs.jsonl"
    for needed in (notes / "expected.json", edits):
        if not needed.is_file():
            raise click.UsageError(f"{needed} is missing. Give the folder that holds real-notes and real-edits.")
    found = candidates_by_file(notes)
    click.echo(f"candidates: {sum(map(len, found.values()))} from {len(found)} files")
    figures = phrase_figures(notes, found) | verdict_figures(edits)
    if chats:
        figures |= chat_figures(data / "chats" / "labels.jsonl", chats)
    for name, share in figures.items():
        click.echo(f"{name}: {share}")
    if output:
        with output.open("w", encoding="utf-8") as file:
            for name, candidates in found.items():
                for candidate in candidates:
                    row = {"file": name, "type": candidate.type, "text": candidate.text, "context": candidate.context}
                    file.write(json.dumps(row, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
