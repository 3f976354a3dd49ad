"""Where the agent hosts keep a user's own files. Hooks read these on every prompt, so pathlib is not imported."""

import os
import re


def claude_home() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")


def codex_home() -> str:
    return os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")


def copilot_home() -> str:
    return os.environ.get("COPILOT_HOME") or os.path.expanduser("~/.copilot")


def gemini_home() -> str:
    # Unlike the others, this variable stands in for the home folder.
    return os.path.join(os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~"), ".gemini")


def claude_project_name(project: str | os.PathLike[str]) -> str:
    """Returns Claude Code's folder name for a project. Several paths can share one."""
    return re.sub(r"[^A-Za-z0-9]", "-", os.fspath(project))
