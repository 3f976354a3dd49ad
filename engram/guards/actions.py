"""What a tool call would do: the commands that it runs, and the files that it reads and edits."""

import posixpath

from engram.guards.shell import Command, split

_DEEPEST = 8
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "fish", "pwsh", "powershell")
# Programs that run the rest of their line, each with those of its options that take a value.
_WRAPPERS = {
    "builtin": "",
    "command": "",
    "doas": "-u -C",
    "env": "-u -C --unset --chdir",
    "exec": "-a",
    "nice": "-n --adjustment",
    "nohup": "",
    "setsid": "",
    "stdbuf": "-i -o -e",
    "sudo": "-u -g -h -p -r -t -C -D -R -T -U --user --group --host --prompt --chdir",
    "time": "-f -o",
    "timeout": "-k -s --kill-after --signal",
    "xargs": "-a -d -E -I -L -n -P -s",
}
_READERS = ("cat", "head", "tail", "sed", "nl", "less", "more", "bat", "awk", "grep", "rg", "type", "Get-Content")
_CHANGE_EACH_OPERAND = ("rm", "mv", "touch", "truncate", "unlink")
_PATCH_HEADINGS = ("*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: ")


class Edit:
    """A change to one file. `old` is the text that `new` replaces, or None if that is the whole file."""

    def __init__(self, path: str, new: str = "", old: str | None = "") -> None:
        self.path, self.new, self.old = path, new, old


class ToolAction:
    """Paths are as the call spells them: absolute, or from the folder in which it starts."""

    def __init__(self) -> None:
        self.commands: list[list[str]] = []
        # Every simple command, Engram's own too, each with its words as each wrapper comes off.
        self.steps: list[tuple[list[list[str]], Command]] = []
        # The files that a tool for reading opens.
        self.opens: list[str] = []
        # The words of a shell line that may be files which it prints.
        self.reads: list[str] = []
        self.edits: list[Edit] = []

    def add_shell_line(self, line: str, folder: str = "", depth: int = 0) -> None:
        for command in split(line, folder) if depth < _DEEPEST else ():
            self.add_command(command, depth)

    def add_command(self, command: Command, depth: int = 0) -> None:
        layers = _layers(command.words)
        words = layers[-1]
        self.steps.append((layers, command))
        # No rule may stand between an agent and the way to propose a change to it.
        if program_of(words) != "engram" and words[1:3] != ["-m", "engram"]:
            self.commands += filter(None, layers)
        for script in _scripts(words, command):
            self.add_shell_line(script, command.folder, depth + 1)
        if program_of(words) == "find":
            self._add_found(words, command.folder, depth)
        if program_of(words) in ("apply_patch", "applypatch"):
            self.add_patch(words[1] if words[1:] else _input_of(command), command.folder)

        read = command.reads + (_operands(words) if program_of(words) in _READERS else [])
        self.reads += [posixpath.join(command.folder, path) for path in read]
        for edit in _edits(words, command):
            edit.path = posixpath.join(command.folder, edit.path)
            self.edits.append(edit)

    def add_patch(self, patch: str, folder: str = "") -> None:
        """Reads the format of the `apply_patch` tool."""
        files: list[tuple[str, list[str], list[str]]] = []
        for line in patch.split("\n"):
            if line.startswith(_PATCH_HEADINGS):
                files.append((line.partition(": ")[2].strip(), [], []))
            elif files and line.startswith("+"):
                files[-1][1].append(line[1:])
            elif files and line.startswith("-"):
                files[-1][2].append(line[1:])
        for path, added, removed in files:
            self.edits.append(Edit(posixpath.join(folder, path), "\n".join(added), "\n".join(removed)))

    def _add_found(self, words: list[str], folder: str, depth: int) -> None:
        for position, word in enumerate(words):
            if word in ("-exec", "-execdir") and depth < _DEEPEST:
                inner = Command(folder)
                inner.words = words[position + 1 :]
                self.add_command(inner, depth + 1)
                return


