"""Reading YAML and frontmatter so that every reader sees the same values.

This file decides which YAML is accepted. It refuses what parsers disagree on, such as a repeated key or an alias, so
that signed bytes have one meaning. It relies on PyYAML for parser events, and on python-frontmatter to find the header.
"""

from __future__ import annotations

import re
from typing import Any

import yaml
from frontmatter.default_handlers import YAMLHandler

from engram import limits
from engram.errors import Refused


class _Frontmatter(YAMLHandler):  # type: ignore[misc, unused-ignore]
    # The stock boundary swallows blank lines, which would shift the line numbers in errors.
    FM_BOUNDARY = re.compile(r"^-{3,}[ \t]*$", re.MULTILINE)


_FRONTMATTER = _Frontmatter()
_NO_KEY = object()
TOO_DEEP = f"nested deeper than the limit of {limits.YAML_DEPTH}. Flatten it."


def load_yaml(text: str, name: str, first_line: int = 1) -> dict[str, Any]:
    """Reads a mapping whose scalars all stay text: typed loaders turn `no` into False and `3.10` into 3.1.

    Args:
        text: The YAML. An empty document gives an empty mapping.
        name: The file's name, for messages.
        first_line: The line of that file on which the text starts.

    Raises:
        Refused: It is not one YAML mapping, or has an alias, a repeated key, a key that is not text, or too many
            levels.
    """
    try:
        document = _build(text, name, first_line)
    except yaml.YAMLError as error:
        raise Refused(_explain(error, text, name, first_line)) from None
    if document in (None, ""):
        return {}
    if not isinstance(document, dict):
        raise Refused(f"{name}, line {first_line}: expected `key: value` lines. Put a space after the colon.")
    return document


def split_frontmatter(text: str, name: str) -> tuple[dict[str, Any], str]:
    """Returns the metadata and the body. Text with no frontmatter is all body.

    Raises:
        Refused: As `split_header` and `load_yaml` do.
    """
    header, body = split_header(text, name)
    blank_lines = text[: len(text) - len(text.lstrip())].count("\n")
    return load_yaml(header, name, first_line=1 + blank_lines), body


def split_header(text: str, name: str) -> tuple[str, str]:
    """Returns the frontmatter as unparsed text, which is empty if there is none, and the body.

    Raises:
        Refused: The frontmatter never closes.
    """
    if not _FRONTMATTER.detect(text.lstrip()):
        return "", text
    try:
        header, body = _FRONTMATTER.split(text.lstrip())
    except ValueError:
        raise Refused(
            f"{name}, line 1: the frontmatter opens with `---` and never closes. Add a `---` line after its last key."
        ) from None
    return header, body


def _build(text: str, name: str, first_line: int) -> Any:
    """Builds the document from parser events, so that aliases and depth are refused before they cost anything."""
    documents: list[Any] = []
    open_nodes: list[Any] = [documents]
    waiting_keys: list[Any] = [_NO_KEY]

    def refuse(event: Any, problem: str) -> Refused:
        return Refused(f"{name}, line {event.start_mark.line + first_line}: {problem}")

    for event in yaml.parse(text, Loader=yaml.CBaseLoader):
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value
        elif isinstance(event, yaml.CollectionStartEvent):
            value = {} if isinstance(event, yaml.MappingStartEvent) else []
        elif isinstance(event, yaml.CollectionEndEvent):
            open_nodes.pop()
            waiting_keys.pop()
            continue
        elif isinstance(event, yaml.AliasEvent):
            raise refuse(event, "YAML aliases are not allowed. Write the value out, or quote it.")
        else:
            continue
        parent = open_nodes[-1]
        if isinstance(parent, list):
            parent.append(value)
        elif waiting_keys[-1] is not _NO_KEY:
            parent[waiting_keys[-1]] = value
            waiting_keys[-1] = _NO_KEY
        elif not isinstance(value, str):
            raise refuse(event, "a key must be plain text. Quote it.")
        elif value in parent:
            raise refuse(event, f"the key `{value}` appears twice. Keep one.")
        else:
            waiting_keys[-1] = value
        if not isinstance(value, str):
            if len(open_nodes) > limits.YAML_DEPTH:
                raise refuse(event, TOO_DEEP)
            open_nodes.append(value)
            waiting_keys.append(_NO_KEY)
        if len(documents) > 1:
            raise refuse(event, "a second YAML document starts here. Keep one.")
    return documents[0] if documents else None


def _explain(error: yaml.YAMLError, text: str, name: str, first_line: int) -> str:
    mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
    line = mark.line if mark else text.encode().count(b"\n", 0, getattr(error, "position", 0))
    problem = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be parsed")
    # The parser reads ahead, and may reach its own limit before we see ours.
    if "nesting depth" in str(problem):
        return f"{name}, line {line + first_line}: {TOO_DEEP}"
    return (
        f"{name}, line {line + first_line}: this is not valid YAML ({problem}). Close every bracket, "
        "indent with spaces, and quote a value that holds a colon or starts with punctuation."
    )
