"""Writing YAML with ruamel.yaml, so that comments, order and spellings survive an edit."""

from __future__ import annotations

import io
import re
from typing import Any

import yaml as pyyaml
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, SingleQuotedScalarString

# Prettier rewraps an inline list that passes 80 columns.
_INLINE_LIST_WIDTH = 58
_TYPED_READER = pyyaml.resolver.Resolver()


class _AllText(VersionedResolver):
    """Has no implicit types, so that `no` and `3.10` are written back as they were read."""

    @property
    def versioned_resolver(self) -> dict[str, Any]:
        return {}


def _yaml() -> YAML:
    """Makes a writer for one use, since one that has failed keeps its half-written state."""
    yaml = YAML()
    yaml.Resolver = _AllText
    yaml.preserve_quotes = True
    yaml.width = 2**30
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def load_for_editing(text: str) -> Any:
    """Loads a document with its comments. It is only for text that `load_yaml` has accepted."""
    return _yaml().load(text) or CommentedMap()


def dump(document: Any) -> str:
    stream = io.StringIO()
    _yaml().dump(document, stream)
    return stream.getvalue()


def node(value: Any) -> Any:
    """Returns a new value in a form that typed and untyped readers both take as meant."""
    if isinstance(value, dict):
        return CommentedMap((node(str(key)), node(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        sequence = CommentedSeq(map(node, value))
        scalars = not any(isinstance(item, dict | list | tuple) for item in value)
        if scalars and sum(len(str(item)) + 4 for item in value) <= _INLINE_LIST_WIDTH:
            sequence.fa.set_flow_style()
        return sequence
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    # ruamel.yaml knows no subclass of str, such as a StrEnum.
    value = str(value)
    # As Prettier would have it.
    if '"' in value and "'" not in value and value.isprintable():
        return SingleQuotedScalarString(value)
    return value if _reads_as_text(value) else DoubleQuotedScalarString(value)


def _reads_as_text(value: str) -> bool:
    if re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        return True
    if not re.fullmatch(r"\w[\w ./@+=-]*", value) or value.endswith(" "):
        return False
    if re.fullmatch(r"[\d._]+e[-+]?\d+|0o\d+", value, re.IGNORECASE):
        return False
    tag: str = _TYPED_READER.resolve(pyyaml.ScalarNode, value, (True, False))  # type: ignore[no-untyped-call]
    return tag.endswith(":str")
