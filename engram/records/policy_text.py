"""The policy's YAML: parsing, validating and editing it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from engram import limits
from engram.errors import Refused
from engram.records import schema
from engram.records.memory import ARCHIVE_FOLDER, TYPE_FOLDERS
from engram.records.policy import EVERYTHING, VISIBILITIES, Policy
from engram.records.yaml_text import load_yaml
from engram.text import read_text

# A top-level key, with the comments and blank lines above it.
_SECTION = re.compile(r"(?m)^((?:(?:#.*)?\n)*)(\w+:)?")


def parse_policy(text: str, name: str) -> Policy:
    data = schema.convert(load_yaml(text, name), "policy", name)
    schema.validate(data, "policy", name)
    policy = Policy(data)
    if problem := _inconsistency(policy):
        raise Refused(f"{name}: {problem}. Correct it, then run `engram policy validate`.")
    return policy


def default_policy(approver: str, key: str) -> str:
    template = read_text(os.path.join(os.path.dirname(__file__), "default_policy.yaml"), limits.POLICY_BYTES)
    return with_sole_admin(template, approver, key)


def with_sole_admin(text: str, approver: str, key: str, others: Sequence[dict[str, Any]] = ()) -> str:
    admin = {"name": approver, "key": key, "admin": True, "sources": [EVERYTHING]}
    return edit_policy(text, lambda document, node: document.update(approvers=node([admin, *others])))


def edit_policy(text: str, edit: Callable[[Any, Callable[[Any], Any]], object]) -> str:
    """`edit` gets the document, comments and all, and the function that makes new values for it."""
    from engram.records import yaml_writer

    # The YAML library ties such a comment to the entry above it, and would move or delete it with that entry.
    above = {key: comment for comment, key in _SECTION.findall(text) if key}
    document = yaml_writer.load_for_editing(_SECTION.sub(lambda match: match[2] or match[0], text))
    edit(document, yaml_writer.node)
    return _SECTION.sub(lambda match: match[1] + above.get(match[2], "") + (match[2] or ""), yaml_writer.dump(document))


def _inconsistency(policy: Policy) -> str | None:
    if len(policy.approvers) != len(policy.data["approvers"]):
        return "one key is listed twice under `approvers`"
    if not any(approver.admin for approver in policy.approvers.values()):
        return "no approver is an admin, so the policy could never change again"
    sources = {*policy.sources, EVERYTHING}
    for approver in policy.approvers.values():
        if approver.admin and approver.add_only:
            return f"{approver.name} cannot be both `admin` and `add_only`"
        if unknown := set(approver.sources) - sources:
            return f"{approver.name} names the unknown source `{min(unknown)}`"
    for name, source in policy.sources.items():
        if name in VISIBILITIES:
            return f"a source cannot be called `{name}`"
        if source.owner not in policy.actors:
            return f"the owner of {name}, `{source.owner}`, is not an actor"
        if source.folder in (ARCHIVE_FOLDER, *TYPE_FOLDERS.values()):
            return f"{name} cannot have `{source.folder}` as its own folder"
    for name, actor in policy.actors.items():
        if unknown := {*actor.proposes, *(set(actor.reads) - set(VISIBILITIES))} - sources:
            return f"{name} names the unknown source `{min(unknown)}`"
    return None
