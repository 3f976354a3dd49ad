"""observe, save-session, save, take-control and import."""

from __future__ import annotations

import re
import shlex
import sys
from typing import Any

import click

from engram import limits
from engram.api.saving import Saving
from engram.approval.consent import Consent
from engram.cli.output import bold, command, connect, finish, say
from engram.cli.prompting import has_terminal, run_plan, with_consent
from engram.plans.plan import Plan
from engram.text import count, decode, one_line

_SCOPES = click.Choice(["workspace", "global", "private", "team", "public"], case_sensitive=False)
_scope_option = click.option("--scope", type=_SCOPES, help="global and private go to your personal store.")
_source_option = click.option("--source", metavar="NAME", default="", help="The policy's source to save to.")
_actor_option = click.option("--actor", metavar="NAME", help="Propose as this actor of the policy.")
_share_option = click.option("--share", is_flag=True, help="Sign nothing: put the candidates in inbox/shared/.")
evidence_option = click.option(
    "--evidence",
    type=click.Choice(["note", "excerpt"]),
    default="note",
    help="Publish the whole note, or only the supporting lines.",
)


@command("engram observe --file session.md")
@click.option("--file", metavar="FILE", help="A note or a transcript. Without it, the note is read from stdin.")
@click.option("--scope", type=click.Choice(["workspace", "global"]), default="workspace", help="Whose inbox.")
@click.option("--propose", is_flag=True, help="Go straight on to the preview.")
def observe(file: str | None, scope: str, propose: bool) -> int:
    """Keep a session note as evidence, and list what it might teach."""
    store = connect(Saving)
    seen = store.observe(file, scope=scope) if file and file != "-" else store.observe(text=_stdin(), scope=scope)
    lines = [
        f"Trace:   {one_line(seen.trace_path)}",
        f"Wrapper: {one_line(seen.wrapper_path)}",
        f"{count(seen.candidates, 'candidate')}; {count(seen.passed_over, 'line')} passed over.",
    ]
    if propose:
        say("\n".join([*lines[:2], ""]))
        return run_plan(lambda consent: store.save_session(file=seen.wrapper_path, **consent), extra=seen._asdict())
    following = f"engram save-session --file {one_line(shlex.quote(seen.wrapper_path))}"
    notices = (click.style(one_line(notice), fg="yellow") for notice in seen.notices)
    return finish(seen, *lines, *notices, "", "Edit its `## Candidates` if you like, then:", f"  {bold(following)}")


@command("engram save-session --file session.md")
@click.argument("text", nargs=-1)
@click.option("--file", metavar="FILE", help="A wrapper, a note or a transcript; - reads stdin.")
@click.option(
    "--query-level", type=click.IntRange(1, 999_999), metavar="N", help="Also read the last N chats of this project."
)
@_scope_option
@_source_option
@evidence_option
@_actor_option
@_share_option
@with_consent
def save_session(
    text: tuple[str, ...],
    file: str | None,
    query_level: int | None,
    scope: str | None,
    consent: Consent,
    **options: Any,
) -> Plan:
    """Preview and approve what a note would add (alias: ss)."""
    words = ("\n" if all(re.match(r"(?i)\s*type\s*:", part) for part in text) else " ").join(text)
    if recent := re.fullmatch(r"(?i)(?:the )?last (?:([0-9]{1,6}) )?(?:session|chat)s?", words.strip()):
        words, query_level = "", int(recent[1] or 1)
    if file == "-" or not (words or file or query_level or has_terminal()):
        words, file = _stdin(), None
    return connect(Saving).save_session(
        words, file=file, query_level=query_level or 0, scope=scope or "", **options, **consent
    )


@command('engram save rule "Use pnpm, never npm, to install packages."')
@click.argument("type")
@click.argument("text", nargs=-1, required=True)
@_scope_option
@_source_option
@click.option("--source-file", "source_files", multiple=True, help="It goes stale when this project file changes.")
@click.option("--review-after", metavar="DATE", help="It goes stale after this day.")
@click.option("--valid-until", metavar="DATE", help="It is not served after this day.")
@_actor_option
@_share_option
@with_consent
def save(
    type: str,
    text: tuple[str, ...],
    scope: str | None,
    source_files: tuple[str, ...],
    review_after: str | None,
    valid_until: str | None,
    consent: Consent,
    **options: Any,
) -> Plan:
    """Save one rule, skill or piece of knowledge."""
    files = [path.replace("\\", "/") for path in source_files]
    given = {"source_files": files, "review_after": review_after, "valid_until": valid_until}
    fields = {name: value for name, value in given.items() if value}
    return connect(Saving).save(type, " ".join(text), scope=scope or "", fields=fields, **options, **consent)


@command("engram take-control AGENTS.md")
@click.argument("files", nargs=-1)
@with_consent
def take_control(files: tuple[str, ...], consent: Consent) -> Plan:
    """Turn AGENTS.md and other guidance files into memory."""
    return connect(Saving).take_control(files, **consent)


@command("engram import memories.jsonl")
@click.argument("path")
@_scope_option
@with_consent
def import_(path: str, scope: str | None, consent: Consent) -> Plan:
    """Bring in a JSONL file, a TypeScript Engram store or a folder of notes."""
    return connect(Saving).import_(path, scope=scope or "", **consent)


def _stdin() -> str:
    if has_terminal():
        click.echo("Type or paste the note, then end the input (Ctrl-D, or Ctrl-Z on Windows).", err=True)
    return decode(sys.stdin.buffer.read(limits.NOTE_BYTES + 1) if sys.stdin else b"", "stdin", limits.NOTE_BYTES)
