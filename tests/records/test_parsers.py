import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.parser_laws import LAWS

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
