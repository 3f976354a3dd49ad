"""Splitting a shell line into its simple commands, without running anything.

`shlex` knows no subshell, substitution or here-document, and the parsers that do take longer to import than a hook has.
A line that no shell would accept is read as far as it goes.
"""

import posixpath

_DEEPEST = 20
_SPECIAL = " \t\r\n;&|()<>'\"\\$`"
_SPECIAL_IN_QUOTES = '"\\$`'
_REDIRECTIONS = ("<<<", "<<-", "<<", "&>>", ">>", ">|", "<&", ">&", "<>", "&>", ">", "<")
# These may stand before a command, and are not its program.
_KEYWORDS = ("!", "{", "}", "if", "then", "elif", "else", "while", "until", "do", "done", "fi", "esac")
# This stays in a word as it is written, for whoever knows the disk.
TOP_OF_CHECKOUT = "$(git rev-parse --show-toplevel)"
_LONGEST_VALUE = 1000


class Edit:
    """A change to one file. `old` is the text that `new` replaces, or None if that is the whole file."""

    def __init__(self, path: str, new: str = "", old: str | None = "", *, with_contents: bool = False) -> None:
        self.path, self.new, self.old = path, new, old
        # If the path is a folder, all that is in it changes too.
        self.with_contents = with_contents
        # What is copied or moved to the path, or into it if it is a folder.
        self.sources: list[str] = []
        # The word may as well name a branch.
        self.only_if_it_exists = False
        # The path is a folder, in which `git ls-files` with these arguments lists the files that change.
        self.listed_by: list[str] = []


class Command:
    """One program with its arguments, and where its input and output go."""

    def __init__(self, folder: str = "", words: list[str] | None = None) -> None:
        self.words = words or []
        # Where an earlier `cd` has led, from the folder in which the line starts.
        self.folder = folder
        # A here-document or a here-string.
        self.input = ""
        self.piped_from: Command | None = None
        self.reads: list[str] = []
        self.overwrites: list[str] = []
        self.appends: list[str] = []
        # A `ToolAction` fills in the rest. The layers are the words, and then each command that they start in turn:
        # `sudo npx prisma`, `npx prisma`, `prisma`. The first `direct` of them are behind no runner.
        self.layers: list[list[str]] = []
        self.direct = 0
        self.edits: list[Edit] = []

    @property
    def text(self) -> str:
        return " ".join(self.words)


def split(line: str, folder: str = "") -> list[Command]:
    """Returns every simple command of the line, those in subshells and substitutions included."""
    reader = Reader(line, folder, [], 0)
    reader.read_commands()
    return reader.commands


def join(folder: str, path: str) -> str:
    """Returns a path as it reads from where the line starts, given the folder in which it is named."""
    start, slash, rest = path.partition("/")
    if start in ("$PWD", "${PWD}"):
        path = f".{slash}{rest}"
    elif start in ("$HOME", "${HOME}"):
        path = f"~{slash}{rest}"
    return path if path.startswith("~") or path[1:3] in (":/", ":\\") else posixpath.join(folder, path)


