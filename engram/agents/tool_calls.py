"""Reading each host's own tools and arguments as one kind of action."""

import json
import os

from engram.agents.hook_formats import Payload, first_text
from engram.guards.actions import Edit, ToolAction
from engram.guards.shell import Command

# Names are in lower case and without underscores, since hosts differ in just that.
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
_PATH = ("file_path", "filePath", "path", "notebook_path", "target_file", "absolute_path")
_PATHS = ("files", "paths", "include")
_FOLDER = ("workdir", "dir_path", "directory", "working_directory", "cwd")
_WHOLE_TEXT = ("content", "contents", "file_text")
_NEW_TEXT = ("new_string", "newString", "new_str", "new_source", "newCode", "code", "code_edit")
_OLD_TEXT = ("old_string", "oldString", "old_str")
_PATCH = ("command", "input", "patch", "patchText")
_MOST_FILES = 20


def action_of(payload: Payload) -> ToolAction:
    """Returns what the tool call of this event does. A tool that Engram does not know does nothing."""
    action = ToolAction()
    batch = payload.fields.get("tool_calls")
    for call in batch if isinstance(batch, list) else [payload.fields]:
        if isinstance(call, dict):
            name = first_text(call.get("tool_name"), call.get("toolName")).lower().replace("_", "")
            _add_call(action, name, _as_object(call.get("tool_input", call.get("toolArgs"))))
    return action


def files_of(action: ToolAction, folder: str, project: str) -> list[str]:
    """Returns the files of the project that were read or edited, as paths from its top."""
    read = [path for path in action.reads[:200] if os.path.isfile(os.path.join(folder, path))]
    files = []
    for path in (*action.opens, *(edit.path for edit in action.edits), *read):
        files += spellings(path, folder, project)[:1]
    return list(dict.fromkeys(files))[:_MOST_FILES]


def spellings(path: str, folder: str, top: str) -> list[str]:
    """Returns a path as it reads from `top`: as written, and then through symlinks. It is empty for one outside."""
    written = os.path.join(folder, os.path.expanduser(path))
    start = os.path.join(top, "")
    found = []
    for whole in (os.path.normpath(written), os.path.realpath(written)):
        if os.path.normcase(whole).startswith(os.path.normcase(start)):
            found.append(whole[len(start) :].replace(os.sep, "/"))
    return list(dict.fromkeys(found))


def _add_call(action: ToolAction, name: str, arguments: dict[str, object]) -> None:
    if name in _SHELL_TOOLS:
        _add_shell_call(action, arguments)
    elif name in _READING_TOOLS or (name == "strreplaceeditor" and arguments.get("command") == "view"):
        action.opens += _paths(arguments)
    elif name in _EDITING_TOOLS:
        action.add_patch(_text(arguments, _PATCH))
        parts = arguments.get("edits") or arguments.get("replacements")
        for part in parts if isinstance(parts, list) else [arguments]:
            _add_edit(action, arguments | _as_object(part))


def _add_shell_call(action: ToolAction, arguments: dict[str, object]) -> None:
    line, folder = arguments.get("command") or arguments.get("cmd"), _text(arguments, _FOLDER)
    if isinstance(line, list):
        command = Command(folder)
        command.words = [first_text(word) for word in line]
        action.add_command(command)
    else:
        action.add_shell_line(first_text(line), folder)


def _add_edit(action: ToolAction, arguments: dict[str, object]) -> None:
    for path in _paths(arguments):
        if whole := _text(arguments, _WHOLE_TEXT):
            action.edits.append(Edit(path, whole, old=None))
        else:
            action.edits.append(Edit(path, _text(arguments, _NEW_TEXT), _text(arguments, _OLD_TEXT)))


def _paths(arguments: dict[str, object]) -> list[str]:
    paths = [_text(arguments, _PATH)]
    for listed in map(arguments.get, _PATHS):
        paths += map(first_text, listed if isinstance(listed, list) else ())
    return list(filter(None, paths))


def _text(arguments: dict[str, object], names: tuple[str, ...]) -> str:
    return first_text(*map(arguments.get, names))


def _as_object(value: object) -> dict[str, object]:
    """Reads a call's arguments. Copilot may send them as JSON in a string, and a patch as the bare text."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return {"command": value}
    return value if isinstance(value, dict) else {}
