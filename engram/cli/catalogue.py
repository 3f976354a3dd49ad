"""Every command, by its section of the help. Each is in the module of commands/ that has its name."""

# `engram --help` shows only these, and says what each is for without importing it.
EVERYDAY = {
    "init": "Start here: make a store, and connect your agents.",
    "review": "Approve, edit or reject what was proposed.",
    "save": "Remember one thing.",
    "observe": "Keep a note, and list what it might teach.",
    "save-session": "Remember what a note or a chat taught.",
    "search": "Find memory by plain words.",
    "list": "List what is remembered.",
    "edit": "Correct a memory.",
    "archive": "Retire a memory that no longer holds.",
    "undo": "Take back the last approval.",
    "status": "See whether anything needs you.",
    "link": "Connect an agent host, or upgrade its link.",
}
SECTIONS = {
    "Everyday": tuple(EVERYDAY),
    "Looking": ("show", "explain", "log", "graph", "stale", "report"),
    "Correcting": ("revert", "forget", "restore", "reject", "confirm", "deduplicate"),
    "Agents": ("load", "take-control", "autosave", "unlink", "mcp", "hook"),
    "Teams": (
        "verify",
        "keys",
        "endorse",
        "trust",
        "ci",
        "install-hooks",
        "repair",
        "sync",
        "upstream",
    ),
    "Governance": (
        "policy",
        "actor",
        "classify",
        "propose",
        "promote",
        "withdraw",
        "conflicts",
        "resolve",
        "audit",
    ),
    "Upkeep": ("import", "export", "doctor", "scan", "rebuild-index", "completion", "demo"),
}
COMMANDS = [name for section in SECTIONS.values() for name in section]
ALIASES = {"ss": "save-session", "ingest": "propose"}
