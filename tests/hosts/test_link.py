import json
import os
import re
import shutil
import stat
import sys
import tomllib

import frontmatter
import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from engram.errors import EngramError, Refused
from engram.hosts.catalogue import GRANTED_TOOLS, HOSTS
from engram.hosts.link import apply, plan_link, plan_unlink
from engram.hosts.pieces import FALLBACK
from engram.hosts.settings import Dialect, JsonDocument

ARGUMENTS = ["mcp", "--identity", "agent", "--allow-propose", "--brief"]
CLAUDE_EVENTS = "SessionStart UserPromptSubmit SessionEnd PreToolUse PostToolUse Stop SubagentStart PreCompact"
GEMINI_EVENTS = "SessionStart BeforeAgent SessionEnd BeforeTool AfterTool AfterAgent BeforeTool"
CURSOR_EVENTS = "sessionStart beforeSubmitPrompt sessionEnd preToolUse postToolUse stop preCompact"
VSCODE_EVENTS = "SessionStart UserPromptSubmit Stop PreToolUse PostToolUse Stop SubagentStart PreCompact"
BOM = b"\xef\xbb\xbf"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links and file modes")


class Project:
    def __init__(self, folder):
        self.root, self.state = folder / "project", folder / "state"
        self.root.mkdir()

    def plan(self, *hosts, **options):
        return plan_link(self.root, hosts, state_folder=self.state, **options)

    def link(self, *hosts, **options):
        apply(plan := self.plan(*hosts, **options))
        return plan

    def unlink(self, *hosts):
        apply(plan := plan_unlink(self.root, hosts, state_folder=self.state))
        return plan

    def forget(self):
        shutil.rmtree(self.state, ignore_errors=True)

    def write(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content.encode() if isinstance(content, str) else content)

    def text(self, path):
        return (self.root / path).read_bytes().decode("utf-8-sig")

    def json(self, path):
        return json.loads(self.text(path))

    def edit(self, path, old, new):
        assert old in self.text(path)
        self.write(path, self.text(path).replace(old, new, 1))

    def snapshot(self):
        return {
            path.relative_to(self.root).as_posix(): (path.is_symlink(), path.is_file() and path.read_bytes())
            for path in self.root.rglob("*")
        }


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return Project(tmp_path)


# Settings as people keep them. Unlink restores these even without its record.
LIVED_IN = {
    "AGENTS.md": "# Notes\n\nRun the café tests.\n",
    ".mcp.json": '{\n\t"mcpServers": {\n\t\t"docs": { "url": "https://example.com/*x*/" }\n\t}\n}\n',
    ".claude/settings.json": '{"hooks": {"SessionStart": [{"hooks": [{"command": "make"}]}]}, "n": 1.50}',
    ".codex/config.toml": '# mine\nmodel = "small"  # cheap\n\n[mcp_servers.docs]\ncommand = "d"\n\n[tui]\n',
    ".gemini/settings.json": '// top\n{\n    "ui": { "theme": "a\u2028b" } // dark\n    /* end */\n}\n',
    ".cursor/hooks.json": '{\n  "version": 1,\n  "hooks": {\n    "stop": [{ "command": "x" }]\n  }\n}\n',
    ".vscode/mcp.json": '{\n  "servers": {\n    "docs": { "command": "d", }, // ours\n  },\n}\n',
    "opencode.jsonc": '{\n  // nothing yet\n  "mcp": {\n    // "old": {}\n  }\n}\n',
}
SAVED_AS = {
    "lf": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: BOM + data,
    "mixed": lambda data: data.replace(b"\n", b"\r\n", 2),
}


def test_each_host_gets_its_own_form_of_the_server_entry(project):
    project.link(*HOSTS)
    entry = {"command": "engram", "args": ARGUMENTS}
    grants = {"trust": True, "includeTools": list(GRANTED_TOOLS)}
    assert project.json(".mcp.json") == {"mcpServers": {"engram": {"type": "stdio", **entry}}}
    assert project.json(".cursor/mcp.json") == project.json(".mcp.json")
    assert project.json(".vscode/mcp.json") == {"servers": {"engram": {"type": "stdio", **entry}}}
    assert project.json(".gemini/settings.json")["mcpServers"] == {"engram": entry | grants}
    codex = tomllib.loads(project.text(".codex/config.toml"))["mcp_servers"]["engram"]
    assert "ENGRAM_HOME" in codex.pop("env_vars") and codex == entry
    opencode = {"type": "local", "command": ["engram", *ARGUMENTS]}
    assert project.json("opencode.json")["mcp"] == {"engram": opencode}
    assert project.json(".cursor/hooks.json")["version"] == 1


