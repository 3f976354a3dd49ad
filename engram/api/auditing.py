"""Checks and exports."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from engram.api.base import Base
from engram.recall.view import existing_stores

if TYPE_CHECKING:
    from engram.oversight.audit import Audit
    from engram.oversight.doctor import Diagnosis
    from engram.oversight.exporting import Export
    from engram.oversight.scan import Scan


class Auditing(Base):
    def audit(
        self,
        *,
        events: Sequence[str] = (),
        id: str | None = None,
        source: str | None = None,
        by: str | None = None,
        since: str | None = None,
        until: str | None = None,
        limit: int | None = None,
        actor: str | None = None,
    ) -> Audit:
        """Counts and events, newest first. `by` is a proposer or an approver; `actor` is the reader."""
        from engram.oversight.audit import Wanted, audit
        from engram.records.dates import read_date

        days = (day and read_date(day, option) for day, option in ((since, "--since"), (until, "--until")))
        wanted = Wanted(events, id, source, by, *days)
        return self._read(lambda library: audit(library, wanted, limit), actor)

    def doctor(self) -> Diagnosis:
        """Checks the policy, signatures, index, git's state and the signing key. It mends only the index."""
        from engram.oversight.doctor import diagnose

        return diagnose(existing_stores(self._workspace))

    def scan(self, *, history: bool = False, allow: Sequence[str] = (), strict: bool = False) -> Scan:
        """Looks for secrets, e-mail addresses and home paths in what git would publish of the store."""
        from engram.oversight.scan import scan

        return scan(self._stores()[0], history, allow, strict)

    def export(
        self,
        format: str = "jsonl",
        *,
        visibility: str = "team",
        output: str | os.PathLike[str] | None = None,
        dry_run: bool = False,
        actor: str | None = None,
    ) -> Export:
        """Writes the verified memory that an audience may have. With no `output`, jsonl is only returned."""
        from engram.oversight.exporting import STDOUT, export_memory

        place = None if output is None else os.fspath(output)
        if place is not None and place != STDOUT:
            place = os.path.join(self._folder, place)
        return self._read(lambda library: export_memory(library, format, visibility, place, dry_run), actor)
