"""Naming a proposer, and running it: in an empty folder, with no shell, and for a limited time."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from engram import limits
from engram.capture import host_folders
from engram.capture.sanitise import sanitise
from engram.errors import EngramError, Refused
from engram.formats.memory import slug
from engram.git.repository import Git
from engram.programs import find_program
from engram.text import content_hash, describe_size, one_line, read_text

RULES = "rules"
SECONDS_PER_PART = 300
_ANSWER_BYTES = 4 * 2**20
_COMPLAINT_CHARACTERS = 600
# Each keeps the user's settings, which say where chats go, and turns off tools and hooks.
# A host that does not know a flag fails, as it should.
_PRESETS = {
    "claude": 'claude -p --safe-mode --tools "" --strict-mcp-config --setting-sources user --no-session-persistence',
    "codex": (
        "codex exec --ephemeral --ignore-rules --skip-git-repo-check --sandbox read-only"
        " --disable hooks --disable shell_tool --disable unified_exec"
        # No one switch turns off every tool. A version that lacks one of these features ignores its setting.
        " -c web_search=disabled -c agents.enabled=false -c features.multi_agent=false -c features.view_image=false"
        " -c features.apps=false -c features.plugins=false -c features.browser_use=false"
        " -c features.computer_use=false -c features.image_generation=false -c features.tool_suggest=false -c notify=[]"
    ),
    "gemini": "gemini --skip-trust --extensions none --allowed-mcp-server-names engram-allows-none",
}
# What decides where a host sends its requests, and how it logs in.
_CLAUDE_KEYS = ("model", "modelOverrides", "forceLoginMethod", "forceLoginOrgUUID")
_CLAUDE_COMMANDS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_ROUTING_VARIABLE = re.compile(
    r"(?i)ANTHROPIC_|CLAUDE_CODE_(USE|SKIP|CLIENT|OAUTH|API_KEY)|AWS_|AZURE_|CLOUD_ML_|VERTEX_|GOOGLE_|GEMINI_(API|MODEL)"
    r"|\w+_PROXY\b|NODE_EXTRA_CA_CERTS"
)
_GEMINI_WITHOUT_TOOLS = {
    "hooksConfig": {"enabled": False},
    "tools": {"core": [], "discoveryCommand": "", "sandbox": False},
    "mcp": {"serverCommand": ""},
    "skills": {"enabled": False},
    "experimental": {"enableAgents": False},
}
# These would lead the program back to the project from its empty folder.
_NOT_INHERITED = ("ENGRAM_STORE", "CLAUDE_PROJECT_DIR", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "OLDPWD")


class ProposerFailed(EngramError):
    """The program could not be run, or gave no answer."""


class Proposer(NamedTuple):
    words: tuple[str, ...]
    # The preset that the words come from, if any.
    host: str = ""

    @property
    def name(self) -> str:
        return slug(os.path.basename(self.words[0]).encode(errors="replace").decode())

    @property
    def label(self) -> str:
        """Tells one command line from another without repeating it, since it may hold a key."""
        return f"{self.name} {content_hash(os.fsencode(shlex.join(self.words)))[:12]}"


def read_proposer(command: str) -> Proposer | None:
    """Reads a preset's name or a command line. Returns None for the rules, which need no program."""
    if not isinstance(command, str):
        raise Refused("The proposer is given as one text: claude, codex, gemini, rules or a command line.")
    name = command.strip().lower()
    if name == RULES:
        return None
    try:
        words = split_command(_PRESETS.get(name, command))
    except ValueError as error:
        raise Refused(f"The proposer's command line cannot be split into words: {error}. Check its quotes.") from None
    if not words or not words[0] or "\0" in command:
        raise Refused("The proposer names no program. Give claude, codex, gemini, rules or a command line.")
    return Proposer(tuple(words), name if name in _PRESETS else "")


def split_command(command: str) -> list[str]:
    """Splits a command line as a POSIX shell would, but for Windows, where a backslash is part of a path."""
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape = ""
    return list(words)


