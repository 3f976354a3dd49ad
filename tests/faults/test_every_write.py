"""An approval is stopped at each of its writes in turn. The next command, a reader, sees all of it or none."""

import shutil
from itertools import count

import pytest
from support import interruptions as stop
from support.interruptions import assert_settled, served

import engram
from engram.errors import Refused
from engram.gates.reply import Answer
from engram.git.location import is_store

pytestmark = stop.needs_fork

OLD = "The billing service runs on Postgres 15."
NEW = "The billing service runs on Postgres 16."
PRIVATE = "My own notes on every service live in a paper notebook."


def accept_all(_plan):
    return Answer("accept")


def accept(checkout, text):
    return lambda: checkout.api.save_session(text, ask=accept_all)


def superseding(project):
    [old] = project.api.save("knowledge", OLD, force=True).written
    return accept(project, f"TYPE: knowledge | TEXT: {NEW} | SUPERSEDES: {old}"), {OLD}, {NEW}


def approving_a_shared_candidate(project):
    project.api.save("knowledge", NEW, share=True)
    project.commit("Share a candidate")
    return lambda: project.api.review(ask=accept_all), set(), {NEW}


def approving_in_two_stores(project):
    project.api.save("rule", "Answer in short sentences.", scope="global", force=True)
    text = f"TYPE: knowledge | TEXT: {NEW}\nTYPE: knowledge | TEXT: {PRIVATE} | SCOPE: private"
    return accept(project, text), set(), {NEW, PRIVATE}


def each_interruption(checkout, folder, work, fault):
    """Yields how the approval ended, for the fault at each of its writes."""
    restore = stop.snapshot(checkout, folder)
    # A first run in this process imports and compiles what each child would otherwise have to.
    work()
    restore()
    for number in count():
        status = stop.run(checkout, work, stop.from_write(number, fault))
        yield status
        if status == stop.FINISHED:
            return
        restore()


@pytest.mark.parametrize(
    ("scenario", "fault", "ending"),
    [
        (superseding, stop.die, stop.KILLED),
        (approving_a_shared_candidate, stop.die, stop.KILLED),
        (approving_in_two_stores, stop.die, stop.KILLED),
        (superseding, stop.run_out_of_space, stop.FAILED_CLEARLY),
    ],
)
def test_all_or_none(project, tmp_path, scenario, fault, ending):
    work, before, after = scenario(project)
    start, waiting = project.git("rev-parse", "HEAD"), project.api.status().waiting
    outcomes = []
    for status in each_interruption(project, tmp_path, work, fault):
        assert status in (ending, stop.FINISHED)
        texts = served(project)
        assert texts in (before, after)
        assert_settled(project)
        assert project.git("rev-parse", "HEAD~" if texts == after else "HEAD") == start
        assert not waiting or project.api.status().waiting == (0 if texts == after else waiting)
        outcomes.append(texts == after)
    # There is one point of no return, with many writes on either side.
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(False), outcomes.count(True)) >= 3


def test_a_killed_init_leaves_a_whole_store_or_none(repo, tmp_path):
    outcomes = set()
    for status in each_interruption(repo, tmp_path, lambda: engram.Engram.init(repo.path), stop.die):
        assert status in (stop.KILLED, stop.FINISHED)
        try:
            served(repo)
        except Refused as error:
            assert "There is no Engram store" in str(error)
            assert repo.git("status", "--porcelain") == ""
        outcomes.add(is_store(repo.store))
        engram.Engram.init(repo.path)
        assert_settled(repo)
        assert repo.git("rev-list", "--count", "HEAD") == "2"
    assert outcomes == {False, True}


def test_a_kill_while_the_personal_store_is_being_made(project, tmp_path):
    def work():
        project.api.save("knowledge", PRIVATE, scope="private", force=True)

    personal = project.person.home / "engram" / "personal"
    for part in (" init ", "allowedSignersFile", "personal/.git/index.lock", "traces/receipts", "update-ref"):
        stop.kill_at(project, part, work)
        assert served(project) == set()
        work()
        assert served(project) == {PRIVATE}
        assert_settled(project)
        shutil.rmtree(personal)
        for pin in (project.person.home / "engram" / "pins").iterdir():
            pin.unlink()


def test_a_kill_at_each_write_of_the_recovery(project, tmp_path):
    work, _, after = superseding(project)
    stop.kill_at(project, "memory/archive/", work)
    for status in each_interruption(project, tmp_path, lambda: served(project), stop.die):
        assert status in (stop.KILLED, stop.FINISHED)
        assert served(project) == after
        assert_settled(project)


def test_another_project_can_finish_the_personal_half(project, approver, tmp_path):
    work, _, after = approving_in_two_stores(project)
    other = approver.new_repository(tmp_path / "other")
    engram.Engram.init(other.path)
    stop.kill_at(project, "index.lock", work)
    assert served(other) == set()
    assert not list(approver.home.glob("engram/personal/.git/engram/journal*"))
    assert served(project) == after
    assert_settled(project)


def test_private_text_stays_out_of_the_workspace_journal(project):
    work, _, _ = approving_in_two_stores(project)
    stop.kill_at(project, "update-ref", work)
    [journal] = project.path.glob(".git/engram/journal*")
    assert "Postgres" in journal.read_text()
    assert "notebook" not in journal.read_text()
