"""Splitting a line of PowerShell into its commands, and saying what each cmdlet does in the words of a POSIX shell.

There a backslash is part of a path, a backtick escapes, braces hold commands, and letter case means nothing.
"""

import re

from engram.guards.shell import Command, Reader

_BLANKS = (" ", "\t", "\r", ",", "`\n", "`\r\n")
_PLAIN = r"""(?:\$\{[^}\n]*\}|[^ \t\r\n;&|(){}<>,'"`$]|\$(?!\())+"""
_REDIRECTION = r"[0-9*]?(>>?)(&[0-9])?"
_HERE_STRING = r"""(?s)@(['"])\r?\n(.*?)(?:\r?\n\1@|\Z)"""
# Each cmdlet with its aliases and cmd's names for it: its counterpart, and the parameters that need no name, in order.
_CMDLETS = {
    "remove-item ri rm del erase rd rmdir": ("rm", "path"),
    "move-item mi mv move": ("mv", "path destination"),
    "rename-item rni ren": ("mv", "path newname"),
    "copy-item cpi cp copy": ("cp", "path destination"),
    "new-item ni": ("tee", "path"),
    "set-content": ("tee", "path value"),
    "out-file tee-object tee": ("tee", "path"),
    "add-content ac": ("tee -a", "path value"),
    "clear-content clc": ("truncate", "path"),
    "get-content gc cat type": ("cat", "path"),
    "set-location sl cd chdir": ("cd", "path"),
    "push-location pushd": ("pushd", "path"),
    "pop-location popd": ("popd", "path"),
    "write-output write echo": ("echo", "path"),
    "invoke-expression iex": ("iex", "path"),
    "start-process saps start": ("", "path argumentlist"),
}
_BY_NAME = {name: meaning for names, meaning in _CMDLETS.items() for name in names.split()}
# PowerShell takes any start of a parameter's name, so of two that start alike the likelier comes first.
_SWITCHES = {"recurse": "-r", "force": "-f", "whatif": "--dry-run", "append": "-a", "rf": "-rf"}
_VALUE_PARAMETERS = (
    *("path", "literalpath", "filepath", "destination", "newname", "name", "value", "inputobject", "itemtype", "type"),
    *("encoding", "erroraction", "ea", "filter", "include", "exclude", "argumentlist", "workingdirectory", "command"),
    *("totalcount", "tail", "head"),
)
_SAME_PARAMETERS = {"literalpath": "path", "filepath": "path", "command": "path", "inputobject": "value"}
_CMD_SWITCHES = {"/s": "-r", "/q": "-f", "/f": "-f", "/y": "-f", "/d": ""}


def split(line: str, folder: str = "") -> list[Command]:
    """Returns every command of the line. The last of its `layers` is what a POSIX shell would be told."""
    reader = _PowerShellReader(line, folder, [], 0)
    reader.read_commands()
    return reader.commands


class _PowerShellReader(Reader):
    _blanks = _BLANKS

    def read_commands(self, in_brackets: bool = False) -> None:
        command = Command(self._folder)
        while self._skip_blanks():
            if self._skip("<#"):
                self._read_until("#>")
            elif self._skip("#"):
                self._at += len(self._peek_until("\n"))
            elif redirection := re.compile(_REDIRECTION).match(self._text, self._at):
                self._at = redirection.end()
                if not redirection[2]:
                    self._read_redirection(command, redirection[1])
            elif self._skip("@(", "("):
                command.words += self._read_group()
            elif self._skip(")"):
                if in_brackets:
                    break
            elif self._skip("&&", "||", "&", ";", "{", "}", "<"):
                command = self._finish(command)
            elif self._skip("|"):
                source, command = command, self._finish(command)
                command.piped_from = source
            elif self._skip("\n"):
                command = self._finish(command) if command.words or not command.piped_from else command
            else:
                if not command.words and self._text.startswith(("'", '"', "@'", '@"'), self._at):
                    # Text by itself is printed. Only `&` runs it.
                    before = self._text[max(0, self._at - 20) : self._at].rstrip(" ")
                    command.words += [] if before.endswith("&") and not before.endswith("&&") else ["echo"]
                command.words.append(self._read_word())
                if re.fullmatch(r"\$(?!env:)\w+ ?\+?=", " ".join(command.words[:3]), re.IGNORECASE):
                    # What is assigned to a variable is a command of its own.
                    command.words = []
        self._finish(command)

    def _finish(self, command: Command) -> Command:
        command.overwrites = [_path(path) for path in command.overwrites if path.lower() not in ("$null", "nul")]
        command.appends = [_path(path) for path in command.appends if path.lower() not in ("$null", "nul")]
        if command.words or command.overwrites or command.appends:
            meant = _as_posix(command)
            command.layers = [command.words, meant] if meant != command.words else [meant]
            self.commands.append(command)
            self._follow(meant)
        return Command(self._folder)

    def _read_group(self) -> list[str]:
        """Reads what is in brackets. Returns the items of a list of texts, or else a `$` for the unknown value."""
        start = len(self.commands)
        self._read_subshell()
        inner = self.commands[start:]
        return inner[0].words[1:] if len(inner) == 1 and inner[0].words[:1] == ["echo"] else ["$"]

    def _read_word(self) -> str:
        if here_string := re.compile(_HERE_STRING).match(self._text, self._at):
            self._at = here_string.end()
            return here_string[2]
        parts = []
        while self._at < len(self._text):
            if plain := re.compile(_PLAIN).match(self._text, self._at):
                self._at = plain.end()
                parts.append(plain[0])
            elif self._skip("'"):
                parts.append(self._read_until("'") + ("'" if self._text.startswith("'", self._at) else ""))
            elif self._skip('"'):
                parts.append(self._read_quoted('"'))
            elif self._skip("`"):
                parts.append(self._next().strip("\r\n"))
            elif self._skip("$("):
                self._read_subshell()
                parts.append("$")
            else:
                break
        return "".join(parts)

    def _read_quoted(self, end: str) -> str:
        parts = []
        while self._at < len(self._text):
            if self._skip(end * 2):
                parts.append(end)
            elif self._skip(end):
                break
            elif self._skip("`"):
                escaped = self._next()
                parts.append({"n": "\n", "t": "\t", "r": ""}.get(escaped, escaped))
            elif self._skip("$("):
                self._read_subshell()
                parts.append("$")
            else:
                parts.append(self._take_plain('"`$') or self._next())
        return "".join(parts)


