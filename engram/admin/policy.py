"""Showing, checking and signing the policy file, and adding an actor."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

from engram.admin.policy_plans import check_exceptions, plan_apply, plan_policy_edit, policy_name, policy_on_disk
from engram.admin.results import ShownPolicy, ValidPolicy
from engram.approval.consent import ConsentOptions, read_consent
from engram.approval.flow import seek_approval
from engram.approval.inbox import keep_edit
from engram.approval.plan import Revisions
from engram.approval.results import Outcome, Plan
from engram.errors import Refused
from engram.formats.layout import POLICY_PATH
from engram.formats.policy import PRIVATE_SOURCE
from engram.formats.policy_text import key_as_written, parse_policy, with_needed_format
from engram.formats.writing import rewritten
from engram.git.location import shown_path
from engram.git.repository import unfinished_operation
from engram.index.database import OpenStore
from engram.recall.view import Stores, View
from engram.text import content_hash
from engram.trust import inspection


def plan_actor(view: View, name: str, like: str) -> Plan:
    policy = view.policy
    source = f"{name}-private"
    if like not in policy.actors:
        raise Refused(f"There is no actor `{like}` to copy. The policy has {', '.join(policy.actors)}.")
    if name in policy.actors or source in policy.sources:
        raise Refused(f"The policy already has `{name}`. Choose another name.")
    model = policy.actors[like]
    owned = [n for n, s in policy.sources.items() if s.owner == like]
    closed = {n for n, s in policy.sources.items() if s.exclusive}
    # A wildcard would reach its peers' private sources.
    reads = ["private", "team", "public"] if "*" in model.reads else [*model.reads, *owned]
    proposes = list(policy.sources) if "*" in model.proposes else [*model.proposes, *owned]
    actor: dict[str, Any] = {
        "reads": [entry for entry in dict.fromkeys(reads) if entry not in closed],
        "proposes": [entry for entry in dict.fromkeys(proposes) if entry not in closed],
        **({"promotes": True} if model.promotes else {}),
    }
    own = {
        "priority": view.source(PRIVATE_SOURCE).priority,
        "owner": name,
        "visibility": "private",
        "exclusive": True,
    }

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        document[key_as_written("sources", document)][node(source)] = node(own)
        document[key_as_written("actors", document)][node(name)] = node(actor)

    return plan_policy_edit(view.open_stores[0], edit, f"Add the actor {name}")


def policy_show(stores: Stores, *, personal: bool = False) -> ShownPolicy:
    """Returns the signed policy in force, and whether the file differs from it."""

    def read(view: View) -> ShownPolicy:
        opened = _chosen(view, personal)
        authority = opened.index.authority
        texts = list(authority.heads.values())
        if authority.stranded:
            # The signed text would show rights that a stranded policy has taken away.
            texts = [rewritten(texts[0], authority.policy)]
        problems = inspection.policy_problems(authority, opened.index.file_hash(POLICY_PATH))
        return ShownPolicy(
            store_id=authority.root,
            path=policy_name(opened),
            applied=not problems,
            policy=authority.policy.data,
            text="\n---\n".join(texts),
            problems=[replace(problem, path=shown_path(opened.store.file(problem.path))) for problem in problems],
        )

    return stores.read(read)


def policy_validate(stores: Stores, *, personal: bool = False) -> ValidPolicy:
    """Checks the policy file against its schema and itself. It is refused if it fails."""
    shown = policy_show(stores, personal=personal)
    text = stores.read(lambda view: policy_on_disk(_chosen(view, personal)))
    policy = parse_policy(with_needed_format(text, shown.path), shown.path)
    stores.read(lambda view: check_exceptions(_chosen(view, personal), policy))
    return ValidPolicy(ok=True, path=shown.path, applied=shown.applied)


def policy_apply(stores: Stores, *, personal: bool = False, **consent: Unpack[ConsentOptions]) -> Plan:
    """Plans the edits in the policy file, for an admin to sign."""
    checked = read_consent(consent)
    unsigned = ""

    def build(view: View, _: Revisions) -> Plan:
        nonlocal unsigned
        opened, unsigned = _chosen(view, personal), ""
        if opened.index.file_hash(POLICY_PATH) not in opened.index.authority.accepted.values():
            with suppress(Refused):
                unsigned = policy_on_disk(opened)
        return plan_apply(opened)

    plan = seek_approval(stores, build, checked)
    if not plan.receipts or not plan.policy:
        return plan
    store, signed = plan.policy.store, plan.policy.text
    if not plan.commit:
        operation = unfinished_operation(store)
        plan = plan.ended(Outcome.WRITTEN, f"Signed and staged the policy. Finish with `git {operation} --continue`.")
    if unsigned and not _says_the_same(unsigned, signed):
        copy = keep_edit(store, "policy.yaml", unsigned)
        return replace(plan, message=f"{plan.message} The file as it was is kept as {copy}.")
    return plan


def _says_the_same(edited: str, signed: str) -> bool:
    try:
        return content_hash(with_needed_format(edited, POLICY_PATH)) == content_hash(signed)
    except Refused:
        return False


def actor_add(stores: Stores, name: str, like: str = "agent", **consent: Unpack[ConsentOptions]) -> Plan:
    """Adds an actor with the rights of another, and a private source of its own."""
    return seek_approval(stores, lambda view, _: plan_actor(view, name, like), read_consent(consent))


def _chosen(view: View, personal: bool) -> OpenStore:
    if personal and not view.open_stores[-1].store.personal:
        raise Refused("There is no personal store yet. It is made when you first save with --scope global.")
    return view.open_stores[-1 if personal else 0]
