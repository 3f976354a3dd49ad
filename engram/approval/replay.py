"""Replaying guards on a project's last commits and chats, so that a person sees what they would have stopped.

The hooks' own `ChatGuards` decides each stop. All guards are tried in one pass, and each guard's findings are cached
by commit and by chat, so a later replay reads only what is new. The cache quotes chats, so only its user can read it.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from engram import guards, home, limits, progress
from engram.agent_shell import in_agent_shell
from engram.capture.chats.calls import action_of, read_events, subagent_files
from engram.capture.chats.transcripts import chat_header, find_chats
from engram.capture.chats.turns import ChatHeader, Event, Kind, mapping, string
from engram.capture.sanitise import sanitise, without_private
from engram.errors import EngramError
from engram.formats.globs import covered
from engram.git.location import STORE_FOLDER, store_at
from engram.git.repository import Git
from engram.guards.actions import ToolAction
from engram.guards.chat import ChatGuards, Stop
from engram.guards.guard import KEYS, Guard
from engram.guards.shell import Edit
from engram.recall.edited_files import CallInProject, EditedFile
from engram.recall.results import Replay, ReplayHit, Tally
from engram.recall.view import View
from engram.text import content_hash, one_line, write_atomically

COMMITS = 300
_MOST_EXAMPLES = 5
_EXAMPLE_WIDTH = 200
# A secret is looked for well past the point at which an example is cut.
_REDACTED_WIDTH = 4000
# A host keeps its chats about this long.
_KEPT_SECONDS = 30 * 24 * 60 * 60
# The rule itself holds the text that it guards against.
_OUTSIDE_THE_STORE = ("--", ".", f":(exclude){STORE_FOLDER.replace(os.sep, '/')}")
# A replay runs no program that the repository names, and fetches nothing into a partial clone.
_GIT_OPTIONS = ("-c", "core.fsmonitor=false", "-c", "protocol.allow=never", "-c", "core.quotePath=false")
_PATCHES = (
    *("log", "--stdin", "--no-walk=unsorted", "--format=%x00%H", "--patch", "--unified=0", "--find-renames", "--root"),
    *("--relative", "--no-prefix", "--no-color", "--no-ext-diff", "--no-textconv", "--no-show-signature"),
)

Fields = Mapping[str, object]


class Finding(NamedTuple):
    """What a guard found in one commit, in one chat or in today's files."""

    times: int = 0
    # Each is a `ReplayHit`'s `where` and `text`.
    examples: Sequence[Sequence[str]] = ()


def replay_for(view: View, rules: Sequence[Fields]) -> list[Replay]:
    """Replays the guard in each rule's frontmatter. Only the person at the keyboard is given words from chats."""
    replays = replay(_project_of(view), rules)
    if view.actor is None and not in_agent_shell():
        return replays
    return [each.without_chat_words() for each in replays]


def replay(project: str, rules: Sequence[Fields]) -> list[Replay]:
    """Replays guards in a project. Missing history and unreadable chats are left out."""
    trials = {_cache_file(project, fields): _Trial(project, fields) for fields in rules}
    checkout = _Checkout(project)
    _try_on_chats(list(trials.values()), checkout)
    _try_on_commits([trial for trial in trials.values() if trial.guard.checks_lines], checkout)
    _try_on_files(list(trials.values()), checkout)
    home.prune_cache_folder("replays", _KEPT_SECONDS)
    for trial in trials.values():
        trial.save()
    return [_summed_up(trials[_cache_file(project, fields)].found) for fields in rules]


def last_replay(view: View, fields: Fields) -> Replay | None:
    """Returns a guard's last replay, if it has had one. It reads no chat and no commit, so a hook has time for it."""
    found = _read_cache(_cache_file(_project_of(view), fields))
    return _summed_up(found) if found else None


def _project_of(view: View) -> str:
    """Returns the project's root. A personal guard also acts in a checkout that has no store."""
    if view.workspace:
        return os.path.realpath(view.workspace.store.project)
    folder = os.path.realpath(view.folder)
    return store_at(folder).worktree or folder


# One guard's findings, and their cache.

# By kind, and then by a name of the commit or chat that changes whenever its content does. The newest comes first.
Findings = dict[str, dict[str, Finding]]


class _Trial:
    def __init__(self, project: str, fields: Fields) -> None:
        self.guard = Guard(fields)
        self.found: Findings = {"chat": {}, "commit": {}, "file": {}}
        self._path = _cache_file(project, fields)
        self._cached = _read_cache(self._path)

    def recalls(self, kind: str, name: str) -> bool:
        """Loads a finding from the cache, and returns whether it was there. If not, an empty finding is started."""
        cached = self._cached.get(kind, {}).get(name)
        self.found[kind][name] = cached or Finding()
        return cached is not None

    def save(self) -> None:
        # A sandbox may forbid it, which only costs time.
        with suppress(OSError):
            home.make_cache_folder("replays")
            write_atomically(self._path, json.dumps(self.found).encode(), mode=0o600)


