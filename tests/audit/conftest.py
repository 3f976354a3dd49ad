import json

import pytest


@pytest.fixture
def remember(project, tmp_path):
    """Approves memories given as the lines of an import, with the ids that the test chose."""

    def remember(*memories):
        path = tmp_path / "memories.jsonl"
        path.write_text("".join(json.dumps({"type": "knowledge", **memory}) + "\n" for memory in memories))
        plan = project.api.import_(path, force=True)
        assert len(plan.written) == len(memories), [item.blocked for item in plan.candidates]

    return remember


@pytest.fixture
def promote(project):
    def promote(key, text, **options):
        return project.api.promote(project.api.propose(key, text, apply=True, **options)["candidate_id"], apply=True)

    return promote
