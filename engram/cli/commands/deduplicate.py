"""The command `engram deduplicate`."""

from __future__ import annotations

from engram.approval.consent import ConsentOptions
from engram.cli.output import command, connect
from engram.cli.prompting import with_consent
from engram.plans.plan import Plan


@command("engram deduplicate")
@with_consent
def deduplicate(consent: ConsentOptions) -> Plan:
    """Merge memories that repeat each other."""
    return connect().deduplicate(**consent)
