"""The wrapper: an editable page that points at a trace and lists the candidates found in it.

It is `inbox/<date>-<slug>-<6 hex>.md`, for one trace in `inbox/traces/`. Its frontmatter has `trace_id`, `scope`,
`source` and `passed_over` (a count of lines). `unedited` holds hashes of the quoted candidates as they were found, to
tell which were edited. A proposer's wrapper also has `proposer` (a name and a hash of its command line) and `dropped`
(a count of candidates), and the end of that hash in its name.

`## Raw Note` quotes the trace, and edits there are ignored. Exactly one `## Candidates` heading follows, with one
candidate to a line. A line that is indented by two spaces continues the one before.

    TYPE: rule | TEXT: Use pnpm, never npm, to install packages. | TAGS: pnpm
"""

from __future__ import annotations

import re
from typing import NamedTuple

from engram.errors import Refused
from engram.formats import writing
from engram.formats.candidate import Candidate, Extraction, format_candidate, parse_candidates
from engram.formats.trace import Trace, is_trace_id
from engram.text import content_hash

_HELP = "<!-- Edit, add or delete candidates here. Indent a line by two spaces to continue one. -->"


class Wrapper(NamedTuple):
    trace_id: str
    scope: str
    raw_note: str
    candidates: list[Candidate]
    passed_over: int
    # The label of the proposer that wrote the candidates, and how many of its others had no quote that was found.
    proposer: str = ""
    dropped: int = 0
    # The hashes of the quoted candidates and of their quotes, as they were found.
    unedited: tuple[str, ...] = ()


def short_hash(text: str) -> str:
    return "w" + content_hash(" ".join(text.split()))[:8]


def wording_of(candidate: Candidate) -> str:
    """Hashes the words of a candidate, to tell later whether the person has edited them."""
    return short_hash(" | ".join([candidate.text, candidate.context, *candidate.quotes]))


def render_wrapper(trace: Trace, found: Extraction, proposer: str = "") -> str:
    record = trace.record
    fields = {"trace_id": trace.id, "scope": record["scope"], "source": record["source"]}
    fields["passed_over"] = found.passed_over
    if proposer:
        fields |= {"proposer": proposer, "dropped": found.dropped}
    quoting = [candidate for candidate in found.candidates if candidate.quotes]
    if quoting:
        quotes = (short_hash(words) for candidate in quoting for words in candidate.quotes)
        fields["unedited"] = " ".join([*map(wording_of, quoting), *quotes])
    header = writing.dump(writing.node(fields))
    # Quoted, so that no line of the note can pass for one of the wrapper's own headings.
    quoted = "\n".join(f"> {line}".rstrip() for line in record["text"].strip("\n").split("\n"))
    lines = "".join(f"{format_candidate(candidate)}\n" for candidate in found.candidates)
    return f"---\n{header}---\n\n## Raw Note\n\n{quoted}\n\n## Candidates\n\n{_HELP}\n\n{lines}"


def is_wrapper(text: str) -> bool:
    header = text.lstrip()[:2000].partition("\n---")[0]
    return header.startswith("---") and bool(re.search(r"(?im)^[\"']?trace[_ -]id[\"']? *:", header))


def parse_wrapper(text: str, name: str) -> Wrapper:
    from engram.formats.yaml_text import split_frontmatter

    raw, _ = split_frontmatter(text, name)
    fields = {re.sub("[- ]", "_", key.lower()): str(value).strip().lower() for key, value in raw.items()}
    if not is_trace_id(fields.get("trace_id")):
        raise Refused(f"{name}: `trace_id` is not a trace id. Run `engram observe` on the note again.")
    headings = list(re.finditer(r"(?im)^##[ \t]+candidates:?[ \t]*$", text))
    if len(headings) != 1:
        raise Refused(
            f"{name}: expected one `## Candidates` heading, found {len(headings)}. "
            "Keep one, with the candidates below it."
        )
    start, end = headings[0].span()
    raw_note = re.split(r"(?im)^##[ \t]+raw note[ \t]*$", text[:start], maxsplit=1)[-1]
    return Wrapper(
        trace_id=fields["trace_id"],
        scope=fields.get("scope", "workspace"),
        raw_note=re.sub(r"(?m)^>", "", raw_note),
        candidates=parse_candidates(text[end:], name, first_line=text.count("\n", 0, end) + 1),
        passed_over=_number(fields.get("passed_over", "")),
        proposer=fields.get("proposer", ""),
        dropped=_number(fields.get("dropped", "")),
        unedited=tuple(fields.get("unedited", "").split()),
    )


def _number(text: str) -> int:
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else 0
