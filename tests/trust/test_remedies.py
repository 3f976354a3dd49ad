"""Each problem has one remedy. Following it ends in a store that verifies, and serves nothing that it should not."""

import json
import pickle
import re
import shutil
from dataclasses import asdict, astuple, replace

import pytest
from support.advice import follow
from support.forgery import memory_text, served

from engram.errors import EngramError
from engram.gates.reply import Answer
from engram.git.location import find_workspace
from engram.index.database import OpenStore
from engram.recall.verify import check_cached
from engram.trust.problems import Problem, Remedy

GOOD = "The staging port is 9090."


def append(path, text="\n"):
    path.write_text(path.read_text() + text)


def the_one(project, pattern):
    return min(project.store.glob(pattern))


def replace_with_link(project, path):
    moved = path.rename(project.path / "moved")
    path.symlink_to(moved)


def misplace(path):
    path.rename(path.parent.parent / path.name)


DAMAGE = {
    "an edited memory": lambda p, f, name: append(p.memory_file(name), "Or 6666.\n"),
    "a deleted memory": lambda p, f, name: p.memory_file(name).unlink(),
    "an older version": lambda p, f, name: p.git("checkout", "HEAD~", "--", p.memory_file(name)),
    "a memory in the wrong folder": lambda p, f, name: p.memory_file(name).rename(p.store / f"memory/rules/{name}.md"),
    "a second copy": lambda p, f, name: f.write(f"memory/knowledge/z/{name}.md", p.memory_file(name).read_text()),
    "a file that is no memory": lambda p, f, name: f.write("memory/knowledge/broken.md", "---\nid: [\n---\nport"),
    "a link in place of a memory": lambda p, f, name: replace_with_link(p, p.memory_file(name)),
    "a link in place of the policy": lambda p, f, name: replace_with_link(p, p.store / "policies/policy.yaml"),
    "a link in place of the memories": lambda p, f, name: replace_with_link(p, p.store / "memory"),
    "deleted evidence": lambda p, f, name: the_one(p, "traces/*/tr_*").unlink(),
    "altered evidence": lambda p, f, name: append(the_one(p, "traces/*/tr_*")),
    "a damaged receipt": lambda p, f, name: append(f.path_of(p.api.log(name)[0].receipt)),
    "a deleted earlier receipt": lambda p, f, name: f.path_of(p.api.log(name)[1].receipt).unlink(),
    "a receipt in the wrong folder": lambda p, f, name: misplace(f.path_of(p.api.log(name)[1].receipt)),
    "a file that is no receipt": lambda p, f, name: f.write(f.path_of("a" * 64), "junk"),
    "a deleted root": lambda p, f, name: f.path_of(f.root).unlink(),
    "a damaged root": lambda p, f, name: append(f.path_of(f.root)),
    "an edited policy": lambda p, f, name: append(p.store / "policies/policy.yaml", "force: [\n"),
    "a deleted policy": lambda p, f, name: (p.store / "policies/policy.yaml").unlink(),
}


@pytest.fixture
def edited(project, port):
    """The id of a memory that has had two versions, the second of which the index holds."""
    project.api.edit(port, project.api.content(port).replace("8080", "9090"), force=True)
    assert served(project, "port") == [GOOD]
    return port


def the_remedy(project):
    result = project.api.verify()
    assert not result
    [remedy] = {problem.remedy for problem in result.problems}
    return remedy


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_undone(project, forger, edited, damage):
    store = find_workspace(str(project.path))
    cached = OpenStore.open(store).index
    DAMAGE[damage](project, forger, edited)
    assert check_cached(store, cached) == project.api.verify()
    follow(project, the_remedy(project))
    assert project.api.verify().problems == []
    assert served(project, "port") == [GOOD]


def test_the_cached_check_sees_a_file_that_appears_in_a_shard(project, forger, port):
    path = project.memory_file(port)
    forger.write(f"memory/knowledge/ab/{path.name}", path.read_text())
    path.unlink()
    store = find_workspace(str(project.path))
    cached = OpenStore.open(store).index
    forger.write("memory/knowledge/ab/debug.md", memory_text("debug", GOOD))
    assert [problem.status for problem in check_cached(store, cached).problems] == ["unapproved"]


def test_a_hand_written_memory_is_approved(project, forger):
    forger.write("memory/knowledge/debug.md", memory_text("debug", GOOD))
    assert the_remedy(project) == Remedy.REVIEW
    follow(project, Remedy.REVIEW)
    assert project.api.verify() and served(project, "port") == [GOOD]


@pytest.mark.parametrize("is_wrong", [True, False])
def test_a_revoked_update_gives_way_to_the_last_good_version(project, forger, member, port, is_wrong):
    project.api.keys_add(member.name, member.public, force=True)
    forger.memory(member, port, GOOD)
    project.commit()
    project.api.keys_remove(member.name, revoke=True, force=True)
    assert the_remedy(project) == Remedy.REVIEW
    if is_wrong:
        project.memory_file(port).unlink()
    follow(project, Remedy.REVIEW)
    result = project.api.verify()
    assert (result.problems, result.warnings) == ([], [])
    assert served(project, "port") == ["The staging port is 8080."]
    assert len(project.api.keys_list().keys) == 1


