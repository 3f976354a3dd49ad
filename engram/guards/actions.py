"""What a tool call would do: the commands that it runs, and the files that it reads and edits."""

from itertools import pairwise, takewhile

from engram.guards import shell
from engram.guards.commands import SHELLS, Reading, program_of, unwrap, without_wrappers
from engram.guards.shell import Command, Edit, join
from engram.guards.spellings import CMDLET_VERBS, IN_A_CONTAINER

_DEEPEST = 8
_READERS = ("cat", "head", "tail", "sed", "nl", "less", "more", "bat", "awk", "grep", "rg", "type")
_CHANGE_EACH_OPERAND = ("rm", "rmdir", "rimraf", "trash", "touch", "truncate", "unlink", "shred")
_COPIERS = ("cp", "mv", "ln", "rsync", "install")
_EDITORS = (*_CHANGE_EACH_OPERAND, *_COPIERS, "git", "tee", "sponge", "sed", "gsed", "perl", "dd", "find", "patch")
# These write the file that a flag names.
_OUTPUT_FLAGS = {"curl": ("-o", "--output"), "wget": ("-O", "--output-document"), "sort": ("-o", "--output")}
_FIND_FILTERS = ("-name", "-iname", "-path", "-ipath", "-regex", "-empty", "-newer", "-mtime", "-mmin", "-size")
_PATCH_HEADINGS = ("*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: ")
# A line with a cmdlet that ends so is PowerShell, whatever the tool is called.
_CMDLET_NOUNS = ("-item", "-content", "-file", "-location", "-childitem", "-expression")


class ToolAction:
    """What one tool call does. Paths are as the call wrote them: absolute, or relative to its working folder."""

    def __init__(self) -> None:
        # The simple commands that a guard may match, in order.
        self.commands: list[Command] = []
        # Every simple command, Engram's own too, each with its words as each wrapper comes off.
        self.steps: list[tuple[list[list[str]], Command]] = []
        # The files that a tool for reading opens.
        self.opens: list[str] = []
        # The words of a shell line that may be files which it prints.
        self.reads: list[str] = []
        self.edits: list[Edit] = []

    def add_shell_line(self, line: str, folder: str = "", depth: int = 0, is_powershell: bool = False) -> None:
        if depth >= _DEEPEST:
            return
        commands = [] if is_powershell else shell.split(line, folder)
        if is_powershell or any(map(_is_cmdlet, commands)):
            from engram.guards import powershell

            commands = powershell.split(line, folder)
        for command in commands:
            self.add_command(command, depth)

    def add_command(self, command: Command, depth: int = 0) -> None:
        # PowerShell's reader has put a cmdlet's POSIX counterpart after it.
        *written, meant = command.layers or [command.words]
        layers, direct = unwrap(meant)
        command.layers, command.direct = written + layers, len(written) + direct
        self.steps.append((written + without_wrappers(meant), command))
        words = layers[-1]
        program = program_of(words)
        # No rule may stand between an agent and the way to propose a change to it.
        if program != "engram":
            self.commands.append(command)

        read = command.reads + (_operands(words) if program in _READERS else [])
        self.reads += [join(command.folder, path) for path in read]
        output = _output_of(words, command)
        self._add_edits(command, [Edit(path, output, None) for path in command.overwrites])
        self._add_edits(command, [Edit(path, output) for path in command.appends])
        if program == "git":
            command.folder = _folder_of_git(words, command.folder)
        # The files of a container are not the project's.
        if not any(program_of(layer).startswith(IN_A_CONTAINER) for layer in layers):
            self._add_edits(command, _edits(words, command))

        for script in _scripts(words, command):
            self.add_shell_line(script, command.folder, depth + 1, program in ("pwsh", "powershell", "cmd", "iex"))
        if program == "find" and depth < _DEEPEST and (found := _run_by_find(words)):
            self.add_command(Command(command.folder, found), depth + 1)

    def add_patch(self, patch: str) -> None:
        self.edits += _read_patch(patch)

    def _add_edits(self, command: Command, edits: list[Edit]) -> None:
        for edit in edits:
            if edit.path and edit.path not in ("/dev/null", "/dev/stdout", "/dev/stderr", "{}"):
                edit.path = join(command.folder, edit.path)
                command.edits.append(edit)
                self.edits.append(edit)


