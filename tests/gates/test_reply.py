import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engram.gates.reply import Answer, read_answer, read_reply

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)

YESES = [
    "yes",
    "Yes please!",
    "approve",
    "Confirm.",
    "save",
    "ok, save it",
    "LGTM",
    " y\r\n",
    "Looks good, thanks",
    "yes, save them all",
    "I approve",
]
QUALIFIED = [
    "yes, but shorter",
    "yes?",
    "yes...",
    "yes…",
    "save only 1",
    '"yes"',
    "'yes'",
    "`yes`",
    "> yes",
    "yes if CI passes",
    "he said yes",
    "yes no",
    "save it later",
    "yesterday",
    "thanks",
    "",
    "  ",
    "audit",
    "revise",
    "correct",
    "No, the port is 8200",
    "Stop the server before a backup",
    "Save drafts in tmp/",
    "y e s",
]
REFUSALS = [
    "no",
    "No thanks.",
    "cancel",
    "STOP",
    "don't save",
    "Don’t save it",
    "do not approve",
    "not yet",
    "never mind",
    "no, don't save that",
    "I don't approve",
    "I refuse",
]


@pytest.mark.parametrize("words", YESES)
def test_a_plain_yes_approves(words):
    assert read_reply(words) == "approve"


@pytest.mark.parametrize("words", QUALIFIED)
def test_anything_qualified_asks_for_a_new_preview(words):
    assert read_reply(words) == "revise"


@pytest.mark.parametrize("words", REFUSALS)
def test_a_refusal_cancels(words):
    assert read_reply(words) == "cancel"


@seeded
@given(
    st.lists(st.sampled_from(YESES), max_size=3),
    st.sampled_from(["not", "but", "don't", "if", "?", "2", "except"]),
    st.integers(0, 3),
)
def test_one_reservation_anywhere_withholds_approval(yeses, reservation, place):
    assert read_reply(" ".join([*yeses[:place], reservation, *yeses[place:]])) != "approve"


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("A", Answer("accept")),
        (" a\r\n", Answer("accept")),
        ("A 1,3", Answer("accept", (1, 3))),
        ("a 3 1 3", Answer("accept", (1, 3))),
        ("A 1-3, 2", Answer("accept", (1, 2, 3))),
        ("B checked with ops", Answer("accept", note="checked with ops")),
        ("c", Answer("cancel")),
        ("N 2", Answer("add", (2,))),
        ("R 1,2-3", Answer("reject", (1, 2, 3))),
        ("r 2: 3 times wrong", Answer("reject", (2,), text="3 times wrong")),
        ("R 2 out of date", Answer("reject", (2,), text="out of date")),
        ("E 3", Answer("edit", (3,))),
        ("e3 Use bun.", Answer("edit", (3,), text="Use bun.")),
        ("S 3 use-pnpm", Answer("supersede", (3,), text="use-pnpm")),
        ("1,3 Archive", Answer("choose", (1, 3), text="archive")),
    ],
)
def test_answers_at_the_prompt(line, answer):
    assert read_answer(line, 3) == answer


@pytest.mark.parametrize(
    "line",
    [
        "",
        "A 0",
        "A 4",
        "A 3-1",
        "A -1",
        "A 1-",
        "A ,",
        "A 1 but",
        "A ²",
        "A 1-99999999",
        "B",
        "B ",
        "B:",
        "N",
        "R",
        "R all",
        "R 4",
        "E 0",
        "yes",
        "Abort",
        "Bad",
        "C 1",
        pytest.param("A " + "9" * 5000, id="huge"),
    ],
)
def test_an_unclear_answer_is_asked_again(line):
    assert read_answer(line, 3) is None


@seeded
@given(st.text() | st.text("AaBCNRES 0123,-:"), st.integers(0, 12))
def test_any_line_gives_numbers_in_range_or_no_answer(line, count):
    answer = read_answer(line, count)
    assert answer is None or all(1 <= number <= count for number in answer.numbers)
    assert read_reply(line) in ("approve", "revise", "cancel")
