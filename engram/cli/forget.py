"""The command `engram forget`."""

from __future__ import annotations

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.output import command, connect, id_argument
from engram.cli.prompting import with_consent


@command("engram forget use-pnpm")
@id_argument()
@with_consent
def forget(id: str, consent: ConsentOptions) -> Plan:
    """Remove a memory, and the evidence that nothing else cites."""
    return connect().forget(id, **consent)
