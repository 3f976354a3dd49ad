"""Which version of a memory is the current one (docs/format.md, "Find each memory's current version").

1. A version whose key never had the right to make it is dropped. The rest hold a place, even if revoked.
2. One counts if its key has the right today, over every version that it follows or forks, and enough people have
   signed it. A kept receipt counts whatever its key's rights and whatever the number.
3. The heads are the versions that no other follows. They must agree, and one of them must count.

Example: A adds a memory, B updates it, and B's key is revoked. B's version holds its place and does not count, so
the memory is withheld as `revoked`. A's older text does not come back.

Start at `trace_history`. It relies on its caller for every version of the memory, each from a receipt with a good
signature, and on the `Authority` for each key's rights. It sees hashes, and never a file.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from engram.formats.policy import Approver
from engram.trust.authority import Authority, Terms, settle

if TYPE_CHECKING:
    from engram.trust.problems import FileState


class Version(NamedTuple):
    """One change to one memory, from a receipt of this store with a good signature."""

    receipt: str
    key: str
    action: str
    source: str
    sha256: str | None
    after: tuple[str, ...]


class Signatures(NamedTuple):
    """How far a version is from having enough people. Each person is named once."""

    needed: int
    signed: list[str]
    could_sign: list[Approver]


class History(NamedTuple):
    """What the receipts say of one memory."""

    # The versions that hold a place in the order, oldest first.
    versions: list[Version]
    heads: list[Version]
    # The receipts whose change counts today.
    counting: set[str]
    # Why it has no current version, as a status and its cause, or None if it has one.
    fault: tuple[str, str] | None
    # The receipts whose change would count if more people signed it.
    unendorsed: dict[str, Signatures]

    @property
    def finding(self) -> "FileState":
        """Returns `fault` as the state of a file, which is `OK` if there is a current version."""
        # Every search traces the history of its hits, and has no use for this import.
        from engram.trust.problems import OK, FileState, FileStatus

        return FileState(FileStatus(self.fault[0]), self.fault[1]) if self.fault else OK

    @property
    def current(self) -> Version | None:
        """Returns the version that may be served, or None if `fault` says why there is none."""
        if self.fault:
            return None
        return next(head for head in self.heads if head.receipt in self.counting)

    @property
    def last_counted(self) -> list[Version]:
        """Lists the versions that count and that no version which counts has followed. A fork has several."""
        counted = [version for version in self.versions if version.receipt in self.counting]
        followed = {name for version in counted for name in version.after}
        return [version for version in counted if version.receipt not in followed]

    def is_built_on(self, receipt: str) -> bool:
        """Says whether a version that counts follows this receipt."""
        return any(receipt in version.after for version in self.versions if version.receipt in self.counting)


def trace_history(versions: Sequence[Version], authority: Authority) -> History:
    """Applies the rules above to one memory.

    Args:
        versions: Every change to it in this store's receipts, in any order.
        authority: The rights in force.

    Returns:
        Its history. A memory that may not be served raises nothing: it has a `fault`, and no `current` version.
    """
    rightful = [version for version in versions if _ever_allowed(version, (), authority)]
    placed = _with_a_place(rightful, authority)
    followed = {name for version in placed for name in version.after}
    heads = [version for version in placed if version.receipt not in followed]
    counting, unendorsed = set(), {}
    for version in placed:
        if not allowed_today(version, _overridden(version, placed), authority):
            continue
        shortfall = _shortfall(version, rightful, placed, authority)
        if shortfall:
            unendorsed[version.receipt] = shortfall
        else:
            counting.add(version.receipt)
    gone = {name for v in placed if v.receipt in counting for name in v.after} - {v.receipt for v in versions}
    return History(placed, heads, counting, _fault(heads, counting, unendorsed, gone, authority), unendorsed)


def allowed_today(version: Version, overridden: Iterable[Version], authority: Authority) -> bool:
    """Says whether the signer has the right today. It does not count people.

    Args:
        version: The change in question.
        overridden: The versions that it follows or forks. The signer must be able to write their sources too.
        authority: The rights in force. In a gap, each policy that binds must allow the change.
    """
    if authority.gap_terms:
        overridden = list(overridden)
    for policy, keep in authority.terms:
        approver = policy.approvers.get(version.key)
        if version.receipt not in keep and not (approver and _allows([approver], version, overridden)):
            return False
    return True


def _fault(
    heads: Sequence[Version],
    counting: set[str],
    unendorsed: dict[str, Signatures],
    gone: set[str],
    authority: Authority,
) -> tuple[str, str] | None:
    if not heads:
        return "unapproved", "no receipt that counts names it"
    if any(_differ(head, heads[0]) for head in heads):
        return "forked", "two branches approved different versions"
    if not any(head.receipt in counting for head in heads):
        for head in heads:
            if head.receipt in unendorsed:
                needed, signed, _ = unendorsed[head.receipt]
                return "unendorsed", f"it needs {needed} people's signatures, and has {len(signed)}"
        return "revoked", f"{authority.name_of(heads[0].key)} signed it and has lost that right"
    if gone:
        return "missing", f"its earlier receipt {min(gone)[:12]} is gone"
    return None


def _shortfall(
    version: Version, rightful: Sequence[Version], placed: Sequence[Version], authority: Authority
) -> Signatures | None:
    """Returns None if enough people have signed the version."""
    for terms in authority.terms:
        if terms.policy.format == 1 or version.receipt in terms.keep:
            continue
        # Versions with no place are included, or pushing one out of the order would lower the number.
        sources = {version.source, *(other.source for other in _overridden(version, rightful))}
        needed = max(terms.policy.approvals_of(source) for source in sources)
        if needed > 1:
            signatures = _signatures(version, needed, list(_overridden(version, placed)), terms, authority)
            if len(signatures.signed) < needed:
                return signatures
    return None


def _signatures(
    version: Version, needed: int, overridden: Sequence[Version], terms: Terms, authority: Authority
) -> Signatures:
    keys = {version.key, *authority.endorsers.get(version.receipt, ())}
    # A program signs with an add-only key, so it is nobody.
    able = [a for a in terms.policy.approvers.values() if not a.add_only and _allows([a], version, overridden)]
    signed = {authority.person_of(approver): approver.name for approver in able if approver.key in keys}
    could_sign = [approver for approver in able if authority.person_of(approver) not in signed]
    return Signatures(needed, list(signed.values()), could_sign)


def _with_a_place(rightful: list[Version], authority: Authority) -> list[Version]:
    """Leaves out the versions that override one which their key never had the right to."""
    if len(rightful) < 2:
        return rightful

    def yields(version: Version, other: Version) -> bool:
        # Only a fork that is rightful today pushes another out, or a removed key could bring an older version back.
        return not _ever_allowed(version, [other], authority) and (
            other.receipt in version.after or allowed_today(other, [version], authority)
        )

    def yields_to(version: Version) -> set[str]:
        if _ever_allowed(version, _overridden(version, rightful), authority):
            return set()
        return {other.receipt for other in _overridden(version, rightful) if yields(version, other)}

    standing, undecided = settle({version.receipt: yields_to(version) for version in rightful})
    remaining = (version for version in rightful if version.receipt in standing or version.receipt in undecided)
    return sorted(remaining, key=lambda version: (len(version.after), version.receipt))


def _differ(version: Version, other: Version) -> bool:
    return version.sha256 != other.sha256 or version.source != other.source


def _overridden(version: Version, others: Sequence[Version]) -> Iterator[Version]:
    """Yields those that the version follows, or forks from."""
    for other in others:
        if other.receipt in version.after or (_differ(version, other) and version.receipt not in other.after):
            yield other


def _ever_allowed(version: Version, overridden: Iterable[Version], authority: Authority) -> bool:
    if any(version.receipt in terms.keep for terms in authority.terms):
        return True
    return _allows(authority.grants.get(version.key, ()), version, overridden)


def _allows(grants: Sequence[Approver], version: Version, overridden: Iterable[Version]) -> bool:
    # The usual case, in which a long history costs nothing.
    if any(grant.is_unlimited for grant in grants):
        return True
    sources = {other.source for other in overridden}
    only_adds = version.action == "add" and bool(version.sha256) and not version.after and not sources
    for grant in grants:
        if (only_adds or not grant.add_only) and all(grant.may_write(name) for name in {version.source, *sources}):
            return True
    return False
