"""Finding the programs that Engram runs."""

import os
import sys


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
