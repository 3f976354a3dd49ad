"""The plan for any change of policy: what it keeps, what it moves, and what the admin should know first."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any

from engram import limits
from engram.admin.upstream_age import exception_fault
from engram.approval.results import Plan, PolicyChange
from engram.errors import Refused
from engram.formats.layout import POLICY_PATH
from engram.formats.memory import home_folder
from engram.formats.policy import Policy
from engram.formats.policy_text import edit_policy, parse_policy, with_needed_format
from engram.formats.writing import rewritten
from engram.gates.content import check_text
from engram.git.location import shown_path
from engram.git.repository import Git
from engram.index.database import CopyTree, Index, OpenStore
from engram.index.ledger import Ledger
from engram.index.queries import ACTIVE
from engram.index.refresh import chain_of
from engram.text import content_hash, count, decode
from engram.trust import inspection, succession
from engram.trust.authority import Terms, Untrusted
from engram.trust.problems import FileStatus
from engram.trust.serving import Reader, Use
from engram.trust.succession import key_changes
from engram.trust.upstreams import pin_of

_IDS_NAMED = 10


def policy_name(opened: OpenStore) -> str:
    return shown_path(opened.store.file(POLICY_PATH))


def policy_on_disk(opened: OpenStore) -> str:
    data = opened.index.tree.read(POLICY_PATH, limits.POLICY_BYTES)
    if data is None:
        raise Refused(f"{policy_name(opened)} is missing, or is not a file. Run `engram restore --all`.")
    return decode(data, policy_name(opened), limits.POLICY_BYTES)


def check_exceptions(opened: OpenStore, policy: Policy) -> None:
    """Refuses a new entry under an upstream's `except` that would leave nothing out."""
    for name, upstream in policy.upstreams.items():
        signed = opened.index.authority.policy.upstreams.get(name)
        added = [entry for entry in upstream.excepted if not signed or entry not in signed.excepted]
        if not added:
            continue
        try:
            copy = Index(CopyTree(opened.index.tree, name), pin_of(upstream), searchable=False).update()
        except Untrusted:
            raise Refused(
                f"{policy_name(opened)}: the `except` of {name} cannot be checked without its copy. "
                "Run `engram upstream add` or `engram upstream update` first."
            ) from None
        for entry in added:
            if fault := exception_fault(name, copy, entry):
                raise Refused(f"{policy_name(opened)}: {fault}")


def plan_policy(
    opened: OpenStore, text: str, subject: str, revoke: Collection[str] = (), join: succession.Join | None = None
) -> Plan:
    """Plans a new policy text. What counts today goes on counting, except for the receipts in `revoke`."""
    authority, name = opened.index.authority, policy_name(opened)
    if authority.stranded and not join:
        _refuse_unless_signed(opened)
    try:
        check_text(text)
    except Refused as error:
        raise Refused(f"{name}: {error}") from None
    text = with_needed_format(text, name)
    policy = parse_policy(text, name)
    check_exceptions(opened, policy)
    ledger = Ledger.of(opened.index)
    memories = ledger.memories()
    counting = succession.counting_receipts(memories, authority)
    good, revoked = set(counting), set(revoke)
    if join:
        good |= join.kept
        revoked |= join.revoked
    keep = succession.kept_by(Terms(policy, authority.keep - revoked), good - revoked, memories, authority)
    if not join and list(authority.heads.values()) == [text] and keep == authority.keep:
        return Plan(message="The signed policy already says this.")
    _refuse_to_lose_a_staged_edit(opened)

    moves = _moves(opened, policy)
    old_text = authority.heads[min(authority.heads)]
    change = PolicyChange(opened.store, subject, old_text, text, tuple(sorted(keep)), files=moves)
    if join:
        change = replace(change, settles=join.settles)
    plan = Plan(policy=change)
    if keep - authority.keep:
        plan.notices.append(f"{count(len(keep - authority.keep), 'earlier approval')} will stay good as signed.")
    after = authority.under(Terms(policy, keep))
    counting_after = succession.counting_receipts(memories, after)
    starting = counting_after - counting
    if starting:
        plan.notices.append(f"What will start to count: {_ids_in(ledger, starting)}.")
    if authority.policy.format > 1:
        lapsing = succession.unendorsed_receipts(memories, authority) - counting_after
        lapsing -= succession.unendorsed_receipts(memories, after)
        if lapsing:
            plan.notices.append(
                f"What waits for an endorsement will lose its first signature: {_ids_in(ledger, lapsing)}. "
                "Have it endorsed first, or approve it again afterwards with `engram review`."
            )
    if moves:
        plan.notices.append(f"{count(len(moves) // 2, 'memory', 'memories')} will move to the source's folder.")
    if any(source.approvals > authority.policy.approvals_of(name) for name, source in policy.sources.items()):
        plan.notices.append("An admin can still change the policy alone. CODEOWNERS can guard policies/.")
    plan.notices.extend(f"Frozen: {warning.detail}." for warning in inspection.frozen_sources(after))
    if policy.format > authority.policy.format:
        plan.notices.append(
            f"The store moves to format {policy.format}. An older Engram will stop, and ask for an upgrade."
        )
    return plan


