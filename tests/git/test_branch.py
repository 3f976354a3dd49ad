"""A store on its own branch: making it, finding it, sharing it and checking it."""

import json
import os
import shutil
from dataclasses import astuple

import pytest
from support import interruptions as stop
from support.agents import hook, refusal_of, settle, tool_hook
from support.people import Checkout
from support.teams import (
    ALEMBIC,
    PNPM,
    PORT,
    acting,
    admit,
    approve,
    ask_for_two_people,
    bare_repository,
    branch,
    call,
    commands_in,
    follow,
    found,
    problems,
    reword,
    save,
    self_signed_store,
    tamper,
)

import engram
from engram import Refused
from engram.git.branch import root_in
from engram.git.lock import writer_lock
from engram.git.repository import Git

BRANCH = "engram-memory"
PROTECTED = '#!/bin/sh\n[ "$1" != refs/heads/engram-memory ] || { echo Protected branch; exit 1; }\n'


def on_branch(checkout):
    checkout.store = checkout.path / ".git" / "engram" / BRANCH
    return checkout


def sync(checkout, *arguments, **options):
    [result] = call(checkout, "sync", *arguments, **options)
    return result


def root_of(checkout):
    return call(checkout, "keys_list").store_id


@pytest.fixture
def remote(repo, approver, tmp_path):
    bare = bare_repository(approver, tmp_path / "remote.git")
    repo.git("remote", "add", "origin", "../remote.git")
    repo.git("push", "-q", "-u", "origin", "main")
    return bare


@pytest.fixture
def alone(repo):
    call(repo, "init", repo.path, branch=True)
    return on_branch(repo)


@pytest.fixture
def shared(alone, remote, colleague):
    """The branch is pushed, with a memory and the colleague's key, and the pointer is on main."""
    admit(alone, colleague)
    alone.port = save(alone, PORT)
    follow(alone, sync(alone, publish=True).advice.partition("and get it merged")[0])
    alone.git("commit", "-q", "-m", "Point to the memory")
    alone.git("push", "-q")
    return alone


@pytest.fixture
def theirs(shared, remote, colleague, tmp_path):
    clone = on_branch(colleague.clone(remote, tmp_path / "theirs"))
    assert found(clone, "staging") == [shared.port]
    return clone


def push_by_hand(checkout):
    checkout.git("-C", checkout.store, "add", "-A", "--force", ":!inbox")
    checkout.git("-C", checkout.store, "commit", "-q", "--allow-empty", "-m", "By hand")
    checkout.git("push", "-q", "origin", BRANCH)


def test_nothing_touches_the_code_and_every_worktree_shares_the_memory(repo, approver, tmp_path):
    head = repo.git("rev-parse", "HEAD")
    assert BRANCH in repo.run("init", "--branch").stdout
    repo.git("worktree", "add", "-q", tmp_path / "side")
    side = Checkout(approver, tmp_path / "side")
    side.write("api/main.py", "")
    rule = save(side, "Type every handler. | APPLIES_TO: api/**", "rule")
    with acting(side) as api:
        assert api.project == str(side.path)
    repo.git("worktree", "remove", "--force", side.path)
    repo.git("worktree", "prune")
    assert (found(repo, "handler"), problems(repo)) == ([rule], {})
    assert (repo.git("rev-parse", "HEAD"), repo.git("status", "--porcelain", "--ignored")) == (head, "")
    assert repo.process("git", "merge-base", "main", BRANCH, status=1).stdout == ""
    repo.git("verify-commit", BRANCH)
    repo.git("fsck", "--strict")
    for options in ({}, {"branch": True}, {"here": True}):
        assert not call(repo, "init", repo.path, **options).created


def test_it_works_before_the_first_commit_and_after_the_clone_has_moved(approver, tmp_path):
    (tmp_path / "first").mkdir()
    first = Checkout(approver, tmp_path / "first")
    call(first, "init", first.path, branch=True)
    port = save(first, PORT)
    moved = Checkout(approver, first.path.rename(tmp_path / "second"))
    alembic = save(moved, ALEMBIC)
    assert (sorted(found(moved, "staging alembic")), problems(moved)) == (sorted([port, alembic]), {})
    assert 'Good "git" signature for' in moved.process("git", "verify-commit", BRANCH).stderr


