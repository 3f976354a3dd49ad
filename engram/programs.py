"""What differs between systems in running programs: finding and starting them, their terminal, and their quoting."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import subprocess


def find_program(name: str) -> str | None:
    """Returns the absolute path of a program, or None if there is none that can be run.

    A bare name is looked for only in the absolute folders of PATH. Windows would look in the current folder first, and
    so would any system whose PATH has an empty entry, and a commit can put a program there. A name with a folder in it
    is the user's own choice, and is taken as it is.
    """
    if os.path.dirname(name):
        places = [os.path.abspath(os.path.expanduser(name))]
    else:
        places = [os.path.join(folder, name) for folder in os.get_exec_path() if os.path.isabs(folder)]
    for place in places:
        for ending in _endings(name):
            if os.path.isfile(place + ending) and os.access(place + ending, os.X_OK):
                return place + ending
    return None


def _endings(name: str) -> list[str]:
    """Returns what may follow the name. Windows tells a program by the ending of its file."""
    if sys.platform != "win32":
        return [""]
    endings = os.environ.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").lower().split(";")
    if os.path.splitext(name)[1].lower() in filter(None, endings):
        return [""]
    return [ending for ending in endings if ending]


def start_python_detached(*arguments: str) -> "subprocess.Popen[bytes]":
    """Starts a Python that outlives this one, and that a host does not wait for."""
    import subprocess

    flags = 0
    if sys.platform == "win32":
        # A hidden console of its own, so that the host's Ctrl-C misses it and no git that it starts opens a window.
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    command, nothing = [sys.executable, "-P", *arguments], subprocess.DEVNULL
    return subprocess.Popen(
        command, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True, creationflags=flags
    )


def has_terminal() -> bool:
    if sys.stdin is None or not sys.stdin.isatty():
        return False
    if sys.platform == "win32":
        # There, NUL passes for a terminal too. Only a console has a mode.
        import ctypes
        import msvcrt

        handle = ctypes.c_void_p(msvcrt.get_osfhandle(sys.stdin.fileno()))
        return bool(ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(ctypes.c_ulong())))
    return True


def command_line(*words: str) -> str:
    """Writes a command, or a part of one, for a person to paste into their shell."""
    import shlex

    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(
        word if shlex.quote(word) == word and word[0] != "@" else _quoted_on_windows(word) for word in words
    )


def _quoted_on_windows(word: str) -> str:
    """Cmd, PowerShell and Git Bash all read double quotes. Only single ones keep the last two from expanding a word."""
    if set(word).isdisjoint('"$`%!“”„') and "\\\\" not in word and not word.endswith("\\"):
        return f'"{word}"'
    # PowerShell doubles a quote, and takes a curly one for a straight one. Git Bash drops the pair, and runs nothing.
    return "'" + "".join(letter * 2 if letter in "'‘’‚‛" else letter for letter in word) + "'"
