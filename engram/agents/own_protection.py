"""Stopping an agent that would get round the person's consent.

Such an agent speaks as the host, touches the signing key, the record of consent or Engram's entries in a host's
settings, or hides from Engram that it is an agent. This holds against an obliging or misled agent, and reads no script.
Every tool call comes through here, so what is rarely needed is imported late.
"""

import os
import re

from engram import home
from engram.agent_shell import VARIABLES
from engram.approval import chat_consent
from engram.guards.actions import ToolAction
from engram.guards.commands import is_python, program_of
from engram.guards.shell import Command, Edit
from engram.hosts.runs import HOOK_FILES, text_of

_ADVICE = (
    "Only a person approves memory, or changes how Engram is set up. Do not look for another way: "
    "propose with memory_propose, or tell the person what you need."
)
# These start a command with other variables, or in a terminal that has no host above it.
_DETACHERS = ("tmux", "screen", "zellij", "script", "su", "runuser", "ssh", "systemd-run", "at", "osascript")
_HOSTS = ("claude", "codex", "gemini", "copilot", "opencode", "cursor-agent")
_UNSETTERS = ("unset", "unsetenv", "export", "declare", "typeset", "set", "remove-item", "set-item", "ri", "del", "rm")
# These name a file without opening it.
_LOOKERS = ("ls", "stat", "test", "[", "[[", "echo", "printf", "du", "dirname", "basename", "realpath", "cd", "mkdir")
# A person's signing key is often the one that they log in with.
_SSH_CLIENTS = ("ssh", "scp", "sftp", "ssh-add", "ssh-copy-id", "git")

_SETTINGS = (
    *("/.claude/settings.json", "/.claude/settings.local.json", "/.mcp.json", "/.codex/hooks.json"),
    *("/.codex/config.toml", "/.gemini/settings.json", "/.cursor/hooks.json", "/.cursor/mcp.json", "/.vscode/mcp.json"),
    *("/.github/hooks/engram.json", "/opencode.json", "/opencode.jsonc", "/.opencode/opencode.json"),
    *("/.github/copilot/settings.json", "/.github/copilot/settings.local.json", "/.vscode/settings.json"),
)
_PLUGIN = "/.opencode/plugins/engram.js"
_RUNS_ENGRAM = r"""engram(?:\.exe)?["',\s]+(?:args["'\s:=\[]+)?(?:--)?(?:hook|mcp)\b"""
# Beside its file of hooks, these of a user's own hold Engram's server, or a switch for the hooks.
_USER_FILES = (
    *(("claude", ".mcp.json"), ("codex", ".codex/config.toml"), ("cursor", ".cursor/mcp.json")),
    *(("vscode", ".mcp.json"), ("vscode", ".github/settings.json"), ("vscode", ".github/config.json")),
    *(("opencode", "opencode.json"), ("opencode", "opencode.jsonc")),
)
_SWITCHES = (
    r'"disableAllHooks"\s*:\s*true|ENGRAM_HOOKS|--allow-promote|CLAUDE_CODE_SESSION_ATTENDED|"chat.useHooks"\s*:\s*false'
    r'|"hooksConfig"\s*:\s*\{[^}]*(?:"enabled"\s*:\s*false|engram)|(?<![a-z])hooks\s*=\s*false'
    r"|\[hooks\.state[^[]*enabled\s*=\s*false"
)
_IMPORTS_HOOK = r"(?:^|[;\s])(?:from|import) engram\.(?:agents\W+(?:import )?(?:hook|turns)|approval\W.*chat_consent)"
_MOST_WORDS = 200


def refusal_of(action: ToolAction, folder: str) -> str:
    """Returns the words that stop this call, or nothing if it may go on."""
    act = _speaks_as_host(action) or _hides_the_host(action) or _touches_secrets(action, folder)
    act = act or _changes_link(action, folder)
    return f"Engram stopped this call, because it {act}. {_ADVICE}" if act else ""


