"""Random histories on real branches, against a small model of what may be served."""

import itertools
import os
import shutil
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from support.forgery import memory_text, reported
from support.people import Checkout

from engram.gates.reply import Answer

# A longer search: ENGRAM_TEST_HISTORIES=200 pytest tests/trust/test_model.py
HISTORIES = int(os.environ.get("ENGRAM_TEST_HISTORIES", 4))
PICK = st.integers(0, 99)


class Version(NamedTuple):
    id: str
    text: str
    active: bool
    by_member: bool
    number: int
    follows: frozenset[int]
    content: str


class Branch(NamedTuple):
    versions: frozenset[Version] = frozenset()
    # The versions that stayed good when the member's key was removed. None while it is not.
    kept: frozenset[Version] | None = None

    def heads(self, identifier):
        versions = [version for version in self.versions if version.id == identifier]
        return [version for version in versions if not any(version.number in other.follows for other in versions)]

    def status(self, identifier):
        head, *others = self.heads(identifier)
        if others:
            return "forked"
        return "revoked" if head.by_member and self.kept is not None and head not in self.kept else "ok"

    def merged(self, other):
        return Branch(self.versions | other.versions, other.kept if self.kept is None else self.kept)


class Team(RuleBasedStateMachine):
    def __init__(self, checkout, member, member_key, monkeypatch):
        super().__init__()
        self.checkout, self.member, self.member_key, self.monkeypatch = checkout, member, member_key, monkeypatch
        self.branches, self.here, self.tampered = {"main": Branch()}, "main", {}
        self.numbers = itertools.count()
        self.approve(by_member=True)
        self.approve(by_member=False)
        self.branch()
        self.update(choice=0, by_member=True)
        self.switch(choice=0)

    @property
    def model(self):
        return self.branches[self.here]

    def statuses(self):
        return {version.id: self.model.status(version.id) for version in self.model.versions} | self.tampered

    def current(self):
        """The versions that may be served."""
        heads = (self.model.heads(name)[0] for name, status in self.statuses().items() if status == "ok")
        return sorted((version for version in heads if version.active), key=lambda version: version.number)

    def pick(self, choice):
        return self.current()[choice % len(self.current())]

    def sign(self, by_member, approve):
        """Runs `approve(text)` with one key or the other. Returns the plan, and what records a version of it."""
        by_member = by_member and self.model.kept is None
        text = f"The marker reads {next(self.numbers)}."
        with self.monkeypatch.context() as patch:
            if by_member:
                patch.setenv("ENGRAM_KEY", self.member_key)
            plan = approve(text)
        assert plan.outcome == "written", plan

        def record(identifier, active=True):
            follows = frozenset(version.number for version in self.model.versions if version.id == identifier)
            content = self.checkout.memory_file(identifier).read_text()
            version = Version(identifier, text, active, by_member, next(self.numbers), follows, content)
            self.branches[self.here] = self.model._replace(versions=self.model.versions | {version})

        return plan, record

    def save(self, candidate):
        return self.checkout.api.save_session(f"TYPE: knowledge | TEXT: {candidate}", ask=lambda _: Answer("accept"))

    @rule(by_member=st.booleans())
    def approve(self, by_member):
        plan, record = self.sign(by_member, lambda text: self.save(f"{text} | VERDICT: add"))
        record(*plan.written)

    @precondition(lambda self: self.current())
    @rule(choice=PICK, by_member=st.booleans())
    def update(self, choice, by_member):
        old, api = self.pick(choice), self.checkout.api
        _, record = self.sign(
            by_member, lambda text: api.edit(old.id, api.content(old.id).replace(old.text, text), force=True)
        )
        record(old.id)

    @precondition(lambda self: self.current())
    @rule(choice=PICK, by_member=st.booleans())
    def supersede(self, choice, by_member):
        old = self.pick(choice)
        plan, record = self.sign(by_member, lambda text: self.save(f"{text} | SUPERSEDES: {old.id}"))
        record(*plan.written)
        record(old.id, active=False)

    @precondition(lambda self: {"forked", "revoked"} & set(self.statuses().values()))
    @rule(by_member=st.booleans())
    def settle(self, by_member):
        identifier = min(name for name, status in self.statuses().items() if status in ("forked", "revoked"))

        def only_that(plan):
            return Answer("accept", tuple(item.n for item in plan.candidates if item.id == identifier))

        def review(text):
            for path in self.checkout.store.glob(f"memory/*/{identifier}.md"):
                path.unlink()
            self.checkout.write(
                self.checkout.store / f"memory/knowledge/{identifier}.md", memory_text(identifier, text)
            )
            self.checkout.git("add", "-A", "--", f"*/{identifier}.md")
            self.checkout.git("commit", "-qm", "Settle")
            return self.checkout.api.review(ask=only_that)

        self.sign(by_member, review)[1](identifier)

    @precondition(lambda self: len(self.branches) < 3)
    @rule()
    def branch(self):
        name = f"branch-{len(self.branches)}"
        self.checkout.git("switch", "-qc", name)
        self.branches[name], self.here = self.model, name

    def other_branch(self, choice):
        self.checkout.git("reset", "-q", "--hard")
        self.tampered = {}
        others = [name for name in self.branches if name != self.here]
        return others[choice % len(others)]

    @rule(choice=PICK)
    def switch(self, choice):
        self.here = self.other_branch(choice)
        self.checkout.git("switch", "-q", self.here)

    @rule(choice=PICK, squash=st.booleans())
    def merge(self, choice, squash):
        other = self.other_branch(choice)
        merge = self.checkout.process(
            "git", "merge", "--squash" if squash else "--no-edit", "-X", "ours", other, status=None
        )
        self.checkout.commit()
        # Git knows nothing of versions: after a squash or a conflict it can leave the older file.
        if squash or merge.returncode or "Auto-merging" in merge.stdout:
            self.checkout.api.restore()
            self.checkout.commit()
        self.branches[self.here] = self.model.merged(self.branches[other])

    @precondition(lambda self: self.current())
    @rule(choice=PICK, status=st.sampled_from(["modified", "missing", "replayed"]))
    def tamper(self, choice, status):
        version = self.pick(choice)
        path = self.checkout.memory_file(version.id)
        if status == "missing":
            path.unlink()
        elif status == "replayed" and version.follows:
            path.write_text(next(old.content for old in self.model.versions if old.number == min(version.follows)))
        else:
            path.write_text(path.read_text().replace("reads", "lies:"))
            status = "modified"
        self.tampered[version.id] = status

    @precondition(lambda self: not self.tampered and all(b.kept is None for b in self.branches.values()))
    @rule(keep=st.booleans())
    def revoke(self, keep):
        self.checkout.api.keys_remove(self.member.name, revoke=not keep, force=True)
        self.branches[self.here] = self.model._replace(kept=self.model.versions if keep else frozenset())

    @invariant()
    def only_what_the_model_allows_is_served(self):
        hits = self.checkout.api.search("marker", limit=100).hits
        assert sorted((hit.id, hit.text) for hit in hits) == sorted((v.id, v.text) for v in self.current())
        bad = {name: status for name, status in self.statuses().items() if status != "ok"}
        assert {name: status for name, status in reported(self.checkout).items() if name != "receipt"} == bad


