"""Runs `engram` without starting Python again, which is nine tenths of what a command costs.

A launcher is an interpreter that has imported Engram and run nothing. It forks once for each command. So a command has
its own folder, environment, pipes and exit status, and sees nothing of an earlier command or of a test's patches.
"""

import atexit
import gc
import importlib
import itertools
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection

TIMEOUT = 300
# Python reads these once, as it starts.
_READ_AT_START = ("PYTHON", "LC_", "LANG", "TZ")
# A host starts these, and how they start and end is part of what is tested.
_STARTED_BY_HOSTS = {"hook", "--hook", "mcp"}
# Few commands need these, and they would make every fork slower.
_HEAVY_LIBRARIES = ("mcp", "pydantic", "anyio", "starlette", "uvicorn", "numpy", "onnxruntime", "tokenizers")

_launchers = {}
# Two launchers take turns. Each has its own hash seed, so a result that depends on the order of a set still shows.
_turns = itertools.cycle((0, 1))


def _start_settings(environment):
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}


def can_run(arguments, environment, usual_environment):
    """Tells whether a fork would behave as a new interpreter does. Tests that use threads want true races."""
    return (
        sys.platform == "linux"
        and threading.current_thread() is threading.main_thread()
        and _STARTED_BY_HOSTS.isdisjoint(arguments[:1])
        and _start_settings(environment) == _start_settings(usual_environment)
    )


def run(arguments, folder, environment, stdin):
    """Returns what `subprocess.run` would, in text mode."""
    key = (next(_turns), *sorted(_start_settings(environment).items()))
    # It is put back only after a whole exchange, so that an interrupted test cannot confuse the next.
    connection = _launchers.pop(key, None) or _start(environment)
    (their_input, our_input), (our_output, their_output), (our_errors, their_errors) = os.pipe(), os.pipe(), os.pipe()
    connection.send((arguments, str(folder), {name: os.fspath(value) for name, value in environment.items()}))
    with socket.socket(fileno=os.dup(connection.fileno())) as channel:
        socket.send_fds(channel, [b"."], [their_input, their_output, their_errors])
    for descriptor in (their_input, their_output, their_errors):
        os.close(descriptor)
    with ThreadPoolExecutor() as pool:
        writing, errors = pool.submit(_write, our_input, stdin), pool.submit(_read, our_errors)
        output = _read(our_output)
    status = connection.recv()
    _launchers[key] = connection
    writing.result()
    return subprocess.CompletedProcess(["engram", *arguments], status, output, errors.result())


def _write(descriptor, text):
    with suppress(BrokenPipeError), open(descriptor, "w", encoding="utf-8", errors="surrogateescape") as pipe:
        pipe.write(text or "")


def _read(descriptor):
    with open(descriptor, encoding="utf-8", errors="surrogateescape") as pipe:
        return pipe.read()


def _start(environment):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        # Its streams are pipes, as a command's are, so that Python sets them up in the same way.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(command, env=environment, cwd=os.sep, pass_fds=[theirs.fileno()], **pipes)
        connection = Connection(ours.detach())
    atexit.register(process.communicate)
    atexit.register(connection.close)
    try:
        connection.recv()
    except EOFError:
        raise RuntimeError(f"Engram cannot be imported:\n{process.stderr.read().decode()}") from None
    return connection


def _import_engram():
    import engram

    sys.modules.update(dict.fromkeys(_HEAVY_LIBRARIES))
    for module in pkgutil.walk_packages(engram.__path__, "engram."):
        # A command that needs such a module imports it itself, and meets any error there.
        with suppress(ImportError):
            importlib.import_module(module.name)
    for name in _HEAVY_LIBRARIES:
        del sys.modules[name]
    for name in ("jsonschema", "ruamel.yaml", "frontmatter", "sshsig"):
        importlib.import_module(name)


def _serve(connection):
    gc.disable()
    _import_engram()
    gc.freeze()
    gc.enable()
    connection.send("ready")
    channel = socket.socket(fileno=os.dup(connection.fileno()))
    while True:
        try:
            request = connection.recv()
        except EOFError:
            os._exit(0)
        _, streams, _, _ = socket.recv_fds(channel, 1, 3)
        child = os.fork()
        for number, descriptor in enumerate(streams):
            if not child:
                os.dup2(descriptor, number)
            os.close(descriptor)
        if not child:
            connection.close()
            channel.close()
            _become_command(*request)
        connection.send(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _become_command(arguments, folder, environment):
    from engram.__main__ import main

    signal.alarm(TIMEOUT)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.argv = [sys.modules["engram.__main__"].__file__, *arguments]
    status = 0
    try:
        main()
    except SystemExit as ending:
        if not isinstance(ending.code, int | None):
            raise
        status = ending.code or 0
    # Taking every module apart would cost more than the command did.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
