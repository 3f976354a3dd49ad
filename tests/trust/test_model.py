"""Random histories on real branches, against a small model of what may be served."""

import contextlib
import functools
import itertools
import os
import re
import shutil

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from support.advice import commands_in, follow, run
from support.forgery import Key, memory_text
from support.model import Model
from support.people import Checkout

from engram import Engram
from engram.errors import EngramError
from engram.gates.reply import Answer
from engram.trust.problems import Remedy

# A longer search: ENGRAM_TEST_HISTORIES=60 pytest tests/trust/test_model.py
HISTORIES = int(os.environ.get("ENGRAM_TEST_HISTORIES", 3))
SEED = int(os.environ.get("ENGRAM_TEST_SEED", 1))
PICK = st.integers(0, 99)
SIDE = st.sampled_from(["ours", "theirs", "patience"])
YES = {"ask": lambda _: Answer("accept")}
MEMBER, ENDORSER = Key("member"), Key("endorser")


def one_of(things, choice):
    return things[choice % len(things)]


def marker_in(path):
    return re.findall(r"The marker \w+ \d+\.", path.read_text())[-1]


def only_if(condition):
    """Makes a move do nothing where it cannot be made.

    Hypothesis wants a precondition to be the same in each replay, but git's merges depend on receipts' names, which
    hash the time.
    """

    def decorate(move):
        @functools.wraps(move)
        def guarded(self, **arguments):
            if condition(self):
                move(self, **arguments)

        return guarded

    return decorate


