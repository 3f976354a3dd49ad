"""What `init` goes on to offer on a terminal: linking the hosts that it finds, and taking up the guidance there."""

from __future__ import annotations

from pathlib import Path

from engram.api import Engram
from engram.cli.host_changes import show_changes
from engram.cli.keyboard import read_line
from engram.cli.output import bold, say, warn
from engram.cli.prompting import run_plan
from engram.errors import EngramError
from engram.hosts.catalogue import HOSTS, detect
from engram.hosts.files import LinkChange
from engram.hosts.health import outdated_links
from engram.hosts.installed import is_linked
from engram.text import count, one_line

_YES = ("", "y", "yes", "a")


def first_steps(memory: Engram, is_new: bool, on_branch: bool) -> None:
    """Offers each step in turn, and ends with one thing to try. The store is made, so a step that fails only warns."""
    project = Path(memory.project)
    try:
        _offer_linking(memory, project, local=on_branch)
    except EngramError as error:
        warn(f"{error} To link later, run `engram link`.")
    # In a store that someone else made, what becomes of the guidance has been their choice.
    if is_new:
        try:
            _offer_guidance(memory)
        except EngramError as error:
            warn(f"{error} To take up the guidance later, run `engram take-control`.")

    linked = [HOSTS[name].title for name in HOSTS if is_linked(project, name)]
    if linked:
        say(f"\nTry this: start {linked[0]} here, correct it once, then run {bold('engram review')}.")
    else:
        say("\nTry this: " + bold('engram save "Run the tests before each commit."'))


def _offer_linking(memory: Engram, project: Path, local: bool) -> None:
    outdated = outdated_links(str(project))
    names = [name for name in detect(project) if name in outdated or not is_linked(project, name)]
    if not names:
        return

    def confirm(changes: list[LinkChange]) -> bool:
        say(f"\nFound {bold(', '.join(HOSTS[name].title for name in names))}. Linking brings memory to your agents.")
        for change in changes:
            say(f"  {change.action} {one_line(change.path)}")
        while True:
            answer = _answer("Link? [Y/n, or d for the diff] ")
            if answer != "d":
                return answer in _YES
            show_changes(changes)

    # A store on its own branch keeps Engram out of the code's `git status`, and so should its link.
    linked = memory.link(names, local=local, confirm=confirm)
    if linked.written:
        say("\n".join(map(one_line, linked.notes)))
    elif linked.changes:
        say("Not linked. To choose hosts later, run `engram link HOST`.")


def _offer_guidance(memory: Engram) -> None:
    found = sum(item.writes for item in memory.take_control(dry_run=True).candidates)
    if not found:
        return
    instructions = bold(count(found, "instruction"))
    say(f"\nYour guidance files hold {instructions} that could be memory. The files stay as they are.")
    if _answer("Look through them now? [Y/n] ") in _YES:
        run_plan(lambda consent: memory.take_control(**consent))
    else:
        say("To do so later, run `engram take-control`.")


def _answer(question: str) -> str:
    """Returns what was typed, in lower case. The end of input is a no."""
    line = read_line(question)
    return "n" if line is None else line.strip().lower()
