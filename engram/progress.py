"""Long loops say how far they are, if a front end listens."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
Display = Callable[[Sequence[Any], str], Iterable[Any]]

_displays: list[Display] = []


def show_with(display: Display) -> None:
    _displays[:] = [display]


def tracked(items: Sequence[T], label: str, long_from: int) -> Iterable[T]:
    """Yields the items, with a progress bar from `long_from` of them: about as many as take a second."""
    return _displays[0](items, label) if _displays and len(items) >= long_from else items
