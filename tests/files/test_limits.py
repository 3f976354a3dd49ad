"""Past a stated limit, a real process refuses within a cap on its processor time and memory."""

import re
import sys

import pytest
from support.shared import PROJECT

from engram import limits
from engram.text import describe_size

# Enforced by the system: a process that passes either is killed, or fails to allocate.
CAPS = f"ulimit -t 20; ulimit -v {1024 * 1024}"
MEMORY = ".agents/.engram/memory/rules/mine.md"
POLICY = ".agents/.engram/policies/policy.yaml"
LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
DEEP = "a: " + "[" * 50_000 + "]" * 50_000 + "\n"
TOO_MANY = limits.BATCH_CANDIDATES + 1

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


def refusal(project, *arguments):
    result = project.process("bash", "-c", f'{CAPS}; exec engram "$@"', "engram", *arguments, status=2)
    assert project.git("log", "-1", "--format=%s") == "engram: Create the memory store"
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    ("name", "command", "limit"),
    [
        ("note.md", ("observe", "--file", "note.md"), "16 MB"),
        ("AGENTS.md", ("take-control", "AGENTS.md"), "16 MB"),
        ("corpus.jsonl", ("import", "corpus.jsonl"), "256 MB"),
        (MEMORY, ("review", "--force"), "256 KB"),
        (POLICY, ("policy", "apply"), "4 MB"),
    ],
)
def test_a_huge_file(project, name, command, limit):
    with project.write(name, "Never deploy on Fridays.\n").open("ab") as file:
        file.truncate(8 * 2**30)
    assert re.search(rf"{name.rpartition('/')[2]}.*limit of {limit}", refusal(project, *command))


@pytest.mark.parametrize(
    ("name", "text", "command", "cause"),
    [
        ("a.md", "TYPE: rule | TEXT: a\n" * TOO_MANY, ("ss", "--file", "a.md"), "100,000"),
        ("a.jsonl", '{"text": "a"}\n' * TOO_MANY, ("import", "a.jsonl"), "100,000"),
        ("a.jsonl", '{"a": ' + "[" * 500_000, ("import", "a.jsonl"), "nested too deeply"),
        ("a.md", "TYPE: rule | TEXT: " + "word " * 60_000, ("ss", "--file", "a.md"), "256 KB"),
        (MEMORY, f"---\n{LAUGHS}---\nText.\n", ("review",), "aliases"),
        (MEMORY, f"---\n{DEEP}---\nText.\n", ("review",), "limit of 16"),
        (POLICY, LAUGHS, ("policy", "validate"), "aliases"),
        (POLICY, DEEP, ("policy", "validate"), "limit of 16"),
        ("unused", "", ("search", "word " * 2001), "10,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_too_many_too_deep_or_too_long(project, name, text, command, cause):
    project.write(name, text)
    assert cause in refusal(project, *command)


def test_the_largest_memory_is_kept_whole(project):
    text = ("The glossary lists every term. " * 9000)[: limits.MEMORY_BYTES - 1000].strip()
    project.api.save("knowledge", text, force=True)
    assert [hit.text for hit in project.api.search("glossary").hits] == [text]


def test_the_manual_states_each_limit():
    page = (PROJECT / "docs" / "limits.md").read_text()
    for name, value in vars(limits).items():
        if name.isupper():
            assert (describe_size(value) if name.endswith("BYTES") and value > 1024 else f"{value:,}") in page, name
