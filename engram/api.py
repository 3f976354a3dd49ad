"""`Engram`, the one class that the command line, the MCP server, the hooks and scripts all call.

Each method imports the module that does its work only when it is called, so a search never loads what approval needs.
"""

from __future__ import annotations

import builtins
import os
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, overload

from engram.recall.view import Stores, existing_stores

if TYPE_CHECKING:
    from engram.admin import roots
    from engram.admin.autosave import AutosaveSettings, Harvest
    from engram.admin.keys import Keys
    from engram.admin.policy import ShownPolicy, ValidPolicy
    from engram.admin.restore import Restored
    from engram.admin.upstreams import UpdatedUpstreams
    from engram.approval import signing
    from engram.approval.consent import Consent, ConsentOptions
    from engram.approval.pending import Pending
    from engram.approval.plan import Plan
    from engram.health.audit import Audit
    from engram.health.demo import Demo, Step
    from engram.health.doctor import Diagnosis
    from engram.health.export import Export
    from engram.health.scan import Scan
    from engram.health.status import Health, Status
    from engram.hosts.link import Confirm, Linked
    from engram.memory.observe import Observed
    from engram.memory.propose import Classified, Promotion, Proposed
    from engram.memory.save import PathLike
    from engram.recall.browsing import Graph, Listing, Rebuilt
    from engram.recall.conflicts import Conflict
    from engram.recall.explain import Hit
    from engram.recall.guarding import InForce
    from engram.recall.history import Approval
    from engram.recall.load import Loaded
    from engram.recall.rights import Rights, ShownSource
    from engram.recall.search import Found
    from engram.teams import ci
    from engram.teams.merge_check import MergeCheck
    from engram.teams.sync import Synced
    from engram.trust.problems import Problem, Verification
    from engram.web.page import Report

Method = TypeVar("Method", bound=Callable[..., Any])

_CONSENT_HELP = """

        It asks first. With none of `force`, `reply` and `ask`, it only returns the plan. `consent` takes:

        force: sign with no question, because the person has said yes.
        dry_run: write nothing, whatever else is given.
        expect: the digest of the plan that the person saw. Any other plan is refused.
        reply: the person's own words in a chat. It needs `expect`.
        ask: a function that shows the plan to a person, and returns their `Answer`.
        via: how the receipt describes an answer that came through `ask`.
        """


def _asks_first(method: Method) -> Method:
    """Adds the consent arguments to a method's help."""
    method.__doc__ = (method.__doc__ or "").rstrip() + _CONSENT_HELP
    return method


def read_consent(options: ConsentOptions) -> Consent:
    """Checks the consent arguments before anything else is done. A read never needs their module."""
    from engram.approval import consent

    return consent.read_consent(options)


