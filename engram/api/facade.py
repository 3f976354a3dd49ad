"""The whole API in one class. A command imports only its own part, to start quickly."""

from engram.api.autosaving import Autosaving
from engram.api.browsing import Browsing
from engram.api.checking import Checking
from engram.api.configuring import Configuring
from engram.api.curating import Curating
from engram.api.governing import Governing
from engram.api.inspecting import Inspecting
from engram.api.recalling import Recalling
from engram.api.saving import Saving


class Engram(Autosaving, Browsing, Checking, Configuring, Curating, Governing, Inspecting, Recalling, Saving):
    """A store, with a method for each command. Start with `Engram.open(path)`."""
