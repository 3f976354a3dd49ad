"""Memory for AI agents: Markdown files in git, approved and signed by people."""

from engram.errors import EngramError, Paused, Refused

# Every hook imports this package, and importing `typing` for its own constant would be a tenth of an idle one.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from engram.api import Engram
    from engram.gates.reply import Answer
    from engram.plans.plan import Plan
    from engram.recall.explain import Hit

__all__ = ["Answer", "Engram", "EngramError", "Hit", "Paused", "Plan", "Refused"]
__version__ = "0.1.0"

# Imported late, so that a search from the command line does not load all that approval needs.
_HOMES = {"Answer": "gates.reply", "Engram": "api", "Hit": "recall.explain", "Plan": "plans.plan"}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module 'engram' has no attribute {name!r}")
    return getattr(import_module(f"engram.{_HOMES[name]}"), name)
