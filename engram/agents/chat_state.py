"""What hooks keep between calls, such as what each agent was told.

It is a cache: without it, hooks repeat themselves.
"""

import json
import os
import time

from engram import home
from engram.agents.hook_formats import Call, Payload

DAY = 24 * 60 * 60
_KEPT_DAYS = 30


def path_of(*key: str) -> str:
    # Checksums can collide, so each file is checked against its key as well.
    return home.cache_path("hooks", home.checksum(*key))


def read(*key: str) -> dict[str, object]:
    """Returns what was written under this key, or nothing if it is absent or damaged."""
    try:
        with open(path_of(*key), "rb") as file:
            written_check, _, text = file.read().decode().partition("\n")
        value: dict[str, object] = json.loads(text) if written_check == home.checksum(*key, text) else {}
    except (OSError, ValueError):
        return {}
    return value


def write(value: dict[str, object], *key: str) -> bool:
    """Keeps the value, and tells whether it could."""
    from engram.text import write_atomically

    text = json.dumps(value)
    try:
        home.make_cache_folder("hooks")
        write_atomically(path_of(*key), f"{home.checksum(*key, text)}\n{text}".encode())
    except OSError:
        return False
    return True


def is_due(project: str, subject: str, period: float = DAY) -> bool:
    try:
        return abs(time.time() - os.path.getmtime(path_of(project, subject))) >= period
    except OSError:
        return True


def mark_done(project: str, subject: str) -> bool:
    return write({}, project, subject)


def forget_old() -> None:
    home.prune_cache_folder("hooks", _KEPT_DAYS * DAY)


# A compaction in the middle of a turn. No prompt follows it, so the next tool call has to bring the rules back.

# Gemini CLI's PreCompress hook fires on every turn, so only this mark in its transcript says that it has compacted.
_COMPACTION_MARK = b"<state_snapshot>"
_REREAD_BYTES = 64 * 1024


def note_compaction(payload: Payload) -> None:
    write({}, "compacted", payload.conversation, payload.agent)


def take_compaction(payload: Payload) -> bool:
    """Tells whether this agent's context was compacted since it was last asked. Only one parallel call gets True."""
    try:
        os.unlink(path_of("compacted", payload.conversation, payload.agent))
    except OSError:
        return payload.host == "gemini" and shows_compaction(payload.transcript)
    return True


def shows_compaction(transcript: str) -> bool:
    """Looks for a new mark in Gemini CLI's transcript. The offset is seldom saved, to keep idle hooks fast."""
    start = read("read up to", transcript).get("bytes")
    start = start if isinstance(start, int) else 0
    try:
        size = os.path.getsize(transcript) if os.path.isfile(transcript) else start
        with open(transcript if size > start else os.devnull, "rb") as file:
            file.seek(start)
            is_compacted = size < start or _COMPACTION_MARK in file.read(max(0, size - start))
    except OSError:
        return False
    if is_compacted or size - start > _REREAD_BYTES:
        write({"bytes": size}, "read up to", transcript)
    return is_compacted


# What each agent of a chat has been told.


class Record:
    """One agent's record. Reading it takes no lock; to change it, use `with LockedRecord(…)`."""

    def __init__(self, key: tuple[str, ...]) -> None:
        # Whether it has had the opening, and whether it has lost that since.
        self.opened = self.compacted = False
        # The version of each memory that the model has been given.
        self.known: list[str] = []
        # Standing rules did not all fit, so the rest come only when they are called for.
        self.overflowed = False
        # The files whose memory was looked up, and the state of the stores at that time.
        self.files: list[str] = []
        self.files_as_of = ""
        # Only the words of the last prompt that some memory holds, since a prompt can hold a secret.
        self.task = ""
        # The folder in which the host was started, and whose guidance files it loaded.
        self.began_in = ""
        self.queued = 0
        # A prompt of this chat was headless or scheduled, and its transcript shows that as the person's.
        self.has_agent_prompts = False
        self.handled: list[str] = []
        # The withheld rules of which the person was told.
        self.warned: list[str] = []
        # Only in the record that `stops_key` names: the state of the chat's guards in each project.
        self.stops: dict[str, dict[str, object]] = {}
        if key:
            vars(self).update(read(*key))

    def forget_context(self) -> None:
        """Notes that the model has lost what it was told."""
        self.opened, self.compacted, self.overflowed = False, True, False
        self.known, self.files = [], []


def record_key(project: str, identity: str, payload: Payload) -> tuple[str, ...]:
    """Names the record of the agent that an event is about. A chat with no id has none."""
    return (project, identity, payload.conversation, payload.agent) if payload.conversation else ()


def stops_key(call: Call, payload: Payload) -> tuple[str, ...]:
    """Names the record that all agents of a chat share, in whatever project they work."""
    # Copilot gives a subagent a session of its own, and names its parent's beside it.
    chat = payload.fields.get("parent_agent_id") or payload.conversation
    return ("stops", call.identity, str(chat)) if chat else ()


class LockedRecord:
    """A record under a lock, since tool calls run in parallel and some hosts run two sets of hooks at once."""

    def __init__(self, key: tuple[str, ...], wait: float) -> None:
        self._key, self._wait = key, wait
        # Whether another hook kept the record for too long.
        self.is_busy = False

    def __enter__(self) -> "LockedRecord":
        from engram.errors import EngramError
        from engram.git.lock import try_to_lock

        self._lock = None
        path = path_of(*self._key) + ".lock"
        try:
            if self._key:
                home.make_cache_folder("hooks")
                self._lock = try_to_lock(path, self._wait)
                self.is_busy = self._lock is None
        except (EngramError, OSError):
            _remove(path)
        self.record = Record(self._key)
        self._saved = repr(vars(self.record))
        return self

    def save(self) -> bool:
        """Writes the record if it has changed, and tells whether later hooks will find it so."""
        if not self._key or self.is_busy:
            return False
        if repr(vars(self.record)) != self._saved and not write(vars(self.record), *self._key):
            return False
        self._saved = repr(vars(self.record))
        return True

    def __exit__(self, error: type | None, *_: object) -> None:
        if not error:
            self.save()
        if self._lock:
            self._lock.close()


def _remove(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        return
