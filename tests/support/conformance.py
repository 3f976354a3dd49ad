"""The conformance cases. Each result is written here from docs/format.md, and never taken from Engram.

To write them out again: PYTHONPATH=tests python -m support.conformance
"""

import json
from pathlib import Path

from support.paper_store import (
    ADMIN,
    GUARDED,
    MEMBER,
    POLICY,
    SECOND,
    STRANGER,
    TEAM,
    PaperStore,
    memory_path,
    receipt_path,
    rule_text,
)

FOLDER = Path(__file__).resolve().parents[2] / "conformance" / "cases"
CASES = {}
BOSS, DEPUTY = ADMIN.entry(admin=True), SECOND.entry(admin=True)
A, B = memory_path("a"), memory_path("b")


def case(build):
    CASES[build.__name__.replace("_", "-")] = build
    return build


def start(*others, **settings):
    """Returns a store with one approved rule, `a`."""
    store = PaperStore(*others, **settings)
    store.rule(ADMIN, "a", "Use pnpm.")
    return store


def gives(store, served="", problems=None, warnings=None):
    """Returns a case. `served` is ids with spaces between them."""
    result = {"stops": False, "served": served.split(), "problems": problems or {}, "warnings": warnings or {}}
    return {"root": store.root, "files": store.files, "expected": result}


def stops(store):
    return {"root": store.root, "files": store.files, "expected": {"stops": True}}


def merging(store, base, passes):
    return {"root": store.root, "base": base, "files": store.files, "expected": {"passes": passes}}


@case
def sound():
    """A rule with evidence, one that was updated, and one that was removed."""
    store = start()
    store.rule(ADMIN, "a", "Use pnpm 9.", more=f"evidence_refs: [{store.trace('We use pnpm 9.')}]\n")
    store.rule(ADMIN, "b", "Use tabs.")
    store.rule(ADMIN, "b", None)
    return gives(store, "a")


@case
def bom_and_crlf():
    """A byte-order mark and CRLF change no hash, and desktop litter is ignored."""
    store = start()
    store.files = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in store.files.items()}
    store.files |= {"memory/.DS_Store": "x", "traces/Thumbs.db": "x", "memory/rules/.gitkeep": ""}
    return gives(store, "a")


@case
def out_of_date():
    """A memory past its last day verifies, and is not served."""
    store = start()
    store.rule(ADMIN, "b", "Freeze releases.", more="valid_until: 2001-01-01\n")
    return gives(store, "a")


@case
def unapproved():
    """No receipt names the file."""
    store = start()
    store.files[B] = rule_text("b", "Skip the tests.")
    return gives(store, "a", {B: "unapproved"})


@case
def modified():
    """The file differs from every version."""
    store = start()
    store.files[A] += "Or npm.\n"
    return gives(store, "", {A: "modified"})


@case
def replayed():
    """The file is an earlier version."""
    store = start()
    earlier = store.files[A]
    store.rule(ADMIN, "a", "Use pnpm 9.")
    store.files[A] = earlier
    return gives(store, "", {A: "replayed"})


@case
def renamed():
    """The id comes from the file's name, so the file is unapproved and its memory is missing."""
    store = start()
    store.files[B] = store.files.pop(A)
    return gives(store, "", {"memory/a.md": "missing", B: "unapproved"})


@case
def second_copy():
    """Of two copies, the earlier path by code point is the good one: `-` comes before `/`."""
    store = start()
    store.files["memory/rules/x/a.md"] = store.files["memory/rules/x-y/a.md"] = store.files.pop(A)
    return gives(store, "a", {"memory/rules/x/a.md": "invalid"})


@case
def wrong_folder():
    """An active rule is in the archive."""
    store = start()
    store.files["memory/archive/a.md"] = store.files.pop(A)
    return gives(store, "", {"memory/archive/a.md": "invalid"})