class Team(RuleBasedStateMachine):
    """An admin, an endorser, and a member whose key may be removed. Every move ends in a commit."""

    def __init__(self, checkout, signing_as):
        super().__init__()
        self.checkout, self.api, self.signing_as = checkout, checkout.api, signing_as
        self.branches, self.numbers, self.signed = ["main"], itertools.count(), {}
        self.start = checkout.git("rev-parse", "HEAD")
        # Each policy signed since the member's removal, with the receipts of theirs that the admin meant to keep.
        self.removals = {}
        self.api.keys_add(MEMBER.name, MEMBER.public, force=True)
        self.look()
        self.approve(by_member=True, guarded=False)
        self.add_actor()
        self.branch()
        self.update(choice=0, by_member=True)
        self.switch(choice=0)

    def look(self, after_signing=True):
        if after_signing:
            for path in self.checkout.store.glob("traces/receipts/*/*"):
                self.signed.setdefault(path.name, path.read_text())
        self.model = Model(self.checkout.store, self.signed)
        receipts = self.checkout.store.glob("traces/receipts/*/*")
        if any(path.name not in self.model.receipts for path in receipts):
            # A search hashes only the receipts that sign its hits. It takes `status` to notice damage to the others.
            assert self.api.status().problems

    def moved(self):
        """Commits whatever git or an editor has left, conflict markers and all."""
        self.checkout.commit()
        self.look(after_signing=False)

    def combine(self, *arguments):
        """Runs a merge, revert or cherry-pick, whatever its conflicts."""
        if self.checkout.process("git", *arguments, status=None).returncode < 0:
            # Git 2.39 can fail an assertion of its own while it follows renamed folders.
            (self.checkout.path / ".git/index.lock").unlink(missing_ok=True)
        self.moved()

    def meant_to_keep(self):
        """Returns the member's receipts that may count, or None if no policy here knows of their removal."""
        kept = [self.removals[name] for name in self.model.receipts if name in self.removals]
        return set.union(*kept) if kept else None

    def signing(self, act):
        """Does something that may sign. A policy signed after a removal has to uphold it."""
        kept, before = self.meant_to_keep(), set(self.signed)
        result = act()
        self.look()
        for name in self.signed.keys() - before:
            if kept is not None and self.model.receipts[name]["kind"] == "policy":
                self.removals[name] = kept
        return result

    def sign(self, by_member, approve):
        """Runs `approve(text)` with one key or the other. What it signs is served, or waits for a second person."""
        text = f"The marker reads {next(self.numbers)}."
        if by_member and self.model.may_sign(MEMBER.public):
            with self.signing_as(MEMBER):
                plan = self.signing(lambda: approve(text))
        else:
            plan = self.signing(lambda: approve(text))
        assert plan.outcome == "written", plan
        assert (text in map(marker_in, self.model.served())) != bool(plan.unendorsed)

    def policy_is_signed(self):
        return self.api.policy_show().applied

    def some_receipt(self, choice):
        """Picks any but the root, by when it was signed: names differ from run to run."""
        receipts = self.model.receipts
        return one_of(sorted(receipts, key=lambda name: receipts[name]["time"])[1:], choice)

    def earlier_commit(self, choice, *revisions):
        commits = self.checkout.git("rev-list", "--topo-order", *revisions, f"^{self.start}").split()
        return one_of(commits, choice)

    @rule(by_member=st.booleans(), guarded=st.booleans())
    def approve(self, by_member, guarded):
        where = {"source": "governance", "actor": "dispatcher"} if guarded else {}
        self.sign(by_member, lambda text: self.api.save("knowledge", f"{text} | VERDICT: add", **where, **YES))

    @rule(choice=PICK, by_member=st.booleans())
    @only_if(lambda self: self.model.served())
    def update(self, choice, by_member):
        old = one_of(self.model.served(), choice)
        self.sign(by_member, lambda text: self.api.edit(old.stem, old.read_text().replace(marker_in(old), text), **YES))

    @rule(choice=PICK, by_member=st.booleans())
    @only_if(lambda self: self.model.served())
    def supersede(self, choice, by_member):
        old = one_of(self.model.served(), choice)
        where = {"source": "governance", "actor": "dispatcher"} if "governance" in old.read_text() else {}
        self.sign(
            by_member, lambda text: self.api.save("knowledge", f"{text} | SUPERSEDES: {old.stem}", **where, **YES)
        )
        assert old not in self.model.served()

    @rule(by_member=st.booleans())
    def endorse(self, by_member):
        with self.signing_as(MEMBER if by_member else ENDORSER):
            self.signing(lambda: self.api.endorse(**YES))

    @rule()
    @only_if(policy_is_signed)
    def add_actor(self):
        self.signing(lambda: self.api.actor_add(f"scout{next(self.numbers)}", force=True))

    @rule(keep=st.booleans())
    @only_if(lambda self: self.model.may_sign(MEMBER.public) and self.policy_is_signed())
    def revoke(self, keep):
        before = self.model.served()
        theirs = {name for name, receipt in self.model.receipts.items() if receipt["key"] == MEMBER.public}
        [name] = self.signing(lambda: self.api.keys_remove(MEMBER.name, revoke=not keep, force=True)).receipts
        self.removals[name] = theirs if keep else set()
        assert not keep or self.model.served() == before

    @rule()
    @only_if(lambda self: len(self.branches) < 3)
    def branch(self):
        self.branches.append(f"branch-{len(self.branches)}")
        self.checkout.git("switch", "-qc", self.branches[-1])

    def other_branch(self, choice):
        here = self.checkout.git("branch", "--show-current")
        return one_of([name for name in self.branches if name != here], choice)

    @rule(choice=PICK)
    def switch(self, choice):
        self.checkout.git("switch", "-q", self.other_branch(choice))
        self.look(after_signing=False)

    @rule(choice=PICK, squash=st.booleans(), side=SIDE)
    def merge(self, choice, squash, side):
        how = "--squash" if squash else "--no-edit"
        self.combine("merge", how, "-X", side, self.other_branch(choice))

    @rule(choice=PICK, side=SIDE)
    def revert(self, choice, side):
        self.combine("revert", "-n", "-m", "1", "-X", side, self.earlier_commit(choice, "HEAD"))

    @rule(choice=PICK, side=SIDE)
    def cherry_pick(self, choice, side):
        self.combine("cherry-pick", "-n", "-m", "1", "-X", side, self.earlier_commit(choice, "--all"))

    @rule(choice=PICK, part=st.sampled_from(["memory", "traces", "policies"]))
    def check_out_a_part(self, choice, part):
        commit = self.earlier_commit(choice, "--all")
        self.checkout.git("restore", "--source", commit, "--", self.checkout.store / part)
        self.moved()

    @rule(choice=PICK)
    @only_if(lambda self: len(self.model.receipts) > 1)
    def leave_out_a_receipt(self, choice):
        """A sparse checkout of all but one receipt."""
        self.checkout.git("sparse-checkout", "set", "--no-cone", "/*", f"!{self.some_receipt(choice)}")
        self.look(after_signing=False)
        self.only_what_the_model_allows_is_served()
        self.checkout.git("sparse-checkout", "disable")
        self.look(after_signing=False)

    @rule()
    def leave_out_the_store(self):
        """A sparse checkout without the store, in which `init` makes no second root."""
        head = self.checkout.git("rev-parse", "HEAD")
        self.checkout.git("sparse-checkout", "set", "--cone", "docs")
        with pytest.raises(EngramError):
            Engram.init(self.checkout.path)
        with contextlib.chdir(self.checkout.path), pytest.raises(EngramError) as advice:
            self.checkout.api.search("marker")
        run(self.checkout, commands_in(str(advice.value))[0])
        self.only_what_the_model_allows_is_served()
        assert self.checkout.git("rev-parse", "HEAD") == head
        self.checkout.git("sparse-checkout", "disable")

    @rule(option=st.sampled_from(["--depth=1", "--filter=blob:none"]))
    def clone_a_part(self, option):
        place = self.checkout.path.with_name(f"{self.checkout.path.name}-clone-{next(self.numbers)}")
        clone = self.checkout.person.clone(self.checkout, place, option)
        assert sorted(hit.id for hit in clone.api.search("marker", limit=100).hits) == self.served_ids()

    @rule(choice=PICK, how=st.sampled_from(["edit", "delete", "damage a receipt"]))
    @only_if(lambda self: self.model.served())
    def tamper(self, choice, how):
        path = one_of(self.model.served(), choice)
        if how == "delete":
            path.unlink()
        elif how == "edit":
            path.write_text(path.read_text().replace("reads", "lies"))
        else:
            name = self.some_receipt(choice)
            self.checkout.write(self.checkout.store / f"traces/receipts/{name[:2]}/{name}", self.signed[name] + "\n")
        self.moved()

    @rule()
    def follow_the_advice(self):
        """Takes the first printed remedy, again and again. The store must come to verify."""
        for _ in range(12):
            problems = self.api.verify().problems
            if not problems:
                return
            # Receipts and the policy explain the rest, so a person starts with those.
            problem = min(
                problems, key=lambda p: (p.remedy not in (Remedy.RESTORE, Remedy.APPLY), "/memory/" in p.path)
            )
            self.take(problem.remedy, [p for p in problems if p.remedy == problem.remedy and "/memory/" in p.path])
            self.only_what_the_model_allows_is_served()
        raise AssertionError(self.api.verify().problems)

    def take(self, remedy, problems):
        for problem in problems if remedy in (Remedy.REVIEW, Remedy.CHOOSE) else ():
            identifier = os.path.basename(problem.path).removesuffix(".md")
            for path in self.checkout.store.glob(f"memory/*/{identifier}.md"):
                path.unlink()
            if remedy == Remedy.CHOOSE:
                source = self.model.versions(identifier)[0].source
                text = memory_text(identifier, f"The marker reads {next(self.numbers)}.", source)
                self.checkout.write(self.checkout.store / f"memory/knowledge/{identifier}.md", text)
        self.moved()
        if remedy == Remedy.ENDORSE:
            with self.signing_as(ENDORSER):
                self.signing(lambda: follow(self.checkout, remedy))
        else:
            self.signing(lambda: follow(self.checkout, remedy))
        self.moved()

    def served_ids(self):
        return sorted(path.stem for path in self.model.served())

    @invariant()
    def only_what_the_model_allows_is_served(self):
        found = self.api.search("marker", limit=100)
        assert sorted((hit.id, hit.text) for hit in found.hits) == sorted(
            (path.stem, marker_in(path)) for path in self.model.served()
        )
        problems = {os.path.abspath(problem.path): problem.status for problem in self.api.verify().problems}
        for path, status in self.model.statuses().items():
            # The model parses nothing, so it cannot tell when conflict markers have broken the frontmatter.
            assert problems.get(str(path), "ok") == status or "<<<<<<<" in path.read_text(), (path, status, problems)
        assert list(problems.values()).count("stranded") == len(self.model.limiting)
        assert found.warnings or not self.model.limiting

        kept = self.meant_to_keep()
        if kept is not None:
            assert MEMBER.public not in [key.key for key in self.api.keys_list().keys]
            for path in self.model.served():
                version = self.model.current(path.stem)[1]
                assert version.key != MEMBER.public or version.receipt in kept


