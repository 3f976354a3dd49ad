"""Installs the makers' own agent hosts, runs each against a stand-in model, and prints the table of docs/agents.md.

It needs git, ssh-keygen, and Node 22 or later with npm, on Linux or macOS. Only the installing uses the network.
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import click
from programs import PROGRAMS, Program
from scenario import CHECKS, Trial

from engram.formats.marked_block import MarkedBlock

_TOP = Path(__file__).resolve().parents[2]
_TABLE = MarkedBlock("<!-- make hosts: begin -->", "<!-- make hosts: end -->")
_CELLS = {True: "yes", False: "**no**", None: "in `review`"}
_DEFAULT_FOLDER = _TOP / ".venv" / "hosts"


@click.command(help=__doc__)
@click.argument("names", metavar="[HOST]...", nargs=-1, type=click.Choice(list(PROGRAMS)))
@click.option("--installed", type=click.Path(exists=True, path_type=Path), help="An npm prefix that has the hosts.")
@click.option("--write", is_flag=True, help="Put the table into docs/agents.md.")
def main(names: tuple[str, ...], installed: Path | None, write: bool) -> None:
    if write and names:
        raise click.UsageError("The table has every host, so --write takes no names.")
    programs = [PROGRAMS[name] for name in names or PROGRAMS]
    prefix = installed.resolve() if installed else install(programs)
    rows = [["Host", *CHECKS], ["---"] * (1 + len(CHECKS))]
    has_failed = False
    for program in programs:
        click.echo(f"Running {program.title}", err=True)
        results = run(program, prefix)
        version = json.loads((prefix / "node_modules" / program.package / "package.json").read_text())["version"]
        rows.append([f"{program.title} {version}", *(_CELLS[results[check]] for check in CHECKS)])
        has_failed = has_failed or False in results.values()
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    click.echo(table)
    if write:
        page = _TOP / "docs" / "agents.md"
        page.write_text(_TABLE.put(page.read_text(), f"{_TABLE.begin}\n\n{table}\n\n{_TABLE.end}", page.name))
    raise SystemExit(1 if has_failed else 0)


def install(programs: list[type[Program]]) -> Path:
    _DEFAULT_FOLDER.mkdir(parents=True, exist_ok=True)
    # These two put their program in place with an install script, which newer versions of npm run only if it is listed.
    allowed = {PROGRAMS[name].package: True for name in ("claude", "opencode")}
    (_DEFAULT_FOLDER / "package.json").write_text(json.dumps({"allowScripts": allowed}))
    packages = [f"{program.package}@latest" for program in programs]
    command = [locate("npm"), "install", "--no-fund", "--no-audit", "--prefix", str(_DEFAULT_FOLDER), *packages]
    if subprocess.run(command, stdout=2).returncode:
        raise SystemExit("npm could not install the hosts. They need Node 22 or later.")
    return _DEFAULT_FOLDER


def run(program: type[Program], prefix: Path) -> dict[str, bool | None]:
    _DEFAULT_FOLDER.mkdir(parents=True, exist_ok=True)
    # Codex refuses a HOME in the system's temporary folder. The project is there, away from this repository's guidance.
    with (
        tempfile.TemporaryDirectory(dir=_DEFAULT_FOLDER, ignore_cleanup_errors=True) as home,
        tempfile.TemporaryDirectory() as project,
    ):
        # These are linked one by one, since their own folders may also hold an Engram.
        tools = Path(home, "bin")
        tools.mkdir()
        for name in ("node", "git", "ssh-keygen"):
            (tools / name).symlink_to(locate(name))
        path = os.pathsep.join([str(prefix / "node_modules" / ".bin"), str(tools), os.defpath])
        trial = Trial(program, Path(home), Path(project).resolve(), path)
        results = trial.run()
    if False in results.values():
        click.echo(trial.log, err=True)
    return results


def locate(name: str) -> str:
    found = shutil.which(name)
    if not found:
        raise SystemExit(f"`{name}` is not on PATH. Install it, and try again.")
    return found


if __name__ == "__main__":
    main()
