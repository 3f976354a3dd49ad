"""Search through the API and the command line, on signed stores."""

import os
import sys
from dataclasses import astuple

import pytest
from support.corpus import ids, imported, tamper
from support.text_index import software_questions

from engram import Refused, limits

AWKWARD = {
    "can't": "You can't rebase a shared branch.",
    "pre-push": "The pre-push hook lints.",
    "src/app.py": "Routes live in src/app.py.",
    "c++": "The engine is C++.",
    "env:prod": "Label it env:prod.",
    '"open': "Leave the ticket open.",
    "缓存": "部署前必须清空缓存目录",
    "db": "Reset the db first.",
    "lodz cafe": "The Łódź café hosts the meetup.",
    "user id": "Call getUserById for accounts.",
    "maxRetries": "Set max_retries to five.",
    "how do we run the database migrations here?": "Migrations run with alembic.",
}


def test_queries_are_text_whatever_their_punctuation_or_script(project):
    api = imported(project, shout="Do NOT force anything.", **{f"m{n}": t for n, t in enumerate(AWKWARD.values())})
    assert {query: api.search(query).hits[0].text for query in AWKWARD} == AWKWARD
    assert "shout" in ids(api.search("NOT"))
    for query in ("???", "", " ", "*", "\0", "\udcff", "how do we do it here?", "(^:{})"):
        assert astuple(api.search(query)) == ([], 0, [])
    assert project.json("search", "")["hits"] == []
    assert "0 matches" in project.run("search", "???").stdout


def test_software_questions_get_their_answer_first(project):
    texts, questions = software_questions()
    api = imported(project, **{f"m{n}": text for n, text in enumerate(texts)})
    assert [question for question, answer in questions if ids(api.search(question, 1)) != [f"m{answer}"]] == []


def test_filters(project):
    def dated(day, **fields):
        return {"text": f"The cache was tuned on {day}.", "created": day, "updated": day, **fields}

    api = imported(
        project,
        a=dated("2024-01-10", type="rule", tags=["Übung", "db"]),
        b=dated("2024-06-10", type="skill", tags=["db"]),
        c=dated("2025-01-10", source="governance"),
    )

    def found(**filters):
        return sorted(ids(api.search("cache", **filters)))

    assert found() == ["a", "b", "c"]
    assert (found(type="skill"), found(source="governance")) == (["b"], ["c"])
    assert (found(tags=["DB"]), found(tags=["db", "übung"]), found(tags=["d"])) == (["a", "b"], ["a"], [])
    assert (found(since="2024-06-10"), found(until="10 June 2024")) == (["b", "c"], ["a", "b"])
    assert project.found("cache", "--tag", "db", "--since", "2024-02-01", "--type", "SKILL", "-n", "1") == ["b"]
    assert "no source `govern`" in api.search("cache", source="govern").warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"query": "x" * (limits.QUERY_CHARACTERS + 1)}, "longer than"),
        ({"query": "x", "limit": 0}, "1 or more"),
        ({"query": "x", "since": "soon"}, "not a date"),
    ],
)
def test_a_bad_request_is_refused(project, options, message):
    with pytest.raises(Refused, match=message):
        project.api.search(**options)


def test_a_hit_has_the_whole_text_and_a_snippet_around_the_match(project):
    text = "Plain words come first. " * 20 + "The zebra crossing is painted yearly. " + "More follow. " * 20
    [hit] = imported(project, long=text.strip()).search("painting zebras", limit=10**30).hits
    assert (hit.text, hit.retrieval_reason) == (text.strip(), "matches painting, zebras")
    assert "zebra crossing" in hit.snippet and hit.snippet[0] == hit.snippet[-1] == "…" and len(hit.snippet) <= 202
    assert os.path.samefile(hit.path, project.memory_file("long"))
    assert hit.snippet in project.run("search", "painting zebras").stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_shows_the_matches_highlighted(project):
    imported(project, zebra="The zebra crossing is painted yearly.")
    on_a_terminal = "import pty, sys; pty.spawn([sys.executable, '-m', 'engram', 'search', 'zebras'])"
    assert "The \x1b[33m\x1b[1mzebra\x1b[0m crossing" in project.process(sys.executable, "-c", on_a_terminal).stdout