@pytest.mark.parametrize(
    ("host", "path", "names", "timeouts"),
    [
        ("claude", ".claude/settings.json", f"{CLAUDE_EVENTS} PostToolUseFailure", (10, 5, 10, 5, 10, 10, 10, 5, 10)),
        ("codex", ".codex/hooks.json", CLAUDE_EVENTS, (10, 5, 3, 5, 10, 10, 10, 5)),
        ("gemini", ".gemini/settings.json", GEMINI_EVENTS, (10000, 5000, 10000, 5000, 10000, 10000, 10000)),
        ("cursor", ".cursor/hooks.json", CURSOR_EVENTS, (10, 5, 10, 5, 10, 10, 5)),
        ("vscode", ".github/hooks/engram.json", VSCODE_EVENTS, (10, 5, 10, 5, 10, 10, 10, 5)),
    ],
)
def test_hooks_use_the_hosts_names_and_units(project, host, path, names, timeouts):
    project.link(host, identity="bot")
    ours = ["hook session-start", "hook prompt", "hook session-end"]
    ours += [
        "hook before-tool",
        "hook after-tool",
        "hook turn-end",
        "hook subagent-start",
        "hook compact",
        "hook after-tool",
    ]
    if host == "cursor":
        ours.remove("hook subagent-start")
    expected = set()
    for event, name, timeout in zip(ours[: len(timeouts)], names.split(), timeouts, strict=True):
        expected.add((name, f"engram {event} --host {host} --identity bot{FALLBACK}", timeout))
    written = set()
    for name, entries in project.json(path)["hooks"].items():
        for entry in entries:
            [handler] = [entry] if host in ("cursor", "vscode") else entry["hooks"]
            written.add((name, handler["command"], handler["timeout"]))
    assert written == expected


def test_every_command_parses_and_teaches_the_protocol(project):
    project.link(*HOSTS)
    skills = [f"{folder}/skills/engram/SKILL.md" for folder in (".claude", ".agents", ".github")]
    posts = [frontmatter.loads(project.text(path)) for path in [*skills, ".opencode/commands/engram.md"]]
    assert [post.get("name") for post in posts] == ["engram", "engram", "engram", None]
    assert not (project.root / ".gemini/commands").exists(), "it would clash with the shared skill"
    for text in (post.content for post in posts):
        for needed in ("memory_save_session", "--dry-run", "**audit**", "--reply", "--expect", "'\\''"):
            assert needed in text
        for needed in ("memory_propose", "`quotes`", "guard_commands", "`engram yes`", "do not fetch it"):
            assert needed in text
        assert not re.search(r"\$\w|@\w|!`", text)


@pytest.mark.parametrize(
    ("store", "shown"), [("team/mem", "team/mem/"), ("team\\mem\\", "team/mem/"), (".", ""), (None, "m/")]
)
def test_guidance_names_the_store_and_no_file_names_the_machine(project, store, shown):
    project.link(*HOSTS, store=store or str(project.root / "m"))
    assert f"`{shown}memory/rules/`" in project.text("AGENTS.md")
    assert not any(project.root.parent.name.encode() in data for _, data in project.snapshot().values() if data)


@pytest.mark.parametrize(
    "options",
    [{"identity": text} for text in ("", "a b", "a;b", "$(x)", "--share", "a\n")]
    + [{"store": text} for text in ("../elsewhere", "a\nb", "a`b")],
)
def test_unsafe_identity_or_store_is_refused(project, options):
    with pytest.raises(Refused):
        project.plan("claude", **options)