def test_a_deleted_checkout_comes_back(alone):
    port = save(alone, PORT)
    shutil.rmtree(alone.store)
    assert found(alone, "staging") == [port]
    assert len(alone.git("worktree", "list").splitlines()) == 2


def test_the_codes_sparse_patterns_hide_nothing_of_it(shared, remote, colleague, tmp_path):
    clone = colleague.clone(remote, tmp_path / "sparse", "--sparse")
    save(clone, ALEMBIC)
    assert (found(clone, "staging"), problems(clone)) == ([shared.port], {})


@stop.needs_fork
@pytest.mark.parametrize("moment", [f"engram/{BRANCH}.new/.git", "update-index", "update-ref"])
def test_a_killed_init_can_be_run_again(repo, moment):
    stop.kill_at(repo, moment, lambda: engram.Engram.init(repo.path, branch=True))
    call(repo, "init", repo.path, branch=True)
    assert [save(repo, PORT)] == found(repo, "staging") and problems(repo) == {}
    assert repo.git("rev-list", "--count", BRANCH) == "2"


def test_the_first_sync_asks_and_writes_the_pointer(alone, remote):
    asked = []
    assert sync(alone, confirm=lambda question, default: asked.append(default) or False).pushed == 0
    assert (asked, remote.git("branch"), alone.git("status", "--porcelain")) == ([False], "* main", "")
    result = sync(alone, confirm=lambda question, default: True)
    assert result.pushed == 1 and "protection" in result.advice
    assert json.loads((alone.path / ".agents/engram.json").read_text()) == {"root": root_of(alone)}
    save(alone, PORT)
    second = sync(alone, confirm=pytest.fail)
    assert (second.ok, second.pushed, second.synced) == (True, 1, False) and "engram.json" in second.advice
    alone.commit()
    alone.git("push", "-q")
    assert astuple(sync(alone))[2:] == (True, 0, 0, [], "", None, True)


def test_a_branch_with_no_pointer_is_taken_up_only_by_its_id(alone, remote, colleague, tmp_path):
    port = save(alone, PORT)
    sync(alone, publish=True)
    clone = colleague.clone(remote, tmp_path / "clone")
    # A pointer on any other branch is only the word of whoever pushed it.
    branch(clone, "feature")
    clone.write(".agents/engram.json", json.dumps({"root": root_of(alone)}))
    clone.commit()
    clone.git("push", "-q", "origin", "feature")
    for method, arguments in (("search", ["staging"]), ("sync", []), ("init", [clone.path])):
        with pytest.raises(Refused, match="trust accept"):
            call(clone, method, *arguments)
    with pytest.raises(Refused):
        call(clone, "trust_accept", "0" * 64)
    assert not on_branch(clone).store.exists()
    call(clone, "trust_accept", root_of(alone))
    assert found(clone, "staging") == [port]


def test_a_hook_takes_nothing_up_and_names_the_command_that_does(shared, remote, colleague, tmp_path):
    clone = on_branch(colleague.clone(remote, tmp_path / "clone"))
    payload = json.dumps({"cwd": str(clone.path), "session_id": "one", "source": "startup"})
    said = clone.run("hook", "session-start", "--host", "claude", stdin=payload).stdout
    assert "engram sync" in said and not clone.store.exists()
    sync(clone)
    assert found(clone, "staging") == [shared.port]


@pytest.mark.parametrize("options", [["--depth=1"], ["--single-branch", "--branch=old"]], ids=["shallow", "single"])
def test_a_clone_that_lacks_the_branch_must_sync_first(shared, remote, colleague, tmp_path, options):
    shared.git("push", "-q", "origin", "main:old")
    clone = colleague.clone(remote, tmp_path / "clone", *options)
    with pytest.raises(Refused, match="engram sync"):
        call(clone, "init", clone.path)
    assert problems(clone) == {BRANCH: "missing"}
    [problem] = call(clone, "verify", "HEAD").problems
    follow(clone, problem.remedy)
    assert (found(clone, "staging"), problems(clone, "HEAD")) == ([shared.port], {})
    save(clone, ALEMBIC)
    assert [sync(clone).pushed for _ in range(2)] == [1, 0]


