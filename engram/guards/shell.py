"""Splitting a shell line into its simple commands, without expanding or running anything.

`shlex` knows no subshell, substitution or here-document, and the parsers that do take longer to import than a hook has.
A line that no shell would accept is read as far as it goes.
"""

import posixpath
import re

_DEEPEST = 20
# These are compiled when a line is first read, since most tool calls have none.
_BLANKS = r"(?:[ \t\r]|\\\r?\n)*"
_PLAIN = r"""[^ \t\r\n;&|()<>'"\\$`]+"""
_PLAIN_IN_QUOTES = r'[^"\\$`]+'
_REDIRECTION = r"[0-9]*(<<<|<<-?|&?>>|>\||[<>]&|<>|&?>|<)(?!\()"
# These may stand before a command, and are not its program.
_KEYWORDS = ("!", "{", "}", "if", "then", "elif", "else", "while", "until", "do")


class Command:
    """One program with its arguments, and where its input and output go."""

    def __init__(self, folder: str = "") -> None:
        self.words: list[str] = []
        # Where an earlier `cd` has led, from the folder in which the line starts.
        self.folder = folder
        # A here-document or a here-string.
        self.input = ""
        self.piped_from: Command | None = None
        self.reads: list[str] = []
        self.overwrites: list[str] = []
        self.appends: list[str] = []


def split(line: str, folder: str = "") -> list[Command]:
    """Returns every simple command of the line, those in subshells and substitutions included."""
    reader = _Reader(line, folder, [], 0)
    reader.read_commands()
    return reader.commands


class _Reader:
    def __init__(self, text: str, folder: str, commands: list[Command], depth: int) -> None:
        self.commands = commands
        self._text, self._at = text, 0
        self._folder, self._depth = folder, depth
        # Here-documents whose bodies start on the next line: the command, the end mark, and whether it was quoted.
        self._documents: list[tuple[Command, str, bool]] = []

    def read_commands(self, in_brackets: bool = False) -> None:
        command = Command(self._folder)
        open_cases = 0
        while self._take(_BLANKS) is not None and self._at < len(self._text):
            if self._skip("#"):
                self._at += len(self._peek_until("\n"))
            elif redirection := re.compile(_REDIRECTION).match(self._text, self._at):
                self._at = redirection.end()
                self._read_redirection(command, redirection[1])
            elif self._skip("(("):
                self._read_until("))")
            elif self._skip("<(", ">(", "("):
                self._read_subshell()
                if not self._text.endswith("()", 0, self._at):
                    continue
                # It was the name of a function, whose body follows.
                command = Command(self._folder)
            elif self._skip(")"):
                if in_brackets and not open_cases:
                    break
                # It was a pattern of a `case`.
                command = Command(self._folder)
            elif self._skip("&&", "||", "&", ";"):
                command = self._finish(command)
            elif self._skip("|&", "|"):
                source, command = command, self._finish(command)
                command.piped_from = source
            elif self._skip("\n"):
                # A pipe may go on after the end of its line.
                command = self._finish(command) if command.words or not command.piped_from else command
                self._read_documents()
            else:
                word = self._read_word()
                if not command.words:
                    open_cases = max(0, open_cases + {"case": 1, "esac": -1}.get(word, 0))
                if command.words or word not in _KEYWORDS:
                    command.words.append(word)
        self._finish(command)

    def _finish(self, command: Command) -> Command:
        """Keeps the command, and returns an empty one for what follows."""
        if command.words or command.overwrites or command.appends:
            self.commands.append(command)
        if len(command.words) > 1 and command.words[0] in ("cd", "pushd"):
            self._folder = posixpath.normpath(posixpath.join(self._folder, command.words[-1]))[:4096]
        return Command(self._folder)

    def _read_subshell(self) -> None:
        if self._depth < _DEEPEST:
            folder = self._folder
            self._depth += 1
            self.read_commands(in_brackets=True)
            self._depth -= 1
            self._folder = folder

    def _read_redirection(self, command: Command, operator: str) -> None:
        self._take(_BLANKS)
        start = self._at
        target = self._read_word()
        if operator == "<<<":
            command.input = target
        elif operator.startswith("<<"):
            self._documents.append((command, target, self._text[start : self._at] != target))
        elif operator == "<":
            command.reads.append(target)
        elif operator.endswith(">>"):
            command.appends.append(target)
        elif not operator.endswith("&"):
            command.overwrites.append(target)

    def _read_documents(self) -> None:
        for command, end_mark, is_quoted in self._documents:
            lines = []
            while self._at < len(self._text):
                line = self._read_until("\n")
                if line.strip("\t\r") == end_mark:
                    break
                lines.append(line)
            command.input = "\n".join(lines)
            if not is_quoted and self._depth < _DEEPEST:
                self._inner(command.input)._read_quoted(end="")
        self._documents = []

    def _read_word(self) -> str:
        parts = []
        while self._at < len(self._text):
            if plain := self._take(_PLAIN):
                parts.append(plain)
            elif self._skip("'"):
                parts.append(self._read_until("'"))
            elif self._skip("$'"):
                parts.append(self._read_escaped("'"))
            elif self._skip('"'):
                parts.append(self._read_quoted(end='"'))
            elif self._skip("\\"):
                parts.append(self._next().strip("\n"))
            elif self._text[self._at] in "$`":
                parts.append(self._read_expansion())
            elif self._text.startswith("=(", self._at - 1):
                # The items of an array are no command.
                parts.append(self._read_until(")"))
            else:
                break
        return "".join(parts)

    def _read_quoted(self, end: str) -> str:
        parts = []
        while self._at < len(self._text) and not (end and self._skip(end)):
            if plain := self._take(_PLAIN_IN_QUOTES):
                parts.append(plain)
            elif self._skip("\\"):
                escaped = self._next()
                parts.append(escaped.strip("\n") if escaped in '"\\$`\n' else "\\" + escaped)
            else:
                parts.append(self._read_expansion())
        return "".join(parts)

    def _read_expansion(self) -> str:
        """Notes the commands of a substitution. Its value is not known, so a `$` stands for it."""
        if self._skip("$(("):
            self._read_until("))")
        elif self._skip("$("):
            self._read_subshell()
        elif self._skip("`"):
            script = self._read_escaped("`")
            if self._depth < _DEEPEST:
                self._inner(script).read_commands()
        else:
            return self._next()
        return "$"

    def _read_escaped(self, end: str) -> str:
        characters = []
        while self._at < len(self._text) and not self._skip(end):
            self._skip("\\")
            characters.append(self._next())
        return "".join(characters)

    def _inner(self, text: str) -> "_Reader":
        return _Reader(text, self._folder, self.commands, self._depth + 1)

    def _skip(self, *options: str) -> bool:
        for option in options:
            if self._text.startswith(option, self._at):
                self._at += len(option)
                return True
        return False

    def _take(self, pattern: str) -> str | None:
        found = re.compile(pattern).match(self._text, self._at)
        if not found:
            return None
        self._at = found.end()
        return found[0]

    def _next(self) -> str:
        self._at += 1
        return self._text[self._at - 1 : self._at]

    def _peek_until(self, end: str) -> str:
        position = self._text.find(end, self._at)
        return self._text[self._at : position] if position >= 0 else self._text[self._at :]

    def _read_until(self, end: str) -> str:
        text = self._peek_until(end)
        self._at += len(text) + len(end)
        return text