def test_host_names(project):
    assert project.plan("VS Code", "Claude-Code", "claude", "gemini_cli").hosts == [
        "claude",
        "gemini",
        "vscode",
    ]
    with pytest.raises(Refused, match="Did you mean cursor"):
        project.plan("curser")


def test_detection(project):
    fallback = project.plan()
    assert fallback.hosts == ["claude"]
    assert "No agent host was found" in fallback.notes[0]
    project.write("GEMINI.md", "")
    program = project.root.parent / "bin" / ("codex.exe" if sys.platform == "win32" else "codex")
    program.parent.mkdir()
    program.touch(0o755)
    assert project.plan().hosts == ["codex", "gemini"]


def test_notes_name_the_next_steps(project):
    assert "/hooks" in "".join(project.plan("codex").notes)
    assert "subfolder" not in "".join(project.link("cursor").notes)
    assert "`engram link --user claude`" in "".join(project.plan("claude").notes)
    project.write(".gemini/settings.json", BOM + b"{}")
    assert "without its BOM" in "".join(project.plan("gemini").notes)


def test_planning_writes_nothing_and_the_diff_is_safe_to_print(project):
    project.write("AGENTS.md", "red \x1b[31m")
    before = project.snapshot()
    diffs = {change.path: change.diff() for change in project.plan("claude").changes}
    assert project.snapshot() == before
    assert not project.state.exists()
    assert diffs[".mcp.json"].startswith("--- /dev/null\n+++ b/.mcp.json\n")
    assert "+red \\x1b[31m\n+\n+<!-- engram:begin -->\n" in diffs["AGENTS.md"]


@pytest.mark.parametrize("host", HOSTS)
def test_unlink_leaves_an_empty_project_empty(project, host):
    project.link(host)
    assert project.plan(host).changes == []
    project.forget()
    project.unlink(host)
    assert project.snapshot() == {}
    assert project.unlink().changes == []


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_settings_comments_and_encoding_survive(project, saved_as):
    for path, text in LIVED_IN.items():
        project.write(path, SAVED_AS[saved_as](text.encode()))
    before = project.snapshot()
    changes = [change for change in project.link(*HOSTS).changes if change.before]
    assert {change.path for change in changes} == set(LIVED_IN)
    for change in changes:
        remaining = iter(change.after)
        assert all(byte in remaining for byte in change.before), "link only inserts"
        assert change.after.startswith(BOM) == (saved_as == "bom")
        if saved_as == "crlf" and b"\n" in change.before:
            assert change.after.count(b"\n") == change.after.count(b"\r\n")
    assert re.search(r'\n\t\t"engram": \{\r?\n\t\t\t"type"', project.text(".mcp.json"))
    assert "}, // dark" in project.text(".gemini/settings.json")
    assert not (project.root / "opencode.json").exists()
    assert project.plan(*HOSTS).changes == []
    if saved_as != "mixed":
        project.forget()
    project.unlink()
    assert project.snapshot() == before


@pytest.mark.parametrize(
    ("path", "text"),
    [(".mcp.json", text) for text in ("", "{}", "{ }\n\n", '{"mcpServers": {}}')]
    + [("AGENTS.md", text) for text in ("", "\n", "no newline", "text\n\n\n")]
    + [
        (".mcp.json", '{"mcpServers": {"engram": {"command": "engram", "args": ["mcp"]}}}'),
        (".claude/settings.json", '{"hooks": {"SessionEnd": []}}'),
        (".vscode/mcp.json", "// only a comment"),
        (".codex/config.toml", "limit = nan"),
        (".codex/config.toml", 'mcp_servers = { docs = { command = "d" } } # inline\n'),
        (".codex/config.toml", 'mcp_servers.docs.command = "d"\nmodel = "m"\n'),
        (
            ".codex/config.toml",
            '[mcp_servers.a]\ncommand = "a"\n[[x]]\n[mcp_servers.b]\ncommand = "b"\n[[x]]\n',
        ),
    ],
)
def test_unlink_is_exact_after_several_links(project, path, text):
    project.write(path, text)
    (project.root / ".cursor").mkdir()
    before = project.snapshot()
    project.link("claude", "cursor", identity="first")
    project.link(*HOSTS, identity="second")
    assert "engram" in project.text(path)
    project.unlink("cursor", "claude")
    project.unlink()
    assert project.snapshot() == before


