"""A store that is only a dict of files, written from docs/format.md with none of Engram's code."""

import json

from support.forgery import Key, armour, sha256

TEAM, GUARDED = "team-memory", "governance"
POLICY = "policies/policy.yaml"
ADMIN, SECOND, MEMBER, STRANGER = map(Key, ("admin", "second", "member", "stranger"))


def receipt_path(name):
    return f"traces/receipts/{name[:2]}/{name}"


def memory_path(identifier):
    return f"memory/rules/{identifier}.md"


def policy_text(approvers, approvals=1, upstreams=None, reads=("team",)):
    """Returns a small policy. JSON is YAML, and is the same on every machine."""
    source = {"priority": 50, "owner": "owner", "visibility": "team"}
    policy = {
        "format": 2 if approvals > 1 or upstreams else 1,
        "approvers": list(approvers),
        "sources": {TEAM: source, GUARDED: {**source, "approvals": approvals} if approvals > 1 else source},
        "actors": {"owner": {}, "agent": {"reads": list(reads)}},
    }
    return json.dumps({**policy, "upstreams": upstreams} if upstreams else policy) + "\n"


def rule_text(identifier, text, source=TEAM, more=""):
    return f"---\nid: {identifier}\ntype: rule\nsource: {source}\n{more}---\n\n## Content\n\n{text}\n"


class PaperStore:
    """Its root makes ADMIN an admin, beside any other approvers that are given."""

    def __init__(self, *others, nonce="0", **settings):
        self.files, self.root, self.versions = {}, None, {}
        self.root = self.head = self.policy(ADMIN, ADMIN.entry(admin=True), *others, after=[], nonce=nonce, **settings)

    def sign(self, key, **fields):
        line = json.dumps({"format": 1, "store": self.root, "key": key.public, **fields}) + "\n"
        self.files[receipt_path(sha256(line))] = line + armour(key.signature_blob(line.encode()))
        return sha256(line)

    def policy(self, key, *approvers, after=None, approvals=1, upstreams=None, reads=("team",), **fields):
        """Signs a policy, which follows the last one unless told otherwise, and writes the policy file."""
        text = self.files[POLICY] = policy_text(approvers, approvals, upstreams, reads)
        self.head = self.sign(key, kind="policy", after=[self.head] if after is None else after, policy=text, **fields)
        return self.head

    def rule(self, key, identifier, text, source=TEAM, more="", after=None, content=None, **fields):
        """Signs a version, which follows every earlier one unless told otherwise. With no text, it is a removal."""
        after = list(self.versions.get(identifier, ())) if after is None else after
        self.files.pop(memory_path(identifier), None)
        if text is not None:
            content = self.files[memory_path(identifier)] = content or rule_text(identifier, text, source, more)
        action = "remove" if text is None else "update" if after else "add"
        change = {"id": identifier, "action": action, "source": source, "sha256": content and sha256(content)}
        name = self.sign(key, kind="memory", changes=[{**change, "after": after}], **fields)
        self.versions.setdefault(identifier, []).append(name)
        return name

    def endorse(self, key, *receipts):
        return self.sign(key, format=2, kind="endorsement", endorses=list(receipts))

    def trace(self, text):
        content = json.dumps({"format": 1, "text": text}) + "\n"
        name = f"tr_{sha256(content)[:32]}"
        self.files[f"traces/{name[3:5]}/{name}.jsonl"] = content
        return name

    def lose(self, receipt):
        del self.files[receipt_path(receipt)]

    def copy_in(self, name, upstream):
        self.files |= {f"upstream/{name}/{path}": text for path, text in upstream.files.items()}


def write_out(files, folder):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode())
