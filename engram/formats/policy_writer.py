"""Writing a policy into the text of another, so that its comments and order survive."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from engram.formats.layout import POLICY_PATH
from engram.formats.policy import Policy
from engram.formats.policy_text import edit_policy, parse_policy, spelling_of


def rewritten(text: str, wanted: Policy) -> str:
    """Returns the text with only those entries changed in which `wanted` differs from it."""
    before, after = _sections(parse_policy(text, POLICY_PATH)), _sections(wanted)
    if before == after:
        return text

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        for section, value in after.items():
            key = spelling_of(section, document)
            if value == before[section]:
                continue
            if section == "approvers":
                written = dict(zip(before[section], document[key], strict=True))
                entries = [written[k] if before[section].get(k) == entry else node(entry) for k, entry in value.items()]
                document[key][:] = entries
            elif section in ("sources", "actors", "upstreams") and key in document:
                _update(document[key], before[section], value, node)
            else:
                document[key] = node(value)

    return edit_policy(text, edit)


def plain_entry(entry: Any) -> dict[str, Any]:
    """Returns an approver, source, actor or upstream as it is written in a policy, without its defaults."""
    written = {}
    for name, value in entry._asdict().items():
        if isinstance(value, tuple | list):
            value = list(value) or ()
        if name not in entry._field_defaults or value != entry._field_defaults[name]:
            written["except" if name == "excepted" else name] = value
    return written


def _sections(policy: Policy) -> dict[str, Any]:
    sections: dict[str, Any] = {"format": policy.format, "force": policy.force, "autosave": policy.autosave}
    for section in ("approvers", "sources", "actors", "upstreams"):
        sections[section] = {name: plain_entry(entry) for name, entry in getattr(policy, section).items()}
    return sections


def _update(mapping: Any, before: dict[str, Any], after: dict[str, Any], node: Callable[[Any], Any]) -> None:
    for name in before.keys() - after.keys():
        del mapping[name]
    for name, entry in after.items():
        if before.get(name) != entry:
            mapping[node(name)] = node(entry)
