"""Draws docs/learn.svg, the README's picture, from what `engram learn` and the hook print in the `correction` demo.

The output is wrapped to the picture's width, and the path of Python is shortened. Nothing else in it is changed.
"""

import json
import re
import sys
import textwrap
from html import escape
from pathlib import Path

import click

from engram.health.demo import run_demo

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "learn.svg"
COLUMNS = 108
CHARACTER_WIDTH, LINE_HEIGHT, MARGIN = 8.45, 20, 20
PLAIN, COMMENT, COMMAND, HIGHLIGHT = "#e6edf3", "#9198a1", "#7ee787", "#f2cc60"
HIGHLIGHTED = ("You said this", "Would have stopped", "Engram stopped")


def demo_lines() -> list[tuple[str, str]]:
    """Runs the demo, and returns the lines to draw, each with its colour."""
    demo = run_demo("correction")
    if any(step.kind == "failed" for step in demo.steps):
        raise click.ClickException("The demo failed. To see why, run `engram demo correction`.")
    texts = [step.text.replace(Path(sys.executable).as_posix(), "python") for step in demo.steps]
    learn = next(number for number, text in enumerate(texts) if "| engram learn" in text)
    stop = next(json.loads(text) for text in texts if "permissionDecisionReason" in text)
    return [
        ("# Four example chats, and a stand-in for the model. The output is real.", COMMENT),
        (f"$ {texts[learn]}", COMMAND),
        *coloured(texts[learn + 1]),
        ("", PLAIN),
        ("# In the next chat, the agent tries `npm install left-pad`, and is told:", COMMENT),
        *coloured(stop["hookSpecificOutput"]["permissionDecisionReason"]),
    ]


def coloured(output: str) -> list[tuple[str, str]]:
    return [(line, HIGHLIGHT if any(words in line for words in HIGHLIGHTED) else PLAIN) for line in output.splitlines()]


def draw(lines: list[tuple[str, str]]) -> str:
    rows = []
    for line, colour in lines:
        indent = re.split(r"\S", line)[0]
        parts = textwrap.wrap(line, COLUMNS, subsequent_indent=indent, break_on_hyphens=False)
        rows += [(part, colour) for part in parts or [""]]
    width, height = round(COLUMNS * CHARACTER_WIDTH) + 2 * MARGIN, len(rows) * LINE_HEIGHT + 2 * MARGIN
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        ' font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="14">',
        '<rect width="100%" height="100%" rx="8" fill="#0d1117"/>',
    ]
    for number, (text, colour) in enumerate(rows):
        baseline = MARGIN + 14 + number * LINE_HEIGHT
        elements.append(f'<text x="{MARGIN}" y="{baseline}" fill="{colour}" xml:space="preserve">{escape(text)}</text>')
    return "\n".join([*elements, "</svg>\n"])


if __name__ == "__main__":
    PICTURE.write_text(draw(demo_lines()), encoding="utf-8")
