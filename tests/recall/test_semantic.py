import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support.agents import connect
from support.corpus import ids, imported, tamper
from support.text_index import DAY, index_of, software_questions

from engram.errors import EngramError
from engram.index import fulltext, semantic

encoder = pytest.importorskip("engram.index.encoder", reason="the semantic extra is not installed")
hub = pytest.importorskip("huggingface_hub")

TEXTS = ["Dogs are welcome in the office", "Invoices are paid monthly", "Rotate the keys every quarter"]
SEARCH = """
import pathlib, sys
from engram.index import semantic
documents = [(n, f"Invoice {n} is paid", "") for n in range(40)] + [(99, "Dogs are welcome", "")]
print(semantic.rank("puppy", documents, [], 1, pathlib.Path(sys.argv[1]))[0].rowid)
"""
NO_NETWORK = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
"""


@pytest.fixture(scope="module", autouse=True)
def model():
    try:
        return encoder.load(None)
    except EngramError as error:
        pytest.skip(str(error))


def search(query, cache, texts=TEXTS, model=None):
    lexical = fulltext.rank(index_of(texts), query, limit=semantic.LEXICAL_MATCHES)
    return semantic.rank(query, [(n, text, DAY) for n, text in enumerate(texts)], lexical, 5, cache, model)


def start(script, cache, **variables):
    environment = os.environ | {"HF_HUB_CACHE": hub.constants.HF_HUB_CACHE} | variables
    command = [sys.executable, "-c", script, cache]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_meaning_is_found_without_a_shared_word(tmp_path):
    assert [(match.rowid, match.terms) for match in search("can I bring my puppy?", tmp_path)] == [(0, ())]


@pytest.mark.parametrize("query", ["", "what is it?", "volcanic basalt \udcff"])
def test_filler_and_unrelated_questions_find_nothing(tmp_path, query):
    assert search(query, tmp_path) == []


def test_an_agent_may_search_by_meaning_within_its_rights(project):
    imported(project, dogs=TEXTS[0], invoices=TEXTS[1])
    for identity, wanted in (("agent", ["dogs"]), ("public_reader", [])):
        with connect(project, identity) as agent:
            assert agent.found("can I bring my puppy?") == []
            hits = agent.call("memory_search", query="can I bring my puppy?", semantic=True)["hits"]
        assert [hit["id"] for hit in hits] == wanted


def test_the_runtime_is_told_to_report_nothing_before_it_loads(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    check = """
import os, sys
def check(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        os._exit(0 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 9)
sys.addaudithook(check)
import engram.index.encoder
sys.exit(8)
"""
    with start(check, tmp_path) as process:
        assert process.wait(60) == 0


def test_only_the_documents_given_are_served(tmp_path):
    search("dogs", tmp_path)
    hidden = [fulltext.Match(0, 9.0, ("dogs",))]
    assert semantic.rank("dogs", [(2, TEXTS[2], DAY)], hidden, 5, tmp_path) == []
    assert semantic.rank("dogs", [], hidden, 5, tmp_path) == []


def test_software_questions_get_their_answer_first(tmp_path):
    texts, questions = software_questions()
    assert [q for q, answer in questions if search(q, tmp_path, texts)[0].rowid != answer] == []


def test_only_new_text_is_encoded(tmp_path, model, monkeypatch):
    search("dogs", tmp_path / "new")
    encoded, vector = [], model.vector
    monkeypatch.setattr(model, "vector", lambda text: encoded.append(text) or vector(text))
    search("dogs", tmp_path / "new", [*TEXTS, "Cats too"])
    assert set(encoded) == {"Cats too", "dogs"}


@pytest.mark.parametrize("damage", ["file", "value"])
def test_a_damaged_cache_is_rebuilt(tmp_path, damage):
    def run(statement):
        with closing(sqlite3.connect(path)) as db, db:
            return db.execute(statement).fetchall()

    answer = search("puppy", tmp_path)
    (path,) = tmp_path.iterdir()
    rows = run("SELECT * FROM vectors ORDER BY key")
    if damage == "file":
        path.write_bytes(b"not a database" * 100)
    else:
        run("UPDATE vectors SET vector = zeroblob(length(vector))")
    assert search("puppy", tmp_path) == answer
    assert run("SELECT * FROM vectors ORDER BY key") == rows


def test_processes_share_a_cache_and_use_no_network(tmp_path):
    processes = [start(NO_NETWORK + SEARCH, tmp_path) for _ in range(3)]
    assert [(process.communicate()[0], process.returncode) for process in processes] == [("99\n", 0)] * 3


def test_a_missing_extra_says_what_to_install(tmp_path):
    _, errors = start("import sys; sys.modules['onnxruntime'] = None" + SEARCH, tmp_path).communicate()
    assert "EngramError: Semantic search needs" in errors
    assert "[semantic]" in errors


def test_a_failed_download_says_what_to_do(tmp_path):
    _, errors = start(SEARCH, tmp_path, HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1").communicate()
    assert "EngramError: Cannot download tokenizer.json" in errors


def test_a_named_folder_is_used_and_checked(tmp_path):
    with pytest.raises(EngramError, match="is not a model folder"):
        search("puppy", tmp_path, model=str(tmp_path))
    (tmp_path / "tokenizer.json").write_text("{")
    (tmp_path / "model.onnx").write_text("junk")
    with pytest.raises(EngramError, match=r"Cannot use .*model\.onnx"):
        search("puppy", tmp_path, model=str(tmp_path))
    folder = os.path.dirname(
        hub.try_to_load_from_cache(encoder.DEFAULT_MODEL, "tokenizer.json", revision=encoder.REVISION)
    )
    assert search("puppy", tmp_path, model=folder)[0].rowid == 0


def test_a_store_is_searched_by_meaning_with_visibility_and_verification(project):
    dogs = {"text": "Dogs are welcome in the office.", "source": "public-knowledge"}
    own = {"text": "My invoices go to the home office.", "scope": "global"}
    api = imported(project, dogs=dogs, vet="The vet sees our terrier yearly.", keys=TEXTS[2], own=own)
    assert api.search("puppy").hits == []
    found = api.search("puppy", 2, semantic=True)
    assert sorted(ids(found)) == ["dogs", "vet"] and found.hits[0].retrieval_reason == "close in meaning"
    assert ids(api.search("pets in the office", 1, semantic=True)) == ["dogs"]
    assert ids(api.search("terrier", 1, semantic=True, actor="public_reader")) == ["dogs"]
    assert api.search("puppy", semantic=True, type="rule").hits == []
    tamper(project, "dogs", "welcome", "banned")
    found = project.json("search", "dogs", "--semantic")
    assert ([hit["id"] for hit in found["hits"]], found["withheld"]) == (["vet"], 1)
