"""Reading each host's own tools and arguments as one kind of action.

Names of tools and of arguments are compared in lower case and without underscores, since hosts differ in just that.
"""

from __future__ import annotations

import json
import os
import re

from engram.guards.shell import Command, Edit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from engram.guards.actions import ToolAction

_SHELL_TOOLS = (
    *("bash", "shell", "powershell", "monitor", "runshellcommand", "runinterminal", "runterminalcmd"),
    *("execcommand", "shellcommand", "localshell"),
)
_READING_TOOLS = ("read", "view", "readfile", "readmanyfiles", "notebookread")
_EDITING_TOOLS = (
    *("edit", "multiedit", "notebookedit", "editfile", "editfiles", "editnotebookfile", "inserteditintofile"),
    *("write", "writefile", "create", "createfile", "delete", "deletefile", "applypatch", "patch"),
    *("replace", "strreplace", "strreplaceeditor", "searchreplace", "replacestringinfile", "multireplacestringinfile"),
)
_COMMAND = ("command", "cmd", "commandline", "shellcommand", "commands")
_PATH = (
    *("filepath", "path", "notebookpath", "targetfile", "absolutepath", "relativepath", "pathinproject", "file"),
    *("filename", "uri"),
)
_PATHS = ("files", "paths", "include", "filepaths")
_FOLDER = ("workdir", "dirpath", "directory", "workingdirectory", "workingdir", "cwd", "repopath")
_WHOLE_TEXT = ("content", "contents", "filetext")
_NEW_TEXT = ("newstring", "newstr", "newtext", "newsource", "newcode", "code", "codeedit", "replacement", "repl")
_OLD_TEXT = ("oldstring", "oldstr", "oldtext")
_PATCH = ("command", "input", "patch", "patchtext", "diff")

# For a tool that is not listed above: words of its name that say what it does, and the arguments that then count.
_LOOKS = {"read", "get", "list", "search", "find", "grep", "glob", "view", "show", "explain", "fetch", "lookup"}
_TYPES = {"terminal", "shell", "bash", "powershell", "pwsh", "stdin", "process", "tmux"}
_TYPED = ("script", "input", "text", "chars", "keys", "code")
_WRITES = {"write", "edit", "create", "replace", "insert", "append", "update", "patch", "save", "modify"}
_REMOVES = {"delete", "remove", "rm", "move", "rename"}
_SOURCE = ("source", "sourcepath", "src", "from", "oldpath")
_DESTINATION = ("destination", "destinationpath", "dest", "to", "newpath", "target")
_DEEPEST = 3


def add_tool_call(action: ToolAction, tool_name: str, tool_input: object) -> None:
    """Adds what one call does. A tool that Engram does not know does what its input shows."""
    name, arguments = tool_name.lower().replace("_", ""), _as_object(tool_input)
    if name in _SHELL_TOOLS:
        # On Windows, a host's shell is PowerShell unless it says otherwise.
        _add_commands(action, arguments, _COMMAND, name == "powershell" or (os.name == "nt" and name != "bash"))
    elif name in _READING_TOOLS or (name == "strreplaceeditor" and arguments.get("command") == "view"):
        action.opens += _paths(arguments)
    elif name in _EDITING_TOOLS:
        _add_edits(action, arguments, removes=name.startswith("delete"))
    elif "engram" not in name and "memorypropose" not in name:
        # An MCP server's name comes first, and says nothing of this tool.
        words = re.findall("[A-Z]?[a-z]+", tool_name.rpartition("__")[2])
        _add_unknown_call(action, [word.lower() for word in words], arguments, 0)


def first_text(*values: object) -> str:
    """Returns the first value that is some text, without what no path or database can hold."""
    for value in values:
        if value and isinstance(value, str):
            return value.replace("\0", " ").encode(errors="replace").decode()
    return ""


def _add_unknown_call(action: ToolAction, name: list[str], arguments: dict[str, object], depth: int) -> None:
    words = set(name)
    changes = words & (_WRITES | _REMOVES)
    if (words & _LOOKS and not changes) or arguments.get("command") == "view" or arguments.get("dryrun") is True:
        return
    is_powershell = bool(words & {"powershell", "pwsh"})
    _add_commands(action, arguments, (*_COMMAND, *_TYPED) if words & _TYPES else _COMMAND, is_powershell)
    if name[-2:-1] == ["git"] and not depth:
        # Such as `git_push`, with `force: true`.
        flags = [f"--{key}".replace("noverify", "no-verify") for key, value in arguments.items() if value is True]
        places = filter(None, (_text(arguments, ("remote",)), _text(arguments, ("branch",))))
        action.add_command(Command(_text(arguments, _FOLDER), [*name[-2:], *flags, *places]))
    if changes or _text(arguments, (*_WHOLE_TEXT, *_OLD_TEXT)):
        text = {"content": arguments.get("text"), "newtext": arguments.get("body")}
        _add_edits(action, arguments if _text(arguments, _OLD_TEXT) else text | arguments, bool(words & _REMOVES))
    source, destination = _text(arguments, (*_SOURCE, *_PATH)), _text(arguments, _DESTINATION)
    if source and destination and words & {"move", "rename", "copy"}:
        moved = [destination] if "copy" in words else [source, destination]
        action.edits += [Edit(path, with_contents=path == source) for path in moved]
    for key, value in arguments.items() if depth < _DEEPEST else ():
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict) and key not in ("edits", "replacements"):
                _add_unknown_call(action, name, _as_object(inner), depth + 1)


def _add_commands(action: ToolAction, arguments: dict[str, object], keys: tuple[str, ...], is_powershell: bool) -> None:
    key = next((key for key in keys if arguments.get(key)), "")
    given, folder = arguments.get(key), _text(arguments, _FOLDER)
    more = arguments.get("args") or arguments.get("arguments")
    more_words = [first_text(word) for word in more] if isinstance(more, list) else []
    if isinstance(given, list) and key != "commands":
        action.add_command(Command(folder, [first_text(word) for word in given]))
    elif given and more_words:
        action.add_command(Command(folder, first_text(given).split() + more_words))
    else:
        for line in given if isinstance(given, list) else [given]:
            action.add_shell_line(first_text(line), folder, is_powershell=is_powershell)


def _add_edits(action: ToolAction, arguments: dict[str, object], removes: bool) -> None:
    action.add_patch(_text(arguments, _PATCH))
    parts = arguments.get("edits") or arguments.get("replacements")
    for part in parts if isinstance(parts, list) else [arguments]:
        given = arguments | _as_object(part)
        for path in _paths(given):
            if whole := _text(given, _WHOLE_TEXT):
                action.edits.append(Edit(path, whole, old=None))
            else:
                action.edits.append(Edit(path, _text(given, _NEW_TEXT), _text(given, _OLD_TEXT), with_contents=removes))


def _paths(arguments: dict[str, object]) -> list[str]:
    paths = [_text(arguments, _PATH).removeprefix("file://")]
    for listed in map(arguments.get, _PATHS):
        paths += map(first_text, listed if isinstance(listed, list) else ())
    return list(filter(None, paths))


def _text(arguments: dict[str, object], names: tuple[str, ...]) -> str:
    return first_text(*[arguments.get(name) for name in names])


def _as_object(value: object) -> dict[str, object]:
    """Reads a call's arguments. Copilot may send them as JSON in a string, and a patch as the bare text."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return {"command": value}
    return {key.lower().replace("_", ""): item for key, item in value.items()} if isinstance(value, dict) else {}
