"""Which root and which policies this clone believes, and the plan that makes a new root."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from engram import limits
from engram.admin.results import Pick, Root
from engram.approval.drafting import Drafter, change_to, item_for
from engram.approval.results import Item, Plan, PolicyChange
from engram.approval.signing import scaffolding
from engram.errors import Refused
from engram.formats.layout import POLICY_PATH, RECEIPTS, receipt_path
from engram.formats.policy_text import default_policy, parse_policy, with_sole_admin
from engram.formats.receipt import Kind, Receipt, fingerprint
from engram.formats.writing import plain_entry, rewritten
from engram.gates.content import check_text
from engram.git import branch
from engram.git.location import Store, shown_path
from engram.git.repository import CommitTree, read_objects
from engram.git.signatures import intact_receipt
from engram.git.tree import FILE, DiskTree, Tree, walk
from engram.index.database import Index, OpenStore, VerifiedMemory
from engram.index.queries import ALL, BAD
from engram.recall.verify import survey
from engram.recall.view import View, pick_id
from engram.text import count, decode, one_line
from engram.trust import policy_chain
from engram.trust.authority import Authority, Disputed, NoRoot, Pin
from engram.trust.policy_chain import granted_by_both

# Whoever makes a root can try many, until one begins like the real one.
_SHORTEST_ROOT = 16
_STAND_IN_KEY = "ssh-ed25519 AAAA"


def accept(store: Store, wanted: str | None, dry_run: bool) -> Root:
    """Pins a root of the store on disk."""
    root = _root_to_accept(store, _policy_receipts(DiskTree(store.path)), wanted, dry_run)
    if root.previous != root.store_id and not dry_run:
        store.pins.write(store.prefix, Pin(root.store_id))
    return root


def accept_branch(offer: branch.Offer, wanted: str | None, dry_run: bool) -> Root:
    """Pins the root of a memory branch, and checks the branch out."""
    if wanted is None:
        raise Refused(
            f"Whoever can push can make {offer.name}. Ask an admin for its id, then: engram trust accept ROOT"
        )
    with read_objects(branch.code_git(offer.place)) as objects:
        receipts = _policy_receipts(CommitTree(objects, objects.listing(offer.commit), ""))
    root = _root_to_accept(offer.place, receipts, wanted, dry_run)
    if not dry_run:
        offer.place.pins.write(offer.place.prefix, Pin(root.store_id))
        branch.pin_and_check_out(offer, root.store_id)
    return replace(root, trusted=not dry_run)


def has_root(store: Store, wanted: str | None) -> bool:
    """Says whether the store has a root that begins so, or any root if none is named."""
    roots = policy_chain.newest_roots(_policy_receipts(DiskTree(store.path)).values())
    return any(root.startswith((wanted or "").strip().lower()) for root in roots)


def _root_to_accept(store: Store, receipts: dict[str, Receipt], wanted: str | None, dry_run: bool) -> Root:
    roots = policy_chain.newest_roots(receipts.values())
    if not roots:
        raise Refused("This store has no root to accept. See `engram verify`.")
    if wanted is not None and len(wanted.strip()) < _SHORTEST_ROOT:
        raise Refused(f"That is too short to be sure of. Give the root's first {_SHORTEST_ROOT} digits or more.")
    matches = [root for root in roots if root.startswith((wanted or "").strip().lower())]
    if not matches:
        raise Refused(f"The root here is {' or '.join(roots)}, not that one. Pull, or ask an admin what happened.")
    if len(matches) > 1:
        raise Refused(f"This store has several roots: {', '.join(roots)}. Name the one that an admin confirms.")
    receipt = receipts[matches[0]]
    signer = policy_chain.root_policy(receipt).approvers[receipt.payload["key"]]
    previous = store.pins.read().get(store.prefix, Pin()).root
    trusted = previous == receipt.name or not dry_run
    return Root(receipt.name, signer.name, fingerprint(signer.key), receipt.payload.get("replaces"), previous, trusted)


def pick(store: Store, wanted: str) -> Pick:
    receipts = _policy_receipts(DiskTree(store.path))
    pins = store.pins.read()
    pin = pins.get(store.prefix, Pin())
    try:
        # Without earlier picks, so that one can be taken back.
        policy_chain.resolve(receipts.values(), Pin(pin.root))
    except Disputed as dispute:
        disputed = dispute.receipts
    else:
        raise Refused("No policies are in dispute, so there is nothing to pick. See `engram verify`.")
    if pins and store.prefix not in pins:
        raise Refused("This is a second store in the repository. Run `engram trust accept` first.")
    name = pick_id(wanted.rpartition("/")[2], sorted(disputed), "disputed policy", "engram verify")
    pin = pin._replace(picked=(*(other for other in pin.picked if other != name), name))
    authority = policy_chain.resolve(receipts.values(), pin)
    store.pins.write(store.prefix, pin._replace(root=authority.root))
    return Pick(
        name,
        [approver.name for approver in authority.policy.approvers.values() if approver.admin],
        [shown_path(store.file(receipt_path(other))) for other in sorted(disputed - authority.accepted.keys())],
    )


def view_to_reset(store: Store) -> View:
    """Opens the store. One that has lost its root opens under a stand-in with no heads, which vouches for nothing."""
    try:
        index = survey(store)
    except NoRoot:
        index = Index(DiskTree(store.path), Pin())
        policy = parse_policy(_unsigned_policy(index.tree), POLICY_PATH)
        index.authority = Authority(lost_root(store), [], policy, frozenset(), {}, {}, {})
    return View([OpenStore(store, index)])


def plan_reset(view: View, name: str, key: str) -> Plan:
    opened = view.open_stores[0]
    authority = opened.index.authority
    notices = []
    if authority.heads:
        old_text = authority.heads[min(authority.heads)]
        # After a merge or in a gap, one head's text may grant more than is in force.
        granted = granted_by_both(parse_policy(old_text, POLICY_PATH), authority.policy)
        sources = {"*", *granted.sources}
        staying = [a for a in authority.policy.approvers.values() if not a.admin and a.key != key]
        others = [plain_entry(approver) for approver in staying if sources.issuperset(approver.sources)]
        text = with_sole_admin(rewritten(old_text, granted), name, key, others)
        items = [_carried(n, entry) for n, entry in enumerate(view.entries(ALL), 1)]
        if others:
            notices.append(f"These approvers keep their rights: {', '.join(entry['name'] for entry in others)}.")
        left = view.count(BAD)
        if left:
            notices.append(f"Left out as not verified: {count(left, 'file')}. See `engram review` afterwards.")
    else:
        old_text, text = "", with_sole_admin(_unsigned_policy(opened.index.tree), name, key)
        items = list(_unverified(view))
        notices.append("The old root is gone, so nothing here is verified. Read the policy and every memory.")
    notices.append(f"{name} becomes the only admin. Every other clone refuses the store until it accepts this.")
    root = PolicyChange(
        opened.store,
        "Approve the store under a new root",
        old_text,
        text,
        is_root=True,
        replaces=authority.root or None,
        files=scaffolding(opened.store),
    )
    return Plan(items, root, notices=notices, today=view.today)


def _carried(n: int, entry: VerifiedMemory) -> Item:
    return item_for(n, entry, reason="it is approved again as it is", changes=[change_to(entry, "add")])


def _unverified(view: View) -> Iterator[Item]:
    opened, drafter = view.open_stores[0], Drafter(view)
    for n, path in enumerate(_files(opened.index.tree, "memory", ".md"), 1):
        try:
            content = decode(opened.index.tree.read(path, limits.MEMORY_BYTES) or b"", path, limits.MEMORY_BYTES)
            entry = drafter.entry(opened.store, content, path)
            if entry.path != path:
                raise Refused(f"it belongs at {entry.path}")
            yield _carried(n, entry)
        except Refused as error:
            yield Item(n, "memory", "", blocked=f"{one_line(path)}: {error}")


def _unsigned_policy(tree: Tree) -> str:
    with suppress(Refused):
        text = decode(tree.read(POLICY_PATH, limits.POLICY_BYTES) or b"", POLICY_PATH, limits.POLICY_BYTES)
        check_text(text)
        parse_policy(text, POLICY_PATH)
        return text
    return default_policy("nobody", _STAND_IN_KEY)


def lost_root(store: Store) -> str:
    """Returns the store's id, as this clone knew it or as most receipts give it."""
    root = store.pins.read().get(store.prefix, Pin()).root
    if root:
        return root
    named = Counter(receipt.payload["store"] or receipt.name for receipt in _receipts(DiskTree(store.path)))
    return max(sorted(named), key=named.__getitem__, default="")


def _policy_receipts(tree: Tree) -> dict[str, Receipt]:
    return {receipt.name: receipt for receipt in _receipts(tree) if receipt.kind == Kind.POLICY}


def _receipts(tree: Tree) -> Iterator[Receipt]:
    for path in _files(tree, RECEIPTS):
        receipt = intact_receipt(path, tree.read(path))
        if receipt and receipt.is_understood:
            yield receipt


def _files(tree: Tree, folder: str, suffix: str = "") -> Iterator[str]:
    return (path for path, kind in walk(tree, folder) if kind == FILE and path.endswith(suffix))
