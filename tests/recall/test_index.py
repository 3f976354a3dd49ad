"""The index is only a cache: whatever happens to it, the answers are those of the files."""

import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest
from support.corpus import ids, imported
from support.shared import PROJECT

from engram import Refused
from engram.git import tree
from engram.git.location import find_workspace
from engram.index.database import Index, discard_index, index_path, open_index
from engram.index.queries import VERIFIED

TEXTS = {f"m{n}": f"Queue {n} drains {'every night ' * (n % 5)}into bucket {n % 7}." for n in range(40)}
# Far more than a search needs, and what a reader must never import.
SLOW_IMPORTS = {"cryptography", "dulwich", "frontmatter", "jsonschema", "subprocess", "yaml"}


@pytest.fixture
def store(project):
    imported(project, tabs={"type": "rule", "text": "Indent with tabs."}, **TEXTS).search("queue")
    return find_workspace(str(project.path))


def answers(project):
    api = project.api
    return api.search("queue bucket 3"), api.search("night", actor="agent"), api.load("bucket 2")


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


DAMAGE = {
    "deleted": Path.unlink,
    "emptied": lambda path: path.write_bytes(b""),
    "not a database": lambda path: path.write_bytes(b"nonsense" * 1000),
    "cut short": lambda path: os.truncate(path, path.stat().st_size // 2),
    "zeroed after the header": lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(200_000, b"\0")),
    "without a table that is read first": lambda path: run_sql(path, "DROP TABLE folders"),
    "without a table that is read last": lambda path: run_sql(path, "DROP TABLE vocabulary"),
    "without its state": lambda path: run_sql(path, "DELETE FROM state"),
    "with another policy": lambda path: run_sql(path, "UPDATE state SET value = replace(value, 'team', 'tean')"),
    "with garbled fields": lambda path: run_sql(path, "UPDATE memories SET fields = substr(fields, 2)"),
    "with altered fields": lambda path: run_sql(path, "UPDATE memories SET fields = replace(fields, 'high', 'low')"),
    "with wrong hashes": lambda path: run_sql(path, "UPDATE memories SET sha256 = ''; UPDATE receipts SET sha256 = ''"),
    "of another layout": lambda path: (path.unlink(), run_sql(path, "CREATE TABLE state (x); PRAGMA user_version = 9")),
}


def test_a_damaged_index_changes_no_answer_and_is_built_again(project, store):
    expected, path = answers(project), Path(index_path(store))
    assert all(answer.hits for answer in expected)
    for name, damage in DAMAGE.items():
        damage(path)
        assert answers(project) == expected, name
        with closing(sqlite3.connect(path)) as db:
            assert db.execute("SELECT count(*) FROM memories, folders, vocabulary").fetchone()[0], name


def test_an_index_that_cannot_be_written_changes_no_answer(project, store):
    expected, path = answers(project), Path(index_path(store))
    path.unlink()
    path.mkdir()
    assert answers(project) == expected
    shutil.rmtree(path.parent)
    path.parent.write_text("in the way")
    assert answers(project) == expected


def test_a_read_only_index_is_not_left_behind_by_the_files(project, store):
    imported(project, late="Zebras cross at noon.")
    db = sqlite3.connect(f"{Path(index_path(store)).as_uri()}?mode=ro", uri=True, isolation_level=None)
    index = Index(tree.DiskTree(store.path), store.pins.read()[store.prefix], db).update()
    assert index.memories.count(VERIFIED.with_id("late")) == 1


@pytest.mark.parametrize("mode", ["NORMAL", "EXCLUSIVE"])
def test_a_locked_index_is_not_waited_for_nor_thrown_away(project, store, mode):
    imported(project, late="Zebras cross at noon.")
    with closing(sqlite3.connect(index_path(store), isolation_level=None)) as holder:
        holder.executescript(f"PRAGMA locking_mode = {mode}; BEGIN EXCLUSIVE; DELETE FROM memories")
        before = os.stat(index_path(store)).st_ino
        assert project.found("zebras") == ["late"] and len(project.found("queue")) == 10
        assert os.stat(index_path(store)).st_ino == before
    assert ids(project.api.search("zebras")) == ["late"]


