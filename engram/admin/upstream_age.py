"""How old each copy of an upstream store is. `status` asks on every run, so this imports little."""

import time
from dataclasses import dataclass

from engram.formats.policy import Policy
from engram.git.location import Store
from engram.trust import upstreams

_DAY_SECONDS = 24 * 60 * 60


@dataclass(frozen=True)
class CopyAge:
    name: str
    url: str
    # The day on which a commit here last changed the copy, and the days since. Both are None if none has.
    updated: str | None
    days: int | None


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
            ages.append(CopyAge(name, entry.url, day, int(time.time() - then) // _DAY_SECONDS))
        else:
            ages.append(CopyAge(name, entry.url, None, None))
    return ages
