"""Where the agent hosts keep a user's own files."""

from __future__ import annotations

import os
import re
from pathlib import Path


def claude_home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def gemini_home() -> Path:
    # Unlike the other two, this variable stands in for the home folder.
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()) / ".gemini"


def claude_project_name(project: Path) -> str:
    """Claude Code's folder name for a project. Several paths can share one."""
    return re.sub(r"[^A-Za-z0-9]", "-", str(project))
