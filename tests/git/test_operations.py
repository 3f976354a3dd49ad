"""Memory still verifies, and is served, after what teams do with git."""

import json
import shutil

import pytest
from support.people import Checkout
from support.teams import (
    ALEMBIC,
    PNPM,
    PORT,
    admit,
    approve,
    branch,
    call,
    found,
    problems,
    reword,
    save,
    switch,
    tamper,
)

from engram import EngramError, Refused


@pytest.fixture
def diverged(project, colleague, tmp_path):
    """The approver's clone, with a colleague's two approvals on `feature` and another of its own on main."""
    admit(project, colleague)
    theirs = colleague.clone(project, tmp_path / "theirs")
    branch(theirs, "feature")
    port = save(theirs, PORT)
    reword(theirs, port, "8100", "8200")
    project.git("fetch", "-q", theirs.path, "feature:feature")
    return project, port, save(project, PNPM, "rule")


@pytest.mark.parametrize(
    "commands",
    [
        ["merge --no-edit feature"],
        ["merge --squash feature", "commit -m Squashed"],
        ["rebase main feature"],
        ["cherry-pick main..feature"],
    ],
    ids=["merge", "squash", "rebase", "cherry-pick"],
)
def test_both_sides_verify_however_they_are_joined(diverged, colleague, tmp_path, commands):
    project, port, pnpm = diverged
    for command in commands:
        project.git(*command.split())
    # A shallow clone has none of the signed commits.
    for checkout in (project, colleague.clone(project, tmp_path / "shallow", "--depth=1")):
        assert problems(checkout) == {}
        [hit] = call(checkout, "search", "staging port").hits
        assert (hit.id, "8200" in hit.text) == (port, True)
        assert found(checkout, "pnpm") == [pnpm]


def test_picking_an_update_without_what_it_follows_is_withheld(diverged):
    project, port, _ = diverged
    project.git("cherry-pick", "feature", status=1)
    project.commit()
    assert problems(project)[f"{port}.md"] == "missing"
    assert found(project, "staging port") == []


def test_a_shallow_clone_can_approve(project, approver, tmp_path):
    port = save(project, PORT)
    shallow = approver.clone(project, tmp_path / "shallow", "--depth=1")
    reword(shallow, port, "8100", "8200")
    project.git("pull", "-q", shallow.path)
    assert problems(project) == {}
    assert "8200" in call(project, "content", port)


def test_an_archive_can_be_read_but_not_approved_in(project, colleague, tmp_path):
    port = save(project, PORT)
    project.git("archive", "-o", tmp_path / "copy.tar", "HEAD")
    shutil.unpack_archive(tmp_path / "copy.tar", tmp_path / "copy")
    copy = Checkout(colleague, tmp_path / "copy")
    assert (problems(copy), found(copy, "staging")) == ({}, [port])
    with pytest.raises(Refused, match="not in a git repository"):
        save(copy, ALEMBIC)
    tamper(copy, port, "8100", "1")
    assert (problems(copy), found(copy, "staging")) == ({f"{port}.md": "modified"}, [])


def test_a_memory_moves_freely_between_subfolders_of_its_folder(project):
    port = save(project, PORT)
    assert found(project, "staging") == [port]
    for folder in ("knowledge/servers", "knowledge/ports/größe"):
        (project.store / "memory" / folder).mkdir(parents=True)
        project.git("mv", project.memory_file(port), project.store / "memory" / folder)
        project.commit()
        assert (problems(project), found(project, "staging")) == ({}, [port])
    reword(project, port, "8100", "8200")
    assert project.memory_file(port).parent.name == "größe"
    approve(project, "undo")
    assert "8100" in project.memory_file(port).read_text()


@pytest.mark.parametrize("keep_attributes", [True, False])
def test_a_clone_with_autocrlf(project, approver, tmp_path, keep_attributes):
    port = save(project, PORT)
    if not keep_attributes:
        project.git("rm", "-q", project.store / ".gitattributes")
        project.commit()
    windows = approver.clone(project, tmp_path / "windows", "--config=core.autocrlf=true")
    assert b"\r\n" in (windows.path / "README.md").read_bytes()
    assert (b"\r\n" in windows.memory_file(port).read_bytes()) != keep_attributes
    assert problems(windows) == {}
    assert [hit.text for hit in call(windows, "search", "staging").hits] == [PORT]
    reword(windows, port, "8100", "8200")
    assert windows.git("status", "--porcelain") == ""
    assert problems(windows, "origin/main") == {}
    project.git("pull", "-q", windows.path)
    assert problems(project) == {}


