"""The commands that set Engram up: in a project, in agent hosts and in the shell."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import get_completion_class

from engram.admin.init import SIGNERS_NOTE
from engram.agent_shell import in_agent_shell
from engram.api import Engram
from engram.cli.output import bold, command, connect, dim, finish, named_store, say, wants_json, warn
from engram.cli.prompting import run_plan
from engram.cli.question import has_input, read_line
from engram.cli.save import offered_proposers
from engram.errors import EngramError, Paused, Refused
from engram.git.location import BRANCH, shown_path, store_at
from engram.hosts.catalogue import HOSTS, detect, hosts_of, resolve_names
from engram.hosts.health import outdated_links
from engram.hosts.link import is_linked
from engram.programs import has_terminal
from engram.text import count, one_line

if TYPE_CHECKING:
    from engram.health.results import Step, Uninstalled
    from engram.hosts.results import LinkChange, Linked


@command("engram init")
@click.option("--key", metavar="FILE", help="The SSH key to sign with.  [default: git's, else a new one]")
@click.option("--here", is_flag=True, help="Make this folder the store, as a repository of its own.")
@click.option("--branch", is_flag=True, help="Keep the store on a branch of its own, or move it there.")
@click.option("--passphrase", is_flag=True, help="Protect a generated key with a passphrase.")
@click.option(
    "--allowed-signers/--no-allowed-signers", default=None, help="Set git's allowed-signers file.  [default: if unset]"
)
@click.option(
    "--ignore-formatters/--no-ignore-formatters", default=None, help="Add the store to formatters' ignore files."
)
def init(branch: bool, ignore_formatters: bool | None, **options: Any) -> int:
    """Make a store in this repository, or set up your key for one.

    On a terminal it asks where memory goes, which agent hosts to link, and whether to learn from your chats.
    """
    attended = has_terminal()
    is_guided = attended and not wants_json() and not options["here"]
    made = Engram.init(
        store=named_store(),
        branch=branch or (None if is_guided else False),
        ignore_formatters=ignore_formatters if attended else bool(ignore_formatters),
        confirm=(lambda question, default: click.confirm(question, default, err=True)) if attended else None,
        **options,
    )
    place = one_line(made.store if shown_path(made.store) == "." else shown_path(made.store))
    store = store_at(made.store)
    if store.on_branch:
        place = f"on the branch {BRANCH}" + ("" if is_guided else f", checked out at {place}")
    headline = f"Made the store {place}." if made.created else f"The store {place} exists, and is unchanged."
    lines = [bold(f"The store is now {place}." if made.moved else headline)]
    if is_guided:
        # One screen has no room for what `engram keys list` and `engram doctor` also tell.
        lines += [one_line(note) for note in made.notes if note != SIGNERS_NOTE]
    else:
        lines += [f"Its id:   {made.store_id}", f"Your key: {one_line(made.key or '')}", *map(one_line, made.notes)]
    if made.created and not is_guided:
        lines += [
            "For GitHub or GitLab to mark approvals verified, add this as a signing key in your SSH settings:",
            f"  {made.public_key}",
        ]
    if made.created and store.on_branch:
        lines.append("Every worktree reads it. It stays on this machine until you run `engram sync`.")
    elif made.created and store.prefix and not is_guided:
        lines.append("Approvals are committed with your code. `engram init --branch` keeps a project's memory apart.")
    if made.moved:
        return finish(made, *lines)
    if not is_guided:
        next_step = f"Next: {bold('engram observe --file session.md')}, or {bold('engram link')} for agents"
        return finish(made, *lines, "", next_step)
    finish(made, *lines)
    first_steps(Engram(".", named_store()), is_new=made.created, on_branch=store.on_branch)
    return 0


# What `init` goes on to offer on a terminal: linking the hosts that it finds, and learning from the chats.

_YES = ("y", "yes", "a", "all")
_NO = ("n", "no", "none")


def first_steps(memory: Engram, is_new: bool, on_branch: bool) -> None:
    """Offers each step in turn, and ends with one thing to try. The store is made, so a step that fails only warns."""
    project = Path(memory.project)
    try:
        # A store on its own branch keeps Engram out of the code's `git status`, and so should its link.
        _offer_linking(memory, project, local=on_branch)
    except EngramError as error:
        warn(f"{error} To link later, run `engram link`.")
    # Whoever joins a store cannot approve until an admin has added their key.
    if is_new and not in_agent_shell():
        try:
            _offer_learning(memory)
        except EngramError as error:
            warn(f"{error} To try again, run `engram learn`.")

    linked = [HOSTS[name].title for name in HOSTS if _is_on(project, name)]
    if linked:
        say(f"\nTry this: start {linked[0]} here, correct it once, then run {bold('engram review')}.")
    else:
        say("\nTry this: " + bold('engram save "Run the tests before each commit."' if is_new else "engram list"))


def _is_on(project: Path, name: str) -> bool:
    return any(is_linked(project, hosts_of(user)[name]) for user in (False, True))


def _offer_linking(memory: Engram, project: Path, local: bool) -> None:
    outdated = outdated_links(str(project))
    found = [name for name in detect(project) if name in outdated or not _is_on(project, name)]
    changes = memory.link(found, local=local, dry_run=True).changes if found else []
    if not changes:
        return
    say(f"\nFound {bold(', '.join(found))}. Linking gives agents memory and guards.")
    while True:
        answer = _answer("Link? [Y/n, the names of some, or d for the diff] ") or "y"
        if answer in _NO:
            say("To link later, run `engram link`.")
            return
        if answer == "d":
            show_changes(changes)
            continue
        try:
            chosen = found if answer in _YES else resolve_names(re.findall(r"[^\s,]+", answer) or [answer])
            break
        except Refused as refusal:
            say(one_line(str(refusal)))
    linked = memory.link(chosen, local=local)
    say(bold(f"Linked: {count(len(linked.changes), 'file')} changed. `engram uninstall` undoes it."))
    # The usual steps of several hosts would fill the screen, and `status` gives those that are still due.
    usual = ("Started in a subfolder", *(f"{HOSTS[name].title}: " for name in chosen))
    for note in linked.notes:
        if not note.startswith(usual):
            say(one_line(note))
    say("Start hosts in this folder, and trust it. `engram status` says if hooks run.")


def _offer_learning(memory: Engram) -> None:
    proposers = offered_proposers(memory.project)[:1]
    sending = memory.describe_sending(proposers[0]) if proposers else ""
    if not sending:
        return
    say(f"\n{bold('engram learn')} finds what you keep telling your agents. {one_line(sending, 1000)}")
    if _answer("Run it now, and allow that whenever you run it here? [y/N] ") in _YES:
        run_plan(lambda consent: memory.learn(offered=proposers, confirm=lambda _: True, **consent))


def _answer(question: str) -> str:
    """Returns what was typed, in lower case. The end of input is a no."""
    line = read_line(question)
    return "n" if line is None else line.strip().lower()


# What `link` and `unlink` share: their options, and showing the changes.

LINKED = "Linked {hosts}: {files} changed. `engram unlink` undoes it."

hosts_argument = click.argument("hosts", metavar="[HOST]...", nargs=-1)
force_option = click.option("-f", "--force", "-y", "--yes", "force", is_flag=True, help="Do not ask in a terminal.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the changes, and write nothing.")


def run_change(change: Callable[..., Linked], force: bool, dry_run: bool, done: str, unchanged: str) -> int:
    """Shows a link or an unlink, asks on a terminal, and says what came of it."""

    def confirm(changes: list[LinkChange]) -> bool:
        show_changes(changes)
        if force or not has_terminal():
            return True
        answer = read_line(f"Change {count(len(changes), 'file')}? [Y/n] ")
        return answer is not None and answer.strip().lower() in ("", "y", "yes", "a")

    result = change(dry_run=dry_run, confirm=confirm)
    notes = [one_line(note) for note in result.notes]
    if not result.changes:
        return finish(result, f"{unchanged} Nothing was changed.", *notes)
    if result.written:
        titles = ", ".join(HOSTS[name].title for name in result.hosts)
        summary = done.format(hosts=titles, files=count(len(result.changes), "file"))
        return finish(result, bold(summary), *notes)
    if dry_run:
        show_changes(result.changes)
        return finish(result, "Nothing was written. To make these changes, run it again without --dry-run.")
    return finish(result, "Cancelled. Nothing was written.")


def show_changes(changes: list[LinkChange]) -> None:
    first_with: dict[tuple[bytes | None, bytes | None], str] = {}
    for change in changes:
        twin = first_with.setdefault((change.before, change.after), change.path)
        say(bold(f"{change.action.capitalize()} {one_line(change.path)}"))
        if change.reason:
            say(change.reason)
        lines = change.diff().split("\n")[2:] if twin == change.path else [dim(f"as {one_line(twin)}"), ""]
        say("\n".join(click.style(line, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1])) for line in lines))


@command("engram link claude codex")
@hosts_argument
@click.option("--identity", metavar="ACTOR", help="The actor that its agents act as.  [default: as linked, else agent]")
@click.option("--local", is_flag=True, help="Link only yourself, and change no tracked file.")
@click.option("--user", is_flag=True, help="Link yourself in every project and subfolder, in your own settings.")
@click.option("--share", is_flag=True, help="Put proposals where they get committed, for cloud agents.")
@force_option
@dry_run_option
def link(hosts: tuple[str, ...], force: bool, dry_run: bool, **options: Any) -> int:
    """Give agent hosts the MCP server, hooks and the /engram skill.

    The hosts are claude, codex, gemini, cursor, copilot (or vscode) and opencode. With none named, it takes those that
    it finds in the project or on PATH. Run it again to upgrade an older link.
    """
    done = LINKED.replace("unlink", "unlink --user") if options["user"] else LINKED
    return run_change(partial(connect().link, hosts, **options), force, dry_run, done, "Already linked.")


@command("engram unlink cursor")
@hosts_argument
@click.option("--user", is_flag=True, help="Remove what `link --user` added.")
@force_option
@dry_run_option
def unlink(hosts: tuple[str, ...], user: bool, force: bool, dry_run: bool) -> int:
    """Remove what `link` added, for these hosts or for all."""
    done = "Unlinked: {files} changed. Memory is untouched; `engram link` links again."
    return run_change(partial(connect().unlink, hosts, user=user), force, dry_run, done, "Nothing to unlink.")


@command("engram uninstall --dry-run")
@click.option("-f", "--force", "-y", "--yes", "force", is_flag=True, help="Say yes, also to putting moved rules back.")
@dry_run_option
def uninstall(force: bool, dry_run: bool) -> int:
    """Remove Engram's links, git hook, settings and caches from this clone.

    It never deletes memory, a waiting candidate or a key, and says where they are.
    """
    asked = []

    def confirm(plan: Uninstalled) -> bool:
        asked.append(plan)
        say("\n".join(_describe_uninstall(plan)))
        if not has_input():
            raise Paused("Nothing was changed, since nobody answered. To say yes, add --force.")
        return _answer("\nTake it out? [y/N] ") in _YES

    def confirm_rules(changes: list[LinkChange]) -> bool:
        show_changes(changes)
        return force or (_answer("Put them back? [Y/n] ") or "y") in _YES

    result = connect().uninstall(force=force, dry_run=dry_run, confirm=confirm, confirm_rules=confirm_rules)
    lines = [] if asked else [*_describe_uninstall(result), ""]
    ending = "Engram is out of this clone. `engram init` brings it back." if result.written else "Nothing was changed."
    return finish(result, *lines, *map(one_line, result.notes), bold(ending))


def _describe_uninstall(plan: Uninstalled) -> list[str]:
    sections = {
        "Taken out:" if plan.written else "To take out:": plan.removed or ["nothing"],
        "Moved rules go back to:" if plan.written else "Moved rules can go back to:": [c.path for c in plan.rules],
        "This stays:": plan.kept,
    }
    lines = []
    for title, items in sections.items():
        if items:
            lines += [bold(title), *(f"  {one_line(item, 1000)}" for item in items)]
    return lines


@command('eval "$(engram completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> int:
    """Print the script that sets up tab completion."""
    completer = get_completion_class(shell)
    assert completer
    script = completer(click.get_current_context().find_root().command, {}, "engram", "_ENGRAM_COMPLETE").source()
    return finish({"shell": shell, "script": script}, script)


@command("engram demo flow")
@click.argument("name", required=False)
def demo(name: str | None) -> int:
    """Watch a scenario run in a scratch repository.

    With no NAME, list the scenarios. None of them touches your files, keys or settings.
    """
    if name is None:
        demos = Engram.demos()
        lines = [f"{bold(name.ljust(20))}{about}" for name, about in demos.items()]
        listed = [{"name": name, "about": about} for name, about in demos.items()]
        return finish({"demos": listed}, *lines, "", "To run one: engram demo NAME")
    colour = sys.stdout.isatty() and not wants_json() and not os.environ.get("NO_COLOR")
    result = Engram.demo(name, show=_show, colour=colour)
    if result.ok:
        ending = f"All {result.checks} checks passed. The scratch repository is gone. In one of your own: engram init"
    else:
        ending = "A check failed, so Engram does not work as it should here. Please report it, with this output."
    return finish(result, "", bold(ending), status=int(not result.ok))


def _show(step: Step) -> None:
    say(
        {
            "note": "\n\n" + click.style(f"# {step.text}", fg="cyan"),
            "command": f"\n{dim('$')} {bold(step.text)}",
            "output": step.text,
            "passed": f"{click.style('ok', fg='green', bold=True)}  {step.text}",
            "failed": f"{click.style('FAILED', fg='red', bold=True)}  {step.text}",
        }[step.kind]
    )
