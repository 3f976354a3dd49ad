"""Signing with ssh-keygen, which knows about agents, passphrases and hardware keys."""

from __future__ import annotations

import errno
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from engram.errors import EngramError, Paused, Refused
from engram.formats.policy import bare_key
from engram.git.signatures import KEY_TYPES, is_signed_by
from engram.programs import find_program
from engram.text import normalise, one_line

SSH_KEYGEN = "ssh-keygen"


class CannotSign(EngramError):
    pass


class KeyLocked(Paused):
    pass


@dataclass(frozen=True)
class Signer:
    # The path of a private or public key, or a public key itself, as in git's user.signingkey.
    key: str
    program: str = SSH_KEYGEN

    @cached_property
    def public_key(self) -> str:
        return read_public_key(self.key)

    def sign(self, messages: Sequence[bytes], namespace: str) -> list[bytes]:
        with tempfile.TemporaryDirectory() as folder:
            key_file = Path(self.key).expanduser()
            if literal_key(self.key):
                key_file = Path(folder, "key.pub")
                key_file.write_bytes(f"{self.public_key}\n".encode())
            files = [Path(folder, str(number)) for number in range(len(messages))]
            for file, message in zip(files, messages, strict=True):
                file.write_bytes(message)
            # ssh-keygen asks for a passphrase once per run; other programs take one file, as git gives them.
            for group in [files] if self.program == SSH_KEYGEN else [[file] for file in files]:
                self._run(["-Y", "sign", "-n", namespace, "-f", str(key_file), *map(str, group)])
            outputs = [file.with_suffix(".sig") for file in files]
            signatures = [normalise(o.read_bytes()).strip() + b"\n" if o.exists() else b"" for o in outputs]
        for message, signature in zip(messages, signatures, strict=True):
            if not is_signed_by(self.public_key, message, signature, namespace):
                raise CannotSign(
                    f"{self.program} gave no valid signature for the signing key {self.key}. "
                    "Check that the .pub file belongs to the key, and git's gpg.ssh.program."
                )
        return signatures

    def _run(self, arguments: list[str]) -> None:
        attended = sys.stdin is not None and sys.stdin.isatty()
        try:
            program = find_program(self.program)
            if not program:
                raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
            result = subprocess.run(
                [program, *arguments],
                stdin=None if attended else subprocess.DEVNULL,
                capture_output=True,
                # Otherwise it would find the terminal, or a desktop, and wait for a passphrase there.
                start_new_session=not attended,
                env=None if attended else {**os.environ, "SSH_ASKPASS_REQUIRE": "never"},
            )
        except OSError as error:
            raise CannotSign(
                f"Cannot run the signing program {self.program}: {error.strerror}. "
                "Install OpenSSH, or correct git's gpg.ssh.program."
            ) from None
        complaint = one_line(result.stderr.decode(errors="replace"), 300)
        if result.returncode and not attended and "passphrase" in complaint:
            raise KeyLocked(
                f"The signing key {self.key} is locked, and there is no terminal to ask for its passphrase. "
                "Use a terminal, or unlock the key with `ssh-add`."
            )
        if result.returncode:
            raise CannotSign(
                f"Signing with the key {self.key} failed: {complaint or f'{self.program} gave no reason'}. "
                "Check the key, or choose another with `engram init --key FILE`."
            )


def literal_key(text: str) -> str | None:
    text = text.removeprefix("key::").strip()
    return bare_key(text) if text.startswith(("ssh-", "ecdsa-", "sk-")) and " AAAA" in text else None


def read_public_key(key: str) -> str:
    """Reads it from a literal, a .pub file or a private key. It never needs the passphrase."""
    literal = literal_key(key)
    if literal:
        return literal
    path = Path(key).expanduser()
    for candidate in (path, Path(f"{path}.pub")):
        if os.path.isfile(candidate):
            with candidate.open("rb") as file:
                literal = literal_key(file.read(16384).decode("utf-8-sig", errors="replace"))
            if literal:
                return literal
    if not os.path.isfile(path):
        raise CannotSign(f"The signing key {key} does not exist. Choose one with `engram init --key FILE`.")
    exported = _ssh_keygen("-e", "-f", str(path), stdin=subprocess.DEVNULL)
    if exported.returncode:
        raise CannotSign(f"{key} is not an SSH key that ssh-keygen can read. Give a key or its .pub file.")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "key").write_bytes(exported.stdout)
        return bare_key(_ssh_keygen("-i", "-f", os.path.join(folder, "key")).stdout.decode())


def check_public_key(key: str) -> None:
    """Refuses a key whose signatures could never verify."""
    kind = key.partition(" ")[0]
    if kind not in KEY_TYPES:
        raise Refused(f"Engram cannot use a key of the type {kind}. Use an Ed25519, ECDSA, RSA or hardware key.")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "key.pub").write_bytes(f"{key}\n".encode(errors="replace"))
        if _ssh_keygen("-l", "-f", os.path.join(folder, "key.pub")).returncode:
            raise Refused("That public key is cut short or damaged. Copy the whole line of its .pub file.")


def generate_key(path: str, comment: str, ask_passphrase: bool = False) -> None:
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    passphrase = [] if ask_passphrase else ["-N", ""]
    stdin = None if ask_passphrase else subprocess.DEVNULL
    result = _ssh_keygen("-q", "-t", "ed25519", "-C", comment, "-f", path, *passphrase, stdin=stdin)
    if result.returncode:
        raise CannotSign(f"Cannot create {path}: {one_line(result.stderr.decode(errors='replace'))}")


def has_passphrase(private_key_file: str) -> bool:
    return b"passphrase" in _ssh_keygen("-y", "-P", "", "-f", private_key_file).stderr


def _ssh_keygen(*arguments: str, stdin: int | None = subprocess.DEVNULL) -> subprocess.CompletedProcess[bytes]:
    program = find_program(SSH_KEYGEN)
    if not program:
        raise CannotSign("ssh-keygen is not on PATH. Install OpenSSH 8.2 or later.")
    return subprocess.run([program, *arguments], stdin=stdin, capture_output=True)
