"""The whole API in one class. A command imports only its own part, to start quickly."""

from engram.api.auditing import Auditing
from engram.api.browsing import Browsing
from engram.api.checking import Checking
from engram.api.collaborating import Collaborating
from engram.api.configuring import Configuring
from engram.api.curating import Curating
from engram.api.governing import Governing
from engram.api.harvesting import Harvesting
from engram.api.inspecting import Inspecting
from engram.api.linking import Linking
from engram.api.recalling import Recalling
from engram.api.reporting import Reporting
from engram.api.saving import Saving
from engram.api.serving import Serving
from engram.api.trusting import Trusting


class Engram(
    Auditing,
    Browsing,
    Checking,
    Collaborating,
    Configuring,
    Curating,
    Governing,
    Harvesting,
    Inspecting,
    Linking,
    Recalling,
    Reporting,
    Saving,
    Serving,
    Trusting,
):
    """A store, with a method for each command. Start with `Engram.open(path)`."""