def test_two_people_meet_and_a_shared_candidate_travels(shared, theirs):
    pnpm = save(shared, PNPM, "rule")
    call(theirs, "save", "knowledge", ALEMBIC, share=True)
    assert [sync(checkout).ok for checkout in (shared, theirs, shared)] == [True] * 3
    assert found(theirs, "pnpm") == [pnpm]
    assert approve(shared, "review").written == found(shared, "alembic")


@pytest.mark.parametrize("harm", ["edit", "revert", "fork"])
def test_what_does_not_verify_is_not_pulled_and_the_advice_mends_it(shared, theirs, harm):
    if harm == "edit":
        tamper(theirs, shared.port, "8100", "1")
    elif harm == "revert":
        theirs.git("-C", theirs.store, "revert", "--no-edit", "HEAD")
    else:
        reword(theirs, shared.port, "8100", "8200")
        reword(shared, shared.port, "8100", "8300")
    push_by_hand(theirs)
    before = shared.git("rev-parse", BRANCH)
    receipts = set(shared.store.glob("traces/receipts/*/*"))
    right = shared.memory_file(shared.port).read_text()
    refused = sync(shared)
    assert (bool(refused), shared.git("rev-parse", BRANCH)) == (False, before)

    assert commands_in(refused.advice) == [f"engram sync --merge origin/{BRANCH}"]
    merged = sync(shared, merge=f"origin/{BRANCH}")
    assert not merged and receipts <= set(shared.store.glob("traces/receipts/*/*"))
    if harm == "fork":
        shared.memory_file(shared.port).write_text(right)
    follow(shared, merged.advice)
    assert (sync(shared).ok, sync(theirs).ok, problems(theirs)) == (True, True, {})
    assert theirs.memory_file(shared.port).read_text() == shared.memory_file(shared.port).read_text()


@pytest.mark.parametrize("path", [".githooks/reference-transaction", "memory/.gitattributes", ".gitattributes"])
def test_a_file_that_is_no_part_of_a_store_is_never_checked_out(shared, theirs, remote, approver, tmp_path, path):
    theirs.write(theirs.store / path, "#!/bin/sh\nexit 1\n").chmod(0o755)
    push_by_hand(theirs)
    fresh = on_branch(approver.clone(remote, tmp_path / "fresh"))
    assert problems(fresh, f"origin/{BRANCH}~", head=f"origin/{BRANCH}") == {path.rpartition("/")[2]: "unapproved"}
    for checkout in (shared, fresh):
        refused = sync(checkout)
        assert [problem.status for problem in refused.problems] == ["unapproved"]
        follow(checkout, refused.advice)
        assert not (checkout.store / path).exists() or "exit" not in (checkout.store / path).read_text()
    assert sync(shared).pushed and problems(shared, "origin/main") == {}


def test_git_runs_no_hook_there(alone, remote):
    alone.git("config", "core.hooksPath", ".githooks")
    for folder in (alone.path, alone.store):
        for name in ("reference-transaction", "pre-push"):
            alone.write(folder / ".githooks" / name, "#!/bin/sh\nexit 1\n").chmod(0o755)
    save(alone, PORT)
    assert sync(alone, publish=True).pushed == 2


def test_a_protected_branch_gets_a_side_branch_and_survives_a_squash(shared, theirs, remote):
    hook = remote.write("hooks/update", PROTECTED)
    hook.chmod(0o755)
    alembic = save(shared, ALEMBIC)
    first = sync(shared)
    assert first.ok and not first.synced and "pull request" in first.advice
    assert "synced" not in shared.run("sync").stdout
    save(shared, PNPM, "rule")
    assert sync(shared).side_branch == first.side_branch
    theirs.git("fetch", "-q")
    check = call(theirs, "verify", f"origin/{BRANCH}", head=f"origin/{first.side_branch}")
    assert (check.ok, len(check.changes)) == (True, 2)

    def squash(side):
        commit = remote.git("commit-tree", "-p", BRANCH, "-m", "Squashed", f"{side}^{{tree}}")
        remote.git("update-ref", f"refs/heads/{BRANCH}", commit)

    squash(first.side_branch)
    reword(shared, alembic, "with alembic", "with flyway")
    squash(sync(shared).side_branch)
    last = sync(shared)
    assert (last.ok, last.pushed, last.side_branch) == (True, 0, None)
    assert sync(theirs).ok and found(theirs, "flyway") == [alembic]


