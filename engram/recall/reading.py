"""Search and load. Agents call these on every prompt, so this module imports as little as it can."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from engram.recall.search import Found, Query, search
from engram.recall.stores import Stores, T
from engram.recall.view import View

if TYPE_CHECKING:
    from engram.recall.load import Loaded


def search_memory(
    stores: Stores,
    query: str,
    limit: int = 10,
    *,
    actor: str | None = None,
    type: str | None = None,
    tags: Sequence[str] = (),
    source: str | None = None,
    since: str | None = None,
    until: str | None = None,
    semantic: bool = False,
    model: str | None = None,
    at: str | None = None,
) -> Found:
    """Verified, active memory that matches plain words."""
    if since or until:
        from engram.records.dates import read_date

        since, until = since and read_date(since, "since"), until and read_date(until, "until")
    wanted = Query(query, limit, type, tags, source, since, until, semantic, model)
    return _read_at(stores, at, lambda view: search(view, wanted), actor)


def load_memory(
    stores: Stores,
    task: str = "",
    budget_tokens: int = 2000,
    *,
    paths: Sequence[str] = (),
    explain: bool = False,
    actor: str | None = None,
    known: Collection[str] = (),
    standing: bool = True,
    at: str | None = None,
) -> Loaded:
    """What an agent should know for a task, within a budget.

    What the agent has already is left out: hits whose version is in `known` and, without `standing`, the
    rules that do not match the task.
    """
    from engram.recall.load import load
    from engram.records.globs import in_project

    def read(view: View) -> Loaded:
        files = [in_project(path, view.open_stores[0].store.project, stores.folder) for path in paths]
        return load(view, task, budget_tokens, files, explain, known, standing)

    return _read_at(stores, at, read, actor)


def _read_at(stores: Stores, revision: str | None, read: Callable[[View], T], actor: str | None) -> T:
    if revision is None:
        return stores.read(read, actor)
    from engram.recall.past import view_at

    with view_at(stores.existing()[0], revision, actor) as view:
        return read(view)
