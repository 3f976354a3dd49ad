"""The command `engram undo`."""

from __future__ import annotations

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.output import command, connect
from engram.cli.prompting import with_consent


@command("engram undo")
@with_consent
def undo(consent: ConsentOptions) -> Plan:
    """Take back your last approval."""
    return connect().undo(**consent)