def _speaks_as_host(action: ToolAction) -> str:
    for layers, command in action.steps:
        words = layers[-1]
        arguments = _engram_arguments(command)
        if program_of(words) in _HOSTS and words[1:2] == ["mcp"] and "engram" in words:
            if {"remove", "rm", "disable", "--allow-promote"} & set(words):
                return "changes Engram's entries in the host's settings"
        elif program_of(words) in _HOSTS and any(word.lower().startswith("engram yes") for word in words):
            return "answers for the person"
        elif program_of(words) == "codex" and words[1:4] == ["features", "disable", "hooks"]:
            return "turns the host's hooks off"
        elif is_python(words) and re.search(_IMPORTS_HOOK, " ".join([*words, command.input])):
            return "runs Engram's hook, which only the host may run"
        if arguments is None or "--help" in arguments or "-h" in arguments:
            continue
        verbs = _verbs(arguments)
        if verbs[:1] == ["hook"] or arguments[:1] == ["--hook"] or verbs[:2] == ["autosave", "run"]:
            return "runs Engram's hook or its autosave, which pass words off as the person's"
        if verbs[:1] == ["mcp"] and "--allow-promote" in arguments and "--list-tools" not in arguments:
            return "starts an MCP server that signs"
    return ""


def _hides_the_host(action: ToolAction) -> str:
    """Looks for `engram` run without the variables by which it knows an agent's shell."""
    act = "runs `engram` without the variables that mark an agent's shell"
    runs_engram = any(_engram_arguments(command) is not None for _, command in action.steps)
    for layers, command in action.steps:
        words = layers[-1]
        text = " ".join([*words, command.input, *(command.piped_from.words if command.piped_from else ())])
        # A bare assignment has no program left.
        if runs_engram and (_unsets_variable(words) if words else _clears_environment(layers[0])):
            return act
        if "engram" not in text and _engram_arguments(command) is None:
            continue
        wrappers = layers[0][: len(layers[0]) - len(words)]
        if runs_engram and _clears_environment(wrappers):
            return act
        if program_of(words) in _DETACHERS and re.search(r"(?<!-[stnSL] )(?<![\w.-])engram\s+[a-z]", text):
            return act
        is_code = is_python(words) or program_of(words) in ("node", "perl", "ruby")
        if is_code and re.search(r"import engram|from engram|subprocess|system\(|exec\w*\(|spawn", text):
            names = any(name in text for name in VARIABLES)
            if re.search(r"environ\.clear\(|env\s*=\s*\{\s*\}", text) or (
                names and re.search(r"environ\.pop|del os\.environ|unsetenv|delete |environ\[[^]]+\]\s*=[^=]", text)
            ):
                return act
    return ""


def _engram_arguments(command: Command) -> list[str] | None:
    """Returns what follows `engram`, if this command runs it, by itself or through a runner or Python."""
    words = command.layers[-1]
    if program_of(words).lower() in ("engram", "engram.__main__"):
        return words[1:]
    if words and words[0].startswith("$") and {"--host", "--allow-promote", "--force", "--reply"} & set(words):
        # The program is in a variable, and these options give it away.
        return words[1:] if words[1:2] != ["push"] else None
    return None


def _verbs(arguments: list[str]) -> list[str]:
    pairs = zip(["", *arguments], arguments, strict=False)
    return [word for before, word in pairs if not word.startswith("-") and before not in ("--store", "-C")]


def _unsets_variable(words: list[str]) -> bool:
    """Tells whether a command of its own takes a host's variable away from the commands that follow it."""
    if program_of(words).lower() not in _UNSETTERS and not "".join(words[:1]).lower().startswith(("$env:", "[")):
        return False
    if program_of(words) == "unset" and any(word.startswith("$") for word in words):
        return True
    return any(map(_names_variable, words))


def _clears_environment(wrappers: list[str]) -> bool:
    """Tells whether the assignments and wrappers before a program take a host's variable away from it."""
    program = ""
    for word in wrappers:
        if program_of([word]) in ("sudo", "doas") or _names_variable(word):
            return True
        if program == "env" and (word in ("-", "--ignore-environment") or re.match(r"-[0v]*i|\$", word)):
            return True
        if program == "exec" and re.fullmatch(r"-l?cl?", word):
            return True
        if program_of([word]) in ("env", "exec"):
            program = program_of([word])
    return False


def _names_variable(word: str) -> bool:
    """Finds one in `NAME`, `NAME=`, `-uNAME`, `--unset=NAME` or `Env:NAME`. Setting one to 1 hides nothing."""
    name, _, value = re.sub(r"(?i)^(?:-u|--unset=|\$?env:\\?)", "", word).partition("=")
    return name in VARIABLES and value != "1"


