"""`guard_patterns`, and the way of it, `guard_run` and `guard_before` through proposing, editing and importing."""

import json
import subprocess
import sys

import pytest
from support.agents import approve, connect, refusal_of, tool_hook
from support.shared import PROJECT
from support.teams import branch, call

from engram.capture.proposers import read_answer
from engram.errors import Refused
from engram.guards.guard import Guard
from engram.guards.patterns import Pattern

RULE = r"Never focus a test. | GUARD_PATTERN: \b(it|describe)\.only\($ | APPLIES_TO: src/** | GUARD_ACTION: block"
KEYS = {
    "guard_patterns": [r"a{1,3}|text: b  c", r"AKIA[0-9A-Z]{16}"],
    "guard_run": ["make lint", "tox -e a,b"],
    "guard_before": ["git push", "end-of-turn"],
}
SLOW, LONG_LINE = "(a|aa)+$", "a" * 5000 + "b"


@pytest.mark.parametrize(
    ("new", "old", "is_added"),
    [
        ("x\r\nprint(1)\r\n", "", True),
        ("print(1)\nprint(1)", "print(1)", True),
        ("print(2)\nx", "x\nprint(1)", False),
        ("x = 1  # print(1)", "", False),
        ("print(\n1)", "", False),
    ],
)
def test_a_pattern_is_tried_on_single_lines_and_counts_what_is_added(new, old, is_added):
    assert bool(Guard({"guard_patterns": [r"^\s*print\(\s*\d\)$"]}).added(new, old)) is is_added


def test_a_slow_pattern_gives_up_and_a_faulty_one_leaves_the_rest_acting():
    pattern = Pattern(SLOW)
    assert pattern.count_in(LONG_LINE) is None and pattern.count_in("aa") == 1
    assert {pattern.count_in(LONG_LINE) for _ in range(100_000)} == {None}
    assert Guard({"guard_patterns": ["(", "((a{999}){999}){999}", SLOW, "b$"]}).added(LONG_LINE).endswith("`b$`")


def test_the_hook_and_the_pull_request_check_agree(project):
    project.write("src/old.js", "it.only(\n")
    project.commit()
    approve(project, RULE, "rule")
    branch(project, "feature")
    files = {"src/new.js": "a\ndescribe.only(\n", "src/old.js": "b\nit.only(\n", "tools/new.js": "it.only(\n"}
    stopped = []
    for path, content in files.items():
        if refusal_of(tool_hook(project, "before-tool", "Write", {"file_path": path, "content": content})):
            stopped.append(path)
        project.write(path, content)
    assert stopped == ["src/new.js"]
    assert [(problem.path, problem.line) for problem in call(project, "verify", "main").problems] == [("src/new.js", 2)]


def test_an_added_line_that_cannot_be_checked_fails_the_pull_request(project):
    project.write("old.txt", f"{LONG_LINE}\n")
    project.commit()
    approve(project, f"Never pad lines. | GUARD_PATTERN: {SLOW} | GUARD_ACTION: block", "rule")
    branch(project, "feature")
    project.write("old.txt", f"{LONG_LINE}\nmore\n")
    project.write("new.txt", f"{LONG_LINE}\n" * 1000)
    [problem] = call(project, "verify", "main").problems
    assert problem.path == "new.txt" and "ran out of time" in problem.detail


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"guard_patterns": ["it.only("]}, "missing ) at position 8"),
        ({"guard_patterns": "["}, "unterminated"),
        ({"guard_patterns": ["TODO|"]}, "matches every line"),
        ({"guard_patterns": ["/debugger/i"]}, "slashes and flags"),
        ({"guard_patterns": [r"except:\n\s+pass"]}, "single lines"),
        ({"guard_patterns": ["(" * 40 + "a" + ")+" * 40]}, "too large"),
        ({"guard_before": ["git push"]}, "needs a GUARD_RUN"),
        ({"guard_run": ["make lint && make test"]}, "names one command"),
        ({"guard_run": ["engram verify"]}, "`engram`"),
    ],
)
def test_a_guard_that_could_not_act_is_refused_at_every_door(project, fields, cause):
    def refusal(operation, *arguments, **options):
        try:
            return operation(*arguments, **options).candidates[0].blocked
        except Refused as error:
            return str(error)

    api, text = project.api, "Never leave debugging code in."
    identifier = approve(project, "Always write tests.", "rule")
    edited = project.memory_file(identifier).read_text().replace("---\n", f"---\n{json.dumps(fields)[1:-1]}\n", 1)
    corpus = project.write("corpus.jsonl", json.dumps({"id": "debug", "type": "rule", "text": text, **fields}))
    assert cause in refusal(api.save, "rule", text, fields=fields, dry_run=True)
    assert cause in refusal(api.save, "rule", f"{text} | UPDATE: {identifier}", fields=fields, dry_run=True)
    assert cause in refusal(api.propose, "", text, type="rule", **fields)
    assert cause in refusal(api.edit, identifier, edited, dry_run=True)
    assert cause in refusal(api.import_, corpus, dry_run=True)


def test_a_rule_with_a_command_to_run_can_gain_a_moment(project):
    identifier = approve(project, "Always lint. | GUARD_RUN: make lint", "rule")
    approve(project, f"Always lint. | UPDATE: {identifier} | GUARD_BEFORE: git push", "rule")
    assert Guard(project.api.show(identifier).fields).before == ["git commit", "git push"]


def test_a_proposers_keys_arrive_as_written():
    [candidate] = read_answer(json.dumps({"type": "rule", "text": "Lint.", **KEYS}))
    assert candidate.optional_keys() == KEYS
    [candidate] = read_answer(json.dumps({"type": "rule", "text": "Lint.", "guard_patterns": ["^import "]}))
    assert candidate.guard_patterns == ("^import[ ]",)


def test_the_keys_go_from_an_agent_to_a_store_that_the_last_release_verifies(project, tmp_path):
    with connect(project, "agent", "allow_propose") as agent:
        agent.call("memory_propose", content="Always keep the code clean.", scope="team", apply=True, **KEYS)
    shown = project.run("review", stdin="A\n").stdout
    assert all(entry in shown for entry in ("AKIA[0-9A-Z]{16}", "make lint", "git push", "end of its turn"))
    [hit] = project.api.list().memories
    assert KEYS.items() <= project.api.show(hit.id).fields.items()

    archive = subprocess.run(["git", "archive", "11262a4", "engram"], cwd=PROJECT, capture_output=True)
    if archive.returncode:
        pytest.skip("this clone's history lacks that release")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    release = (sys.executable, "-P", "-m", "engram")
    project.process(*release, "verify", environment={"PYTHONPATH": str(tmp_path)})
    assert hit.id in project.process(*release, "search", "clean", environment={"PYTHONPATH": str(tmp_path)}).stdout


@pytest.mark.parametrize("written", ["/api/v1/", r"a[^\n]*b", r'print\("\\n', r"pass\n?", r"pass(\n|$)"])
def test_slashes_and_line_breaks_that_can_match_are_accepted(written):
    assert Pattern(written).fault() == ""
