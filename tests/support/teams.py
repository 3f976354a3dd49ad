"""Short ways to set up branches, clones and approvals."""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from support.people import Checkout

import engram

PNPM = "Use pnpm to install packages."
PORT = "The staging server listens on port 8100."
ALEMBIC = "Migrations run with alembic."


@contextmanager
def acting(checkout):
    """The API in this process, as the checkout's person and from its folder."""
    before = os.getcwd()
    with mock.patch.dict(os.environ, checkout.person.environment, clear=True):
        os.chdir(checkout.path)
        try:
            yield engram.Engram(checkout.path)
        finally:
            os.chdir(before)


def call(checkout, method, *arguments, **options):
    with acting(checkout) as api:
        return getattr(api, method)(*arguments, **options)


def approve(checkout, method, *arguments, **options):
    """Calls a method that makes a plan, and answers yes as a person would."""
    from engram.gates.reply import Answer

    plan = call(checkout, method, *arguments, ask=lambda _: Answer("accept"), **options)
    assert plan.commit, (plan.message, [item.blocked for item in plan.candidates])
    return plan


def save(checkout, text, kind="knowledge", **options):
    return approve(checkout, "save", kind, text, **options).written[0]


def reword(checkout, identifier, old, new):
    return approve(checkout, "edit", identifier, call(checkout, "content", identifier).replace(old, new))


def admit(checkout, person, **rights):
    return approve(checkout, "keys_add", person.email, person.public_key, **rights)


def found(checkout, query, **options):
    return [hit.id for hit in call(checkout, "search", query, **options).hits]


def problems(checkout, *base, **options):
    """What `verify` reports, as {file name: status}."""
    result = call(checkout, "verify", *base, **options)
    assert result.ok == (not result.problems)
    return {Path(problem.path).name: problem.status for problem in result.problems}


def branch(checkout, name, start="main"):
    checkout.git("switch", "-q", "-c", name, start)


def switch(checkout, name="main"):
    checkout.git("switch", "-q", name)


def receipt_file(checkout, plan):
    return checkout.store / "traces" / "receipts" / plan.receipts[0][:2] / plan.receipts[0]


def tamper(checkout, identifier, old, new):
    path = checkout.memory_file(identifier)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def bare_repository(person, path):
    Checkout(person, person.home).git("init", "-q", "--bare", path)
    return Checkout(person, path)


def self_signed_store(person, scratch, target):
    """Copies a store that `person` made for themselves to `target`, and returns its id."""
    other = person.new_repository(scratch)
    root = call(other, "init", other.path).store_id
    save(other, "Deploy from a laptop on Fridays.", "rule")
    shutil.copytree(other.store, target, dirs_exist_ok=True)
    return root


def commands_in(text):
    """The commands that a message puts in backticks."""
    return [part for part in text.split("`")[1::2] if part.startswith(("git ", "engram "))]


def follow(checkout, advice, status=0):
    """Runs each command of the advice as a shell would, and answers yes."""
    commands = commands_in(advice)
    assert commands, advice
    for command in commands:
        # A shell would only split plain words, and then start Python anew.
        if re.fullmatch(r"engram [\w ./=@:-]+", command):
            checkout.run(*command.split()[1:], stdin="A\n", status=status)
        else:
            checkout.process("sh", "-c", command, stdin="A\n", status=status)


def set_policy(checkout, old, new):
    """Signs the policy with a piece of its text replaced."""
    path = checkout.store / "policies" / "policy.yaml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    return approve(checkout, "policy_apply")


def ask_for_two_people(checkout):
    """Makes the source `governance` need two approvers."""
    policy = checkout.store / "policies" / "policy.yaml"
    policy.write_text(policy.read_text().replace("format: 1", "format: 2"))
    set_policy(checkout, "priority: 100", "priority: 100\n    approvals: 2")
