"""The command `engram deduplicate`."""

from __future__ import annotations

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.output import command, connect
from engram.cli.prompting import with_consent


@command("engram deduplicate")
@with_consent
def deduplicate(consent: ConsentOptions) -> Plan:
    """Merge memories that repeat each other."""
    return connect().deduplicate(**consent)
