"""Which verified memory is served, and which may act (docs/format.md, "What is served").

1. A memory is served only while it is active and in date, and its evidence is intact.
2. Its audience is the narrower of its own visibility and its source's.
3. Its guards and `load: always` act only if a person approved it, and only for an actor that may read it.
4. On one key, the source that asks for more people prevails, and then the one with the higher priority.

Example: an add-only key signs a rule with `guard_action: block`. The rule is served, marked as autosaved, and stops
nothing.

Every search and hook imports this, so it imports little.
"""

from collections.abc import Collection, Mapping
from typing import Any

from engram.records.policy import VISIBILITIES, Source, narrower
from engram.trust.authority import AUTOSAVE

GUARD_KEYS = ("guard_commands", "guard_paths", "guard_text")


def is_active(fields: Mapping[str, Any]) -> bool:
    return bool(fields.get("lifecycle", "active") == "active")


def is_in_date(valid_from: object, valid_until: object, today: str) -> bool:
    """Says whether today is between two days, both included. Days are YYYY-MM-DD, and None is no limit."""
    if valid_from is not None and str(valid_from) > today:
        return False
    return valid_until is None or str(valid_until) >= today


def is_intact_trace(trace: str, sha256: str) -> bool:
    """Says whether a file with this hash is the trace with this id."""
    return trace == f"tr_{sha256[:32]}"


def is_for_project(project: str | None, project_ids: Collection[str]) -> bool:
    """Says whether a personal memory is served in the project whose roots, past and present, have these ids."""
    return project is None or project in project_ids


def visibility_of(fields: Mapping[str, Any], source: Source | None) -> str:
    """Returns a memory's audience. In doubt it is private."""
    stated = fields.get("visibility", source.visibility if source else "private")
    if stated not in VISIBILITIES:
        return "private"
    return narrower(stated, source.visibility) if source else str(stated)


def is_approved_by_a_person(via: str) -> bool:
    """Takes `via` as `Authority.via_of` gives it, which does not believe an add-only key."""
    return via != AUTOSAVE


def may_act(fields: Mapping[str, Any], via: str, today: str, *, readable: bool) -> bool:
    """Says whether a verified memory's guards and `load: always` take effect for a reader. Being stale is no bar."""
    in_date = is_in_date(fields.get("valid_from"), fields.get("valid_until"), today)
    return readable and is_active(fields) and in_date and is_approved_by_a_person(via)


def outlasts_its_passage(fields: Mapping[str, Any], source: Source | None) -> bool:
    """Says whether a memory is still offered when its `follows` breaks: an unsigned edit must not switch it off."""
    return any(fields.get(key) for key in GUARD_KEYS) or bool(source and source.approvals > 1)


def precedence(source: Source) -> tuple[int, int]:
    """Returns what to compare when memories of two sources claim one key. The greater prevails."""
    return source.approvals, source.priority
