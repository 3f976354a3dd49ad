"""Receipts written by hand from docs/format.md, as someone would who does not go through Engram."""

import base64
import hashlib
import json
import re
import shutil
import textwrap
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from engram import home

TEAM = "project-memory"


def sha256(data):
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()


def strings(*parts):
    """SSH's wire form."""
    encoded = (part.encode() if isinstance(part, str) else part for part in parts)
    return b"".join(len(part).to_bytes(4, "big") + part for part in encoded)


def armour(blob):
    lines = textwrap.fill(base64.b64encode(blob).decode(), 70)
    return f"-----BEGIN SSH SIGNATURE-----\n{lines}\n-----END SSH SIGNATURE-----\n"


class Key:
    """An Ed25519 key that signs in this process."""

    type = "ssh-ed25519"

    def __init__(self, name, file=None):
        self.name = f"{name}@example.com"
        self.private = (
            serialization.load_ssh_private_key(Path(file).read_bytes(), None)
            if file
            else Ed25519PrivateKey.from_private_bytes(hashlib.sha256(name.encode()).digest())
        )

    @property
    def blob(self):
        return strings(self.type, self.private.public_key().public_bytes_raw())

    @property
    def public(self):
        return f"{self.type} {base64.b64encode(self.blob).decode()}"

    def entry(self, *sources, **rights):
        return {"name": self.name, "key": self.public, "sources": list(sources or "*"), **rights}

    def save(self, folder):
        path = Path(folder, self.name)
        formats = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
        path.touch(mode=0o600)
        path.write_bytes(self.private.private_bytes(*formats))
        Path(f"{path}.pub").write_text(self.public + "\n")
        return str(path)

    def raw_signature(self, data):
        return strings(self.type, self.private.sign(data))

    def signature_blob(self, message, namespace="engram", algorithm="sha512"):
        digest = hashlib.new(algorithm, message).digest()
        signature = self.raw_signature(b"SSHSIG" + strings(namespace, "", algorithm, digest))
        return b"SSHSIG\0\0\0\1" + strings(self.blob, namespace, "", algorithm, signature)


class Forger:
    """Writes straight into the files of a test's own store."""

    def __init__(self, checkout):
        self.checkout, self.store = checkout, checkout.store
        self.admin = Key("approver", checkout.person.key)
        [self.root] = (name for name, payload in self.receipts().items() if payload["store"] is None)

    def receipts(self):
        files = self.store.glob("traces/receipts/*/*")
        return {path.name: json.loads(path.read_text().partition("\n")[0]) for path in files}

    def receipts_of(self, identifier):
        return sorted(
            name
            for name, payload in self.receipts().items()
            if any(change["id"] == identifier for change in payload.get("changes", ()))
        )

    def path_of(self, receipt):
        return self.store / "traces" / "receipts" / receipt[:2] / receipt

    def write(self, relative, text):
        return self.checkout.write(self.store / relative, text)

    def sign_line(self, key, line, blob=None):
        name = sha256(line)
        self.write(self.path_of(name), line + armour(blob or key.signature_blob(line.encode())))
        return name

    def sign(self, signer, **fields):
        payload = {"format": 1, "store": self.root, "key": signer.public, "approver": signer.name, **fields}
        return self.sign_line(signer, json.dumps(payload) + "\n")

    def change(self, key, identifier, content, *, source=TEAM, after=None, action=None, **fields):
        """Signs a version, which follows every earlier one unless told otherwise. It writes no memory."""
        after = self.receipts_of(identifier) if after is None else after
        action = action or ("remove" if content is None else "update" if after else "add")
        change = {"id": identifier, "action": action, "source": source, "after": after}
        return self.sign(key, kind="memory", changes=[{**change, "sha256": content and sha256(content)}], **fields)

    def memory(self, key, identifier, text, *, source=TEAM, **options):
        content = memory_text(identifier, text, source)
        self.write(f"memory/knowledge/{identifier}.md", content)
        return self.change(key, identifier, content, source=source, **options)

    def policy_text(self, *approvers):
        policy = yaml.safe_load((self.store / "policies" / "policy.yaml").read_text())
        return yaml.safe_dump({**policy, "approvers": list(approvers)})

    def policy(self, key, after, *approvers, write=True, **fields):
        text = self.policy_text(*approvers)
        if write:
            self.write("policies/policy.yaml", text)
        return self.sign(key, kind="policy", after=after, policy=text, **fields)


def memory_text(identifier, text, source=TEAM):
    return (
        f"---\nschema_version: 3\nid: {identifier}\ntype: knowledge\nscope: workspace\nvisibility: team\n"
        f"source: {source}\nconfidence: high\nlifecycle: active\nrevision: 1\ncreated: 2026-01-01\n"
        f"updated: 2026-01-01\n---\n\n# Note\n\n## Content\n\n{text}\n"
    )


def drop_indexes():
    shutil.rmtree(home.cache_path(), ignore_errors=True)


def reported(checkout):
    """What `verify` finds, as {file name: status}. A receipt is named `receipt`, and a trace `trace`."""
    result = checkout.api.verify()
    assert result.ok == (not result.problems)
    names = ((Path(problem.path).name.removesuffix(".md"), problem.status) for problem in result.problems)
    return {re.sub(r"^tr_.*", "trace", re.sub("^[0-9a-f]{64}$", "receipt", name)): status for name, status in names}


def served(checkout, query):
    """The texts that a search gives, which must be the same from the index as it stands and from a new one."""
    warm = sorted(hit.text for hit in checkout.api.search(query, limit=100).hits)
    drop_indexes()
    assert sorted(hit.text for hit in checkout.api.search(query, limit=100).hits) == warm
    return warm
