"""Which key signs for a store, and the name that goes on its commits."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

from engram import home
from engram.formats.policy import Policy
from engram.git.location import Store, store_at
from engram.git.repository import Git
from engram.git.signer import SSH_KEYGEN, CannotSign, Signer, literal_key, read_public_key
from engram.programs import find_program
from engram.text import one_line, write_atomically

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
    return Signer(_without_certificate(key), os.path.expanduser(git.settings.get("gpg.ssh.program", SSH_KEYGEN)))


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


def mend_signers_setting(git: Git, store: Store) -> None:
    """Points git at the signers file again after the checkout has moved. Git wants its whole path."""
    path = Path(git.settings.get(SIGNERS_SETTING.lower(), ""))
    if path.parts[-2:] == Path(signers_file(store)).parts[-2:] and not path.expanduser().exists():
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
