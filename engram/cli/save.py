"""The command `engram autosave`."""

from __future__ import annotations

from typing import Any

import click

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.output import command, connect, finish
from engram.cli.prompting import run_plan, with_consent


@click.group()
def autosave() -> None:
    """Let hooks save what you ask to have remembered."""


@command("engram autosave on --daily-limit 5", group=autosave)
@click.option(
    "--type",
    "types",
    multiple=True,
    type=click.Choice(["rule", "skill", "knowledge"]),
    help="An allowed type.  [default: all]",
)
@click.option(
    "--scope",
    type=click.Choice(["private", "global", "workspace"]),
    default="private",
    show_default=True,
    help="Where it saves.",
)
@click.option(
    "--min-confidence", type=click.FloatRange(0, 1), help="The least confidence that it saves.  [default: 0.8]"
)
@click.option("--daily-limit", type=click.IntRange(min=0), help="The most memories a day.  [default: 10]")
@click.option(
    "--requested-only/--unrequested",
    default=True,
    help="Only what you asked to have remembered.  [default: requested-only]",
)
@with_consent
def on(consent: ConsentOptions, **settings: Any) -> Plan:
    """Sign autosave and its limits into the policy."""
    return connect().autosave_on(**settings, **consent)


@command("engram autosave off", group=autosave)
@with_consent
def off(consent: ConsentOptions) -> Plan:
    """Turn autosave off, and remove its machine key from the policy."""
    return connect().autosave_off(**consent)


@command("engram autosave status", group=autosave)
def status() -> int:
    """Show the limits in force."""
    settings = connect().autosave_status()
    if not settings["enabled"]:
        return finish(settings, "Autosave is off. To turn it on: engram autosave on")
    rows = (
        f"  {name}: {', '.join(v) if isinstance(v, list) else v}" for name, v in settings.items() if name != "enabled"
    )
    return finish(settings, "Autosave is on.", *rows, "To turn it off: engram autosave off")


@command('engram autosave run "Remember that I prefer short commit subjects."', group=autosave)
@click.argument("text", required=False)
@click.option("--file", metavar="TRANSCRIPT", help="A chat to read in place of one message.")
def run(text: str | None, file: str | None) -> int:
    """Autosave from a message of yours, as the hooks do."""
    if not (text or file):
        raise click.UsageError("Give a message, or --file TRANSCRIPT.")
    return run_plan(lambda _: connect().autosave_run(text, file=file))