def test_what_waits_for_a_second_person_stays_off_the_shared_branch(shared, theirs, remote):
    ask_for_two_people(shared)
    sync(shared)
    before = remote.git("rev-parse", BRANCH)
    rule = save(shared, "Never deploy on Fridays.", "rule", source="governance")
    waiting = sync(shared)
    assert (waiting.ok, remote.git("rev-parse", BRANCH)) == (False, before)
    merging, endorsing, syncing = commands_in(waiting.advice)
    theirs.process("sh", "-c", merging, status=1)
    follow(theirs, f"`{endorsing}` `{syncing}`")
    assert sync(shared).ok and found(shared, "Fridays") == [rule]


def test_a_change_of_code_is_judged_by_the_branchs_guards(shared, remote, colleague, tmp_path):
    save(shared, "Log with the logger. | GUARD_TEXT: console.log | GUARD_ACTION: block", "rule")
    sync(shared)
    runner = on_branch(colleague.clone(remote, tmp_path / "runner"))
    branch(runner, "feature")
    runner.write("app.js", "console.log(1)\n")
    runner.commit()
    assert problems(runner, "origin/main") == {"app.js": "guarded"}
    runner.git("rm", "-q", ".agents/engram.json")
    runner.commit()
    check = call(runner, "verify", "origin/main")
    assert [problem.status for problem in check.problems] == ["missing", "guarded"]
    follow(runner, check.problems[0].remedy)
    runner.write("app.js", "log(1)\n")
    runner.commit()
    assert problems(runner, "origin/main") == {} and not runner.store.exists()


def test_a_pointer_needs_its_root_accepted_and_never_changes_a_pin(shared, theirs, colleague, tmp_path):
    assert problems(shared, "main~") == {"engram.json": "invalid"}
    assert problems(shared, "main~", accept_roots=[root_of(shared)]) == {}
    other = self_signed_store(colleague, tmp_path / "other", tmp_path / "copy")
    theirs.write(".agents/engram.json", json.dumps({"root": other}))
    theirs.commit()
    assert problems(theirs, "origin/main") and problems(theirs, "origin/main", accept_roots=[other])
    assert (found(theirs, "staging Fridays"), problems(theirs)) == ([shared.port], {"engram.json": "unapproved"})


def test_of_a_pointer_and_a_store_beside_the_code_only_the_pinned_one_is_served(
    shared, theirs, remote, colleague, tmp_path
):
    self_signed_store(colleague, tmp_path / "other", theirs.path / ".agents" / ".engram")
    theirs.commit()
    theirs.git("push", "-q")
    result = call(theirs, "search", "staging Fridays")
    assert [hit.id for hit in result.hits] == [shared.port] and ".engram" in " ".join(result.warnings)
    fresh = colleague.clone(remote, tmp_path / "fresh")
    with pytest.raises(engram.EngramError, match="neither is served"):
        found(fresh, "staging")
    call(fresh, "trust_accept", root_of(shared))
    assert found(fresh, "staging Fridays") == [shared.port]
    [problem] = call(theirs, "verify").problems
    follow(theirs, problem.remedy)
    assert problems(theirs) == {}


def test_a_new_root_moves_the_pointer_and_is_pulled_only_when_accepted(shared, theirs):
    root = approve(shared, "trust_reset").receipts[0]
    assert "engram.json" in sync(shared).advice and root in (shared.path / ".agents/engram.json").read_text()
    assert not sync(theirs)
    with pytest.raises(Refused, match="--accept-root"):
        sync(theirs, merge=f"origin/{BRANCH}")
    assert sync(theirs, accept_roots=[root]) and found(theirs, "staging") == [shared.port]


