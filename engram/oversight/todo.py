"""What is worth a person's time in a store that may well verify, each with the one thing to do."""

from __future__ import annotations

from typing import Literal, NamedTuple

from engram.hosts.health import outdated_links
from engram.recall.view import View
from engram.text import count


class Todo(NamedTuple):
    kind: Literal["waiting", "unreadable", "conflicts", "link"]
    detail: str
    remedy: str


def things_to_do(view: View, waiting: int, conflicts: int, unreadable: list[str]) -> list[Todo]:
    """Lists them, the most pressing first."""
    todo = []
    if waiting:
        todo.append(Todo("waiting", f"{count(waiting, 'candidate waits', 'candidates wait')}.", "Run `engram review`."))
    for message in unreadable:
        todo.append(Todo("unreadable", message, ""))
    if conflicts:
        todo.append(
            Todo("conflicts", f"{count(conflicts, 'conflict is', 'conflicts are')} open.", "See `engram conflicts`.")
        )
    if view.workspace:
        hosts = outdated_links(view.workspace.store.project)
        if hosts:
            detail = f"The link to {', '.join(hosts)} is an older one: files bring no memory, and no guard acts."
            todo.append(Todo("link", detail, f"Run `engram link {' '.join(hosts)}`."))
    return todo
