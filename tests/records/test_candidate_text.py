from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engram import limits
from engram.errors import Refused
from engram.formats.candidate import Candidate, format_candidate, is_candidate_line, parse_candidates

PIECES = st.sampled_from(["|", "\\", " ", "\n", "KEY:", "TYPE: rule", "| TEXT:", "```", "<!--", "- ", "\t"])
TEXTS = (
    st.lists(PIECES | st.text(max_size=3))
    .map(lambda parts: "".join(parts).strip())
    .filter(lambda text: "\r\n" not in text)
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(TEXTS.filter(bool), TEXTS)
def test_round_trip(text, context):
    candidate = Candidate("rule", text, context=context, applies_to=("*.{a,b}", "c"), line=1)
    written = format_candidate(candidate)
    first, second = parse_candidates(f"{written}\n{written}", "x")
    assert first == replace(second, line=1) == candidate


def test_reads_what_people_write():
    text = "\ufeff<!-- a\nb -->\r\n```text\r\n- text: a | b\r\n  c | Type: Workflows | tags: x, y\r\n```\r\n"
    assert parse_candidates(text, "x", 10) == [Candidate("skill", "a | b\nc", tags=("x", "y"), line=13)]
    assert not is_candidate_line("Type: bug")


@pytest.mark.parametrize(
    "line",
    [
        "hush",
        "TYPE: hush | TEXT: a",
        "TYPE: rule | TEXT: hush | text: b",
        "TYPE: rule | TEXT: | KEY: hush",
        "<!-- hush",
    ],
)
def test_a_refusal_names_the_line_without_repeating_it(line):
    with pytest.raises(Refused, match=r"x\.md, line 2") as refusal:
        parse_candidates(f"\n{line}", "x.md")
    assert "hush" not in str(refusal.value)


def test_limit():
    with pytest.raises(Refused, match="limit"):
        parse_candidates("TYPE: rule | TEXT: a\n" * (limits.BATCH_CANDIDATES + 1), "x")
