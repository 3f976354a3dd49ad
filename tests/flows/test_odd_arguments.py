"""No argument of any command ends in a traceback, a steered terminal or a broken store."""

import io
import sys

import click
import pytest
from command_reference import leaves

from engram.cli import main

ODD = ["", " ", ".", "\udcff", "\x1b[2J'\"%s{0}*[\\", "9" * 30, "x" * 5000, "../..\n--a"]
# These start an editor, a server or scenarios of their own.
APART = ("engram edit", "engram mcp", "engram hook", "engram demo")


def takes_text(parameter):
    return parameter.expose_value and not getattr(parameter, "is_flag", False) and not is_choice(parameter)


def is_choice(parameter):
    return isinstance(parameter.type, click.Choice)


def command_line(context, varied, value, usual):
    options, arguments = [], []
    for parameter in context.command.params:
        given = parameter.type.choices[0] if is_choice(parameter) else usual.get(parameter.name, "The queue is Kafka.")
        given = value if parameter is varied else given
        if isinstance(parameter, click.Argument):
            arguments += [given] * (parameter.required or parameter is varied or parameter.name in usual)
        elif parameter.required or parameter is varied:
            options.append(f"{parameter.opts[-1]}={given}")
        elif parameter.name in ("force", "apply"):
            options.append(f"--{parameter.name}")
    return [*context.command_path.split(), *options, "--", *arguments]


@pytest.mark.parametrize(
    "context",
    [c for c in leaves() if c.command_path not in APART and any(map(takes_text, c.command.params))],
    ids=lambda context: context.command_path,
)
def test_odd_values(approver, colleague, tmp_path, monkeypatch, capfd, context):
    # Deep enough that `../..` stays in the scratch folder.
    project = approver.new_repository(tmp_path / "a" / "b" / "project")
    monkeypatch.chdir(project.path)
    main.engram.main(["init"], standalone_mode=False)
    usual = {
        "id": project.api.save("knowledge", "The cache is Redis 7.", force=True).written[0],
        "candidate_id": project.api.propose("logs", "Logs are kept for 30 days.", apply=True).candidate_id,
        "type": "knowledge",
        "name": "newcomer",
        "text": "TYPE: knowledge | TEXT: The queue is Kafka.",
    } | ({"key": colleague.public_key} if "keys" in context.command_path else {})
    log = approver.home / "engram" / "cache" / "last-error.log"
    for parameter in filter(takes_text, context.command.params):
        for value in ODD:
            monkeypatch.setattr(sys, "argv", command_line(context, parameter, value, usual))
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
            main._run()
            assert not log.exists(), f"{parameter.name}={value[:30]!r}\n{log.read_text()[-900:]}"
            assert "\x1b" not in "".join(capfd.readouterr()), parameter.name
    assert project.api.verify().ok
