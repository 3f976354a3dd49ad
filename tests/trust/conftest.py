from contextlib import contextmanager

import pytest
from support.forgery import Forger, Key, served


@pytest.fixture
def forger(project):
    return Forger(project)


@pytest.fixture
def member():
    return Key("member")


@pytest.fixture
def stranger():
    return Key("stranger")


@pytest.fixture
def save(project, monkeypatch, tmp_path):
    """Approves a memory through Engram, with the approver's key or another, and returns its id."""

    def save(text, by=None, **options):
        with monkeypatch.context() as patch:
            if by:
                patch.setenv("ENGRAM_KEY", by.save(tmp_path))
            [identifier] = project.api.save("knowledge", text, force=True, **options).written
        return identifier

    return save


@pytest.fixture
def port(project, save):
    """The id of an approved memory that the index already holds."""
    identifier = save("The staging port is 8080.")
    assert served(project, "port") == ["The staging port is 8080."]
    return identifier


@pytest.fixture
def signing_as(monkeypatch, tmp_path):
    """A context in which Engram signs with another key."""

    @contextmanager
    def signing_as(key):
        with monkeypatch.context() as patch:
            patch.setenv("ENGRAM_KEY", key.save(tmp_path))
            yield

    return signing_as
