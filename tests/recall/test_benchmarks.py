"""The benchmarks run, and search meets its target for quality. Speed is judged by `make bench` alone."""

import re
import sys

from support.shared import PROJECT, shared_data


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
    assert float(recall) >= 0.7 and int(tokens) <= 1100 and answered / asked <= 0.15
