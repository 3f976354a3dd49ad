"""The benchmarks run, and search meets its target for quality. Speed is judged by `make bench` alone."""

import re
import sys

from support.agents import context_of, hook
from support.shared import PROJECT, shared_data

from engram.text import estimate_tokens


def test_search_answers_three_quarters_of_the_conversation_questions(repo):
    result = repo.process(sys.executable, PROJECT / "benchmarks" / "quality.py", shared_data("locomo"))
    answered, asked = map(int, re.search(r"all .*\((\d+) of (\d+)\)", result.stdout).groups())
    assert answered / asked >= 0.75 and result.stderr == ""


def test_the_speed_benchmark_builds_a_store_that_verifies_and_prints_a_table(repo):
    options = ("--size", "60r", "--runs", "1", "--only", "checking", "--only", "reading", "--only", "hooks")
    table = repo.process(sys.executable, PROJECT / "benchmarks" / "speed.py", *options).stdout
    for row in ("`verify`", "`search`", "Prompt hook", "`status`", "Hook after a read, ranking"):
        assert re.search(rf"(?m)^\| {row} \|.*\| [\d.]+ × \(", table)


def test_the_hooks_bring_what_coding_tasks_need_and_little_else(repo):
    command = (sys.executable, PROJECT / "benchmarks" / "tasks.py", shared_data("coding-tasks"), "--in-process")
    [row] = re.findall(r"(?m)^\| All \|(.*)\|$", repo.process(*command).stdout)
    recall, tokens, _, _, idle, _ = row.replace(",", "").split("|")
    answered, asked = map(int, idle.split("of"))
    assert float(recall) >= 0.75 and int(tokens) <= 901 and answered / asked <= 0.15


def test_three_quarters_of_a_start_is_memory(project):
    guidance = shared_data("guidance") / "cloudflare__workers-sdk__AGENTS.md.txt"
    project.write("AGENTS.md", guidance.read_text(encoding="utf-8"))
    project.commit()
    project.run("take-control", "--move", "--force")
    said = context_of(hook(project, "session-start"))
    told = [project.api.explain(name, replay=False).text for name in re.findall(r"\[([0-9a-f]{6})[];]", said)]
    assert len(told) > 20 and all(" ".join(text.split()) in " ".join(said.split()) for text in told)
    assert estimate_tokens("".join(told)) / estimate_tokens(said) >= 0.75