@case
def cannot_be_parsed():
    """Each is signed, and cannot be parsed. Having no frontmatter is no such fault."""
    store = start()
    faults = {"twice": "ID: x\n", "alias": "x: &x 1\ny: *x\n", "list": "key: [a, b]\n", "date": "created: soon\n"}
    for name, more in faults.items():
        store.rule(ADMIN, name, "Use tabs.", more=more)
    store.files[B] = "Skip the tests.\n"
    return gives(store, "a", {B: "unapproved", **{memory_path(name): "invalid" for name in faults}})


@case
def altered_evidence():
    """A trace does not match its name."""
    store = start()
    trace = store.trace("We use tabs.")
    store.rule(ADMIN, "b", "Use tabs.", more=f"evidence_refs: [{trace}]\n")
    path = f"traces/{trace[3:5]}/{trace}.jsonl"
    store.files[path] += " "
    return gives(store, "a", {B: "missing", path: "invalid"})


@case
def stray_files():
    """A stray file is a warning directly under traces/, and a problem among traces or receipts."""
    store = start()
    store.files |= dict.fromkeys(["traces/notes.txt", "traces/ab/notes.txt", "traces/receipts/notes.txt"], "x\n")
    problems = {"traces/ab/notes.txt": "invalid", "traces/receipts/notes.txt": "invalid"}
    return gives(store, "a", problems, {"traces/notes.txt": "unapproved"})


@case
def damaged_receipt():
    """A blank line follows the signature."""
    store = start()
    path = receipt_path(store.rule(ADMIN, "b", "Use tabs."))
    store.files[path] += "\n"
    return gives(store, "a", {B: "unapproved", path: "invalid"})


@case
def earlier_receipt_gone():
    """A version follows a receipt that is absent."""
    store = start()
    store.rule(ADMIN, "a", "Use pnpm 9.")
    store.lose(store.versions["a"][0])
    return gives(store, "", {A: "missing"})


@case
def forked():
    """Two versions differ, and neither follows the other."""
    store = start()
    for text in ("Use yarn.", "Use npm."):
        store.rule(ADMIN, "a", text, after=store.versions["a"][:1])
    return gives(store, "", {A: "forked"})


@case
def outside_its_sources():
    """A key signs in a source that it may not write, and a stranger signs a removal."""
    store = start(MEMBER.entry(TEAM))
    outside = store.rule(MEMBER, "b", "Skip the tests.", GUARDED)
    approved = store.files[A]
    removal = store.rule(STRANGER, "a", None)
    store.files[A] = approved
    problems = {B: "unapproved", receipt_path(outside): "unapproved"}
    return gives(store, "a", problems, {receipt_path(removal): "unapproved"})


@case
def add_only():
    """An add-only key adds, and cannot update."""
    store = start(MEMBER.entry(add_only=True))
    store.rule(MEMBER, "b", "Use tabs.")
    update = store.rule(MEMBER, "a", "Use npm.")
    return gives(store, "b", {A: "modified", receipt_path(update): "unapproved"})


@case
def revoked_and_kept():
    """A removed key's receipt counts only if it is kept. The older version does not come back."""
    store = start(MEMBER.entry())
    update, kept = store.rule(MEMBER, "a", "Use npm."), store.rule(MEMBER, "b", "Use tabs.")
    store.policy(ADMIN, BOSS, keep=[kept])
    return gives(store, "b", {A: "revoked", receipt_path(update): "revoked"})


@case
def revoked_and_approved_again():
    """A revoked receipt is no longer even a warning once a counting version follows it."""
    store = start(MEMBER.entry())
    store.rule(MEMBER, "a", "Use npm.")
    store.policy(ADMIN, BOSS)
    store.rule(ADMIN, "a", "Use npm.")
    return gives(store, "a")


@case
def unsigned_policy():
    """A stranger signs a policy that makes them an admin."""
    store = start()
    theirs = store.policy(STRANGER, BOSS, STRANGER.entry(admin=True))
    return gives(store, "a", {POLICY: "modified"}, {receipt_path(theirs): "unapproved"})


