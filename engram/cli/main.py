"""The entry point: commands loaded on demand, inside one error boundary."""

from __future__ import annotations

import io
import os
import sys
from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from engram import __version__, home, progress
from engram.cli.catalogue import ALIASES, COMMANDS, SECTIONS
from engram.cli.output import print_json, progress_bar, warn
from engram.errors import EngramError

_INTERRUPTED, _PIPE_CLOSED = 130, 141


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = ALIASES.get(cmd_name, cmd_name)
        if name not in COMMANDS:
            return None
        attribute = name.replace("-", "_")
        module = f"{attribute}_" if iskeyword(attribute) else attribute
        attributes = vars(import_module(f"engram.cli.commands.{module}"))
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
        for title, names in SECTIONS.items():
            commands = ((name, self.get_command(ctx, name)) for name in names)
            with formatter.section(title):
                formatter.write_dl([(name, command.get_short_help_str(70)) for name, command in commands if command])
                formatter.write_text(f"Example: {_EXAMPLES[title]}")


_EXAMPLES = {
    "Everyday": "engram save-session --file session.md",
    "Looking": "engram list --type rule",
    "Correcting": "engram undo",
    "Agents": "engram link claude",
    "Teams": "engram keys add colleague@example.com colleague.pub",
    "Governance": "engram policy show",
    "Upkeep": "engram doctor",
}


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option("--store", metavar="PATH", help="The store to use, in place of the nearest one (ENGRAM_STORE).")
@click.version_option(__version__, prog_name="engram")
def engram(store: str | None) -> None:
    """Memory for AI agents: Markdown files in git, approved and signed by people."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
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
        return _failed(f"{error.filename or 'A file'}: {error.strerror or error}. Mend that, then try again.", 1)
    except Exception as error:
        return _failed(f"Engram met a bug ({type(error).__name__}). Please report it, with {_log_traceback()}.", 1)


def _failed(message: str, status: int, shown: bool = False) -> int:
    if not shown:
        warn(message, label="Error", colour="red")
    if "--json" in sys.argv:
        print_json({"ok": False, "error": message})
    return status


def _log_traceback() -> str:
    import traceback

    from engram.text import write_atomically

    path = home.cache_path("last-error.log")
    try:
        write_atomically(path, traceback.format_exc().encode(errors="replace"))
    except OSError:
        return "the command that you ran"
    return path
