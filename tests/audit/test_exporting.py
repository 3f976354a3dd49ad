import json
import os
import tracemalloc

import pytest

from engram import Engram, Refused
from engram.capture.guidance import read_guidance
from engram.health.export import BEGIN, END, _as_memory

RULE = {"id": "use-pnpm", "type": "rule", "text": "Use pnpm, never npm."}


@pytest.fixture
def mixed(project, remember):
    project.write("internal-plan.txt", "")
    remember(
        {"id": "team-1", "text": "Billing runs on the zebra cluster."},
        {"id": "own-1", "text": "Prefers walrus tea.", "visibility": "private"},
        {"id": "global-1", "text": "Keeps notes in the otter folder.", "scope": "global"},
        {"id": "base-1", "text": "Łódź hosts the docs.", "visibility": "public"},
        {"id": "retired-1", "text": "Was retracted.", "visibility": "public", "lifecycle": "archived"},
        {"id": "later-1", "text": "Is not announced yet.", "visibility": "public", "valid_from": "2999-01-01"},
        {"id": "naming-1", "text": "For more, see memory/knowledge/team-1.md.", "visibility": "public"},
        {
            "id": "guide-1",
            "text": "The guide is in docs.",
            "visibility": "public",
            "depends_on": ["team-1", "base-1", "naming-1"],
            "author_email": "author@example.org",
            "source_files": ["internal-plan.txt"],
            "ticket": "INTERNAL-7",
        },
    )
    return project


def test_a_public_export_leaks_nothing(mixed):
    mixed.write(".agents/.engram/memory/rules/dropped-team-file.md", "Unapproved")
    result = mixed.run("export", "--visibility", "public", environment={"PYTHONIOENCODING": "cp1252"})
    memories = {memory["id"]: memory for memory in map(json.loads, result.stdout.splitlines())}
    assert list(memories) == ["base-1", "guide-1"] and memories["base-1"]["text"] == "Łódź hosts the docs."
    assert memories["guide-1"]["depends_on"] == ["base-1"]
    assert "naming-1 is left out" in result.stderr
    everything = result.stdout + result.stderr + mixed.run("export", "--visibility", "public", "--json").stdout
    for leak in ("team-1", "own-1", "zebra", "walrus", "otter", "tr_", "author@", "internal", "dropped-team"):
        assert leak not in everything.lower()


def test_private_memory_goes_only_where_it_is_asked_for_and_git_will_not_take_it(mixed):
    assert not {"own-1", "global-1"} & set(mixed.api.export().ids)
    assert mixed.api.export(visibility="private", actor="public_reader").ids == [
        *("base-1", "guide-1", "later-1", "naming-1", "retired-1")
    ]
    for options in ({}, {"output": "notes/CLAUDE.md"}):
        with pytest.raises(Refused, match="git could commit"):
            mixed.api.export("claude-md", visibility="private", **options)
    assert not list(mixed.path.rglob("CLAUDE.md"))
    mixed.write(".gitignore", "CLAUDE.local.md\n")
    mixed.api.export("claude-md", visibility="private", output="CLAUDE.local.md")
    assert "walrus" in (mixed.path / "CLAUDE.local.md").read_text()
    assert os.name != "posix" or (mixed.path / "CLAUDE.local.md").stat().st_mode & 0o777 == 0o600


def test_jsonl_round_trips_through_import(mixed, approver, tmp_path):
    def exported(checkout):
        memories = map(json.loads, checkout.api.export().content.splitlines())
        return [{key: value for key, value in memory.items() if key != "evidence_refs"} for memory in memories]

    mixed.api.export(output=tmp_path / "all.jsonl")
    other = approver.new_repository(tmp_path / "other")
    Engram.init(other.path)
    assert len(other.api.import_(tmp_path / "all.jsonl", force=True).written) == 6
    assert exported(other) == exported(mixed)
    assert not mixed.api.import_(tmp_path / "all.jsonl", force=True).written


