"""Whether Engram is on in each linked host: when a hook last ran, and any reason why one would not.

`status` asks on every run, so this reads a few files and imports nothing that edits settings.
"""

import json
import os
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from engram import home
from engram.home import table_in
from engram.hosts.runs import BLIND_IN_SUBFOLDERS, HOOK_FILES, TITLES, last_run, text_of
from engram.programs import find_program
from engram.text import count

_OFF = "so it gets no memory and its guards are off"
_STRING_OR_COMMENT = r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/|,(?=\s*[]}])'
_HOOK_COMMAND = r'"command"\s*:\s*"((?:[^"\\\n]|\\.)*?engram(?:\.exe)?) (?:--)?hook '
_SYSTEM_FOLDERS = {
    "claude": {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"},
    "gemini": {"darwin": "/Library/Application Support/GeminiCli", "win32": "C:/ProgramData/gemini-cli"},
}


class ObstacleKind(StrEnum):
    DISABLED = "disabled"
    UNREADABLE = "unreadable"
    NO_PROGRAM = "no-program"
    UNTRUSTED = "untrusted"
    SUBFOLDER = "subfolder"
    OLD_LINK = "old-link"


@dataclass(frozen=True)
class Obstacle:
    """A reason why a host's hooks would not run, or not all of them."""

    kind: ObstacleKind
    # A note is no fault here and now, as for a host that only teammates use.
    severity: Literal["problem", "warning", "note"]
    detail: str
    remedy: str


@dataclass(frozen=True)
class HostState:
    host: str
    title: str
    # Any of "project", "local" and "user".
    links: list[str]
    # When a hook last ran in this repository, in UTC. None if none has.
    last_ran: str | None
    # That in words.
    summary: str
    obstacles: list[Obstacle]


def host_states(project: str, folder: str) -> list[HostState]:
    """Describes each host that is linked in the project or for the user, as it would be if started in `folder`."""
    states = []
    for name, title in TITLES.items():
        link = _Link(name, os.path.realpath(project), os.path.realpath(folder))
        if not link.files:
            continue
        last_ran, summary = None, "no hook has run here yet"
        if link.last_run:
            last_ran = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(link.last_run))
            summary = f"a hook last ran here {_ago(link.last_run)}"
        states.append(HostState(name, title, list(link.files), last_ran, summary, list(link.obstacles())))
    return states


