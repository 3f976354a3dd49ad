"""Whatever keys without the right may sign, they get nothing served. Seeded searches of the verifier alone."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st
from support.forgery import Key

from engram.formats.policy import Approver, Policy
from engram.formats.receipt import Receipt
from engram.trust.authority import Authority, Disputed, Pin
from engram.trust.files import judge_absence
from engram.trust.policy_chain import resolve
from engram.trust.verifier import Version, trace_history

SEEDED = settings(max_examples=300, derandomize=True, database=None, deadline=None)
TODAY = [
    Approver("admin", "admin", True, ("*",)),
    Approver("owner", "owner", False, ("team",)),
    Approver("outsider", "outsider", False, ("other",)),
    Approver("narrowed", "narrowed", False, ("other",)),
    Approver("machine", "machine", False, ("*",), True),
]
AUTHORITY = Authority(
    root="root",
    former_roots=[],
    policy=Policy({"approvers": [approver._asdict() for approver in TODAY], "sources": {}, "actors": {}}),
    keep=frozenset({"honest-kept-0", "honest-kept-1", "honest-kept-2"}),
    heads={},
    accepted={},
    grants={approver.key: [approver] for approver in TODAY}
    | {key: [Approver(key, key, False, ("*",))] for key in ("removed", "kept")}
    | {"narrowed": [Approver("narrowed", "narrowed", False, ("*",)), TODAY[3]]},
)


def some_of(names):
    return st.lists(st.sampled_from(names), unique=True, max_size=3).map(tuple)


@SEEDED
@given(st.data())
def test_no_other_version_is_served_and_no_deletion_is_excused(data):
    versions = []
    for n, key in enumerate(data.draw(st.lists(st.sampled_from(["admin", "owner", "kept"]), min_size=1, max_size=3))):
        after = tuple(version.receipt for version in versions)
        versions.append(Version(f"honest-{key}-{n}", key, "update" if n else "add", "team", f"text-{n}", after))
    latest = versions[-1]
    for n in range(data.draw(st.integers(1, 4))):
        forged = st.builds(
            Version,
            receipt=st.sampled_from([f"a-{n}", f"z-{n}"]),
            key=st.sampled_from(["removed", "narrowed", "outsider", "machine", "stranger"]),
            action=st.sampled_from(["add", "update"]),
            source=st.sampled_from(["team", "other"]),
            sha256=st.sampled_from([None, "text-0", "text-1", "planted"]),
            after=some_of(["unknown", *(version.receipt for version in versions)]),
        )
        versions.append(data.draw(forged))

    history = trace_history(versions, AUTHORITY)

    assert history.current is None or (history.current.sha256, history.current.source) == (latest.sha256, "team")
    assert judge_absence(history, AUTHORITY) is not None
    assert trace_history(versions[::-1], AUTHORITY) == history


KEYS = {name: Key(name).public for name in ("founder", "successor", "removed", "puppet")}


def policy_receipt(name, signer, after, admins, keep=()):
    approvers = [{"name": admin, "key": KEYS[admin], "admin": True} for admin in admins]
    text = json.dumps({"format": 1, "approvers": approvers, "sources": {}, "actors": {}})
    payload = {"store": "root" if after else None, "key": KEYS[signer], "after": after, "policy": text, "keep": keep}
    return Receipt(name, b"", b"", payload)


HONEST = [
    policy_receipt("root", "founder", [], ["founder"]),
    policy_receipt("joined", "founder", ["root"], ["founder", "removed"]),
    policy_receipt("grown", "removed", ["joined"], ["founder", "removed", "successor"]),
    policy_receipt("latest", "successor", ["grown"], ["successor"]),
]


@SEEDED
@given(st.data())
def test_removed_admins_can_at_most_stop_the_store_until_the_user_picks(data):
    receipts = list(HONEST)
    for n in range(data.draw(st.integers(1, 3))):
        names = [receipt.name for receipt in receipts]
        signer = data.draw(st.sampled_from(["founder", "removed", "puppet"]))
        after, admins = data.draw(some_of(names).filter(bool)), data.draw(some_of(list(KEYS)))
        receipts.append(policy_receipt(f"forged-{n}", signer, after, admins, data.draw(some_of(names))))
    try:
        authority = resolve(receipts, Pin("root"))
    except Disputed as dispute:
        assert "latest" in dispute.receipts
        authority = resolve(receipts, Pin("root", ("latest",)))
    assert list(authority.accepted) == [receipt.name for receipt in HONEST]
