"""What is taken from an upstream store (docs/format.md, "Upstream stores").

1. `upstream/NAME/` holds only what that store's verifier accounts for, and is verified under the root that our policy
   signs, never by first use.
2. Its memories are served as `NAME:id`, to our actors by visibility alone. Those in `except`, those that were
   autosaved, and its own upstreams are not. `serving.admit` applies this.
3. Its anchors, `follows` and `source_files` are about its own project, and have no effect here.
4. An update must verify, and may not drop a receipt.

Example: with `company: {url: …, root: …, except: [use-tabs]}`, its team rule `use-pnpm` is served as
`company:use-pnpm` to an actor that reads `team`, and `use-tabs` to nobody.

Every search and hook imports this, so it imports little.

It relies on our own policy in force for each upstream's root, and on its caller to verify the copy under `pin_of`.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from engram.formats.layout import MEMORY, POLICY_PATH, TRACES, UPSTREAMS, is_under
from engram.formats.policy import EVERYTHING, Policy, Upstream
from engram.trust.authority import Pin

FOLDER = UPSTREAMS
_ABOUT_ITS_OWN_PROJECT = ("anchors", "follows", "source_files", "source_hashes", "project")


def folder_of(name: str) -> str:
    """Returns the path of an upstream's copy in our store."""
    return f"{FOLDER}/{name}"


def pin_of(upstream: Upstream) -> Pin:
    """Returns what a copy is verified under. No user's pin or pick takes part, so every clone agrees."""
    return Pin(upstream.root)


def belongs_in_copy(path: str) -> bool:
    """Says whether a path of the upstream store is copied. The copy must then verify, with no stray file."""
    return path == POLICY_PATH or is_under(path, MEMORY) or is_under(path, TRACES)


def qualified_id(name: str, identifier: str) -> str:
    """Returns the id under which an upstream's memory is served here."""
    return f"{name}:{identifier}"


def may_read(ours: Policy, actor: str | None, visibility: str) -> bool:
    """Says whether our actor reads upstream memory. The names of its sources and owners mean nothing here."""
    if actor is None:
        return True
    if actor not in ours.actors:
        return False
    reads = ours.actors[actor].reads
    return EVERYTHING in reads or visibility in reads


def fields_here(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns an upstream memory's frontmatter without the keys that have no effect in this project."""
    return {key: value for key, value in fields.items() if key not in _ABOUT_ITS_OWN_PROJECT}


def is_local(url: str) -> bool:
    """Says whether git would read this machine's disk. Such a URL is fetched only if it is on the command line."""
    scheme, has_scheme, _ = url.partition("://")
    if has_scheme:
        return scheme.lower() not in ("https", "http", "ssh", "git", "git+ssh", "ssh+git")
    # Git takes `host:path` for SSH only if no slash comes first. A host of one letter is a drive on Windows.
    host, has_colon, _ = url.partition(":")
    return not has_colon or "/" in host or "\\" in host or len(host) < 2


def may_be_replaced(before: Upstream | None, after: Upstream) -> bool:
    """Says whether an admin has signed a change of the entry, after which the copy need not extend the old one."""
    return before != after


def dropped_receipts(lasting_before: Iterable[str], paths_after: Iterable[str]) -> list[str]:
    """Lists the paths of the old copy's lasting receipts that an update lacks. It is refused unless there are none."""
    return sorted(set(lasting_before) - set(paths_after))
