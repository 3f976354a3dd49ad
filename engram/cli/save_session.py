"""The command `engram save-session`."""

from __future__ import annotations

import re
from typing import Any

import click

from engram.approval.consent import ConsentOptions, has_terminal
from engram.approval.plan import Plan
from engram.cli.options import (
    chosen_proposer,
    destination_option,
    evidence_option,
    list_passed_over,
    passed_over_option,
    proposer_option,
    read_stdin,
    scope_option,
    share_option,
    with_option,
)
from engram.cli.output import command, connect
from engram.cli.prompting import with_consent
from engram.gates.reply import Answer


@command("engram save-session --file session.md")
@click.argument("text", nargs=-1)
@click.option("--file", metavar="FILE", help="A wrapper, a note or a transcript; - reads stdin.")
@click.option(
    "--query-level", type=click.IntRange(1, 999_999), metavar="N", help="Also read the last N chats of this project."
)
@with_option
@passed_over_option
@scope_option
@destination_option
@evidence_option
@proposer_option
@share_option
@with_consent
def save_session(
    text: tuple[str, ...],
    file: str | None,
    query_level: int | None,
    scope: str | None,
    proposer: str | None,
    passed_over: bool,
    consent: ConsentOptions,
    **options: Any,
) -> Plan:
    """Preview and approve what a note would add (alias: ss)."""
    words = ("\n" if all(re.match(r"(?i)\s*type\s*:", part) for part in text) else " ").join(text)
    if recent := re.fullmatch(r"(?i)(?:the )?last (?:([0-9]{1,6}) )?(?:session|chat)s?", words.strip()):
        words, query_level = "", int(recent[1] or 1)
    if file == "-" or not (words or file or query_level or has_terminal()):
        words, file = read_stdin(), None
    ask, listed = consent.get("ask"), False

    def list_once(plan: Plan) -> Plan:
        nonlocal listed
        if passed_over and not listed:
            list_passed_over(plan.passed_over_lines)
        plan.lists_passed_over, listed = passed_over, True
        return plan

    def list_and_ask(plan: Plan) -> Answer:
        assert ask
        return ask(list_once(plan))

    if ask:
        consent["ask"] = list_and_ask
    options |= {"query_level": query_level or 0, "scope": scope or "", "proposer": chosen_proposer(proposer)}
    return list_once(connect().save_session(words, file=file, **options, **consent))
