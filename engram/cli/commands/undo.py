"""The command `engram undo`."""

from __future__ import annotations

from engram.approval.consent import ConsentOptions
from engram.cli.output import command, connect
from engram.cli.prompting import with_consent
from engram.plans.plan import Plan


@command("engram undo")
@with_consent
def undo(consent: ConsentOptions) -> Plan:
    """Take back your last approval."""
    return connect().undo(**consent)
