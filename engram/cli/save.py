"""The commands that bring new memory in."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from engram import limits
from engram.api import Engram
from engram.approval.consent import ConsentOptions
from engram.approval.preview import preview
from engram.approval.results import Outcome, Plan
from engram.cli.output import bold, command, connect, finish, say
from engram.cli.prompting import (
    chosen_proposer,
    destination_option,
    evidence_option,
    list_passed_over,
    passed_over_option,
    proposer_option,
    read_stdin,
    run_plan,
    scope_option,
    share_option,
    with_consent,
    with_option,
)
from engram.cli.question import has_input, read_line
from engram.errors import Refused
from engram.formats.candidate import is_memory_type
from engram.programs import command_line, has_terminal
from engram.text import count, one_line, printable

if TYPE_CHECKING:
    from engram.gates.reply import Answer


@command("engram learn --with claude")
@click.option(
    "--with",
    "proposer",
    metavar="PROPOSER",
    help="Who reads the chats: claude, codex, gemini or a command line.  "
    "[default: git config engram.proposer, or a linked host, after asking]",
)
@click.option(
    "--query-level",
    type=click.IntRange(0, 999_999),
    default=limits.RECENT_CHATS,
    show_default=True,
    metavar="N",
    help="Read the last N chats of this project.",
)
@with_consent
def learn(proposer: str | None, query_level: int, consent: ConsentOptions) -> Plan:
    """Find what you keep telling your agents, and offer it as memory.

    A model reads what you typed in your chats, and the guidance files. Engram checks its quotes, and counts the chats.
    """
    memory, can_answer = connect(), has_input()
    if not can_answer:
        consent["ask"] = None
    return memory.learn(
        proposer=None if proposer is None else chosen_proposer(proposer),
        query_level=query_level,
        offered=offered_proposers(memory.project) if proposer is None else (),
        confirm=_may_send if can_answer else None,
        announce=lambda sentence: click.echo(sentence, err=True),
        **consent,
    )


def offered_proposers(project: str) -> list[str]:
    """Returns the proposer in git's settings, or else the programs of the linked hosts that can be one."""
    from engram.capture.proposers import PRESET_NAMES, RULES
    from engram.hosts.health import host_states
    from engram.programs import find_program

    configured = chosen_proposer(None)
    if configured and configured.strip().lower() != RULES:
        return [configured]
    linked = [state.host for state in host_states(project, project)]
    return [name for name in linked if name in PRESET_NAMES and find_program(name)]


def _may_send(sentence: str) -> bool:
    click.echo(sentence, err=True)
    answer = read_line("Send it, now and whenever you run `engram learn` here? [y/N] ")
    return (answer or "").strip().lower() in ("y", "yes")


@command('engram save "Use pnpm, never npm, to install packages."')
@click.argument("type", metavar="[TYPE]", required=False)
@click.argument("text", nargs=-1, metavar="TEXT")
@scope_option
@destination_option
@click.option("--source-file", "source_files", multiple=True, help="It goes stale when this project file changes.")
@click.option("--review-after", metavar="DATE", help="It goes stale after this day.")
@click.option("--valid-until", metavar="DATE", help="It is not served after this day.")
@proposer_option
@share_option
@with_consent
def save(
    type: str | None,
    text: tuple[str, ...],
    scope: str | None,
    source_files: tuple[str, ...],
    review_after: str | None,
    valid_until: str | None,
    consent: ConsentOptions,
    **options: Any,
) -> Plan:
    """Save one rule, skill or piece of knowledge.

    Without TYPE, the wording decides.
    """
    if text and not is_memory_type(type or ""):
        raise Refused("The type is not one that Engram knows. Use rule, skill or knowledge, or put the text in quotes.")
    files = [path.replace("\\", "/") for path in source_files]
    given = {"source_files": files, "review_after": review_after, "valid_until": valid_until}
    fields = {name: value for name, value in given.items() if value}
    return connect().save(
        type or "", " ".join(text) if text else None, scope=scope or "", fields=fields, **options, **consent
    )


@command("engram observe --file session.md")
@click.option("--file", metavar="FILE", help="A note or a transcript. Without it, the note is read from stdin.")
@click.option("--scope", type=click.Choice(["workspace", "global"]), default="workspace", help="The inbox to use.")
@click.option("--propose", is_flag=True, help="Go straight on to the preview.")
@with_option
@passed_over_option
def observe(file: str | None, scope: str, propose: bool, proposer: str | None, passed_over: bool) -> int:
    """Keep a session note as evidence, and list what it might teach."""
    store, proposer = connect(), chosen_proposer(proposer)
    if file and file != "-":
        seen = store.observe(file, scope=scope, proposer=proposer)
    else:
        seen = store.observe(text=read_stdin(), scope=scope, proposer=proposer)
    result = seen.to_json()
    result["passed_over_lines"] = [vars(line) for line in seen.passed_over_lines if passed_over or line.bears_on]
    if passed_over:
        list_passed_over(seen.passed_over_lines)
    lines = [
        f"Trace:   {one_line(seen.trace_path)}",
        f"Wrapper: {one_line(seen.wrapper_path)}",
        f"{count(seen.candidates, 'candidate')}; {count(seen.passed_over, 'line')} passed over.",
    ]
    if propose:
        say("\n".join([*lines[:2], ""]))
        return run_plan(lambda consent: store.save_session(file=seen.wrapper_path, **consent), extra=result)
    following = f"engram save-session --file {one_line(command_line(seen.wrapper_path))}"
    notices = (click.style(one_line(notice), fg="yellow") for notice in seen.notices)
    return finish(result, *lines, *notices, "", "Edit its `## Candidates` if you like, then:", f"  {bold(following)}")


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
        listed = True
        return replace(plan, lists_passed_over=passed_over)

    def list_and_ask(plan: Plan) -> Answer:
        assert ask
        return ask(list_once(plan))

    if ask:
        consent["ask"] = list_and_ask
    options |= {"query_level": query_level or 0, "scope": scope or "", "proposer": chosen_proposer(proposer)}
    return list_once(connect().save_session(words, file=file, **options, **consent))


