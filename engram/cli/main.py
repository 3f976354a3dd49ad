"""The entry point and the table of commands, which are loaded on demand inside one error boundary."""

from __future__ import annotations

import errno
import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from engram import __version__, home, progress
from engram.cli.output import print_json, progress_bar, warn
from engram.errors import EngramError
from engram.text import one_line, write_atomically

# A bug has sysexits.h's EX_SOFTWARE, so that a script never takes one for a failed check.
_BUG = 70
_INTERRUPTED = 130
_PIPE_CLOSED = 141
_EVERY_COMMAND = "engram.help_all"


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = ALIASES.get(cmd_name, cmd_name)
        if name not in COMMANDS:
            return None
        attribute = name.replace("-", "_")
        module = next(module for module, names in MODULES.items() if name in names)
        attributes = vars(import_module(f"engram.cli.{module}"))
        command: click.Command = attributes.get(f"{attribute}_") or attributes[attribute]
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in (*COMMANDS, *ALIASES) and not args[0].startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            close = get_close_matches(args[0].lower(), COMMANDS, n=2)
            advice = f" Did you mean {' or '.join(close)}?" if close else ""
            ctx.fail(f"There is no command `{args[0]}`.{advice}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if not ctx.meta.get(_EVERY_COMMAND):
            with formatter.section("Commands"):
                formatter.write_dl(list(EVERYDAY.items()))
            formatter.write_paragraph()
            formatter.write_text('Example: engram save "Never deploy on Fridays."')
            formatter.write_text("For one command: engram COMMAND --help. For the rest: engram --help-all")
            return
        for title, names in SECTIONS.items():
            rows = []
            for name in names:
                command = self.get_command(ctx, name)
                assert command
                rows.append((name, command.get_short_help_str(76)))
            with formatter.section(title):
                formatter.write_dl(rows)


def _show_every_command(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        context.meta[_EVERY_COMMAND] = True
        click.echo(context.get_help())
        context.exit()


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option("--store", metavar="PATH", help="The store to use, in place of the nearest one (ENGRAM_STORE).")
@click.version_option(__version__, prog_name="engram")
@click.option(
    "--help-all",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_every_command,
    help="Show every command.",
)
def engram(store: str | None) -> None:
    """Memory for AI agents: Markdown files in git, approved and signed by people."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows writes to a pipe in the ANSI code page, which would garble a preview that an agent passes on.
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    if sys.stderr and sys.stderr.isatty():
        progress.show_with(progress_bar)
    try:
        status = _run()
        sys.stdout.flush()
    except BrokenPipeError:
        # Otherwise Python complains again as it flushes on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = _PIPE_CLOSED
    sys.exit(status)


def _run() -> int:
    try:
        return engram.main(prog_name="engram", standalone_mode=False) or 0
    except (click.Abort, KeyboardInterrupt):
        return _INTERRUPTED
    except click.ClickException as error:
        error.show()
        return _failed(error.format_message(), error.exit_code, shown=True)
    except EngramError as error:
        return _failed(str(error), error.exit_status)
    except BrokenPipeError:
        raise
    except UnicodeEncodeError as error:
        return _failed(f"`{error.object[:80]}` is not UTF-8 text. Retype it, or rename the file.", 2)
    except OSError as error:
        return _failed(_describe_os_error(error), 1)
    except Exception as error:
        return _failed(f"Engram met a bug ({type(error).__name__}). Please report it, with {_log_traceback()}.", _BUG)


def _describe_os_error(error: OSError) -> str:
    name = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes) else "A file"
    cause = f"{one_line(name)}: {error.strerror or error}."
    if error.errno not in (errno.EROFS, errno.EACCES):
        return f"{cause} Fix that, then try again."
    if name.startswith((home.data_path(), home.cache_path())) or home.data_path().startswith(name + os.sep):
        return f"{cause} Engram keeps your own files there. Make it writable, or set ENGRAM_HOME to a folder that is."
    if error.errno == errno.EROFS:
        return f"{cause} In an agent's sandbox, use the memory_propose tool, or have a person run this outside it."
    return f"{cause} Fix its permissions, then try again."


def _failed(message: str, status: int, shown: bool = False) -> int:
    if not shown:
        warn(message, label="Error", colour="red")
    if "--json" in sys.argv:
        print_json({"ok": False, "error": message})
    return status


def _log_traceback() -> str:
    import traceback

    path = home.cache_path("last-error.log")
    try:
        home.make_cache_folder()
        write_atomically(path, traceback.format_exc().encode(errors="replace"), mode=0o600)
    except OSError:
        return "the command that you ran"
    return path


# Every command, by its section of the help.

# `engram --help` shows only these, and says what each is for without importing it.
EVERYDAY = {
    "init": "Start here: make a store, and connect your agents.",
    "learn": "Find what you keep telling your agents.",
    "review": "Approve, edit or reject what was proposed.",
    "save": "Remember one thing.",
    "observe": "List what a note or a chat might teach.",
    "save-session": "Remember what a note or a chat taught.",
    "search": "Find memory by plain words.",
    "list": "List what is remembered.",
    "edit": "Correct a memory.",
    "undo": "Take back the last approval.",
    "status": "See whether anything needs you.",
    "stats": "See what your rules did.",
}
SECTIONS = {
    "Everyday": tuple(EVERYDAY),
    "Looking": ("show", "explain", "log", "graph", "stale", "report"),
    "Correcting": ("archive", "revert", "forget", "restore", "reject", "confirm", "deduplicate"),
    "Agents": ("link", "load", "take-control", "autosave", "unlink", "mcp", "hook"),
    "Teams": (
        "verify",
        "keys",
        "endorse",
        "trust",
        "ci",
        "install-hooks",
        "repair",
        "sync",
        "upstream",
    ),
    "Governance": (
        "policy",
        "actor",
        "classify",
        "propose",
        "promote",
        "withdraw",
        "conflicts",
        "resolve",
        "audit",
    ),
    "Upkeep": ("import", "export", "doctor", "scan", "rebuild-index", "completion", "demo", "uninstall"),
}
COMMANDS = [name for section in SECTIONS.values() for name in section]
# The module that defines each command. Only the one that is needed is imported.
MODULES = {
    "admin": ("keys", "trust", "upstream", "policy", "actor"),
    "agents": ("mcp", "hook"),
    "browse": ("list", "show", "explain", "log", "graph", "stale", "report", "conflicts"),
    "health": ("audit", "export", "doctor", "scan", "rebuild-index"),
    "review": (
        "review",
        "edit",
        "archive",
        "undo",
        "revert",
        "forget",
        "restore",
        "reject",
        "confirm",
        "deduplicate",
        "endorse",
        "withdraw",
        "resolve",
    ),
    "save": (
        "learn",
        "save",
        "observe",
        "save-session",
        "take-control",
        "autosave",
        "classify",
        "propose",
        "promote",
        "import",
    ),
    "search": ("search", "load"),
    "setup": ("init", "link", "unlink", "uninstall", "completion", "demo"),
    "status": ("status", "stats"),
    "teams": ("verify", "ci", "install-hooks", "repair", "sync"),
}
ALIASES = {"ss": "save-session", "ingest": "propose"}
