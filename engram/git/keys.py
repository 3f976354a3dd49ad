"""A person's key: which one signs for a store, and signing with it."""

from __future__ import annotations

import errno
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from engram import home
from engram.errors import EngramError, Paused, Refused
from engram.formats.policy import Policy, bare_key
from engram.git.location import Store, store_at
from engram.git.repository import Git
from engram.git.signatures import KEY_TYPES, check_openssh, is_signed_by
from engram.programs import find_program, has_terminal
from engram.text import normalise, one_line, write_atomically

# Which key signs for a store, and the name that goes on its commits.

KEY_SETTING = "engram.key"
SIGNERS_SETTING = "gpg.ssh.allowedSignersFile"


def generated_key_path() -> str:
    return home.data_path("keys", "approver")


def machine_key_path() -> str:
    return home.data_path("keys", "autosave")


def configured_key(git: Git) -> str | None:
    """Returns the key that signs here: Engram's own setting, else git's key, else the one that Engram generated."""
    generated = generated_key_path()
    return (
        os.environ.get("ENGRAM_KEY")
        or _remembered_key(git)
        or git_signing_key(git)
        or (generated if os.path.exists(generated) else None)
    )


def git_signing_key(git: Git) -> str | None:
    """Returns the SSH key that git itself would sign with."""
    key = git.settings.get("user.signingkey")
    is_ssh = git.settings.get("gpg.format") == "ssh"
    if not key:
        command = git.settings.get("gpg.ssh.defaultkeycommand")
        return _default_key(command) if command and is_ssh else None
    if literal_key(key):
        return key
    around = store_at(git.folder)
    # A relative path is meant for the code's worktree, never for the memory branch's.
    path = os.path.join(around.project_worktree or git.folder, os.path.expanduser(key))
    # With another format it names a GPG key.
    return path if is_ssh or os.path.isfile(path) else None


def signer_for(git: Git, key: str | None = None) -> Signer:
    key = key or configured_key(git)
    if not key:
        raise CannotSign("There is no SSH key to sign with. Run `engram init`, or `engram init --key FILE`.")
    if not literal_key(key):
        key = os.path.abspath(os.path.expanduser(key))
    return Signer(_without_certificate(key), _program_for(git, key))


def _program_for(git: Git, key: str) -> str:
    """Git's gpg.ssh.program is set for git's own key. One such as 1Password's knows no key that lies in a file."""
    program = os.path.expanduser(git.settings.get("gpg.ssh.program", SSH_KEYGEN))
    name = Path(program).stem.lower()
    private_file = key.removesuffix(".pub")
    if name == SSH_KEYGEN or literal_key(key) or not _is_private_key(private_file):
        return program
    if name.startswith("op-ssh-sign") and key == private_file:
        return SSH_KEYGEN
    gits_own = git_signing_key(git) if "user.signingkey" in git.settings else None
    return program if gits_own and os.path.abspath(gits_own) == key else SSH_KEYGEN