def test_linked_worktrees_have_their_own_branch_and_share_the_pin(project, approver, tmp_path):
    pnpm = save(project, PNPM, "rule")
    project.git("worktree", "add", "-q", "-b", "side", tmp_path / "side")
    side = Checkout(approver, tmp_path / "side")
    port = save(side, PORT)
    assert (found(side, "pnpm"), found(side, "staging"), found(project, "staging")) == ([pnpm], [port], [])
    assert side.git("status", "--porcelain") == project.git("status", "--porcelain") == ""
    assert problems(side) == problems(side, "main") == {}
    assert len(list((approver.home / "engram" / "pins").iterdir())) == 1
    project.git("merge", "-q", "side")
    assert found(project, "staging") == [port]


def test_a_submodule_has_its_own_store(project, approver, tmp_path):
    port = save(project, PORT)
    outer = approver.new_repository(tmp_path / "outer")
    call(outer, "init", outer.path)
    pnpm = save(outer, PNPM, "rule")
    outer.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", project.path, "library")
    outer.commit()
    inner = Checkout(approver, outer.path / "library")
    alembic = save(inner, ALEMBIC)
    assert (found(inner, "staging"), found(inner, "alembic"), found(inner, "pnpm")) == ([port], [alembic], [])
    assert (found(outer, "pnpm"), found(outer, "staging")) == ([pnpm], [])
    assert problems(inner) == problems(inner, "origin/main") == problems(outer) == problems(outer, "HEAD~") == {}
    assert inner.git("status", "--porcelain") == ""


def test_the_store_itself_can_be_a_submodule(repo, approver, tmp_path):
    memory = approver.new_repository(tmp_path / "memory")
    call(memory, "init", memory.path, here=True)
    port = save(memory, PORT)
    repo.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", memory.path, ".agents/.engram")
    repo.commit()
    alembic = save(repo, ALEMBIC)
    assert (problems(repo), found(repo, "staging"), found(repo, "alembic")) == ({}, [port], [alembic])
    assert "alembic" in Checkout(approver, repo.store).git("log", "-1", "--format=%s")


def test_twenty_branches_merge_with_no_conflict_and_no_driver(project):
    words = "ant bee cod doe eel fox gnu hen ibis jay koi lynx mole newt owl pug quail ram seal toad"
    saved = []
    for word in words.split():
        branch(project, word)
        saved.append(save(project, f"The {word} service is owned by the {word} team."))
    switch(project)
    for word in words.split():
        project.git("merge", "-q", "--no-edit", word)
    assert "merge" not in (project.store / ".gitattributes").read_text()
    assert project.git("status", "--porcelain") == ""
    assert problems(project) == {}
    assert sorted(found(project, "service team", limit=50)) == sorted(saved)
    assert len(saved) == 20


def test_archiving_a_folders_last_memory_does_not_look_like_renaming_the_folder(project):
    pnpm = save(project, PNPM, "rule")
    branch(project, "feature")
    tests = save(project, "Run the tests before every push.", "rule")
    switch(project)
    approve(project, "archive", pnpm)
    project.git("merge", "-q", "--no-edit", "feature")
    assert (problems(project), found(project, "tests push")) == ({}, [tests])


@pytest.fixture
def forked(project):
    """Mid-merge, after two branches changed one memory."""
    port = save(project, PORT)
    branch(project, "feature")
    reword(project, port, "8100", "8200")
    switch(project)
    reword(project, port, "8100", "8300")
    return project, port


@pytest.mark.parametrize("side", ["--ours", "--theirs", "by hand"])
def test_two_changes_to_one_memory_are_forked_until_reviewed(forked, side):
    project, port = forked
    project.git("merge", "feature", status=1)
    assert problems(project) == {f"{port}.md": "forked"}
    project.git("checkout", side.replace("by hand", "--ours"), "--", project.memory_file(port))
    if side == "by hand":
        tamper(project, port, "8300", "8400")
    project.commit()
    assert (problems(project), found(project, "staging")) == ({f"{port}.md": "forked"}, [])
    assert approve(project, "review").written == [port]
    assert problems(project) == problems(project, "feature") == {}
    [hit] = call(project, "search", "staging").hits
    assert {"--ours": "8300", "--theirs": "8200", "by hand": "8400"}[side] in hit.text


