"""Search and load. Agents call these on every prompt, so this module imports as little as it can."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from engram.errors import Refused
from engram.recall.view import Stores, T, View

if TYPE_CHECKING:
    from engram.recall.load import Loaded
    from engram.recall.search import Found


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
    """Returns verified, active memory that matches plain words."""
    from engram.recall.search import Query, search

    if since or until:
        from engram.formats.schema import read_date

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
    moment: str | None = None,
) -> Loaded:
    """Returns what an agent should know for a task, within a budget."""
    from engram.formats.globs import in_project
    from engram.recall.load import Moment, Request, load

    if moment is not None and moment not in tuple(Moment):
        raise Refused(f"`{moment}` is not a moment. Choose one of {', '.join(Moment)}.")

    def read(view: View) -> Loaded:
        project = view.open_stores[0].store.project
        # One path may come as plain text, which is not a list of its letters.
        files = [in_project(path, project, stores.folder) for path in ([paths] if isinstance(paths, str) else paths)]
        folder = in_project(stores.folder, project, stores.folder)
        if os.path.isabs(folder):
            folder = ""
        request = Request(
            task, budget_tokens, files, folder, explain, known, standing, Moment(moment) if moment else None
        )
        if request.moment != Moment.CHAT:
            return load(view, request)
        from engram.recall.rehearsal import describe, hook_view, simulate_chat

        return describe(simulate_chat(hook_view(view), request), explain)

    return _read_at(stores, at, read, actor)


def _read_at(stores: Stores, revision: str | None, read: Callable[[View], T], actor: str | None) -> T:
    if revision is None:
        return stores.read(read, actor)
    from engram.recall.past import view_at

    with view_at(stores.existing()[0], revision, actor) as view:
        return read(view)
