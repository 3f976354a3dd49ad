"""A hook as a whole process: one reply on stdout, before the host's patience runs out."""

import os
import sys
import threading
from contextlib import suppress

from engram.agents import hooks
from engram.agents.hook_formats import FORMATS
from engram.text import printable


def linked_call(arguments: list[str]) -> hooks.Call | None:
    """What follows `engram hook`, if it is spelt as `link` writes it. Any other spelling is for click to read."""
    match arguments:
        case [event, "--host", host]:
            call = hooks.Call(event, host)
        case [event, "--host", host, "--identity", identity]:
            call = hooks.Call(event, host, identity)
        case _:
            return None
    return call if event in hooks.DEADLINES and host in FORMATS else None


def serve(call: hooks.Call) -> None:
    answering = threading.Lock()

    def give_up() -> None:
        with answering:
            try:
                write(hooks.too_slow(call))
            finally:
                os._exit(0)

    deadline = threading.Timer(hooks.DEADLINES[call.event], give_up)
    deadline.daemon = True
    deadline.start()
    # A host passes on the person's Ctrl-C, and no longer wants an answer.
    with suppress(KeyboardInterrupt):
        reply = hooks.answer(call, sys.stdin.buffer if sys.stdin and not sys.stdin.isatty() else None)
        answering.acquire()
        write(reply)


def write(reply: hooks.Reply) -> None:
    _send(1, reply.output)
    if reply.problem:
        _send(2, f"Warning: {printable(reply.problem)}")


def _send(descriptor: int, line: str) -> None:
    # Hosts speak UTF-8, whatever the locale. Not through sys.stdout, whose flush at exit fails if the host has gone.
    with suppress(OSError), open(descriptor, "wb", closefd=False) as stream:
        stream.write(line.encode(errors="replace") + b"\n")
