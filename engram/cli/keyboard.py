"""Reading what a person types: a line, one key, or a text in their editor."""

from __future__ import annotations

import os
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from engram.approval.consent import has_terminal
from engram.errors import Refused
from engram.programs import find_program

_LONGEST_ANSWER = 2**20
_PIPE_WAIT_SECONDS = 2.0
_END_OF_INPUT = "\x04"


def read_line(prompt: str) -> str | None:
    """Reads a line from stdin, terminal or not, and returns None at the end of input."""
    click.echo(prompt, nl=False, err=True)
    line = sys.stdin.buffer.readline(_LONGEST_ANSWER) if sys.stdin else b""
    if not line or not has_terminal():
        click.echo(err=True)
    return line.decode("utf-8-sig", errors="surrogateescape") if line else None


def has_input() -> bool:
    """Says whether an answer may come. A script's stdin can stay open and silent for ever."""
    if sys.stdin is None:
        return False
    if has_terminal():
        return True
    # Windows cannot wait on a pipe in this way, and a stand-in for stdin may be no file at all.
    with suppress(OSError, ValueError):
        if not select.select([sys.stdin], [], [], _PIPE_WAIT_SECONDS)[0]:
            return False
    peek = getattr(sys.stdin.buffer, "peek", None)
    return bool(peek(1)) if peek else True


def read_key(prompt: str) -> str | None:
    """Reads one key, in lower case, and returns None at the end of input. With no terminal, each line is a key."""
    if not has_terminal():
        line = read_line(prompt)
        return None if line is None else line.strip().lower()
    with _single_keys():
        click.echo(prompt, nl=False, err=True)
        key = _next_key()
    click.echo(key if key.isprintable() else "", err=True)
    return None if key in ("", _END_OF_INPUT) else key.lower()


def edit_text(text: str, extension: str) -> str:
    """Opens a text in the person's editor, and returns it as they left it."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not editor and sys.platform == "win32":
        # Left to itself, Windows would look in the current folder first.
        editor = f'"{find_program("notepad")}"'
    try:
        edited = click.edit(text.encode(errors="surrogateescape"), editor, extension=extension, require_save=False)
    except click.ClickException as error:
        raise Refused(f"{error.message}. Set EDITOR to an editor that works.") from None
    return (edited or b"").decode("utf-8-sig", errors="surrogateescape")


def _next_key() -> str:
    if sys.platform == "win32":
        return click.getchar()
    descriptor = sys.stdin.fileno()
    key = os.read(descriptor, 1)
    # Enter after a key is a habit, and must not answer for the next candidate.
    while key in (b"\r", b"\n"):
        key = os.read(descriptor, 1)
    # The up arrow sends ESC [ A, and that A is no approval.
    if key == b"\x1b":
        while select.select([descriptor], [], [], 0.05)[0] and os.read(descriptor, 32):
            pass
    return key.decode(errors="replace")


@contextmanager
def _single_keys() -> Iterator[None]:
    """Has the terminal pass on each key at once. click.getchar does too, but drops keys that were typed ahead."""
    if sys.platform == "win32":
        yield
        return
    import termios
    import tty

    descriptor = sys.stdin.fileno()
    settings = termios.tcgetattr(descriptor)
    try:
        tty.setcbreak(descriptor, termios.TCSANOW)
        yield
    finally:
        termios.tcsetattr(descriptor, termios.TCSANOW, settings)