class Engram:
    """A project's memory, with a method for each command. Start with `Engram.open(path)`."""

    def __init__(
        self, path: str | os.PathLike[str] = ".", store: str | os.PathLike[str] | None = None, *, take_up: bool = True
    ) -> None:
        """Finds the stores from a folder. Without `take_up`, a new clone's memory branch is not checked out."""
        self._stores = Stores(path, store, take_up=take_up)

    @classmethod
    def open(cls, path: str | os.PathLike[str] = ".", store: str | os.PathLike[str] | None = None) -> Self:
        """Finds the store as the command line would from the folder `path`, and refuses if there is none."""
        opened = cls(path, store)
        opened._stores.existing()
        return opened

    @staticmethod
    def init(
        path: str | os.PathLike[str] = ".",
        *,
        store: str | None = None,
        key: str | None = None,
        here: bool = False,
        branch: bool = False,
        passphrase: bool = False,
        allowed_signers: bool | None = None,
        ignore_formatters: bool | None = False,
        confirm: Callable[[str, bool], bool] | None = None,
    ) -> signing.Initialised:
        """Makes the store and its signed root. In an existing store, it only sets up this clone's key.

        `confirm(question, default)` is asked about whatever is left as None, and about a new key.
        """
        from engram.admin.init import init

        return init(
            path,
            store=store,
            key=key,
            here=here,
            branch=branch,
            passphrase=passphrase,
            allowed_signers=allowed_signers,
            ignore_formatters=ignore_formatters,
            confirm=confirm,
        )

    def policy_show(self, *, personal: bool = False) -> ShownPolicy:
        """Returns the signed policy in force, and whether the file differs from it."""
        from engram.admin.policy import policy_show

        return policy_show(self._stores, personal=personal)

    def policy_validate(self, *, personal: bool = False) -> ValidPolicy:
        """Checks the policy file against its schema and itself. It is refused if it fails."""
        from engram.admin.policy import policy_validate

        return policy_validate(self._stores, personal=personal)

    @_asks_first
    def policy_apply(self, *, personal: bool = False, **consent: Unpack[ConsentOptions]) -> Plan:
        """Plans the edits in the policy file, for an admin to sign."""
        from engram.admin.policy import policy_apply

        return policy_apply(self._stores, personal=personal, consent=read_consent(consent))

    @_asks_first
    def actor_add(self, name: str, like: str = "agent", **consent: Unpack[ConsentOptions]) -> Plan:
        """Adds an actor with the rights of another, and a private source of its own."""
        from engram.admin.policy import actor_add

        return actor_add(self._stores, name, like, consent=read_consent(consent))

    def observe(
        self, file: PathLike | None = None, text: str | None = None, *, scope: str = "", proposer: str | None = None
    ) -> Observed:
        """Stores a note or a transcript as a trace, and writes the wrapper that lists its candidates.

        `proposer` is `claude`, `codex`, `gemini` or a command line. Without one, no text leaves the machine.
        """
        from engram.memory.observe import observe

        return observe(self._stores, file, text, scope=scope, proposer=proposer)

    @_asks_first
    def save_session(
        self,
        text: str | None = None,
        *,
        file: PathLike | None = None,
        query_level: int = 0,
        scope: str = "",
        source: str = "",
        evidence: str = "excerpt",
        actor: str | None = None,
        reader: str | None = None,
        share: bool = False,
        proposer: str | None = None,
        **consent: Unpack[ConsentOptions],
    ) -> Plan:
        """Plans the candidates of a wrapper, a note, some text or recent chats, and saves those consented to.

        `actor` proposes them. They are compared only with what `reader`, by default that actor, may read.
        `proposer` is as for `observe`.
        """
        from engram.memory.observe import save_session

        return save_session(
            self._stores,
            text,
            file=file,
            query_level=query_level,
            scope=scope,
            source=source,
            evidence=evidence,
            actor=actor,
            reader=reader,
            share=share,
            proposer=proposer,
            consent=read_consent(consent),
        )

    @_asks_first
    def save(
        self,
        type: str,
        text: str | None = None,
        *,
        scope: str = "",
        source: str = "",
        fields: dict[str, Any] | None = None,
        actor: str | None = None,
        share: bool = False,
        **consent: Unpack[ConsentOptions],
    ) -> Plan:
        """Plans one candidate. Its text may end in `| KEY: …` and the like; `fields` gives further frontmatter.

        With no `text`, the one argument is the text, and its wording decides its type.
        """
        from engram.memory.save import save

        return save(
            self._stores,
            type,
            text,
            scope=scope,
            source=source,
            fields=fields,
            actor=actor,
            share=share,
            consent=read_consent(consent),
        )

    @_asks_first
    def take_control(
        self, files: Sequence[PathLike] = (), *, move: bool = False, **consent: Unpack[ConsentOptions]
    ) -> Plan:
        """Plans the instructions of guidance files, by default all that the project has.

        Each memory follows its passage. With `move`, the approved passages are taken out of the files instead.
        """
        from engram.memory.take_control import take_control

        return take_control(self._stores, files, move=move, consent=read_consent(consent))

    @_asks_first
    def import_(self, path: PathLike, *, scope: str = "", **consent: Unpack[ConsentOptions]) -> Plan:
        """Plans a JSONL file, a store of the TypeScript Engram or a folder of notes, as one approval."""
        from engram.memory.importing import import_memory

        return import_memory(self._stores, path, scope=scope, consent=read_consent(consent))

    def search(
        self,
        query: str,
        limit: int = 10,
        *,
        actor: str | None = None,
        type: str | None = None,
        tags: Sequence[str] = (),
        source: str | None = None,
        since: str | None = None,
        until: str | None = None,
        semantic: bool = False,
        model: str | None = None,
        at: str | None = None,
    ) -> Found:
        """Finds verified, active memory that matches plain words."""
        from engram.recall.reading import search_memory

        return search_memory(
            self._stores,
            query,
            limit,
            actor=actor,
            type=type,
            tags=tags,
            source=source,
            since=since,
            until=until,
            semantic=semantic,
            model=model,
            at=at,
        )

    def load(
        self,
        task: str = "",
        budget_tokens: int = 2000,
        *,
        paths: Sequence[str] = (),
        explain: bool = False,
        actor: str | None = None,
        known: Collection[str] = (),
        standing: bool = True,
        at: str | None = None,
        moment: str | None = None,
    ) -> Loaded:
        """Returns what an agent should know for a task, within a budget.

        What the agent has already is left out: hits whose version is in `known` and, without `standing`, the
        rules that do not match the task. With a `moment` of `start`, `prompt` or `file`, it gives only what that
        hook would, and with `chat` what they all would in turn.
        """
        from engram.recall.reading import load_memory

        return load_memory(
            self._stores,
            task,
            budget_tokens,
            paths=paths,
            explain=explain,
            actor=actor,
            known=known,
            standing=standing,
            at=at,
            moment=moment,
        )

    @_asks_first
    def review(self, *, evidence: str = "excerpt", **consent: Unpack[ConsentOptions]) -> Plan:
        """Plans all that waits: files changed by hand, candidates, and memory that is contested or needs repair."""
        from engram.memory.review import review

        return review(self._stores, evidence=evidence, consent=read_consent(consent))

    def review_web(self, show_link: Callable[[str], None], *, evidence: str = "excerpt") -> builtins.list[Plan]:
        """Serves the queue to a browser on this machine, until the person finishes or has been idle for half an hour.

        `show_link` is given the address, which works once. It returns the plans that the person carried out.
        """
        from engram.web.server import review_in_browser

        return review_in_browser(self._stores, show_link, evidence)

    def reject(self, candidate_id: str, reason: str) -> str:
        """Drops a waiting candidate, and keeps its text from being proposed again. Returns its whole id."""
        from engram.memory.review import reject

        return reject(self._stores, candidate_id, reason)

    def withdraw(self, candidate_id: str, *, actor: str | None = None) -> str:
        """Takes a candidate back. An actor can take back only its own. Returns its whole id."""
        from engram.memory.review import withdraw

        return withdraw(self._stores, candidate_id, actor=actor)

    def content(self, id: str) -> str:
        """Returns a memory's whole file, as approved."""
        from engram.memory.edit import content

        return content(self._stores, id)

    @_asks_first
    def edit(self, id: str, content: str, **consent: Unpack[ConsentOptions]) -> Plan:
        """Plans `content`, a whole file, as the next version of a memory. An edit that is not saved is kept."""
        from engram.memory.edit import edit

        return edit(self._stores, id, content, consent=read_consent(consent))

    def restore(self, id: str | None = None) -> Restored:
        """Brings back the approved bytes of one memory or, with no id, of everything. Edits go to the inbox."""
        from engram.admin.keys import restore_files

        return restore_files(self._stores, id)

    @_asks_first
    def archive(self, id: str, reason: str = "", **consent: Unpack[ConsentOptions]) -> Plan:
        """Retires a memory to memory/archive/."""
        from engram.memory.lifecycle import archive

        return archive(self._stores, id, reason, consent=read_consent(consent))

    @_asks_first
    def forget(self, id: str, **consent: Unpack[ConsentOptions]) -> Plan:
        """Removes a memory, and the evidence that nothing else cites."""
        from engram.memory.forget import forget

        return forget(self._stores, id, consent=read_consent(consent))

    @_asks_first
    def revert(self, receipt: str, **consent: Unpack[ConsentOptions]) -> Plan:
        """Takes back one approval, by a new approval."""
        from engram.memory.lifecycle import revert

        return revert(self._stores, receipt, consent=read_consent(consent))

    @_asks_first
    def undo(self, **consent: Unpack[ConsentOptions]) -> Plan:
        """Reverts this person's own last approval of memory."""
        from engram.memory.lifecycle import undo

        return undo(self._stores, consent=read_consent(consent))

    @_asks_first
    def confirm(
        self,
        id: str,
        *,
        review_after: str | None = None,
        valid_until: str | None = None,
        **consent: Unpack[ConsentOptions],
    ) -> Plan:
        """Renews a stale memory, and mends or drops what it names that is no longer there."""
        from engram.memory.lifecycle import confirm

        return confirm(
            self._stores, id, review_after=review_after, valid_until=valid_until, consent=read_consent(consent)
        )

    @_asks_first
    def deduplicate(self, **consent: Unpack[ConsentOptions]) -> Plan:
        """Plans a merge for each memory that another one repeats."""
        from engram.memory.lifecycle import deduplicate

        return deduplicate(self._stores, consent=read_consent(consent))

    def status(self) -> Status:
        """Returns what is remembered, withheld and waiting."""
        from engram.health.status import status

        return status(self._stores)

    @overload
    def verify(self) -> Verification: ...

    @overload
    def verify(self, base: str, *, head: str | None = None, accept_roots: Collection[str] = ()) -> MergeCheck: ...

    @overload
    def verify(
        self, base: str | None, *, head: str | None = None, accept_roots: Collection[str] = ()
    ) -> Verification | MergeCheck: ...

    def verify(
        self, base: str | None = None, *, head: str | None = None, accept_roots: Collection[str] = ()
    ) -> Verification | MergeCheck:
        """Judges every file against the receipts, trusting no cache.

        With `base`, judges every store of the repository as merging `head` into that commit would leave it.
        `head` defaults to HEAD and the working tree.
        """
        from engram.teams.verify import verify_stores

        return verify_stores(self._stores, base, head=head, accept_roots=accept_roots)

    def list(
        self,
        *,
        actor: str | None = None,
        type: str | None = None,
        tags: tuple[str, ...] = (),
        source: str | None = None,
        archived: bool = False,
    ) -> Listing:
        """Returns verified memory, by id. With `archived`, the retired ones too."""
        from engram.recall.browsing import list_memories

        return list_memories(self._stores, actor=actor, type=type, tags=tags, source=source, archived=archived)

    def ids(self, prefix: str = "") -> builtins.list[str]:
        """Returns the ids that begin so, whatever their status."""
        from engram.recall.browsing import ids

        return ids(self._stores, prefix)

    def explain(self, id: str, *, actor: str | None = None) -> Hit:
        """Returns one memory, with where it comes from and any reason to doubt it."""
        from engram.recall.browsing import explain

        return explain(self._stores, id, actor=actor)

    def show(self, id: str, *, actor: str | None = None) -> dict[str, Any]:
        """Returns what `explain` gives, with the frontmatter under `fields` and its evidence under `support`.

        Given the id of a trace, it returns that trace, with the memories that cite it.
        """
        from engram.health.evidence import show

        return show(self._stores, id, actor=actor)

    def stale(self, *, actor: str | None = None) -> builtins.list[Hit]:
        """Returns active memory that is overdue, expired, or rests on something that changed."""
        from engram.recall.browsing import stale

        return stale(self._stores, actor=actor)

    def conflicts(self, *, actor: str | None = None) -> builtins.list[Conflict]:
        """Returns open conflicts, with both sides."""
        from engram.recall.browsing import list_conflicts

        return list_conflicts(self._stores, actor=actor)

    def log(
        self, id: str | None = None, *, limit: int | None = None, actor: str | None = None
    ) -> builtins.list[Approval]:
        """Approvals, newest first: all of them, or those of one memory."""
        from engram.recall.browsing import log

        return log(self._stores, id, limit=limit, actor=actor)

    def graph(self, *, actor: str | None = None) -> Graph:
        """Returns dependencies and supersession."""
        from engram.recall.browsing import draw_graph

        return draw_graph(self._stores, actor=actor)

    def rebuild_index(self) -> Rebuilt:
        """Throws the index away and builds it from the files."""
        from engram.recall.browsing import rebuild_index

        return rebuild_index(self._stores)

    def link(
        self,
        hosts: Sequence[str] = (),
        *,
        identity: str | None = None,
        local: bool = False,
        share: bool = False,
        dry_run: bool = False,
        confirm: Confirm | None = None,
    ) -> Linked:
        """Sets up these hosts or, given none, those found in the project or on PATH. It upgrades an older link.

        With no `identity`, a linked host keeps its own and any other acts as `agent`. `local` changes no tracked file,
        and `share` has proposals put where they get committed.
        """
        from engram.hosts.link import link

        return link(self._stores, hosts, identity=identity, local=local, share=share, dry_run=dry_run, confirm=confirm)

    def unlink(self, hosts: Sequence[str] = (), *, dry_run: bool = False, confirm: Confirm | None = None) -> Linked:
        """Takes out what `link` put in, for these hosts or for all. It works even once the store is gone."""
        from engram.hosts.link import unlink

        return unlink(self._stores, hosts, dry_run=dry_run, confirm=confirm)

    @_asks_first
    def autosave_on(
        self,
        *,
        types: Sequence[str] = (),
        scope: str = "private",
        min_confidence: float | None = None,
        daily_limit: int | None = None,
        requested_only: bool = True,
        **consent: Unpack[ConsentOptions],
    ) -> Plan:
        """Signs autosave into the personal policy or, if `scope` is workspace, into the team's."""
        from engram.admin.autosave import autosave_on

        return autosave_on(
            self._stores,
            types=types,
            scope=scope,
            min_confidence=min_confidence,
            daily_limit=daily_limit,
            requested_only=requested_only,
            consent=read_consent(consent),
        )

    @_asks_first
    def autosave_off(self, **consent: Unpack[ConsentOptions]) -> Plan:
        """Turns autosave off and removes its machine key. What it saved stays."""
        from engram.admin.autosave import autosave_off

        return autosave_off(self._stores, consent=read_consent(consent))

    def autosave_status(self) -> AutosaveSettings:
        """Returns the settings in force on this machine."""
        from engram.admin.autosave import autosave_status

        return autosave_status(self._stores)

    def autosave_run(self, text: str | None = None, *, file: str | None = None) -> Plan:
        """Autosaves from what the person said: `text` is one message of theirs, and `file` a transcript."""
        from engram.admin.autosave import autosave_run

        return autosave_run(self._stores, text, file=file)

    def harvest_chat(
        self, transcript: str, actor: str, most: int = 5, handled: Collection[str] = (), autosave: bool = True
    ) -> Harvest:
        """Autosaves what the policy allows, and queues at most `most` other candidates for review."""
        from engram.admin.autosave import harvest_chat

        return harvest_chat(self._stores, transcript, actor, most, handled, may_sign=autosave)

    def harvest_message(self, text: str, actor: str, most: int = 5, handled: Collection[str] = ()) -> Harvest:
        """Autosaves from one message of the person's. Only what autosave defers is queued."""
        from engram.admin.autosave import harvest_message

        return harvest_message(self._stores, text, actor, most, handled)

    @property
    def project(self) -> str:
        """Returns the folder that this memory is about."""
        return self._stores.workspace.project if self._stores.workspace else self._stores.folder

    def guards(self, *, actor: str | None = None) -> InForce:
        """Returns the verified rules whose guards act for this actor, and the approved rules that are withheld."""
        from engram.recall.guarding import guards_in_force

        return guards_in_force(self._stores, actor)

    def has_store(self) -> bool:
        """Tells whether there is a workspace store or a personal one to read."""
        return bool(existing_stores(self._stores.workspace))

    def may_autosave(self) -> bool:
        """Tells whether any policy here has autosave on. Much quicker than `autosave_status`."""
        from engram.recall.rights import may_autosave

        return may_autosave(self._stores)

    def rights(self, actor: str) -> Rights:
        """Returns what an actor may do, and refuses one that the policy does not know."""
        from engram.recall.rights import rights

        return rights(self._stores, actor)

    def source(self, name: str, *, actor: str | None = None) -> ShownSource:
        """Returns a source of the policy. One that the actor may not read looks like one that does not exist."""
        from engram.recall.rights import source

        return source(self._stores, name, actor=actor)

    def health(self, *, actor: str | None = None) -> Health:
        """Hashes every file, and counts only those that the actor may read."""
        from engram.health.status import health

        return health(self._stores, actor=actor)

    def problems(self) -> builtins.list[Problem]:
        """Lists what every read should warn of: a damaged receipt, or a policy with a gap or an unsigned file."""
        return self._stores.read(lambda view: list(view.problems()))

    def count_waiting(self, *, actor: str | None = None) -> int:
        """Counts the waiting candidates that the actor may read."""
        from engram.approval.pending import count_waiting

        return count_waiting(self._stores, actor=actor)

    def pending(self, actor: str) -> builtins.list[Pending]:
        """Returns the candidates that an actor proposed or may promote: the waiting, then the settled."""
        from engram.approval.pending import pending

        return pending(self._stores, actor)

    @staticmethod
    def classify(text: str) -> Classified:
        """Returns the class of a text, the rule that fired, and the source where such text belongs."""
        from engram.memory.propose import classify_text

        return classify_text(text)

    def propose(
        self,
        key: str | None = None,
        content: str = "",
        *,
        source: str | None = None,
        owner: str | None = None,
        scope: str | None = None,
        confidence: str | float | None = None,
        class_name: str | None = None,
        actor: str | None = None,
        update: str | None = None,
        supersedes: str | None = None,
        everywhere: bool = False,
        share: bool = False,
        apply: bool = False,
        type: str | None = None,
        context: str = "",
        quotes: str | Sequence[str] = (),
        tags: str | Sequence[str] = (),
        triggers: str | Sequence[str] = (),
        applies_to: str | Sequence[str] = (),
        anchors: str | Sequence[str] = (),
        guard_commands: str | Sequence[str] = (),
        guard_paths: str | Sequence[str] = (),
        guard_text: str | Sequence[str] = (),
    ) -> Proposed:
        """Checks a candidate and, with `apply`, writes it to the inbox. It never writes memory."""
        from engram.memory.propose import propose

        return propose(
            self._stores,
            key,
            content,
            source=source,
            owner=owner,
            scope=scope,
            confidence=confidence,
            class_name=class_name,
            actor=actor,
            update=update,
            supersedes=supersedes,
            everywhere=everywhere,
            share=share,
            apply=apply,
            type=type,
            context=context,
            quotes=quotes,
            tags=tags,
            triggers=triggers,
            applies_to=applies_to,
            anchors=anchors,
            guard_commands=guard_commands,
            guard_paths=guard_paths,
            guard_text=guard_text,
        )

    def promote(
        self,
        candidate_id: str,
        *,
        reviewer: str = "reviewer",
        apply: bool = False,
        expect: str | None = None,
        via: str = "promote",
    ) -> Promotion:
        """Decides on a waiting candidate and, with `apply`, signs it or records its conflict.

        With `via="mcp"` the reviewer is an agent, which sees only what the policy lets it read.
        """
        from engram.memory.propose import promote

        return promote(self._stores, candidate_id, reviewer=reviewer, apply=apply, expect=expect, via=via)

    @_asks_first
    def resolve(
        self, conflict_id: str, reason: str, *, keep: str | None = None, **consent: Unpack[ConsentOptions]
    ) -> Plan:
        """Closes a conflict. Where both sides are memory, the one not kept is superseded, which takes consent."""
        from engram.memory.lifecycle import resolve

        return resolve(self._stores, conflict_id, reason, keep=keep, consent=read_consent(consent))

    @_asks_first
    def keys_add(
        self,
        name: str,
        key: str,
        *,
        admin: bool = False,
        sources: Sequence[str] = (),
        personal: bool = False,
        **consent: Unpack[ConsentOptions],
    ) -> Plan:
        """Lets a key approve: every source, or those named. `key` is a public key, or its file."""
        from engram.admin.keys import keys_add

        return keys_add(
            self._stores, name, key, admin=admin, sources=sources, personal=personal, consent=read_consent(consent)
        )

    @_asks_first
    def keys_remove(
        self,
        name: str,
        *,
        revoke: bool = False,
        since: str | None = None,
        personal: bool = False,
        **consent: Unpack[ConsentOptions],
    ) -> Plan:
        """Removes every key of a name, or one by its fingerprint.

        What it approved stays good, unless `revoke` takes back all, or `since` all after a commit or from a date.
        """
        from engram.admin.keys import keys_remove

        return keys_remove(
            self._stores, name, revoke=revoke, since=since, personal=personal, consent=read_consent(consent)
        )

    @_asks_first
    def keys_replace(self, name: str, key: str, *, personal: bool = False, **consent: Unpack[ConsentOptions]) -> Plan:
        """Puts a new key in the place of a name's key, with the same rights. What the old one approved stays good."""
        from engram.admin.keys import keys_replace

        return keys_replace(self._stores, name, key, personal=personal, consent=read_consent(consent))

    @_asks_first
    def endorse(self, id: str | None = None, *, withdraw: bool = False, **consent: Unpack[ConsentOptions]) -> Plan:
        """Adds your signature to changes that need several people: all of them, or those of one memory or receipt.

        With `withdraw`, takes back your own change, if nobody has endorsed it.
        """
        from engram.memory import endorse

        act = endorse.withdraw if withdraw else endorse.endorse
        return act(self._stores, id, consent=read_consent(consent))

    def keys_list(self, *, personal: bool = False) -> Keys:
        """Returns the approvers of the signed policy, and those of earlier ones."""
        from engram.admin.keys import keys_list

        return keys_list(self._stores, personal=personal)

    def keys_signers(self, *, personal: bool = False) -> str:
        """Returns the approvers as an OpenSSH allowed-signers file, and renews git's copy of it."""
        from engram.admin.keys import keys_signers

        return keys_signers(self._stores, personal=personal)

    @_asks_first
    def trust_reset(self, *, key: str | None = None, personal: bool = False, **consent: Unpack[ConsentOptions]) -> Plan:
        """Approves today's content under a new root, whose only admin is `key`, or else the configured key."""
        from engram.admin.keys import trust_reset

        return trust_reset(self._stores, key=key, personal=personal, consent=read_consent(consent))

    def trust_accept(self, root: str | None = None, *, personal: bool = False, dry_run: bool = False) -> roots.Root:
        """Trusts the store's root from now on, in this clone. Naming it refuses any other."""
        from engram.admin.keys import trust_accept

        return trust_accept(self._stores, root, personal=personal, dry_run=dry_run)

    def trust_pick(self, receipt: str, *, personal: bool = False) -> roots.Pick:
        """Chooses, in this clone, between policies whose admins removed each other."""
        from engram.admin.keys import trust_pick

        return trust_pick(self._stores, receipt, personal=personal)

    @_asks_first
    def repair(self, base: str | None = None, **consent: Unpack[ConsentOptions]) -> Plan:
        """Plans to restore the receipts that a plain `git revert` deleted, and to approve the reversal."""
        from engram.teams.verify import repair

        return repair(self._stores, base, consent=read_consent(consent))

    @_asks_first
    def upstream_add(self, name: str, url: str, *, root: str | None = None, **consent: Unpack[ConsentOptions]) -> Plan:
        """Fetches and verifies the store of a git repository, and plans its entry in the policy and its copy.

        `root` is the id that it must have. A name that is in use gets this URL and root.
        """
        from engram.admin.upstreams import upstream_add

        return upstream_add(self._stores, name, url, root=root, consent=read_consent(consent))

    def upstream_update(
        self, name: str | None = None, url: str | None = None, *, check: bool = False
    ) -> UpdatedUpstreams:
        """Makes one copy, or each, what its URL serves. It needs no key. With `check`, it only compares them."""
        from engram.admin.upstreams import upstream_update

        return upstream_update(self._stores, name, url, check=check)

    @_asks_first
    def upstream_remove(self, name: str, **consent: Unpack[ConsentOptions]) -> Plan:
        """Plans to take an upstream out of the policy, and to delete its copy."""
        from engram.admin.upstreams import upstream_remove

        return upstream_remove(self._stores, name, consent=read_consent(consent))

    def ci_init(self, source: str | None = None, *, branch: str | None = None, overwrite: bool = False) -> ci.Workflow:
        """Writes a GitHub Actions workflow, which installs Engram from `source` and runs `verify --base`."""
        from engram.teams.ci import ci_init

        return ci_init(self._stores, source, branch=branch, overwrite=overwrite)

    def ci_pre_push(self, remote: str, refs: str) -> dict[str, MergeCheck]:
        """Returns the check of each ref in `refs`, which is what git gives a pre-push hook."""
        from engram.teams.ci import ci_pre_push

        return ci_pre_push(self._stores, remote, refs)

    def install_hooks(self, *, remove: bool = False) -> ci.Hook:
        """Adds the check to git's pre-push hook, or takes it out again."""
        from engram.teams.ci import install_hooks

        return install_hooks(self._stores, remove=remove)

    def sync(
        self,
        remote: str | None = None,
        *,
        personal: bool = False,
        accept_roots: Collection[str] = (),
        merge: str | None = None,
        confirm: Callable[[str, bool], bool] | None = None,
        publish: bool = False,
    ) -> builtins.list[Synced]:
        """Pulls, verifies and pushes a store on its own branch or repository, and a personal one that has a remote.

        A `remote` is for the project's store alone. Only with `personal` is it for the personal store. `merge` names
        a commit to merge although it does not verify. The first push of the memory branch needs `publish`, or a yes
        from `confirm(question, default)`.
        """
        from engram.teams.sync import sync

        return sync(
            self._stores,
            remote,
            personal=personal,
            accept_roots=accept_roots,
            merge=merge,
            confirm=confirm,
            publish=publish,
        )

    def audit(
        self,
        *,
        events: Sequence[str] = (),
        id: str | None = None,
        source: str | None = None,
        by: str | None = None,
        since: str | None = None,
        until: str | None = None,
        limit: int | None = None,
        actor: str | None = None,
    ) -> Audit:
        """Counts and lists events, newest first. `by` is a proposer or a signer, and `actor` is the reader.

        `id` may also be a file or its hash, to ask who approved those exact bytes.
        """
        from engram.health.audit import AuditFilter, audit

        return audit(self._stores, AuditFilter(events, id, source, by, since, until), limit, actor)

    def doctor(self) -> Diagnosis:
        """Checks the policy, signatures, index, git's state and the signing key. It mends only the index."""
        from engram.health.doctor import diagnose

        return diagnose(self._stores)

    def scan(self, *, history: bool = True, allow: Sequence[str] = (), strict: bool = False) -> Scan:
        """Looks for secrets, e-mail addresses and home paths in what git would publish of the store."""
        from engram.health.scan import scan

        return scan(self._stores.existing()[0], history, allow, strict)

    def export(
        self,
        format: str = "jsonl",
        *,
        visibility: str = "team",
        output: str | os.PathLike[str] | None = None,
        dry_run: bool = False,
        actor: str | None = None,
    ) -> Export:
        """Writes the verified memory that an audience may have. With no `output`, jsonl is only returned."""
        from engram.health.export import STDOUT, export_memory

        place = None if output is None else os.fspath(output)
        if place is not None and place != STDOUT:
            place = os.path.join(self._stores.folder, place)
        return self._stores.read(lambda view: export_memory(view, format, visibility, place, dry_run), actor)

    def report(self, output: str | os.PathLike[str] | None = None, *, actor: str | None = None) -> Report:
        """Writes one self-contained HTML page, by default in the user's cache folder."""
        from engram.web.page import write_report

        place = None if output is None else os.path.join(self._stores.folder, output)
        return self._stores.read(lambda view: write_report(view, place), actor)

    @staticmethod
    def demos() -> dict[str, str]:
        """Returns what each demo shows, by its name."""
        from engram.health.demo import SCENARIOS

        return {name: scenario.about for name, scenario in SCENARIOS.items()}

    @staticmethod
    def demo(name: str, *, show: Callable[[Step], None] | None = None, colour: bool = False) -> Demo:
        """Runs a scenario in a scratch repository, up to its first failed check. `show` gets each step as it comes."""
        from engram.health.demo import run_demo

        return run_demo(name, show, colour)