def test_a_store_moves_to_the_branch_with_all_its_receipts(project, remote):
    project.git("push", "-q")
    older = project.git("commit-tree", "-m", "Move", "HEAD:.agents/.engram")
    port, root = save(project, PORT), root_of(project)
    branch(project, "moving")
    project.git("branch", BRANCH, older)
    project.git("rm", "-r", "-q", project.store)
    shutil.rmtree(project.store, ignore_errors=True)
    project.write(".agents/engram.json", json.dumps({"root": root}))
    project.commit()
    assert set(problems(project, "main", accept_roots=[root]).values()) == {"missing"}
    project.git("branch", "-f", BRANCH, project.git("commit-tree", "-m", "Move", "main:.agents/.engram"))
    assert problems(project, "main", accept_roots=[root]) == {}
    call(project, "trust_accept", root)
    assert found(project, "staging") == [port] and sync(project, publish=True).pushed


def test_a_side_branch_that_someone_has_added_to_is_merged_first(shared, theirs, remote):
    remote.write("hooks/update", PROTECTED).chmod(0o755)
    save(shared, ALEMBIC)
    side = sync(shared).side_branch
    sync(theirs, merge=f"origin/{side}")
    pnpm = save(theirs, PNPM, "rule")
    assert sync(theirs).side_branch == side
    save(shared, "The cache lives in Redis.")
    with pytest.raises(engram.EngramError, match="Nothing is lost") as refusal:
        sync(shared)
    follow(shared, str(refusal.value).partition("Nothing is lost")[2])
    assert (sync(shared).side_branch, found(shared, "pnpm")) == (side, [pnpm])


# After a plain `git fetch`.

NO_NPM = "Never install with npm. | GUARD_COMMAND: npm install | GUARD_ACTION: block"


def before_npm(checkout):
    with acting(checkout):
        return tool_hook(checkout, "before-tool", "Bash", {"command": "npm install"})


def notice_at(checkout, event, **payload):
    with acting(checkout):
        return hook(checkout, event, **payload).get("systemMessage", "")


def todos(checkout):
    return {todo.kind: todo.detail for todo in call(checkout, "status").todo}


@pytest.fixture
def patient(monkeypatch):
    """A hook waits for the check, however busy the machine is."""
    monkeypatch.setattr("engram.agents.projects._CHECK_WAIT_SECONDS", 120)


@pytest.fixture
def revoked(shared, theirs, colleague):
    """The clone serves a memory whose key the remote has since revoked. The remote has a new guard too."""
    planted = save(theirs, ALEMBIC)
    sync(theirs)
    sync(shared)
    approve(shared, "keys_remove", colleague.email, revoke=True)
    shared.memory_file(planted).unlink()
    save(shared, NO_NPM, "rule")
    assert sync(shared).synced
    return planted


@pytest.mark.parametrize("reader", ["hook", "open object"])
def test_a_fetch_puts_a_revocation_and_a_guard_in_force(revoked, theirs, remote, patient, reader):
    with acting(theirs) as running:
        assert [hit.id for hit in running.search("alembic").hits] == [revoked]
    settle()
    assert before_npm(theirs) == {}
    theirs.git("pull", "-q")
    shutil.rmtree(remote.path)
    if reader == "hook":
        assert "Never install with npm" in refusal_of(before_npm(theirs))
    with acting(theirs):
        assert running.search("alembic").hits == []
    assert refusal_of(before_npm(theirs)) and not todos(theirs)


def test_a_fetch_is_joined_with_unpushed_approvals_and_asks_for_no_key(shared, theirs):
    pnpm, alembic = save(shared, PNPM, "rule"), save(theirs, ALEMBIC)
    call(theirs, "save", "knowledge", "The cache lives in Redis.", share=True)
    sync(shared)
    theirs.git("fetch", "-q", "--prune")
    theirs.git("pack-refs", "--all")
    for name, value in (("commit.gpgSign", "true"), ("gpg.format", "ssh"), ("gpg.ssh.program", "false")):
        theirs.git("config", name, value)
    assert sorted(found(theirs, "pnpm alembic")) == sorted([pnpm, alembic])
    assert "1 approval is only in this clone" in todos(theirs)["unpushed"]