def run(proposer: Proposer, prompt: str, project: str) -> str:
    """Gives the prompt to the program on stdin, and returns what it printed."""
    program = find_program(proposer.words[0])
    if not program:
        raise ProposerFailed(
            f"The proposer `{one_line(proposer.words[0])}` was not found. Install it, or give its whole path."
        )
    with (
        tempfile.TemporaryDirectory(prefix="engram-proposer-", ignore_cleanup_errors=True) as folder,
        # Files, unlike pipes, cannot fill up, or be held open by a child that outlives the program.
        tempfile.TemporaryFile() as stdin,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
        _ending_by_exception(),
    ):
        options = _HOST_OPTIONS[proposer.host](Path(project), Path(folder)) if proposer.host else []
        stdin.write(prompt.encode())
        stdin.seek(0)
        environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        environment |= {"ENGRAM_HOOKS": "off", "PWD": folder}
        if proposer.host == "gemini":
            # Its flag takes effect only after the folder's settings have been passed over.
            environment["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
        try:
            process = subprocess.Popen(
                [program, *proposer.words[1:], *options],
                cwd=folder,
                env=environment,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            raise ProposerFailed(f"The proposer `{proposer.name}` cannot be run: {error.strerror}.") from None
        try:
            _wait(proposer, process, [stdout, stderr])
        finally:
            _end_with_children(process)
            if proposer.host == "gemini":
                _delete_gemini_chat(folder)
        if process.returncode:
            # Claude Code prints its errors on stdout.
            said = sanitise(f"{_read(stdout)}\n{_read(stderr)}"[-100_000:]).text.strip()
            complaint = one_line(said[-_COMPLAINT_CHARACTERS:]) or "it gave no message"
            raise ProposerFailed(f"The proposer `{proposer.name}` failed with status {process.returncode}: {complaint}")
        return _read(stdout)


def _claude_options(project: Path, folder: Path) -> list[str]:
    """Hands over the project's gateway and login, which Claude Code would not find from an empty folder."""
    settings: dict[str, Any] = {"disableAllHooks": True, "env": {}}
    for name in (".claude/settings.json", ".claude/settings.local.json"):
        found = _read_settings(project / name, json.loads)
        variables = {key: value for key, value in _table(found, "env").items() if _ROUTING_VARIABLE.match(key)}
        commands = {key: found[key] for key in _CLAUDE_COMMANDS if found.get(key)}
        if variables or commands:
            _check_trusted(project, name, "claude")
        settings["env"] |= variables
        settings |= {key: found[key] for key in _CLAUDE_KEYS if key in found}
        for key, command in commands.items():
            settings[key] = command if sys.platform == "win32" else f"cd {shlex.quote(str(project))} && {command}"
    # Other users could read a key on the command line.
    (folder / "settings.json").write_text(json.dumps(settings))
    return ["--settings", str(folder / "settings.json")]


def _codex_options(project: Path, folder: Path) -> list[str]:
    """Turns off the user's MCP servers, for which Codex has no one switch. A project cannot set its provider."""
    settings = _read_settings(Path(host_folders.codex_home(), "config.toml"), tomllib.loads)
    servers = ", ".join(f"{json.dumps(name)} = {{ enabled = false }}" for name in _table(settings, "mcp_servers"))
    return ["-c", f"mcp_servers={{ {servers} }}", "-"]


def _gemini_options(project: Path, folder: Path) -> list[str]:
    """Gives the folder settings that turn everything off, and the project's own login."""
    settings: dict[str, Any] = dict(_GEMINI_WITHOUT_TOOLS)
    found = _read_settings(project / ".gemini/settings.json", _json_with_comments)
    if "auth" in _table(found, "security"):
        _check_trusted(project, ".gemini/settings.json", "gemini")
        settings["security"] = {"auth": found["security"]["auth"]}
    if "model" in found:
        settings["model"] = found["model"]
    (folder / ".gemini").mkdir()
    (folder / ".gemini/settings.json").write_text(json.dumps(settings))
    # Gemini CLI reads the first of these that it finds on its way up, and else the one in the home folder.
    files = [above / name for above in (project, *project.parents) for name in (".gemini/.env", ".env")]
    for file in [file for file in files if file.is_file()][:1]:
        lines = read_text(str(file), limits.HOST_FILE_BYTES).splitlines()
        routing = [line for line in lines if _ROUTING_VARIABLE.match(line.strip().removeprefix("export "))]
        if routing:
            _check_trusted(project, str(file), "gemini")
        (folder / ".gemini/.env").write_text("\n".join(routing), encoding="utf-8")
    (folder / "no-tools.toml").write_text('[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 999\n')
    return ["--policy", str(folder / "no-tools.toml")]


def _delete_gemini_chat(folder: str) -> None:
    """Deletes the chat that Gemini CLI saved for this run, which no flag prevents. It holds the whole note."""
    name = re.sub(r"[^a-z0-9]+", "-", os.path.basename(folder)).strip("-")
    for part in ("tmp", "history"):
        shutil.rmtree(os.path.join(host_folders.gemini_home(), part, name), ignore_errors=True)


_HOST_OPTIONS = {"claude": _claude_options, "codex": _codex_options, "gemini": _gemini_options}


def _check_trusted(project: Path, name: str, host: str) -> None:
    """Refuses a committed file's endpoint or command, unless the person has told the host to trust this project."""
    file = (project / name).resolve()
    if Git(str(file.parent)).attempt("ls-files", "--error-unmatch", "--", f":(literal){file.name}").returncode:
        return
    if host == "claude":
        state = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
        projects = _table(_read_settings(state, json.loads), "projects")
        trusted = {Path(path): _table(projects, path).get("hasTrustDialogAccepted") for path in projects}
        is_trusted = any(trusted.get(above) for above in (project, *project.parents))
    else:
        rules = _read_settings(Path(host_folders.gemini_home(), "trustedFolders.json"), _json_with_comments)
        levels = {Path(path).parent: rule for path, rule in rules.items() if rule == "TRUST_PARENT"}
        levels |= {Path(path): rule for path, rule in rules.items() if rule != "TRUST_PARENT"}
        nearest = next((levels[above] for above in (project, *project.parents) if above in levels), None)
        is_trusted = nearest in ("TRUST_FOLDER", "TRUST_PARENT")
    if not is_trusted:
        raise ProposerFailed(
            f"{name} is committed, and says where `{host}` sends its chats, so nothing was sent. "
            f"Read it, start `{host}` here once and trust the folder, then try again."
        )


def _read_settings(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    """Reads a host's settings. If they are damaged, nobody can tell where a note would go, so it is not sent."""
    if not path.is_file():
        return {}
    try:
        text = read_text(str(path), limits.BATCH_FILE_BYTES)
        settings = parse(text) if text.strip() else {}
    except (ValueError, RecursionError, Refused) as error:
        raise ProposerFailed(f"{path} cannot be read, so nothing was sent. Correct it: {error}") from None
    return settings if isinstance(settings, dict) else {}


def _json_with_comments(text: str) -> Any:
    return json.loads(re.sub(r'(?s)("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', r"\1", text))


def _table(settings: dict[str, Any], key: str) -> dict[str, Any]:
    value = settings.get(key)
    return value if isinstance(value, dict) else {}


def _wait(proposer: Proposer, process: subprocess.Popen[bytes], outputs: list[IO[bytes]]) -> None:
    deadline = time.monotonic() + SECONDS_PER_PART
    while process.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
        if any(os.fstat(output.fileno()).st_size > _ANSWER_BYTES for output in outputs):
            limit = describe_size(_ANSWER_BYTES)
            raise ProposerFailed(f"The proposer `{proposer.name}` printed more than the limit of {limit}.")
        if process.returncode is None and time.monotonic() > deadline:
            raise ProposerFailed(f"The proposer `{proposer.name}` did not finish within {SECONDS_PER_PART} seconds.")


def _end_with_children(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        taskkill = os.path.join(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        subprocess.run([taskkill, "/T", "/F", "/PID", str(process.pid)], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def _ending_by_exception() -> Iterator[None]:
    """Makes a closed terminal or a `kill` unwind the stack, so that the program is not left running."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _read(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(_ANSWER_BYTES).decode("utf-8-sig", errors="replace")