def test_a_fork_that_git_merges_cleanly_is_still_forked(project):
    steps = save(project, "To release:\n" + "\n".join(f"{n}. Run step-{n}." for n in range(1, 10)), "skill")
    branch(project, "feature")
    reword(project, steps, "step-1", "lint")
    switch(project)
    reword(project, steps, "step-9", "publish")
    project.git("merge", "-q", "--no-edit", "feature")
    assert problems(project) == {f"{steps}.md": "forked"}
    approve(project, "review")
    assert all(word in call(project, "content", steps) for word in ("lint", "publish"))


def test_markers_in_the_frontmatter_are_a_fork_too(project):
    port = save(project, PORT)
    branch(project, "feature")
    reword(project, port, "confidence: high", "confidence: low")
    switch(project)
    reword(project, port, "confidence: high", "confidence: medium")
    assert problems(project, "feature") == {f"{port}.md": "forked"}
    project.git("merge", "feature", status=1)
    project.commit()
    assert problems(project) == {f"{port}.md": "forked"}
    assert "merge markers" in call(project, "review", dry_run=True).candidates[0].blocked


def test_an_update_against_an_archive_is_forked_until_reviewed(project):
    port = save(project, PORT)
    branch(project, "feature")
    approve(project, "archive", port)
    switch(project)
    reword(project, port, "8100", "8300")
    project.git("merge", "--no-edit", "feature", status=None)
    project.git("restore", "--source=feature", "--staged", "--worktree", project.store / "memory")
    project.commit()
    assert set(problems(project).values()) == {"forked"}
    approve(project, "review")
    assert (problems(project), found(project, "staging")) == ({}, [])


def test_two_claims_to_one_key_are_a_conflict(project):
    branch(project, "feature")
    yarn = save(project, "Install with yarn. | KEY: package-manager", "rule")
    switch(project)
    pnpm = save(project, f"{PNPM} | KEY: package-manager", "rule")
    assert [warning.status for warning in call(project, "verify", "feature").warnings] == ["conflict"]
    project.git("merge", "-q", "--no-edit", "feature")
    [conflict] = call(project, "conflicts")
    assert {conflict.existing.id, conflict.challenger.id} == {yarn, pnpm}
    assert all(hit.conflict_signal for hit in call(project, "search", "install").hits)
    approve(project, "resolve", conflict.id, "We moved to pnpm", keep=pnpm)
    assert (call(project, "conflicts"), found(project, "install"), problems(project)) == ([], [pnpm], {})


def test_search_follows_a_checkout_at_once(project, approver):
    port = save(project, PORT)
    branch(project, "a")
    alembic = save(project, ALEMBIC)
    reword(project, port, "8100", "8200")
    for name in ("main", "a", "main", "a"):
        switch(project, name)
        assert found(project, "alembic") == [alembic] * (name == "a")
        assert found(project, "8200") == [port] * (name == "a")
        assert call(project, "search", "staging").withheld == 0
    shutil.rmtree(approver.home / "engram" / "cache")
    head = project.git("rev-parse", "HEAD")
    assert not call(project, "init", project.path).created
    assert (found(project, "alembic"), project.git("rev-parse", "HEAD")) == ([alembic], head)


@pytest.mark.parametrize("operation", ["merge", "rebase", "cherry-pick"])
def test_approval_waits_for_an_unfinished_operation(forked, operation):
    project, _ = forked
    project.git(operation, "feature", status=1)
    head, status = project.git("rev-parse", "HEAD"), project.git("status", "--porcelain")
    result = project.run("save", "knowledge", ALEMBIC, "--force", status=2)
    assert f"{operation} is unfinished" in result.stderr
    assert (project.git("rev-parse", "HEAD"), project.git("status", "--porcelain")) == (head, status)
    project.git(operation, "--abort")
    assert save(project, ALEMBIC)


def test_search_and_load_answer_as_of_a_past_commit(project):
    pnpm = save(project, PNPM, "rule")
    project.git("tag", "-a", "-m", "First", "v1")
    reword(project, pnpm, "pnpm to install", "bun to install")
    alembic = save(project, ALEMBIC)
    assert [hit["text"] for hit in project.json("search", "install packages", "--at", "v1")["hits"]] == [PNPM]
    assert PNPM in project.run("load", "--at", "v1").stdout
    assert (found(project, "alembic", at="v1"), found(project, "alembic", at="HEAD")) == ([], [alembic])
    assert "bun to install" in call(project, "load").text
    assert project.git("status", "--porcelain") == ""