@pytest.fixture
def new_team(project, member, monkeypatch, tmp_path):
    project.api.keys_add(member.name, member.public, force=True)
    key, copies = member.save(tmp_path), itertools.count()

    @seed(1)
    def new_team():
        copy = shutil.copytree(project.path, tmp_path / f"copy-{next(copies)}")
        return Team(Checkout(project.person, copy), member, key, monkeypatch)

    return new_team


def test_random_histories_follow_the_model(new_team):
    limits = settings(
        max_examples=HISTORIES,
        stateful_step_count=25,
        database=None,
        deadline=None,
        phases=["generate"],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(new_team, settings=limits)


def test_a_history_with_every_step_and_status_follows_the_model(new_team):
    """A few random histories may miss some, whatever the seed."""
    team, seen = new_team(), set()
    for step, arguments in [
        (team.supersede, {"choice": 0, "by_member": False}),
        (team.merge, {"choice": 0, "squash": False}),
        (team.settle, {"by_member": True}),
        (team.revoke, {"keep": False}),
        (team.settle, {"by_member": False}),
        (team.tamper, {"choice": 2, "status": "replayed"}),
        (team.tamper, {"choice": 0, "status": "missing"}),
        (team.tamper, {"choice": 0, "status": "modified"}),
        (team.switch, {"choice": 0}),
        (team.approve, {"by_member": True}),
        (team.merge, {"choice": 0, "squash": True}),
    ]:
        step(**arguments)
        team.only_what_the_model_allows_is_served()
        seen.update(team.statuses().values())
    assert seen == {"ok", "modified", "missing", "replayed", "forked", "revoked"}
