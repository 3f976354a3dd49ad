"""Checking an SSH signature."""

from __future__ import annotations

import base64
import hashlib
import os
import subprocess
import tempfile
from functools import lru_cache

import sshsig

from engram.errors import EngramError
from engram.records.receipt import NAMESPACE

_CHECKED_IN_PROCESS = ("ssh-ed25519 ", "ssh-rsa ")


def is_signed_by(key: str, message: bytes, signature: bytes, namespace: str = NAMESPACE) -> bool:
    if not key.startswith(_CHECKED_IN_PROCESS):
        return _ask_ssh_keygen(key, message, signature, namespace)
    try:
        sshsig.verify(message, signature, [_public_key(key)], namespace)
    except (sshsig.InvalidSignature, ValueError, NotImplementedError):
        return False
    return True


def fingerprint(key: str) -> str:
    """As `ssh-keygen -l` prints it."""
    try:
        digest = hashlib.sha256(base64.b64decode(key.split()[1])).digest()
    except (IndexError, ValueError):
        return "an unreadable key"
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


@lru_cache(maxsize=256)
def _public_key(key: str) -> sshsig.PublicKey:
    return sshsig.PublicKey.from_openssh_str(key)


def _ask_ssh_keygen(key: str, message: bytes, signature: bytes, namespace: str) -> bool:
    # The key becomes part of an allowed-signers line, where anything more would be an option or a new line.
    if not key.startswith(("ecdsa-", "sk-")) or key.count(" ") != 1 or not key.isprintable():
        return False
    with tempfile.TemporaryDirectory() as folder:
        signers, signature_file = os.path.join(folder, "signers"), os.path.join(folder, "signature")
        for path, data in ((signers, f"signer {key}\n".encode()), (signature_file, signature)):
            with open(path, "wb") as file:
                file.write(data)
        command = ["-Y", "verify", "-f", signers, "-I", "signer", "-n", namespace, "-s", signature_file]
        try:
            return subprocess.run(["ssh-keygen", *command], input=message, capture_output=True).returncode == 0
        except FileNotFoundError:
            raise EngramError("Checking this signature takes ssh-keygen. Install OpenSSH.") from None
