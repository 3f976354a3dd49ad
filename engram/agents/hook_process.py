"""A hook as a whole process: one reply on stdout, before the host's patience runs out."""

import _thread
import os
import sys
import time

from engram.agents import hooks
from engram.agents.hook_formats import HOSTS


def linked_call(arguments: list[str]) -> hooks.Call | None:
    """Reads what follows `engram hook`, if it is spelt as `link` writes it. Any other spelling is for click."""
    match arguments:
        case [event, "--host", host]:
            call = hooks.Call(event, host)
        case [event, "--host", host, "--identity", identity]:
            call = hooks.Call(event, host, identity)
        case _:
            return None
    return call if event in hooks.DEADLINES and host in HOSTS else None


def serve(call: hooks.Call) -> None:
    # `threading` would be a twentieth of an idle hook to import.
    answering = _thread.allocate_lock()

    def give_up() -> None:
        time.sleep(hooks.DEADLINES[call.event])
        with answering:
            try:
                write(hooks.too_slow(call))
            finally:
                os._exit(0)

    _thread.start_new_thread(give_up, ())
    try:
        reply = hooks.answer(call, sys.stdin.buffer if sys.stdin and not sys.stdin.isatty() else None)
        answering.acquire()
        write(reply)
    except KeyboardInterrupt:
        # A host passes on the person's Ctrl-C, and no longer wants an answer.
        return


def write(reply: hooks.HookReply) -> None:
    _send(1, reply.output)
    if reply.problem:
        from engram.text import printable

        _send(2, f"Warning: {printable(reply.problem)}")


def _send(descriptor: int, line: str) -> None:
    # Hosts speak UTF-8, whatever the locale. Not through sys.stdout, whose flush at exit fails if the host has gone.
    try:
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(line.encode(errors="replace") + b"\n")
    except OSError:
        return
