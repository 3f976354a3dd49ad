"""Every kind of key, and every way of reaching one, against real OpenSSH."""

import hashlib
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from support.forgery import Key, armour, reported, served, strings

from engram import Engram
from engram.errors import EngramError
from engram.git.signatures import is_signed_by


def keygen(path, *options, passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-N", passphrase, "-f", path, *options], check=True)
    return str(path)


def openssh_accepts(folder, key, message, signature):
    (folder / "signers").write_text(f"someone {key}\n")
    (folder / "signature").write_text(signature)
    command = ["ssh-keygen", "-Y", "verify", "-f", "signers", "-I", "someone", "-n", "engram", "-s", "signature"]
    return subprocess.run(command, cwd=folder, input=message, capture_output=True).returncode == 0


@pytest.mark.parametrize("kind", ["ed25519", "rsa -b 2048", "ecdsa -b 256", "ecdsa -b 384", "ecdsa -b 521"])
def test_each_kind_of_key_signs_and_verifies(repo, tmp_path, kind):
    Engram.init(repo.path, key=keygen(tmp_path / "key", "-t", *kind.split()))
    plan = repo.api.save("knowledge", "The staging port is 8080.", force=True)
    assert served(repo, "port") == ["The staging port is 8080."]
    assert repo.git("log", "-1", "--format=%G?") == "G"

    [receipt], [root] = (list(repo.store.glob(f"traces/receipts/*/{n}")) for n in (*plan.receipts, root_of(repo)))
    receipt.write_text(receipt.read_text().partition("\n")[0] + "\n" + root.read_text().partition("\n")[2])
    assert served(repo, "port") == []
    assert reported(repo)["receipt"] == "invalid"


def root_of(checkout):
    return checkout.api.keys_list().store_id


class HardwareKey(Key):
    """Signs as a FIDO token does, by OpenSSH's PROTOCOL.u2f."""

    type = "sk-ssh-ed25519@openssh.com"

    @property
    def blob(self):
        return super().blob + strings("ssh:")

    def raw_signature(self, data):
        touched_and_counter = b"\1" + (7).to_bytes(4, "big")
        signed = hashlib.sha256(b"ssh:").digest() + touched_and_counter + hashlib.sha256(data).digest()
        return strings(self.type, self.private.sign(signed)) + touched_and_counter


def test_a_hardware_keys_receipt_verifies(project, forger, tmp_path):
    token = HardwareKey("token")
    assert openssh_accepts(tmp_path, token.public, b"text", armour(token.signature_blob(b"text")))
    project.api.keys_add(token.name, token.public, force=True)
    receipt = forger.memory(token, "port", "The staging port is 8080.")
    assert served(project, "port") == ["The staging port is 8080."]
    line = forger.path_of(receipt).read_text().partition("\n")[0] + "\n"
    forger.sign_line(token, line, HardwareKey("other").signature_blob(line.encode()))
    assert served(project, "port") == []


KEY = Key("member")
GOOD = KEY.signature_blob(b"text")
SIGNATURES = {
    "sha512": GOOD,
    "sha256": KEY.signature_blob(b"text", algorithm="sha256"),
    "md5": KEY.signature_blob(b"text", algorithm="md5"),
    "a hash with no length": GOOD.replace(strings("sha512"), strings("shake_128")),
    "another namespace": KEY.signature_blob(b"text", namespace="git"),
    "another message": KEY.signature_blob(b"other"),
    "another key": Key("stranger").signature_blob(b"text"),
    "another algorithm": b"ssh-ed25518".join(GOOD.rsplit(b"ssh-ed25519", 1)),
    "another version": GOOD.replace(b"SSHSIG\0\0\0\1", b"SSHSIG\0\0\0\2"),
    "trailing bytes": GOOD + b"more",
    "trailing bytes inside": GOOD[:-87] + strings(GOOD[-83:] + b"more"),
    "cut short": GOOD[:-1],
}


@pytest.mark.parametrize("case", SIGNATURES)
def test_engram_and_openssh_agree_on_a_signature(tmp_path, case):
    signature = armour(SIGNATURES[case])
    verdicts = (
        is_signed_by(KEY.public, b"text", signature.encode()),
        openssh_accepts(tmp_path, KEY.public, b"text", signature),
    )
    assert verdicts == (case.startswith("sha"),) * 2


@pytest.fixture
def locked_key(project, tmp_path):
    """The project's signing key, an admin's, behind a passphrase."""
    path = keygen(tmp_path / "locked", "-t", "ed25519", "-a", "1", passphrase="correct horse")
    project.api.keys_add("locked@example.com", path, admin=True, force=True)
    project.git("config", "user.signingkey", path)
    return path


@pytest.fixture
def agent(locked_key, project, tmp_path):
    """The environment of an ssh-agent of the test's own, which holds the locked key."""
    askpass = project.write(tmp_path / "askpass", "#!/bin/sh\necho correct horse\n")
    askpass.chmod(0o755)
    # A socket's path has to be short.
    with tempfile.TemporaryDirectory() as folder:
        environment = {"SSH_AUTH_SOCK": f"{folder}/socket"}
        with subprocess.Popen(["ssh-agent", "-D", "-a", f"{folder}/socket"], stdout=subprocess.DEVNULL) as process:
            try:
                while process.poll() is None and not Path(folder, "socket").exists():
                    time.sleep(0.01)
                asking = {"SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force"}
                project.process("ssh-add", locked_key, environment=environment | asking)
                yield environment
            finally:
                process.terminate()


@pytest.mark.parametrize("setting", ["{path}", "{path}.pub", "key::{public}"])
def test_a_key_in_ssh_agent_needs_no_passphrase(project, locked_key, agent, setting):
    public = Path(f"{locked_key}.pub").read_text().strip()
    project.git("config", "user.signingkey", setting.format(path=locked_key, public=public))
    project.run("save", "knowledge", "The staging port is 8080.", "--force", environment=agent)
    assert [hit.approver for hit in project.api.search("port").hits] == ["locked@example.com"]


def test_a_locked_key_with_no_terminal_pauses_and_the_plan_waits(project, locked_key):
    head = project.git("rev-parse", "HEAD")
    plan = project.json("save", "knowledge", "The staging port is 8080.", "--force", status=3)
    assert "ssh-add" in plan["message"] and plan["written"] == []
    assert project.git("rev-parse", "HEAD") == head
    project.git("config", "--unset", "user.signingkey")
    assert project.api.review(force=True).written == plan["deferred"] != []


def test_gits_signing_program_is_used(project, tmp_path):
    log = tmp_path / "calls"
    program = project.write(tmp_path / "my signer", f'#!/bin/sh\necho "$1 $2 $3 $4" >> {log}\nexec ssh-keygen "$@"\n')
    program.chmod(0o755)
    project.git("config", "gpg.ssh.program", program)
    project.api.save("knowledge", "The staging port is 8080.", force=True)
    assert log.read_text().splitlines() == ["-Y sign -n engram", "-Y sign -n git"]
    assert served(project, "port") == ["The staging port is 8080."]


@pytest.mark.parametrize("program", ["true", "false", "no-such-program"])
def test_a_program_that_does_not_sign_approves_nothing(project, program):
    project.git("config", "gpg.ssh.program", program)
    with pytest.raises(EngramError, match=program):
        project.api.save("knowledge", "The staging port is 8080.", force=True)
    assert not list(project.store.glob("memory/*/*.md"))
