"""What may be served, worked out from a store's files by docs/format.md, with none of Engram's code.

It is small because its world is: one admin signs every policy, and every listed key may write every source.
"""

import json
import re
from typing import NamedTuple

import yaml
from support.forgery import sha256


class Version(NamedTuple):
    receipt: str
    key: str
    source: str
    sha256: str | None
    after: list[str]


class Terms(NamedTuple):
    keys: set[str]
    keep: set[str]
    # How many people the source `governance` asks for.
    people: int


class Model:
    def __init__(self, store, signed):
        """`signed` has the text of every receipt as it was signed, so that no signature need be checked."""
        self.store = store
        in_place = [path for path in store.glob("traces/receipts/*/*") if path.name.startswith(path.parent.name)]
        intact = [path for path in in_place if signed.get(path.name) == path.read_text()]
        self.receipts = {path.name: json.loads(signed[path.name].partition("\n")[0]) for path in intact}
        self.has_damage = len(intact) < len(list(store.glob("traces/receipts/*/*")))
        policies = {name: r for name, r in self.receipts.items() if r["kind"] == "policy"}

        admitted = set()
        for _ in policies:
            admitted |= {name for name, policy in policies.items() if admitted.issuperset(policy["after"])}
        stranded = policies.keys() - admitted
        heads = admitted.difference(*(policies[name]["after"] for name in admitted))
        lifted = [policies[name]["after"] for name in stranded] + [policies[n].get("settles", []) for n in admitted]
        self.limiting = stranded.difference(*lifted)
        self.in_force = self._terms([policies[name] for name in heads])
        self.terms = [self.in_force, *(self._terms([policies[name]]) for name in self.limiting)]
        self.ever = set().union(*(self._terms([policy]).keys for policy in policies.values()))

    @staticmethod
    def _terms(policies):
        """Returns what all these policies grant."""
        texts = [yaml.load(policy["policy"], yaml.CBaseLoader) for policy in policies]
        keys = set.intersection(*({entry["key"] for entry in text["approvers"]} for text in texts))
        people = max(int(text["sources"]["governance"].get("approvals", 1)) for text in texts)
        return Terms(keys, set.intersection(*(set(policy["keep"]) for policy in policies)), people)

    def may_sign(self, key):
        return all(key in terms.keys for terms in self.terms)

    def versions(self, identifier):
        return [
            Version(name, receipt["key"], change["source"], change["sha256"], change["after"])
            for name, receipt in self.receipts.items()
            for change in receipt.get("changes", ())
            if change["id"] == identifier
        ]

    def standing(self, version):
        """Returns ok, unendorsed or revoked. Memory never changes its source here."""
        endorsers = {r["key"] for r in self.receipts.values() if version.receipt in r.get("endorses", ())}
        asking = [terms for terms in self.terms if version.receipt not in terms.keep]
        if any(version.key not in terms.keys for terms in asking):
            return "revoked"
        is_short = any(len(terms.keys & {version.key, *endorsers}) < terms.people for terms in asking)
        return "unendorsed" if is_short and version.source == "governance" else "ok"

    def current(self, identifier):
        """Returns a status, and the current version if that is ok."""
        versions = self.versions(identifier)
        placed = [v for v in versions if v.key in self.ever or any(v.receipt in t.keep for t in self.terms)]
        heads = [v for v in placed if not any(v.receipt in other.after for other in placed)]
        standings = {self.standing(head): head for head in heads}
        if not heads:
            return "unapproved", None
        if len({head.sha256 for head in heads}) > 1:
            return "forked", None
        if "ok" not in standings:
            return "unendorsed" if "unendorsed" in standings else "revoked", None
        earlier = {name for v in placed if self.standing(v) == "ok" for name in v.after}
        return ("missing", None) if earlier - {v.receipt for v in versions} else ("ok", standings["ok"])

    def status(self, path):
        status, version = self.current(path.stem)
        content = path.read_text()
        if not version:
            return status
        if sha256(content) != version.sha256:
            return "replayed" if any(sha256(content) == v.sha256 for v in self.versions(path.stem)) else "modified"
        if ("lifecycle: active" in content) == (path.parent.name == "archive"):
            return "invalid"
        for trace in re.findall(r"tr_[0-9a-f]{32}", content):
            evidence = self.store / f"traces/{trace[3:5]}/{trace}.jsonl"
            if not evidence.exists() or sha256(evidence.read_text())[:32] != trace[3:]:
                return "missing"
        return "ok"

    def statuses(self):
        return {path: self.status(path) for path in sorted(self.store.glob("memory/*/*.md"))}

    def served(self):
        """Returns the files that may be served."""
        good = [path for path, status in self.statuses().items() if status == "ok" and path.parent.name != "archive"]
        return [path for path in good if not self._is_in_doubt(self.current(path.stem)[1])]

    def _is_in_doubt(self, version):
        """Tells whether a receipt is damaged, and the policy file lacks a key that signed this version."""
        policy = self.store / "policies/policy.yaml"
        if not self.has_damage or not policy.exists() or "<<<<<<<" in policy.read_text():
            return False
        endorsers = {r["key"] for r in self.receipts.values() if version.receipt in r.get("endorses", ())}
        return any(self.may_sign(key) and key not in policy.read_text() for key in {version.key, *endorsers})