def test_an_edited_memory_is_not_exported(project, remember):
    remember(RULE)
    project.memory_file("use-pnpm").write_text(project.memory_file("use-pnpm").read_text() + "Or yarn.\n")
    result = project.api.export()
    assert result.content == "" and "unverified: 1 memory" in result.warnings[0]


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_users_text_stays_around_the_block(project, remember, mark, newline):
    before, after = f"{mark}# Ours{newline}{newline}Mind `{BEGIN}` here.", f"Last words.{newline}"
    path = project.write("AGENTS.md", before)
    remember(RULE)
    assert project.api.export("agents-md", dry_run=True).files[0].change == "updated"
    assert path.read_bytes() == before.encode()
    project.api.export("agents-md")
    path.write_bytes(path.read_bytes() + after.encode())
    remember({"id": "ports", "text": "Ports start at 8100."})
    project.api.export("agents-md")
    text = path.read_bytes().decode()
    assert text.startswith(before + newline * 2 + BEGIN) and text.endswith(END + newline + after)
    assert text.count("pnpm") == text.count("8100") == 1 and text.count("\n") == text.count(newline)
    assert project.api.export("agents-md").files[0].change == "unchanged"


@pytest.mark.parametrize("content", [f"{BEGIN}\nMine\n".encode(), f"{END}\nMine\n{BEGIN}\n".encode(), b"Caf\xe9"])
def test_a_file_that_cannot_be_understood_is_left_alone(project, remember, content):
    remember(RULE)
    path = project.write("AGENTS.md", content)
    with pytest.raises(Refused, match=r"AGENTS.md, line \d"):
        project.api.export("agents-md")
    assert path.read_bytes() == content


def test_links_and_the_store_itself(project, remember, tmp_path):
    remember(RULE)
    project.write("AGENTS.md", "Ours\n")
    (project.path / "CLAUDE.md").symlink_to("AGENTS.md")
    project.api.export("claude-md")
    assert (project.path / "CLAUDE.md").is_symlink() and "pnpm" in (project.path / "AGENTS.md").read_text()
    (tmp_path / "elsewhere").mkdir()
    (project.path / ".cursor").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(Refused, match="symlink"):
        project.api.export("cursor")
    with pytest.raises(Refused, match="inside the store"):
        project.api.export(output=project.memory_file("use-pnpm"))
    assert not list((tmp_path / "elsewhere").iterdir()) and project.api.verify().ok


def test_cursor_rules_follow_their_memories(project, remember):
    remember(RULE, {"id": "tabs", "text": "Indent Go with tabs.", "applies_to": ["**/*.go"]})
    own = project.write(".cursor/rules/engram-tips.mdc", "Ours\n")
    assert [file.change for file in project.api.export("cursor").files] == ["created", "created"]
    project.api.archive("tabs", force=True)
    assert sorted(file.change for file in project.api.export("cursor").files) == ["removed", "unchanged"]
    assert sorted(path.name for path in own.parent.iterdir()) == ["engram-tips.mdc", "engram.mdc"]


def test_take_control_proposes_only_what_the_user_wrote(project, remember):
    remember(RULE)
    project.write("AGENTS.md", "Never push to main.\n")
    for format in ("agents-md", "claude-md", "cursor"):
        project.api.export(format)
    assert [item.text for item in project.api.take_control(dry_run=True).candidates] == ["Never push to main."]


def test_the_public_gets_no_guard_anchor_or_passage(project, remember):
    project.write("AGENTS.md", "Use pnpm.\n")
    follows = read_guidance(project.path / "AGENTS.md", project.path).candidates[0].follows
    keys = {"guard_paths": ["internal/**"], "guard_action": "block", "anchors": ["README.md"], "follows": follows}
    remember({**RULE, **keys, "load": "always", "visibility": "public"})
    team, public = (json.loads(project.api.export(visibility=name).content) for name in ("team", "public"))
    assert keys.items() <= team.items() and not keys.keys() & public.keys() and public["load"] == "always"


def test_what_acts_only_when_a_person_approved_it_is_not_exported_otherwise(project, remember):
    remember({**RULE, "guard_commands": ["npm install"], "load": "always"})
    entry = project.api._stores.view().get("use-pnpm")
    assert {"guard_commands", "load"} <= _as_memory(entry, set(), "team").keys()
    assert not {"guard_commands", "load"} & _as_memory(entry._replace(via="autosave"), set(), "team").keys()


