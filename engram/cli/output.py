"""What all commands share: their common options, and printing."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from engram.errors import EngramError
from engram.text import one_line, printable

if TYPE_CHECKING:
    from engram.api import Engram

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

actor_option = click.option("--actor", metavar="NAME", help="See only what this actor of the policy may read.")
type_option = click.option(
    "--type", type=click.Choice(["rule", "skill", "knowledge"], case_sensitive=False), help="Only this type."
)
tag_option = click.option("--tag", "tags", multiple=True, help="Only memory with this tag. May be repeated.")
source_option = click.option("--source", metavar="NAME", help="Only memory of this source.")


def command(
    example: str, name: str | None = None, group: click.Group | None = None, **settings: Any
) -> Callable[[F], click.Command]:
    """Makes a command that takes --json and --store, with an example in its help."""

    def decorate(function: F) -> click.Command:
        # The function `keys_add` is the command `add` of the group `keys`.
        own_name = function.__name__.removeprefix(f"{group.name}_" if group else "").rstrip("_").replace("_", "-")
        made = (group or click).command(name or own_name, epilog=f"\b\nExample:\n  {example}", **settings)(function)
        made.params += [
            click.Option(
                ["--json"], is_flag=True, expose_value=False, callback=_remember, help="Print one JSON object."
            ),
            click.Option(["--store"], hidden=True, expose_value=False, callback=_remember),
        ]
        return made

    return decorate


def id_argument(required: bool = True) -> Callable[[F], F]:
    return click.argument("id", required=required, shell_complete=_complete_id)


def _complete_id(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from engram.api import Engram

    try:
        return Engram().ids(typed)
    except EngramError:
        return []


def _remember(context: click.Context, parameter: click.Parameter, value: object) -> None:
    context.meta[f"engram.{parameter.name}"] = value


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("engram.json"))


def named_store() -> str | None:
    context = click.get_current_context()
    named: str | None = context.meta.get("engram.store") or context.find_root().params.get("store")
    return named


def connect() -> Engram:
    """Opens the store that the command line means."""
    from engram.api import Engram

    return Engram(".", named_store())


def connect_and_warn() -> Engram:
    """Opens the store for a read whose result has no warnings of its own, and says if its policy is in doubt."""
    memory = connect()
    for problem in memory.problems():
        warn(one_line(problem.sentence()))
    return memory


def finish(result: object, *lines: str, status: int = 0) -> int:
    """Prints the result as JSON, or else the lines, which must already be safe for a terminal."""
    if wants_json():
        print_json(result)
    elif lines:
        say("\n".join(lines))
    return status


def say(text: str) -> None:
    """Prints for a person: on stderr when stdout is kept for JSON."""
    click.echo(text, err=wants_json(), color=_colour())


def warn(message: str, label: str = "Warning", colour: str = "yellow") -> None:
    click.echo(f"{click.style(label + ':', fg=colour, bold=True)} {printable(message)}", err=True, color=_colour())


def progress_bar(items: Sequence[T], label: str) -> Iterator[T]:
    with click.progressbar(items, label=label, file=sys.stderr, update_min_steps=len(items) // 200 + 1) as bar:
        yield from bar


def dim(text: str) -> str:
    return click.style(text, dim=True)


def bold(text: str) -> str:
    return click.style(text, bold=True)


def print_json(result: object) -> None:
    is_utf8 = (sys.stdout.encoding or "").lower() in ("utf-8", "utf8")
    text = json.dumps(as_json(result), ensure_ascii=not is_utf8, indent=2)
    click.echo(text if text.isascii() else _escape_controls(text))


def as_json(value: Any) -> Any:
    """Turns a result into plain dicts and lists. One whose JSON is not just its fields has a `to_json`."""
    if hasattr(value, "to_json"):
        value = value.to_json()
    elif hasattr(value, "__dataclass_fields__"):
        value = vars(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    return [as_json(item) for item in value] if isinstance(value, list | tuple) else value


def _escape_controls(text: str) -> str:
    lines = []
    for line in text.split("\n"):
        if not line.isprintable():
            line = "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in line)
        lines.append(line)
    return "\n".join(lines)


def _colour() -> bool | None:
    """Tells click whether to keep colours. With None, it keeps them only on a terminal."""
    if os.environ.get("NO_COLOR"):
        return False
    return True if os.environ.get("FORCE_COLOR") else None
