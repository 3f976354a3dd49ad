"""Every command, by its section of the help and the module that defines it."""

# A command is the attribute of its module with the same name; a keyword or builtin takes a trailing `_`.
SECTIONS = {
    "Everyday": {
        "init": "configuring",
        "observe": "saving",
        "save-session": "saving",
        "save": "saving",
        "search": "recalling",
        "review": "curating",
        "status": "inspecting",
        "verify": "checking",
    },
    "Looking": dict.fromkeys(("list", "show", "explain", "log", "graph", "stale"), "browsing")
    | {"report": "reporting"},
    "Correcting": dict.fromkeys(
        ("edit", "archive", "undo", "revert", "forget", "restore", "reject", "confirm", "deduplicate"),
        "curating",
    ),
    "Agents": {
        "link": "linking",
        "unlink": "linking",
        "load": "recalling",
        "take-control": "saving",
        "autosave": "autosaving",
        "mcp": "linking",
        "hook": "hooking",
    },
    "Teams": {
        "keys": "trusting",
        "trust": "trusting",
        "ci": "collaborating",
        "install-hooks": "collaborating",
        "repair": "collaborating",
        "sync": "collaborating",
    },
    "Governance": {
        "policy": "configuring",
        "actor": "configuring",
        **dict.fromkeys(("classify", "propose", "promote", "withdraw", "conflicts", "resolve"), "governing"),
        "audit": "auditing",
    },
    "Upkeep": {
        "import": "saving",
        "export": "auditing",
        "doctor": "auditing",
        "scan": "auditing",
        "rebuild-index": "browsing",
        "completion": "inspecting",
        "demo": "reporting",
    },
}
MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}
ALIASES = {"ss": "save-session", "ingest": "propose"}
