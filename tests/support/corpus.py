"""Many memories in one approval, with ids that a test chooses."""

import json


def imported(project, **memories):
    """Each value is a text, or the fields of an import line. The type is knowledge unless one is given."""
    lines = (
        json.dumps({"id": name, "type": "knowledge", **({"text": value} if isinstance(value, str) else value)})
        for name, value in memories.items()
    )
    path = project.person.home / "corpus.jsonl"
    path.write_text("\n".join(lines), encoding="utf-8")
    plan = project.api.import_(path, force=True)
    assert sorted(plan.written) == sorted(memories), [item.blocked for item in plan.candidates if item.blocked]
    return project.api


def ids(result):
    return [hit.id for hit in result.hits]


def tamper(project, identifier, old, new):
    """In place, so that the folder's time says nothing."""
    path = project.memory_file(identifier)
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")