def test_a_bad_tip_is_held_back_and_its_revocation_is_named(revoked, shared, theirs, colleague, patient):
    shared.git("-C", shared.store, "rm", "-q", shared.memory_file(shared.port))
    push_by_hand(shared)
    assert before_npm(theirs) == {}
    before = theirs.git("rev-parse", BRANCH)
    theirs.git("fetch", "-q")
    assert f"revokes the key of {colleague.email}" in before_npm(theirs)["systemMessage"]
    assert before_npm(theirs) == {} and "not in force" not in notice_at(theirs, "prompt", prompt="Hello")
    assert "not in force" in notice_at(theirs, "prompt", prompt="Hello", session_id="two")
    result = call(theirs, "search", "staging")
    assert [hit.id for hit in result.hits] == [shared.port] and "not in force" in result.warnings[0]
    assert "not in force" in call(theirs, "verify").warnings[0].detail
    assert "not in force" in call(theirs, "doctor").problems[0].detail
    assert "engram sync" in todos(theirs)["held-back"] and theirs.git("rev-parse", BRANCH) == before


def test_a_tip_that_verifies_alone_is_checked_once_and_not_taken(shared, theirs, monkeypatch):
    shared.git("-C", shared.store, "revert", "--no-edit", "HEAD")
    push_by_hand(shared)
    theirs.git("fetch", "-q")
    assert found(theirs, "staging") == [shared.port] and "held-back" in todos(theirs)
    monkeypatch.setattr(Git, "start", pytest.fail)
    assert found(theirs, "staging") == [shared.port]


def test_an_edit_or_a_busy_writer_only_delays_the_move(shared, theirs, monkeypatch):
    pnpm = save(shared, PNPM, "rule")
    sync(shared)
    tamper(theirs, shared.port, "8100", "1234")
    theirs.git("fetch", "-q")
    assert "held-back" in todos(theirs) and "1234" in theirs.memory_file(shared.port).read_text()
    tamper(theirs, shared.port, "1234", "8100")
    monkeypatch.setattr("engram.teams.pull._LOCK_WAIT_SECONDS", 0)
    with acting(theirs) as api, writer_lock(api._stores.workspace):
        assert "Another approval" in api.search("pnpm").warnings[0]
    assert found(theirs, "pnpm") == [pnpm] and not todos(theirs)


def test_a_single_branch_clone_goes_on_fetching_the_branch(shared, remote, colleague, tmp_path):
    clone = colleague.clone(remote, tmp_path / "clone", "--single-branch")
    sync(clone)
    pnpm = save(shared, PNPM, "rule")
    sync(shared)
    clone.git("pull", "-q")
    assert found(clone, "pnpm") == [pnpm]


def test_a_chat_is_told_once_of_approvals_that_were_never_pushed(shared):
    assert "only in this clone" not in notice_at(shared, "session-start")
    save(shared, ALEMBIC)
    said = notice_at(shared, "session-start", session_id="two")
    assert commands_in(said) == ["engram sync"] and notice_at(shared, "session-start", session_id="three") == ""


def test_a_chat_is_told_once_of_approvals_on_another_branch_or_on_no_remote(project, remote):
    project.git("push", "-q")
    branch(project, "feature")
    port = save(project, PORT)
    follow(project, notice_at(project, "session-start"))
    assert "feature" in remote.git("branch")
    project.git("switch", "-q", "main")
    said = notice_at(project, "session-start", session_id="two")
    assert notice_at(project, "session-start", session_id="three") == ""
    follow(project, said)
    assert found(project, "staging") == [port]


# Whatever has happened to the checkout, or to the remote.


def harm_checkout(checkout, harm):
    store, record = checkout.store, next(checkout.path.glob(".git/worktrees/*"))
    if harm == "worktrees deleted":
        shutil.rmtree(record.parent)
    elif harm == "link deleted":
        (store / ".git").unlink()
    elif harm == "branch deleted":
        checkout.git("update-ref", "-d", f"refs/heads/{BRANCH}")
    elif harm == "files deleted":
        for folder in ("traces", "policies"):
            shutil.rmtree(store / folder)
    elif harm == "index damaged":
        (record / "index").write_text("junk")
    elif harm == "detached":
        checkout.git("-C", store, "switch", "-q", "--detach", "HEAD~2")
    elif harm == "approved off the branch":
        checkout.git("-C", store, "switch", "-q", "-c", "other")
        checkout.git("branch", "-f", BRANCH, "other~")
    elif harm == "merging":
        checkout.git("-C", store, "merge", "-q", "--no-commit", "--no-ff", f"origin/{BRANCH}")
    else:
        # Git writes memory/ before traces/, and is killed between them.
        checkout.git("-C", store, "restore", "--overlay", "--source", f"origin/{BRANCH}", "memory")
        (record / "index.lock").touch()
        os.utime(record / "index.lock", (0, 0))


