"""Every status, as `verify` reports it and as a search acts on it."""

import pytest
from support.forgery import drop_indexes, memory_text, reported, served

ORIGINAL = ["The staging port is 8080."]


def rewrite(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_ok(project, port):
    result = project.api.verify()
    assert (result.ok, result.problems, result.warnings, result.memories, result.receipts) == (True, [], [], 1, 2)


def test_ok_with_a_bom_and_crlf_in_every_file(project, port):
    for path in project.store.rglob("*"):
        if path.is_file():
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert served(project, "port") == ORIGINAL
    assert reported(project) == {}


def test_ok_in_a_subfolder(project, port):
    path = project.memory_file(port)
    (path.parent / "network").mkdir()
    path.rename(path.parent / "network" / path.name)
    assert served(project, "port") == ORIGINAL
    assert reported(project) == {}


def test_unapproved(project, forger, port):
    forger.write("memory/knowledge/debug.md", memory_text("debug", "The debug port is 9229."))
    assert served(project, "port") == ORIGINAL
    assert project.api.search("port").withheld == 1
    assert reported(project) == {"debug": "unapproved"}


def test_modified(project, port, save):
    save("Port forwarding needs the VPN.")
    rewrite(project.memory_file(port), "8080", "6666")
    assert project.api.search("port").withheld == 1
    assert served(project, "port") == ["Port forwarding needs the VPN."]
    assert reported(project) == {port: "modified"}


def test_a_mended_file_is_served_again(project, port):
    rewrite(project.memory_file(port), "8080", "6666")
    assert served(project, "port") == []
    rewrite(project.memory_file(port), "6666", "8080")
    assert served(project, "port") == ORIGINAL


def test_missing_file(project, port):
    project.memory_file(port).unlink()
    assert served(project, "port") == []
    assert reported(project) == {port: "missing"}


def test_missing_evidence(project, port):
    [trace] = project.store.glob("traces/*/tr_*")
    trace.unlink()
    assert served(project, "port") == []
    assert reported(project) == {port: "missing"}


def test_missing_earlier_receipt(project, forger, port):
    [first] = forger.receipts_of(port)
    forger.memory(forger.admin, port, "The staging port is 9090.")
    assert served(project, "port") == ["The staging port is 9090."]
    forger.path_of(first).unlink()
    assert served(project, "port") == []
    assert reported(project) == {port: "missing"}


def test_a_forgotten_memory_is_not_missing_and_cannot_be_put_back(project, port):
    path = project.memory_file(port)
    content = path.read_text()
    project.api.forget(port, force=True)
    assert reported(project) == {}
    project.write(path, content)
    assert served(project, "port") == []
    assert reported(project) == {port: "replayed"}


def test_forked_until_a_version_follows_both(project, forger, port):
    first = forger.receipts_of(port)
    forger.memory(forger.admin, port, "The staging port is 9090.", after=first)
    forger.memory(forger.admin, port, "The staging port is 7070.", after=first)
    assert served(project, "port") == []
    assert reported(project) == {port: "forked"}
    forger.memory(forger.admin, port, "The staging port is 7070.")
    assert served(project, "port") == ["The staging port is 7070."]
    assert reported(project) == {}


def test_an_update_against_a_removal_is_a_fork_with_or_without_the_file(project, forger, port):
    first = forger.receipts_of(port)
    forger.change(forger.admin, port, None, after=first)
    forger.memory(forger.admin, port, "The staging port is 7070.", after=first)
    assert reported(project) == {port: "forked"}
    project.memory_file(port).unlink()
    assert reported(project) == {port: "forked"}


def test_equal_heads_are_no_fork(project, forger, port):
    first = forger.receipts_of(port)
    for time in ("2026-01-01", "2026-01-02"):
        forger.memory(forger.admin, port, "The staging port is 9090.", after=first, time=time)
    assert served(project, "port") == ["The staging port is 9090."]
    assert reported(project) == {}


def test_revoked_is_only_a_warning_once_no_file_relies_on_it(project, forger, member):
    project.api.keys_add(member.name, member.public, force=True)
    forger.memory(member, "debug", "The debug port is 9229.")
    assert served(project, "port") == ["The debug port is 9229."]
    project.api.keys_remove(member.name, revoke=True, force=True)
    assert served(project, "port") == []
    assert reported(project) == {"debug": "revoked", "receipt": "revoked"}
    project.memory_file("debug").unlink()
    assert reported(project) == {}
    assert [warning.status for warning in project.api.verify().warnings] == ["revoked"]


@pytest.mark.parametrize(
    "content",
    [b"---\nid: [\n---\nport", b"---\nid: x\nport", "port".encode("utf-16"), b"port \xff", b"port " * 60_000],
    ids=["yaml", "unclosed", "utf-16", "latin-1", "huge"],
)
def test_invalid_when_it_cannot_be_parsed(project, forger, port, content):
    forger.write("memory/knowledge/broken.md", content)
    assert served(project, "port") == ORIGINAL
    assert reported(project) == {"broken": "invalid"}


@pytest.mark.parametrize(
    ("path", "identifier", "source"),
    [
        ("memory/knowledge/debug.md", "other", "project-memory"),
        ("memory/knowledge/debug.md", "debug", "governance"),
        ("memory/rules/debug.md", "debug", "project-memory"),
        ("memory/archive/debug.md", "debug", "project-memory"),
        ("memory/debug.md", "debug", "project-memory"),
        ("memory/knowledge/debug", "debug", "project-memory"),
    ],
    ids=["id", "source", "type", "lifecycle", "no folder", "no suffix"],
)
def test_invalid_when_signed_bytes_disagree_with_their_receipt_or_place(project, forger, path, identifier, source):
    content = memory_text(identifier, "The debug port is 9229.", source)
    forger.write(path, content)
    forger.change(forger.admin, "debug", content)
    assert served(project, "port") == []
    assert reported(project) == {"debug": "invalid"}


def test_a_second_copy_is_invalid_and_the_text_is_served_once(project, forger, port):
    forger.write(f"memory/knowledge/z/{port}.md", project.memory_file(port).read_text())
    assert served(project, "port") == ORIGINAL
    assert reported(project) == {port: "invalid"}


def test_a_renamed_file_is_unapproved_and_its_memory_missing(project, port):
    project.memory_file(port).rename(project.store / "memory/knowledge/renamed.md")
    assert served(project, "port") == []
    assert reported(project) == {port: "missing", "renamed": "unapproved"}


def test_a_policy_file_that_is_old_or_gone_is_reported_and_changes_nothing(project, port, member):
    path = project.store / "policies/policy.yaml"
    old = path.read_text()
    project.api.keys_add(member.name, member.public, force=True)
    path.write_text(old)
    assert reported(project) == {"policy.yaml": "replayed"}
    path.unlink()
    assert reported(project) == {"policy.yaml": "missing"}
    assert served(project, "port") == ORIGINAL
    assert len(project.api.keys_list().keys) == 2


def test_desktop_litter_is_no_problem(project, forger, port):
    for folder in ("memory", "memory/knowledge", "traces", "traces/receipts", f"traces/receipts/{forger.root[:2]}"):
        forger.write(f"{folder}/.DS_Store", b"\0")
    forger.write("memory/rules/.gitkeep", "")
    [trace] = project.store.glob("traces/*/tr_*")
    forger.write(trace.parent / "Thumbs.db", b"\0")
    result = project.api.verify()
    assert (result.problems, result.warnings) == ([], [])


def test_the_command_names_the_file_and_the_remedy(project, port):
    rewrite(project.memory_file(port), "8080", "6666")
    output = project.run("verify", status=1).stdout
    assert f"{port}.md" in output and "modified" in output and "engram restore" in output
    drop_indexes()
    assert project.found("port") == []
