"""What a person has decided and typed in the review page, and not yet signed.

It is written to disk at every change, so it outlasts the tab and the server. Each decision names a stamp of what the
person saw, and each edit the values that it started from. So whoever reads the draft can tell what still holds.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from engram.gates.secrets import redact
from engram.git.location import shown_path
from engram.text import content_hash, write_atomically
from engram.web.form import Values, tidied

_OWNER_ONLY = 0o600


class Work(BaseModel):
    """The person's work on one card."""

    model_config = ConfigDict(extra="forbid", strict=True)

    # The card's text as they saw it, by which to speak of it once it has changed or gone.
    about: str = ""
    answer: Literal["", "approve", "reject"] = ""
    # Of all that would be signed, for an approval. Of the candidate as it was proposed, for a rejection.
    stamp: str = ""
    # Why they reject a candidate, or archive a memory.
    reason: str = ""
    # The form when they opened it, and the fields that they changed.
    base: Values = {}
    fields: Values = {}
    plain_add: bool = False
    # The word that they chose for a stale or contested memory.
    choice: str = ""

    @property
    def is_empty(self) -> bool:
        return not (self.answer or self.reason or self.fields or self.plain_add or self.choice)

    @property
    def is_plain_add(self) -> bool:
        return self.plain_add and not self.fields.get("supersedes")

    def pending(self, now: Values) -> Values:
        """Returns the edited fields whose value the candidate or memory does not have yet."""
        return {name: text for name, text in self.fields.items() if now.get(name, text) != text}

    def changed_elsewhere(self, now: Values) -> list[str]:
        """Names the fields that someone else has changed since the edit began."""
        if not self.pending(now):
            return []
        return [name for name, text in now.items() if text not in (self.base.get(name, text), self.fields.get(name))]

    def clashes(self, now: Values) -> list[str]:
        """Names the fields that both have changed. Only the person can say which value stands."""
        return [name for name in self.changed_elsewhere(now) if name in self.fields]


class Change(Work):
    """What the page sends: only the parts of one card's work that have changed."""

    key: str
    # The edit that the page knows of. Any other was typed in another tab.
    replaces: Values = {}


class Theme(BaseModel):
    theme: Literal["light", "dark"]


class Decline(BaseModel):
    key: str
    declined: bool


class Draft(BaseModel):
    # By each card's key.
    work: dict[str, Work] = {}
    # The keys of the approvals that the person will not endorse.
    declined: list[str] = []
    theme: str = ""

    def take(self, change: Change | Theme | Decline) -> None:
        """Takes in one change."""
        if isinstance(change, Theme):
            self.theme = change.theme
        elif isinstance(change, Decline):
            others = [key for key in self.declined if key != change.key]
            self.declined = [*others, change.key] if change.declined else others
        else:
            self._take_work(change)

    def _take_work(self, change: Change) -> None:
        old = self.work.get(change.key, Work())
        given = change.model_dump(exclude_unset=True, exclude={"key", "replaces"})
        new = old.model_copy(update=given)
        new.about, new.reason = redact(new.about)[0], redact(new.reason)[0]
        if "fields" in given:
            new.fields = {name: text for name, text in tidied(new.fields).items() if text != new.base.get(name)}
            known = [*tidied(change.replaces).items(), *new.fields.items()]
            lost = {name: text for name, text in old.fields.items() if (name, text) not in known}
            if lost:
                self.hand_back(Work(about=old.about, fields=lost))
        self.work[change.key] = new
        if new.is_empty:
            del self.work[change.key]

    def hand_back(self, work: Work) -> None:
        """Keeps typed words under a key that no card has, so that the page shows them until they are dismissed."""
        kept = Work(about=work.about, fields=work.fields)
        self.work[f"kept:{content_hash(kept.model_dump_json())[:12]}"] = kept


class DraftFile:
    """Where the draft is kept. It is read at every use, since another `review --web` may be running."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._lock = threading.RLock()
        # What the person should know about the file.
        self.notices: list[str] = []

    def read(self) -> Draft:
        with self._lock, suppress(FileNotFoundError):
            with open(self._path, "rb") as file:
                data = file.read()
            try:
                return Draft.model_validate_json(data)
            except ValidationError:
                aside = f"{self._path}.{content_hash(data)[:8]}.damaged"
                os.replace(self._path, aside)
                self.notices.append(f"Your earlier work here cannot be read. It is kept in {shown_path(aside)}.")
        return Draft()

    @contextmanager
    def changing(self) -> Iterator[Draft]:
        """Yields the draft, and writes it back."""
        with self._lock:
            draft = self.read()
            yield draft
            write_atomically(self._path, draft.model_dump_json(exclude_defaults=True).encode(), mode=_OWNER_ONLY)
