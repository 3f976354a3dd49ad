"""Python 3.11.2, which Debian 12 ships, misreads a possessive quantifier on a group. An atomic group works."""

import ast
import re
from pathlib import Path

import pytest

import engram

POSSESSIVE_GROUP = re.compile(r"(?<!\\)(?:\\\\)*\)(?:[*+?]|\{\d*,?\d*\})\+")


def possessive_groups(source):
    strings = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
    return [
        node.lineno
        for node in strings
        if POSSESSIVE_GROUP.search(node.value if type(node.value) is str else repr(node.value))
    ]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [("(?:ab)*+", [1]), ("(a|b)++", [1]), ("(?:a){1,3}+", [1]), ("(?>(?:ab)*)", []), (r"\)*+", []), ("[ab]*+", [])],
)
def test_a_possessive_group_is_recognised(pattern, found):
    assert possessive_groups(repr(pattern)) == found


def test_no_source_file_has_a_possessive_group():
    paths = Path(engram.__file__).parent.rglob("*.py")
    assert [f"{path}:{line}" for path in paths for line in possessive_groups(path.read_text("utf-8"))] == []
