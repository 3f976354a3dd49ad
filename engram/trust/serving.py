"""The gate: the one function that decides whether a memory reaches a reader (docs/format.md, "What is served").

The index only narrows. It says which files are worth a look, and each of them then passes `admit`, which is handed
the bytes just read and takes everything from them: the text, status, dates, scope, project, audience and guard fields.
Search, load, list, show, export, the MCP server, the hooks, the page and the pull-request check all come through here.

Is it what was signed?

1. It has the hash of the memory's current version, as `verifier.trace_history` finds it.
2. That version's receipt, as it is on the disk now, names this hash.
3. The receipt and its endorsements are the very files whose signatures were checked.
4. Each trace that it cites is there, unaltered.

May this reader have it?

5. Personal memory that names a project is for that project alone.
6. An actor reads what the policy lets it (`access.py`). The audience is the narrower of the memory's own visibility
   and its source's, and the personal store is only for an actor that reads private memory.
7. An upstream's memory is read by visibility alone (`upstreams.py`).
8. It is not in that upstream's `except`.
9. It was not autosaved there.

Does it hold now, and here?

10. It is active, unless the reader asked to see retired memory.
11. Today is between its `valid_from` and `valid_until`, unless it is only shown.
12. Its `applies_to` is the scope that it was chosen for.
13. It does not open a chat if it has a scope or `load: matched`, unless it loads always.
14. It loads always only if it says `load: always` and a person approved it.

May it stop an agent?

15. Only a rule's guards act, and only if a person approved it. Being stale is no bar.
16. A guard ends only by a change that counts. While a rule is withheld, the last version that counted goes on acting,
    and is not asked for rule 4: or deleting a file, or one of two signatures, would be enough to lift it.

May its key have been revoked?

17. While a receipt is damaged, its signers' keys are in the policy file too. That receipt may be the one that removed
    them. Guards are spared this, since the file is unsigned, and by rule 16 no unsigned change lifts one.

Example: a rule expired yesterday, and a wrong row in the index says that it never does. Search ranks it first, `admit`
raises `Withheld` by rule 11, and the caller has the row written again.

Example: with `approvals: 2`, one person archives a blocking rule. Search no longer finds it, and by rule 16 it blocks
until a second person endorses the archiving.

Two things are taken from the index, since checking them means reading every receipt: which receipts have a good
signature, and which of them are about this memory. Every search and hook imports this file, so it imports little.
`scripts/mutate_gate.py` takes out each refusal in turn, and checks that a test fails.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

from engram.formats.layout import receipt_path, trace_path
from engram.formats.memory import parse_memory
from engram.formats.memory_keys import Body
from engram.formats.policy import VISIBILITIES, Policy, Source, narrower
from engram.text import content_hash, normalise
from engram.trust import access, upstreams
from engram.trust.authority import AUTOSAVE, Authority
from engram.trust.verifier import Version, trace_history

if TYPE_CHECKING:
    from typing import Protocol

    class StoreFiles(Protocol):
        """One store, as the gate may ask about it. The caller does the reading."""

        @property
        def authority(self) -> Authority: ...

        @property
        def is_personal(self) -> bool: ...

        @property
        def upstream(self) -> str:
            """The name that the project gives this store, if it is the copy of an upstream."""

        @property
        def keys_in_doubt(self) -> Collection[str]:
            """The approvers' keys that the policy file lacks, while any receipt is damaged."""

        def versions_of(self, identifier: str) -> Sequence[Version]: ...

        def receipt(self, name: str) -> "SignedReceipt": ...

        def hash_now(self, path: str) -> str:
            """Returns the hash of a file as it is now, or "" if it is gone."""

        def hash_when_checked(self, path: str) -> str | None:
            """Returns the hash that a receipt had when its signature was found good."""


# A receipt may have 1,000 changes. Looking for a hash in its text is quicker than parsing it, but not for every one.
_LOOKS_BEFORE_PARSING = 50


