import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engram.recall.search import snippet


def marked(text, terms, **options):
    return "".join(f"[{piece}]" if hit else piece for piece, hit in snippet(text, terms, **options))


@pytest.mark.parametrize(
    ("expected", "terms"),
    [
        ("We [ran] the [Migrations].", ["run", "migrate"]),
        ("Straße [Cafe\u0301] in [Łódź]", ["café", "lodz"]),
        ("get[User]Name", ["users"]),
        ("[get_user] it", ["getUser"]),
        ("清空[缓存目]录", ["缓存", "存目"]),
        ("C, [C++] and C#", ["c++"]),
        ("You [can't] do it", ["can't"]),
        ("[Kubernetes] and [alembic]", ["kube", "alembci"]),
        ("Nothing here", ["zebra"]),
    ],
)
def test_matches_are_marked_in_the_original_text(expected, terms):
    assert marked(expected.replace("[", "").replace("]", ""), terms) == expected


def test_a_long_text_is_cut_between_words_around_the_most_terms():
    text = "cache " + "lorem " * 50 + "clear the cache " + "ipsum " * 50
    assert marked(text, ["clear", "cache"], width=40) == "…lorem [clear] the [cache] ipsum ipsum ipsum…"


@settings(derandomize=True, deadline=None)
@given(st.text("abé缓 -\n"), st.integers(1, 30))
def test_a_snippet_is_a_stretch_of_the_text_within_the_width(text, width):
    shown = "".join(piece for piece, _ in snippet(text, ["b", "ab", "缓"], width)).strip("…")
    assert shown in text
    assert len(shown) <= width
    assert shown == text or len(text) > width
