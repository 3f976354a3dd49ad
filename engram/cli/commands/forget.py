"""The command `engram forget`."""

from __future__ import annotations

from engram.approval.consent import ConsentOptions
from engram.cli.output import command, connect, id_argument
from engram.cli.prompting import with_consent
from engram.plans.plan import Plan


@command("engram forget use-pnpm")
@id_argument()
@with_consent
def forget(id: str, consent: ConsentOptions) -> Plan:
    """Remove a memory, and the evidence that nothing else cites."""
    return connect().forget(id, **consent)
