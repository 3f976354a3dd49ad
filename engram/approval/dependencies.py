"""`depends_on` must name existing memory that the same readers get, and have no cycle."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from engram.approval.neighbours import Neighbours
from engram.approval.plan import Item


def check_dependencies(items: Sequence[Item], known: Neighbours) -> None:
    """Blocks the items that break the rule, and those that build on a blocked one."""
    drafts = {item.id: item for item in items if item.id and item.writes}
    graph: dict[str, list[str]] = {}
    waiting = [identifier for identifier, item in drafts.items() if item.details.get("depends_on")]
    while waiting:
        identifier = waiting.pop()
        if identifier in graph or not (entry := known.get(identifier)):
            continue
        graph[identifier] = list(entry.fields.get("depends_on", ()))
        waiting += graph[identifier]
        for name in graph[identifier] if identifier in drafts else ():
            item, prerequisite = drafts[identifier], known.get(name)
            if not prerequisite:
                item.blocked = f"depends_on: there is no memory `{name}`. Correct or drop it."
            elif prerequisite.store.personal and not entry.store.personal:
                item.blocked = "depends_on: workspace memory cannot depend on personal memory. Drop it."
            elif known.drafted_by.get(name, item.n) != item.n:
                item.needs.add(known.drafted_by[name])
    while cycle := _find_cycle(graph):
        for identifier in cycle:
            graph.pop(identifier, None)
            if identifier in drafts:
                drafts[identifier].blocked = f"depends_on: this makes a cycle, {' -> '.join(cycle)}. Drop a link."
    for item in building_on(items, {item.n for item in items if item.blocked}):
        item.blocked = "it builds on a candidate that is blocked."


def building_on(items: Sequence[Item], numbers: set[int]) -> list[Item]:
    """Lists the other items that need one of these, directly or not."""
    needed_by = defaultdict(list)
    for item in items:
        for number in item.needs:
            needed_by[number].append(item)
    found: dict[int, Item] = {}
    waiting = list(numbers)
    while waiting:
        for item in needed_by.pop(waiting.pop(), ()):
            if item.n not in numbers:
                found[item.n] = item
                waiting.append(item.n)
    return list(found.values())


def _find_cycle(graph: dict[str, list[str]]) -> list[str]:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []
