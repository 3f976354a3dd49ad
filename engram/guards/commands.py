"""Whether a simple command does what a guard's words say, however either of them is written.

Both are read the same way, into a program, subcommands, flags and other words, with the tables of `spellings.py`.
"""

from functools import cache, lru_cache

from engram.guards import spellings
from engram.guards.shell import Command

SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "fish")
_MOST_LAYERS = 100
_WINDOWS_ENDINGS = (".exe", ".cmd", ".bat", ".ps1")
_DIGITS = "0123456789."
_DRY_RUN = frozenset(("--dry-run", "--dryrun", "-dry-run", "-whatif"))
_RUNNER_PROGRAMS = frozenset(runner.partition(" ")[0] for runner in spellings.RUNNERS)


def is_use_of(guarded: str, command: Command, through_runners: bool = False) -> bool:
    """Tells whether the command does what the guard's words say.

    A guard on a bare program is about how that is started, so it looks behind a runner only with `through_runners`.
    """
    wanted = _guard_layers(guarded)
    if not wanted:
        return False
    outer, inner = wanted[0], wanted[-1]
    is_bare = len(outer) == 1
    layers = command.layers[: command.direct] if is_bare and not through_runners else command.layers
    if len(wanted) > 1:
        # The guard names a wrapper or a runner too, as `sudo npm install` does.
        prefix = outer[: len(outer) - len(inner)] or outer[:1]
        for position, words in enumerate(layers):
            if _matches(prefix, words) and any(_matches(inner, rest) for rest in layers[position + 1 :]):
                return True
        if program_of(inner) in spellings.SUBCOMMANDS:
            return False
    # The `--help` of `python tool.py --help` is the tool's, and Python does run.
    return any(_matches(outer, words, is_bare and words is not command.layers[-1]) for words in layers)


def other_spellings(guarded: str) -> list[str]:
    """Lists other ways to write a guarded command, each with one thing changed, for a person who is to approve it."""
    layers = _guard_layers(guarded)
    if len(layers) != 1:
        return []
    words = list(layers[0])
    reading = Reading(words)
    program, rest = program_of(words), words[1:]
    found = []
    for position, word in enumerate(words[1:], 1):
        for other in _same_words(reading, word):
            found.append([*words[:position], *other, *words[position + 1 :]])
    found += [[other, *rest] for other, usual in spellings.PROGRAM_SPELLINGS.items() if usual == program]
    if program in ("pip", "python"):
        found.append([f"{program}3", *rest])
    if program in ("pip", "pytest"):
        found.append(["python", "-m", program, *rest])
    return list(dict.fromkeys(" ".join(other) for other in found if other != words))


def _same_words(reading: "Reading", word: str) -> list[list[str]]:
    """Returns what else could stand for one subcommand or flag of a command."""
    tables = [_flag_spellings(reading.path)]
    if not word.startswith("-"):
        commands = [" ".join(reading.path[:end]) for end in range(1, len(reading.path))]
        tables = [_pairs(spellings.SUBCOMMAND_SPELLINGS.get(command, "")) for command in commands]
    same = []
    if word[:1] == "-" and word[1:].isalpha() and len(word) > 2 and word not in reading.flags:
        letters = [f"-{letter}" for letter in word[1:]]
        same += [letters, [flag for letter in letters for flag in tables[0].get(letter, [letter])]]
    for table in tables:
        usual = table.get(word, [word])
        if word.startswith("-") or usual[0] in reading.path:
            same += [usual, *([other] for other, meaning in table.items() if meaning == usual)]
    return same


# Programs, and what they start.


def program_of(words: "list[str] | tuple[str, ...]") -> str:
    """Returns the name of a command's program, without its folder, a Windows ending or a package's version."""
    return _program_named(words[0]) if words else ""


@lru_cache(maxsize=1024)
def _program_named(first: str) -> str:
    # The end of `CC=/usr/bin/gcc` is no program.
    if _is_assignment(first):
        return first
    name = first.replace("\\", "/").rpartition("/")[2]
    if name.lower().endswith(_WINDOWS_ENDINGS):
        return name[:-4].lower()
    if name.lower().startswith(spellings.CMDLET_VERBS):
        return name.lower()
    return name.partition("@")[0].partition("==")[0] or name


def is_python(words: list[str]) -> bool:
    return _unversioned(program_of(words)) in ("python", "pypy", "py")


def without_wrappers(words: list[str]) -> list[list[str]]:
    """Returns the command as it is written, and then what is left as each assignment or wrapper comes off."""
    layers = [words]
    while words and len(layers) < _MOST_LAYERS:
        program = program_of(words)
        if _is_assignment(words[0]):
            words = words[1:]
        elif program in spellings.WRAPPERS and words[:2] not in (["command", "-v"], ["command", "-V"]):
            words = _after_options(program, words[1:], spellings.WRAPPERS[program])
        else:
            break
        layers.append(words)
    return layers


def unwrap(words: list[str]) -> tuple[list[list[str]], int]:
    """Returns a command and each that it starts in turn, and how many of them are not behind a runner."""
    layers = without_wrappers(words)
    direct = 0
    while len(layers) < _MOST_LAYERS:
        started = _python_module(layers[-1])
        if not started:
            direct = direct or len(layers)
            started = _script(layers[-1]) or _run_by_runner(layers[-1])
        if not started:
            break
        layers += without_wrappers(started)
    return layers, direct or len(layers)


def _is_assignment(word: str) -> bool:
    name, sign, value = word.partition("=")
    # `ruff==0.5` is a package.
    return bool(sign) and name.removesuffix("+").isidentifier() and not (value[:1] == "=" and value[1:2].isdigit())


def _after_options(program: str, arguments: list[str], value_options: str) -> list[str]:
    """Returns the command that follows the options of a wrapper or a runner."""
    takes_value = value_options.split()
    position = 0
    while position < len(arguments) and arguments[position].startswith("-"):
        option = arguments[position]
        if program == "env" and option in ("-S", "--split-string"):
            return " ".join(arguments[position + 1 :]).split()
        # In `-Eu root`, the value belongs to the last letter.
        letters = "ug" if program == "sudo" else "o" if program in SHELLS else ""
        has_value = option in takes_value or (option[1:2] != "-" and option[-1] in letters)
        position += 2 if has_value else 1
    rest = arguments[position + 1 :] if program in spellings.ONE_WORD_FIRST else arguments[position:]
    # Tools may stand before the mark, as in `mise exec go@1 -- go test`.
    if program in spellings.WORDS_BEFORE_THE_MARK and "--" in rest and "--" not in arguments[:position]:
        return rest[rest.index("--") + 1 :]
    return rest


def _python_module(words: list[str]) -> list[str]:
    """Returns `X ...` for `python -m X ...`."""
    position = 1
    while is_python(words) and position < len(words) and words[position].startswith("-"):
        option = words[position]
        letters = option[1:].lstrip("BbdEIiOPqsSuvx")
        if letters.startswith("m"):
            return [letters[1:], *words[position + 1 :]] if letters[1:] else words[position + 1 :]
        if letters.startswith("c"):
            break
        position += 2 if option in ("-X", "-W") else 1
    return []


def _script(words: list[str]) -> list[str]:
    """Returns `manage.py migrate` for `python manage.py migrate`."""
    program = program_of(words)
    if not is_python(words) and program not in (*SHELLS, "source", ".", "node", "ruby", "php"):
        return []
    script = _after_options(program, words[1:], "-X -W -o")
    for option in words[1 : len(words) - len(script)]:
        # With these, it is given code or only checks the script. To a shell, `-e` means something else.
        has_no_script = not set("cns").isdisjoint(option) if program in SHELLS else option[-1:] in "cenps"
        if option == "-" or (option[:1] == "-" and option[:2] != "--" and has_no_script):
            return []
    return script


def _run_by_runner(words: list[str]) -> list[str]:
    if _usual_name(program_of(words))[0] not in _RUNNER_PROGRAMS:
        return []
    reading = Reading(words)
    runner = " ".join(reading.path)
    if runner not in spellings.RUNNERS:
        return []
    started = _after_options(runner, reading.rest, spellings.RUNNERS[runner])
    if runner in ("nix develop", "nix shell"):
        marks = [position for position, word in enumerate(words) if word in ("-c", "--command")]
        started = words[marks[0] + 1 :] if marks else []
    return [words[0], *started] if started and runner in spellings.RUN_THEMSELVES else started


def _unversioned(program: str) -> str:
    name = program.rstrip(_DIGITS)
    if name != program and (name in spellings.VERSIONED or name.endswith("-")):
        return name.removesuffix("-")
    return program


def _usual_name(program: str) -> list[str]:
    program = _unversioned(program)
    return spellings.PROGRAM_SPELLINGS.get(program, program).split(" ")


# Reading a command's arguments.


class Reading:
    """A command in its usual spelling."""

    def __init__(self, words: "list[str] | tuple[str, ...]", is_guard: bool = False) -> None:
        # The program and its subcommands.
        self.path = _usual_name(program_of(words))
        # The flags before the last subcommand, and those after it. Each is there in its usual form.
        self.leading_flags: set[str] = set()
        self.flags: set[str] = set()
        self.values: list[tuple[str, str]] = []
        self.operands: list[str] = []
        # The operands and the flags' values, in order.
        self.words: list[str] = []
        # How many operands stand before `--`.
        self.separator: int | None = None
        self._is_guard = is_guard
        # The arguments after the last subcommand, as they are written.
        self.rest = self._read_subcommands(list(words[1:]))
        self._read_arguments(self.rest)

    @property
    def is_dry_run(self) -> bool:
        return not _DRY_RUN.isdisjoint(self.flags | self.leading_flags)

    @property
    def is_help(self) -> bool:
        flags, program = self.flags | self.leading_flags, self.path[0]
        if "--help" in flags or "-help" in flags or (self.operands[:1] == ["help"] and len(self.path) == 1):
            return True
        if program in spellings.SUBCOMMANDS:
            return "-h" in flags and not self.value_of("-h")
        # Elsewhere it may be followed by a host's name.
        return self.rest[-1:] == ["-h"] and program not in spellings.H_IS_NOT_HELP

    def value_of(self, flag: str) -> str:
        return next((value for name, value in self.values if name == flag), "")

    def _read_subcommands(self, arguments: list[str]) -> list[str]:
        while (command := " ".join(self.path)) in spellings.SUBCOMMANDS:
            position = self._subcommand_position(command, arguments)
            word = arguments[position] if position < len(arguments) else ""
            subcommand = _subcommands(command).get(word)
            rest = arguments[position + 1 :]
            if not subcommand and not self._is_guard and word != "help":
                if word and command in spellings.RUN_ANY_OTHER_WORD:
                    subcommand, rest = ["run"], arguments[position:]
                elif not word and command in spellings.DEFAULT_SUBCOMMANDS and arguments not in (["-v"], ["--version"]):
                    subcommand, position, rest = [spellings.DEFAULT_SUBCOMMANDS[command]], 0, arguments
            if not subcommand:
                break
            self._read_arguments(arguments[:position])
            self.leading_flags |= self.flags
            self.flags, self.operands = set(), []
            command = f"{command} {subcommand[0]}"
            self.path = spellings.COMMAND_SPELLINGS.get(command, command).split()
            arguments = [*subcommand[1:], *rest]
        return arguments

    def _subcommand_position(self, command: str, arguments: list[str]) -> int:
        usual, takes_value = _flag_spellings(self.path), _value_flags(self.path)
        is_open = command in spellings.RUN_ANY_OTHER_WORD or command in (*spellings.RUNNERS, "git")
        position = 0
        while position < len(arguments) and arguments[position].startswith(("-", "+")):
            flag, following = arguments[position], arguments[position + 1 : position + 2]
            if flag == "--":
                return len(arguments)
            has_value = usual.get(flag, [flag])[0] in takes_value
            # No table has every flag. A word after one is its value, unless it can be the subcommand.
            if following and not is_open and "=" not in flag and following[0][:1] != "-":
                has_value = has_value or following[0] not in (*_subcommands(command), "help")
            position += 2 if has_value else 1
        return position

    def _read_arguments(self, arguments: list[str]) -> None:
        usual, takes_value = _flag_spellings(self.path), _value_flags(self.path)
        # A package manager hands what follows `--` to a script, whose flags they are.
        passes_flags_on = self.path[0] in spellings.SUBCOMMANDS and self.path[0] != "git"
        remaining = iter(arguments)
        for word in remaining:
            if word == "--" and self.separator is None:
                self.separator = len(self.operands)
                self.flags.add(word)
            elif word[:1] != "-" or word == "-" or (self.separator is not None and not passes_flags_on):
                self._add_operand(word)
            else:
                flags, value = self._split_flags(word, usual, takes_value)
                for flag in flags:
                    self.flags.update(usual.get(flag, [flag]), () if self._is_guard else [flag])
                last = usual.get(flags[-1], flags[-1:])[0]
                if last in takes_value and (value := value or next(remaining, "")):
                    self.values.append((last, value))
                if value and not (self._is_guard and last in takes_value):
                    self.words.append(value)

    def _split_flags(self, word: str, usual: dict[str, list[str]], takes_value: set[str]) -> tuple[list[str], str]:
        """Returns the flags in one word, and the value that is attached to the last."""
        name, _, value = word.partition("=")
        if word in usual or value in ("false", "none"):
            return [word], ""
        if self.path[0].startswith(spellings.CMDLET_VERBS):
            return [name.lower()], value
        if self.path[0] in spellings.LONG_FLAGS_WITH_ONE_DASH:
            return [f"-{name.lstrip('-')}"], value
        if word.startswith("--") or not word[1].isalpha():
            return [name], value
        flags: list[str] = []
        for position, letter in enumerate(word[1:], 1):
            if not letter.isalpha():
                return flags, word[position:].removeprefix("=")
            flags.append(f"-{letter}")
            if usual.get(flags[-1], flags[-1:])[0] in takes_value:
                return flags, word[position + 1 :].removeprefix("=")
        return flags, ""

    def _add_operand(self, word: str) -> None:
        self.operands.append(word)
        self.words.append(word.removeprefix("./").rstrip("/") or word[:1])
        if self.path == ["git", "push"] and not self._is_guard:
            # `+main` forces, `:main` deletes, and `HEAD:main` pushes to main.
            self.flags.update({"+": ["--force"], ":": ["--delete"]}.get(word[:1], []))
            branch = word.removeprefix("+").rpartition(":")[2].removeprefix("refs/heads/")
            self.words += [branch] if branch != word else []


@cache
def _pairs(table: str) -> dict[str, list[str]]:
    return {pair.rpartition("=")[0]: pair.rpartition("=")[2].split(",") for pair in table.split()}


@cache
def _subcommands(command: str) -> dict[str, list[str]]:
    known = {word: [word] for word in spellings.SUBCOMMANDS[command].split()}
    return known | _pairs(spellings.SUBCOMMAND_SPELLINGS.get(command, ""))


def _flag_spellings(path: list[str]) -> dict[str, list[str]]:
    return _pairs(_entries(spellings.FLAG_SPELLINGS, path))


def _value_flags(path: list[str]) -> set[str]:
    return set(_entries(spellings.VALUE_FLAGS, path).split())


def _entries(table: dict[str, str], path: list[str]) -> str:
    first = len(path) if path[0] in spellings.FLAGS_BY_PLACE else 1
    return " ".join(table.get(" ".join(path[:end]), "") for end in range(first, len(path) + 1))


# Comparing a guard with a command.


@lru_cache(maxsize=4096)
def _guard_layers(guarded: str) -> tuple[tuple[str, ...], ...]:
    words = guarded.split()
    if "'" in guarded or '"' in guarded:
        import shlex
        from contextlib import suppress

        with suppress(ValueError):
            words = shlex.split(guarded)
    if len(words) > 1 and program_of(words) in ("python3", "pip3"):
        words[0] = program_of(words).removesuffix("3")
    layers, _ = unwrap(_python_module(words) or words)
    return tuple(tuple(layer) for layer in layers if layer)


def _matches(guard: tuple[str, ...], words: list[str], ignore_help: bool = False) -> bool:
    if not _is_same_program(program_of(guard), program_of(words)):
        return False
    wanted, found = _reading_of(guard, True), _reading_of(tuple(words), False)
    with_a_package = spellings.WITH_A_PACKAGE.get(" ".join(found.path), "") if found.operands else ""
    if wanted.path not in (found.path[: len(wanted.path)], with_a_package.split()):
        return False
    # A guard on just `docker-compose` is there to have agents write `docker compose`.
    if len(guard) == 1 and program_of(guard) in spellings.PROGRAM_SPELLINGS and program_of(guard) != program_of(words):
        return False
    if not ignore_help and ((found.is_help and not wanted.is_help) or (found.is_dry_run and not wanted.is_dry_run)):
        return False
    anywhere = found.flags | found.leading_flags
    is_by_place = len(wanted.path) == len(found.path) > 1 and wanted.path[0] in spellings.FLAGS_BY_PLACE
    if not (wanted.flags <= (found.flags if is_by_place else anywhere) and wanted.leading_flags <= anywhere):
        return False
    # Each search goes on from where the last one stopped.
    others = iter([*found.path[len(wanted.path) :], *found.words])
    return set(wanted.values) <= set(found.values) and all(word in others for word in wanted.words)


@lru_cache(maxsize=256)
def _reading_of(words: tuple[str, ...], is_guard: bool) -> Reading:
    """Parses a command, with a cache, since a replay tries many commands against many guards."""
    return Reading(words, is_guard=is_guard)


@lru_cache(maxsize=4096)
def _is_same_program(wanted: str, program: str) -> bool:
    """Compares two program names. A guard that names a version, such as `python2`, matches only that version."""
    if _unversioned(wanted) != wanted:
        return program == wanted or program.startswith(f"{wanted}.")
    return _usual_name(wanted)[0] == _usual_name(program)[0]