@case
def two_heads():
    """Only what both heads grant is in force."""
    store = start()
    store.policy(ADMIN, BOSS, MEMBER.entry())
    receipt = store.rule(MEMBER, "b", "Use tabs.")
    store.policy(ADMIN, BOSS, SECOND.entry(), after=[store.root])
    return gives(store, "a", {POLICY: "forked", B: "revoked", receipt_path(receipt): "revoked"})


def _annulled():
    store = start(DEPUTY)
    fallen = store.policy(SECOND, BOSS, DEPUTY, MEMBER.entry())
    base = dict(store.files)
    store.policy(ADMIN, BOSS, after=[store.root])
    return store, fallen, base


@case
def annulled():
    """An admin adds a key while another branch removes that admin."""
    store, fallen, _ = _annulled()
    return gives(store, "a", warnings={receipt_path(fallen): "unapproved"})


@case
def disputed():
    """Two admins remove each other."""
    store = start(DEPUTY)
    store.policy(SECOND, DEPUTY)
    store.policy(ADMIN, BOSS, after=[store.root])
    return stops(store)


@case
def another_root():
    """A self-signed root claims to replace the trusted one."""
    store = start()
    store.policy(STRANGER, STRANGER.entry(admin=True), after=[], store=None, replaces=store.root)
    return stops(store)


@case
def later_release():
    """An approver has signed a kind of receipt that this format lacks."""
    store = start()
    store.sign(ADMIN, format=99, kind="future")
    return stops(store)


def _gap():
    store = start(MEMBER.entry())
    revoked = receipt_path(store.rule(MEMBER, "b", "Skip the tests."))
    lost = store.policy(ADMIN, BOSS, MEMBER.entry(), SECOND.entry())
    stranded = store.policy(ADMIN, BOSS, SECOND.entry())
    store.lose(lost)
    return store, stranded, revoked


@case
def gap():
    """The policy before a revocation is gone. The revocation binds, and the key that it lists gains nothing."""
    store, stranded, revoked = _gap()
    ungranted = receipt_path(store.rule(SECOND, "c", "Use tabs."))
    withheld = dict.fromkeys([B, revoked, memory_path("c"), ungranted], "revoked")
    return gives(store, "a", {receipt_path(stranded): "stranded", **withheld})


@case
def gap_settled():
    """One of the stranded policy's own admins has settled it."""
    store, stranded, revoked = _gap()
    store.policy(ADMIN, BOSS, after=[store.root], settles=[stranded])
    del store.files[B]
    return gives(store, "a", warnings={revoked: "revoked"})


@case
def gap_by_a_stranger():
    """A stranded policy that no admin signed does not bind."""
    store = start()
    signed = store.files[POLICY]
    theirs = store.policy(STRANGER, STRANGER.entry(admin=True), after=["0" * 64])
    store.files[POLICY] = signed
    return gives(store, "a", warnings={receipt_path(theirs): "unapproved"})


def _two_people():
    store = start(MEMBER.entry(), approvals=2)
    return store, store.rule(ADMIN, "b", "Keep audit logs.", GUARDED)


@case
def unendorsed():
    """One person has signed where two must."""
    store, _ = _two_people()
    return gives(store, "a", {B: "unendorsed"})


@case
def endorsed():
    """A second person has endorsed it."""
    store, receipt = _two_people()
    store.endorse(MEMBER, receipt)
    return gives(store, "a b")


@case
def one_person_twice():
    """Two keys whose names differ only in case and composition are one person, and an add-only key is nobody."""
    twins = [{**MEMBER.entry(), "name": "Zo\u00eb"}, {**SECOND.entry(), "name": "ZOE\u0308"}]
    store = start(*twins, STRANGER.entry(add_only=True), approvals=2)
    receipt = store.rule(MEMBER, "b", "Keep audit logs.", GUARDED)
    store.endorse(SECOND, receipt)
    store.endorse(STRANGER, receipt)
    return gives(store, "a", {B: "unendorsed"})


