"""The Markdown below a memory's frontmatter. Every search reads it, so it needs no YAML parser."""

import re
from typing import NamedTuple

TITLE_WIDTH = 72


class Body(NamedTuple):
    title: str
    text: str
    context: str = ""

    def render(self) -> str:
        context = f"## Context\n\n{' '.join(self.context.split())}\n\n" if self.context else ""
        return f"# {self.title}\n\n{context}## Content\n\n{self.text}\n"


def read_body(content: str) -> Body:
    """Splits a memory's Markdown. The content runs to the end of the file, so no heading inside it can hide a part."""
    frontmatter = re.match(r"\s*---+[ \t]*\n(?:.*?\n)??---+[ \t]*(?:\n|\Z)", content, re.DOTALL)
    rest = content[frontmatter.end() if frontmatter else 0 :].strip("\n").rstrip()
    title = context = ""
    if rest.startswith("# "):
        title, _, rest = rest[2:].partition("\n")
        rest = rest.lstrip("\n")
    if rest.startswith("## Context\n") and "\n## Content\n" in rest:
        context, _, rest = rest.removeprefix("## Context\n").partition("\n## Content\n")
    elif rest.partition("\n")[0].rstrip().lower() == "## content":
        rest = rest.partition("\n")[2]
    return Body(title.strip(), rest.strip("\n") or title.strip(), context.strip())


def title_for(text: str) -> str:
    first_line = text.strip().partition("\n")[0][: 4 * TITLE_WIDTH]
    first_line = re.sub(r"(?<![\w/*`])\*\*(?![\s/])([^*]+)\*\*(?!/)", r"\1", first_line).lstrip("#>-* \t")
    title = " ".join(re.split(r"(?<!\.\w)(?<!\d)\.\s+(?=[A-Z])|。", first_line)[0].split())
    if len(title) > TITLE_WIDTH:
        title = title[:TITLE_WIDTH].rsplit(" ", 1)[0].rstrip(",;:\u200c\u200d") + "…"
    if title.count("`") % 2 or title.startswith("```"):
        title = title.replace("`", "")
    return title.rstrip(".:# ") or "Untitled"
