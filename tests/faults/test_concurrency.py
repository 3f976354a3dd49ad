"""Writers, readers and the user's own git, all at once."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import interruptions as stop
from support.interruptions import assert_settled, served

from engram.errors import Refused
from engram.gates.reply import Answer

pytestmark = stop.needs_fork

FACT = "The billing service runs on Postgres 15."
OTHER = "The mail service sends through a relay in Oslo."


def save(project, text=FACT):
    return project.api.save("knowledge", text, force=True)


def test_sixteen_writers_and_a_racing_git_commit_lose_nothing(project, tmp_path):
    texts = {f"The service number {number} has its own queue." for number in range(16)}
    files = [tmp_path / f"{number}.jsonl" for number in range(16)]
    for file, text in zip(files, texts, strict=True):
        file.write_text(json.dumps({"id": f"queue-{file.stem}", "type": "knowledge", "text": text}))
    children = [
        stop.start(project, lambda file=file: project.api.import_(file, force=True), lambda *_: None) for file in files
    ]
    committed = []
    with ThreadPoolExecutor(1) as pool:
        statuses = pool.submit(lambda: [stop.finish(child) for child in children])
        attempt = 0
        while not statuses.done():
            attempt += 1
            project.write("README.md", f"{attempt}\n")
            option = ("-a", "--allow-empty", "README.md")[attempt % 3]
            if project.process("git", "commit", "-m", f"Work {attempt}", option, status=None).returncode == 0:
                committed.append(f"Work {attempt}")
    assert statuses.result() == [stop.FINISHED] * 16
    project.git("commit", "-a", "--allow-empty", "-m", "Done")
    assert served(project) == texts
    assert_settled(project)
    subjects = project.git("log", "--reverse", "--format=%s").splitlines()
    assert committed and [subject for subject in subjects if subject.startswith("Work")] == committed
    assert project.git("log", "--format=%G?", "--grep=^Engram-Memory").split() == ["G"] * 16
    assert project.git("log", "--format=%s", "--invert-grep", "--grep=^engram: ", "--", ".agents") == ""
    project.git("fsck", "--strict")


@pytest.mark.parametrize("moment", ["traces/receipts/", "update-index", "update-ref"])
def test_git_cannot_take_or_drop_half_an_approval(project, moment):
    project.write("README.md", "Changed\n")
    with stop.paused_at(project, moment, lambda: save(project)):
        for command in (["add", "-A"], ["commit", "-a", "-m", "Work"], ["reset", "--hard"]):
            assert "index.lock" in project.process("git", *command, status=128).stderr
    project.git("commit", "-a", "-m", "Work")
    assert served(project) == {FACT}
    assert_settled(project)


@pytest.mark.parametrize("moment", ["unpack-objects", "update-ref"])
def test_a_commit_that_gets_in_first_becomes_the_parent(project, moment):
    work = project.git("commit-tree", "-p", "HEAD", "-m", "Work", "HEAD^{tree}")
    with stop.paused_at(project, moment, lambda: save(project)):
        project.git("update-ref", "HEAD", work)
    assert project.git("rev-parse", "HEAD~") == work
    project.git("verify-commit", "HEAD")
    assert_settled(project)


def test_a_switch_of_branch_during_signing_refuses_the_approval(project):
    signer = project.write(".git/signer", f'#!/bin/sh\ngit -C "{project.path}" switch -q other\nexec ssh-keygen "$@"\n')
    signer.chmod(0o755)
    project.git("branch", "other")
    project.git("config", "gpg.ssh.program", signer)
    with pytest.raises(Refused, match="changed the branch"):
        save(project)
    assert served(project) == set()
    assert_settled(project)


@pytest.mark.parametrize(
    ("moment", "expected"),
    [
        ("unpack-objects", set()),
        ("memory/knowledge/", set()),
        ("traces/receipts/", set()),
        ("update-ref", {FACT, OTHER}),
    ],
)
def test_a_reader_does_not_wait_for_a_writer(project, moment, expected):
    """The writer is stopped until the reader has answered."""
    text = f"TYPE: knowledge | TEXT: {FACT}\nTYPE: knowledge | TEXT: {OTHER}"
    with stop.paused_at(project, moment, lambda: project.api.save_session(text, force=True)):
        assert served(project) == expected
    assert served(project) == {FACT, OTHER}
    assert_settled(project)


def test_no_lock_is_held_while_a_person_reads_the_preview(project):
    def read_slowly(_plan):
        project.save(OTHER)
        project.commit("Work")
        return Answer("accept")

    project.api.save("rule", "Always restart the billing service after a deploy.", ask=read_slowly)
    assert len(served(project)) == 2
    assert_settled(project)
