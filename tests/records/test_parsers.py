import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.parser_laws import LAWS, frontmatter

SYNTAX = st.sampled_from([*"|\\\n\r\t \"'[]{}:,#-&*!>", "  ", "null", "TEXT:", "\\ud800", "1e999", "yes", "\ufeff"])


@st.composite
def damaged(draw, samples):
    text = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(0, 4))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(SYNTAX | st.text(max_size=3)) + text[start + draw(st.integers(0, 6)) :]
    return text


@pytest.mark.parametrize("law", LAWS)
@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(data=st.data())
def test_it_holds_for_damaged_input(law, data):
    law(data.draw(damaged(LAWS[law])))


PIECES = st.sampled_from([*"ab1 :#,-?'\"\\[]{}*&!|>%@`~=<\t\xa0\x85é", ", ", ": ", " #", "null", "2031-03-09", "---"])
VALUES = (
    st.lists(PIECES, max_size=4).map("".join).flatmap(lambda text: st.sampled_from([text, f'"{text}"', f"'{text}'"]))
)
FORMS = st.sampled_from([" {}", " [{}]", " [{}, {}]", "\n  - {}", "\n  - {}\n  - {}", " {}\n  - {}"])


@settings(derandomize=True, max_examples=1500, deadline=None, database=None)
@given(st.sampled_from(["key", "tags", "created", "revision", "guard_text"]), FORMS, VALUES, VALUES)
def test_a_plain_header_is_read_as_the_yaml_parser_reads_it(key, form, first, second):
    frontmatter(f"{key}:{form.format(first, second)}")
