"""Detects whether a command runs in an agent's shell or a person's.

An agent's shell is a process that a host, such as Claude Code, started for its agent. Each host marks it with
environment variables. An editor or tmux that was started from such a shell inherits them, so a terminal with no host
among its ancestors is a person's.

Hooks and MCP servers may carry the same variables, so the answer for them is "an agent's shell" too.
`is_hosts_server` tells an MCP server that the host started from one that its agent did.

All of this relies on the environment and the list of processes, which a determined agent can change. It stops an
obliging or misled one: see "Limits" in docs/threat-model.md.
"""

import os
import re
import stat
from functools import cache

from engram.errors import Paused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from psutil import Process

# `AGENT` is left out: build servers and other tools set it too.
VARIABLES = {
    "CLAUDECODE": "Claude Code",
    "CLAUDE_CODE_CHILD_SESSION": "Claude Code",
    "CLAUDE_CODE_SESSION_ID": "Claude Code",
    "CODEX_THREAD_ID": "Codex",
    "CODEX_SESSION_ID": "Codex",
    "GEMINI_CLI": "Gemini CLI",
    "GEMINI_CLI_IN_SHELL": "Gemini CLI",
    "COPILOT_CLI": "Copilot CLI",
    "COPILOT_AGENT_SESSION_ID": "Copilot CLI",
    "OPENCODE": "OpenCode",
    "COPILOT_AGENT": "VS Code",
    "CURSOR_AGENT": "Cursor",
    "AI_AGENT": "an agent host",
}

# These match the path of a program or script.
_HOST = (
    r"(^|/)\.?(claude|codex|gemini|copilot|opencode|cursor-agent)([-.][^/]*)?$"
    r"|/(@anthropic-ai/claude-code|claude/versions|@openai/codex|@google/gemini-cli|@github/copilot|cursor-agent)/"
)
# A sandbox hides the host above it, so it stands for one.
_SANDBOX = r"(^|/)\.?bwrap([-.][^/]*)?$"
# An editor is an ancestor of its person's terminals too, so it counts only together with its own agent's variable.
_EDITORS = {
    "COPILOT_AGENT": r"(^|/)(code|codium)([-. ][^/]*)?$|/\.vscode-server|/visual studio code",
    "CURSOR_AGENT": r"(^|/)cursor([-. ][^/]*)?$|/\.cursor-server|/cursor\.app/",
}
_INTERPRETER = r"(^|/)(node|bun|deno|python|sh|bash|dash|zsh)[\d.]*(exe)?$"
# A host's settings may start a server through one of these.
_LAUNCHERS = ("uv", "uvx", "pipx", "poetry", "engram", "cmd")


def agent_variable() -> str | None:
    """Returns the variable that marks this process as an agent's shell, or None for a person, a script or CI."""
    variable = next((name for name in VARIABLES if os.environ.get(name)), None)
    # Any stream will do, since a person may pipe an answer in, or the output away.
    in_terminal = variable and any(os.isatty(stream) for stream in (0, 1, 2))
    if in_terminal and not _has_host_ancestor():
        return None
    return variable


def in_agent_shell() -> bool:
    """Says whether a host started this process for its agent."""
    return agent_variable() is not None


def describe_agent_shell() -> str:
    """Says why this is taken for an agent's shell, as a clause for a message."""
    variable = agent_variable() or "AI_AGENT"
    return f"this is an agent's shell ({VARIABLES[variable]} set {variable})"


def require_person(act: str) -> None:
    """Refuses, in an agent's shell, what only a person may do. `act` completes "Only a person can …".

    Raises:
        Paused: This is an agent's shell.
    """
    if in_agent_shell():
        raise Paused(
            f"Only a person can {act}, and {describe_agent_shell()}. Nothing was changed. "
            "Ask them to run this command in another terminal."
        )


@cache
def is_hosts_server() -> bool:
    """Says whether a host itself started this process and holds its input, as it does for an MCP server.

    An agent's command has a shell between it and the host or, if it replaced that shell, reads a file or a terminal.
    If the processes cannot be listed, the answer is no. It is kept, since a server goes on to replace its stdin.
    """
    import psutil

    try:
        mode = os.fstat(0).st_mode
        if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
            return False
        for parent in psutil.Process().parents():
            if _runs(parent, [_HOST, *_EDITORS.values()]):
                return True
            if not _runs(parent, [rf"(^|/){name}(\.exe)?$" for name in _LAUNCHERS]):
                return False
    except (psutil.Error, OSError):
        return False
    return False


def _has_host_ancestor() -> bool:
    """Looks for a host among the processes above this one. If they cannot be listed, it assumes one."""
    import psutil

    hosts = [_HOST, _SANDBOX, *(pattern for name, pattern in _EDITORS.items() if os.environ.get(name))]
    try:
        return any(_runs(parent, hosts) for parent in psutil.Process().parents())
    except (psutil.Error, OSError):
        return True


def _runs(process: "Process", patterns: list[str]) -> bool:
    """Says whether the process's program, or the script that it interprets, matches one of the patterns."""
    details = process.as_dict(["name", "exe", "cmdline"])
    program, *arguments = details["cmdline"] or [""]
    paths = [details["name"] or "", details["exe"] or "", program]
    if re.search(_INTERPRETER, _comparable(program)) and "-c" not in arguments:
        paths += [word for word in arguments if not word.startswith("-")][:1]
    return any(re.search("|".join(patterns), _comparable(path)) for path in paths)


def _comparable(path: str) -> str:
    return path.replace("\\", "/").lower()