def _read_patch(patch: str) -> list[Edit]:
    """Reads the format of the `apply_patch` tool, or a unified diff."""
    files: list[tuple[str, list[str], list[str]]] = []
    lines = patch.split("\n")
    is_unified = not any(line.startswith(_PATCH_HEADINGS) for line in lines)
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        if line.startswith(_PATCH_HEADINGS):
            files.append((line.partition(": ")[2].strip(), [], []))
        elif is_unified and line.startswith("--- ") and after.startswith("+++ "):
            files.append((_diff_path(line if after.startswith("+++ /dev/null") else after), [], []))
        elif files and line.startswith("+") and not (line.startswith("+++ ") and before.startswith("--- ")):
            files[-1][1].append(line[1:])
        elif files and line.startswith("-"):
            files[-1][2].append(line[1:])
    return [Edit(path, "\n".join(added), "\n".join(removed)) for path, added, removed in files]


def _diff_path(heading: str) -> str:
    path = heading[4:].partition("\t")[0].strip()
    return path[2:] if path.startswith(("a/", "b/")) else path


def _is_cmdlet(command: Command) -> bool:
    name = "".join(command.words[:1]).lower()
    return name.startswith(CMDLET_VERBS) and name.endswith(_CMDLET_NOUNS)


def _scripts(words: list[str], command: Command) -> list[str]:
    """Returns the text that this command hands to a shell."""
    program = program_of(words)
    if program in ("eval", "iex"):
        return [" ".join(words[1:]) or _input_of(command)]
    if program in ("pwsh", "powershell", "cmd"):
        for position, word in enumerate(words):
            if word.lower() in ("-c", "-command", "/c", "//c", "/k"):
                return [" ".join(words[position + 1 :])]
        # Windows PowerShell takes a command with no flag before it.
        return [" ".join(_operands(words)) or _input_of(command)]
    if program not in SHELLS:
        return []
    for position, word in enumerate(words):
        if word[:1] == "-" and word[1:].isalpha() and word.islower() and "c" in word:
            return _operands(words[position:])[:1]
    return [] if _operands(words) and "-s" not in words else [_input_of(command)]


def _run_by_find(words: list[str]) -> list[str]:
    for position, word in enumerate(words):
        if word in ("-exec", "-execdir"):
            return list(takewhile(lambda each: each not in ("+", ";"), words[position + 1 :]))
    return []


# The files that a command changes.


def _edits(words: list[str], command: Command) -> list[Edit]:
    program = program_of(words)
    if program in ("apply_patch", "applypatch"):
        return _read_patch(words[1] if words[1:] else _input_of(command))
    if program in _OUTPUT_FLAGS:
        return [Edit(path) for flag, path in pairwise(words) if flag in _OUTPUT_FLAGS[program] and path != "-"]
    if program not in _EDITORS:
        return []
    reading = Reading(["sed", *words[1:]] if program == "gsed" else words)
    operands = reading.operands
    if reading.is_dry_run or "--help" in reading.flags:
        return []
    if program == "git":
        return _git_edits(reading, command)
    if program in ("tee", "sponge"):
        appends = "-a" in reading.flags or "--append" in reading.flags
        return [Edit(path, _input_of(command), "" if appends else None) for path in operands]
    if program in _CHANGE_EACH_OPERAND:
        is_recursive = "--recursive" in reading.flags or program in ("rimraf", "trash")
        return [Edit(path, with_contents=is_recursive) for path in operands]
    if program in _COPIERS:
        return _copies(operands, reading.value_of("--target-directory"), moves=program == "mv")
    if program == "dd":
        return [Edit(word[3:]) for word in operands if word.startswith("of=")]
    if program == "patch":
        return _read_patch(_input_of(command)) or [Edit(path) for path in operands[:1]]
    if program == "find":
        return _changed_by_find(words)
    if not any(map(_is_in_place, words[1:])):
        return []
    # On a Mac, an empty word follows `-i`. The first operand is the script, unless a flag has brought one.
    files = [path for path in operands if path]
    has_script = any(flag in ("--expression", "--file", "-e", "-E") for flag, _ in reading.values)
    return [Edit(path) for path in (files if has_script else files[1:])]


