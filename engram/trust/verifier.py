"""Whether a memory file holds the bytes that were last approved. No I/O."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from engram.records.memory import ARCHIVE_FOLDER, TYPE_FOLDERS, home_folder, id_of_path
from engram.records.policy import Approver
from engram.trust.authority import Authority
from engram.trust.disputes import settle


class Version(NamedTuple):
    """One change to one memory, from a receipt of this store with a good signature."""

    receipt: str
    key: str
    action: str
    source: str
    sha256: str | None
    after: tuple[str, ...]


class Finding(NamedTuple):
    status: str
    detail: str = ""


OK = Finding("ok")


class History(NamedTuple):
    # The versions that hold a place in the order, oldest first.
    versions: list[Version]
    heads: list[Version]
    # The receipts whose change counts today.
    counting: set[str]
    finding: Finding

    @property
    def current(self) -> Version | None:
        if self.finding != OK:
            return None
        return next(head for head in self.heads if head.receipt in self.counting)


def trace_history(versions: Sequence[Version], authority: Authority) -> History:
    placed = _with_a_place(versions, authority)
    followed = {name for version in placed for name in version.after}
    heads = [version for version in placed if version.receipt not in followed]
    counting = {v.receipt for v in placed if _allowed_today(v, _overridden(v, placed), authority)}
    gone = {name for v in placed if v.receipt in counting for name in v.after} - {v.receipt for v in versions}
    if not heads:
        finding = Finding("unapproved", "no receipt that counts names it")
    elif any(_differ(head, heads[0]) for head in heads):
        finding = Finding("forked", "two branches approved different versions")
    elif not any(head.receipt in counting for head in heads):
        finding = Finding("revoked", f"{authority.name_of(heads[0].key)} signed it and has lost that right")
    elif gone:
        finding = Finding("missing", f"its earlier receipt {min(gone)[:12]} is gone")
    else:
        finding = OK
    return History(placed, heads, counting, finding)


def judge_absence(history: History, authority: Authority) -> Finding | None:
    """What it means that an id has no file. Only a removal that counts can excuse an approved memory."""
    rightful = [version for version in history.versions if _allowed_today(version, (), authority)]
    followed = {name for version in rightful if version.receipt in history.counting for name in version.after}
    if not any(version.sha256 and version.receipt not in followed for version in rightful):
        return history.finding if rightful and history.finding.status == "forked" else None
    if history.finding.status in ("forked", "revoked"):
        return history.finding
    return Finding("missing", "this approved memory is gone")


def judge_file(path: str, sha256: str, fields: dict[str, Any], history: History, authority: Authority) -> Finding:
    current = history.current
    if current is None:
        return history.finding
    if sha256 != current.sha256:
        if any(version.sha256 == sha256 for version in history.versions):
            return Finding("replayed", "it matches an older version, not the one approved last")
        return Finding("modified", "it differs from every approved version")
    if fields.get("id") != id_of_path(path):
        return Finding("invalid", "its `id` is not its file name")
    if fields.get("source") != current.source:
        return Finding("invalid", f"its `source` is not {current.source}, which its receipt names")
    if fields.get("type") not in TYPE_FOLDERS:
        return Finding("invalid", "its `type` is not rule, skill or knowledge")
    folder = home_folder(fields, authority.policy.folder_of(current.source))
    if not path.startswith(folder + "/"):
        what = "retired memory" if folder.endswith(ARCHIVE_FOLDER) else "memory of its type and source"
        return Finding("invalid", f"{what} belongs under {folder}/")
    return OK


def _with_a_place(versions: Sequence[Version], authority: Authority) -> list[Version]:
    """Without the versions whose key never had the right to make them."""
    placed = [version for version in versions if _ever_allowed(version, (), authority)]
    if len(placed) < 2:
        return placed

    def yields(version: Version, other: Version) -> bool:
        # Only a fork that is rightful today pushes another out, or a removed key could bring an older version back.
        return not _ever_allowed(version, [other], authority) and (
            other.receipt in version.after or _allowed_today(other, [version], authority)
        )

    def yields_to(version: Version) -> set[str]:
        if _ever_allowed(version, _overridden(version, placed), authority):
            return set()
        return {other.receipt for other in _overridden(version, placed) if yields(version, other)}

    standing, undecided = settle({version.receipt: yields_to(version) for version in placed})
    remaining = (version for version in placed if version.receipt in standing or version.receipt in undecided)
    return sorted(remaining, key=lambda version: (len(version.after), version.receipt))


def _differ(version: Version, other: Version) -> bool:
    return version.sha256 != other.sha256 or version.source != other.source


def _overridden(version: Version, others: Sequence[Version]) -> Iterator[Version]:
    """Those that the version follows, or forks from."""
    for other in others:
        if other.receipt in version.after or (_differ(version, other) and version.receipt not in other.after):
            yield other


def _allowed_today(version: Version, overridden: Iterable[Version], authority: Authority) -> bool:
    approver = authority.policy.approvers.get(version.key)
    return version.receipt in authority.keep or _allows([approver] if approver else [], version, overridden)


def _ever_allowed(version: Version, overridden: Iterable[Version], authority: Authority) -> bool:
    return version.receipt in authority.keep or _allows(authority.grants.get(version.key, ()), version, overridden)


def _allows(grants: Sequence[Approver], version: Version, overridden: Iterable[Version]) -> bool:
    # The usual case, in which a long history costs nothing.
    if any(grant.is_unlimited for grant in grants):
        return True
    sources = {other.source for other in overridden}
    only_adds = version.action == "add" and bool(version.sha256) and not version.after and not sources
    return any(
        (only_adds or not grant.add_only) and all(map(grant.may_write, {version.source, *sources})) for grant in grants
    )