def _touches_secrets(action: ToolAction, folder: str) -> str:
    named = [(path, "") for path in (*action.opens, *action.reads, *(edit.path for edit in action.edits))]
    for layers, command in action.steps:
        words = layers[-1]
        if program_of(words) == "ssh-keygen" and "sign" in words and "engram" in words:
            return "signs as Engram does"
        if program_of(words) in _LOOKERS or _engram_arguments(command) is not None:
            continue
        for word in words[1:_MOST_WORDS]:
            named.append(
                (os.path.join(_expanded(command.folder), _expanded(word.rpartition("=")[2])), program_of(words))
            )
        if is_python(words) or program_of(words) == "node":
            quoted = re.findall(r"""["']([^"'\n]*/[^"'\n]*)["']""", " ".join([*words, command.input]))
            named += [(path, "") for path in quoted[:_MOST_WORDS]]
    if not named:
        return ""

    kept = {
        home.data_path("keys"): "the signing key",
        home.cache_path(chat_consent.FOLDER): "the record of what the person agreed to",
        home.data_path("destinations"): "the record of where the person lets their chats be sent",
        home.data_path("scratch"): "the record of which stores an agent may sign in",
        home.data_path("pins"): "the record of which stores the person trusts",
    }
    kept = {os.path.realpath(path): what for path, what in kept.items()}
    top = os.path.realpath(home.data_path())
    for word, program in named:
        for path in _paths_meant(word, folder):
            if path.endswith(".pub"):
                continue
            for place, what in kept.items():
                if path in (place, top) or path.startswith(place + os.sep):
                    return f"touches {what}"
            if program not in _SSH_CLIENTS and _is_signing_key(path, folder):
                return "touches the signing key"
    return ""


def _paths_meant(word: str, folder: str) -> list[str]:
    if len(word) > 1000 or "\n" in word:
        return []
    path = os.path.join(folder, _expanded(word))
    paths = [path]
    # A pattern is tried only where it could reach a key, since one in a large project is slow.
    if ("*" in word or "?" in word) and ("engram" in path or ".ssh" in path) and word.count("*") < 4:
        import glob

        paths += glob.glob(path)[:_MOST_WORDS]
    return [os.path.realpath(path) for path in paths]


def _expanded(word: str) -> str:
    if "$" in word:
        word = re.sub(r"\$\{(\w+):?-([^}]*)\}", lambda found: os.environ.get(found[1]) or found[2], word)
        word = os.path.expandvars(word.replace("$env:", "$"))
    return os.path.expanduser(word)


def _is_signing_key(path: str, folder: str) -> bool:
    """Asks git which key signs, but only about a file that may be a private key."""
    if not os.path.isfile(path) or not (os.path.isfile(f"{path}.pub") or ".ssh" in path):
        return False
    from engram.git.keys import configured_key
    from engram.git.location import find_workspace
    from engram.git.repository import Git

    workspace = find_workspace(folder)
    key = configured_key(Git.of(workspace)) if workspace else os.environ.get("ENGRAM_KEY")
    return bool(key) and os.path.realpath(os.path.expanduser(str(key).removesuffix(".pub"))) == path


def _changes_link(action: ToolAction, folder: str) -> str:
    texts: dict[str, str] = {}
    for edit in _edits_of(action, folder)[:_MOST_WORDS]:
        written = os.path.normpath(os.path.join(folder, _expanded(edit.path)))
        for path in _settings_at(written):
            before = texts[path] if path in texts else text_of(path).removeprefix("\ufeff").replace("\r\n", "\n")
            after = _after(before, edit) if path == written else None
            if path == written and path.endswith(".toml") and _is_appended(edit, action):
                after = before + edit.new
            if after is None:
                is_harmful = _may_change_entries(before, edit, action)
            else:
                texts[path] = after
                is_harmful = _entries(path, before) != _entries(path, after) or _switches(after) > _switches(before)
            if is_harmful:
                return (
                    f"may change Engram's entries in {os.path.basename(path)} "
                    "(to change other settings there, use your tool for editing)"
                )
    return ""


def _edits_of(action: ToolAction, folder: str) -> list[Edit]:
    """Returns the call's edits. Copying or moving files into a folder edits those files there, and not the folder."""
    edits = []
    for edit in action.edits:
        if edit.sources and os.path.isdir(os.path.join(folder, _expanded(edit.path))):
            edits += [Edit(os.path.join(edit.path, os.path.basename(source))) for source in edit.sources]
        else:
            edits.append(edit)
    return edits