def test_a_fork_is_chosen_between(project, forger, port):
    first = forger.receipts_of(port)
    for text in ("The staging port is 7070.", GOOD):
        forger.memory(forger.admin, port, text, after=first)
    assert the_remedy(project) == Remedy.CHOOSE
    follow(project, Remedy.CHOOSE)
    assert project.api.verify() and served(project, "port") == [GOOD]


def test_what_has_no_effect_is_deleted(project, forger, stranger, port):
    forger.change(stranger, port, None)
    forger.write("traces/notes.txt", "stray")
    warnings = project.api.verify().warnings
    assert [warning.remedy for warning in warnings] == [Remedy.DELETE] * 2
    for warning in warnings:
        (project.path / warning.path).unlink()
    assert astuple(project.api.verify())[:3] == (True, [], [])


@pytest.mark.parametrize("is_pinned", [True, False])
def test_a_root_is_accepted(project, forger, stranger, approver, is_pinned):
    replaces = {"replaces": forger.root} if is_pinned else {}
    root = forger.policy(stranger, [], stranger.entry(admin=True), store=None, write=is_pinned, **replaces)
    if not is_pinned:
        shutil.rmtree(approver.home / "engram" / "pins")
    assert the_remedy(project) == (Remedy.ACCEPT if is_pinned else Remedy.ACCEPT_ONE)
    follow(project, the_remedy(project), ROOT=forger.root)
    assert project.api.verify()
    assert project.api.keys_list().store_id == (root if is_pinned else forger.root)


def test_a_dispute_is_picked(project, forger, member):
    [joined] = project.api.keys_add(member.name, member.public, admin=True, force=True).receipts
    [removal] = project.api.keys_remove(member.name, force=True).receipts
    forger.policy(member, [joined], member.entry(admin=True), write=False)
    assert the_remedy(project) == Remedy.PICK
    follow(project, Remedy.PICK, RECEIPT=removal)
    [warning] = project.api.verify().warnings
    follow(project, warning.remedy)
    assert astuple(project.api.verify())[:3] == (True, [], [])
    assert [key.name for key in project.api.keys_list().keys] == [forger.admin.name]


def test_a_root_that_is_nowhere_is_replaced(project, forger, port):
    forger.path_of(forger.root).unlink()
    shutil.rmtree(project.path / ".git")
    project.git("init", "-q")
    project.commit()
    with pytest.raises(EngramError) as error:
        project.api.restore()
    follow(project, error.value.remedy)
    assert project.api.verify() and len(served(project, "port")) == 1


def test_a_problem_keeps_its_remedy_when_copied():
    problem = Problem("a", "forked", "b", Remedy.APPLY)
    assert pickle.loads(pickle.dumps(replace(problem, path="c"))).remedy == Remedy.APPLY
    assert json.loads(json.dumps(asdict(problem)))["remedy"] == Remedy.APPLY


@pytest.mark.parametrize(
    "content",
    ["", "{}", "[]", "[" * 100_000, '{"": {"root": null, "picked": []}}', '{"": {"root": 7, "picked": "ab"}}', "\xff"],
    ids=lambda content: content[:24],
)
def test_a_damaged_pin_file_is_never_taken_for_no_pin(project, approver, port, content):
    [path] = (approver.home / "engram" / "pins").iterdir()
    path.write_bytes(content.encode("latin-1"))
    with pytest.raises(EngramError, match=r"pin file .* is damaged\. Delete it"):
        project.api.search("port")
    path.unlink()
    assert len(served(project, "port")) == 1


def test_two_memories_with_one_key_lead_to_a_choice(project, forger):
    for name in ("first", "second"):
        content = memory_text(name, f"The {name} port is open.").replace("revision:", "key: port\nrevision:")
        forger.write(f"memory/knowledge/{name}.md", content)
        forger.change(forger.admin, name, content)
    [warning] = project.api.verify().warnings
    [conflict] = project.api.conflicts()
    assert conflict.id in follow(project, warning.remedy)
    project.api.resolve(conflict.id, "It is right", keep="first", ask=lambda _: Answer("accept"))
    assert astuple(project.api.verify())[:3] == (True, [], [])


@pytest.mark.parametrize("spelling", ["bom and crlf", "capitals"])
def test_a_policy_as_an_editor_saves_it_can_be_signed_and_changed(project, member, spelling):
    path = project.store / "policies/policy.yaml"
    text = path.read_text().replace("priority: 100\n", "priority: 100\n    approvals: 2\n")
    if spelling == "capitals":
        text = re.sub(r"(?m)^(format|approvers|sources|actors| +approvals):", lambda match: match[0].upper(), text)
    else:
        text = "\ufeff" + text.replace("\n", "\r\n")
    path.write_bytes(text.encode())
    project.api.policy_apply(force=True)
    project.api.keys_add(member.name, member.public, force=True)
    project.api.actor_add("scout", force=True)
    policy = project.api.policy_show().policy
    assert (policy["format"], policy["sources"]["governance"]["approvals"], len(policy["approvers"])) == (2, 2, 2)
    assert project.api.verify()
