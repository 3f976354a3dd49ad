"""What holds for any input to the parsers that we wrote. Property tests and scripts/fuzz.py both check these."""

import json

from engram.capture.proposers import read_answer as read_proposers_answer
from engram.errors import Refused
from engram.formats import schema
from engram.formats.candidate import format_candidate, parse_candidates
from engram.formats.memory import parse_memory
from engram.formats.receipt import parse_receipt
from engram.formats.yaml_text import split_frontmatter
from engram.gates.reply import read_answer, read_reply
from engram.text import content_hash

ARMOUR = "-----BEGIN SSH SIGNATURE-----\nAAAA\n-----END SSH SIGNATURE-----\n"
_CHANGE = {"id": "a", "action": "add", "source": "s", "sha256": "0" * 64, "after": [], "evidence": ["tr_" + "0" * 32]}


def unless_refused(parse, *arguments):
    try:
        return parse(*arguments)
    except Refused:
        return None


def candidates(text):
    """Whatever is read can be written to a wrapper, and reads back the same."""
    for candidate in unless_refused(parse_candidates, text, "x") or ():
        assert candidate.type in ("rule", "skill", "knowledge") and candidate.text.strip()
        [again] = parse_candidates(format_candidate(candidate), "x")
        assert (again.type, again.text.split()) == (candidate.type, candidate.text.split())
        assert again.key.split() == candidate.key.split()
        assert (again.quotes, again.guard_text) == (candidate.quotes, candidate.guard_text)


def answers(text):
    """Whatever a proposer prints is passed over, or reads back the same from a wrapper."""
    for candidate in read_proposers_answer(text):
        written = format_candidate(candidate).encode().decode()
        assert parse_candidates(written, "x") == [candidate]


def receipts(text):
    """Whatever is read is what a stock JSON parser sees in the bytes that were signed."""
    for data in (text, f"{text}\n{ARMOUR}"):
        if receipt := unless_refused(parse_receipt, data.encode(errors="surrogatepass")):
            assert json.loads(receipt.line) == receipt.payload and receipt.name == content_hash(receipt.line)
            assert receipt.line.count(b"\n") == 1 and receipt.is_understood in (True, False)


def replies(text):
    """No reply with a reservation approves, and no answer names a candidate that is not there."""
    assert read_reply(text) in ("approve", "revise", "cancel")
    assert "approve" not in (read_reply(f"{text} but not the second"), read_reply(f"don't {text}"))
    answer = read_answer(text, 9)
    assert answer is None or list(answer.numbers) == sorted(set(answer.numbers) & set(range(1, 10)))


def frontmatter(text):
    """The quick way, line by line, gives what reading the header as one document gives."""
    content = f"---\n{text}\n---\n\nText.\n"
    if memory := unless_refused(parse_memory, content, "x"):
        assert memory.fields == schema.convert(split_frontmatter(content, "x")[0], "memory", "x")


# Each law, with valid inputs to start from.
LAWS = {
    candidates: [
        "TYPE: rule | TEXT: a \\| KEY: b\n  c | KEY: k | TAGS: x, *.{a,b}",
        "<!-- a -->\n- text: a | type: fact",
        "TYPE: rule | TEXT: a | QUOTE: b, \\| LOAD: c | QUOTE: d\n  e | GUARD_TEXT: f | LOAD: always",
    ],
    answers: [
        json.dumps({"type": "rule", "text": "a | KEY: b\n\n c", "quotes": ["d | QUOTE: e"], "tags": ["f", "{g,h}"]})
    ],
    receipts: [
        json.dumps({"format": 1, "kind": "memory", "store": "0" * 64, "key": "k", "changes": [_CHANGE]}),
        json.dumps({"format": 1, "kind": "policy", "store": None, "key": "k", "after": [], "policy": "a: é"}),
    ],
    replies: ["yes please, save them all", "no, don't", "A 1,3-5", "B a note", "N 2"],
    frontmatter: ['id: a\ntags: [no, 3.10]\ncreated: 2031-03-09\nkey: "a: b"\nrevision: 1', "tags:\n  - a\nx: |\n  b"],
}