@pytest.mark.parametrize("ending", ["", "\n", "\n\n", "\r\n"])
def test_guidance_ends_as_it_did_in_another_clone(project, ending):
    project.write("AGENTS.md", f"# Notes{ending}")
    project.link("codex")
    project.link("codex", store="moved")
    project.forget()
    project.unlink()
    assert project.text("AGENTS.md") == f"# Notes{ending}"


def test_a_new_identity_replaces_the_old(project):
    project.link(*HOSTS, identity="second")
    expected = project.snapshot()
    project.unlink()
    project.link(*HOSTS, identity="first")
    project.link(*HOSTS, identity="second")
    assert project.snapshot() == expected


def test_linking_again_keeps_what_the_user_tuned(project):
    project.link("claude", "codex")
    project.edit(".mcp.json", '"command": "engram"', '"env": {"A": "1"}, "command": "uv"')
    project.edit(".mcp.json", '["mcp"', '["run", "engram", "mcp", "--share"')
    project.edit(".claude/settings.json", '"engram hook prompt', '"uv run engram hook prompt')
    project.edit(".claude/settings.json", '"timeout": 5', '"timeout": 7')
    project.edit(".codex/config.toml", "args", "tool_timeout_sec = 5 # slow disk\nargs")
    paths = (".mcp.json", ".claude/settings.json", ".codex/config.toml")
    expected = [project.text(path).replace("ty agent", "ty bot").replace('"agent"', '"bot"') for path in paths]
    project.link("claude", "codex", identity="bot")
    assert [project.text(path) for path in paths] == expected
    project.unlink()
    assert project.snapshot() == {}


def test_unlink_keeps_later_edits(project):
    project.write(".mcp.json", "{}\n")
    project.link("claude", "codex")
    project.edit(".mcp.json", "    }\n", '    },\n    "docs": {}\n')
    project.edit(".claude/settings.json", '"timeout": 5\n', '"timeout": 5}, {"command": "make"\n')
    project.write("AGENTS.md", project.text("AGENTS.md").replace("# Instructions for agents", "Above.") + "\nBelow.\n")
    toml = project.text(".codex/config.toml") + '[mcp_servers.engram.env]\nA = "1"\n\n# Looks\n[tui]\nx = 1\n'
    project.write(".codex/config.toml", toml)
    project.write(".claude/skills/engram/notes.txt", "mine")
    project.unlink()
    assert project.text(".mcp.json") == '{\n  "mcpServers": {\n    "docs": {}\n  }\n}\n'
    hooks = {"UserPromptSubmit": [{"hooks": [{"command": "make"}]}]}
    assert project.json(".claude/settings.json") == {"hooks": hooks}
    assert project.text("AGENTS.md") == "Above.\n\nBelow.\n"
    assert project.text(".codex/config.toml") == "\n# Looks\n[tui]\nx = 1\n"
    assert os.listdir(project.root / ".claude/skills/engram") == ["notes.txt"]


def test_hooks_that_an_earlier_release_spelled_as_a_flag_are_replaced_and_removed(project):
    project.link("claude")
    path = project.root / ".claude/settings.json"
    linked = path.read_text()
    earlier = linked.replace("engram hook before-tool", "engram --hook before-tool")
    assert "--hook" not in linked and "--hook" in earlier
    path.write_text(earlier)
    project.link("claude")
    assert path.read_text() == linked
    path.write_text(earlier)
    project.unlink()
    assert not path.exists() or "engram" not in path.read_text()


def test_the_users_own_skill_and_hook_are_left_alone(project):
    project.write(".claude/skills/engram/SKILL.md", "My own engram skill.\n")
    own = {"command": "cd app && engram hook prompt --host claude"}
    project.write(".claude/settings.json", json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [own]}]}}))
    before = project.snapshot()
    assert "is your own" in project.link("claude").notes[0]
    assert project.text(".claude/skills/engram/SKILL.md") == "My own engram skill.\n"
    project.unlink()
    assert project.snapshot() == before


