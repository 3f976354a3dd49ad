"""The agent hosts that Engram can be linked to, and where each keeps its settings."""

from __future__ import annotations

import difflib
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from engram.errors import Refused
from engram.hosts import texts
from engram.hosts.json_edit import Dialect
from engram.hosts.pieces import Block, Hooks, JsonFile, JsonServer, Piece, TomlServer


@dataclass(frozen=True)
class Host:
    title: str
    aliases: tuple[str, ...]
    programs: tuple[str, ...]
    # Paths in a project that show it is used with this host.
    signs: tuple[str, ...]
    # Its MCP entry and hooks. A host counts as linked while one of them is in place.
    settings: tuple[Piece, ...]
    command: Block
    next_step: str
    # Files that it fails to load if they start with a BOM.
    rejects_bom: tuple[str, ...] = ()


def _skill(folder: str) -> Block:
    return Block(f"{folder}/skills/engram/SKILL.md", texts.PROTOCOL, texts.SKILL_HEAD)


def _events(start: str, prompt: str, end: str, *, unit: int = 1, at_end: int = 10) -> dict[str, tuple[str, int]]:
    return {
        "session-start": (start, 10 * unit),
        "prompt": (prompt, 5 * unit),
        "session-end": (end, at_end * unit),
    }


def _opencode_server(path: str) -> JsonServer:
    # OpenCode writes this key into a file that lacks it.
    preamble = {"$schema": "https://opencode.ai/config.json"}
    file = JsonFile(path, Dialect.COMMENTS_AND_TRAILING_COMMAS, preamble)
    return JsonServer(file, "mcp", type="local", command_is_list=True)


_GEMINI_SETTINGS = JsonFile(".gemini/settings.json", Dialect.COMMENTS)
_OPENCODE_JSON = _opencode_server("opencode.json")
_OPENCODE_JSONC = _opencode_server("opencode.jsonc")

HOSTS = {
    "claude": Host(
        title="Claude Code",
        aliases=("claudecode", "claudecli"),
        programs=("claude",),
        signs=(".claude", "CLAUDE.md", ".mcp.json"),
        settings=(
            JsonServer(JsonFile(".mcp.json", Dialect.STRICT), "mcpServers", type="stdio"),
            Hooks(
                JsonFile(".claude/settings.json", Dialect.STRICT),
                "claude",
                _events("SessionStart", "UserPromptSubmit", "SessionEnd"),
            ),
        ),
        command=_skill(".claude"),
        next_step="start it here, approve the `engram` server when asked, then try /engram.",
    ),
    "codex": Host(
        title="Codex",
        aliases=("codexcli", "openaicodex"),
        programs=("codex",),
        signs=(".codex",),
        settings=(
            TomlServer(".codex/config.toml", "mcp_servers"),
            Hooks(
                JsonFile(".codex/hooks.json", Dialect.STRICT),
                "codex",
                # Codex allows an end hook three seconds at most.
                _events("SessionStart", "UserPromptSubmit", "SessionEnd", at_end=3),
            ),
        ),
        command=_skill(".agents"),
        next_step="trust this project, then trust the hooks with /hooks; until then it skips them. "
        "The skill is $engram.",
        rejects_bom=(".codex/hooks.json",),
    ),
    "gemini": Host(
        title="Gemini CLI",
        aliases=("geminicli",),
        programs=("gemini",),
        signs=(".gemini", "GEMINI.md"),
        settings=(
            JsonServer(_GEMINI_SETTINGS, "mcpServers"),
            Hooks(_GEMINI_SETTINGS, "gemini", _events("SessionStart", "BeforeAgent", "SessionEnd", unit=1000)),
        ),
        # Its skills are commands too. With a command of the same name as well, it would rename both.
        command=_skill(".agents"),
        next_step="trust this folder when asked, then try /engram.",
        rejects_bom=(_GEMINI_SETTINGS.path,),
    ),
    "cursor": Host(
        title="Cursor",
        aliases=("cursoragent", "cursorcli"),
        programs=("cursor", "cursor-agent"),
        signs=(".cursor", ".cursorrules"),
        settings=(
            JsonServer(JsonFile(".cursor/mcp.json", Dialect.COMMENTS), "mcpServers", type="stdio"),
            Hooks(
                JsonFile(".cursor/hooks.json", Dialect.COMMENTS, {"version": 1}),
                "cursor",
                _events("sessionStart", "beforeSubmitPrompt", "sessionEnd"),
                grouped=False,
            ),
        ),
        command=_skill(".agents"),
        next_step="turn on the `engram` server in its MCP settings, then try /engram.",
    ),
    "vscode": Host(
        title="VS Code",
        aliases=("code", "visualstudiocode", "copilot", "githubcopilot", "vscodecopilot"),
        programs=("code", "code-insiders"),
        signs=(".vscode", ".github/copilot-instructions.md"),
        settings=(
            JsonServer(JsonFile(".vscode/mcp.json", Dialect.COMMENTS_AND_TRAILING_COMMAS), "servers", type="stdio"),
            Hooks(
                JsonFile(".github/hooks/engram.json", Dialect.COMMENTS),
                "vscode",
                _events("SessionStart", "UserPromptSubmit", "Stop") | {"compact": ("PreCompact", 5)},
                grouped=False,
            ),
        ),
        command=_skill(".github"),
        next_step="trust the `engram` server when asked, then try /engram.",
    ),
    "opencode": Host(
        title="OpenCode",
        aliases=("opencodeai",),
        programs=("opencode",),
        signs=(".opencode", "opencode.json", "opencode.jsonc"),
        settings=(_OPENCODE_JSON, _OPENCODE_JSONC),
        command=Block(".opencode/commands/engram.md", texts.PROTOCOL, texts.MARKDOWN_COMMAND_HEAD),
        next_step="restart it, then try /engram. It has no command hooks, so it recalls through MCP.",
    ),
}


def settings_to_write(host: Host, project: Path) -> list[Piece]:
    """OpenCode reads two files, and one entry is enough."""
    unused = _OPENCODE_JSON if (project / _OPENCODE_JSONC.path).exists() else _OPENCODE_JSONC
    return [piece for piece in host.settings if piece is not unused]


def resolve_names(names: Sequence[str]) -> list[str]:
    spellings = {spelling: name for name, host in HOSTS.items() for spelling in (name, *host.aliases)}
    chosen = []
    for given in names:
        spelling = re.sub(r"[\s_-]", "", given.casefold())
        if spelling not in spellings:
            close = difflib.get_close_matches(spelling, spellings, n=1)
            suggestion = f" Did you mean {spellings[close[0]]}?" if close else ""
            raise Refused(f"Unknown host {given!r}.{suggestion} The hosts are {', '.join(HOSTS)}.")
        chosen.append(spellings[spelling])
    return [name for name in HOSTS if name in chosen]


def detect(project: Path) -> list[str]:
    return [
        name
        for name, host in HOSTS.items()
        if any((project / sign).exists() for sign in host.signs) or any(map(shutil.which, host.programs))
    ]
