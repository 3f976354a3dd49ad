"""`status`, `doctor`, `verify` and the MCP health check tell one story, and its remedy works."""

import re
import shlex

import pytest


def receipt_of_the_memory(project):
    return next(path for path in project.store.glob("traces/receipts/*/*") if '"kind":"memory"' in path.read_text())


def append(path, text):
    path.write_text(path.read_text() + text)


DAMAGE = {
    "an edited memory": lambda project: append(project.memory_file("ports"), "Or at 9000.\n"),
    "a deleted memory": lambda project: project.memory_file("ports").unlink(),
    "a blank line in a receipt": lambda project: append(receipt_of_the_memory(project), "\n"),
    "an edited policy": lambda project: append(project.store / "policies" / "policy.yaml", "# Unsigned.\n"),
    "edited evidence": lambda project: append(next(project.store.glob("traces/??/tr_*")), " "),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_all_agree_and_the_remedy_mends_it(project, remember, damage):
    remember({"id": "ports", "text": "Ports start at 8100."})
    assert project.api.status().ok and project.api.health() and project.api.doctor()
    DAMAGE[damage](project)

    status, verification, diagnosis = project.api.status(), project.api.verify(), project.api.doctor()

    assert not any((status.ok, verification, diagnosis, project.api.health(actor="agent")))
    assert status.problems == verification.problems
    remedies = [problem.remedy for problem in verification.problems]
    assert [problem.remedy for problem in status.problems] == remedies
    assert sorted(check.remedy for check in diagnosis.problems) == sorted(remedies)
    printed = project.run("status").stdout
    assert remedies[0] in printed and "Nothing needs you" not in printed
    for remedy in set(remedies):
        project.run(*shlex.split(re.search("`engram (.*?)`", remedy)[1]), stdin="A\n")
    assert project.api.verify() and project.api.status().ok


def test_status_is_still_the_released_tuple(project):
    store, _, _, memories, archived, withheld, waiting, conflicts, autosave, warnings = project.api.status()
    assert store.endswith(".engram") and memories == {"rule": 0, "skill": 0, "knowledge": 0}
    assert (archived, withheld, waiting, conflicts, autosave, warnings) == (0, 0, 0, 0, False, [])
    assert project.json("status")["ok"] and "Nothing needs you." in project.run("status").stdout
