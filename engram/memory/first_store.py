"""Planning personal memory before there is any store. Only a yes makes one."""

from __future__ import annotations

from datetime import date

from engram.formats.layout import POLICY_PATH
from engram.formats.policy import Source
from engram.formats.policy_text import default_policy, parse_policy
from engram.recall.stores import Stores
from engram.recall.view import View, existing_stores

# The policy needs an approver, whom no plan asks about. No key has these bytes.
_NOBODYS_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43


class StoresToBe(Stores):
    """Reads as an empty personal store until there is a real one."""

    def __init__(self, stores: Stores) -> None:
        vars(self).update(vars(stores))

    def view(self, actor: str | None = None) -> View:
        return super().view(actor) if existing_stores(self.workspace) else _EmptyView(actor)


class _EmptyView(View):
    def __init__(self, actor: str | None) -> None:
        self.open_stores, self.workspace, self.project_ids = [], None, [""]
        self.past_tree, self.notices = None, []
        self.actor, self.today = actor, date.today().isoformat()
        self.policy = parse_policy(default_policy("nobody", _NOBODYS_KEY), POLICY_PATH)

    def source(self, name: str) -> Source:
        return self.policy.sources.get(name) or super().source(name)

    def seen_by(self, actor: str | None) -> View:
        return _EmptyView(actor)
