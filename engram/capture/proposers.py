"""Proposers: programs that ask a model for candidates. What one prints is only ever a proposal."""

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
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import IO, Any, NamedTuple

from engram import home, limits
from engram.capture.quotes import QuoteSource
from engram.capture.sanitise import sanitise
from engram.errors import EngramError, Refused
from engram.formats.candidate import (
    GUARD_LISTS,
    Candidate,
    Extraction,
    Speaker,
    format_candidate,
    memory_type,
    parse_candidates,
)
from engram.formats.memory import slug
from engram.git.repository import Git
from engram.guards.guard import Guard
from engram.home import table_in
from engram.language.verdict import fingerprint
from engram.programs import find_program
from engram.progress import tracked
from engram.recall.view import View
from engram.text import content_hash, describe_size, one_line, read_text, with_line_feeds, write_atomically

# The proposer that git's settings name.


def configured_proposer(folder: str) -> str | None:
    """Returns `git config engram.proposer`, unless a file of the worktree sets it, which anyone may have pushed."""
    git = Git(folder)
    printed = git.attempt("config", "--show-origin", "-z", "--get", "engram.proposer").stdout
    origin, _, command = os.fsdecode(printed).removesuffix("\0").partition("\0")
    if not command.strip():
        return None
    top = os.fsdecode(git.attempt("rev-parse", "--show-toplevel").stdout).removesuffix("\n")
    if top and origin.startswith("file:"):
        file = os.path.realpath(os.path.join(top, origin.removeprefix("file:")))
        # A repository's settings often include a committed file. A home folder under git is the person's own.
        is_own = os.path.realpath(top) == os.path.realpath(os.path.expanduser("~"))
        # Not relpath, which fails on Windows for a file on another drive.
        worktree = Path(top).resolve()
        if Path(file).is_relative_to(worktree) and not Path(file).is_relative_to(worktree / ".git") and not is_own:
            raise Refused(
                f"{file} sets engram.proposer, and no file of the worktree may name a program to run. "
                "Give --with, or set it with `git config --local engram.proposer rules`."
            )
    return command


# Naming a proposer, and running it: in an empty folder, with no shell, and for a limited time.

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
PRESET_NAMES = tuple(_PRESETS)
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
        """Identifies the command line without repeating it, since it may hold a key."""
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