HARMS = ["worktrees deleted", "link deleted", "branch deleted", "files deleted", "index damaged", "detached"]


@pytest.mark.parametrize("harm", [*HARMS, "approved off the branch", "merging", "interrupted"])
def test_sync_repairs_its_checkout_and_loses_no_approval(shared, theirs, harm):
    reword(shared, shared.port, "8100", "8200")
    pnpm = save(shared, PNPM, "rule")
    sync(shared)
    alembic = save(theirs, ALEMBIC)
    theirs.git("fetch", "-q")
    harm_checkout(theirs, harm)
    assert sync(theirs).synced and theirs.git("-C", theirs.store, "status", "--porcelain") == ""
    assert sorted(found(theirs, "8200 pnpm alembic")) == sorted([shared.port, pnpm, alembic])
    assert sync(shared).synced and found(shared, "alembic") == [alembic]


def test_a_checkout_that_git_has_lost_is_still_read_and_names_its_remedy(shared):
    shutil.rmtree(shared.path / ".git/worktrees")
    assert found(shared, "staging") == [shared.port]
    with pytest.raises(Refused, match="lost its record") as refusal:
        save(shared, ALEMBIC)
    follow(shared, str(refusal.value))
    assert [save(shared, ALEMBIC)] == found(shared, "alembic")


def test_sync_keeps_an_edit_that_somebody_made(shared):
    tamper(shared, shared.port, "8100", "1234")
    assert not sync(shared) and "1234" in shared.memory_file(shared.port).read_text()


@pytest.mark.parametrize("keeps_first", [False, True])
def test_approvals_are_carried_over_a_squashed_history(shared, theirs, remote, keeps_first):
    pnpm = save(shared, PNPM, "rule")
    sync(shared)
    sync(theirs)
    reword(theirs, pnpm, "pnpm", "yarn")
    approve(shared, "archive", shared.port)
    sync(shared)
    parent = ["-p", remote.git("rev-list", "--max-parents=0", BRANCH)] if keeps_first else []
    squashed = remote.git("commit-tree", *parent, "-m", "Squashed", f"{BRANCH}^{{tree}}")
    remote.git("update-ref", f"refs/heads/{BRANCH}", squashed)
    assert sync(theirs).synced and remote.git("rev-parse", f"{BRANCH}^@") == squashed
    assert sync(shared).synced
    for checkout in (shared, theirs):
        assert (found(checkout, "yarn staging"), problems(checkout)) == ([pnpm], {})


@pytest.mark.parametrize("verdict", [0, 1], ids=["as git refuses", "as a forge refuses"])
def test_a_push_that_loses_a_race_is_tried_again(shared, theirs, remote, verdict):
    pnpm, alembic = save(shared, PNPM, "rule"), save(theirs, ALEMBIC)
    shared.git("push", "-q", "origin", f"{BRANCH}:refs/heads/racing")
    race = f'#!/bin/sh\nrm "$0"\ngit update-ref refs/heads/{BRANCH} refs/heads/racing\nexit {verdict}\n'
    remote.write("hooks/update", race).chmod(0o755)
    result = sync(theirs)
    assert (result.synced, result.side_branch, result.pulled) == (True, None, 1)
    assert sync(shared).synced and sorted(found(shared, "pnpm alembic")) == sorted([pnpm, alembic])


@pytest.mark.parametrize("form", ['\ufeff{\r\n  "root": "ROOT"\r\n}\r\n\r\n', '{"note": "", "root": " UPPER "}'])
def test_a_pointer_is_read_as_people_save_it(form):
    root = "ab" * 32
    assert root_in(form.replace("ROOT", root).replace("UPPER", root.upper()).encode()) == root
    assert [root_in(text) for text in (b"", b"[]", b'{"root": 1}', b'{"root": "ab"}', b"[" * 4000)] == [None] * 5
