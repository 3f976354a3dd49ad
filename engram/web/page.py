"""The page itself. Users' text travels as JSON, and the script only ever sets it as text."""

from __future__ import annotations

import base64
import hashlib
import json
import os
from dataclasses import replace
from importlib.resources import files
from string import Template

from engram import home
from engram.approval import inbox
from engram.approval.flow import build_to_show
from engram.approval.plan import UNREVISED
from engram.approval.planner import plan_proposals
from engram.formats.memory import slug
from engram.formats.trace import Basis
from engram.git.location import shown_path
from engram.health.destination import check_destination, check_replaceable, write_file
from engram.recall.view import Stores, View
from engram.text import content_hash, printable
from engram.web.contents import gather, with_texts, without_secrets
from engram.web.items import Record, shown_item
from engram.web.results import Report

_STYLES = ("page.css", "review.css")
# They are joined in this order into one module.
_SCRIPTS = ("dom.js", "graph.js", "store.js", "memory.js", "queue.js", "actions.js", "agent.js", "page.js")


def report(stores: Stores, output: str | os.PathLike[str] | None = None, *, actor: str | None = None) -> Report:
    """Writes one self-contained HTML page, by default in the user's cache folder."""
    place = None if output is None else os.path.join(stores.folder, output)
    return stores.read(lambda view: _write_report(view, place), actor)


def _write_report(view: View, output: str | None) -> Report:
    """Writes the page, with all that it shows inside it. With no `output`, it goes to the user's cache folder."""
    contents = gather(view, with_evidence=True)
    waiting = _waiting(view, for_own_eyes=view.actor is None and not output)
    if any(item["visibility"] == "private" for item in waiting):
        contents = contents._replace(private=True)
    if output:
        stores = (opened.store for opened in view.open_stores)
        check_destination(output, stores, contents.private, "leave it out with --actor team_member")
        check_replaceable(output, _is_report, "report")
    reader = content_hash(json.dumps([view.open_stores[0].store.path, view.actor]))[:8]
    path = output or home.cache_path("reports", f"{slug(contents.project)}-{reader}.html")
    page = render({**contents._asdict(), "plan": {"items": waiting, "notices": []}})
    write_file(path, page, private=contents.private or not output)
    return Report(
        path=shown_path(path),
        private=contents.private,
        memories=sum(memory["state"] == "active" for memory in contents.memories),
        waiting=len(waiting),
        stale=sum(memory["lifecycle"] == "active" and "staleness_signal" in memory for memory in contents.memories),
        conflicts=len(contents.conflicts),
        approvals=len(contents.approvals),
        warnings=view.warnings(),
    )


def render(data: Record | None) -> str:
    """Returns the page. With no data it is the served one, which asks its server for everything."""
    style = "".join(map(_asset, _STYLES))
    script = "".join(map(_asset, _SCRIPTS))
    # A browser hides and obeys the same characters as a terminal.
    text = json.dumps(with_texts(data, printable), ensure_ascii=False, separators=(",", ":"))
    return Template(_asset("page.html")).substitute(
        connect="'self'" if data is None else "'none'",
        style=style,
        style_hash=_policy_hash(style),
        script=script,
        script_hash=_policy_hash(script),
        # With no `<`, nothing in it can close the element or open a comment.
        data=text.replace("<", "\\u003c"),
    )


def _waiting(view: View, for_own_eyes: bool) -> list[Record]:
    """Plans the candidates that the reader may see, so that each has its verdict. None has its quotes."""
    entries = [waiting for waiting in inbox.read_queue(view).waiting if inbox.is_readable(view, waiting)]
    if not for_own_eyes:
        # What was taken from a chat is in the chat's own words, and nobody has yet agreed to show it.
        entries = [waiting for waiting in entries if waiting.proposal.trust != Basis.CHAT]
    proposals = inbox.dated_proposals(entries) if for_own_eyes else [waiting.proposal for waiting in entries]
    plan = build_to_show(view, lambda view, _: plan_proposals(view, proposals), UNREVISED)
    records = []
    for waiting, item in zip(entries, plan.candidates, strict=True):
        if item.replay and not for_own_eyes:
            item = replace(item, replay=replace(item.replay, examples=()))
        record = shown_item(view, item, is_served=False)
        # A blocked candidate was never routed.
        routed = record["visibility"] or view.source(waiting.proposal.candidate.source).visibility
        record["visibility"] = "private" if waiting.store.personal else routed
        records.append(record)
    return without_secrets(records)


def _is_report(text: str) -> bool:
    return text.startswith("<!doctype html>") and "<title>Engram</title>" in text and "connect-src 'none'" in text


def _asset(name: str) -> str:
    return files("engram.web").joinpath("static", name).read_text(encoding="utf-8")


def _policy_hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
