"""Other names for what `harvest` holds."""

from engram.changes.harvest import Harvest, harvest_chat, harvest_message

__all__ = ["Harvest", "harvest_chat", "harvest_message"]
