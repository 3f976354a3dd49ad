import shlex

import pytest
from click.testing import CliRunner

from engram.cli.main import engram as command_line


@pytest.fixture
def engram(project, monkeypatch):
    """Runs a command line in this process, in the project, with `typed` on stdin."""
    monkeypatch.chdir(project.path)

    def run(line, typed=""):
        return CliRunner().invoke(command_line, shlex.split(line), input=typed)

    return run


@pytest.fixture
def queue(project):
    """Puts texts in the inbox as an agent would, in order, and returns their ids."""

    def queue(*texts, **options):
        options = {"scope": "team", "actor": "agent", **options}
        return [project.api.propose("", text, apply=True, **options).candidate_id for text in texts]

    return queue
