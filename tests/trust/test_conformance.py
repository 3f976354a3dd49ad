"""Engram's verifier gives the published result for each conformance case."""

import json
import shutil
from pathlib import Path

import pytest
from support.conformance import CASES, FOLDER, text_of
from support.paper_store import write_out

from engram import Engram
from engram.git.location import store_at
from engram.trust.authority import Pin, Untrusted

PUBLISHED = {path.stem: json.loads(path.read_text(encoding="utf-8")) for path in sorted(FOLDER.iterdir())}


def test_the_published_cases_are_the_ones_that_are_defined():
    assert {name: json.loads(text_of(name)) for name in CASES} == PUBLISHED


@pytest.mark.parametrize("name", [name for name, case in PUBLISHED.items() if "base" not in case])
def test_a_store(name, tmp_path, monkeypatch):
    case = PUBLISHED[name]
    write_out(case["files"], tmp_path)
    monkeypatch.chdir(tmp_path)
    store_at(str(tmp_path)).pins.write("", Pin(case["root"]))
    api = Engram(tmp_path)

    result = api.verify()
    try:
        listing = api.list(actor="agent")
    except Untrusted:
        assert not result and case["expected"] == {"stops": True}
        return

    assert case["expected"] == {
        "stops": False,
        "served": sorted(hit.id for hit in api.search("pnpm tabs npm logs rule tests releases", actor="agent").hits),
        "problems": {Path(problem.path).as_posix(): problem.status for problem in result.problems},
        "warnings": {Path(warning.path).as_posix(): warning.status for warning in result.warnings},
    }
    assert {hit.id for hit in listing.memories} >= {name for name in case["expected"]["served"] if ":" not in name}


@pytest.mark.parametrize("name", [name for name, case in PUBLISHED.items() if "base" in case])
def test_a_merge(name, repo):
    case = PUBLISHED[name]
    for files in (case["base"], case["files"]):
        shutil.rmtree(repo.store, ignore_errors=True)
        write_out(files, repo.store)
        repo.commit()
    assert repo.api.verify().ok
    assert repo.api.verify("HEAD~").ok == case["expected"]["passes"]
