"""Doing what Engram's messages say, through the command line in this process."""

import contextlib
import re
import shlex

from click.testing import CliRunner

from engram.cli.main import engram


def commands_in(text):
    """Lists the commands that a message puts in backquotes."""
    return [shlex.split(command) for command in re.findall(r"`((?:engram|git) [^`]+)`", text)]


def run(checkout, command, answer="A\n"):
    """Runs one printed command, answering yes, and returns what it printed."""
    if command[0] == "git":
        return checkout.git(*command[1:])
    with contextlib.chdir(checkout.path):
        result = CliRunner().invoke(engram, command[1:], input=answer, catch_exceptions=False)
    return result.output


def follow(checkout, remedy, **placeholders):
    """Runs the first command of a remedy. If that names an admin's next step, it takes that too."""
    command = [placeholders.get(word, word) for word in commands_in(remedy)[0]]
    output = run(checkout, command)
    if command[1] == "restore" and "`engram policy apply`" in output:
        output += run(checkout, ["engram", "policy", "apply"])
    return output