def plan_policy_edit(
    opened: OpenStore,
    edit: Callable[[Any, Callable[[Any], Any]], object],
    subject: str,
    revoke: Collection[str] = (),
) -> Plan:
    """Edits the signed text, so that no unapplied edit rides along."""
    _refuse_unless_signed(opened)
    heads = opened.index.authority.heads
    return plan_policy(opened, edit_policy(heads[min(heads)], edit), subject, revoke)


def plan_apply(opened: OpenStore) -> Plan:
    """Plans the edits in the policy file, and joins whatever merges and gaps have left apart."""
    authority = opened.index.authority
    if succession.is_needed(authority):
        plan = _plan_join(opened)
    else:
        plan = plan_policy(opened, policy_on_disk(opened), "Change the policy")
    if plan.policy:
        new = parse_policy(plan.policy.text, POLICY_PATH)
        plan.notices[:0] = [change.sentence() for change in key_changes(authority.policy, new)]
    return plan


def _plan_join(opened: OpenStore) -> Plan:
    authority, chain = opened.index.authority, chain_of(opened.index)
    text, edited = authority.heads[min(authority.heads)], None
    # In a gap the file is whatever git made of texts that are not all here, so it is not taken for an edit.
    if not authority.stranded:
        with suppress(Refused):
            on_disk = with_needed_format(policy_on_disk(opened), POLICY_PATH)
            if content_hash(on_disk) not in authority.accepted.values():
                text, edited = on_disk, parse_policy(on_disk, POLICY_PATH)
    join = succession.join(chain, authority, edited, Ledger.of(opened.index).memories())
    plan = plan_policy(opened, rewritten(text, join.policy), "Join the policy's history", join=join)
    assert plan.policy
    if authority.stranded:
        plan.notices.append("A policy is missing from the history, so this signs only what all the others grant.")
    if join.fallen:
        annulled = chain.receipts[join.fallen[0]].payload["policy"]
        plan = replace(plan, policy=replace(plan.policy, old_text=annulled))
        plan.notices.append("The diff is against a policy that is annulled. What that added is left out.")
    elif len(authority.heads) > 1:
        plan.notices.append("This joins policies from two branches. The diff is against one of them.")
    if join.revoked:
        plan.notices.append(f"{count(len(join.revoked), 'approval')} that it took back will not count.")
    return plan


def _refuse_unless_signed(opened: OpenStore) -> None:
    for problem in inspection.policy_problems(opened.index.authority, opened.index.file_hash(POLICY_PATH)):
        if problem.status in (FileStatus.MODIFIED, FileStatus.REPLAYED):
            raise Refused(
                f"{policy_name(opened)} is not the signed policy. "
                "Sign it with `engram policy apply`, or undo it with `engram restore --all`, then try again."
            )
        raise Refused(replace(problem, path=shown_path(opened.store.file(problem.path))).sentence())


def _refuse_to_lose_a_staged_edit(opened: OpenStore) -> None:
    """An approval stages the file that it writes, in place of whatever was staged."""
    store = opened.store
    if not store.worktree:
        return
    git, path = Git.of(store), store.prefix + POLICY_PATH
    staged = git.attempt("cat-file", "blob", f":0:{path}")
    harmless = {opened.index.file_hash(POLICY_PATH), *opened.index.authority.accepted.values()}
    if staged.returncode or content_hash(staged.stdout) in harmless:
        return
    if staged.stdout != git.attempt("cat-file", "blob", f"HEAD:{path}").stdout:
        name = policy_name(opened)
        raise Refused(
            f"An edit of {name} is staged in git and is not in the file, so it would be lost. Bring it back with "
            f"`git restore {name}`, or drop it with `git restore --staged {name}`, then try again."
        )


def _ids_in(ledger: Ledger, receipts: Collection[str]) -> str:
    identifiers: Sequence[str] = sorted({change.id for name in receipts for change in ledger.changes_in(name)})
    more = len(identifiers) - _IDS_NAMED
    named = ", ".join(identifiers[:_IDS_NAMED])
    return f"{named} and {more:,} more" if more > 0 else named


def _moves(opened: OpenStore, new: Policy) -> dict[str, str | None]:
    """Returns the files that change when a source gains or loses a folder of its own."""
    old = opened.index.authority.policy
    files: dict[str, str | None] = {}
    for source in {*old.sources, *new.sources}:
        if old.folder_of(source) == new.folder_of(source):
            continue
        rows = opened.memories.rows(ACTIVE.from_source(source))
        # A personal store's files move whichever project they are about.
        reader = Reader(None, old, {row.project for row in rows if row.project}, date.today().isoformat())
        for entry in filter(None, opened.admitted(rows, reader, Use.SHOW)):
            below = entry.path.removeprefix(home_folder(entry.fields, old.folder_of(source)))
            files[entry.path] = None
            files[home_folder(entry.fields, new.folder_of(source)) + below] = entry.content
    return files
