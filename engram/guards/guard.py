"""The guards of one rule, and whether a command, a path or some text sets them off."""

from collections import Counter
from collections.abc import Iterable, Mapping

from engram.errors import Refused
from engram.formats.globs import covered
from engram.guards.commands import is_use_of, other_spellings, program_of
from engram.guards.shell import Command, split

TYPE_CHECKING = False
if TYPE_CHECKING:
    from engram.guards.patterns import Pattern

# The keys that give a rule a guard, and all the frontmatter that a guard is made from. Only `Guard` reads their values.
GUARD_KEYS = (
    *("guard_commands", "guard_paths", "guard_text", "guard_patterns"),
    *("guard_run", "guard_before", "guard_action"),
)
KEYS = (*GUARD_KEYS, "applies_to")
END_OF_TURN = "end-of-turn"
_DEFAULT_BEFORE = "git commit"
# Other ways to write an entry of `guard_before`, by their letters alone.
_MOMENTS = {"endofturn": END_OF_TURN, "turnend": END_OF_TURN, "commit": "git commit", "push": "git push"}


class Guard:
    """One rule's guard, read from its frontmatter. Invalid values are ignored. Paths are relative to the project."""

    def __init__(self, fields: Mapping[str, object]) -> None:
        self.commands = _texts(fields.get("guard_commands"))
        self.paths = _texts(fields.get("guard_paths"))
        self.texts = _texts(fields.get("guard_text"))
        self.patterns = _texts(fields.get("guard_patterns"))
        # One of `run` must have been started since the last edit, at each of `before`.
        self.run = _texts(fields.get("guard_run"))
        self.before = list(map(_moment, _texts(fields.get("guard_before")))) or ([_DEFAULT_BEFORE] if self.run else [])
        self.applies_to = _texts(fields.get("applies_to"))
        # Otherwise it reminds.
        self.blocks = fields.get("guard_action") == "block"
        self._patterns: list[Pattern] = []

    def __bool__(self) -> bool:
        return bool(self.commands or self.paths or self.checks_lines or self.run)

    @property
    def checks_lines(self) -> bool:
        """Whether it checks added text, and so can be replayed on commits as well as on chats."""
        return bool(self.texts or self.patterns)

    @property
    def run_in_words(self) -> str:
        return _listed(self.run)

    def command_among(self, commands: list[Command]) -> str | None:
        """Returns the first guarded command that any of these simple commands matches."""
        for guarded in self.commands if commands else ():
            if any(is_use_of(guarded, command) for command in commands):
                return guarded
        return None

    def is_satisfied_by(self, command: Command) -> bool:
        """Tells whether this is one of the commands that must be run first, however it is started."""
        wanted = self.run
        if command.layers and command.layers[-1][1:] == ["--version"]:
            wanted = [each for each in wanted if "--version" in each]
        return any(is_use_of(each, command, through_runners=True) for each in wanted)

    def waits_at(self, command: Command) -> str | None:
        """Returns the entry of `guard_before` that this command matches."""
        for waiting in self.before:
            if waiting != END_OF_TURN and is_use_of(waiting, command, through_runners=True):
                return waiting
        return None

    def names(self, command: Command) -> bool:
        """Tells whether any of the guard's keys matches this command."""
        return bool(self.command_among([command]) or self.is_satisfied_by(command) or self.waits_at(command))

    def watches(self, path: str) -> bool:
        """Tells whether the guarded text and patterns are checked in this file."""
        return self.checks_lines and (not self.applies_to or covered(self.applies_to, [path]) is not None)

    def objects_to(self, line: str) -> bool | None:
        """Tells whether a line holds a guarded text or matches a pattern. It is None if a pattern ran out of time."""
        if any(text in line for text in self.texts):
            return True
        counts = [pattern.count_in(line) for pattern in self._compiled()]
        return any(counts) or (None if None in counts else False)

    def added(self, new: str, old: str = "") -> str:
        """Names the first text or pattern that a file would hold more often, once `new` has replaced `old`."""
        for text in self.texts:
            if new.count(text) > old.count(text):
                return f"`{text}`"
        patterns = [pattern for pattern in self._compiled() if pattern.may_match_in(new)]
        if not patterns:
            return ""
        change = Counter(_lines(new))
        change.subtract(_lines(old))
        for pattern in patterns:
            if sum(times * (pattern.count_in(line) or 0) for line, times in change.items() if times) > 0:
                return f"a line that matches `{pattern.written}`"
        return ""

    def check(self, is_whole: bool = True) -> None:
        """Refuses a guard with a part that could never match, since its author would rely on it.

        An update is not whole: the memory that it adds to may have what it lacks.
        """
        for pattern in self._compiled():
            if cause := pattern.fault():
                raise Refused(f"schema: the GUARD_PATTERN `{pattern.written[:100]}` is unusable: {cause}. Correct it.")
        if is_whole and self.before and not self.run:
            raise Refused("schema: GUARD_BEFORE needs a GUARD_RUN, which names the command to run first.")
        for label, lines in (("GUARD_COMMAND", self.commands), ("GUARD_RUN", self.run), ("GUARD_BEFORE", self.before)):
            if any(program_of(line.split()) == "engram" for line in lines):
                raise Refused(f"schema: no guard can stop or wait for `engram`, which lifts guards. Drop that {label}.")
            if any(line.startswith("`") for line in lines):
                raise Refused(f"schema: write the command of a {label} with no backticks around it.")
            if any(", " in line and not {"'", '"'} & set(line) for line in lines):
                raise Refused(f"schema: a {label} names one command, and not a list with commas. Give each its own.")
            if any(len(split(line)) > 1 for line in lines):
                raise Refused(f"schema: a {label} names one command, with no `&&`, `;` or pipe. Give each its own.")

    def describe(self) -> list[str]:
        """Says in plain words what it stops, with a sentence for each kind of guard."""
        stops = "Stops an agent every time it" if self.blocks else "Stops an agent, unless it insists, when it"
        files = _listed(glob for glob in self.applies_to if not glob.startswith("!")) or "any file"
        if excluded := [glob[1:] for glob in self.applies_to if glob.startswith("!")]:
            files += f" (but not {_listed(excluded)})"
        sentences = []
        if self.commands:
            sentences.append(f"{stops} runs {_listed(self.commands)}.")
        if spellings := [other for command in self.commands for other in other_spellings(command)]:
            sentences.append(f"That includes {_listed(spellings)}.")
        if self.paths:
            sentences.append(f"{stops} edits {_listed(self.paths)}.")
        if self.checks_lines:
            matching = f"a line that matches {_listed(self.patterns)}" if self.patterns else ""
            added = " or ".join(filter(None, (_listed(self.texts), matching)))
            check = "fails" if self.blocks else "notes"
            sentences.append(f"{stops} adds {added} to {files}. The pull-request check {check} it too.")
        unchecked = f"if it has edited {files} and not run {self.run_in_words} since"
        if self.run and (waiting := [each for each in self.before if each != END_OF_TURN]):
            sentences.append(f"{stops} runs {_listed(waiting)}, {unchecked}.")
        if self.run and END_OF_TURN in self.before:
            sentences.append(f"Sends an agent back once at the end of its turn, {unchecked}.")
        return sentences

    def _compiled(self) -> "list[Pattern]":
        if self.patterns and not self._patterns:
            from engram.guards.patterns import Pattern

            self._patterns = list(map(Pattern, self.patterns))
        return self._patterns


def _moment(written: str) -> str:
    """Reads an entry of `guard_before`. "End of turn" would otherwise wait for a program that is called `End`."""
    return _MOMENTS.get("".join(filter(str.isalpha, written.lower())), written)


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _texts(value: object) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    return [item for item in values if isinstance(item, str) and item.strip() and "\n" not in item]


def _listed(texts: Iterable[str]) -> str:
    return " or ".join(f"`{text}`" for text in texts)
