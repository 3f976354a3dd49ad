"""The command `engram edit`."""

from __future__ import annotations

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.keyboard import edit_text
from engram.cli.output import command, connect, id_argument
from engram.cli.prompting import with_consent


@command("engram edit use-pnpm")
@id_argument()
@with_consent
def edit(id: str, consent: ConsentOptions) -> Plan:
    """Edit a copy of a memory in $EDITOR, then preview the change."""
    store = connect()
    return store.edit(id, edit_text(store.content(id), ".md"), **consent)