def test_readers_that_build_it_at_once_all_answer(project, store):
    discard_index(store)
    command = [sys.executable, "-m", "engram", "search", "tabs"]
    readers = [subprocess.Popen(command, cwd=project.path, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert all("Indent with tabs." in reader.communicate()[0] for reader in readers)


def test_a_command_leaves_no_log_for_the_next_to_read(project, store):
    project.run("rebuild-index")
    assert not os.path.exists(index_path(store) + "-wal")


def test_results_follow_the_checked_out_branch(project):
    project.git("switch", "-qc", "a")
    api = imported(project, zebras="Zebras cross at noon.")
    for branch, expected in (("a", ["zebras"]), ("main", []), ("a", ["zebras"])):
        project.git("switch", "-q", branch)
        found = api.search("zebras")
        assert (ids(found), found.withheld, found.warnings) == (expected, 0, [])


def test_a_memory_is_followed_into_out_of_and_between_shards(project, store):
    first, second = (project.store / "memory" / "rules" / shard / "tabs.md" for shard in ("0a", "0b"))
    for path in (first, second):
        path.parent.mkdir()
    text = project.memory_file("tabs").rename(first).read_bytes()
    for change, expected in (
        (lambda: None, ["tabs"]),
        (lambda: first.rename(second), ["tabs"]),
        (second.unlink, []),
        (lambda: first.write_bytes(text), ["tabs"]),
    ):
        change()
        assert ids(project.api.search("indent")) == expected


@pytest.mark.parametrize("command", ["search", "load"])
def test_a_warm_read_imports_nothing_slow(project, store, command):
    result = project.process(sys.executable, "-X", "importtime", "-m", "engram", command, "queue")
    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Queue" in result.stdout and "sqlite3" in imported_modules
    assert not imported_modules & {*SLOW_IMPORTS, "engram.index.refresh", "engram.approval.plan"}
    # Each dataclass takes time to make, so only the module of those that these two return is imported.
    assert not [name for name in imported_modules if name.endswith(".results") or name == "engram.trust.problems"]


def imports_of(project, *arguments, stdin=""):
    result = project.process(sys.executable, "-X", "importtime", "-m", "engram", *arguments, stdin=stdin)
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_status_imports_nothing_that_writes(project, store):
    project.run("status")
    imported_modules = imports_of(project, "status")
    assert "engram.health.export" in imported_modules
    assert not imported_modules & {*SLOW_IMPORTS - {"subprocess"}, "ruamel.yaml", "pathlib", "engram.approval.inbox"}
    assert not [name for name in imported_modules if name.endswith(".results")]


def test_the_start_of_a_chat_imports_little(project, store):
    stdin = '{"session_id": "one", "source": "startup"}'
    imported_modules = imports_of(project, "hook", "session-start", "--host", "claude", stdin=stdin)
    assert "engram.recall.load" in imported_modules and not imported_modules & {"psutil", "dataclasses"}
    assert not [name for name in imported_modules if name.endswith("results")]


def test_a_plain_approval_imports_no_yaml_parser_or_validator(project, store):
    imported_modules = imports_of(project, "save", "knowledge", "Invoices are rounded half to even.", stdin="A\n")
    assert project.api.search("invoices").hits and "ruamel.yaml" in imported_modules
    assert not imported_modules & {"yaml", "frontmatter", "jsonschema", "engram.recall.results"}


def contents(index):
    queries = (
        "SELECT id, path, sha256, status, detail, receipt, priority, visibility, fields FROM memories",
        "SELECT path, heading, body, facets FROM fulltext LEFT JOIN memories ON memories.rowid = fulltext.rowid",
        *(f"SELECT * FROM {table}" for table in ("vocabulary", "receipts", "versions", "watched")),
        "SELECT path, digest FROM folders",
    )
    return [sorted(map(repr, index.db.execute(query))) for query in queries]


@pytest.mark.parametrize("seed", range(4))
def test_catching_up_gives_what_a_rebuild_gives(project, monkeypatch, seed):
    if seed % 2:
        # As if every folder were old enough for its time to be relied on.
        monkeypatch.setattr(tree, "_SETTLING_NANOSECONDS", 0)
    chance = random.Random(seed)
    api = imported(project, **dict(list(TEXTS.items())[:8]))
    store = find_workspace(str(project.path))
    commits = [project.git("rev-parse", "HEAD")]

    def some(pattern):
        return chance.choice(sorted(path for path in project.store.glob(pattern) if path.is_file()))

    def subfolder():
        folder = project.store / "memory" / chance.choice(["knowledge/a", "knowledge/a/b", "knowledge", "rules"])
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def approve(change):
        with suppress(Refused):
            change()
        commits.append(project.git("rev-parse", "HEAD"))

    def check_out():
        project.git("reset", "-q", "--hard", chance.choice(commits))
        project.git("clean", "-qfd")

    def memory_receipt():
        return chance.choice(
            [p for p in sorted(project.store.glob("traces/receipts/*/*")) if b"changes" in p.read_bytes()]
        )

    steps = [
        lambda: approve(lambda: api.save("knowledge", f"Port {chance.random()} is open. | VERDICT: add", force=True)),
        lambda: approve(lambda: api.archive(f"m{chance.randrange(8)}", force=True)),
        lambda: approve(lambda: api.forget(f"m{chance.randrange(8)}", force=True)),
        lambda: approve(lambda: api.actor_add(f"bot{chance.randrange(10**6)}", force=True)),
        lambda: (path := some("memory/**/*.md")).rename(subfolder() / path.name),
        lambda: (path := some("memory/**/*.md"), (subfolder() / path.name).write_bytes(path.read_bytes())),
        lambda: (subfolder() / "planted.md").write_text("---\nid: planted\n---\nQueue nothing.\n"),
        lambda: some("memory/**/*.md").write_text("---\nunclosed"),
        lambda: some("memory/**/*.md").unlink(),
        lambda: shutil.rmtree(project.store / "memory" / "knowledge" / "a", ignore_errors=True),
        lambda: memory_receipt().unlink(),
        check_out,
        check_out,
    ]
    for number in range(30):
        # No such file may be left.
        with suppress(IndexError):
            chance.choice(steps)()
        if chance.random() < 0.7:
            # An edit in place shows only once its file is read.
            api.list(archived=True)
            cached = open_index(store)
            assert contents(cached) == contents(Index(cached.tree, cached.pin).update()), number


def test_no_sql_over_the_index_stands_outside_its_folder():
    package = PROJECT / "engram"
    schema = "".join(path.read_text(encoding="utf-8") for path in (package / "index").glob("*.py"))
    tables = set(re.findall(r"CREATE (?:VIRTUAL )?TABLE (?:IF NOT EXISTS )?(\w+)", schema))
    # Hooks keep a table called `state` in a database of their own.
    names = "|".join(tables - {"state"})
    # A filter's `where` is SQL. That of a replay's example is a place.
    filters = r"\bFilter\(f?[\"']|(?<!example)\.where\b|\._also\("
    raw = re.compile(rf"\b(?:FROM|JOIN|INTO|UPDATE) (?:{names})\b|\bindex\.db\b|{filters}")
    assert {"memories", "receipts", "versions"} <= tables and raw.search(schema)
    outside = [path for path in package.rglob("*.py") if path.parent != package / "index"]
    assert [path.name for path in outside if raw.search(path.read_text(encoding="utf-8"))] == []
