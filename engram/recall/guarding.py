"""The rules whose guards act for one reader, and what would change that."""

from typing import Any, NamedTuple

from engram.index.filters import BAD
from engram.index.rows import MemoryRow
from engram.recall.stores import Stores
from engram.recall.view import View, existing_stores


class GuardedRule(NamedTuple):
    id: str
    text: str
    fields: dict[str, Any]
    # The name of the upstream store that it comes from, if any.
    upstream: str


class InForce(NamedTuple):
    # Each was approved by a person, and hashed just now.
    rules: list[GuardedRule]
    # The ids of approved rules, and the names of upstreams, that fail verification. Any may have had a guard.
    withheld: list[str]
    # The folder of each store.
    stores: list[str]
    # The folders and files of which one changes when any of this does.
    watched: list[str]


def guards_in_force(stores: Stores, actor: str | None = None) -> InForce:
    """Returns the guards that act for this actor. Where there is no store, there are none."""
    if not existing_stores(stores.workspace):
        return InForce([], [], [], [])
    return stores.read(_in_force, actor)


def _in_force(view: View) -> InForce:
    rules, files = [], []
    for memory in view.guarded():
        rules.append(GuardedRule(memory.id, memory.body.text, dict(memory.fields), memory.upstream))
        # An edit in place changes no folder.
        files.append(memory.store.file(memory.path))
    withheld = set(view.policy.upstreams) - {opened.upstream for opened in view.copies.opened}
    for opened in view.served_stores:
        for row in opened.memories.rows(view.visible(opened).within(BAD)):
            if _may_have_guarded(row):
                withheld.add(opened.served_id(row.id))
    folders = [opened.store.path for opened in view.open_stores]
    return InForce(rules, sorted(withheld), folders, view.watched_paths() + files)


def _may_have_guarded(row: MemoryRow) -> bool:
    was_approved = bool(row.receipt) or row.status == "forked"
    return was_approved and (row.type not in ("knowledge", "skill") or "/rules/" in row.path)