def test_visibility_applies_before_the_limit_and_to_what_is_withheld(project):
    team = {f"team{n}": f"Rollouts rollouts {n}." for n in range(60)}
    public = {"text": "A long note that mentions rollouts once, among other things.", "source": "public-knowledge"}
    api = imported(project, public=public, own={"text": "Rollouts.", "source": "profile-memory"}, **team)
    tamper(project, "team1", "Rollouts", "Bad rollouts")
    found = api.search("rollouts", 100, actor="team_member")
    assert (len(found.hits), found.withheld, len(found.warnings)) == (60, 1, 1) and "own" not in ids(found)
    found = api.search("rollouts", 1, actor="public_reader")
    assert (ids(found), found.withheld, found.warnings) == (["public"], 0, [])
    assert sorted(ids(api.search("rollouts", actor="assistant"))) == ["own", "public"]
    found = api.search("rollouts", actor="stranger")
    assert (found.hits, found.withheld) == ([], 0) and "not an actor" in found.warnings[0]


def test_a_small_personal_store_competes_fairly_with_a_large_workspace(project):
    filler = {f"f{n}": f"Service number {n} listens on its own port." for n in range(60)}
    weak = {f"w{n}": f"The editor of newsletter {n} is away." for n in range(3)}
    api = imported(project, own={"text": "My editor theme is solarized.", "scope": "global"}, **filler, **weak)
    assert ids(api.search("editor theme", 1)) == ["own"]


def test_changed_files_are_withheld_and_the_limit_is_filled_from_the_rest(project):
    api = imported(project, **{f"m{n:02}": f"Queue {n} drains nightly." for n in range(40)})
    assert ids(api.search("queue", 3)) == ["m00", "m01", "m02"]
    for n in range(30):
        tamper(project, f"m{n:02}", "nightly", "never")
    found = api.search("queue", 3)
    assert (ids(found), found.withheld) == (["m30", "m31", "m32"], 30)
    assert api.search("unrelated").withheld == 0
    project.git("checkout", "--", ".")
    assert astuple(api.search("queue", 3))[1:] == (0, []) and ids(api.search("queue", 1)) == ["m00"]


def test_a_memory_that_was_rewritten_or_deleted_is_counted_by_its_name(project):
    api = imported(project, **{"use-pnpm": "Installs run with pnpm.", "pnpm-store": "The pnpm store is shared."})
    project.memory_file("pnpm-store").unlink()
    project.memory_file("use-pnpm").write_text("Nothing of the kind.")
    assert [astuple(api.search("pnpm"))[:2] for _ in range(2)] == [([], 2)] * 2


@pytest.mark.parametrize("pattern", ["traces/receipts/*/*", "traces/*/tr_*"])
def test_a_hit_needs_its_receipt_and_its_evidence_unaltered(project, pattern):
    before = set(project.store.glob(pattern))
    api = imported(project, queue="The queue drains nightly.")
    assert ids(api.search("queue")) == ["queue"]
    [path] = set(project.store.glob(pattern)) - before
    original = path.read_bytes()
    path.write_bytes(original.replace(b'"', b' "', 1))
    assert astuple(api.search("queue"))[:2] == ([], 1)
    path.write_bytes(original)
    assert ids(api.search("queue")) == ["queue"]


def test_one_bad_file_does_not_hide_the_rest(project):
    imported(project, a="Backups run nightly.", z="Backups are kept for a year.").search("backups")
    folder = project.memory_file("a").parent
    (folder / "m.md").write_text("---\nid: m\n\nBackups are off.\n")
    (folder / "n.md").write_bytes(b"\xff")
    result = project.run("search", "backups")
    assert "2 matches" in result.stdout and "are off" not in result.stdout
    assert "m.md is invalid" in result.stderr and "n.md is invalid" in result.stderr
    assert project.problems() == {"m.md": "invalid", "n.md": "invalid"}


def test_a_memory_moved_to_a_nested_folder_is_found_there(project):
    api = imported(project, queue="The queue drains nightly.")
    api.search("queue")
    path = project.memory_file("queue")
    (path.parent / "ops" / "jobs").mkdir(parents=True)
    path.rename(path.parent / "ops" / "jobs" / path.name)
    [hit] = project.json("search", "queue")["hits"]
    assert hit["path"].replace(os.sep, "/") == ".agents/.engram/memory/knowledge/ops/jobs/queue.md"


def test_only_memory_that_holds_today_is_served(project):
    api = imported(
        project,
        expired={"text": "The freeze began.", "valid_until": "2001-01-01"},
        future={"text": "The freeze is coming.", "valid_from": "2999-01-01"},
        retired="The freeze is long.",
        due={"text": "The freeze is short.", "review_after": "2001-01-01", "valid_until": "2999-01-01"},
    )
    api.archive("retired", force=True)
    found = api.search("freeze")
    assert (ids(found), found.withheld) == (["due"], 0)
    assert "Stale: its review was due on 2001-01-01" in project.run("search", "freeze").stdout