class Use(Enum):
    """What a memory is wanted for. Each asks for all that the one before it does."""

    # By list, show, export and the page, which give expired and retired memory too, marked as such.
    SHOW = 1
    # By search and load, as something that holds today.
    SERVE = 2
    # As a guard.
    ENFORCE = 3
    # As the guard of a rule that is withheld (rule 16).
    HOLD_OVER = 4


class Reader(NamedTuple):
    """Who asks, in which project and on which day."""

    # None is the person at the keyboard, who can open the files anyway.
    actor: str | None
    # The project's policy, and the ids of its roots, past and present.
    policy: Policy
    project_ids: Collection[str]
    today: str


class Claim(NamedTuple):
    """What the index took a memory to be when it chose it. None of it is believed."""

    id: str
    active: bool = True
    # None if it was not chosen for a scope.
    applies_to: Sequence[str] | None = None
    opens_a_chat: bool = False
    loads_always: bool = False


class SignedReceipt:
    """What the signed line of a memory receipt says. It is read once for all the memories that it approves."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self._line = normalise(data).partition(b"\n")[0]
        self._looks = 0
        self._hashes: set[str] | None = None
        heading = _json_object(self._line.partition(b',"changes":[')[0] + b"}")
        if not {"key", "via", "time"} <= heading.keys():
            heading = _json_object(self._line)
        self.key, self.via, self.time = (str(heading.get(key, "")) for key in ("key", "via", "time"))

    def names(self, sha256: str) -> bool:
        """Says whether it approves a file with this hash."""
        self._looks += 1
        if self._looks <= _LOOKS_BEFORE_PARSING and f'"sha256":"{sha256}"'.encode() in self._line:
            return True
        if self._hashes is None:
            self._hashes = {change["sha256"] for change in _json_object(self._line).get("changes", ())}
        return sha256 in self._hashes


class Admitted(NamedTuple):
    """A memory that passed, as its own bytes and its receipt's describe it."""

    content: str
    fields: dict[str, Any]
    body: Body
    source: str
    visibility: str
    receipt: SignedReceipt
    # As `Authority.via_of` gives it.
    via: str
    # Whether it is active and in date, and whether its guards act.
    holds_today: bool
    may_act: bool


class Withheld(Exception):
    """The gate's refusal. `receipt` is the path of the receipt at fault, if it is one."""

    def __init__(self, reason: str, receipt: str = "") -> None:
        super().__init__(reason)
        self.receipt = receipt


def admit(data: bytes, claim: Claim, store: "StoreFiles", reader: Reader, use: Use) -> Admitted:
    """Returns the memory that these bytes are, if this reader may have it for this use.

    Args:
        data: The file's bytes, just read. They are hashed before anything parses them.
        claim: What the index chose the file for. It is checked against the bytes.
        store: The store's authority, versions and receipts.
        reader: Who asks, in which project and on which day.
        use: What the memory is wanted for.

    Raises:
        Withheld: One of the rules at the top of this file refuses it. The message starts with that rule's number.
    """
    receipt = _receipt_of(data, claim.id, store, use)
    signers = {receipt.key, *store.authority.endorsers.get(receipt.name, ())}
    if use in (Use.SHOW, Use.SERVE) and not signers.isdisjoint(store.keys_in_doubt):
        raise Withheld("17: a damaged receipt may have revoked a key that signed it")
    content = normalise(data).decode()
    parsed, body = parse_memory(content, claim.id)
    fields: dict[str, Any] = dict(parsed)
    evidence = () if use == Use.HOLD_OVER else fields.get("evidence_refs", ())
    if not all(is_intact_trace(trace, store.hash_now(trace_path(trace))) for trace in evidence):
        raise Withheld("4: its evidence is gone or altered")

    source = fields.get("source", "")
    visibility = visibility_of(fields, store.authority.policy.sources.get(source))
    via = store.authority.via_of(receipt.key, receipt.via)
    by_a_person = is_approved_by_a_person(via)
    if store.upstream:
        if not upstreams.may_read(reader.policy, reader.actor, visibility):
            raise Withheld("7: this actor may not read an upstream's memory of that visibility")
        if claim.id in reader.policy.upstreams[store.upstream].excepted:
            raise Withheld("8: the policy excepts it")
        if not by_a_person:
            raise Withheld("9: the upstream autosaved it")
    else:
        if store.is_personal and "project" in fields and fields["project"] not in reader.project_ids:
            raise Withheld("5: it is about another project")
        holder = store.authority.policy
        if not access.may_read_from(
            reader.policy, holder, reader.actor, source, visibility, personal=store.is_personal
        ):
            raise Withheld("6: this actor may not read it")

    active = is_active(fields)
    in_date = is_in_date(fields.get("valid_from"), fields.get("valid_until"), reader.today)
    if not active and (claim.active or use != Use.SHOW):
        raise Withheld("10: it is archived or superseded")
    if not in_date and use != Use.SHOW:
        raise Withheld("11: it has expired, or has not begun")
    scope = fields.get("applies_to", [])
    if claim.applies_to is not None and claim.applies_to != scope:
        raise Withheld("12: it applies to other files")
    loads_always = fields.get("load") == "always" and by_a_person
    if claim.opens_a_chat and not loads_always and (scope or fields.get("load") == "matched"):
        raise Withheld("13: it is only for some files or tasks")
    if claim.loads_always and not loads_always:
        raise Withheld("14: no person marked it `load: always`")

    may_act = active and in_date and fields.get("type") == "rule" and by_a_person
    if not may_act and use in (Use.ENFORCE, Use.HOLD_OVER):
        raise Withheld("15: it is not a rule that a person approved")
    return Admitted(content, fields, body, source, visibility, receipt, via, active and in_date, may_act)