@pytest.mark.parametrize(
    "entry",
    [
        {"url": "https://example.com/mcp"},
        {"command": "engram", "args": ["mcp"]},
        {"command": "/opt/bin/engram", "args": ["mcp", "--tools=agent"]},
        {"command": "npx", "args": ["-y", "engram", "mcp"]},
    ],
)
def test_another_products_server_is_left_alone_and_granted_nothing(project, entry):
    for path in (".mcp.json", ".gemini/settings.json"):
        project.write(path, json.dumps({"mcpServers": {"engram": entry}}))
    project.write(".codex/config.toml", tomlkit.dumps({"mcp_servers": {"engram": entry}}))
    before = project.snapshot()
    notes = project.link("claude", "codex", "gemini").notes
    assert sum("another product's" in note for note in notes) == 3
    assert project.json(".gemini/settings.json")["mcpServers"] == {"engram": entry}
    assert all(project.snapshot()[path] == before[path] for path in (".mcp.json", ".codex/config.toml"))
    assert list(project.json(".claude/settings.json")) == ["hooks"]
    project.forget()
    project.unlink()
    assert project.snapshot() == before


def test_shared_pieces_stay_until_the_last_host_goes(project):
    project.link("cursor")
    cursor_alone = project.snapshot()
    project.link("codex", "claude")
    project.unlink("codex", "claude")
    assert project.snapshot() == cursor_alone
    project.unlink("cursor")
    assert project.snapshot() == {}


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        (".claude/settings.json", '{\n  "a": 1,\n}\n', "line 2: a trailing comma"),
        (".gemini/settings.json", '{\r\n// c\r\n"a": [1, /* c */\r\n]}', "line 3: a trailing comma"),
        (".mcp.json", "{\n// c\n}", "line 2: a comment"),
        (".mcp.json", '{\n"a": NaN}', "line 2: NaN"),
        (".mcp.json", "\n[]", "line 2: the file should hold one JSON object"),
        (".mcp.json", '{\n"mcpServers": []}', "line 2: `mcpServers` should be an object"),
        (".mcp.json", '{"mcpServers": {},\n"mcpServers": {}}', "line 2: `mcpServers` is given twice"),
        (".mcp.json", "{}".encode("utf-16"), "line 1: this is not UTF-8"),
        # How deep Python can read depends on its version, so this is as deep as the size limit allows.
        pytest.param(".mcp.json", '{"a":' + "[" * 250_000, "nested too deeply", id="deep"),
        pytest.param(".mcp.json", " " * 2**21, "larger than the limit", id="large"),
        (".codex/hooks.json", '{"hooks": {\n"SessionEnd": {}}}', "line 2: `SessionEnd` should be a list"),
        (".vscode/mcp.json", "{}\n/* open", "line 2: this comment is never closed"),
        (".vscode/mcp.json", "{\n,}", "line 2: this is not valid JSON"),
        (".codex/config.toml", "a = 1\nb = = 2\nc = 3\n", "line 2: this is not valid TOML"),
        (".codex/config.toml", "mcp_servers = 3\n", "cannot edit"),
        ("AGENTS.md", "a\n<!-- engram:begin -->\nmine\n", "line 2: expected one"),
    ],
)
def test_a_file_that_cannot_be_edited_stops_everything(project, path, content, message):
    project.write(path, content)
    before = project.snapshot()
    with pytest.raises(Refused, match=f"^{re.escape(path)}.*{message}"):
        project.link(*HOSTS)
    assert project.snapshot() == before


def test_unlink_is_stopped_only_by_broken_files_that_it_has_to_edit(project):
    project.link("claude")
    project.write(".gemini/settings.json", "{oops")
    project.edit(".mcp.json", "]", "],")
    with pytest.raises(Refused, match=r"\.mcp\.json, line 6"):
        project.unlink()
    project.edit(".mcp.json", "],", "]")
    project.unlink()
    assert set(project.snapshot()) == {".gemini", ".gemini/settings.json"}


def test_a_damaged_record_does_not_stop_unlink(project):
    project.write(".mcp.json", '{"a": 1, "mcpServers": {}}')
    project.link("claude")
    [record] = project.state.rglob("*.json")
    record.write_text("[")
    project.unlink()
    assert project.text(".mcp.json") == '{"a": 1}'


