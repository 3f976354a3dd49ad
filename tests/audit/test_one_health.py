"""`status`, `doctor`, `verify` and the MCP health check tell one story, and its remedy works."""

import re
import shlex
import shutil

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


def test_a_store_that_cannot_be_opened_gives_the_same_problems(project):
    shutil.rmtree(project.store / "traces" / "receipts")
    problems = project.json("verify", status=1)["problems"]
    assert problems and project.json("status", status=1)["problems"] == problems


def test_status_of_a_new_store_counts_nothing(project):
    status = project.api.status()
    assert status.store.endswith(".engram") and status.memories == {"rule": 0, "skill": 0, "knowledge": 0}
    assert (status.archived, status.withheld, status.waiting, status.conflicts) == (0, 0, 0, 0)
    assert (status.autosave, status.warnings) == (False, [])
    assert project.json("status")["ok"] and "Nothing needs you." in project.run("status").stdout


def todo(project):
    return {entry.kind: entry for entry in project.api.status().todo}


def follow(project, remedy):
    project.process(*shlex.split(re.search("`(.*?)`", remedy)[1]))


def test_status_says_what_does_not_fit_and_what_is_stale(project, remember):
    rules = [{"type": "rule", "text": f"Always water plant {n} with {'great ' * 60}care."} for n in range(30)]
    remember(*rules, {"id": "logs", "text": "Logs are kept for a month.", "review_after": "2020-01-01"})
    assert set(todo(project)) == {"stale", "crowded"} and project.api.status().ok


def test_status_says_how_to_bring_over_another_branchs_approvals(project, remember):
    project.git("switch", "-c", "spike")
    remember({"id": "ports", "text": "Ports start at 8100."})
    project.git("switch", "main")
    follow(project, todo(project)["elsewhere"].remedy)
    assert not todo(project) and project.api.verify() and project.found("ports") == ["ports"]


def test_status_says_what_to_commit_once_a_shared_candidate_is_rejected(project):
    shared = project.api.propose("logs", "Logs are kept for 30 days.", share=True, apply=True)
    project.commit()
    project.api.reject(shared.candidate_id, "Wrong")
    follow(project, todo(project)["uncommitted"].remedy)
    assert not todo(project) and project.git("status", "--porcelain") == ""
