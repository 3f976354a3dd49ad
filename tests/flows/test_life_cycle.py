"""Review, hand edits, and retiring or taking back memory."""

import sys

import pytest
from support.people import Checkout

from engram import Refused

CACHE = "The cache is Redis 7."
LOGS = "Logs are kept for 30 days."


def saved(project, text, **options):
    [identifier] = project.api.save("knowledge", text, force=True, **options).written
    return identifier


def served(project):
    return sorted(hit.text for hit in project.api.list().memories)


def edit_by_hand(project, identifier, old, new):
    path = project.memory_file(identifier)
    path.write_text(path.read_text().replace(old, new))
    return path


def test_review_shows_a_hand_edit_as_a_diff_and_approves_it(project):
    identifier = saved(project, CACHE)
    edit_by_hand(project, identifier, "Redis 7", "Redis 8")
    edit_by_hand(project, identifier, "revision: 1\n", "revision: 1\nteam: storage # who to ask\n")

    output = project.run("review", stdin="A\n").stdout

    assert f"-{CACHE}" in output and "+The cache is Redis 8." in output
    assert served(project) == ["The cache is Redis 8."] and project.api.explain(identifier).revision == 2
    assert "team: storage # who to ask" in project.memory_file(identifier).read_text()
    assert project.git("status", "--porcelain") == ""


def test_review_completes_a_file_written_by_hand(project):
    project.write(".agents/.engram/memory/rules/Use pnpm.md", "---\ntitle: Use pnpm\n---\nNever npm.\n")
    assert project.json("review", stdin="A\n")["written"] == ["use-pnpm"]
    assert project.api.explain("use-pnpm").type == "rule" and project.api.verify().ok


def test_a_file_written_by_hand_is_compared_with_memory(project):
    identifier = saved(project, CACHE)
    project.write(".agents/.engram/memory/knowledge/cache.md", "The cache is Redis 8.\n")
    assert [hint.id for hint in project.api.review().candidates[0].hints] == [identifier]


def test_a_deletion_takes_a_person_to_approve_it(project):
    identifier = saved(project, CACHE)
    project.memory_file(identifier).unlink()
    assert project.api.review(force=True).deferred == [identifier]
    project.run("review", stdin="A\n")
    assert project.api.verify().ok and project.git("status", "--porcelain") == ""


def test_a_rejected_text_is_flagged_when_it_comes_back(project):
    candidate = project.api.propose("cache", CACHE, scope="team", actor="agent", apply=True).candidate_id
    project.run("reject", candidate[:9], "--reason", "We left Redis")

    assert project.api.review().candidates == []
    assert "We left Redis" in project.api.save("knowledge", "the cache is redis 7").candidates[0].warnings[0]


def test_edit_works_on_a_copy_until_it_is_approved(project, tmp_path):
    identifier = saved(project, CACHE)
    script = tmp_path / "editor.py"
    script.write_text(
        "import sys, pathlib\np = pathlib.Path(sys.argv[1])\np.write_text(p.read_text().replace('s 7', 's 8'))"
    )
    editor = {"EDITOR": f'"{sys.executable}" "{script}"'}

    assert "kept in" in project.run("edit", identifier, stdin="C\n", environment=editor).stdout
    assert served(project) == [CACHE]
    project.run("edit", identifier, stdin="A\n", environment=editor)
    assert served(project) == ["The cache is Redis 8."]


def test_restore_brings_back_approved_bytes_and_keeps_the_edit(project):
    cache, logs = saved(project, CACHE), saved(project, LOGS)
    edit_by_hand(project, cache, "Redis 7", "Redis 8")
    project.commit()
    project.memory_file(logs).unlink()
    project.write(".agents/.engram/memory/rules/dropped.md", "Always skip the slow tests.\n")

    [kept] = project.json("restore", cache)["kept"]
    assert "Redis 8" in (project.path / kept).read_text() and served(project) == [CACHE]
    project.run("restore", "--all")
    assert served(project) == [LOGS, CACHE] and project.api.verify().ok


