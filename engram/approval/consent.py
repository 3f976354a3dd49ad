"""Consent, read once from a caller's arguments into a value that every command can rely on."""

from __future__ import annotations

import sys
from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from engram.agent_shell import in_agent_shell
from engram.errors import Refused

if TYPE_CHECKING:
    from engram.approval.plan import Plan
    from engram.gates.reply import Answer


class Via(StrEnum):
    """How a receipt says that consent came."""

    PROMPT = "prompt"
    PIPED = "piped"
    WEB = "web"
    CHAT = "chat"
    FORCE = "force"
    PROMOTE = "promote"
    MCP = "mcp"
    AUTOSAVE = "autosave"
    INIT = "init"


class Intent(StrEnum):
    """What the caller wants done with a plan."""

    # A dry run, or a call with nobody to ask.
    PREVIEW = "preview"
    ASK = "ask"
    APPROVE = "approve"
    CANCEL = "cancel"
    # The reply was neither a yes nor a no.
    REVISE = "revise"


class ConsentOptions(TypedDict, total=False):
    """The keyword arguments of every method that asks first. With none of force, reply and ask, nothing is written."""

    force: bool
    dry_run: bool
    expect: str | None
    reply: str | None
    # Shows the plan to a person and returns their answer.
    ask: Callable[[Plan], Answer] | None
    # How the receipt describes an answer that came through `ask`.
    via: str


class Consent(NamedTuple):
    """Checked consent. `read_consent` makes one from a caller's arguments, and `Consent()` only previews."""

    intent: Intent = Intent.PREVIEW
    # The caller asked for a dry run, so not even the note is kept.
    dry_run: bool = False
    expect: str | None = None
    ask: Callable[[Plan], Answer] | None = None
    via: Via = Via.PROMPT
    # The rest is set only by Engram's own commands, and never from a caller's arguments.
    # The key to sign with, if not the configured one.
    key: str | None = None
    # This is autosave, or an MCP server with --allow-promote, which sign even where a host's variables are set.
    set_up_by_person: bool = False
    # This is `save-session --force`, which the person can allow in a chat before there is any plan.
    forces_session: bool = False
    # This is `engram yes`, typed under a preview that had the hints.
    saw_hints: bool = False

    @property
    def may_write(self) -> bool:
        """Says whether this call can still end in an approval."""
        return self.intent in (Intent.ASK, Intent.APPROVE)


def read_consent(options: ConsentOptions) -> Consent:
    """Checks a caller's consent arguments, before anything else is done."""
    _check_types(options)
    dry_run = bool(options.get("dry_run"))
    expect, reply, ask = options.get("expect"), options.get("reply"), options.get("ask")
    via = read_via(options.get("via") or Via.PROMPT)
    intent = Intent.ASK if ask else Intent.PREVIEW
    if reply is not None:
        from engram.gates.reply import read_reply

        # In an agent's shell, the record of the chat knows which plan the person saw.
        if not expect and not in_agent_shell():
            raise Refused("--reply needs --expect DIGEST, from the preview that the person saw. Use --dry-run for one.")
        intent, via = Intent(read_reply(reply)), Via.CHAT
    elif options.get("force"):
        intent, via = Intent.APPROVE, Via.FORCE
    if dry_run and intent in (Intent.ASK, Intent.APPROVE):
        intent = Intent.PREVIEW
    return Consent(intent, dry_run, expect, ask, via)


def read_via(word: str) -> Via:
    """Returns the way of consenting that a word names, and refuses any other word."""
    try:
        return Via(word)
    except ValueError:
        raise Refused(f"`via` is one of {', '.join(Via)}, not {word!r}.") from None


def has_terminal() -> bool:
    """Says whether a person can type an answer."""
    if sys.stdin is None or not sys.stdin.isatty():
        return False
    if sys.platform == "win32":
        # Windows calls NUL a terminal too. Only a real console has a mode.
        import ctypes
        import msvcrt

        handle = ctypes.c_void_p(msvcrt.get_osfhandle(sys.stdin.fileno()))
        return bool(ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(ctypes.c_ulong())))
    return True


def _check_types(options: ConsentOptions) -> None:
    for name, value in options.items():
        if name not in ConsentOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if value is None:
            continue
        # The text "no" is true in Python.
        if name in ("force", "dry_run") and value not in (True, False):
            raise Refused(f"`{name}` is True or False, not {value!r}.")
        if name in ("expect", "reply") and not isinstance(value, str):
            raise Refused(f"`{name}` is text, not {value!r}.")
        if name == "ask" and not callable(value):
            raise Refused("`ask` is a function that takes a plan and returns an Answer.")
