"""The command `engram review`."""

from __future__ import annotations

from engram.approval.consent import ConsentOptions
from engram.cli.options import evidence_option
from engram.cli.output import command, connect
from engram.cli.prompting import with_consent
from engram.plans.plan import Plan


@command("engram review")
@evidence_option
@with_consent
def review(evidence: str, consent: ConsentOptions) -> Plan:
    """Go through what waits: candidates, hand edits, and stale memory."""
    return connect().review(evidence=evidence, **consent)