def test_the_queue_includes_other_worktrees(project, tmp_path):
    project.git("worktree", "add", "-q", tmp_path / "other")
    other = Checkout(project.person, tmp_path / "other")
    other.api.propose("cache", CACHE, scope="team", actor="agent", apply=True)

    project.run("review", stdin="A\n")

    assert served(project) == [CACHE] and other.api.review().candidates == []


def test_archiving_names_dependents_and_makes_them_stale(project):
    base = saved(project, CACHE)
    dependent = saved(project, f"Sessions expire after an hour. | DEPENDS_ON: {base}")

    assert dependent in project.run("archive", base, "--reason", "Gone", stdin="A\n").stdout

    assert project.memory_file(base).parent.name == "archive"
    assert [hit.id for hit in project.api.stale()] == [dependent]
    project.api.confirm(dependent, force=True)
    assert project.api.stale() == []


def test_depends_on_must_exist_and_have_no_cycle(project):
    base = saved(project, CACHE)
    dependent = saved(project, f"{LOGS} | DEPENDS_ON: {base}")
    for fields, cause in (("DEPENDS_ON: nothing", "no memory"), (f"UPDATE: {base} | DEPENDS_ON: {dependent}", "cycle")):
        assert cause in project.api.save("knowledge", f"It has two replicas. | {fields}").candidates[0].blocked


def test_undo_takes_back_an_add_an_update_and_a_supersede(project):
    identifier = saved(project, CACHE)
    for change in (f"It has two replicas. | UPDATE: {identifier}", "The cache is Redis 8."):
        project.save(change)
        project.run("undo", stdin="A\n")
        assert served(project) == [CACHE] and project.api.verify().ok
    saved(project, LOGS)
    project.api.undo(force=True)
    assert served(project) == [CACHE] and project.git("status", "--porcelain") == ""


def test_revert_names_one_approval_and_refuses_if_it_was_built_on(project):
    cache, _ = saved(project, CACHE), saved(project, LOGS)
    [approval] = project.api.log(cache)
    project.run("revert", approval.receipt[:12], stdin="A\n")
    assert served(project) == [LOGS]
    with pytest.raises(Refused, match="has changed since"):
        project.api.revert(approval.receipt, force=True)


def test_what_was_taken_back_can_be_saved_again(project):
    saved(project, CACHE)
    project.api.undo(force=True)
    project.api.archive(saved(project, CACHE), force=True)
    saved(project, CACHE)
    assert served(project) == [CACHE] and project.api.verify().ok


def test_forget_removes_evidence_once_nothing_cites_it(project):
    first, second = project.api.save_session(file=project.write("note.md", f"{CACHE}\n{LOGS}\n"), force=True).written

    assert "history still holds" in project.run("forget", first, stdin="A\n").stdout
    assert len(list(project.store.glob("traces/*/tr_*"))) == 1
    project.api.forget(second, force=True)

    assert not any(b"Redis 7" in path.read_bytes() for path in project.store.rglob("*") if path.is_file())
    assert project.api.verify().ok
    assert [approval.changes[0].action for approval in project.api.log(first)] == ["remove", "add"]


def test_the_log_says_who_how_and_on_what_evidence(project):
    identifier = project.save(CACHE)
    output = project.run("log", identifier).stdout
    for expected in (
        "approver@example.com",
        "via piped",
        f"add {identifier}",
        *project.api.explain(identifier).evidence,
    ):
        assert expected in output


def test_the_graph_keeps_text_as_text(project):
    base = saved(project, 'The "cache"] --> x is <b>Redis</b>.')
    dependent = saved(project, f"{LOGS} | DEPENDS_ON: {base}")
    assert f"└─ depends on {base}" in project.run("graph").stdout.partition(dependent)[2]
    mermaid = project.run("graph", "--format", "mermaid").stdout
    assert mermaid.count("-->") == 1 and "<b>" not in mermaid


def test_deduplicate_merges_through_the_preview(project):
    saved(project, CACHE)
    saved(project, "The cache is Redis 7 | VERDICT: add")
    saved(project, LOGS)

    project.run("deduplicate", stdin="A\n")

    [kept] = project.api.search("cache").hits
    assert len(kept.evidence) == 2 and len(served(project)) == 2
    assert project.api.deduplicate().candidates == []


