"""A store of each released format opens whole. The folders under frozen/ are never edited."""

import json
import shutil
from pathlib import Path

import pytest

from engram import home

FORMATS = sorted(Path(__file__).with_name("frozen").iterdir())


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def expected(request, repo):
    """Puts both stores in place, and returns what their release said of them."""
    personal = Path(home.data_path("personal"))
    for name, store in (("workspace", repo.store), ("personal", personal)):
        shutil.copytree(request.param / name, store)
        # Under its own name, it would have kept the inbox out of this repository.
        (store / "inbox" / "gitignore").rename(store / "inbox" / ".gitignore")
    repo.git("init", "-q", personal)
    repo.commit()
    return json.loads((request.param / "expected.json").read_text(encoding="utf-8"))


def memories(api, keys):
    return {hit.id: {key: getattr(hit, key) for key in keys} for hit in api.list(archived=True).memories}


def test_every_record_reads_as_it_did(repo, expected):
    api = repo.api
    result = api.verify()
    assert (result.problems, result.warnings, api.status().store_id) == ([], [], expected["store_id"])
    assert memories(api, next(iter(expected["memories"].values()))) == expected["memories"]
    assert sorted({change.action for approval in api.log() for change in approval.changes}) == expected["actions"]
    assert sorted(item.text for item in api.review(dry_run=True).candidates) == expected["waiting"]
    assert [conflict.id for conflict in api.conflicts()] == expected["conflicts"]
    [wrapper] = repo.store.glob("inbox/*-waiting-*.md")
    assert [item.text for item in api.save_session(file=wrapper, dry_run=True).candidates] == expected["wrapper"]
    assert repo.found("缓存") == ["缓存-1"] and repo.git("status", "--porcelain") == ""


def test_a_maintainer_can_take_it_over_and_go_on(repo, expected):
    before = memories(repo.api, ["text", "lifecycle", "evidence"])
    repo.run("trust", "reset", stdin="A\n")
    assert memories(repo.api, ["text", "lifecycle", "evidence"]) == before != {}

    repo.api.save("rule", "Keep the old cache for a day. | UPDATE: 缓存-1", force=True)

    assert repo.api.show("缓存-1")["fields"]["ticket"] == "unknown keys stay"
    assert repo.problems() == {}