def _copies(operands: list[str], target: str = "", moves: bool = False) -> list[Edit]:
    sources = operands if target else operands[:-1]
    if not sources:
        return []
    arrival = Edit(target or operands[-1], with_contents=True)
    arrival.sources = sources
    return [*(Edit(path, with_contents=True) for path in sources if moves), arrival]


def _changed_by_find(words: list[str]) -> list[Edit]:
    run = _run_by_find(words)
    edits_each = program_of(run) in ("sed", "gsed", "perl") and any(map(_is_in_place, run))
    if "-delete" not in words and program_of(run) != "rm" and not edits_each:
        return []
    names = [name for flag, name in pairwise(words) if flag == "-name"]
    if "-prune" in words or any(one in ("!", "-not") and other == "-name" for one, other in pairwise(words)):
        names = []
    takes_all = not any(word in _FIND_FILTERS for word in words)
    edits = []
    for word in words[1:]:
        if word.startswith(("-", "(", "!")):
            break
        edits += [Edit(join(word, name)) for name in names] or [Edit(word, with_contents=takes_all)]
    return edits


def _folder_of_git(words: list[str], folder: str) -> str:
    options = words[: len(words) - len(Reading(words).rest)] if "-C" in words else []
    for option, value in pairwise(options):
        if option == "-C":
            folder = join(folder, value)
    return folder


def _git_edits(git: Reading, command: Command) -> list[Edit]:
    """Returns the files that a git command would change. A merge or a switch of branch does not count as an edit."""
    subcommand, flags, paths = " ".join(git.path[1:]), git.flags, git.operands
    if subcommand == "mv":
        return _copies(paths, moves=True)
    if (subcommand == "rm" and "--cached" not in flags) or subcommand == "stash push":
        return [Edit(path, with_contents=True) for path in paths if path != "." or subcommand == "rm"]
    if subcommand == "apply" and flags.isdisjoint(("--check", "--stat", "--cached")):
        return _read_patch(_input_of(command))
    if subcommand == "reset" and "--hard" in flags:
        return [_listed("--modified", "--", ":/")]
    if subcommand == "clean":
        ignored = ["--ignored"] if "-X" in flags else []
        unless_ignored = [] if "-x" in flags else ["--exclude-standard"]
        untracked = _listed("--others", "--directory", *ignored, *unless_ignored, "--", *paths)
        return [untracked, *map(Edit, paths)]
    if subcommand == "restore" and ("--staged" not in flags or "--worktree" in flags):
        return _restored(paths, git.value_of("--source"))
    if subcommand != "checkout" or not flags.isdisjoint(("-b", "-B", "--orphan")):
        return []
    if git.separator is not None:
        return _restored(paths[git.separator :], "".join(paths[: git.separator]))
    edits = _restored(paths, "")
    for edit in edits:
        edit.only_if_it_exists = True
    return edits


def _restored(paths: list[str], source: str) -> list[Edit]:
    edits = []
    for path in paths:
        if path in (".", "./", ":/") and source in ("", "HEAD"):
            edits.append(_listed("--modified", "--", path))
        else:
            edits.append(Edit(path, with_contents=True))
    return edits


def _listed(*arguments: str) -> Edit:
    edit = Edit(".")
    edit.listed_by = list(arguments)
    return edit


def _is_in_place(word: str) -> bool:
    letters = word[1:].partition(".")[0]
    return word.startswith("--in-place") or (word[:1] == "-" and "i" in letters and not letters.strip("07Eailnprswz"))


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
