"""Every test runs under a scratch HOME, with git's personal and system settings shut out."""

import json
import os
import sys

import pytest
from support.people import Person
from support.templates import Templates

# Where downloaded models are kept is settled before HOME moves.
os.environ.setdefault("HF_HOME", os.path.expanduser("~/.cache/huggingface"))


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Skip each test at the moment that it starts a process.")


def pytest_configure(config):
    # Otherwise every run, and every worker, compiles the tests again.
    sys.dont_write_bytecode = False
    if config.getoption("quick"):
        sys.addaudithook(_skip_on_a_new_process)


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
        return project.api.promote(project.api.propose(key, text, apply=True, **options)["candidate_id"], apply=True)

    return promote
