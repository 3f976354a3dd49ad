"""Writing memory and policy files. It is apart from reading them, since ruamel.yaml is slow to import."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, SingleQuotedScalarString

from engram.formats.layout import POLICY_PATH
from engram.formats.memory_keys import Body
from engram.formats.policy import Policy
from engram.formats.policy_text import edit_policy, key_as_written, parse_policy
from engram.text import code_fence

# Writing YAML with ruamel.yaml, so that comments, order and spellings survive an edit.

# Prettier rewraps an inline list that passes 80 columns.
_INLINE_LIST_WIDTH = 58
# YAML 1.1 gives a type to more spellings than 1.2 does, such as `no` and `1:30`.
_TYPED_READER = VersionedResolver(version=(1, 1))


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
    return str(_TYPED_READER.resolve(ScalarNode, value, (True, False))).endswith(":str")


# The text of a new or edited memory.


def render_memory(fields: dict[str, Any], body: Body) -> str:
    header = "".join(_field_text(key, json.dumps(value)) for key, value in fields.items())
    return f"---\n{header}---\n\n{body.render()}"


def edit_memory(content: str, changes: dict[str, Any], body: Body | None = None) -> str:
    """Sets some keys, and drops those given as None. Other keys, comments and order are kept."""
    from engram.formats.yaml_text import split_header

    header, old_body = split_header(content, "memory")
    document = load_for_editing(header.lstrip("\n"))
    spellings = {re.sub("[- ]", "_", str(key).lower()): key for key in document}
    for key, value in changes.items():
        if value is None:
            document.pop(spellings.get(key, key), None)
        else:
            document[spellings.get(key, key)] = node(value)
    text = body.render() if body else old_body.strip("\n") + "\n"
    return f"---\n{dump(document)}---\n\n{text}"


def tidy_markdown(text: str) -> str:
    """Puts in the blank line that formatters want between a lead-in and its list or code block."""
    lines: list[str] = []
    opening = ""
    for line in text.strip().split("\n"):
        fence = "" if line[:1].isspace() else code_fence(line)
        opens_block = fence or re.match(r"(1[.)]|[-*]) ", line)
        if opens_block and not opening and lines and re.match(r"(?!\d+[.)] |[-*] )\S", lines[-1]):
            lines.append("")
        lines.append(line if opening else line.rstrip())
        if not opening:
            opening = fence
        elif fence.startswith(opening):
            opening = ""
    return "\n".join(lines)


# Most lines are the same in every memory of a batch, and ruamel.yaml is slow.
@lru_cache(maxsize=4096)
def _field_text(key: str, value_json: str) -> str:
    return dump(node({key: json.loads(value_json)}))


# Writing a policy into the text of another, so that its comments and order survive.


def rewritten(text: str, wanted: Policy) -> str:
    """Returns the text with only those entries changed in which `wanted` differs from it."""
    before, after = _sections(parse_policy(text, POLICY_PATH)), _sections(wanted)
    if before == after:
        return text

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        for section, value in after.items():
            key = key_as_written(section, document)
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