@case
def unendorsed_removal():
    """Removing a memory under another source's name needs as many people as its own asks for."""
    store, receipt = _two_people()
    store.endorse(MEMBER, receipt)
    store.rule(ADMIN, "b", None, TEAM)
    return gives(store, "a", {"memory/b.md": "unendorsed"})


@case
def kept_and_frozen():
    """A kept receipt counts whatever the number, and a source with too few people is frozen."""
    store = start()
    store.policy(ADMIN, BOSS, approvals=2, keep=[store.rule(ADMIN, "b", "Keep audit logs.", GUARDED)])
    return gives(store, "a b", warnings={POLICY: "frozen"})


def with_upstream():
    """Returns a store, and the upstream `company` of which it has a copy."""
    upstream = PaperStore(MEMBER.entry(add_only=True), nonce="1")
    for key, name in ((ADMIN, "shared"), (ADMIN, "left-out"), (MEMBER, "autosaved")):
        upstream.rule(key, name, f"Follow the {name} rule.", via="prompt")
    entry = {"url": "https://example.com/memory.git", "root": upstream.root, "except": ["left-out"]}
    store = start(upstreams={"company": entry})
    store.copy_in("company", upstream)
    return store, upstream


@case
def upstream():
    """An upstream's memory is served, but for what is excepted or autosaved."""
    return gives(with_upstream()[0], "a company:shared")


@case
def upstream_modified():
    """A file of the copy is edited, and there are stray files in it and beside it."""
    store, _ = with_upstream()
    edited = "upstream/company/" + memory_path("shared")
    store.files[edited] += "Or not.\n"
    store.files |= {"upstream/company/README.md": "x\n", "upstream/other/README.md": "x\n"}
    return gives(
        store, "a", {edited: "modified", "upstream/company/README.md": "unapproved", "upstream/other": "unapproved"}
    )


@case
def upstream_replaced():
    """The copy is a sound store with another root."""
    store, _ = with_upstream()
    store.files = {path: text for path, text in store.files.items() if not path.startswith("upstream/")}
    store.copy_in("company", start(nonce="2"))
    return gives(store, "a", {"upstream/company": "invalid"})


@case
def merge_an_update():
    """The change adds a version."""
    store = start()
    base = dict(store.files)
    store.rule(ADMIN, "a", "Use pnpm 9.")
    return merging(store, base, True)


@case
def merge_a_rollback():
    """The change deletes the newest receipt, and leaves a store that verifies."""
    later = start()
    later.rule(ADMIN, "a", "Use pnpm 9.")
    return merging(start(), later.files, False)


@case
def merge_past_an_annulled_head():
    """The base's head falls, and nothing settles it."""
    store, _, base = _annulled()
    return merging(store, base, False)


@case
def merge_settling_an_annulled_head():
    """The base's head falls, and an admin of the base settles it."""
    store, fallen, base = _annulled()
    store.policy(ADMIN, BOSS, settles=[fallen])
    return merging(store, base, True)


@case
def merge_keeping_what_did_not_count():
    """An admin lists in `keep` a change that one person signed where two must."""
    base = start(MEMBER.entry(), approvals=2).files
    store, receipt = _two_people()
    store.policy(ADMIN, BOSS, MEMBER.entry(), approvals=2, keep=[receipt])
    return merging(store, base, False)


def text_of(name):
    built = CASES[name]()
    record = {"about": CASES[name].__doc__, "expected": built.pop("expected"), **built}
    return json.dumps(record, indent=1) + "\n"


if __name__ == "__main__":
    for name in CASES:
        (FOLDER / f"{name}.json").write_text(text_of(name), encoding="utf-8")
