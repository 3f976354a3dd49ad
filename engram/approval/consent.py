"""Consent, read once from a caller's arguments into a value that every command can rely on."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypedDict

if TYPE_CHECKING:
    from engram.gates.reply import Answer
    from engram.plans.plan import Plan


class ConsentOptions(TypedDict, total=False):
    """The keyword arguments of every method that asks first. With none of force, reply and ask, nothing is written."""

    force: bool
    dry_run: bool
    expect: str | None
    reply: str | None
    # Shows the plan to a person and returns their answer.
    ask: Callable[[Plan], Answer] | None
    # How the receipt describes an answer that came through `ask`.
    via: str


class Consent(NamedTuple):
    force: bool = False
    dry_run: bool = False
    expect: str | None = None
    reply: str | None = None
    ask: Callable[[Plan], Answer] | None = None
    via: str = "prompt"


def read_consent(options: ConsentOptions) -> Consent:
    """Checks a caller's consent arguments, before anything else is done."""
    if unknown := options.keys() - Consent._fields:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return Consent(**options)