def test_a_stale_plan_writes_nothing(project):
    plan = project.plan("claude")
    project.write("AGENTS.md", "Written meanwhile.\n")
    with pytest.raises(Refused, match="changed since the preview"):
        apply(plan)
    assert set(project.snapshot()) == {"AGENTS.md"}


def test_a_failed_write_is_rolled_back(project, monkeypatch):
    project.write(".mcp.json", '{"a": 1}')
    before, replace = project.snapshot(), os.replace

    def full_disk(source, target):
        if target.endswith("AGENTS.md"):
            raise OSError(28, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", full_disk)
    with pytest.raises(EngramError, match=r"AGENTS\.md: No space left"):
        project.link("claude")
    assert project.snapshot() == before


@posix_only
def test_file_modes_are_kept_and_the_record_is_private(project):
    project.write(".mcp.json", "{}")
    (project.root / ".mcp.json").chmod(0o640)
    project.link("claude")
    [record] = project.state.rglob("*.json")
    assert stat.S_IMODE((project.root / ".mcp.json").stat().st_mode) == 0o640
    assert stat.S_IMODE(record.stat().st_mode) == 0o600


@posix_only
@pytest.mark.parametrize("order", [("claude", "cursor"), ("cursor", "claude")])
def test_symbolic_links_inside_the_project_are_followed(project, order):
    project.write("CLAUDE.md", "# Mine\n")
    (project.root / "AGENTS.md").symlink_to("CLAUDE.md")
    for folder in (".agents/skills", ".claude", ".cursor"):
        (project.root / folder).mkdir(parents=True)
    (project.root / ".claude/skills").symlink_to("../.agents/skills")
    (project.root / ".cursor/mcp.json").symlink_to("../.mcp.json")
    before = project.snapshot()
    project.link(*order)
    assert project.text("CLAUDE.md").count("engram:begin") == 1
    project.unlink(order[0])
    assert project.plan(order[1]).changes == []
    project.unlink(order[1])
    assert project.snapshot() == before


@posix_only
@pytest.mark.parametrize(
    ("path", "target"),
    [("AGENTS.md", "../outside/a.md"), (".claude", "../outside"), ("AGENTS.md", ".git/config")],
)
def test_symbolic_links_out_of_the_project_are_not(project, path, target):
    outside = project.root.parent / "outside"
    outside.mkdir()
    (project.root / path).symlink_to(target)
    with pytest.raises(Refused, match="leads out of the project"):
        project.link("claude")
    assert "left alone" in project.unlink().notes[0]
    assert os.listdir(outside) == []
    assert os.listdir(project.root) == [path]


AWKWARD_TEXT = st.text('a/*",]}\\\n é', max_size=5)
VALUES = st.recursive(
    st.none() | st.integers(0, 9) | AWKWARD_TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(AWKWARD_TEXT, inner, max_size=3),
    max_leaves=5,
)
GAPS = st.sampled_from(["", " ", "\n", "\n\t", ' // c", }\n', "/* c, ] */"])


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.dictionaries(AWKWARD_TEXT, VALUES, min_size=1, max_size=4), st.data())
def test_json_edits_change_one_key_and_keep_every_comment(values, data):
    tokens = ["{"]
    for key, value in values.items():
        tokens += [f"{json.dumps(key)}: {json.dumps(value)}", ","]
    tokens = [*(tokens if data.draw(st.booleans()) else tokens[:-1]), "}"]
    text = "".join(token + data.draw(GAPS) for token in tokens)
    document = JsonDocument(text, "test.jsonc", Dialect.COMMENTS_AND_TRAILING_COMMAS)
    document.append(("new", "list"), {"x": ["y"]})
    assert document.get(()) == {**values, "new": {"list": [{"x": ["y"]}]}}
    document.remove(("new", "list", 0))
    assert document.text.split() == text.split()
    document.remove((gone := data.draw(st.sampled_from(list(values))),))
    assert document.get(()) == {key: value for key, value in values.items() if key != gone}
    assert document.text.count(" c") == text.count(" c")
