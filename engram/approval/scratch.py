"""The scratch store: the one kind of store in which an agent may sign, so that anyone can try Engram out.

1. It is one that `init` made in an agent's shell, in a repository with no remote. The personal store never is one.
2. A remote, the project's `link` or a person's approval ends that, for good.
3. The person is then told, once, what an agent signed.

The record is kept with the user's data, so no commit or clone can make a store a scratch one. A record that is
missing or damaged means an ordinary store.

`is_scratch` decides, and `flow.who_signs` asks it. It relies on that record, on the store's pin and on git's list of
remotes.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import NamedTuple

from engram import agent_shell, home
from engram.git.location import Store, record_path
from engram.text import count, one_line, write_atomically

DESCRIPTION = (
    "This is a scratch store, made in an agent's shell, so an agent can sign here. "
    "A remote, `engram link` or a person's approval ends that."
)
_MOST_NAMED = 10


class _Record(NamedTuple):
    # The store's root. Another store that comes to lie in the same place is not a scratch one.
    root: str
    # The ids of the memories, and the subjects of the policy changes, that an agent signed.
    signed: list[str]
    # Why it is no longer a scratch store. Empty while it is one.
    ended: str = ""


def note_created(store: Store) -> None:
    """Records whether a store that `init` has just made is a scratch one."""
    if agent_shell.in_agent_shell() and not store.personal and not _has_remote(store):
        _write(store, _Record(_root(store), []))
    else:
        _forget(store)


def is_scratch(store: Store) -> bool:
    """Says whether an agent may sign in this store. Finding a remote ends that for good."""
    record = _read(store)
    if not record or record.ended or record.root != _root(store):
        return False
    if _has_remote(store):
        end(store, "the repository got a remote")
        return False
    return True


def require_person(store: Store | None, act: str) -> None:
    """Refuses, in an agent's shell, what only a person may do to any store but a scratch one.

    Raises:
        Paused: This is an agent's shell, and the store is an ordinary one.
    """
    if not (store and is_scratch(store)):
        agent_shell.require_person(act)


def note_signed(store: Store, changes: list[str]) -> None:
    """Records what an agent has just signed, and the root, which `trust reset` replaces."""
    record = _read(store)
    if record:
        _write(store, record._replace(root=_root(store), signed=list(dict.fromkeys([*record.signed, *changes]))))


def end(store: Store, reason: str) -> None:
    """Makes a scratch store an ordinary one. `reason` completes "since …"."""
    record = _read(store)
    if record and not record.ended:
        _write(store, record._replace(ended=reason))


def has_record(store: Store) -> bool:
    """Says whether this is a scratch store, or was one and nobody has been told yet."""
    return _read(store) is not None


def take_scratch_notice(store: Store) -> str:
    """Returns, only once, what an agent signed in a former scratch store. Call it only where a person will read it."""
    if is_scratch(store):
        return ""
    record = _read(store)
    if not record:
        return ""
    _forget(store)
    if not record.ended or not record.signed:
        return ""
    names = ", ".join(record.signed[:_MOST_NAMED]) + (", …" if len(record.signed) > _MOST_NAMED else "")
    return (
        f"This is no longer a scratch store, since {record.ended}. Until then an agent signed "
        f"{count(len(record.signed), 'change')} with your key: {one_line(names, 2000)}. "
        "Read them with `engram log`, and take back any with `engram revert`."
    )


def _has_remote(store: Store) -> bool:
    from engram.git.repository import Git

    return bool(Git.of_project(store).remotes())


def _root(store: Store) -> str:
    pin = store.pins.read().get(store.prefix)
    return pin.root if pin and pin.root else ""


def _read(store: Store) -> _Record | None:
    try:
        return _Record(**home.read_state(record_path(store, "scratch")))
    except TypeError:
        # It is missing or damaged, and so lacks a field or has one too many.
        return None


def _write(store: Store, record: _Record) -> None:
    write_atomically(record_path(store, "scratch"), json.dumps(record._asdict()).encode())


def _forget(store: Store) -> None:
    with suppress(FileNotFoundError):
        os.unlink(record_path(store, "scratch"))