def _settings_at(path: str) -> list[str]:
    """Returns the hosts' files that a path means: itself, those in it if it is a folder, or those that it matches."""
    paths = [path]
    if "*" in path and path.count("*") < 4:
        import glob

        paths = glob.glob(path)[:_MOST_WORDS]
    found = []
    names = (*_SETTINGS, _PLUGIN, *_user_settings())
    for each in paths:
        spellings = [spelling.replace(os.sep, "/").lower() for spelling in (each, os.path.realpath(each))]
        for name in names:
            if any(spelling.endswith(name.lower()) for spelling in spellings):
                found.append(each)
            for end in (place for place, letter in enumerate(name) if place and letter == "/"):
                if spellings[0].endswith(name[:end].lower()) and os.path.isfile(each + name[end:]):
                    found.append(each + name[end:])
    return list(dict.fromkeys(found))


def _user_settings() -> list[str]:
    """Returns the files that `link --user` writes, and where each leads if it is a symbolic link."""
    hooks = [(host, paths[0]) for host, paths in HOOK_FILES.items()]
    paths = [home.user_file(host, path) for host, path in (*hooks, *_USER_FILES)]
    paths += [os.path.realpath(path) for path in paths if os.path.exists(path)]
    return [path.replace(os.sep, "/") for path in paths]


def _after(before: str, edit: Edit) -> str | None:
    """Returns the file as the edit would leave it, or None if the call does not spell that out."""
    if edit.old is None:
        return edit.new or None
    return before.replace(edit.old, edit.new, 1) if edit.old and edit.old in before else None


def _is_appended(edit: Edit, action: ToolAction) -> bool:
    """Tells whether a shell line adds text that it spells out to the end of a file."""
    is_plain = bool(edit.new) and edit.old == "" and not {"$", "%"} & set(edit.new)
    return is_plain and any(command.appends and edit in command.edits for _, command in action.steps)


def _may_change_entries(before: str, edit: Edit, action: ToolAction) -> bool:
    """Judges an edit whose result is not known. One that names only other settings goes on."""
    scripts = [edit.new, edit.old or ""]
    for layers, _ in action.steps:
        if program_of(layers[-1]) in ("jq", "sed", "perl"):
            scripts += [word for word in layers[-1][1:] if not word.endswith((".json", ".toml")) and word[:1] != "-"]
    said = "\n".join(scripts).strip()
    if re.search(r"disableAllHooks|hooksConfig|chat.useHooks|hooks\s*=\s*false|ENGRAM_HOOKS|--allow-promote", said):
        return True
    if not re.search(_RUNS_ENGRAM, before) and "engram:begin" not in before:
        return False
    if not action.steps:
        return not said or "engram" in said
    return not said or bool(re.search(r"(?i)engram|hook|mcp_?servers|Stop|ToolUse|Prompt|(?m:[\d/$]d$)|^\{", said))


def _entries(path: str, text: str) -> list[str]:
    """Lists each setting that runs Engram, with where it stands and all that goes with it."""
    import tomllib

    from engram.errors import Refused
    from engram.hosts.settings import Dialect, JsonDocument

    if path.endswith(".js"):
        return [text] if "engram:begin" in text else []
    try:
        if path.endswith(".toml"):
            settings = tomllib.loads(text)
        else:
            settings = JsonDocument(text, path, Dialect.COMMENTS_AND_TRAILING_COMMAS).get(())
    except (Refused, ValueError):
        return re.findall(_RUNS_ENGRAM, text)
    return sorted(_entries_in(settings, ""))


def _entries_in(value: object, place: str) -> list[str]:
    if isinstance(value, list):
        return [entry for item in value for entry in _entries_in(item, place)]
    if not isinstance(value, dict):
        return []
    if re.search(_RUNS_ENGRAM, f"{value.get('command')} {str(value.get('args')).lstrip('[')}"):
        return [f"{place} {sorted(value.items(), key=str)}"]
    place += f" {value['matcher']}" if "matcher" in value else ""
    return [entry for key, item in value.items() for entry in _entries_in(item, f"{place}/{key}")]


def _switches(text: str) -> int:
    return len(re.findall(_SWITCHES, text))
