"""Every test runs under a scratch HOME, with git's personal and system settings shut out."""

import gc
import json
import os
import re
import sys
import tempfile
from pathlib import Path

import pytest
from support.people import Person
from support.templates import Templates

from engram.git.location import is_checkout, is_store

# What git, Engram or a host would find in a folder above a test's own, besides a repository or a store.
_SEEN_FROM_BELOW = (".agents/.engram", ".agents/engram.json", "CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
_IN_MEMORY = "/dev/shm"

# Where downloaded models are kept is settled before HOME moves.
os.environ.setdefault("HF_HOME", os.path.expanduser("~/.cache/huggingface"))


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Skip each test at the moment that it starts a process.")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    _choose_temporary_folder(config)
    # Otherwise every run, and every worker, compiles the tests again.
    sys.dont_write_bytecode = False
    if config.getoption("quick"):
        sys.addaudithook(_skip_on_a_new_process)


def pytest_collection_finish():
    # The collected tests and their imports last to the end, so no sweep for garbage need look through them.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


def _choose_temporary_folder(config):
    """Moves the tests out of any repository, store or guidance that lies around the temporary folder.

    Engram is right to heed those, and many tests are about a folder that has none. They also leave a path with a space
    in it, since they put their own paths into shell commands and expect them, unquoted, in messages.
    """
    places = [tempfile.gettempdir(), "/tmp", "/var/tmp", _IN_MEMORY]
    # The tests make and delete some 100,000 files, which can take a disk minutes.
    if "TMPDIR" not in os.environ and _can_hold_the_tests(_IN_MEMORY):
        places.insert(0, _IN_MEMORY)
    usable = [place for place in places if os.access(place, os.W_OK) and _stands_alone(place)]
    if not usable:
        raise pytest.UsageError("Set TMPDIR to a plain path with no repository, store or CLAUDE.md in or above it.")
    tempfile.tempdir = os.environ["TMPDIR"] = os.path.realpath(usable[0])
    if config.option.basetemp and not _stands_alone(Path(config.option.basetemp).resolve().parent):
        config.option.basetemp = None


def _can_hold_the_tests(place):
    """A container's shared memory is often small, and may not run programs such as git's hooks."""
    if sys.platform != "linux" or not os.path.isdir(place):
        return False
    status = os.statvfs(place)
    return not status.f_flag & os.ST_NOEXEC and status.f_bavail * status.f_frsize >= 8 * 2**30


def _stands_alone(place):
    place = Path(place).resolve()
    if re.search(r"[^\w/\\:.-]", str(place), re.ASCII):
        return False
    return not any(
        is_checkout(folder) or is_store(folder) or any(os.path.lexists(folder / name) for name in _SEEN_FROM_BELOW)
        for folder in (place, *place.parents)
    )


def _skip_on_a_new_process(event, _):
    # pytest sets this variable only while a test or its fixtures run.
    if event in ("subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn") and "PYTEST_CURRENT_TEST" in os.environ:
        pytest.skip("it needs a new process")


@pytest.fixture(autouse=True)
def approver(tmp_path_factory, monkeypatch):
    """The person whom this process acts as."""
    person = Person(tmp_path_factory.mktemp("home"), "approver")
    for name in set(os.environ) - set(person.environment):
        monkeypatch.delenv(name)
    for name, value in person.environment.items():
        monkeypatch.setenv(name, value)
    return person


@pytest.fixture
def colleague(tmp_path_factory):
    """A second person, with a HOME and a key of their own, whom no store trusts yet."""
    return Person(tmp_path_factory.mktemp("home"), "colleague")


@pytest.fixture(scope="session")
def templates(tmp_path_factory):
    return Templates(tmp_path_factory.mktemp("templates"))


@pytest.fixture
def repo(approver, tmp_path, templates):
    """The approver's repository, with one commit and no store."""
    return templates.repository(approver, tmp_path / "project")


@pytest.fixture
def project(repo, templates):
    """The approver's repository, with a store."""
    templates.init(repo)
    return repo


@pytest.fixture
def remember(project, tmp_path):
    """Approves memories given as the lines of an import, with the ids that the test chose."""

    def remember(*memories):
        path = tmp_path / "memories.jsonl"
        path.write_text("".join(json.dumps({"type": "knowledge", **memory}) + "\n" for memory in memories))
        plan = project.api.import_(path, force=True)
        assert len(plan.written) == len(memories), [item.blocked for item in plan.candidates]

    return remember


@pytest.fixture
def promote(project):
    def promote(key, text, **options):
        return project.api.promote(project.api.propose(key, text, apply=True, **options).candidate_id, apply=True)

    return promote
