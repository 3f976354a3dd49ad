"""The guards of one rule, and whether a command, a path or some text sets them off."""

from collections.abc import Iterable, Mapping

from engram.formats.globs import covered
from engram.guards.commands import is_use_of
from engram.guards.shell import Command

# The keys that give a rule a guard, and all the frontmatter that a guard is made from. Only `Guard` reads their values.
GUARD_KEYS = ("guard_commands", "guard_paths", "guard_text", "guard_action")
KEYS = (*GUARD_KEYS, "applies_to")


class Guard:
    """Made from a rule's frontmatter, where a value that does not fit is ignored. Paths are from the project's top."""

    def __init__(self, fields: Mapping[str, object]) -> None:
        self.commands = _texts(fields.get("guard_commands"))
        self.paths = _texts(fields.get("guard_paths"))
        self.texts = _texts(fields.get("guard_text"))
        self.applies_to = _texts(fields.get("applies_to"))
        # Otherwise it reminds.
        self.blocks = fields.get("guard_action") == "block"

    def __bool__(self) -> bool:
        return bool(self.commands or self.paths or self.texts)

    def command_among(self, commands: list[Command]) -> str | None:
        """Returns the first guarded command that one of these simple commands is a use of."""
        for guarded in self.commands if commands else ():
            if any(is_use_of(guarded, command) for command in commands):
                return guarded
        return None

    def protects(self, path: str) -> bool:
        """Tells whether an agent should not edit this file."""
        return covered(self.paths, [path]) is not None

    def watches(self, path: str) -> bool:
        """Tells whether the guarded text is unwanted in this file."""
        return bool(self.texts) and (not self.applies_to or covered(self.applies_to, [path]) is not None)

    def text_added(self, path: str, new: str, old: str = "") -> str | None:
        """Returns the first guarded text that the file would hold more often, once `new` has replaced `old`."""
        for text in self.texts:
            if new.count(text) > old.count(text) and self.watches(path):
                return text
        return None

    def describe(self) -> list[str]:
        """Says in plain words what it stops, with a sentence for each kind of guard."""
        stops = "Stops an agent every time it" if self.blocks else "Stops each agent once, when it first"
        sentences = []
        if self.commands:
            sentences.append(f"{stops} runs {_listed(self.commands)}.")
        if self.paths:
            sentences.append(f"{stops} edits {_listed(self.paths)}.")
        if self.texts:
            files = _listed(self.applies_to) if self.applies_to else "any file"
            check = "fails" if self.blocks else "notes"
            sentences.append(f"{stops} adds {_listed(self.texts)} to {files}. The pull-request check {check} it too.")
        return sentences


def _texts(value: object) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    return [item for item in values if isinstance(item, str) and item.strip() and "\n" not in item]


def _listed(texts: Iterable[str]) -> str:
    return " or ".join(f"`{text}`" for text in texts)
