"""The rules whose guards act for one reader, and what would change that."""

from collections.abc import Iterator

from engram import limits
from engram.errors import EngramError
from engram.formats.layout import MEMORY
from engram.guards.guard import Guard
from engram.index.database import OpenStore, VerifiedMemory
from engram.index.queries import BAD, VERIFIED, MemoryRow, Order
from engram.recall.common_results import GuardedRule, InForce
from engram.recall.view import Stores, View, existing_stores, held_back
from engram.trust import upstreams
from engram.trust.verifier import trace_history


def guards_in_force(stores: Stores, *, actor: str | None = None) -> InForce:
    """Returns the verified rules whose guards act for this actor, and the approved rules that are withheld.

    Where there is no store, there are none.
    """
    if not existing_stores(stores.workspace):
        return InForce([], [], [], [])
    return stores.read(_in_force, actor)


def _in_force(view: View) -> InForce:
    acting = view.guarded()
    # An edit in place changes no folder.
    files = [memory.store.file(memory.path) for memory in acting]
    withheld = set(view.policy.upstreams) - {opened.upstream for opened in view.copies.opened}
    for opened in view.served_stores:
        for memory in _held_over(view, opened):
            acting.append(memory)
            withheld.add(memory.id)
        for row in opened.memories.rows(view.visible(opened).within(BAD)):
            if _may_have_guarded(row):
                withheld.add(opened.served_id(row.id))
    rules = [GuardedRule(memory.id, memory.body.text, dict(memory.fields), memory.upstream) for memory in acting]
    folders = [opened.store.path for opened in view.open_stores]
    return InForce(rules, sorted(withheld), folders, view.watched_paths() + files, held_back(view.open_stores[0].store))


def _may_have_guarded(row: MemoryRow) -> bool:
    was_approved = bool(row.receipt) or row.status == "forked"
    return bool(row.guarded) or (was_approved and _looks_like_a_rule(row))


def _looks_like_a_rule(row: MemoryRow) -> bool:
    return row.type not in ("knowledge", "skill") or "/rules/" in row.path


def _held_over(view: View, opened: OpenStore) -> Iterator[VerifiedMemory]:
    """Yields the guards of the store's withheld rules, as they last counted (rule 16 in trust/serving.py)."""
    # Nothing that a withheld file says of itself may leave it out: its type, dates and audience are anybody's word.
    rows = opened.memories.rows(BAD, Order.ID)
    rows.sort(key=lambda row: (not row.guarded, not _looks_like_a_rule(row)))
    wanted: dict[str, MemoryRow] = {}
    for row in rows:
        # A stray second copy takes nothing from the first.
        if not opened.memories.count(VERIFIED.with_id(row.id)):
            history = trace_history(opened.files.versions_of(row.id), opened.index.authority)
            wanted |= {version.sha256: row for version in history.last_counted if version.sha256}
    texts = {row.sha256: opened.index.tree.read(row.path, limits.MEMORY_BYTES) for row in rows if row.sha256 in wanted}
    lost = {sha256: row.id for sha256, row in wanted.items() if sha256 not in texts}
    texts.update(_from_git(view, opened, lost))
    for sha256, row in wanted.items():
        memory = opened.held_over(row, texts.get(sha256) or b"", view.reader)
        if memory and Guard(memory.fields):
            yield memory


def _from_git(view: View, opened: OpenStore, wanted: dict[str, str]) -> dict[str, bytes]:
    if not wanted:
        return {}
    from engram.git.repository import find_recent_versions

    store, folder = opened.store, MEMORY
    if opened.upstream:
        store, folder = view.open_stores[0].store, f"{upstreams.folder_of(opened.upstream)}/{MEMORY}"
    try:
        return find_recent_versions(store, folder, wanted)
    except EngramError:
        # The other guards must still act, and the person is told of these.
        return {}
