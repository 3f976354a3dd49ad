"""Checking an SSH signature.

This file decides whether a receipt was signed by the key that it names. Whether that key has any right is for `trust/`
to say. It relies on the `sshsig` library for Ed25519 and RSA keys, and on `ssh-keygen` for the other types.
"""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from functools import lru_cache

import sshsig
from sshsig.binary_io import ssh_read_string_pair
from sshsig.sshsig import SshsigSignature, ssh_dearmor_sshsig

from engram.errors import EngramError, Refused
from engram.formats.layout import receipt_path
from engram.formats.receipt import NAMESPACE, Receipt, parse_receipt
from engram.programs import find_program
from engram.text import one_line

_CHECKED_IN_PROCESS = ("ssh-ed25519", "ssh-rsa")
_HASHES = (b"sha256", b"sha512")
KEY_TYPES = (
    *_CHECKED_IN_PROCESS,
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "sk-ssh-ed25519@openssh.com",
    "sk-ecdsa-sha2-nistp256@openssh.com",
)


def checked_receipt(path: str, data: bytes | None) -> Receipt:
    """Returns the receipt in a file, once its form, name and signature are found good.

    Args:
        path: Where the file is, from the top of the store.
        data: Its bytes, or None if it is not a regular file that can be read.

    Raises:
        Refused: It is not a receipt, is not under its own name, or is not signed by the key that it names.
        EngramError: The check needs `ssh-keygen`, which is not installed.
    """
    if data is None:
        raise Refused("it is a symlink, or not a readable file")
    receipt = parse_receipt(data)
    if path != receipt_path(receipt.name):
        raise Refused("the receipt does not match its name")
    kind = receipt.payload["key"].partition(" ")[0]
    if kind not in KEY_TYPES:
        raise Refused(f"its key is of the type {one_line(kind, 50)}, which this release of Engram cannot check")
    if not is_signed_by(receipt.payload["key"], receipt.line, receipt.signature):
        raise Refused("the signature is wrong")
    return receipt


def intact_receipt(path: str, data: bytes | None) -> Receipt | None:
    """Returns what `checked_receipt` does, or None where that refuses."""
    try:
        return checked_receipt(path, data)
    except Refused:
        return None


def is_signed_by(key: str, message: bytes, signature: bytes, namespace: str = NAMESPACE) -> bool:
    """Says whether a signature is good. A malformed one, or a key of an unknown type, gives False.

    Args:
        key: The public key, as its type, a space and its base64.
        message: The bytes that were signed.
        signature: The armoured signature.
        namespace: What the signature must be for. It keeps a commit's signature from passing as a receipt's.

    Raises:
        EngramError: The check needs `ssh-keygen`, which is not installed.
    """
    kind = key.partition(" ")[0]
    if kind not in _CHECKED_IN_PROCESS:
        return kind in KEY_TYPES and _ask_ssh_keygen(key, message, signature, namespace)
    try:
        # The library takes more than OpenSSH does: any hash, and bytes after the signature.
        blob = ssh_dearmor_sshsig(signature)
        parsed = SshsigSignature(blob)
        inner_size = 8 + sum(map(len, ssh_read_string_pair(parsed.signature)))
        if parsed.hash_algo not in _HASHES or bytes(parsed) != blob or inner_size != len(parsed.signature):
            return False
        sshsig.verify(message, signature, [_public_key(key)], namespace)
    # It asserts that the signature's algorithm is the key's.
    except (sshsig.InvalidSignature, ValueError, NotImplementedError, AssertionError):
        return False
    return True


@lru_cache(maxsize=256)
def _public_key(key: str) -> sshsig.PublicKey:
    return sshsig.PublicKey.from_openssh_str(key)


def _ask_ssh_keygen(key: str, message: bytes, signature: bytes, namespace: str) -> bool:
    # The key becomes part of an allowed-signers line, where anything more would be an option or a new line.
    if key.count(" ") != 1 or not key.isprintable():
        return False
    with tempfile.TemporaryDirectory() as folder:
        signers, signature_file = os.path.join(folder, "signers"), os.path.join(folder, "signature")
        for path, data in ((signers, f"signer {key}\n".encode()), (signature_file, signature)):
            with open(path, "wb") as file:
                file.write(data)
        command = ["-Y", "verify", "-f", signers, "-I", "signer", "-n", namespace, "-s", signature_file]
        program = find_program("ssh-keygen")
        if not program:
            raise EngramError("Checking this signature takes ssh-keygen. Install OpenSSH 8.2 or later.")
        result = subprocess.run([program, *command], input=message, capture_output=True)
    check_openssh(program, result)
    return result.returncode == 0


def check_openssh(program: str, result: subprocess.CompletedProcess[bytes]) -> None:
    """Raises if ssh-keygen failed because it knows nothing of signatures, which says nothing about this one."""
    if result.returncode and re.match(rb"(\S+: )?(unknown|illegal|invalid|unrecognized) option\W+Y", result.stderr):
        raise EngramError(f"{program} is too old to make or check signatures. Install OpenSSH 8.2 or later.")
