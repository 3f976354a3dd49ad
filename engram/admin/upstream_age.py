"""What `status` says of upstreams: each copy's age, what is left out, and keys that they removed. It imports little."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from engram.formats.policy import Policy
from engram.git.location import Store
from engram.programs import command_line
from engram.text import one_line
from engram.trust import upstreams

if TYPE_CHECKING:
    from engram.index.database import Index
    from engram.recall.view import View

_DAY_SECONDS = 24 * 60 * 60


@dataclass(frozen=True)
class CopyAge:
    name: str
    url: str
    # The day on which a commit here last changed the copy, and the days since. Both are None if none has.
    updated: str | None
    days: int | None
    # The ids under the policy's `except`.
    left_out: Sequence[str] = ()


def ages_of_copies(store: Store, policy: Policy) -> list[CopyAge]:
    """Returns when each copy last changed. Only `upstream update --check` can tell whether its source has moved on."""
    if not policy.upstreams:
        return []
    from engram.git.repository import Git

    ages = []
    for name, entry in policy.upstreams.items():
        seconds = b""
        if store.worktree:
            folder = f":(literal){store.prefix}{upstreams.folder_of(name)}"
            seconds = Git.of(store).attempt("log", "-1", "--no-show-signature", "--format=%ct", "--", folder).stdout
        if seconds.strip().isdigit():
            then = min(int(seconds), time.time())
            day = time.strftime("%Y-%m-%d", time.localtime(then))
            ages.append(CopyAge(name, entry.url, day, int(time.time() - then) // _DAY_SECONDS, entry.excepted))
        else:
            ages.append(CopyAge(name, entry.url, None, None, entry.excepted))
    return ages


def left_out(view: View) -> list[str]:
    """Returns the `name:id` of each upstream memory that the policy's `except` keeps from being served."""
    return [
        copy.served_id(identifier)
        for copy in view.copies.opened
        for identifier in view.policy.upstreams[copy.upstream].excepted
        if not exception_fault(copy.upstream, copy.index, identifier)
    ]


def exception_fault(name: str, copy: Index, entry: str) -> str:
    """Says why an entry under an upstream's `except` leaves nothing out, and what to write. It is empty if it works."""
    from engram.index.queries import ALL

    if copy.memories.count(ALL.with_id(entry)):
        return ""
    start = entry.strip().removeprefix(f"{name}:").removesuffix(".md").casefold()
    meant = sorted({row.id for row in copy.memories.rows(ALL.with_id_starting(start))}) if start else []
    advice = f"Write the whole id, without `{name}:`: {' or '.join(meant[:3])}." if meant else "See `engram list`."
    return f"`{one_line(entry, 100)}`, under the `except` of {name}, is not the id of any of its memories. {advice}"


def upstream_warnings(view: View) -> list[str]:
    """Tells of each `except` that does nothing, and each key that an upstream has removed and our policy lists."""
    warnings = []
    for copy in view.copies.opened:
        name, theirs = copy.upstream, copy.index.authority
        warnings += [exception_fault(name, copy.index, entry) for entry in view.policy.upstreams[name].excepted]
        for person in theirs.removed_among(view.policy.approvers):
            command = command_line("engram", "keys", "remove", person)
            warnings.append(
                f"The upstream {name} has removed a key of {person}, which can still approve here. "
                f"Ask its admins why. To remove it here too, an admin runs `{command}`."
            )
    return list(filter(None, warnings))