def test_a_new_claude_md_keeps_agents_md_loading(project, remember):
    remember(RULE)
    project.write("AGENTS.md", "Ours\n")
    project.api.export("claude-md")
    assert (project.path / "CLAUDE.md").read_text().startswith(f"@AGENTS.md\n\n{BEGIN}")
    assert project.api.export("claude-md").files[0].change == "unchanged"
    own = project.write("CLAUDE.md", "For Claude alone\n")
    project.api.export("claude-md")
    assert "@AGENTS.md" not in own.read_text()


def test_a_passage_is_not_exported_into_its_own_file(project):
    path = project.write("AGENTS.md", "Never push to main.\n")
    project.api.take_control(force=True)
    project.api.export("agents-md")
    assert path.read_text().count("Never push") == 1


def test_a_huge_file_is_refused_without_being_read(project, remember):
    remember(RULE)
    path = project.write("CLAUDE.md", "Ours\n")
    os.truncate(path, 3 * 2**30)
    tracemalloc.start()
    try:
        with pytest.raises(Refused, match=r"CLAUDE\.md is larger than the limit"):
            project.api.export("claude-md")
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()
        path.unlink()


@pytest.mark.parametrize("format", ["jsonl", "agents-md"])
def test_an_upstreams_memory_is_never_exported(project, remember, tmp_path, format):
    company = project.person.new_repository(tmp_path / "company")
    Engram.init(company.path)
    company.api.save("rule", "Always paint the logo as a zebra.", force=True)
    remember(RULE)
    project.api.upstream_add("company", str(company.path), force=True)
    assert project.api.search("zebra").hits
    result = project.api.export(format, visibility="private", output="-")
    assert result.ids == ["use-pnpm"] and "zebra" not in result.content


@pytest.mark.parametrize("command", ["export", "report"])
@pytest.mark.parametrize("text", ["My notes\n", '{"text": "Written by hand."}\n', "<!doctype html><title>Ours</title>"])
def test_output_replaces_only_what_the_same_command_wrote(project, remember, command, text):
    remember(RULE)
    path = project.write("mine", text)
    assert "mine is not an earlier" in project.run(command, "-o", "mine", status=2).stderr
    assert path.read_text() == text

    path.write_text("")
    project.run(command, "-o", "mine")
    project.api.save("rule", "Never deploy on Fridays.", force=True)
    project.run(command, "-o", "mine")
    assert "Fridays" in path.read_text()


@pytest.mark.parametrize("format", ["agents-md", "claude-md", "cursor"])
def test_status_names_an_export_that_still_gives_retired_memory(project, remember, format):
    remember(RULE, {"id": "steps", "text": "To release:\n\n- tag\n- push", "context": "On main"})
    project.write("AGENTS.md", "- Our own rule.\n")
    project.api.export(format)
    assert "Nothing needs you" in project.run("status").stdout

    project.api.archive("use-pnpm", force=True)
    shown = project.run("status").stdout
    assert "1 entry that memory does not hold" in shown and f"engram export --format {format}" in shown

    project.api.export(format)
    assert "Nothing needs you" in project.run("status").stdout


def test_a_public_export_holds_only_addresses_that_are_allowed(project, remember):
    texts = {"person": "Ask jane@example.org.", "desk": "Ask help@example.org.", "path": "It is in /home/jane/work."}
    remember(*({"id": name, "text": text, "visibility": "public"} for name, text in texts.items()))
    project.write(".agents/.engram/policies/scan-allow.txt", "help@*\n")
    result = project.api.export(visibility="public")
    assert result.ids == ["desk"] and len(result.warnings) == 2


def test_words_typed_into_the_block_are_kept(project, remember):
    remember(RULE, {"id": "port", "text": "The port is 8100."})
    project.api.export("agents-md")
    project.api.archive("port", force=True)
    assert project.api.export("agents-md").warnings == []

    path = project.path / "AGENTS.md"
    path.write_text(path.read_text().replace(END, f"Typed by hand.\n{END}"))
    [warning] = project.api.export("agents-md").warnings
    [kept] = project.path.rglob("edits/*-AGENTS.md")
    assert kept.name in warning and "Typed by hand." in kept.read_text() and "Typed" not in path.read_text()