def _as_posix(command: Command) -> list[str]:
    words = command.words[1:] if command.words[:1] == ["."] else command.words
    if not words or words[0].startswith(("$", "[")):
        return words
    name = words[0].lower()
    if name not in _BY_NAME:
        return [name, *(map(_path, words[1:]) if name == "git" else words[1:])]
    counterpart, unnamed = _BY_NAME[name]
    if counterpart == "echo":
        return ["echo", *words[1:]]
    flags, given = _parameters(words[1:], unnamed.split())
    if counterpart == "iex":
        return ["iex", *given.get("path", [])]
    if not counterpart:
        return [*given.get("path", []), *" ".join(given.get("argumentlist", [])).split()]

    paths = [_path(path) for path in given.get("path") or _piped_paths(command, counterpart)]
    if "name" in given:
        paths = [f"{folder}/{_path(given['name'][0])}" for folder in paths or ["."]]
    if "newname" in given and paths:
        paths.append(paths[0][: paths[0].rfind("/") + 1] + given["newname"][0])
    command.input = "\n".join(given.get("value", []))
    return [*counterpart.split(), *flags, *paths, *map(_path, given.get("destination", []))]


def _parameters(arguments: list[str], unnamed: list[str]) -> tuple[list[str], dict[str, list[str]]]:
    """Returns a cmdlet's switches as POSIX flags, and the values of its other parameters by their full names."""
    flags: list[str] = []
    given: dict[str, list[str]] = {}
    loose = []
    remaining = iter(arguments)
    for word in remaining:
        start, _, attached = word[1:].partition(":")
        if word.lower() in _CMD_SWITCHES:
            flags += _CMD_SWITCHES[word.lower()].split()
        elif not word.startswith("-") or not start.isalpha():
            loose.append(word)
        elif switch := next((name for name in _SWITCHES if name.startswith(start.lower())), ""):
            flags += [_SWITCHES[switch]] if attached.lower() != "$false" else []
        elif name := next((name for name in _VALUE_PARAMETERS if name.startswith(start.lower())), ""):
            given[_SAME_PARAMETERS.get(name, name)] = [attached or next(remaining, "")]
    # The commas of a list are gone, so what is left over belongs to the last parameter, or else to the paths.
    missing = [name for name in unnamed if name not in given]
    if missing[-1:] == ["destination"] and len(loose) >= len(missing):
        given[missing.pop()] = [loose.pop()]
    for position, word in enumerate(loose):
        name = missing[position] if position < len(missing) else unnamed[-1].replace("destination", "path")
        given.setdefault(name, []).append(word)
    return flags, given


def _piped_paths(command: Command, counterpart: str) -> list[str]:
    """Returns what `Get-ChildItem vendor | Remove-Item` is given."""
    source = command.piped_from.words if command.piped_from and counterpart == "rm" else []
    if "".join(source[:1]).lower() not in ("get-childitem", "gci", "ls", "dir", "get-item", "gi"):
        return []
    _, given = _parameters(source[1:], ["path", "filter"])
    name = (given.get("filter") or given.get("include") or [""])[0]
    return [f"{path}/{name}".rstrip("/") for path in given.get("path", ["."])]


def _path(word: str) -> str:
    return word.replace("\\", "/")
