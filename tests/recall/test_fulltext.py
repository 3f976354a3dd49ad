import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.text_index import DAY, index_of, index_of_documents, software_questions

from engram.index import fulltext
from engram.index.fulltext import IndexedDocument

TEXTS = {
    "cant": "You can't rebase a shared branch",
    "hook": "The pre-push hook lints",
    "path": "Routes live in src/app.py",
    "cpp": "The engine is C++, with CMake",
    "sharp": "The launcher is C#",
    "c": "The driver is C, since 3fa9c1",
    "env": "Label it env:prod",
    "open": "Leave the ticket open",
    "not": "Do NOT force anything",
    "migrations": "Migrations run with alembic",
    "chinese": "部署前必须清空缓存目录",
    "korean": "배포하기 전에 캐시를 비운다",
    "japanese": "Dockerのﾃﾞｰﾀを消す",
    "db": "Reset the db first",
    "accents": "The café in Łódź is on the Hauptstraße",
    "hindi": "परीक्षण पहले चलाएँ",
    "camel": "parseHTTPHeaders validates URLs",
    "java": "Widgets are JavaScript",
    "version": "Pin 3.10 on port 8",
}
NAMES = list(TEXTS)


def rowids(db, query, **options):
    return [match.rowid for match in fulltext.rank(db, query, **options)]


@pytest.fixture(scope="module")
def db():
    return index_of(list(TEXTS.values()))


@pytest.mark.parametrize(
    ("query", "name"),
    [
        *[("can't", "cant"), ("CAN’T", "cant"), ("NOT", "not"), ("pre-push", "hook"), ("prepush", "hook")],
        *[("src/app.py", "path"), ("src\\app.py", "path"), ("env:prod", "env"), ('"open', "open")],
        *[("c++", "cpp"), ("C#?", "sharp"), ("c", "c"), ("3fa9c1", "c"), ("3.10", "version"), ("db", "db")],
        *[("how do we run the database migrations here?", "migrations"), ("ran", "migrations")],
        *[("alem", "migrations"), ("alembci", "migrations"), ("migratoins", "migrations")],
        *[("缓存", "chinese"), ("录", "chinese"), ("캐시", "korean"), ("データ", "japanese")],
        *[("docker", "japanese"), ("परीक्षण", "hindi"), ("ＤＢ", "db")],
        *[("CAFE", "accents"), ("cafe\u0301", "accents"), ("lodz", "accents"), ("hauptstrasse", "accents")],
        *[("http header", "camel"), ("parse_http_headers", "camel"), ("url", "camel")],
    ],
)
def test_a_query_finds_its_memory_alone(db, query, name):
    assert [NAMES[n] for n in rowids(db, query)] == [name]


@pytest.mark.parametrize(
    "query",
    [
        "",
        " ",
        "???",
        "*",
        "the",
        "what is it that we do here?",
        "why is it not there?",
        "may I?",
        "2031",
        "zebra",
    ],
)
def test_filler_and_unknown_words_find_nothing(db, query):
    assert rowids(db, query) == []


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text() | st.text("\"'*^:(){}+-#@._ aNEARORD019ﷺﾞ½²\u0301\x00\x80"))
def test_any_text_is_a_query_and_is_like_itself(text):
    db = index_of(["Unrelated words", text])
    assert set(rowids(db, text)) <= {0, 1}
    assert fulltext.similar(db, text)[0] == 1


def test_a_match_names_the_words_as_they_were_typed(db):
    (match,) = fulltext.rank(db, "Who is Running zebra migration?")
    assert match.terms == ("Running", "migration")


def test_a_short_known_word_is_not_taken_for_a_prefix():
    assert rowids(index_of(["Use Java", "Use Javascript"]), "java") == [0]


def test_longer_forms_do_not_crowd_out_a_common_word():
    db = index_of([f"Commit {n}" for n in range(1000)] + [f"Commitlint {n}" for n in range(50)])
    assert max(rowids(db, "commit")) < 1000