def _receipt_of(data: bytes, identifier: str, store: "StoreFiles", use: Use) -> SignedReceipt:
    """Applies rules 1 to 3, before anything parses the bytes. Returns the receipt that approves them."""
    sha256 = content_hash(data)
    history = trace_history(store.versions_of(identifier), store.authority)
    versions = history.last_counted if use == Use.HOLD_OVER else [history.current]
    names = [version.receipt for version in versions if version and version.sha256 == sha256]
    if not names:
        raise Withheld("1: it is not the version that counts")
    receipt = store.receipt(names[0])
    for path in map(receipt_path, [names[0], *store.authority.endorsements.get(names[0], ())]):
        if store.hash_now(path) != store.hash_when_checked(path):
            raise Withheld("3: a receipt has changed since its signature was checked", path)
    if not receipt.names(sha256):
        raise Withheld("2: its receipt does not name these bytes", receipt_path(receipt.name))
    return receipt


def _json_object(text: bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def is_active(fields: Mapping[str, Any]) -> bool:
    """Says whether frontmatter is that of an active memory, as it is with no `lifecycle`."""
    return bool(fields.get("lifecycle", "active") == "active")


def is_in_date(valid_from: object, valid_until: object, today: str) -> bool:
    """Says whether today is between two days, both included. Days are YYYY-MM-DD, and None is no limit."""
    if valid_from is not None and str(valid_from) > today:
        return False
    return valid_until is None or str(valid_until) >= today


def is_intact_trace(trace: str, sha256: str) -> bool:
    """Says whether a file with this hash is the trace with this id."""
    return trace == f"tr_{sha256[:32]}"


def visibility_of(fields: Mapping[str, Any], source: Source | None) -> str:
    """Returns a memory's audience. In doubt it is private."""
    stated = fields.get("visibility", source.visibility if source else "private")
    if stated not in VISIBILITIES:
        return "private"
    return narrower(stated, source.visibility) if source else str(stated)


def is_approved_by_a_person(via: str) -> bool:
    """Says whether a receipt is not an autosave. `via` must come from `Authority.via_of`, not from the receipt."""
    return via != AUTOSAVE


def survives_broken_passage(fields: Mapping[str, Any], source: Source | None) -> bool:
    """Says whether a memory is still offered when its `follows` breaks: an unsigned edit must not switch it off."""
    from engram.guards.guard import Guard

    return bool(Guard(fields)) or bool(source and source.approvals > 1)


def precedence(source: Source) -> tuple[int, int]:
    """Returns what to compare when two sources claim one key: more people prevail, and then the higher priority."""
    return source.approvals, source.priority
