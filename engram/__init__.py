"""Memory for AI agents: Markdown files in git, approved and signed by people."""

from engram.errors import EngramError as EngramError
from engram.errors import Paused as Paused
from engram.errors import PlanChanged as PlanChanged
from engram.errors import Refused as Refused

# Every hook imports this package, and importing `typing` for its own constant would be a tenth of an idle one.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from engram.api import Engram as Engram
    from engram.results import *  # noqa: F403

__version__ = "0.3.0"


def __getattr__(name: str) -> object:
    """Imports an exported name at its first use, so that a search does not load all that approval needs."""
    from importlib import import_module

    if name == "Engram":
        return import_module("engram.api").Engram
    if name == "__all__":
        return ["Engram", "EngramError", "Paused", "PlanChanged", "Refused", *import_module("engram.results").MODULE_OF]
    # Python asks here for a submodule too, before it imports one.
    if name[:1].isupper() and name in import_module("engram.results").MODULE_OF:
        return getattr(import_module(import_module("engram.results").MODULE_OF[name]), name)
    raise AttributeError(f"module 'engram' has no attribute {name!r}")


def __dir__() -> list[str]:
    from engram.results import MODULE_OF

    return sorted({*globals(), "Engram", *MODULE_OF})
