"""A store of each released format opens whole. The folders under frozen/ are never edited."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.shared import PROJECT

from engram import home

FORMATS = sorted(Path(__file__).with_name("frozen").iterdir())
# The last commit that reads only format 1.
FORMAT_1_RELEASE = "9a12cee2ccfe86337685bb3ce983a536f22db073"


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

    assert repo.api.show("缓存-1").fields["ticket"] == "unknown keys stay"
    assert repo.problems() == {}


@pytest.mark.parametrize("expected", FORMATS[1:2], indirect=True, ids=["format-2"])
def test_format_2_has_an_endorsement_and_an_upstream(repo, expected):
    assert [hit.id for hit in repo.api.search("health check services").hits] == expected["upstream"]
    [approval] = repo.api.log("keep-audit-records")
    assert [signing.name for signing in approval.endorsers] == ["endorser@example.com"]


@pytest.mark.parametrize("expected", FORMATS[1:2], indirect=True, ids=["format-2"])
def test_the_release_that_reads_only_format_1_asks_for_an_upgrade(repo, expected, tmp_path):
    archive = subprocess.run(["git", "archive", FORMAT_1_RELEASE, "engram"], cwd=PROJECT, capture_output=True)
    if archive.returncode:
        pytest.skip("this clone's history lacks that release")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    for command in (["search", "audit"], ["verify"]):
        release = {"PYTHONPATH": str(tmp_path)}
        result = repo.process(sys.executable, "-P", "-m", "engram", *command, status=1, environment=release)
        assert "Upgrade Engram" in result.stdout + result.stderr
        assert "seven years" not in result.stdout
