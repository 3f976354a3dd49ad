import pytest

from engram.language.classify import classify

CASES = {
    "forbidden": ["password=" + "tulip42", "User: hi\nAssistant: hello"],
    "non_memory": [
        "TODO: call back",
        "Still waiting for review",
        "Task 12 is done",
        "Build #4 failed at 10:32",
    ],
    "procedure": ["To release, tag the commit", "1. Build\n2. Push"],
    "team_policy": [
        "Never merge a TODO",
        "Delete temporary files",
        "If the build failed, you must rerun it today",
    ],
    "stable_fact": [
        "Public onboarding guide",
        "Der Dienst läuft auf Port 80",
        "Failed jobs are retried",
        "Log files are rotated",
    ],
}


@pytest.mark.parametrize(("name", "text"), [(name, text) for name, texts in CASES.items() for text in texts])
def test_classes(name, text):
    found = classify(text)
    assert found.name == name
    assert found.memory_type == {"procedure": "skill", "team_policy": "rule", "stable_fact": "knowledge"}.get(name, "")
    assert found.is_memory == bool(found.memory_type)