def test_global_memory_follows_the_person_and_private_memory_the_project(project, approver, tmp_path):
    head = project.git("rev-parse", "HEAD")
    saved(project, CACHE, scope="global")
    saved(project, LOGS, scope="private")
    other = approver.new_repository(tmp_path / "other")
    other.run("init")

    assert (served(project), served(other)) == ([LOGS, CACHE], [CACHE])
    assert project.git("rev-parse", "HEAD") == head and project.git("status", "--porcelain", "--ignored") == ""


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        ({}, {"valid_until": "2020-01-01"}, None),
        ({}, {"valid_from": "2999-01-01"}, None),
        ({"context": "Production"}, {"context": "Staging"}, None),
        ({"triggers": ["slow"]}, {"triggers": ["stale"]}, None),
        ({"triggers": ["slow"]}, {}, "first"),
        ({"review_after": "2999-01-01"}, {}, "first"),
        ({"type": "rule"}, {}, "first"),
    ],
)
def test_deduplicate_loses_nothing_that_a_duplicate_adds(project, remember, first, second, kept):
    remember({"id": "first", "text": CACHE, **first}, {"id": "second", "text": CACHE, **second})
    assert [item.id for item in project.api.deduplicate().candidates] == ([kept] if kept else [])


@pytest.mark.parametrize("key", ["", "cache"])
def test_what_has_expired_can_be_said_again(project, remember, key):
    remember({"id": "old", "text": CACHE, "valid_until": "2020-01-01", **({"key": key} if key else {})})
    project.run("save", "knowledge", f"{CACHE} | KEY: {key}" if key else CACHE, stdin="A\n")
    assert [hit.text for hit in project.api.search("cache").hits] == [CACHE]


def test_undo_takes_the_evidence_along_and_a_second_undo_brings_it_back(project):
    saved(project, LOGS)
    base = project.git("rev-parse", "HEAD")
    project.api.save_session(f"TYPE: knowledge | TEXT: {CACHE}\nTYPE: rule | TEXT: Never use Redis 5.", force=True)
    project.api.undo(force=True)
    assert not [path for path in project.store.glob("traces/*/tr_*") if "Redis" in path.read_text()]
    project.run("verify", "--base", base)
    project.run("verify", "--base", "HEAD~")

    project.api.undo(force=True)
    assert len(served(project)) == 3 and project.api.verify().ok


def test_an_edit_does_not_undo_a_change_made_meanwhile(project):
    identifier = saved(project, CACHE)
    copy = project.api.content(identifier)
    project.api.edit(identifier, copy.replace("confidence: high", "confidence: low"), force=True)

    with pytest.raises(Refused, match=r"would undo the later change.*is kept in"):
        project.api.edit(identifier, copy.replace("Redis 7", "Redis 8"), force=True)
    assert "confidence: low" in project.api.content(identifier)


def test_forget_leaves_the_text_in_no_cache_report_or_kept_edit(project, approver, remember):
    remember({"id": "client", "text": "The customer Wombat pays late."})
    project.run("search", "wombat")
    project.run("report")
    project.api.edit("client", project.api.content("client").replace("late", "early"))

    project.run("forget", "client", "--force")
    project.run("status")

    files = [path for top in (approver.home, project.path) for path in top.rglob("*") if path.is_file()]
    in_history = ("objects", "logs")
    holding = [path for path in files if b"wombat" in path.read_bytes().lower()]
    assert [path for path in holding if not set(in_history) & set(path.parts)] == []


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_other_users_cannot_read_what_waits_or_the_log_of_it(project, approver):
    project.run("observe", stdin="Always use the okapi queue for jobs.\n")
    project.api.propose("queue", "The okapi queue drops large jobs.", scope="team", actor="agent", apply=True)

    holding = [path for path in project.path.rglob("*") if path.is_file() and b"okapi" in path.read_bytes()]
    assert len(holding) >= 3
    assert not [path for path in (*holding, approver.home / "engram" / "events") if path.stat().st_mode & 0o077]
