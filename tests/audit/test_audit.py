import hashlib
import json
from dataclasses import asdict
from datetime import UTC, datetime

import pytest

from engram import Refused


@pytest.fixture
def busy(project, promote):
    promote("day", "Deploy on Tuesdays only.", source="governance", actor="dispatcher")
    promote("day", "Deploy on Wednesdays only.", source="governance", actor="dispatcher")
    promote("day", "Deploy on any weekday.", scope="public", actor="researcher")
    candidate = project.api.propose("tea", "Prefers green tea.", apply=True).candidate_id
    project.api.reject(candidate, reason="It was oolong")
    return project


def test_counts_and_events(busy):
    trail = busy.json("audit")
    assert trail["counts"] == {"proposed": 4, "promoted": 2, "rejected": 1, "conflict": 1, "superseded": 1, "policy": 1}
    assert len(trail["events"]) == trail["total"] == 10
    times = [event["time"] for event in trail["events"]]
    assert times == sorted(times, reverse=True)
    assert (trail["events"][0]["event"], trail["events"][0]["reason"]) == ("rejected", "It was oolong")
    assert "The newest 2 of 10 events" in busy.run("audit", "-n", "2").stdout


def test_filters(busy, approver):
    def kinds(**filters):
        return sorted(event.event for event in busy.api.audit(**filters).events)

    today = datetime.now(UTC).date().isoformat()
    assert kinds(events=["conflict", "superseded"]) == ["conflict", "superseded"]
    assert kinds(source="profile-memory") == ["proposed", "rejected"]
    assert kinds(by="researcher") == ["conflict", "proposed"]
    assert kinds(by=approver.email) == ["policy", "promoted", "promoted", "superseded"]
    assert kinds(id="Deploy-on-tuesdays") == ["promoted", "superseded"]
    assert kinds(id=busy.api.audit(events=["proposed"]).events[-1].id) == ["promoted", "proposed"]
    assert kinds(until="1 March 2020") == kinds(since="2999-01-01") == []
    assert kinds(until=today) == kinds(since="2020-03-01") == kinds()
    limited = busy.api.audit(limit=1)
    assert len(limited.events) == 1 and limited.counts["proposed"] == 4
    for wrong in ({"since": "03/04/2031"}, {"events": ["approved"]}):
        with pytest.raises(Refused):
            busy.api.audit(**wrong)


def test_an_actor_sees_only_its_own_part(busy):
    public = busy.api.audit(actor="public_reader")
    # The conflict would tell of the team's memory.
    assert [(event.event, event.source) for event in public.events] == [("proposed", "public-knowledge")]
    assert sum(public.counts.values()) == 1
    team = busy.api.audit(actor="team_member")
    assert team.counts["conflict"] == 1 and "oolong" not in json.dumps(asdict(team))
    assert busy.api.audit(actor="nobody").total == 0


def test_approvals_come_from_receipts_alone(project, promote, approver):
    promote("day", "Deploy on Tuesdays only.", source="governance", actor="dispatcher")
    [log] = (approver.home / "engram" / "events").iterdir()
    forged = {"event": "promoted", "time": "2031-01-01", "id": "forged", "source": "governance"}
    log.write_text(f'{json.dumps(forged)}\n[1]\n{{"event": 3}}\n{{"event": "propo')
    [event] = project.api.audit(events=["promoted", "proposed"]).events
    assert event.id.startswith("deploy-on-tuesdays") and event.approver == approver.email
    assert list(project.store.glob(f"traces/receipts/*/{event.receipt}"))


def test_who_could_approve_what_and_by_whose_key(project, colleague):
    project.api.keys_add(colleague.email, colleague.public_key, sources=["governance"], force=True)
    project.api.keys_remove(colleague.email, force=True)
    own, theirs = project.api.keys_list().keys[0], project.api.keys_list().removed[0]

    events = project.json("audit", "--event", "policy")["events"]

    assert {event["fingerprint"] for event in events} == {own.fingerprint} and len(events) == 3
    [added] = [event for event in events if len(event["approvers"]) == 2]
    [gain] = added["changes"]
    assert (gain["name"], gain["fingerprint"]) == (colleague.email, theirs.fingerprint)
    assert not gain["before"] and "governance" in str(gain["after"])
    assert any(change["before"] == gain["after"] and not change["after"] for e in events for change in e["changes"])


def test_who_approved_these_exact_bytes(project, remember):
    remember({"id": "ports", "text": "Ports start at 8100."}, {"id": "tea", "text": "The tea is green."})
    approved = project.memory_file("ports").read_bytes()
    project.write("copy.md", approved.replace(b"\n", b"\r\n"))
    project.write("ports.md", approved + b"Or at 9000.\n")

    [event] = project.api.audit(id="copy.md").events

    assert (event.id, event.approver) == ("ports", project.person.email)
    assert event.sha256 == hashlib.sha256(approved).hexdigest()
    assert project.api.audit(id=event.sha256[:12]).events == [event]
    assert project.api.audit(id="ports.md").events == []


def test_why_a_memory_was_retired_is_seen_from_another_clone(project, remember, colleague, tmp_path):
    remember({"id": "fax", "text": "Orders come by fax."})
    project.api.archive("fax", "The fax is gone.", force=True)
    [event] = colleague.clone(project, tmp_path / "clone").json("audit", "--event", "archived")["events"]
    assert event["reason"] == "The fax is gone."