def run(proposer: Proposer, prompt: str, project: str, is_private: bool = False) -> str:
    """Gives the prompt to the program on stdin, and returns what it printed.

    A program that fails may repeat its input, so its message is withheld if the prompt `is_private`.
    """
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
            _wait(proposer, process, [stdout, stderr], SECONDS_PER_PART * max(len(prompt) // PART_CHARACTERS, 1))
        finally:
            _end_with_children(process)
            if proposer.host == "gemini":
                _delete_gemini_chat(folder)
        if process.returncode:
            # Claude Code prints its errors on stdout.
            said = sanitise(f"{_read(stdout)}\n{_read(stderr)}"[-100_000:]).text.strip()
            complaint = one_line(said[-_COMPLAINT_CHARACTERS:]) or "it gave no message"
            if is_private:
                complaint = "a person sees its message by running this in their own terminal"
            raise ProposerFailed(f"The proposer `{proposer.name}` failed with status {process.returncode}: {complaint}")
        return _read(stdout)


def _claude_options(project: Path, folder: Path) -> list[str]:
    """Hands over the project's gateway and login, which Claude Code would not find from an empty folder."""
    settings: dict[str, Any] = {"disableAllHooks": True, "env": {}}
    for name in (".claude/settings.json", ".claude/settings.local.json"):
        found = _read_settings(project / name, json.loads)
        variables = {key: value for key, value in table_in(found, "env").items() if _ROUTING_VARIABLE.match(key)}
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
    settings = _read_settings(Path(home.codex_home(), "config.toml"), tomllib.loads)
    servers = ", ".join(f"{json.dumps(name)} = {{ enabled = false }}" for name in table_in(settings, "mcp_servers"))
    return ["-c", f"mcp_servers={{ {servers} }}", "-"]


def _gemini_options(project: Path, folder: Path) -> list[str]:
    """Gives the folder settings that turn everything off, and the project's own login."""
    settings: dict[str, Any] = dict(_GEMINI_WITHOUT_TOOLS)
    found = _read_settings(project / ".gemini/settings.json", _json_with_comments)
    if "auth" in table_in(found, "security"):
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
        shutil.rmtree(os.path.join(home.gemini_home(), part, name), ignore_errors=True)


_HOST_OPTIONS = {"claude": _claude_options, "codex": _codex_options, "gemini": _gemini_options}


def _check_trusted(project: Path, name: str, host: str) -> None:
    """Refuses a committed file's endpoint or command, unless the person has marked this project as trusted."""
    file = (project / name).resolve()
    if Git(str(file.parent)).attempt("ls-files", "--error-unmatch", "--", f":(literal){file.name}").returncode:
        return
    if host == "claude":
        state = Path(home.user_file("claude", ".mcp.json"))
        projects = table_in(_read_settings(state, json.loads), "projects")
        trusted = {Path(path): table_in(projects, path).get("hasTrustDialogAccepted") for path in projects}
        is_trusted = any(trusted.get(above) for above in (project, *project.parents))
    else:
        rules = _read_settings(Path(home.gemini_home(), "trustedFolders.json"), _json_with_comments)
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


def _wait(proposer: Proposer, process: subprocess.Popen[bytes], outputs: list[IO[bytes]], seconds: int) -> None:
    deadline = time.monotonic() + seconds
    while process.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
        if any(os.fstat(output.fileno()).st_size > _ANSWER_BYTES for output in outputs):
            limit = describe_size(_ANSWER_BYTES)
            raise ProposerFailed(f"The proposer `{proposer.name}` printed more than the limit of {limit}.")
        if process.returncode is None and time.monotonic() > deadline:
            raise ProposerFailed(f"The proposer `{proposer.name}` did not finish within {seconds} seconds.")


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
    """Turns a closed terminal or a `kill` into an exception, so that the program is not left running."""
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


# What a proposer is given: the instruction, the nearest memories, and one part of a sanitised text.

# About 12,000 tokens, which a local model can take.
PART_CHARACTERS = 48_000
MOST_PARTS = 50
# Tool output is most of a long chat, and what went wrong is usually said at its start.
_LONG_FROM_PARTS = 2
_TOOL_CHARACTERS = 1500
_MEMORY_CHARACTERS = 400
# A text is compared with memory in pieces of about a paragraph, since a query uses only its rarest words.
_PIECE_CHARACTERS = 600
_NEAREST_PER_PIECE = 4


def parts_of(source: QuoteSource) -> list[str]:
    """Splits a note or chat between lines, and marks who speaks wherever that changes."""
    parts: list[list[str]] = []
    size = PART_CHARACTERS
    marked = Speaker.NOTE
    for speaker, text in _pieces(source):
        if size + len(text) >= PART_CHARACTERS:
            parts.append([])
            size, marked = 0, Speaker.NOTE
        if speaker != marked:
            parts[-1].append(f"\n[{speaker}]")
            marked = speaker
        parts[-1].append(text)
        size += len(text) + 1
    if len(parts) > MOST_PARTS:
        limit = f"{MOST_PARTS * PART_CHARACTERS:,} characters"
        raise Refused(f"{source.origin} is longer than a proposer's limit of {limit}. Split it, or use --with rules.")
    texts = ["\n".join(lines).strip("\n") for lines in parts]
    return [text for text in texts if text.strip()]


def prompt_for(part: str, memories: str) -> str:
    """Writes the whole input for one part."""
    instruction = files(__package__).joinpath("instruction.txt").read_text(encoding="utf-8")
    known = memories or "None."
    return f"{instruction}\n===== MEMORIES =====\n{known}\n\n===== RECORD =====\n{part}\n===== END OF RECORD =====\n"


def nearest_memories(view: View, text: str, limit: int) -> str:
    """Lists the project's team and public memories that are most like a text, one JSON object to a line."""
    if not view.workspace:
        return ""
    scores: Counter[str] = Counter()
    records: dict[str, dict[str, object]] = {}
    for start in range(0, len(text), _PIECE_CHARACTERS):
        similar = view.similar(view.workspace.store, text[start : start + _PIECE_CHARACTERS], _NEAREST_PER_PIECE)
        for rank, entry in enumerate(similar):
            if entry.visibility in ("team", "public"):
                scores[entry.id] += _NEAREST_PER_PIECE - rank
                records[entry.id] = {"id": entry.id, "memory": entry.body.text[:_MEMORY_CHARACTERS]}
                if Guard(entry.fields):
                    records[entry.id]["has_guard"] = True
    return "\n".join(json.dumps(records[name], ensure_ascii=False) for name, _ in scores.most_common(limit))


def _pieces(source: QuoteSource) -> Iterator[tuple[Speaker, str]]:
    is_long = sum(len(line.text) for line in source.lines) > _LONG_FROM_PARTS * PART_CHARACTERS
    room = _TOOL_CHARACTERS
    for line in source.lines:
        if line.speaker != Speaker.TOOL or not is_long:
            room = _TOOL_CHARACTERS
            for start in range(0, len(line.text) or 1, PART_CHARACTERS):
                yield line.speaker, line.text[start : start + PART_CHARACTERS]
        elif room > 0:
            yield line.speaker, line.text[:room]
            room -= len(line.text) + 1


# Reading what a proposer printed. Nothing in it is trusted, and only some fields are taken.

# A proposer cannot widen who reads a memory, overrule a verdict, claim the start of every chat or block a call.
_TEXT_FIELDS = ("context", "key", "supersedes")
_LIST_FIELDS = ("quotes", "tags", "triggers", "applies_to", "anchors", *GUARD_LISTS)


def read_answer(printed: str, remarks: Sequence[str] = ()) -> list[Candidate]:
    """Returns the candidate of each line that is a JSON object with a type and a text. Other lines are passed over.

    `remarks` names further keys, which are handed over in `metadata` for the caller to weigh and take out.
    """
    candidates = []
    for line in with_line_feeds(printed).split("\n"):
        try:
            record = json.loads(line)
            if isinstance(record, dict):
                given = {key: record[key] is True or _one_line(record[key]) for key in remarks if key in record}
                candidates.append(replace(_candidate(record), metadata=given))
        except (ValueError, RecursionError, Refused):
            continue
    return candidates


def seems_to_hold_more(printed: str, candidates: list[Candidate]) -> bool:
    """Says whether an answer has JSON that gave no candidate, or words and no candidate at all."""
    lines = [line.strip() for line in printed.split("\n") if line.strip()]
    return sum(line.startswith("{") for line in lines) > len(candidates) or bool(lines and not candidates)


def _candidate(record: dict[str, Any]) -> Candidate:
    values: dict[str, Any] = {"scope": "private" if record.get("personal") in (True, "true") else ""}
    for name in _TEXT_FIELDS:
        values[name] = _one_line(record.get(name))
    for name in _LIST_FIELDS:
        given = record.get(name)
        entries = given if isinstance(given, list) else [given]
        values[name] = tuple(filter(None, map(_pattern if name == "guard_patterns" else _one_line, entries)))
    candidate = Candidate(memory_type(_clean(record.get("type"))), _clean(record.get("text")), **values)
    # It is kept as text, so it is planned as that text reads back.
    [candidate] = parse_candidates(format_candidate(candidate), "the answer")
    return candidate


def _one_line(value: object) -> str:
    return " ".join(_clean(value).split())


def _pattern(value: object) -> str:
    """Returns a regular expression with its spaces, each of which counts."""
    is_clean = isinstance(value, str) and "\n" not in value and _clean(value) == value.strip() != ""
    return str(value) if is_clean else _one_line(value)


def _clean(value: object) -> str:
    """Returns text that is safe to keep. What the gates take out leaves a mark, which blocks the candidate."""
    if not isinstance(value, str):
        return ""
    text = value.encode(errors="replace").decode().replace("\0", "").replace("\u00a0", " ")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return sanitise(text).text.strip()


# Asking a proposer once. A model does not answer twice alike, so its answer is kept until it has been used.

_FORM = "A candidate is a JSON object on one line, with a type and a text."
_KEPT_SECONDS = 30 * 24 * 60 * 60
_MEMORIES_SHOWN = 20


class ProposerSession:
    """One command's use of a proposer."""

    def __init__(self, proposer: Proposer, project: str, open_view: Callable[[], View] | None) -> None:
        self.proposer = proposer
        # Once a plan has been shown, it is only ever built again from the answers that are kept.
        self.may_ask = True
        # What it is given must not show in the message of its failure.
        self.is_private = False
        self._project = project
        self._open_view = open_view
        self.notices: dict[str, list[str]] = {}
        self._answers: dict[str, list[Candidate]] = {}

    def read(self, source: QuoteSource, name: str) -> Extraction:
        """Returns the proposer's candidates that have a quote in the source, which `name` tells from any other."""
        if name not in self._answers:
            parts = parts_of(source)
            self._answers[name] = self.answer(name, source.origin, json.dumps(parts), lambda: self._prompts(parts))
        candidates, quotes = [], []
        for candidate in self._answers[name]:
            found = [quote for quote in map(source.find, candidate.quotes) if quote.found]
            if found:
                quotes += found
                support = tuple(dict.fromkeys(quote.text for quote in found))
                candidates.append(replace(candidate, origin=source.origin, line=found[0].line or 0, support=support))
        passed_over = source.lines_outside(quotes)
        dropped = len(self._answers[name]) - len(candidates)
        return Extraction(candidates, len(passed_over), self.notices.get(name, []), passed_over, dropped)

    def discard_answers(self) -> None:
        """Removes the kept answers, once they are in a wrapper or in memory."""
        for name in self._answers:
            with suppress(OSError):
                os.unlink(self._file(name))

    def answer(
        self, name: str, subject: str, material: str, prompts: Callable[[], Sequence[str]], remarks: Sequence[str] = ()
    ) -> list[Candidate]:
        """Returns the answer that is kept under `name` for this material, or else runs the proposer on each prompt."""
        asked = content_hash(material)
        home.prune_cache_folder("answers", _KEPT_SECONDS)
        with suppress(Refused, ValueError, KeyError, TypeError):
            kept = json.loads(read_text(self._file(name), limits.NOTE_BYTES))
            # A chat goes on between a preview and its approval, and what was previewed is what must be approved.
            if kept["asked"] == asked or not self.may_ask:
                return [replace(Candidate.from_json(data), metadata=said) for data, said in kept["candidates"]]
        if not self.may_ask:
            raise Refused(
                f"This is no longer the plan that was previewed: no answer from {self.proposer.name} is kept for "
                f"{subject}. Nothing was written. Preview it again."
            )
        distinct: dict[str, Candidate] = {}
        for prompt in tracked(prompts(), f"Asking {self.proposer.name}", long_from=1):
            printed = run(self.proposer, prompt, self._project, self.is_private)
            candidates = read_answer(printed, remarks)
            if seems_to_hold_more(printed, candidates):
                self.notices[name] = [f"Some of what {self.proposer.name} printed was passed over. {_FORM}"]
            for candidate in candidates:
                distinct.setdefault(fingerprint(candidate.text), candidate)
        # An answer of which nothing could be read would only stand in the way of another try.
        if distinct or name not in self.notices:
            records = [(replace(each, metadata={}).to_json(), each.metadata) for each in distinct.values()]
            self._keep(name, json.dumps({"asked": asked, "candidates": records}))
        return list(distinct.values())

    def _prompts(self, parts: Sequence[str]) -> list[str]:
        view = self._open_view() if self._open_view else None
        return [prompt_for(part, nearest_memories(view, part, _MEMORIES_SHOWN) if view else "") for part in parts]

    def _keep(self, name: str, text: str) -> None:
        # Without a cache this command still works, and a later one is told to preview again.
        with suppress(OSError):
            home.make_cache_folder("answers")
            write_atomically(self._file(name), text.encode())

    def _file(self, name: str) -> str:
        return home.cache_path("answers", content_hash(json.dumps([self.proposer.label, self._project, name]))[:32])
