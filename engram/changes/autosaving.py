"""Other names for what `autosave_commands` holds."""

from engram.changes.autosave_commands import autosave_off, autosave_on, autosave_run, autosave_status

__all__ = ["autosave_off", "autosave_on", "autosave_run", "autosave_status"]
