"""Markdown as a tree of a few harmless tags, which the page builds without ever parsing markup."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

# Text, or [tag, attributes, children].
Node = str | list[Any]

_KEPT_TAGS = {
    "p",
    "ul",
    "ol",
    "li",
    "blockquote",
    "em",
    "strong",
    "s",
    "hr",
    "table",
    "thead",
    "tbody",
    "tr",
    "th",
    "td",
}
# An underscore within a word marks nothing.
_MAY_BE_MARKDOWN = re.compile(r"[\n`*\[~\\]|\b_|^[-+#>\d]")
_OPENS_SAFELY = re.compile(r"(?i)https?://|mailto:")


def markdown_tree(text: str) -> list[Node] | None:
    """Parses a memory's text. Returns None for plain words, which most are, and which need no parser."""
    if not _MAY_BE_MARKDOWN.search(text):
        return None
    return _children(SyntaxTreeNode(_parser().parse(text)))


@cache
def _parser() -> MarkdownIt:
    # With `html` off, a tag is text. With `reference` off, a line that defines a link cannot vanish.
    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")


def _children(parent: SyntaxTreeNode) -> list[Node]:
    nodes: list[Node] = []
    for child in parent.children:
        nodes += _convert(child)
    return nodes


def _convert(node: SyntaxTreeNode) -> list[Node]:
    if node.type == "softbreak":
        return [" "]
    if node.type == "hardbreak":
        return ["\n"]
    if node.type == "code_inline":
        return [["code", {}, [node.content]]]
    if node.type in ("fence", "code_block"):
        return [["pre", {}, [node.content.rstrip("\n")]]]
    if node.type == "heading":
        return [["p", {}, [["strong", {}, _children(node)]]]]
    if node.type in ("link", "image"):
        return _link(node)
    if node.type == "ordered_list":
        return [["ol", {"start": str(node.attrs.get("start", 1))}, _children(node)]]
    if node.tag in _KEPT_TAGS and not node.hidden:
        return [[node.tag, {}, _children(node)]]
    return _children(node) if node.children else [node.content]


def _link(node: SyntaxTreeNode) -> list[Node]:
    """Makes a link of a web address. An image is a link too, so that the page fetches nothing."""
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    label = _children(node)
    if not _OPENS_SAFELY.match(address):
        return [*label, f" ({address})"]
    return [["a", {"href": address, "title": address, "target": "_blank", "rel": "noreferrer"}, label or [address]]]
