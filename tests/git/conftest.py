import subprocess

import pytest
from support.teams import PORT, branch, save


@pytest.fixture
def agent(approver, tmp_path_factory):
    """An ssh-agent of the approver's, which holds nothing yet."""
    socket = tmp_path_factory.mktemp("a") / "s"
    # It must never open a dialog on the desktop of whoever runs the tests.
    environment = approver.environment | {"SSH_ASKPASS_REQUIRE": "never"}
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE, env=environment) as process:
        process.stdout.readline()
        approver.environment["SSH_AUTH_SOCK"] = str(socket)
        yield
        process.terminate()


@pytest.fixture
def port(project):
    """A memory on main, with the checkout on a branch `feature`."""
    identifier = save(project, PORT)
    branch(project, "feature")
    return identifier
