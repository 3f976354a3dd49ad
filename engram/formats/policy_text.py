"""The policy's YAML: parsing, validating and editing it (docs/format.md, "Policy").

`parse_policy` decides whether a text is a policy, and so what rights a signed one gives. It relies on `yaml_text.py`,
`schema.py` and schemas/policy.json. The functions that edit a policy only prepare a text for an admin to sign.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import lru_cache
from typing import Any

from engram import limits
from engram.errors import Refused
from engram.formats import schema
from engram.formats.layout import ARCHIVE_FOLDER, TYPE_FOLDERS
from engram.formats.policy import EVERYTHING, VISIBILITIES, Policy
from engram.text import read_text

# A top-level key, with the comments and blank lines above it.
_SECTION = re.compile(r"(?m)^((?:(?:#.*)?\n)*)(\w+:)?")


def parse_policy(text: str, name: str) -> Policy:
    """Returns the policy that a text states. `name` says in messages where the text is from.

    Raises:
        Refused: The text is not YAML, does not fit the schema, or is inconsistent, as with no admin.
    """
    data = deepcopy(_checked_data(text, name))
    policy = Policy(data)
    problem = _inconsistency(policy)
    if problem:
        raise Refused(f"{name}: {problem}. Correct it, then run `engram policy validate`.")
    return policy


@lru_cache(maxsize=32)
def _checked_data(text: str, name: str) -> dict[str, Any]:
    """Remembers its result, since one approval reads the same policy several times. Copy it before changing it."""
    # The index keeps the policy in force, so most commands never need the YAML parser.
    from engram.formats.yaml_text import load_yaml

    data = schema.convert(load_yaml(text, name), "policy", name)
    schema.validate(data, "policy", name)
    return data


@lru_cache(maxsize=8)
def with_needed_format(text: str, name: str) -> str:
    """Raises the text's `format` to 2 if it uses a key that format 1 lacks. It is never lowered."""
    data = _checked_data(text, name)
    if data["format"] == 2 or not _key_of_format_2(data):
        return text

    def raise_format(document: Any, node: Callable[[Any], Any]) -> None:
        document[key_as_written("format", document)] = node(2)

    return edit_policy(text, raise_format)


def url_problem(url: str) -> str | None:
    """Says why an upstream's URL may not be signed into a policy or given to git. It never quotes the URL."""
    if url.startswith("-"):
        return "it begins with a dash, which git would take for an option"
    if not url.strip() or not url.isprintable():
        return "it is empty, or holds a control character"
    if re.match(r"[A-Za-z0-9+.-]*::", url):
        return "it names a remote helper, which would run a program"
    if re.match(r"(?:[A-Za-z0-9+.-]+://)?[^/@]*:[^/@]*@", url):
        return "it holds a password. Leave that to git's credential helper"
    if re.match(r"(?:[A-Za-z0-9+.-]+://)?(?:[^/@]*@)?\[?-", url):
        return "its host begins with a dash, which ssh would take for an option"
    return None


def default_policy(approver: str, key: str) -> str:
    """Returns the text of a new store's policy, with this name and public key as its admin."""
    template = read_text(os.path.join(os.path.dirname(__file__), "default_policy.yaml"), limits.POLICY_BYTES)
    return with_sole_admin(template, approver, key)


def with_sole_admin(text: str, approver: str, key: str, others: Sequence[dict[str, Any]] = ()) -> str:
    """Returns a policy's text with its approvers replaced by this admin and the entries in `others`."""
    admin = {"name": approver, "key": key, "admin": True, "sources": [EVERYTHING]}

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        document[key_as_written("approvers", document)] = node([admin, *others])

    return edit_policy(text, edit)


def key_as_written(key: str, document: Any) -> str:
    """Returns a top-level key as the document writes it, which may be in another letter case."""
    return next((written for written in document if written.lower() == key), key)


def edit_policy(text: str, edit: Callable[[Any, Callable[[Any], Any]], object]) -> str:
    """Lets `edit` change the document, comments and all. It also gets the function that makes new values."""
    from engram.formats import writing

    # The YAML library ties such a comment to the entry above it, and would move or delete it with that entry.
    above = {key: comment for comment, key in _SECTION.findall(text) if key}
    document = writing.load_for_editing(_SECTION.sub(lambda match: match[2] or match[0], text))
    edit(document, writing.node)
    return _SECTION.sub(lambda match: match[1] + above.get(match[2], "") + (match[2] or ""), writing.dump(document))


def _key_of_format_2(data: dict[str, Any]) -> str | None:
    if "upstreams" in data:
        return "upstreams"
    if any("approvals" in source for source in data["sources"].values()):
        return "approvals"
    return None


def _inconsistency(policy: Policy) -> str | None:
    later_key = _key_of_format_2(policy.data)
    if later_key and policy.format == 1:
        return f"`{later_key}` needs `format: 2`"
    for name, upstream in policy.upstreams.items():
        problem = url_problem(upstream.url)
        if problem:
            return f"the `url` of {name} cannot be used: {problem}"
    if len(policy.approvers) != len(policy.data["approvers"]):
        return "one key is listed twice under `approvers`"
    if not any(approver.admin for approver in policy.approvers.values()):
        return "no approver is an admin, so the policy could never change again"
    sources = {*policy.sources, EVERYTHING}
    for approver in policy.approvers.values():
        if approver.admin and approver.add_only:
            return f"{approver.name} cannot be both `admin` and `add_only`"
        unknown = set(approver.sources) - sources
        if unknown:
            return f"{approver.name} names the unknown source `{min(unknown)}`"
    for name, source in policy.sources.items():
        if name in VISIBILITIES:
            return f"a source cannot be called `{name}`"
        if source.owner not in policy.actors:
            return f"the owner of {name}, `{source.owner}`, is not an actor"
        if source.folder in (ARCHIVE_FOLDER, *TYPE_FOLDERS.values()):
            return f"{name} cannot have `{source.folder}` as its own folder"
    for name, actor in policy.actors.items():
        unknown = {*actor.proposes, *(set(actor.reads) - set(VISIBILITIES))} - sources
        if unknown:
            return f"{name} names the unknown source `{min(unknown)}`"
    return None
