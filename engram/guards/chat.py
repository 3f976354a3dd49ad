"""Deciding the stops of one chat. The hooks and the replay of past chats both ask here, so they cannot disagree.

A `ChatGuards` is given the chat's events in order: `before_call`, `after_call`, `turn_ends` and `person_speaks`.

1. A guard that blocks stops every breach.
2. A guard that reminds stops each new breach. If the agent that was stopped then tries the same command or file again,
   it has overridden the stop, and that command or file passes for the rest of the chat.
3. An edit leaves a rule with `guard_run` unchecked, until one of its commands is started in the project. While it is
   unchecked, a command of `guard_before` is stopped: every time if it blocks, and else once for each new edit.
4. The end of a turn is such a stop too, but the agent is sent back at most once before the turn really ends.
5. A call that is stopped runs nothing and edits nothing.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from engram.guards.actions import ToolAction
from engram.guards.guard import END_OF_TURN, Guard
from engram.guards.shell import Command, Edit
from engram.home import checksum

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class File(Protocol):
        """A file of the project that a call changes."""

        path: str
        edit: Edit

        def covered_by(self, globs: Sequence[str]) -> str: ...
        def replaced(self) -> str: ...
        def is_ignored(self) -> bool: ...

    class Files(Protocol):
        """File access for the guards, from the folder in which a call starts. See recall/edited_files.py."""

        def edited(self, edits: Sequence[Edit]) -> Sequence[File]: ...
        def holds(self, command: Command) -> bool: ...
        def governs(self, command: Command) -> bool: ...


_MOST_REMEMBERED = 2000


class Stop:
    """One rule's objection to one call, or to the end of a turn."""

    def __init__(self, rule: str, guard: Guard, breach: str, example: str, needs_run: bool = False) -> None:
        self.rule, self.guard = rule, guard
        # What the agent does, as in "runs `npm install`".
        self.breach = breach
        # The command or the file, for a person who wants to judge the stop.
        self.example = example
        # Whether it is for want of a command of `guard_run`.
        self.needs_run = needs_run


class ChatGuards:
    """One chat in one project, with its subagents. `saved` is what `state` returned after the last event."""

    def __init__(self, rules: Iterable[tuple[str, Guard]], saved: Mapping[str, object] | None = None) -> None:
        self._rules = list(rules)
        self._state = _State(saved or {})
        # The rule of each stop that the agent overrode before the person spoke again, since this object was made.
        self.overridden: list[str] = []

    def state(self) -> dict[str, object]:
        """Returns what must be kept between events, as JSON. It is empty until a guard has had something to note."""
        return {name: value for name, value in vars(self._state).items() if value}

    def before_call(
        self, action: ToolAction, files: "Files", agent: str = "", made_at: float = 0, now: float = 0
    ) -> list[Stop]:
        """Returns the stops of a call that is about to run, at most one for each rule.

        A call that was made before a stop is no answer to it. Where calls run in parallel, the two times tell.
        """
        if_it_runs = _State(vars(self._state))
        if_stopped = _State(vars(self._state))
        edited = files.edited(action.edits) if self._rules else []
        stops: dict[str, Stop] = {}
        repeated: list[tuple[str, str]] = []
        # Of a forked rule's two guards, one that blocks has the last word.
        for rule, guard in sorted(self._rules, key=lambda pair: not pair[1].blocks):
            for stop in _breaches(rule, guard, action.commands, edited, files):
                subject = checksum(rule, stop.example)
                attempt = checksum(subject, agent)
                if guard.blocks:
                    stops.setdefault(rule, stop)
                elif subject in self._state.allowed:
                    continue
                elif attempt in self._state.stopped and self._state.stopped[attempt] <= made_at:
                    if_it_runs.allowed = [*if_it_runs.allowed, subject][-_MOST_REMEMBERED:]
                    repeated.append((rule, subject))
                else:
                    # However many files the call edits, it is one stop, and so can be overridden only once.
                    if_stopped.unanswered[subject] = checksum(rule, stops.setdefault(rule, stop).example)
                    if_stopped.stopped[attempt] = now
            if guard.run and action.commands:
                line = checksum(*(command.text for command in action.commands))
                for stop in _follow_line(rule, guard, action.commands, line, files, if_it_runs):
                    if rule in if_it_runs.reminded and not guard.blocks:
                        if_it_runs.reminded[rule] = ""
                        repeated.append((rule, rule))
                    elif stops.setdefault(rule, stop) is stop and not guard.blocks:
                        if_stopped.reminded[rule], if_stopped.unanswered[rule] = line, rule
        self._state = if_stopped if stops else if_it_runs
        for rule, subject in () if stops else repeated:
            self._note_override(rule, subject)
        return list(stops.values())

    def after_call(self, action: ToolAction, files: "Files") -> None:
        """Records the files that an editing tool has changed.

        A shell line was noted as it started, since hosts do not all report one that fails, and it may have done a part.
        """
        of_commands = {id(edit) for command in action.commands for edit in command.edits}
        edits = [edit for edit in action.edits if id(edit) not in of_commands]
        for rule, guard in self._rules:
            if guard.run and edits:
                _note_edits(rule, guard, edits, files, self._state)

    def turn_ends(self, may_send_back: bool = True) -> list[Stop]:
        """Returns the stops for which the agent is sent back to work."""
        state = self._state
        due = [(rule, guard) for rule, guard in self._rules if END_OF_TURN in guard.before and rule in state.unchecked]
        if state.going_back_for:
            state.going_back_for = []
            for rule, _ in due:
                self._note_override(rule, checksum(rule, END_OF_TURN))
            return []
        stops: dict[str, Stop] = {}
        for rule, guard in due if may_send_back else ():
            ending = checksum(rule, END_OF_TURN)
            if rule not in state.reminded or (guard.blocks and rule not in state.sent_back_for):
                stops[rule] = _unchecked_stop(rule, guard, "ends its turn", state.unchecked[rule], state)
                state.reminded[rule], state.unanswered[ending] = "", ending
        state.going_back_for, state.sent_back_for = list(stops), sorted({*state.sent_back_for, *stops})
        return list(stops.values())

    def person_speaks(self) -> None:
        """Notes a prompt of the person's. What the agent does after it may be what they asked for."""
        self._state.unanswered, self._state.going_back_for, self._state.sent_back_for = {}, [], []

    def _note_override(self, rule: str, subject: str) -> None:
        stop = self._state.unanswered.get(subject)
        if stop:
            self._state.unanswered = {each: its for each, its in self._state.unanswered.items() if its != stop}
            self.overridden.append(rule)


