"""Real notes and chats, through the rules and through a large model's recorded answers."""

import shlex

import pytest
from support.shared import shared_data

import engram

NOTES = shared_data("real-notes")
REPLIES = sorted((NOTES / "replies").glob("*.jsonl"))


@pytest.mark.parametrize("replays", [False, True], ids=["rules", "replies"])
def test_every_note_is_observed_saved_and_found(project, replays):
    api, given, kept = project.api, 0, 0
    for reply in REPLIES:
        proposer = shlex.join(["cat", str(reply)]) if replays else None
        seen = api.observe(NOTES / reply.stem, proposer=proposer)
        plan = api.save_session(file=seen.wrapper_path, ask=lambda _: engram.Answer("accept"))
        assert len(plan.candidates) == seen.candidates
        for item in plan.candidates:
            assert item.blocked or item.proof != "own_word", (reply.stem, item.text)
        for item in [item for item in plan.candidates if item.id in plan.written][-1:]:
            assert item.id in [hit.id for hit in api.search(item.text).hits]
        given += seen.candidates + seen.dropped
        kept += len(plan.written)
    assert kept > 0.9 * given
    assert api.verify().ok
