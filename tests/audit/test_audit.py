import json
from datetime import UTC, datetime

import pytest

from engram import Refused


@pytest.fixture
def busy(project, promote):
    promote("day", "Deploy on Tuesdays only.", source="governance", actor="dispatcher")
    promote("day", "Deploy on Wednesdays only.", source="governance", actor="dispatcher")
    promote("day", "Deploy on any weekday.", scope="public", actor="researcher")
    candidate = project.api.propose("tea", "Prefers green tea.", apply=True)["candidate_id"]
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
    assert team.counts["conflict"] == 1 and "oolong" not in json.dumps(team)
    assert busy.api.audit(actor="nobody").total == 0


def test_approvals_come_from_receipts_alone(project, promote, approver):
    promote("day", "Deploy on Tuesdays only.", source="governance", actor="dispatcher")
    [log] = (approver.home / "engram" / "events").iterdir()
    forged = {"event": "promoted", "time": "2031-01-01", "id": "forged", "source": "governance"}
    log.write_text(f'{json.dumps(forged)}\n[1]\n{{"event": 3}}\n{{"event": "propo')
    [event] = project.api.audit(events=["promoted", "proposed"]).events
    assert event.id.startswith("deploy-on-tuesdays") and event.approver == approver.email
    assert list(project.store.glob(f"traces/receipts/*/{event.receipt}"))