def test_titles_and_labels_count_for_more_than_a_mention():
    db = index_of_documents(
        [
            IndexedDocument(0, "", "Ask about billing", "", DAY),
            IndexedDocument(1, "Billing", "Ask about money", "", DAY),
            IndexedDocument(2, "", "Ask about cents", "billing", DAY),
        ]
    )
    assert rowids(db, "billing") == [2, 1, 0]


@pytest.mark.parametrize(
    ("when", "first"),
    [("in May", 1), ("on 9 March, 2031", 2), ("on March 2nd", 0), ("2031-03-09", 2), ("in 2030", 1)],
)
def test_a_date_favours_what_was_saved_then(when, first):
    db = index_of(["Outage b", "Outage c", "Outage d", "Lunch"], ["2031-03-02", "2030-05-09", *["2031-03-09"] * 2])
    found = rowids(db, f"the outage {when}")
    assert (found[0], sorted(found)) == (first, [0, 1, 2])


def test_a_month_alone_finds_its_memories():
    assert rowids(index_of(["Lunch", "Outage"], ["2031-03-02", "2031-05-09"]), "what about May 2031?") == [1]


def test_removing_and_reordering_leave_the_answers_of_a_fresh_index():
    documents = [IndexedDocument(n, "", f"Cache item{n:03}", "", DAY) for n in range(100)]
    fresh = index_of_documents(documents)
    moved = [document._replace(rowid=99 - document.rowid) for document in documents]
    used = index_of_documents([*moved, IndexedDocument(100, "Gone", "Cache zebra", "", DAY)])
    fulltext.remove(used, 100)
    fulltext.remove(used, 100)
    assert [m._replace(rowid=99 - m.rowid) for m in fulltext.rank(used, "cache")] == fulltext.rank(fresh, "cache")
    assert rowids(fresh, "cache") == list(range(10))
    assert rowids(used, "zebra gone") == []


class TestCommonWords:
    @pytest.fixture(scope="class")
    @staticmethod
    def crowd():
        documents = [
            IndexedDocument(n, "", f"Run tests in suite{n}" + " again" * (n % 9), "", DAY) for n in range(3000)
        ]
        documents += [
            IndexedDocument(3000, "Tests", "A long account of everything that one could ever want to know", "", DAY),
            IndexedDocument(3001, "", "Run the tests", "", DAY),
            IndexedDocument(3002, "", "Do it if you can", "", DAY),
        ]
        return index_of_documents(documents)

    def test_the_best_matches_are_still_found(self, crowd):
        assert rowids(crowd, "tests")[0] == 3000
        assert rowids(crowd, "run tests")[0] == 3001

    @pytest.mark.parametrize("query", ["tests", "run tests", "suite5 run tests"])
    def test_the_filter_comes_before_the_limit(self, crowd, query):
        assert rowids(crowd, query, where="rowid = ?", parameters=[2996], limit=1) == [2996]

    def test_a_large_limit_gets_every_match(self, crowd):
        assert len(rowids(crowd, "run tests", limit=5000)) == 3002

    def test_a_long_prompt_is_answered_by_its_rare_word(self, crowd):
        noise = " ".join(f"run tests other{n}" for n in range(400))
        assert rowids(crowd, f"{noise} suite77")[0] == 77

    def test_similar_finds_copies_and_near_copies(self, crowd):
        assert fulltext.similar(crowd, "run the tests.")[0] == 3001
        assert fulltext.similar(crowd, "Do it if you can") == [3002]
        assert fulltext.similar(crowd, "Do it if you can", "rowid != ?", [3002]) == []
        assert fulltext.similar(crowd, "Never run tests in suite41")[0] == 41


def test_software_questions_get_their_answer_first():
    texts, questions = software_questions()
    db = index_of(texts)
    assert [question for question, answer in questions if rowids(db, question)[:1] != [answer]] == []
