"""What can be wrong with a store, and the one thing to do about each."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class FileStatus(StrEnum):
    """What the verifier concludes about a file. docs/format.md defines each."""

    OK = "ok"
    UNAPPROVED = "unapproved"
    MODIFIED = "modified"
    REPLAYED = "replayed"
    MISSING = "missing"
    FORKED = "forked"
    REVOKED = "revoked"
    INVALID = "invalid"
    STRANDED = "stranded"
    UNENDORSED = "unendorsed"
    # These two are only ever warnings.
    CONFLICT = "conflict"
    FROZEN = "frozen"


class Remedy(StrEnum):
    """The next step, as a sentence. A test follows each that can be run, to a store that verifies."""

    RESTORE = "Run `engram restore --all`. It brings back what was signed, and keeps any edit in the inbox."
    REVIEW = "Delete the memory's file if it is wrong, then run `engram review` to approve or bring back what is good."
    CHOOSE = "Edit the file to what is right, then run `engram review`."
    APPLY = "Have an admin run `engram policy apply`."
    ENDORSE = "Have another approver run `engram endorse`."
    ADD_KEY = "Have an admin add an approver with `engram keys add NAME KEY`."
    UPDATE_UPSTREAM = "Run `engram upstream update`."
    NONE = "Nothing needs doing: it stays as a part of the history."
    DELETE = "Delete it."
    CONFLICTS = "See `engram conflicts`."
    ACCEPT = "If an admin confirms it, run `engram trust accept`."
    ACCEPT_ONE = "Ask an admin which is right, then run `engram trust accept ROOT`."
    PICK = "Find out which is right, then run `engram trust pick RECEIPT`."
    RESTORE_ROOT = "Run `engram restore --all`. Only if that cannot find it, make another with `engram trust reset`."
    RESET = "Approve today's content under a new root with `engram trust reset`."
    UPGRADE = "Upgrade Engram to read this store."


USUAL_REMEDIES: dict[str, Remedy] = {
    FileStatus.UNAPPROVED: Remedy.REVIEW,
    FileStatus.MODIFIED: Remedy.RESTORE,
    FileStatus.REPLAYED: Remedy.RESTORE,
    FileStatus.MISSING: Remedy.RESTORE,
    FileStatus.FORKED: Remedy.CHOOSE,
    FileStatus.REVOKED: Remedy.REVIEW,
    FileStatus.INVALID: Remedy.RESTORE,
    FileStatus.STRANDED: Remedy.RESTORE,
    FileStatus.UNENDORSED: Remedy.ENDORSE,
    FileStatus.CONFLICT: Remedy.CONFLICTS,
    FileStatus.FROZEN: Remedy.ADD_KEY,
}


class FileState(NamedTuple):
    """A status, with its cause in words."""

    status: FileStatus
    detail: str = ""


OK = FileState(FileStatus.OK)
_USUAL = "(the usual remedy)"


@dataclass(frozen=True)
class Problem:
    """Something wrong at a path."""

    path: str
    status: str
    detail: str
    # What to do about it. If none is given, it is the usual one for the status.
    remedy: str = _USUAL

    def __post_init__(self) -> None:
        if self.remedy == _USUAL:
            object.__setattr__(self, "remedy", USUAL_REMEDIES.get(self.status, ""))

    def __lt__(self, other: Problem) -> bool:
        return (self.path, self.status, self.detail) < (other.path, other.status, other.detail)

    def sentence(self) -> str:
        """Says what is wrong and what to do, as a warning does."""
        said = self.summary()
        return said if self.remedy in said else f"{said} {self.remedy}"

    def summary(self) -> str:
        """Says what is wrong, for a report that shows the remedy apart."""
        return f"{self.path} is {self.status}: {self.detail.rstrip('.')}."

    def explanation(self) -> str:
        """Gives the cause and what to do, for a report that shows the path apart."""
        return self.detail if self.remedy in self.detail else f"{self.detail.rstrip('.')}. {self.remedy}"


@dataclass(frozen=True)
class Verification:
    """The result of checking a store. It is false if there are problems."""

    ok: bool
    problems: list[Problem]
    warnings: list[Problem]
    # How many memories and receipts are in good order.
    memories: int = 0
    receipts: int = 0

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class KeyChange:
    name: str
    fingerprint: str
    # What the key could do before, and can after. None if the policy does not list it.
    before: str | None
    after: str | None

    def sentence(self) -> str:
        if self.after is None:
            return f"{self.name} loses the key {self.fingerprint}, which could {self.before}."
        return f"{self.name} may {self.after}, with the key {self.fingerprint}."
