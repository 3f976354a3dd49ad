"""Which guards a tool call sets off."""

import os

from engram import limits
from engram.agents.tool_calls import spellings
from engram.guards.actions import Edit, ToolAction
from engram.guards.guard import Guard

# The folders of a store that only an approval may change. A person edits the policy, and anyone may add to the inbox.
_APPROVED = ("memory", "traces", "upstream")


class ResolvedCall:
    """One tool call, with its paths read against the project."""

    def __init__(self, action: ToolAction, folder: str, project: str, stores: list[str]) -> None:
        self._commands, self._folder = action.commands, folder
        # The first file of approved memory that the call edits.
        self.edited_memory = ""
        self.edits_a_copy = False
        self._edits: list[tuple[str, Edit]] = []
        for edit in action.edits:
            in_store = [path.partition("/")[0] for store in stores for path in spellings(edit.path, folder, store)]
            if any(top.lower() in _APPROVED for top in in_store):
                if not self.edited_memory:
                    self.edited_memory, self.edits_a_copy = edit.path, "upstream" in in_store
            elif "inbox" not in in_store:
                self._edits += [(path, edit) for path in spellings(edit.path, folder, project)]

    def breach_of(self, guard: Guard) -> str:
        """Says what the call does that this guard is about, as in "runs `npm install`". It is empty if nothing."""
        command = guard.command_among(self._commands)
        if command:
            return f"runs `{command}`"
        for path, edit in self._edits:
            if guard.paths and guard.protects(path):
                return f"edits {path}"
            # The file is read only if that could make a difference.
            text = guard.text_added(path, edit.new) and guard.text_added(path, edit.new, self._replaced_by(edit))
            if text:
                return f"adds `{text}` to {path}"
        return ""

    def _replaced_by(self, edit: Edit) -> str:
        if edit.old is not None:
            return edit.old
        path = os.path.join(self._folder, edit.path)
        if not os.path.isfile(path):
            return ""
        with open(path, "rb") as file:
            return file.read(limits.NOTE_BYTES).decode(errors="replace")