def _cache_file(project: str, fields: Fields) -> str:
    key = json.dumps([_code_stamp(), project, [fields.get(key) for key in KEYS]], default=str)
    return home.cache_path("replays", content_hash(key)[:32])


@cache
def _code_stamp() -> str:
    """Fingerprints the matching code, so that an upgrade invalidates cached findings."""
    return _stamp([__file__, *sorted(Path(guards.__file__).parent.glob("*.py"))])


def _read_cache(path: str) -> Findings:
    data = home.read_state(path)
    try:
        return {kind: dict(map(_read_finding, data[kind].items())) for kind in ("chat", "commit", "file")}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


def _read_finding(entry: tuple[str, Any]) -> tuple[str, Finding]:
    name, (times, examples) = entry
    return name, Finding(int(times), [(str(where), str(text)) for where, text in examples])


def _summed_up(found: Findings) -> Replay:
    hits = {
        kind: [ReplayHit(kind, *example) for finding in findings.values() for example in finding.examples]
        for kind, findings in found.items()
    }
    chats, commits = hits["chat"], hits["commit"]
    from_chats = _spread(chats, _MOST_EXAMPLES - min(len(commits), _MOST_EXAMPLES // 2))
    examples = from_chats + _spread(commits, _MOST_EXAMPLES - len(from_chats))
    return Replay(
        commits=Tally(len(found["commit"]), len(commits)),
        chats=Tally(len(found["chat"]), len(chats)),
        files=sum(finding.times for finding in found["file"].values()),
        examples=examples or hits["file"],
        stops=sum(finding.times for finding in found["chat"].values()),
    )


def _spread(hits: list[ReplayHit], most: int) -> list[ReplayHit]:
    """Picks hits at even steps, since neighbours are often the same piece of work."""
    return hits if len(hits) <= most else [hits[step * len(hits) // most] for step in range(most)]


def _example(where: str, text: str) -> tuple[str, str]:
    return _safe(where), _safe(text)


@lru_cache(maxsize=256)
def _safe(text: str) -> str:
    text = text.strip()[:_REDACTED_WIDTH].encode(errors="replace").decode()
    return one_line(sanitise(text).text, _EXAMPLE_WIDTH)


def _first_line(guard: Guard, new: str, old: str = "") -> str:
    """Returns the first line of some new text that the guard objects to, and that did not merely stay or move."""
    kept = set(map(str.strip, old.split("\n")))
    return next((line for line in new.split("\n") if line.strip() not in kept and guard.objects_to(line)), "")


class _Checkout:
    """The project as it is today. Outside a repository it has no files and no commits."""

    def __init__(self, project: str) -> None:
        self.project = project
        self.git = Git(project, _GIT_OPTIONS)
        self.ignores = cache(self._ignores)

    @cached_property
    def files(self) -> dict[str, None]:
        """Returns the tracked files, in order."""
        try:
            return dict.fromkeys(self.git.paths("ls-files", *_OUTSIDE_THE_STORE))
        except EngramError:
            return {}

    def commits(self) -> list[str]:
        """Returns the last commits that changed the code, newest first."""
        listing = ("rev-list", f"--max-count={COMMITS}", "--no-merges", "--full-history", "HEAD", *_OUTSIDE_THE_STORE)
        # The oldest commits of a shallow clone seem to add every file.
        cut_off: list[str] = []
        if common_dir := store_at(self.project).common_dir:
            with suppress(OSError):
                cut_off = Path(common_dir, "shallow").read_text().split()
        return [commit for commit in self.git.attempt(*listing).stdout.decode().split() if commit not in cut_off]

    def _ignores(self, path: str) -> bool:
        return path not in self.files and self.git.attempt("check-ignore", "-q", "--", f"./{path}").returncode == 0


# Chats.


def _try_on_chats(trials: list[_Trial], checkout: _Checkout) -> None:
    unread = []
    for path in find_chats(Path(checkout.project), limits.RECENT_CHATS):
        with suppress(EngramError, OSError):
            chat = chat_header(path)
            name = _stamp([path, *subagent_files(path, chat)])
            if due := [trial for trial in trials if not trial.recalls("chat", name)]:
                unread.append((path, chat, name, due))
    for path, chat, name, due in progress.tracked(unread, "Replaying chats", long_from=20):
        players = [_Player(trial.guard, chat) for trial in due]
        try:
            _play(read_events(path), players, chat, checkout)
        except (EngramError, OSError):
            for trial in due:
                del trial.found["chat"][name]
            continue
        for trial, player in zip(due, players, strict=True):
            trial.found["chat"][name] = Finding(player.stops, player.examples)


def _stamp(paths: Iterable[str | Path]) -> str:
    """Returns a fingerprint of some files, which changes when any of them does."""
    stamps = []
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            stamps.append((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return content_hash(json.dumps(stamps))[:32]


def _play(events: Iterable[Event], players: list[_Player], chat: ChatHeader, checkout: _Checkout) -> None:
    start = chat.cwd or checkout.project
    top = _top_of(start, checkout.project)
    in_folder = lru_cache(maxsize=16)(lambda folder: _PastFolder(folder, top, checkout))
    for event in events:
        if event.kind == Kind.CALL:
            action = action_of(event)
            if not (action.commands or action.edits):
                continue
            for edit in action.edits:
                # Today's file is not the one that was replaced.
                if edit.old is None:
                    edit.old = event.overwritten
            files = in_folder(event.folder or start)
            for player in players:
                player.call(event, action, files)
        elif event.kind == Kind.TURN_END:
            for player in players:
                player.end_turn(event)
        else:
            for player in players:
                player.chat.person_speaks()


def _top_of(folder: str, project: str) -> str:
    """Returns the root that a chat's paths are relative to. For a deleted worktree, it is guessed from the name."""
    if os.path.isdir(folder):
        return project
    real = Path(os.path.realpath(folder))
    was_a_subfolder = real.is_relative_to(project) and "worktree" not in str(real.relative_to(project)).lower()
    return project if was_a_subfolder else str(real)


class _Player:
    """Replays one guard in one chat. Guards are replayed apart, since one's stop would hide the call from the rest."""

    def __init__(self, guard: Guard, header: ChatHeader) -> None:
        self._guard, self._header = guard, header
        self.chat = ChatGuards([("rule", guard)])
        self.stops = 0
        self.examples: list[tuple[str, str]] = []

    def call(self, event: Event, action: ToolAction, files: _PastFolder) -> None:
        stops = self.chat.before_call(action, files, event.agent) if self._may_concern(action, files) else []
        if stops:
            self._note(stops[0], event, files.edited(action.edits))
        elif action.edits and self._guard.run and not event.failed:
            self.chat.after_call(action, files)

    def _may_concern(self, action: ToolAction, files: _PastFolder) -> bool:
        """Returns False for a call that can neither be stopped nor affect later stops, so that replay skips it."""
        guard = self._guard
        if action.edits:
            if guard.run and action.commands:
                return True
            if guard.paths and any(file.covered_by(guard.paths) for file in files.edited(action.edits)):
                return True
            if guard.checks_lines and any(guard.added(edit.new) for edit in action.edits):
                return True
        return bool(guard.commands or guard.run) and any(map(guard.names, action.commands))

    def end_turn(self, event: Event) -> None:
        for stop in self.chat.turn_ends():
            self._note(stop, event, [])
            # An agent that is sent back ends its turn once more.
            self.chat.turn_ends()

    def _note(self, stop: Stop, event: Event, edited: list[EditedFile]) -> None:
        self.stops += 1
        if not self.examples:
            day = time.strftime(", %Y-%m-%d", time.localtime(event.time)) if event.time > 0 else ""
            self.examples.append(_example(self._header.name + day, self._in_words(stop, event, edited)))

    def _in_words(self, stop: Stop, event: Event, edited: list[EditedFile]) -> str:
        """Says what the agent did, so that a person can judge the stop."""
        if event.kind == Kind.TURN_END:
            return stop.breach
        if stop.needs_run:
            command = one_line(_safe(_as_typed(stop.example, event)), _EXAMPLE_WIDTH // 2)
            return f"{command} (not checked since {stop.breach.rpartition(' since ')[2]})"
        for file in edited:
            if file.path == stop.example and not file.covered_by(self._guard.paths):
                line = _first_line(self._guard, without_private(file.edit.new), file.replaced())
                return f"{file.path}: {line.strip()}"
        return _as_typed(stop.example, event) if stop.breach.startswith("runs") else stop.breach


def _as_typed(command: str, call: Event) -> str:
    """Returns a shell line from this command on, since its parsed words have lost their quotes and substitutions."""
    line = string(mapping(call.arguments).get("command"))
    start = " ".join(command.split()[:2])
    return line[line.index(start) :] if line.count(start) == 1 else command


class _PastFolder(CallInProject):
    """Resolves a call's paths as the hooks do, but caches each lookup across guards and calls."""

    def __init__(self, folder: str, top: str, checkout: _Checkout) -> None:
        super().__init__(folder, top, [os.path.join(top, STORE_FOLDER)])
        self.checkout = checkout
        self._of_edit = lru_cache(maxsize=64)(self._files_of)

    def edited(self, edits: Sequence[Edit]) -> list[EditedFile]:
        return [file for edit in edits for file in self._of_edit(edit)]

    def _files_of(self, edit: Edit) -> list[EditedFile]:
        # What `git reset --hard` or `git clean` changed then cannot be told from the files of today.
        files = [] if edit.listed_by else super().edited([edit])
        return [_PastFile(self, file) for file in files]


class _PastFile(EditedFile):
    def __init__(self, folder: _PastFolder, file: EditedFile) -> None:
        super().__init__(folder, file.path, file.absolute, file.edit)
        self._checkout = folder.checkout

    def is_ignored(self) -> bool:
        return self._checkout.ignores(self.path)


# Commits.


def _try_on_commits(trials: list[_Trial], checkout: _Checkout) -> None:
    unread = {}
    for commit in checkout.commits() if trials else ():
        if due := [trial for trial in trials if not trial.recalls("commit", commit)]:
            unread[commit] = due
    if not unread:
        return
    shown = iter(progress.tracked(list(unread), "Replaying commits", long_from=100))
    with checkout.git.start(*_PATCHES, *_OUTSIDE_THE_STORE, environment={"GIT_NO_LAZY_FETCH": "1"}) as log:
        assert log.stdin and log.stdout and log.stderr
        # Its warnings are of no use here, and would fill the pipe.
        log.stderr.close()
        with suppress(OSError), log.stdin:
            log.stdin.write("".join(f"{commit}\n" for commit in unread).encode())
        begun: list[str] = []
        for commit, path, added, removed in _changes(log.stdout):
            if commit not in begun[-1:]:
                begun.append(commit)
                next(shown, None)
            for trial in unread[commit] if added else ():
                guard, found = trial.guard, trial.found["commit"]
                if found[commit].times or not guard.added(added) or not guard.watches(path):
                    continue
                if guard.added(added, removed):
                    line = _first_line(guard, added, removed) or _first_line(guard, added)
                    found[commit] = Finding(1, [_example(f"commit {commit[:7]}, {path}", line)])
    # This ends the progress bar.
    list(shown)
    # Git stops at the first object that it lacks.
    for commit in unread.keys() - begun[:-1] if log.returncode else ():
        for trial in unread[commit]:
            del trial.found["commit"][commit]


def _changes(log: Iterable[bytes]) -> Iterator[tuple[str, str, str, str]]:
    """Yields each changed file of each commit: the commit, the path, and the lines that were added and removed."""
    commit = path = ""
    added, removed = bytearray(), bytearray()
    in_hunks = False
    for line in log:
        mark = line[:1]
        if in_hunks and mark in b"+-":
            lines = added if mark == b"+" else removed
            if len(lines) < limits.NOTE_BYTES:
                lines += line[1:]
        elif mark == b"@":
            in_hunks = True
        elif line.startswith(b"+++ "):
            path = _unquoted(line[4:].rstrip(b"\n\t"))
        elif mark in b"d\0":
            if path:
                yield commit, path, added.decode(errors="replace"), removed.decode(errors="replace")
            path, in_hunks, added, removed = "", False, bytearray(), bytearray()
            if mark == b"\0":
                commit = line[1:].strip().decode()
                yield commit, "", "", ""
    if path:
        yield commit, path, added.decode(errors="replace"), removed.decode(errors="replace")


def _unquoted(path: bytes) -> str:
    """Reads a path in a diff, which git writes as a C string if it holds a quotation mark or a control character."""
    if path.startswith(b'"'):
        path = path[1:-1].decode("unicode_escape").encode("latin-1")
    return os.fsdecode(path)


# Today's files.


def _try_on_files(trials: list[_Trial], checkout: _Checkout) -> None:
    trials = [trial for trial in trials if trial.guard.paths or trial.guard.checks_lines]
    if not trials:
        return
    name = _stamp(os.path.join(checkout.project, path) for path in checkout.files)
    due = [trial for trial in trials if not trial.recalls("file", name)]
    for path in progress.tracked(list(checkout.files) if due else [], "Reading today's files", long_from=5000):
        watching = [trial for trial in due if trial.guard.watches(path)]
        text = _text_of(os.path.join(checkout.project, path)) if watching else ""
        for trial in due:
            guard, (times, examples) = trial.guard, trial.found["file"][name]
            holds = trial in watching and guard.added(text)
            if holds or (guard.paths and covered(guard.paths, [path])):
                if times < _MOST_EXAMPLES:
                    examples = [*examples, _example(path, _first_line(guard, text) if holds else "")]
                trial.found["file"][name] = Finding(times + 1, examples)


def _text_of(path: str) -> str:
    """Returns a file's text. A symlink, which may lead anywhere, and a binary file have none."""
    if os.path.islink(path) or not os.path.isfile(path):
        return ""
    with suppress(OSError), open(path, "rb") as file:
        head = file.read(8000)
        return "" if b"\0" in head else (head + file.read(limits.NOTE_BYTES)).decode(errors="replace")
    return ""