def program_of(words: list[str]) -> str:
    """Returns the name of a command's program, without its folder."""
    first = words[0] if words else ""
    # The end of `CC=/usr/bin/gcc` is no program.
    return first if _is_assignment(first) else first.replace("\\", "/").rpartition("/")[2].removesuffix(".exe")


def _is_assignment(word: str) -> bool:
    return "=" in word and word.partition("=")[0].removesuffix("+").isidentifier()


def _layers(words: list[str]) -> list[list[str]]:
    """Returns the command as it is written, and then what is left as each assignment or wrapper comes off."""
    layers = [words]
    while words and len(layers) < 100:
        if _is_assignment(words[0]):
            words = words[1:]
        elif program_of(words) in _WRAPPERS and words[:2] not in (["command", "-v"], ["command", "-V"]):
            words = _wrapped(words)
        else:
            break
        layers.append(words)
    return layers


def _wrapped(words: list[str]) -> list[str]:
    program = program_of(words)
    takes_value = _WRAPPERS[program].split()
    position = 1
    while position < len(words) and words[position].startswith("-"):
        option = words[position]
        if program == "env" and option in ("-S", "--split-string"):
            return " ".join(words[position + 1 :]).split()
        # In `-Eu root`, the value belongs to the last letter.
        has_value = option in takes_value or (program == "sudo" and option[1:2] != "-" and option[-1] in "ug")
        position += 2 if has_value else 1
    # The first word after the options of `timeout` is the time.
    return words[position + 1 :] if program == "timeout" else words[position:]


def _scripts(words: list[str], command: Command) -> list[str]:
    """Returns the text that this command hands to a shell."""
    program = program_of(words)
    if program == "eval":
        return [" ".join(words[1:])]
    if program not in _SHELLS:
        return []
    for position, word in enumerate(words):
        is_short_options = word[:1] == "-" and word[1:].isalpha() and word.islower()
        if word == "-Command" or (is_short_options and "c" in word):
            return _operands(words[position:])[:1]
    return [] if _operands(words) and "-s" not in words else [_input_of(command)]


def _edits(words: list[str], command: Command) -> list[Edit]:
    program, operands = program_of(words), _operands(words)
    output = _output_of(words, command)
    edits = [Edit(path, output, None) for path in command.overwrites]
    edits += [Edit(path, output) for path in command.appends]
    if program == "git" and operands[:1] in (["rm"], ["mv"]):
        program, operands = operands[0], operands[1:]
    if program == "tee":
        appends = "-a" in words or "--append" in words
        edits += [Edit(path, output, "" if appends else None) for path in operands]
    elif program in _CHANGE_EACH_OPERAND:
        edits += map(Edit, operands)
    elif program == "cp" and len(operands) > 1:
        edits.append(Edit(operands[-1]))
    elif program in ("sed", "perl") and any(map(_is_in_place, words[1:])):
        # The first operand is the script. On a Mac, an empty one comes before it.
        edits += map(Edit, operands[1:] if operands[:1] != [""] else operands[2:])
    return edits


def _is_in_place(word: str) -> bool:
    letters = word[1:].partition(".")[0]
    return word.startswith("--in-place") or (word[:1] == "-" and "i" in letters and not letters.strip("0Einprsz"))


def _operands(words: list[str]) -> list[str]:
    return [word for word in words[1:] if not word.startswith("-")]


def _input_of(command: Command) -> str:
    source = command.piped_from
    if command.input or not source:
        return command.input
    return source.input if program_of(source.words) == "cat" else _printed(source.words)


def _output_of(words: list[str], command: Command) -> str:
    """Returns what the command prints, where the line itself spells that out."""
    return _input_of(command) if program_of(words) in ("cat", "tee") else _printed(words)


def _printed(words: list[str]) -> str:
    if program_of(words) not in ("echo", "printf"):
        return ""
    return " ".join(word for word in words[1:] if word not in ("-e", "-n")).replace("\\n", "\n")
