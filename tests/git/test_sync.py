"""`sync`, between machines and bare remotes."""

import shutil
from dataclasses import astuple

import pytest
from support.people import Checkout, Person
from support.teams import (
    ALEMBIC,
    PNPM,
    PORT,
    admit,
    approve,
    ask_for_two_people,
    bare_repository,
    call,
    found,
    problems,
    reword,
    save,
    set_policy,
    tamper,
)

from engram import EngramError, Refused


@pytest.fixture
def remote(approver, tmp_path):
    return bare_repository(approver, tmp_path / "remote.git")


@pytest.fixture
def team(repo, remote, colleague, tmp_path):
    """Two people's clones of a store that is its own repository, and a memory in it."""
    call(repo, "init", repo.path, here=True)
    admit(repo, colleague)
    port = save(repo, PORT)
    call(repo, "sync", str(remote.path))
    theirs = colleague.clone(remote, tmp_path / "theirs")
    repo.store, theirs.store = repo.path, theirs.path
    return repo, theirs, port


@pytest.fixture
def laptop(approver, tmp_path):
    """The approver's second machine, with the same key and nothing else."""
    person = Person(tmp_path / "laptop", "approver")
    checkout = Checkout(person, person.home)
    for name in ("key", "key.pub"):
        shutil.copy(approver.home / name, person.home / name)
    return checkout


def sync(checkout, *arguments, **options):
    [result] = call(checkout, "sync", *arguments, **options)
    return result


def assert_refused_and_unchanged(checkout, remote):
    def state():
        return checkout.git("rev-parse", "HEAD"), checkout.git("status", "--porcelain"), remote.git("show-ref")

    before = state()
    result = sync(checkout)
    assert (result.ok, state()) == (False, before)
    return result


def test_two_people_meet_through_the_remote(team, remote):
    mine, theirs, port = team
    pnpm, alembic = save(mine, PNPM, "rule"), save(theirs, ALEMBIC)
    assert astuple(sync(mine))[2:5] == (True, 0, 1)
    theirs.write("README.md", "Work in progress")
    theirs.git("config", "commit.gpgsign", "true")
    assert "pulled 1 commit, pushed 2" in theirs.run("sync").stdout
    assert (astuple(sync(mine))[2:5], astuple(sync(mine))[2:5]) == ((True, 2, 0), (True, 0, 0))
    for checkout in (mine, theirs):
        assert sorted(found(checkout, "staging pnpm alembic")) == sorted([port, pnpm, alembic])
        assert checkout.git("rev-parse", "HEAD") == remote.git("rev-parse", "main")
    assert theirs.git("status", "--porcelain") == "M README.md"
    mine.git("verify-commit", "HEAD")


@pytest.mark.parametrize("committed", [True, False])
def test_nothing_unapproved_is_pushed(team, remote, committed):
    mine, _, port = team
    save(mine, ALEMBIC)
    tamper(mine, port, "8100", "1")
    if committed:
        mine.commit()
    assert [problem.status for problem in assert_refused_and_unchanged(mine, remote).problems] == ["modified"]
    assert "Nothing was merged or pushed" in mine.run("sync", status=1).stdout


@pytest.mark.parametrize("harm", ["edit", "revert", "fork"])
def test_nothing_unapproved_is_kept_and_the_advice_mends_it(team, remote, harm):
    mine, theirs, port = team
    if harm == "edit":
        tamper(theirs, port, "8100", "1")
        theirs.commit()
    elif harm == "revert":
        theirs.git("revert", "--no-edit", "HEAD")
    else:
        reword(theirs, port, "8100", "8200")
        reword(mine, port, "8100", "8300")
    theirs.git("push", "-q")
    advice = assert_refused_and_unchanged(mine, remote).advice
    assert found(mine, "staging") == [port]

    merging, mending = advice.split("`")[1::2]
    mine.process("sh", "-c", merging, status=int(harm == "fork"))
    if harm == "fork":
        mine.git("checkout", "--ours", ".")
        mine.commit()
    mine.process("sh", "-c", mending, stdin="A\n", status=int(harm != "revert"))
    if harm != "revert":
        approve(mine, "review")
    assert (sync(mine).ok, sync(theirs).ok, problems(theirs)) == (True, True, {})


def test_a_remote_that_was_rolled_back_gets_the_approvals_again(team, remote):
    mine, _, port = team
    remote.git("update-ref", "refs/heads/main", "main~")
    assert (sync(mine).pushed, found(mine, "staging")) == (1, [port])


def test_a_new_root_is_pulled_only_when_accepted(team, remote):
    mine, theirs, port = team
    root = approve(mine, "trust_reset").receipts[0]
    assert sync(mine).ok
    assert f"--accept-root {root}" in assert_refused_and_unchanged(theirs, remote).problems[0].detail
    assert sync(theirs, accept_roots=[root]).pulled == 1
    assert (problems(theirs), found(theirs, "staging")) == ({}, [port])


