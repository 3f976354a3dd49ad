"""Interrupting an approval at any of its writes, from outside: in a forked child, through an audit hook."""

import errno
import gc
import os
import shutil
import signal
import sys
import traceback
from contextlib import contextmanager
from pathlib import Path

import pytest

import engram
from engram.errors import EngramError

FINISHED, FAILED_CLEARLY, KILLED = 0, 1, -9
_CHANGES = {"os.rename": 1, "os.link": 1, "os.remove": 0, "os.rmdir": 0, "os.mkdir": 0}
_WRITING_COMMANDS = {"init", "unpack-objects", "update-index", "update-ref", "branch", "--local"}

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def start(checkout, work, on_write):
    """Runs `work()` in a child, which calls `on_write(event, target)` just before each write."""
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    watched = (str(checkout.path), str(checkout.person.home))
    busy = False

    def hook(event, arguments):
        nonlocal busy
        if not busy and (target := _target_of(event, arguments, watched)):
            busy = True
            try:
                on_write(event, target)
            finally:
                busy = False

    # An SQLite connection must not cross a fork.
    gc.collect()
    if child := os.fork():
        return child
    status = 70
    try:
        os.setpgrp()
        sys.addaudithook(hook)
        work()
        status = FINISHED
    except (EngramError, OSError):
        status = FAILED_CLEARLY
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def run(checkout, work, on_write):
    return finish(start(checkout, work, on_write))


def finish(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def die(event="", target=""):
    if event == "open":
        # The worst moment: the file is there, and empty.
        Path(target).write_bytes(b"")
    os.kill(os.getpid(), signal.SIGKILL)


def run_out_of_space(event, target):
    # Renaming and deleting take none.
    if event not in ("os.rename", "os.remove", "os.rmdir"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), target)


def from_write(number, fault):
    """Lets `number` writes pass."""
    passing = iter(range(number))
    return lambda event, target: next(passing, None) is None and fault(event, target)


def once_at(part, action):
    """At the first write whose target, a path or a git command, holds `part`."""
    pending = [action]
    return lambda event, target: part in target and pending and pending.pop()()


def kill_at(checkout, part, work):
    assert run(checkout, work, once_at(part, die)) == KILLED


@contextmanager
def paused_at(checkout, part, work):
    child = start(checkout, work, once_at(part, lambda: os.kill(os.getpid(), signal.SIGSTOP)))
    assert os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])
    try:
        yield
    finally:
        os.kill(child, signal.SIGCONT)
        status = finish(child)
    assert status == FINISHED


def snapshot(checkout, folder):
    """Returns a function that puts the checkout and the home back as they are now."""
    gc.collect()
    shutil.rmtree(checkout.path / ".git" / "hooks")
    copies = {checkout.path: folder / "checkout", checkout.person.home: folder / "home"}
    for original, copy in copies.items():
        shutil.copytree(original, copy)

    def restore():
        gc.collect()
        for original, copy in copies.items():
            shutil.rmtree(original)
            shutil.copytree(copy, original)

    return restore


def served(checkout):
    """The texts that a search finds. The tests' memories all name a service."""
    return {hit.text for hit in engram.Engram.open(checkout.path).search("service", limit=100).hits}


def assert_settled(checkout):
    """The store verifies, git's three views of it agree, and nothing is left to clean up."""
    assert not checkout.api.verify().problems
    personal = checkout.person.home / "engram" / "personal"
    for repository in (checkout.path, *([personal] if (personal / "traces").exists() else [])):
        assert checkout.git("-C", repository, "status", "--porcelain") == ""
        left = ("*.lock", "refs/**/*.lock", "objects/*/*.lock", "engram/journal*")
        assert [path for pattern in left for path in (repository / ".git").glob(pattern)] == []


def _target_of(event, arguments, watched):
    if event == "subprocess.Popen":
        return " ".join(arguments[1]) if _WRITING_COMMANDS & set(arguments[1]) else None
    if event == "open":
        path = arguments[0] if arguments[2] & (os.O_WRONLY | os.O_RDWR) else None
    else:
        path = arguments[_CHANGES[event]] if event in _CHANGES else None
    if path is None or isinstance(path, int):
        return None
    path = os.fsdecode(path)
    # Whether a folder named after a hash is new is chance, which would renumber the writes from run to run.
    is_counted = event != "os.mkdir" or not (os.path.isdir(path) or len(os.path.basename(path)) == 2)
    return path if path.startswith(watched) and is_counted else None
