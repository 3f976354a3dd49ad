from engram.teams.sync import Synced as Synced