def _is_private_key(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return b"PRIVATE KEY" in file.read(100)
    return False


def check_key_is_there(store: Store, key: str | None = None) -> None:
    """Raises CannotSign if signing could not even begin, so that nobody is asked a question in vain."""
    if store.worktree and os.path.isdir(store.worktree):
        read_public_key(signer_for(Git.of(store), key).key)


def remember_key(git: Git, signer: Signer) -> None:
    """Makes this the repository's key, unless it already is."""
    with suppress(CannotSign):
        if signer_for(git).key == signer.key:
            return
    git.configure(KEY_SETTING, portable_key(git, signer.key))


def portable_key(git: Git, key: str) -> str:
    """Spells a key's path so that it still holds when the checkout or the home is mounted somewhere else."""
    if literal_key(key):
        return key
    path = Path(key)
    common_dir = Path(store_at(git.folder).common_dir or git.folder)
    if common_dir.name == ".git" and path.is_relative_to(common_dir.parent):
        return Path("..", path.relative_to(common_dir.parent)).as_posix()
    if path.is_relative_to(Path.home()):
        return Path("~", path.relative_to(Path.home())).as_posix()
    return key


def forget_lost_key(git: Git) -> str | None:
    """Drops the repository's setting if the key that it names is gone, and returns that key's path."""
    key = _remembered_key(git)
    if not key or literal_key(key) or os.path.isfile(key) or os.path.isfile(f"{key}.pub"):
        return None
    git.unset(KEY_SETTING)
    return key


def own_name(git: Git) -> str:
    """Returns what to call this user in a policy."""
    email = os.environ.get("GIT_AUTHOR_EMAIL") or git.settings.get("user.email", "")
    return re.sub(r'[\s"*?!,#<>]', "", email) or "approver@localhost"


def commit_identity(git: Git, approver: str) -> str:
    def configured(part: str) -> str:
        value = os.environ.get(f"GIT_AUTHOR_{part.upper()}") or git.settings.get(f"user.{part}", "")
        return re.sub(r"[<>\n]", "", value).strip() or approver

    return f"{configured('name')} <{configured('email')}>"


def allowed_signers(policy: Policy) -> str:
    return "".join(f'{a.name} namespaces="git,engram" {a.key}\n' for a in policy.approvers.values())


def signers_file(store: Store) -> str:
    return os.path.join(store.common_dir or "", "engram", "allowed_signers")


def write_signers(store: Store, policy: Policy) -> None:
    write_atomically(signers_file(store), allowed_signers(policy).encode())


def signers_have_moved(git: Git, store: Store) -> bool:
    """Tells whether git looks for the signers file where the checkout used to be. Git wants its whole path."""
    path = Path(git.settings.get(SIGNERS_SETTING.lower(), ""))
    return path.parts[-2:] == Path(signers_file(store)).parts[-2:] and not path.expanduser().exists()


def fix_signers_setting(git: Git, store: Store) -> None:
    if signers_have_moved(git, store):
        git.configure(SIGNERS_SETTING, signers_file(store))


def _remembered_key(git: Git) -> str | None:
    key = git.settings.get(KEY_SETTING)
    if not key or literal_key(key):
        return key
    # A relative path starts at git's common directory, which is the same for every worktree.
    return os.path.normpath(os.path.join(store_at(git.folder).common_dir or git.folder, os.path.expanduser(key)))


def _default_key(command: str) -> str:
    """Runs gpg.ssh.defaultKeyCommand as git does: without a shell, taking the first line that it prints."""
    try:
        name, *arguments = shlex.split(command)
    except ValueError:
        name, arguments = command, []
    program = find_program(name)
    cause = f"{name} is not on PATH"
    if program:
        result = subprocess.run([program, *arguments], stdin=subprocess.DEVNULL, capture_output=True)
        key = literal_key(result.stdout.decode(errors="replace").partition("\n")[0])
        if key and not result.returncode:
            return key
        cause = one_line((result.stderr or result.stdout).decode(errors="replace"), 200).rstrip(".")
    raise CannotSign(
        f"Git's gpg.ssh.defaultKeyCommand gave no key ({cause or 'it printed nothing'}). "
        "Load your key with `ssh-add`, or choose one with `engram init --key FILE`."
    )


def _without_certificate(key: str) -> str:
    """Returns the key itself in place of its certificate, since a policy lists keys and no authorities."""
    if literal_key(key):
        public = literal_key(key)
    elif key.endswith(".pub") and os.path.isfile(key):
        public = read_public_key(key)
    else:
        return key
    if "-cert-v01@" not in str(public).partition(" ")[0]:
        return key
    plain = key.removesuffix("-cert.pub")
    for path in (plain, f"{plain}.pub"):
        if plain != key and os.path.isfile(path):
            return path
    raise CannotSign(
        f"The signing key {one_line(key, 100)} is an SSH certificate, and a policy lists plain keys. "
        "Name the key that it certifies: `engram init --key FILE`."
    )


# Signing with ssh-keygen, which knows about agents, passphrases and hardware keys.

SSH_KEYGEN = "ssh-keygen"
_AGENT_PATIENCE_SECONDS = 5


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
        check_key_type(self.public_key)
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

    def is_in_agent(self) -> bool:
        program = find_program("ssh-add")
        if not program:
            return False
        try:
            held = subprocess.run(
                [program, "-L"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_AGENT_PATIENCE_SECONDS
            )
        except subprocess.TimeoutExpired:
            return False
        return self.public_key.encode() in held.stdout

    def _needs_passphrase(self) -> bool:
        private_file = self.key.removesuffix(".pub")
        is_ours = Path(self.program).stem == SSH_KEYGEN and _is_private_key(private_file)
        return is_ours and has_passphrase(private_file) and not self.is_in_agent()

    def _locked(self) -> KeyLocked:
        return KeyLocked(
            f"The signing key {self.key} is locked, and there is no terminal to ask for its passphrase. "
            "Use a terminal, or unlock the key with `ssh-add`."
        )

    def _run(self, arguments: list[str]) -> None:
        attended = has_terminal()
        # Windows has no sessions, so ssh-keygen would wait at a console that nobody sees.
        if sys.platform == "win32" and not attended and self._needs_passphrase():
            raise self._locked()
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
        if Path(program).stem == SSH_KEYGEN:
            check_openssh(program, result)
        complaint = one_line(result.stderr.decode(errors="replace"), 300)
        if result.returncode and not attended and "passphrase" in complaint:
            raise self._locked()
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


def check_key_type(key: str) -> None:
    kind = key.partition(" ")[0]
    if kind not in KEY_TYPES:
        raise Refused(f"Engram cannot use a key of the type {kind}. Use an Ed25519, ECDSA, RSA or hardware key.")


def check_public_key(key: str) -> None:
    """Refuses a key whose signatures could never verify."""
    check_key_type(key)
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
