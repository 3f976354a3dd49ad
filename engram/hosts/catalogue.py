"""The agent hosts that Engram can be linked to, and where each keeps its settings."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from engram.errors import Refused
from engram.home import user_file
from engram.hosts import texts
from engram.hosts.pieces import IN_JAVASCRIPT, HookBinding, Hooks, JsonFile, JsonServer, MarkedText, Piece, TomlServer
from engram.hosts.runs import TITLES
from engram.hosts.settings import Dialect
from engram.programs import find_program

GUIDANCE_FILE = "AGENTS.md"
# These need no prompt: `memory_propose` only fills the inbox, and the others write nothing.
GRANTED_TOOLS = (
    "memory_search",
    "memory_load",
    "memory_explain",
    "memory_source_get",
    "memory_health",
    "memory_save_session",
    "memory_conflicts",
    "memory_pending",
    "memory_propose",
)


@dataclass(frozen=True)
class Host:
    title: str
    aliases: tuple[str, ...]
    programs: tuple[str, ...]
    # Paths in a project that show it is used with this host.
    signs: tuple[str, ...]
    # What is this host's alone. It counts as linked while one of these is in place.
    settings: tuple[Piece, ...]
    # What another host may use too.
    shared: tuple[Piece, ...]
    next_step: str
    # The piece that `link --local` writes instead, for the path of each setting that has a personal counterpart.
    local: Mapping[str, Piece] = field(default_factory=dict)
    # Files that it fails to load if they start with a BOM.
    rejects_bom: tuple[str, ...] = ()

    @property
    def own_pieces(self) -> list[Piece]:
        return [*self.settings, *self.local.values()]

    @property
    def pieces(self) -> list[Piece]:
        return [*self.own_pieces, *self.shared]


def _skill(folder: str) -> MarkedText:
    return MarkedText(f"{folder}/skills/engram/SKILL.md", texts.SKILL, texts.SKILL_HEAD, texts.EARLIER_SKILL_HEAD)


def _claude_style_events(tools: str, end: HookBinding, guarded: str = "", earlier: str = "") -> list[HookBinding]:
    return [
        HookBinding("session-start", "SessionStart", 10),
        HookBinding("prompt", "UserPromptSubmit", 5),
        end,
        HookBinding("before-tool", "PreToolUse", 5, guarded, earlier),
        HookBinding("after-tool", "PostToolUse", 10, tools),
        HookBinding("subagent-start", "SubagentStart", 10),
        HookBinding("turn-end", "Stop", 10),
        HookBinding("compact", "PreCompact", 5),
    ]


def _opencode_server(path: str) -> JsonServer:
    # OpenCode writes this key into a file that lacks it.
    preamble = {"$schema": "https://opencode.ai/config.json"}
    file = JsonFile(path, Dialect.COMMENTS_AND_TRAILING_COMMAS, preamble)
    return JsonServer(file, "mcp", type="local", command_is_list=True)


_MCP_JSON = JsonServer(JsonFile(".mcp.json", Dialect.STRICT), "mcpServers", type="stdio")
_CLAUDE_WRITES = "Bash|PowerShell|Edit|MultiEdit|Write|NotebookEdit"
_CLAUDE_TOOLS = f"Read|{_CLAUDE_WRITES}"
_CLAUDE_HOOKS = Hooks(
    JsonFile(".claude/settings.json", Dialect.STRICT),
    "claude",
    [
        *_claude_style_events(
            _CLAUDE_TOOLS,
            HookBinding("session-end", "SessionEnd", 10),
            f"{_CLAUDE_TOOLS}|Monitor|mcp__.*",
            _CLAUDE_WRITES,
        ),
        # A command that fails may well have printed a file first.
        HookBinding("after-tool", "PostToolUseFailure", 10, _CLAUDE_TOOLS),
    ],
    allow_list=("permissions", "allow"),
    allowed=[f"mcp__engram__{tool}" for tool in GRANTED_TOOLS],
)
# Codex gives a server almost no environment, and without these it would look for personal memory in another place.
_CODEX_VARIABLES = ("ENGRAM_HOME", "ENGRAM_STORE", "XDG_DATA_HOME", "XDG_CACHE_HOME")
_CODEX_TOOLS = "Bash|apply_patch"
_GEMINI_SETTINGS = JsonFile(".gemini/settings.json", Dialect.COMMENTS)
_GEMINI_WRITES = "run_shell_command|write_file|replace"
_GEMINI_TOOLS = f"read_file|read_many_files|{_GEMINI_WRITES}"
_GEMINI_EVENTS = (
    HookBinding("session-start", "SessionStart", 10_000),
    HookBinding("prompt", "BeforeAgent", 5_000),
    HookBinding("session-end", "SessionEnd", 10_000),
    HookBinding("before-tool", "BeforeTool", 5_000, f"^({_GEMINI_TOOLS}|mcp_.*)$", f"^({_GEMINI_WRITES})$"),
    HookBinding("after-tool", "AfterTool", 10_000, f"^({_GEMINI_TOOLS})$"),
    HookBinding("turn-end", "AfterAgent", 10_000),
    # It has no event for a subagent's start, but a hook may add to the task that the subagent is given.
    HookBinding("subagent-start", "BeforeTool", 10_000, "^invoke_agent$"),
)
# Cursor's hook at a subagent's start cannot add context.
_CURSOR_EVENTS = (
    HookBinding("session-start", "sessionStart", 10),
    HookBinding("prompt", "beforeSubmitPrompt", 5),
    HookBinding("session-end", "sessionEnd", 10),
    HookBinding("before-tool", "preToolUse", 5),
    HookBinding("after-tool", "postToolUse", 10),
    HookBinding("turn-end", "stop", 10),
    HookBinding("compact", "preCompact", 5),
)
_OPENCODE_JSON = _opencode_server("opencode.json")
_OPENCODE_JSONC = _opencode_server("opencode.jsonc")
_OPENCODE_LOCAL = _opencode_server(".opencode/opencode.json")
_OPENCODE_PLUGIN = MarkedText(
    ".opencode/plugins/engram.js",
    Path(__file__).with_name("opencode_plugin.js").read_text(encoding="utf-8"),
    "// Runs Engram's hooks in OpenCode. `engram link` rewrites this file, and `engram unlink` removes it.\n",
    markers=IN_JAVASCRIPT,
)

HOSTS = {
    "claude": Host(
        title=TITLES["claude"],
        aliases=("claudecode", "claudecli"),
        programs=("claude",),
        signs=(".claude", "CLAUDE.md"),
        settings=(_CLAUDE_HOOKS,),
        shared=(_MCP_JSON, _skill(".claude")),
        local={
            _CLAUDE_HOOKS.path: replace(_CLAUDE_HOOKS, file=JsonFile(".claude/settings.local.json", Dialect.STRICT))
        },
        next_step="start it here, approve the `engram` server when asked, then try /engram.",
    ),
    "codex": Host(
        title=TITLES["codex"],
        aliases=("codexcli", "openaicodex"),
        programs=("codex",),
        signs=(".codex",),
        settings=(
            TomlServer(".codex/config.toml", "mcp_servers", _CODEX_VARIABLES),
            Hooks(
                JsonFile(".codex/hooks.json", Dialect.STRICT),
                "codex",
                # Codex reads files through its shell, and allows an end hook three seconds at most.
                _claude_style_events(
                    _CODEX_TOOLS, HookBinding("session-end", "SessionEnd", 3), f"{_CODEX_TOOLS}|mcp__.*", _CODEX_TOOLS
                ),
            ),
        ),
        shared=(_skill(".agents"),),
        next_step="trust this project, then trust the hooks with /hooks; it skips any that is new or changed until "
        "then. The skill is $engram.",
        rejects_bom=(".codex/hooks.json",),
    ),
    "gemini": Host(
        title=TITLES["gemini"],
        aliases=("geminicli",),
        programs=("gemini",),
        signs=(".gemini", "GEMINI.md"),
        settings=(
            # A project's `tools.allowed` would take the place of the user's own list, so the server is trusted instead.
            JsonServer(_GEMINI_SETTINGS, "mcpServers", grants={"trust": True, "includeTools": list(GRANTED_TOOLS)}),
            Hooks(
                _GEMINI_SETTINGS,
                "gemini",
                _GEMINI_EVENTS,
                allow_list=("tools", "allowed"),
                earlier_allowed=[f"mcp_engram_{tool}" for tool in GRANTED_TOOLS],
            ),
        ),
        # Its skills are commands too. With a command of the same name as well, it would rename both.
        shared=(_skill(".agents"),),
        next_step="trust this folder when asked, then try /engram.",
        rejects_bom=(_GEMINI_SETTINGS.path,),
    ),
    "cursor": Host(
        title=TITLES["cursor"],
        aliases=("cursoragent", "cursorcli"),
        programs=("cursor", "cursor-agent"),
        signs=(".cursor", ".cursorrules"),
        settings=(
            JsonServer(JsonFile(".cursor/mcp.json", Dialect.COMMENTS), "mcpServers", type="stdio"),
            Hooks(
                JsonFile(".cursor/hooks.json", Dialect.COMMENTS, {"version": 1}),
                "cursor",
                _CURSOR_EVENTS,
                grouped=False,
            ),
        ),
        shared=(_skill(".agents"),),
        next_step="turn on the `engram` server in its MCP settings, then try /engram.",
    ),
    # VS Code and Copilot CLI read the same hooks and skills, so neither can be linked without the other.
    "vscode": Host(
        title=TITLES["vscode"],
        aliases=("code", "visualstudiocode", "copilot", "githubcopilot", "vscodecopilot", "copilotcli"),
        programs=("code", "code-insiders", "copilot"),
        signs=(".vscode", ".github/copilot-instructions.md"),
        settings=(
            JsonServer(JsonFile(".vscode/mcp.json", Dialect.COMMENTS_AND_TRAILING_COMMAS), "servers", type="stdio"),
            Hooks(
                JsonFile(".github/hooks/engram.json", Dialect.COMMENTS, {"version": 1}),
                "vscode",
                _claude_style_events("", HookBinding("session-end", "Stop", 10)),
                grouped=False,
            ),
        ),
        shared=(_MCP_JSON, _skill(".github")),
        next_step="trust this folder and the `engram` server when asked, then try /engram.",
    ),
    "opencode": Host(
        title=TITLES["opencode"],
        aliases=("opencodeai",),
        programs=("opencode",),
        signs=(".opencode", "opencode.json", "opencode.jsonc"),
        settings=(_OPENCODE_JSON, _OPENCODE_JSONC, _OPENCODE_PLUGIN),
        shared=(
            MarkedText(
                ".opencode/commands/engram.md", texts.SKILL, texts.MARKDOWN_COMMAND_HEAD, texts.EARLIER_COMMAND_HEAD
            ),
        ),
        local={_OPENCODE_JSON.path: _OPENCODE_LOCAL, _OPENCODE_JSONC.path: _OPENCODE_LOCAL},
        next_step="restart it, then try /engram.",
    ),
}


def hosts_of(user: bool) -> dict[str, Host]:
    """Returns the hosts with a project's files, or with the user's own, whose paths are absolute."""
    if not user:
        return HOSTS
    hosts = {}
    for name, host in HOSTS.items():
        # VS Code keeps a user's servers with each profile, so those are left to the person.
        settings = tuple(_for_user(name, piece) for piece in host.settings if piece.path != ".vscode/mcp.json")
        shared = tuple(_for_user(name, piece) for piece in host.shared)
        bom = tuple(user_file(name, path) for path in host.rejects_bom)
        step = _USER_STEPS.get(name, "restart it, then try /engram.")
        hosts[name] = replace(host, settings=settings, shared=shared, local={}, rejects_bom=bom, next_step=step)
    return hosts


_USER_STEPS = {
    "codex": "trust the hooks with /hooks; it skips any that is new or changed until then. The skill is $engram.",
    "vscode": "restart it, then try /engram. For the tools in VS Code, run `MCP: Add Server` there, with the command "
    "`engram mcp --identity agent --allow-propose --brief`.",
}


def _for_user(host: str, piece: Piece) -> Piece:
    path = Path(user_file(host, piece.path)).absolute().as_posix()
    if isinstance(piece, JsonServer) and host == "cursor":
        # It starts a user's server in the home folder.
        piece = replace(piece, flags=("--folder", "${workspaceFolder}"))
    if isinstance(piece, JsonServer | Hooks):
        return replace(piece, file=replace(piece.file, path=path))
    assert isinstance(piece, TomlServer | MarkedText)
    if piece is _OPENCODE_PLUGIN:
        piece = replace(_OPENCODE_PLUGIN, body=_OPENCODE_PLUGIN.body.replace("IDENTITY]", 'IDENTITY, "--user"]'))
    return replace(piece, path=path)


def pieces_to_write(host: Host, project: Path, local: bool) -> list[Piece]:
    """Returns what links this host. OpenCode reads two files, and an entry in one of them is enough."""
    has_jsonc = any(piece.path.endswith(".jsonc") and (project / piece.path).exists() for piece in host.settings)
    unused = "opencode.json" if has_jsonc else "opencode.jsonc"
    pieces = [piece for piece in (*host.settings, *host.shared) if not piece.path.endswith(unused)]
    if local:
        return [host.local.get(piece.path, piece) for piece in pieces]
    return pieces


def resolve_names(names: Sequence[str]) -> list[str]:
    """Returns the hosts that these spellings mean, in the catalogue's order."""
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
    """Returns the hosts that the project shows signs of, or that are on PATH."""
    found = []
    for name, host in HOSTS.items():
        if any((project / sign).exists() for sign in host.signs) or any(map(find_program, host.programs)):
            found.append(name)
    return found