@command("engram take-control AGENTS.md")
@click.argument("files", nargs=-1)
@click.option("--move", is_flag=True, help="Remove the approved passages from the files, after showing the diff.")
@with_consent
def take_control(files: tuple[str, ...], move: bool, consent: ConsentOptions) -> Plan:
    """Turn AGENTS.md and other guidance files into memory."""
    return connect().take_control(files, move=move, **consent)


@command("engram import memories.jsonl")
@click.argument("path")
@scope_option
@with_consent
def import_(path: str, scope: str | None, consent: ConsentOptions) -> Plan:
    """Import a JSONL file, a TypeScript Engram store or a folder of notes."""
    return connect().import_(path, scope=scope or "", **consent)


@command('engram propose editor "Prefers tabs to spaces." --apply')
@click.argument("key", metavar="[KEY]")
@click.argument("content", metavar="CONTENT", required=False)
@click.option("--source", metavar="NAME", help="The source to propose to.  [default: profile-memory]")
@click.option("--owner", metavar="NAME", help="The source's owner, which must match the policy.")
@click.option(
    "--scope", type=click.Choice(["private", "team", "public"], case_sensitive=False), help="Who may read it."
)
@click.option("--confidence", help="high, medium, low, or a number from 0 to 1.")
@click.option("--class-name", metavar="CLASS", help="procedure, team_policy or stable_fact.")
@click.option("--quote", "quotes", metavar="WORDS", multiple=True, help="Words that support it. May be repeated.")
@click.option("--actor", metavar="NAME", help="Who proposes.  [default: assistant]")
@click.option("--update", metavar="ID", help="The memory that it adds to.")
@click.option("--supersedes", metavar="ID", help="The memory that it replaces.")
@click.option("--global", "everywhere", is_flag=True, help="For all your projects, not only this one.")
@click.option("--share", is_flag=True, help="Put it in inbox/shared/, to be committed.")
@click.option("--apply/--dry-run", help="Write the candidate to the inbox.  [default: dry-run]")
def propose(key: str, content: str | None, **options: Any) -> int:
    """Put a candidate in the inbox, as an actor (alias: ingest)."""
    if content is None:
        key, content = "", key
    result = connect().propose(key, content, **options)
    summary = "{candidate_id}: {class}, {visibility}, for {writeback_target}, proposed by {actor}".format(
        **result.to_json()
    )
    following = f"It waits in the inbox. Next: engram promote {result.candidate_id} --apply"
    ending = "This was a dry run. To queue it, add --apply." if result.dry_run else following
    if result.rejected_before:
        ending = "It stays out of the inbox. To have it after all, a person can run `engram save` with this text."
    nearest = [f"Near it: {nearby.id}: {nearby.title}" for nearby in result.nearest]
    return finish(result, *map(one_line, [summary, *result.warnings, *nearest]), ending)


@command("engram promote cand-3fa9c1 --reviewer reviewer --apply")
@click.argument("candidate_id")
@click.option(
    "--reviewer", default="reviewer", show_default=True, help="An actor that promotes, and did not propose it."
)
@click.option("--expect", metavar="DIGEST", help="Refuse any plan but this one.")
@click.option("--apply/--dry-run", help="Sign it.  [default: dry-run]")
def promote(candidate_id: str, **options: Any) -> int:
    """Decide on one waiting candidate, as a reviewer."""
    result = connect().promote(candidate_id, **options)
    say(preview(result.plan) + "\n")
    if result.plan.outcome == Outcome.PAUSED:
        return finish(result, printable(result.plan.message), status=result.plan.exit_status)
    if result.dry_run:
        ending = "This was a dry run. To carry it out, add --apply."
    else:
        ending = "Memory is unchanged. See `engram conflicts`." if result.conflict_id else result.plan.message
    return finish(result, f"Decision: {result.decision}. {printable(ending)}")


@command('engram classify "Never deploy on Fridays."')
@click.argument("text", nargs=-1, required=True)
@click.option("--dry-run", is_flag=True, expose_value=False, help="It never writes anything.")
def classify(text: tuple[str, ...]) -> int:
    """Say whether a text is memory, and of what kind."""
    kind = Engram.classify(" ".join(text))
    route = f"Its route is {kind.writeback_target}. To keep it: engram save {kind.type} TEXT"
    return finish(
        kind,
        f"{bold(kind.class_)} (rule: {kind.rule})",
        route if kind.is_memory else "It would be refused as memory.",
    )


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
    "--min-confidence", type=click.FloatRange(0, 1), help="Save nothing below this confidence.  [default: 0.8]"
)
@click.option("--daily-limit", type=click.IntRange(min=0), help="Maximum memories a day.  [default: 10]")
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
    if not settings.enabled:
        return finish(settings, "Autosave is off. To turn it on: engram autosave on")
    rows = (
        f"  {name}: {', '.join(v) if isinstance(v, list) else v}"
        for name, v in vars(settings).items()
        if name != "enabled"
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
