"""Every command, by its section of the help. Each is in the module of commands/ that has its name."""

SECTIONS = {
    "Everyday": ("init", "observe", "save-session", "save", "search", "review", "status", "verify"),
    "Looking": ("list", "show", "explain", "log", "graph", "stale", "report"),
    "Correcting": ("edit", "archive", "undo", "revert", "forget", "restore", "reject", "confirm", "deduplicate"),
    "Agents": ("link", "unlink", "load", "take-control", "autosave", "mcp", "hook"),
    "Teams": ("keys", "trust", "ci", "install-hooks", "repair", "sync"),
    "Governance": ("policy", "actor", "classify", "propose", "promote", "withdraw", "conflicts", "resolve", "audit"),
    "Upkeep": ("import", "export", "doctor", "scan", "rebuild-index", "completion", "demo"),
}
COMMANDS = [name for section in SECTIONS.values() for name in section]
ALIASES = {"ss": "save-session", "ingest": "propose"}