@pytest.fixture
def new_team(project, signing_as, tmp_path):
    project.git("config", "uploadpack.allowFilter", "true")
    project.api.keys_add(ENDORSER.name, ENDORSER.public, force=True)
    policy = project.store / "policies/policy.yaml"
    policy.write_text(policy.read_text().replace("priority: 100\n", "priority: 100\n    approvals: 2\n"))
    project.api.policy_apply(force=True)
    copies = itertools.count()

    @seed(SEED)
    def new_team():
        copy = shutil.copytree(project.path, tmp_path / f"copy-{next(copies)}")
        return Team(Checkout(project.person, copy), signing_as)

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
        (team.merge, {"choice": 0, "squash": False, "side": "ours"}),
        (team.follow_the_advice, {}),
        (team.approve, {"by_member": True, "guarded": True}),
        (team.endorse, {"by_member": False}),
        (team.add_actor, {}),
        (team.revoke, {"keep": False}),
        (team.revert, {"choice": 1, "side": "ours"}),
        (team.clone_a_part, {"option": "--depth=1"}),
        (team.follow_the_advice, {}),
        (team.update, {"choice": 0, "by_member": False}),
        (team.check_out_a_part, {"choice": 1, "part": "memory"}),
        (team.tamper, {"choice": 0, "how": "edit"}),
        (team.leave_out_a_receipt, {"choice": 0}),
        (team.leave_out_the_store, {}),
        (team.switch, {"choice": 0}),
        (team.cherry_pick, {"choice": 2, "side": "theirs"}),
        (team.merge, {"choice": 0, "squash": True, "side": "patience"}),
        (team.follow_the_advice, {}),
    ]:
        step(**arguments)
        team.only_what_the_model_allows_is_served()
        seen.update(team.model.statuses().values(), ["stranded"] if team.model.limiting else [])
    assert seen >= {"ok", "modified", "replayed", "forked", "revoked", "unendorsed", "stranded"}