class Reader:
    """Reads a line as a POSIX shell does, and adds each command to `commands` when it ends."""

    _blanks: tuple[str, ...] = (" ", "\t", "\r", "\\\n", "\\\r\n")

    def __init__(self, text: str, folder: str, commands: list[Command], depth: int) -> None:
        self.commands = commands
        self._text, self._at = text, 0
        self._folder, self._depth = folder, depth
        # Where `cd -` and `popd` lead back to.
        self._previous_folder = folder
        self._pushed_folders: list[str] = []
        # The variables that the line itself has set to a single word.
        self._variables: dict[str, str] = {}
        # Here-documents whose bodies start on the next line: the command, the end mark, and whether it was quoted.
        self._documents: list[tuple[Command, str, bool]] = []

    def read_commands(self, in_brackets: bool = False) -> None:
        command = Command(self._folder)
        open_cases = 0
        while self._skip_blanks():
            if self._skip("#"):
                self._at += len(self._peek_until("\n"))
            elif operator := self._take_redirection():
                self._read_redirection(command, operator)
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
        is_loop_head = command.words[:1] in (["for"], ["select"])
        if (command.words and not is_loop_head) or command.overwrites or command.appends:
            self.commands.append(command)
        self._follow(command.words)
        self._note_variables(command.words)
        return Command(self._folder)

    def _note_variables(self, words: list[str]) -> None:
        if words[:1] == ["for"] and words[2:3] == ["in"]:
            # The first round stands for all.
            words = [f"{words[1]}={''.join(words[3:4])}"]
        elif words[:1] in (["export"], ["local"]):
            words = words[1:]
        if not all("=" in word and word.partition("=")[0].isidentifier() for word in words):
            return
        for name, _, value in (word.partition("=") for word in words):
            self._variables.pop(name, None)
            is_one_word = len(value) < _LONGEST_VALUE and len(value.replace(TOP_OF_CHECKOUT, ".").split()) == 1
            # `$PWD` may be another folder by the time that the variable is used.
            if is_one_word and "PWD" not in value:
                self._variables[name] = value

    def _follow(self, words: list[str]) -> None:
        """Notes where a command that changes the folder leads."""
        if words[:1] == ["popd"] and self._pushed_folders:
            self._folder = self._pushed_folders.pop()
        if words[:1] == ["pushd"]:
            self._pushed_folders.append(self._folder)
        if words[:1] in (["cd"], ["pushd"]):
            target = words[-1] if words[1:] else "~"
            folder = self._previous_folder if target == "-" else join(self._folder, target)
            # What is above a folder that is not known is not known either.
            if "$" not in folder:
                folder = posixpath.normpath(folder)
            self._previous_folder, self._folder = self._folder, folder[:4096]

    def _read_subshell(self) -> None:
        if self._depth < _DEEPEST:
            folder = self._folder
            self._depth += 1
            self.read_commands(in_brackets=True)
            self._depth -= 1
            self._folder = folder

    def _read_redirection(self, command: Command, operator: str) -> None:
        self._skip_blanks()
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
            if plain := self._take_plain(_SPECIAL):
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
            if plain := self._take_plain(_SPECIAL_IN_QUOTES):
                parts.append(plain)
            elif self._skip("\\"):
                escaped = self._next()
                parts.append(escaped.strip("\n") if escaped in '"\\$`\n' else "\\" + escaped)
            else:
                parts.append(self._read_expansion())
        return "".join(parts)

    def _read_expansion(self) -> str:
        """Notes the commands of a substitution. Its value is not known, so a `$` stands for it."""
        if self._skip(TOP_OF_CHECKOUT):
            self.commands.append(Command(self._folder, TOP_OF_CHECKOUT[2:-1].split()))
            return TOP_OF_CHECKOUT
        if self._variables and (value := self._take_variable()):
            return value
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

    def _take_variable(self) -> str:
        """Returns the value of `$NAME` or `${NAME}`, if it is known."""
        start = self._at
        if self._skip("$"):
            has_braces, name = self._skip("{"), ""
            while (letter := self._text[self._at : self._at + 1]).isalnum() or letter == "_":
                name += self._next()
            if name in self._variables and (not has_braces or self._skip("}")):
                return self._variables[name]
        self._at = start
        return ""

    def _read_escaped(self, end: str) -> str:
        characters = []
        while self._at < len(self._text) and not self._skip(end):
            self._skip("\\")
            characters.append(self._next())
        return "".join(characters)

    def _inner(self, text: str) -> "Reader":
        return Reader(text, self._folder, self.commands, self._depth + 1)

    def _skip(self, *options: str) -> bool:
        for option in options if self._text.startswith(options, self._at) else ():
            if self._text.startswith(option, self._at):
                self._at += len(option)
                return True
        return False

    def _skip_blanks(self) -> bool:
        """Tells whether anything follows them."""
        while self._skip(*self._blanks):
            pass
        return self._at < len(self._text)

    def _take_redirection(self) -> str:
        """Returns its operator, without the number of the stream."""
        start = self._at
        while self._text[self._at : self._at + 1].isdigit():
            self._at += 1
        if self._text.startswith(("<", ">", "&>"), self._at) and not self._text.startswith(("<(", ">("), self._at):
            return next(operator for operator in _REDIRECTIONS if self._skip(operator))
        self._at = start
        return ""

    def _take_plain(self, special: str) -> str:
        """Returns the text up to the next special character. To compile a pattern would take longer than this does."""
        start = self._at
        while self._at < len(self._text) and self._text[self._at] not in special:
            self._at += 1
        return self._text[start : self._at]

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