def test_the_past_is_verified_as_it_stood(project, colleague, tmp_path):
    admit(project, colleague)
    theirs = colleague.clone(project, tmp_path / "theirs")
    port = save(theirs, PORT)
    project.git("pull", "-q", theirs.path)
    project.git("tag", "trusted")
    tamper(project, port, "8100", "1")
    project.commit()
    approve(project, "keys_remove", colleague.email, revoke=True)
    assert (found(project, "staging"), found(project, "staging", at="trusted")) == ([], [port])
    past = call(project, "search", "staging", at="HEAD~")
    assert (past.hits, past.withheld) == ([], 1)


def test_the_past_before_a_new_root_and_in_a_partial_clone(project, approver, tmp_path):
    port = save(project, PORT)
    reword(project, port, "8100", "8200")
    approve(project, "trust_reset")
    project.git("config", "uploadpack.allowFilter", "true")
    for checkout in (project, approver.clone(project, tmp_path / "partial", "--filter=blob:none")):
        assert [hit.text for hit in call(checkout, "search", "staging", at="HEAD~2").hits] == [PORT]


@pytest.mark.parametrize(
    ("revision", "cause"), [("nowhere", "not a commit"), ("--all", "not a commit"), ("HEAD~", "no store")]
)
def test_a_revision_with_nothing_to_answer_from(project, revision, cause):
    with pytest.raises(EngramError, match=cause):
        found(project, "anything", at=revision)


@pytest.mark.parametrize("when", ["before the merge", "after the merge"])
def test_an_agent_with_no_key_shares_a_candidate(project, colleague, tmp_path, when):
    cloud = colleague.clone(project, tmp_path / "cloud")
    (colleague.home / "key").unlink()
    branch(cloud, "agent")
    note = cloud.person.home / "session.md"
    note.write_text("Lunch was at the zanzibar place.\n\nAlways run migrations with alembic.\n")
    cloud.run("save-session", "--file", note, "--share")
    cloud.commit()
    [shared] = cloud.git("diff", "--name-only", "main").split()
    assert "/inbox/shared/" in shared
    assert json.loads((cloud.path / shared).read_text())["candidate"]["support"]
    assert "zanzibar" not in cloud.git("show")
    assert (found(cloud, "alembic"), problems(cloud, "main")) == ([], {})
    summary = cloud.run("verify", "--base", "main", "--format", "markdown").stdout
    assert "Shared candidates" in summary and "Always run migrations with alembic." in summary

    project.git("fetch", "-q", cloud.path, "agent:agent")
    project.git(*(["switch", "agent"] if when == "before the merge" else ["merge", "--no-ff", "--no-edit", "agent"]))
    assert found(project, "alembic") == []
    [alembic] = approve(project, "review").written
    assert problems(project, "main") == {}
    switch(project)
    project.git("merge", "-q", "agent")
    assert (found(project, "alembic"), problems(project)) == ([alembic], {})
    assert project.git("ls-files", shared) == project.git("status", "--porcelain") == ""


def test_a_date_means_what_the_branch_held_at_the_end_of_that_day(project):
    def commit_on(day, *arguments):
        project.git(*arguments, environment={"GIT_COMMITTER_DATE": f"{day}T12:00:00"})

    port = save(project, PORT)
    commit_on("2026-03-01", "commit", "-q", "--amend", "--no-edit")
    branch(project, "side")
    alembic = save(project, ALEMBIC)
    commit_on("2026-03-01", "commit", "-q", "--amend", "--no-edit")
    switch(project)
    commit_on("2026-03-05", "merge", "-q", "--no-ff", "--no-edit", "side")
    for day in ("2026-03-01", "1 March 2026", "2026-03-05T11:00"):
        assert [memory["id"] for memory in project.json("list", "--at", day)["memories"]] == [port]
    assert found(project, "alembic", at="2026-03-05") == [alembic]
    for day, cause in (("2026-02-28", "no commit as old"), ("3/1/2026", "YYYY-MM-DD"), ("2026-03-01T99:00", "YYYY")):
        assert cause in project.run("list", "--at", day, status=None).stderr


def test_a_shared_candidate_names_the_person_who_saved_it(project, colleague, tmp_path):
    clone = colleague.clone(project, tmp_path / "clone")
    clone.run("save", "rule", PNPM, "--share")
    clone.commit()
    assert [shared.proposer for shared in call(clone, "verify", "origin/main").candidates] == [colleague.email]
    project.git("pull", "-q", clone.path)
    assert f"proposed by {colleague.email}" in project.run("review", "--dry-run").stdout
    approve(project, "review")
    assert colleague.email in [approval.proposer for approval in call(project, "log")]
