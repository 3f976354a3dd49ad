"""Whether a memory file holds the bytes that were last approved. No I/O."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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
    counting = set()
    for version in placed:
        approver = authority.policy.approvers.get(version.key)
        touched = [other for other in placed if _overrides(version, other)]
        if version.receipt in authority.keep or (approver and _allows([approver], version, touched)):
            counting.add(version.receipt)
    gone = followed - {version.receipt for version in versions}
    if not heads:
        finding = Finding("unapproved", "no receipt that counts names it")
    elif len({head.sha256 for head in heads}) > 1:
        finding = Finding("forked", "two branches approved different versions")
    elif not any(head.receipt in counting for head in heads):
        finding = Finding("revoked", f"{authority.name_of(heads[0].key)} signed it and has lost that right")
    elif gone:
        finding = Finding("missing", f"its earlier receipt {min(gone)[:12]} is gone")
    else:
        finding = OK
    return History(placed, heads, counting, finding)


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

    def ever_allowed(version: Version, touched: list[Version]) -> bool:
        grants = authority.grants.get(version.key, ())
        return version.receipt in authority.keep or _allows(grants, version, touched)

    placed: list[Version] = []
    for version in sorted(versions, key=lambda version: (len(version.after), version.receipt)):
        if ever_allowed(version, [other for other in placed if other.receipt in version.after]):
            placed.append(version)
    if len(placed) < 2:
        return placed
    # A fork signed without the right must not take the rightful version down with it.
    standing, undecided = settle(
        {
            version.receipt: {
                other.receipt for other in placed if _overrides(version, other) and not ever_allowed(version, [other])
            }
            for version in placed
        }
    )
    return [version for version in placed if version.receipt in standing | undecided]


def _overrides(version: Version, other: Version) -> bool:
    """True if the version follows the other, or forks from it."""
    if other.receipt in version.after:
        return True
    return version.receipt not in other.after and version.sha256 != other.sha256


def _allows(grants: Iterable[Approver], version: Version, touched: list[Version]) -> bool:
    only_adds = version.action == "add" and bool(version.sha256) and not version.after and not touched
    return any(
        (only_adds or not grant.add_only) and all(grant.may_write(v.source) for v in (version, *touched))
        for grant in grants
    )
