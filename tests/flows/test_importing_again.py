"""Memory that travels between two stores by export and import, more than once."""

import json

import pytest

from engram import Answer, Engram

SKEW = {"id": "skew-1", "type": "rule", "text": "Allow 60 seconds of clock skew.", "key": "skew"}
PORT = {"id": "port-1", "text": "The API listens on port 8100."}
FTP = {"id": "ftp-1", "text": "The site is deployed by FTP."}


def accept(*numbers):
    return lambda plan: Answer("accept", numbers)


def edit(checkout, identifier, old, new):
    path = checkout.memory_file(identifier)
    path.write_text(path.read_text().replace(old, new))
    assert checkout.api.review(ask=accept()).written == [identifier]


def texts(checkout):
    return sorted(hit.text for hit in checkout.api.list().memories)


@pytest.fixture
def other(approver, tmp_path):
    checkout = approver.new_repository(tmp_path / "other")
    Engram.init(checkout.path)
    return checkout


@pytest.fixture
def carry(project, other, tmp_path):
    def carry(**consent):
        project.api.export(output=tmp_path / "team.jsonl")
        return other.api.import_(tmp_path / "team.jsonl", **consent or {"force": True})

    return carry


def test_edits_archives_and_successors_at_the_origin_are_offered(project, other, remember, carry):
    remember(SKEW, PORT, FTP)
    carry()
    edit(project, "port-1", "8100", "8200")
    project.api.archive("ftp-1", "We use rsync.", force=True)
    project.api.save("rule", "Allow 30 seconds of clock skew. | KEY: skew", ask=accept())

    plan = carry(ask=accept())

    assert len(plan.written) == 4 and not [item.blocked for item in plan.candidates if item.blocked]
    assert texts(other) == texts(project) == ["Allow 30 seconds of clock skew.", "The API listens on port 8200."]
    assert other.api.verify().ok and not other.api.review(dry_run=True).candidates
    assert not carry().writes


def test_a_successor_and_what_it_replaces_go_together(project, remember, carry):
    remember(SKEW)
    carry()
    project.api.save("rule", "Allow 30 seconds of clock skew. | KEY: skew", ask=accept())
    assert [item.needs for item in carry(dry_run=True).candidates] == [{2}, {1}]


def test_a_change_made_here_is_not_undone(project, other, remember, carry):
    remember(PORT, FTP)
    carry()
    edit(other, "port-1", "8100", "9000")
    other.api.archive("ftp-1", force=True)
    assert not carry().writes

    edit(project, "port-1", "8100", "8200")
    plan = carry()
    assert plan.written == [] and "changed here too" in plan.candidates[1].warnings[0]
    assert carry(ask=accept()).written == ["port-1"] and texts(other) == ["The API listens on port 8200."]


def test_an_older_export_rolls_nothing_back(project, other, remember, carry, tmp_path):
    remember(PORT)
    project.api.export(output=tmp_path / "old.jsonl")
    edit(project, "port-1", "8100", "8200")
    carry()
    for checkout, reason in ((project, "changed here"), (other, "older")):
        plan = checkout.api.import_(tmp_path / "old.jsonl", force=True)
        assert plan.written == [] and reason in plan.candidates[0].reason


def test_another_corpus_with_the_same_id_is_blocked_and_not_called_done(project, remember):
    remember(PORT, FTP)
    lines = [{"id": "port-1", "text": "Lisbon has a port."}, FTP]
    path = project.write("cities.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    plan = project.api.import_(path, force=True)
    assert plan.outcome == "refused" and "blocked" in plan.message and PORT["text"] in texts(project)


def test_what_was_left_out_of_an_import_is_remembered(remember, carry):
    remember(FTP, PORT)
    carry(ask=accept(1))
    again = carry()
    assert again.written == [] and "declined" in again.candidates[1].reason


def test_guards_and_anchors_travel_and_show_in_the_preview(project, other, remember, carry):
    keys = {"guard_commands": ["npm install"], "guard_action": "block", "load": "always", "anchors": ["README.md"]}
    remember({"id": "pnpm-1", "type": "rule", "text": "Use pnpm.", **keys})
    assert "npm install" in " ".join(carry(dry_run=True).candidates[0].guard)
    carry()
    assert keys.items() <= other.api.show("pnpm-1").fields.items()

    edit(project, "pnpm-1", "guard_action: block\n", "")
    [item] = carry().candidates
    assert "-guard_action: block" in item.diff and "guard_action" not in other.api.show("pnpm-1").fields


def test_follows_travels_only_to_a_project_that_has_the_passage(project, other, carry):
    project.write("AGENTS.md", "- Never push to the main branch.\n- Always sign your commits with a key.\n")
    other.write("AGENTS.md", "- Never push to the main branch.\n")
    project.api.take_control(force=True)
    signing, pushing = carry().candidates
    assert "follows" in pushing.details and "follows" not in signing.details and "lacks" in signing.warnings[0]
    assert "sign your commits" in other.api.load().text and not carry().writes
