"""Adding an upstream to the policy, and removing it. An admin signs each, with the copy, as one commit."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from engram.admin.copy import remove_empty_folders, writes_for
from engram.admin.policy_plans import plan_policy_edit
from engram.admin.upstreams import Fetched, fetch_store
from engram.approval.consent import Consent
from engram.approval.flow import Build, seek_approval
from engram.approval.plan import Plan, Revisions
from engram.errors import Refused
from engram.formats.policy import Policy, Upstream
from engram.gates.secrets import find_secrets
from engram.git.location import Store, shown_path
from engram.index.open_store import OpenStore
from engram.recall.stores import Stores
from engram.recall.view import View
from engram.text import count, one_line
from engram.trust import upstreams


def upstream_add(stores: Stores, name: str, url: str, *, root: str | None = None, consent: Consent) -> Plan:
    """Fetches and verifies a store, and plans its entry and its copy. A name that is in use gets this URL and root."""
    workspace_of(stores)
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise Refused(f"`{one_line(name, 80)}` cannot name an upstream. Use up to 64 of a to z, digits, `-` and `_`.")
    if root is not None:
        root = root.strip().lower()
        if not re.fullmatch(r"[0-9a-f]{64}", root):
            raise Refused("--root takes a store's whole id, of 64 hex digits. `engram keys list` prints it there.")
    if find_secrets(url):
        raise Refused("That URL holds a token, and the policy would publish it. Leave that to git's credential helper.")
    earlier = signed_policy(stores).upstreams.get(name)
    if root is None and earlier:
        root = earlier.root
    # The plan is built again under the lock, where nothing should wait for the network.
    fetched = fetch_store(url, root, stores.folder)
    if fetched.is_personal:
        raise Refused(
            f"The store at {one_line(url)} holds personal memory, and an upstream is committed here whole. "
            "Save what the team should have in a project's store, and add that."
        )

    def build(view: View, _: Revisions) -> Plan:
        return _plan_entry(view.open_stores[0], name, url, fetched, is_expected=root is not None)

    return _approved(stores, build, consent)


def upstream_remove(stores: Stores, name: str, *, consent: Consent) -> Plan:
    """Plans to take an upstream out of the policy, and to delete its copy."""
    store = workspace_of(stores)

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        del document["upstreams"][name]
        if not document["upstreams"]:
            del document["upstreams"]

    def build(view: View, _: Revisions) -> Plan:
        opened = view.open_stores[0]
        entry_of(opened.index.authority.policy, name)
        plan = _with_files(plan_policy_edit(opened, edit, f"Remove the upstream {name}"), writes_for(store, name, {}))
        plan.notices.append("Its memory and its guards will stop here, and its copy will be deleted.")
        return plan

    return _approved(stores, build, consent)


def workspace_of(stores: Stores) -> Store:
    store = stores.existing()[0]
    if store.personal:
        raise Refused("Only a project's store can have upstreams, and there is none here. Run `engram init`.")
    return store


def signed_policy(stores: Stores) -> Policy:
    return stores.read(lambda view: view.open_stores[0].index.authority.policy)


def entry_of(policy: Policy, name: str) -> Upstream:
    if name not in policy.upstreams:
        known = ", ".join(policy.upstreams) or "none"
        raise Refused(f"There is no upstream `{one_line(name, 80)}`. The policy has {known}.")
    return policy.upstreams[name]


def _approved(stores: Stores, build: Build, consent: Consent) -> Plan:
    plan = seek_approval(stores, build, consent)
    if plan.commit:
        remove_empty_folders(workspace_of(stores))
    return plan


def _plan_entry(opened: OpenStore, name: str, url: str, fetched: Fetched, is_expected: bool) -> Plan:
    authority, contents = opened.index.authority, fetched.contents
    if contents.root == authority.root:
        raise Refused(f"{one_line(url)} serves this very store. Give the URL of the repository that has the other.")
    for other, entry in authority.policy.upstreams.items():
        if other != name and entry.root == contents.root:
            raise Refused(f"That store is already the upstream `{other}`. To renew it, run `engram upstream update`.")
    earlier = authority.policy.upstreams.get(name)
    if earlier and (earlier.url, earlier.root) == (url, contents.root):
        raise Refused(f"The policy already has `{name}`, with this URL. To renew it, run `engram upstream update`.")

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        if "upstreams" not in document:
            document[node("upstreams")] = node({name: {"url": url, "root": contents.root}})
        elif earlier:
            document["upstreams"][name].update(url=node(url), root=node(contents.root))
        else:
            document["upstreams"][node(name)] = node({"url": url, "root": contents.root})

    subject = f"{'Change' if earlier else 'Add'} the upstream {name}"
    plan = _with_files(plan_policy_edit(opened, edit, subject), writes_for(opened.store, name, fetched.files))
    plan.notices += _what_is_trusted(name, fetched, earlier.excepted if earlier else (), is_expected)
    folder = shown_path(opened.store.file(upstreams.folder_of(name)))
    plan.notices.append(
        f"The whole of it, {count(len(fetched.files), 'file')} with its evidence, "
        f"will be committed to {folder}, for all who can read this repository."
    )
    if upstreams.is_local(url):
        plan.notices.append(
            f"A local URL is never taken from the policy: update it with `engram upstream update {name} URL`."
        )
    return plan


def _what_is_trusted(name: str, fetched: Fetched, excepted: tuple[str, ...], is_expected: bool) -> list[str]:
    contents = fetched.contents
    served = {identifier: memory for identifier, memory in contents.memories.items() if identifier not in excepted}
    lines = [
        f"The store {fetched.place} verifies, and has {count(len(served), 'memory', 'memories')} to serve here.",
        f"Its root: {contents.root}" + ("" if is_expected else ". Confirm that with its admins."),
        f"Its admins: {', '.join(contents.admins)}.",
        "What they let in comes with each update, and needs no key here.",
    ]
    guards = [(identifier, memory) for identifier, memory in served.items() if memory.guard]
    for identifier, memory in guards:
        lines.append(f"Guard {upstreams.qualified_id(name, identifier)}: {' '.join(memory.guard)}")
    if not guards:
        lines.append("It has no guards.")
    return lines


def _with_files(plan: Plan, files: dict[str, str | None]) -> Plan:
    assert plan.policy
    plan.policy = plan.policy._replace(files={**(plan.policy.files or {}), **files})
    return plan
