"""Plans that add or remove an approver's key."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from engram import limits
from engram.changes.policy_changes import plan_policy_edit
from engram.errors import Refused
from engram.index.open_store import OpenStore
from engram.plans.plan import Plan
from engram.records.dates import read_date
from engram.records.policy import EVERYTHING, Approver
from engram.ssh.signatures import fingerprint
from engram.ssh.signer import check_public_key, literal_key
from engram.store.git import Git
from engram.text import count, one_line, read_text


def plan_add(opened: OpenStore, name: str, given_key: str, admin: bool, sources: Sequence[str]) -> Plan:
    """A new key may write every source unless some are named. A key that is listed gains what is named."""
    key = _public_key(given_key)
    policy = opened.index.authority.policy
    if unknown := set(sources) - {EVERYTHING, *policy.sources}:
        raise Refused(f"There is no source `{min(unknown)}`. The policy has {', '.join(policy.sources)}.")
    held = policy.approvers.get(key)
    if held and held.add_only:
        raise Refused(f"That is the add-only key {held.name}, which a program signs with. Give a person's key.")
    wanted = list(dict.fromkeys([*held.sources, *sources] if held else sources or [EVERYTHING]))
    wanted = [EVERYTHING] if EVERYTHING in wanted else wanted
    admin = admin or bool(held and held.admin)
    if held and (held.name, held.admin, list(held.sources)) == (name, admin, wanted):
        return Plan(message=f"{name} already has these rights. See `engram keys list`.")
    entry = {"name": name, "key": key, **({"admin": True} if admin else {}), "sources": wanted}

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        if held:
            document["approvers"][list(policy.approvers).index(key)] = node(entry)
        else:
            document["approvers"].append(node(entry))

    plan = plan_policy_edit(opened, edit, f"{'Change' if held else 'Add'} the key of {name}")
    rights = describe_rights(Approver(name, key, admin, tuple(wanted)))
    plan.notices.append(f"{name} will {rights}, with the key {fingerprint(key)}.")
    if not held and (earlier := _receipts_of(opened, [key]).keys() - opened.index.authority.keep):
        plan.notices.append(f"{count(len(earlier), 'approval')} that this key has already signed will start to count.")
    return plan


def plan_remove(opened: OpenStore, who: str, revoke: bool, since: str | None) -> Plan:
    """A key that is already removed can still have its approvals revoked."""
    authority = opened.index.authority
    removed = _keys_of(opened, who)
    name = authority.name_of(removed[0])
    if not any(a.admin for key, a in authority.policy.approvers.items() if key not in removed):
        raise Refused(
            f"That would leave no admin. First add one with `engram keys add NAME KEY --admin`. If {name} has "
            "several keys, name one by its fingerprint from `engram keys list`."
        )
    signed = _receipts_of(opened, removed)
    revoked, notices = (
        _signed_since(opened, signed, since) if since is not None else (set(signed if revoke else ()), [])
    )
    if authority.policy.approvers.keys().isdisjoint(removed) and revoked.isdisjoint(authority.keep):
        return Plan(message=f"The key of {name} is already removed. See `engram keys list`.")

    def edit(document: Any, _: object) -> None:
        for position, key in reversed(list(enumerate(authority.policy.approvers))):
            if key in removed:
                del document["approvers"][position]

    plan = plan_policy_edit(opened, edit, f"Remove the key of {name}", revoked)
    if revoked:
        withheld = sum(
            row[0] in revoked for row in opened.index.rows("SELECT receipt FROM memories WHERE status = 'ok'")
        )
        notices.append(
            f"{count(len(revoked), 'approval')} will be revoked, and {count(withheld, 'memory', 'memories')} "
            "withheld until approved again with `engram review`."
        )
    elif signed and since is None:
        notices.append("If the key was stolen, use --since REV or --revoke instead.")
    signers = opened.index.rows("SELECT name, key FROM receipts WHERE kind = 'policy'")
    if (revoke or since) and any(key in removed and receipt in authority.accepted for receipt, key in signers):
        others = ", ".join(a.name for key, a in authority.policy.approvers.items() if key not in removed)
        notices.append(f"The policies that this key signed stay in force. Check who else is listed: {others}.")
    plan.notices += notices
    return plan


def describe_rights(approver: Approver) -> str:
    sources = "every source" if EVERYTHING in approver.sources else ", ".join(approver.sources) or "no source"
    return f"{'only add to' if approver.add_only else 'approve'} {sources}{' and change the policy' * approver.admin}"


def _public_key(given: str) -> str:
    text = given
    if not literal_key(given):
        path = os.path.expanduser(given)
        files = [file for file in (f"{path}.pub", path) if os.path.isfile(file)]
        text = read_text(files[0], limits.MEMORY_BYTES) if files else ""
    keys = {key for line in text.splitlines() if (key := literal_key(line))}
    if len(keys) != 1:
        # Not echoed: it may be a private key, pasted by mistake.
        cause = f"holds {len(keys)} keys" if keys else "is neither an SSH public key nor a file that holds one"
        raise Refused(f"KEY {cause}. Give one .pub file, or its line in quotes.")
    key = keys.pop()
    check_public_key(key)
    return key


def _keys_of(opened: OpenStore, who: str) -> list[str]:
    authority = opened.index.authority
    if named := [key for key in authority.grants if who in (authority.name_of(key), fingerprint(key))]:
        return named
    if (literal_key(who) or os.path.isfile(who)) and (key := _public_key(who)) in authority.grants:
        return [key]
    raise Refused(f"No approver has the name or key `{one_line(who, 60)}`. See `engram keys list`.")


def _receipts_of(opened: OpenStore, keys: Sequence[str]) -> dict[str, str]:
    """The memory receipts that the keys signed, each with the time that it claims."""
    sql = "SELECT name, time FROM receipts WHERE kind = 'memory' AND store = ? AND key = ?"
    return {name: time for key in keys for name, time in opened.index.rows(sql, opened.index.authority.root, key)}


def _signed_since(opened: OpenStore, signed: dict[str, str], since: str) -> tuple[set[str], list[str]]:
    """A thief chooses a receipt's time, so a receipt stays good only if an earlier commit already holds it."""
    git = Git.of(opened.store)
    late: set[str] = set()
    caution = ""
    if not (commit := git.commit_of(since)):
        try:
            start = datetime.fromisoformat(read_date(since, "--since")).astimezone(UTC)
        except (Refused, ValueError, OverflowError):
            raise Refused(
                f"--since: `{one_line(since, 60)}` is neither a commit here nor a date. "
                "Give the last commit that you trust, or YYYY-MM-DD."
            ) from None
        commit = _last_commit_before(git, start)
        late = {name for name, time in signed.items() if time >= start.strftime("%Y-%m-%dT%H:%M:%S")}
        caution = " A commit's date can be forged: check it, or name the commit yourself."
    if not commit:
        return set(signed), ["This clone has no commit from before that date, so nothing that the key signed stays."]
    listed = git.run("ls-tree", "-r", "-z", "--name-only", commit, "--", f"{opened.store.prefix}traces/receipts")
    held = {path.rpartition("/")[2] for path in listed.split("\0")}
    return (signed.keys() - held) | late, [f"Only approvals that the commit {commit[:10]} holds stay good.{caution}"]


def _last_commit_before(git: Git, start: datetime) -> str | None:
    """From the oldest onwards, so that a backdated commit cannot vouch for what came before it."""
    found = None
    for line in git.run("rev-list", "--first-parent", "--reverse", "--timestamp", "HEAD", "--").splitlines():
        seconds, commit = line.split()
        if int(seconds) >= start.timestamp():
            break
        found = commit
    return found
