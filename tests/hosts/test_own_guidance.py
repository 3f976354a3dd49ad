"""A hook leaves a rule out only if the host has surely loaded it."""

import json

import pytest

from engram.hosts.own_guidance import OwnGuidance

RULE = "Never deploy on Fridays."
PATH_RULE = f'---\npaths:\n  - "src/**/*.{{ts,tsx}}"\n---\n{RULE}\n'
FILLER = "Ünïcode filler.\r\n"


@pytest.mark.parametrize(
    ("host", "files", "options", "is_loaded"),
    [
        ("claude", {"CLAUDE.md": f"\ufeff# Rules\r\n\r\n- {RULE}\r\n"}, {}, True),
        ("claude", {"CLAUDE.md": f"<!--\n{RULE}\n-->\n"}, {}, False),
        ("claude", {"CLAUDE.md": f"<!-- note -->\n{RULE}\n"}, {}, True),
        ("claude", {"CLAUDE.md": "@more.md\n", "more.md": RULE}, {}, True),
        ("claude", {"CLAUDE.md": "```\n@more.md\n```\n`a @more.md`\n<!-- @more.md -->", "more.md": RULE}, {}, False),
        ("claude", {"CLAUDE.md": "@../outside.md\n", "../outside.md": RULE}, {}, False),
        ("claude", {"AGENTS.md": RULE, "../CLAUDE.md": "Other."}, {}, False),
        ("claude", {".claude/rules/all.md": RULE}, {}, True),
        ("claude", {".claude/rules/web.md": PATH_RULE, "src/a.ts": ""}, {}, False),
        ("claude", {".claude/rules/web.md": PATH_RULE}, {"opened": ["src/yet-to-be-made.ts"]}, False),
        ("claude", {".claude/rules/web.md": PATH_RULE, "src/a.py": ""}, {"opened": ["src/a.py"]}, False),
        ("claude", {".claude/rules/web.md": PATH_RULE, "src/a.ts": ""}, {"opened": ["src/a.ts"]}, True),
        ("claude", {".claude/rules/web.md": PATH_RULE.replace("\n", " \n")}, {}, False),
        ("claude", {"src/CLAUDE.md": RULE, "src/a.ts": ""}, {}, False),
        ("claude", {"src/CLAUDE.md": RULE, "src/a.ts": ""}, {"opened": ["src/a.ts"]}, True),
        ("claude", {"src/CLAUDE.md": RULE}, {"folder": "src"}, True),
        ("claude", {"CLAUDE.md": RULE, ".claude/settings.json": {"claudeMdExcludes": ["**/CLAUDE.md"]}}, {}, False),
        ("claude", {"CLAUDE.md": RULE, ".claude/settings.json": {"claudeMdExcludes": ["**/other/**"]}}, {}, True),
        ("claude", {"CLAUDE.md": RULE, ".claude/settings.json": '{"claudeMdExcludes": ['}, {}, False),
        ("codex", {"AGENTS.md": FILLER * 1700 + RULE}, {}, True),
        ("codex", {"AGENTS.md": FILLER * 1750 + RULE}, {}, False),
        ("codex", {"AGENTS.md": FILLER * 1750, "src/AGENTS.md": RULE}, {"folder": "src"}, False),
        ("codex", {"AGENTS.md": FILLER * 9 + RULE, ".codex/config.toml": "project_doc_max_bytes = 100"}, {}, False),
        ("codex", {"AGENTS.md": RULE, "AGENTS.override.md": "Other."}, {}, False),
        ("codex", {"AGENTS.md": RULE, "module/.git": ""}, {"folder": "module"}, False),
        ("gemini", {"GEMINI.md": RULE}, {}, True),
        ("gemini", {"GEMINI.md": RULE, ".gemini/settings.json": {"context": {"fileName": "AGENTS.md"}}}, {}, False),
        ("gemini", {"AGENTS.md": RULE, ".gemini/settings.json": {"context": {"fileName": ["AGENTS.md"]}}}, {}, True),
        ("cursor", {".cursor/rules/a.mdc": f"---\nglobs: src/**\nalwaysApply: false\n---\n{RULE}"}, {}, False),
        ("copilot", {".github/copilot-instructions.md": RULE}, {}, True),
        ("vscode", {"AGENTS.md": RULE, ".vscode/settings.json": {"chat.useAgentsMdFile": False}}, {}, False),
        ("vscode", {".github/instructions/a.instructions.md": f"---\napplyTo: src/**\n---\n{RULE}"}, {}, False),
        ("opencode", {"AGENTS.md": RULE}, {}, True),
    ],
)
def test_what_a_host_has_surely_loaded(tmp_path, host, files, options, is_loaded):
    project = tmp_path / "project"
    for name, content in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    guidance = OwnGuidance(host, str(project), str(project / options.get("folder", "")), options.get("opened", ()))
    assert guidance.holds(RULE) is is_loaded


def test_changing_folder_in_claude_code_loads_nothing(tmp_path, monkeypatch):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/CLAUDE.md").write_text(RULE)
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(tmp_path))
    assert not OwnGuidance("claude", str(tmp_path), str(tmp_path / "src")).holds(RULE)