class _State:
    """What is kept between a chat's events. A command may hold a secret, so only its checksum is kept."""

    def __init__(self, saved: Mapping[str, object]) -> None:
        # When each agent was reminded at a command or a file, and the commands and files that now pass.
        self.stopped: dict[str, float] = {}
        self.allowed: list[str] = []
        # What the agent was stopped from doing since the person last spoke, each with a name for its stop.
        self.unanswered: dict[str, str] = {}
        # The rules whose `guard_run` is due, each with the first file that made it so.
        self.unchecked: dict[str, str] = {}
        # Those that have stopped the agent since the last edit, each with the line that it may try again.
        self.reminded: dict[str, str] = {}
        # The rules that have sent the agent back in this turn, and all that have since the person spoke.
        self.going_back_for: list[str] = []
        self.sent_back_for: list[str] = []
        for name, value in saved.items():
            if isinstance(value, dict):
                setattr(self, name, dict(list(value.items())[-_MOST_REMEMBERED:]))
            elif isinstance(value, list):
                setattr(self, name, list(value))


def _breaches(
    rule: str, guard: Guard, commands: list[Command], edited: "Sequence[File]", files: "Files"
) -> Iterator[Stop]:
    """Yields a stop for each command and each file with which a call breaks the guard."""
    for command in commands if guard.commands else ():
        guarded = guard.command_among([command])
        if guarded and files.governs(command):
            yield Stop(rule, guard, f"runs `{guarded}`", command.text)
    for file in edited:
        path = file.covered_by(guard.paths)
        if path:
            yield Stop(rule, guard, f"edits {path}", path)
        elif guard.checks_lines and file.edit.new and (not guard.applies_to or file.covered_by(guard.applies_to)):
            # The file is read only if that could make a difference.
            added = guard.added(file.edit.new) and guard.added(file.edit.new, file.replaced())
            if added:
                yield Stop(rule, guard, f"adds {added} to {file.path}", file.path)


def _follow_line(
    rule: str, guard: Guard, commands: list[Command], line: str, files: "Files", state: _State
) -> Iterator[Stop]:
    """Notes the runs and edits of a shell line in order, and yields a stop at each command that comes too early."""
    checks: list[Command] = []
    for command in commands:
        if guard.is_satisfied_by(command) and files.holds(command):
            checks.append(command)
            state.unchecked.pop(rule, None)
            state.reminded.pop(rule, None)
        elif command.piped_from in checks:
            # To keep a check's output in a file is no edit that needs another check.
            checks.append(command)
        else:
            waiting = guard.waits_at(command) if rule in state.unchecked else None
            if waiting and files.holds(command):
                yield _unchecked_stop(rule, guard, f"runs `{waiting}`", command.text, state)
            # The edits of a line that is tried again are not new, or a reminder would stop it for ever.
            _note_edits(rule, guard, command.edits, files, state, are_new=state.reminded.get(rule) != line)


def _note_edits(
    rule: str, guard: Guard, edits: list[Edit], files: "Files", state: _State, are_new: bool = True
) -> None:
    if rule in state.unchecked and rule not in state.reminded:
        return
    for file in files.edited(edits):
        path = file.covered_by(guard.applies_to or ["**"])
        if path and (guard.applies_to or not file.is_ignored()):
            state.unchecked[rule] = path
            if are_new:
                state.reminded.pop(rule, None)
            return


def _unchecked_stop(rule: str, guard: Guard, act: str, example: str, state: _State) -> Stop:
    breach = f"{act}, and has not run {guard.run_in_words} since it edited {state.unchecked[rule]}"
    return Stop(rule, guard, breach, example, needs_run=True)