def outdated_links(project: str) -> list[str]:
    """Returns the hosts whose every link was made by a release that had fewer hooks. Linking again upgrades them."""
    return [name for name in TITLES if _Link(name, project, project).is_outdated()]


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{count(int(seconds // length), unit)} ago"
    return "just now"


class _Link:
    """One host's links, and the settings of that host which decide whether they act."""

    def __init__(self, host: str, project: str, folder: str) -> None:
        self._host, self._title, self._project, self._folder = host, TITLES[host], project, folder
        self._user_file = home.user_file(host, HOOK_FILES[host][0])
        places = dict(zip(("project", "local"), map(self._in_project, HOOK_FILES[host]), strict=False))
        sign = "engram:begin" if host == "opencode" else f"--host {host}"
        # The file of each link that the host has.
        self.files = {
            kind: path for kind, path in (places | {"user": self._user_file}).items() if sign in text_of(path)
        }
        if host == "opencode" and sign in text_of(self._in_project(".opencode/commands/engram.md")):
            # The first release gave it no plugin.
            self.files.setdefault("project", places["project"])
        self.last_run = last_run(host, folder if _is_within(folder, project) else project) if self.files else None

    def is_outdated(self) -> bool:
        return bool(self.files) and not any("turn-end" in text_of(path) for path in self.files.values())

    def obstacles(self) -> Iterator[Obstacle]:
        if os.environ.get("ENGRAM_HOOKS", "").lower() == "off":
            yield self._disabled("this shell sets ENGRAM_HOOKS=off", "Unset it before you start the host.")
        yield from self._unreadable_files()
        of_host = {
            "claude": self._claude,
            "codex": self._codex,
            "gemini": self._gemini,
            "vscode": self._copilot,
            "opencode": self._opencode,
        }
        if self._host in of_host:
            yield from of_host[self._host]()
        yield from self._missing_programs()
        relink = f"engram link {'--user ' if list(self.files) == ['user'] else ''}{self._host}"
        if "local" in self.files:
            relink = f"engram link --local {self._host}"
        if self.is_outdated():
            detail = f"The link to {self._host} is an older one: you cannot approve in the chat."
            yield Obstacle(ObstacleKind.OLD_LINK, "warning", detail, f"To upgrade it, run `{relink}`.")
        elif not any("before-tool" in text_of(path) for path in self.files.values()):
            detail = f"{self._title} has no hook before a tool call, so its guards are off."
            yield Obstacle(ObstacleKind.DISABLED, "problem", detail, f"Run `{relink}`.")
        if self._host in BLIND_IN_SUBFOLDERS and list(self.files) == ["project"]:
            has_link_here = f"--host {self._host}" in text_of(os.path.join(self._folder, HOOK_FILES[self._host][0]))
            is_below = not has_link_here and _is_within(self._folder, self._project)
            where = "this subfolder" if is_below else "a subfolder"
            detail = f"Started in {where}, {self._title} runs no hook, {_OFF}."
            remedy = f"Run `engram link --user {self._host}`, or start it at the project's top."
            yield Obstacle(ObstacleKind.SUBFOLDER, "warning" if is_below else "note", detail, remedy)

    def _unreadable_files(self) -> Iterator[Obstacle]:
        for path in self.files.values() if self._host != "opencode" else ():
            text = text_of(path)
            if text.startswith("\ufeff") and self._host in ("codex", "gemini"):
                remedy = "Save it without its BOM."
            elif _parse(text, strict=self._host in ("claude", "codex")) is None:
                remedy = f"It is not valid JSON. `engram link {self._host} --dry-run` names the line."
            else:
                continue
            detail = f"{self._title} cannot load {self._shown(path)}, {_OFF}."
            yield Obstacle(ObstacleKind.UNREADABLE, "problem", detail, remedy)

    def _missing_programs(self) -> Iterator[Obstacle]:
        programs = ["engram"] if self._host == "opencode" else []
        for path in self.files.values():
            programs += [line.split()[0].replace("\\\\", "\\") for line in re.findall(_HOOK_COMMAND, text_of(path))]
        for program in dict.fromkeys(programs):
            # Only the host knows what its variables stand for, and only its shell what an assignment or a quote does.
            if set(program) & set("$='\"") or program == "cd":
                continue
            path = self._in_project(os.path.expanduser(program)) if os.path.dirname(program) else program
            if not find_program(path):
                detail = f"{self._title} is linked, but would not find `{program}`, {_OFF}."
                remedy = "Put Engram on the PATH, as `pipx install` or `uv tool install` does."
                yield Obstacle(ObstacleKind.NO_PROGRAM, "warning", detail, remedy)

    # Each host's own switches. Where several files have a say, the later one prevails.

    def _claude(self) -> Iterator[Obstacle]:
        system = _SYSTEM_FOLDERS["claude"].get(sys.platform, "/etc/claude-code")
        managed = os.path.join(system, "managed-settings.json")
        here = [os.path.join(self._folder, path) for path in HOOK_FILES["claude"]]
        files = [self._user_file, *map(self._in_project, HOOK_FILES["claude"]), *here, managed]
        yield from self._switch(files, True, "disableAllHooks")
        yield from self._switch([managed], True, "allowManagedHooksOnly")
        yield from self._switch(files, "off", "env", "ENGRAM_HOOKS")
        # Its own file is large, and a hook that has run shows trust enough.
        if not self.last_run and "user" not in self.files:
            state = home.user_file("claude", ".mcp.json")
            projects = table_in(_settings(state), "projects")
            trusted = [path for path in projects if table_in(projects, path).get("hasTrustDialogAccepted")]
            yield from self._untrusted_project(state, any(_is_within(self._folder, path) for path in trusted))

    def _codex(self) -> Iterator[Obstacle]:
        config = home.user_file("codex", ".codex/config.toml")
        for name in ("hooks", "codex_hooks"):
            yield from self._switch([config, self._in_project(".codex/config.toml")], False, "features", name)
        settings = _settings(config)
        if "user" not in self.files:
            projects = table_in(settings, "projects")
            trusted = [path for path in projects if table_in(projects, path).get("trust_level") == "trusted"]
            # It also trusts a worktree by its main checkout, which a hook that has run would show.
            is_trusted = any(_is_within(self._project, path) for path in trusted)
            is_refused = table_in(projects, self._project).get("trust_level") == "untrusted"
            yield from self._untrusted_project(config, not is_refused and (is_trusted or bool(self.last_run)))
        # An event is covered if one link's hook for it runs.
        states = {os.path.normcase(key): state for key, state in table_in(settings, "hooks", "state").items()}
        skipped: dict[str, bool] = {}
        for path in self.files.values():
            for event, key, digest in _codex_hooks(path):
                state = table_in(states, os.path.normcase(key))
                runs = state.get("enabled") is not False and state.get("trusted_hash") == digest
                skipped[event] = skipped.get(event, True) and not runs
        if events := [event for event, is_skipped in skipped.items() if is_skipped]:
            which = "Engram's hooks" if len(events) == len(skipped) else f"Engram's hooks for {', '.join(events)}"
            detail = f"Codex skips {which}: they are untrusted, changed since you trusted them, or turned off."
            yield Obstacle(ObstacleKind.UNTRUSTED, _if_used(config), detail, "Trust them with /hooks in Codex.")

    def _gemini(self) -> Iterator[Obstacle]:
        system = os.path.join(_SYSTEM_FOLDERS["gemini"].get(sys.platform, "/etc/gemini-cli"), "settings.json")
        system = os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or system
        files = [self._user_file, self._in_project(HOOK_FILES["gemini"][0]), system]
        yield from self._switch(files, False, "hooksConfig", "enabled")
        for path in files:
            if re.search(
                r"engram(?:\.exe)? (?:--)?hook", str(table_in(_settings(path), "hooksConfig").get("disabled"))
            ):
                detail = f"{self._shown(path)} lists hooks of Engram's under `hooksConfig.disabled`, so they are off."
                yield Obstacle(ObstacleKind.DISABLED, "problem", detail, "Run `/hooks enable-all` in Gemini CLI.")
        asks = table_in(_settings(self._user_file), "security", "folderTrust").get("enabled") is not False
        if asks and os.environ.get("GEMINI_CLI_TRUST_WORKSPACE") != "true":
            path = os.path.join(home.gemini_home(), "trustedFolders.json")
            rules = _settings(os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or path)
            # The rule with the longest path decides.
            verdicts = [
                rules[folder] != "DO_NOT_TRUST"
                for folder in sorted(rules, key=len)
                if _is_within(self._folder, os.path.dirname(folder) if rules[folder] == "TRUST_PARENT" else folder)
            ]
            yield from self._untrusted_project(path, verdicts[-1] if verdicts else bool(self.last_run))

    def _copilot(self) -> Iterator[Obstacle]:
        config = os.path.join(home.copilot_home(), "config.json")
        shared = (*HOOK_FILES["claude"], ".github/copilot/settings.json", ".github/copilot/settings.local.json")
        files = [config, os.path.join(home.copilot_home(), "settings.json"), *map(self._in_project, shared)]
        yield from self._switch(files, True, "disableAllHooks")
        if all(_settings(path).get("disableAllHooks") is True for path in self.files.values()):
            yield from self._switch(list(self.files.values()), True, "disableAllHooks")
        yield from self._switch([self._in_project(".vscode/settings.json")], False, "chat.useHooks")
        if not self.last_run and "user" not in self.files:
            listed = _settings(config).get("trustedFolders")
            trusted = listed if isinstance(listed, list) else []
            yield from self._untrusted_project(config, any(_is_within(self._folder, str(path)) for path in trusted))

    def _opencode(self) -> Iterator[Obstacle]:
        for name in ("OPENCODE_PURE", *(() if "user" in self.files else ("OPENCODE_DISABLE_PROJECT_CONFIG",))):
            if os.environ.get(name, "").lower() in ("1", "true"):
                yield self._disabled(f"this shell sets {name}", "Unset it before you start the host.")

    def _switch(self, files: list[str], off: object, *keys: str) -> Iterator[Obstacle]:
        """Looks for the value that turns hooks off, in the last of the files that has this setting."""
        for path in reversed(files):
            value = table_in(_settings(path), *keys[:-1]).get(keys[-1]) if keys[-1] in text_of(path) else None
            if value is None:
                continue
            if str(value).lower() == str(off).lower():
                setting = f"`{'.'.join(keys)}` to {json.dumps(off)}"
                yield self._disabled(f"{self._shown(path)} sets {setting}", "Take that setting out.")
            return

    def _disabled(self, reason: str, remedy: str) -> Obstacle:
        return Obstacle(ObstacleKind.DISABLED, "problem", f"{self._title} runs no hook, {_OFF}: {reason}.", remedy)

    def _untrusted_project(self, state_file: str, is_trusted: bool) -> Iterator[Obstacle]:
        if not is_trusted:
            detail = f"{self._title} does not trust this project yet, and runs no hook until it does."
            yield Obstacle(ObstacleKind.UNTRUSTED, _if_used(state_file), detail, "Start it here, and trust the folder.")

    def _in_project(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._project, path))

    def _shown(self, path: str) -> str:
        return path.removeprefix(self._project + os.sep)


def _if_used(state_file: str) -> Literal["warning", "note"]:
    """A team links hosts that not everyone uses. Whoever has used one has this file."""
    return "warning" if os.path.exists(state_file) else "note"


def _codex_hooks(path: str) -> Iterator[tuple[str, str, str]]:
    """Yields the event of each of Engram's hooks, the key under which Codex keeps its trust, and the hash trusted."""
    import hashlib

    for event, groups in table_in(_settings(path), "hooks").items():
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()
        for first, group in _objects_in(groups):
            for second, handler in _objects_in(group.get("hooks")):
                if "--host codex" in str(handler.get("command")):
                    identity = group | {"event_name": name, "hooks": [{"async": False, "timeout": 600} | handler]}
                    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
                    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
                    yield event, f"{path}:{name}:{first}:{second}", f"sha256:{digest}"


def _objects_in(value: object) -> list[tuple[int, dict[str, Any]]]:
    items = enumerate(value) if isinstance(value, list) else ()
    return [(position, item) for position, item in items if isinstance(item, dict)]


def _settings(path: str) -> dict[str, Any]:
    """Reads a file of JSON or TOML. One that is absent or broken sets nothing."""
    text = text_of(path)
    if not text or not path.endswith(".toml"):
        return _parse(text) or {}
    import tomllib

    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return {}


def _parse(text: str, strict: bool = False) -> dict[str, Any] | None:
    try:
        value = json.loads(text.removeprefix("\ufeff") or "{}")
    except (ValueError, RecursionError):
        return None if strict else _parse(re.sub(_STRING_OR_COMMENT, r"\1", text, flags=re.DOTALL), strict=True)
    return value if isinstance(value, dict) else None


def _is_within(folder: str, top: str) -> bool:
    folder, top = (os.path.normcase(os.path.join(os.path.normpath(path), "")) for path in (folder, top))
    return folder.startswith(top)