def test_a_conflict_outside_memory_is_left_to_git(team):
    mine, theirs, _ = team
    for checkout in (theirs, mine):
        checkout.write("README.md", checkout.person.email)
        checkout.commit()
    sync(theirs)
    with pytest.raises(EngramError, match=r"README\.md.*git merge origin/main"):
        sync(mine)
    assert mine.git("status", "--porcelain") == ""


def test_a_refused_push_loses_nothing(team, remote):
    mine, _, _ = team
    hook = remote.write("hooks/pre-receive", "#!/bin/sh\necho Closed for the night; exit 1\n")
    hook.chmod(0o755)
    save(mine, ALEMBIC)
    with pytest.raises(EngramError, match="Closed for the night"):
        sync(mine)
    hook.unlink()
    assert sync(mine).pushed == 1


def test_the_personal_store_spans_machines(project, remote, laptop):
    tabs = save(project, "Prefers tabs to spaces.", "rule", scope="global")
    assert sync(project, str(remote.path), personal=True).pushed == 2
    laptop.git("config", "--global", "init.defaultBranch", "trunk")
    assert laptop.json("sync", "--personal", remote.path)["stores"][0]["pulled"] == 2
    assert found(laptop, "tabs") == [tabs]
    short = save(laptop, "Prefers short commit subjects.", "rule", scope="global")
    assert sync(laptop).pushed == 1
    assert sync(project).pulled == 1
    assert (found(project, "commit subjects"), remote.git("branch")) == ([short], "* main")


def test_a_tampered_remote_leaves_a_new_machine_empty(team, remote, laptop):
    mine, _, port = team
    tamper(mine, port, "8100", "1")
    mine.commit()
    mine.git("push", "-q")
    assert not sync(laptop, str(remote.path), personal=True).ok
    personal = Checkout(laptop.person, laptop.path / "engram" / "personal")
    assert ([path.name for path in personal.path.iterdir()], personal.git("remote")) == ([".git"], "")


@pytest.mark.parametrize("name", ["main", "other"])
def test_private_memory_is_never_pushed_into_another_repository(project, remote, approver, name):
    project.git("push", "-q", remote.path, f"main:{name}")
    refs = remote.git("show-ref")
    save(project, "Prefers tabs to spaces.", "rule", scope="global")
    with pytest.raises(Refused, match="made apart"):
        sync(project, str(remote.path), personal=True)
    assert remote.git("show-ref") == refs
    assert Checkout(approver, approver.home / "engram" / "personal").git("remote") == ""


def test_a_store_inside_a_code_repository_is_not_synced(project, remote):
    save(project, "Prefers tabs to spaces.", "rule", scope="global")
    for arguments in ((), (str(remote.path),)):
        with pytest.raises(Refused, match="travels with the code"):
            sync(project, *arguments)
    assert remote.git("for-each-ref") == ""


def test_wrong_remotes_and_states_are_explained(repo, remote, tmp_path):
    call(repo, "init", repo.path, here=True)
    with pytest.raises(Refused, match="engram sync URL"):
        sync(repo)
    with pytest.raises(EngramError, match="git fetch"):
        sync(repo, str(tmp_path / "typo.git"))
    assert sync(repo, "../remote.git").ok
    with pytest.raises(Refused, match="set-url"):
        sync(repo, str(tmp_path / "other.git"))
    repo.git("switch", "-q", "--detach")
    with pytest.raises(Refused, match="no branch"):
        sync(repo)


@pytest.mark.parametrize("kept", [False, True], ids=["unendorsed", "kept although it did not count"])
def test_one_person_cannot_push_what_needs_two(team, remote, kept):
    mine, _, _ = team
    ask_for_two_people(mine)
    sync(mine)
    plan = approve(mine, "save", "rule", "Never deploy on Fridays.", source="governance")
    if kept:
        set_policy(mine, "approvals: 2", "approvals: 1")
        set_policy(mine, "approvals: 1", "approvals: 2")
    [problem] = assert_refused_and_unchanged(mine, remote).problems
    assert problem.path.endswith(plan.receipts[0]) if kept else problem.status == "unendorsed"


def test_an_address_is_not_taken_for_a_project_that_has_no_store(repo, remote):
    repo.git("remote", "add", "origin", remote.path)
    for arguments in ((), ("../elsewhere.git",)):
        with pytest.raises(Refused, match="No store is here"):
            sync(repo, *arguments)


@pytest.mark.parametrize(
    "given", ["../remote.git/", "https://example.com/Team/shop", "ssh://git@example.com:22/team/shop"]
)
def test_personal_memory_is_never_pushed_to_the_projects_remote(project, remote, given):
    project.git("remote", "add", "origin", str(remote.path))
    project.git("remote", "add", "forge", "git@example.com:team/shop.git")
    project.git("config", "--global", "protocol.allow", "never")
    project.git("config", "--global", "protocol.file.allow", "always")
    save(project, PORT, scope="global")

    assert "this project's remote" in project.run("sync", "--personal", given, status=2).stderr
    assert remote.git("for-each-ref") == ""
