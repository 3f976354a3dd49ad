"""`Engram`, the one class that the command line, the MCP server, the hooks and scripts all call.

An operation's signature and docstring stand in the module that does its work, and `Engram` only names it. That module
is imported at the method's first use, so a search never loads what approval needs.
"""

from __future__ import annotations

import builtins
import os
from collections.abc import Callable, Collection
from functools import cached_property, wraps
from importlib import import_module
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, cast, overload

from engram.recall.view import Stores, existing_stores


class _DottedName:
    """Stands in for a package, and only notes the attributes that are asked of it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> _DottedName:
        return _DottedName(f"{self._name}.{attribute}")

    def __str__(self) -> str:
        return self._name


if TYPE_CHECKING:
    import engram.admin.autosave
    import engram.admin.init
    import engram.admin.keys
    import engram.admin.policy
    import engram.admin.upstreams
    import engram.approval.pending
    import engram.health.audit
    import engram.health.demo
    import engram.health.doctor
    import engram.health.evidence
    import engram.health.export
    import engram.health.scan
    import engram.health.stats
    import engram.health.status
    import engram.health.uninstall
    import engram.hosts.link
    import engram.memory.edit
    import engram.memory.endorse
    import engram.memory.forget
    import engram.memory.importing
    import engram.memory.learn
    import engram.memory.lifecycle
    import engram.memory.observe
    import engram.memory.propose
    import engram.memory.review
    import engram.memory.save
    import engram.memory.take_control
    import engram.recall.browsing
    import engram.recall.guarding
    import engram.recall.load
    import engram.recall.rights
    import engram.recall.search
    import engram.teams.ci
    import engram.teams.sync
    import engram.teams.verify
    import engram.web.page
    import engram.web.server
    from engram.teams.results import MergeCheck
    from engram.trust.problems import Problem, Verification
else:
    engram = _DottedName("engram")

P = ParamSpec("P")
R = TypeVar("R")

_CONSENT_HELP = """

It asks first. With none of `force`, `reply` and `ask`, it only returns the plan. `consent` takes:

force: sign with no question, because the person has said yes.
dry_run: write nothing, whatever else is given.
expect: the digest of the plan that the person saw. Any other plan is refused.
reply: the person's own words in a chat. It needs `expect`.
ask: a function that shows the plan to a person, and returns their `Answer`.
via: how the receipt describes an answer that came through `ask`.
"""


class _LazyMethod:
    """Holds a method's place in its class, and imports its function at the first use."""

    def __init__(self, function: object, *, static: bool, follows_fetch: bool = False) -> None:
        self._module, _, self._function = str(function).rpartition(".")
        self._static, self._follows_fetch = static, follows_fetch

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        # `help` and mocks look at the class. A plain call, as in a hook, need not pay for importing `inspect`.
        if instance is None:
            setattr(self._owner, self._name, self._method if self._static else _shown_with_self(self._method))
        return self._method.__get__(instance, owner)

    @cached_property
    def _method(self) -> Any:
        function = getattr(import_module(self._module), self._function)

        def with_stores(memory: Engram, *arguments: Any, **options: Any) -> Any:
            if self._follows_fetch:
                _follow_fetch(memory._stores)
            return function(memory._stores, *arguments, **options)

        def without_stores(*arguments: Any, **options: Any) -> Any:
            return function(*arguments, **options)

        method = wraps(function)(without_stores if self._static else with_stores)
        method.__module__, method.__name__ = self._owner.__module__, self._name
        method.__qualname__ = f"{self._owner.__qualname__}.{self._name}"
        if "consent" in function.__annotations__ and function.__doc__:
            method.__doc__ = "\n".join(map(str.strip, function.__doc__.strip().splitlines())) + _CONSENT_HELP
        return staticmethod(method) if self._static else method


def _shown_with_self(method: Any) -> Any:
    """Gives a method the signature of its function, with `self` in the place of `stores`."""
    import inspect

    signature = inspect.signature(method)
    stores, *others = signature.parameters.values()
    method.__signature__ = signature.replace(parameters=[inspect.Parameter("self", stores.kind), *others])
    return method


def _follow_fetch(stores: Stores) -> None:
    """Brings a store on its own branch up to what git has fetched. Only a new tip costs more than a few stats."""
    if not stores.updates_branch or not stores.workspace or not stores.workspace.on_branch:
        return
    from engram.git.branch import tip_to_check

    if tip_to_check(stores.workspace):
        from engram.teams.pull import follow_fetch

        follow_fetch(stores.workspace)


def operation(
    function: Callable[Concatenate[Stores, P], R], follows_fetch: bool = True
) -> Callable[Concatenate[Engram, P], R]:
    """Makes a method of a function that takes the stores first. One that judges commits does not follow a fetch."""
    method = _LazyMethod(function, static=False, follows_fetch=follows_fetch)
    return cast("Callable[Concatenate[Engram, P], R]", method)


def static_operation(function: Callable[P, R]) -> staticmethod[P, R]:
    """Makes a static method of a function that needs no store."""
    return cast("staticmethod[P, R]", _LazyMethod(function, static=True))


class Engram:
    """A project's memory, with a method for each command. Start with `Engram.open(path)`."""

    def __init__(
        self,
        path: str | os.PathLike[str] = ".",
        store: str | os.PathLike[str] | None = None,
        *,
        update_branch: bool = True,
    ) -> None:
        """Finds the stores from a folder. Without `update_branch`, the memory branch is not checked out or moved."""
        self._stores = Stores(path, store, update_branch=update_branch)

    @classmethod
    def open(cls, path: str | os.PathLike[str] = ".", store: str | os.PathLike[str] | None = None) -> Self:
        """Finds the store as the command line would from the folder `path`, and refuses if there is none."""
        opened = cls(path, store)
        opened._stores.existing()
        return opened

    @property
    def project(self) -> str:
        """Returns the folder that this memory is about."""
        return self._stores.workspace.project if self._stores.workspace else self._stores.folder

    def has_store(self) -> bool:
        """Tells whether there is a workspace store or a personal one to read."""
        return bool(existing_stores(self._stores.workspace))

    def problems(self) -> builtins.list[Problem]:
        """Lists what every read should warn of: a damaged receipt, or a policy with a gap or an unsigned file."""
        return self._stores.read(lambda view: list(view.problems()))

    @staticmethod
    def demos() -> dict[str, str]:
        """Returns what each demo shows, by its name."""
        from engram.health.demo import SCENARIOS

        return {name: scenario.about for name, scenario in SCENARIOS.items()}

    # Setting up
    init = static_operation(engram.admin.init.init)
    link = operation(engram.hosts.link.link)
    unlink = operation(engram.hosts.link.unlink)
    uninstall = operation(engram.health.uninstall.uninstall, follows_fetch=False)
    doctor = operation(engram.health.doctor.diagnose)
    rebuild_index = operation(engram.recall.browsing.rebuild_index)

    # Reading
    search = operation(engram.recall.search.search)
    load = operation(engram.recall.load.load)
    list = operation(engram.recall.browsing.list_memories)
    ids = operation(engram.recall.browsing.ids)
    explain = operation(engram.health.evidence.explain)
    show = operation(engram.health.evidence.show)
    stale = operation(engram.recall.browsing.stale)
    conflicts = operation(engram.recall.browsing.list_conflicts)
    log = operation(engram.recall.browsing.log)
    graph = operation(engram.recall.browsing.draw_graph)
    guards = operation(engram.recall.guarding.guards_in_force)

    # Saving, and reviewing what waits
    save = operation(engram.memory.save.save)
    save_session = operation(engram.memory.observe.save_session)
    observe = operation(engram.memory.observe.observe)
    learn = operation(engram.memory.learn.learn)
    describe_sending = operation(engram.memory.learn.describe_sending)
    take_control = operation(engram.memory.take_control.take_control)
    import_ = operation(engram.memory.importing.import_memory)
    classify = static_operation(engram.memory.propose.classify_text)
    propose = operation(engram.memory.propose.propose)
    promote = operation(engram.memory.propose.promote)
    pending = operation(engram.approval.pending.pending)
    count_waiting = operation(engram.approval.pending.count_waiting)
    review = operation(engram.memory.review.review)
    review_web = operation(engram.web.server.review_in_browser)
    reject = operation(engram.memory.review.reject)
    withdraw = operation(engram.memory.review.withdraw)

    # Changing memory
    content = operation(engram.memory.edit.content)
    edit = operation(engram.memory.edit.edit)
    confirm = operation(engram.memory.lifecycle.confirm)
    archive = operation(engram.memory.lifecycle.archive)
    forget = operation(engram.memory.forget.forget)
    revert = operation(engram.memory.lifecycle.revert)
    undo = operation(engram.memory.lifecycle.undo)
    deduplicate = operation(engram.memory.lifecycle.deduplicate)
    resolve = operation(engram.memory.lifecycle.resolve)
    restore = operation(engram.admin.keys.restore_files)

    # Autosave
    autosave_on = operation(engram.admin.autosave.autosave_on)
    autosave_off = operation(engram.admin.autosave.autosave_off)
    autosave_status = operation(engram.admin.autosave.autosave_status)
    autosave_run = operation(engram.admin.autosave.autosave_run)
    may_autosave = operation(engram.recall.rights.may_autosave)
    harvest_chat = operation(engram.admin.autosave.harvest_chat)
    harvest_message = operation(engram.admin.autosave.harvest_message)

    # The policy, keys and roots
    policy_show = operation(engram.admin.policy.policy_show)
    policy_validate = operation(engram.admin.policy.policy_validate)
    policy_apply = operation(engram.admin.policy.policy_apply)
    actor_add = operation(engram.admin.policy.actor_add)
    rights = operation(engram.recall.rights.rights)
    source = operation(engram.recall.rights.source)
    keys_add = operation(engram.admin.keys.keys_add)
    keys_remove = operation(engram.admin.keys.keys_remove)
    keys_replace = operation(engram.admin.keys.keys_replace)
    keys_list = operation(engram.admin.keys.keys_list)
    keys_signers = operation(engram.admin.keys.keys_signers)
    trust_reset = operation(engram.admin.keys.trust_reset)
    trust_accept = operation(engram.admin.keys.trust_accept)
    trust_pick = operation(engram.admin.keys.trust_pick)

    # Working in a team
    endorse = operation(engram.memory.endorse.endorse)
    sync = operation(engram.teams.sync.sync, follows_fetch=False)
    repair = operation(engram.teams.verify.repair)
    ci_init = operation(engram.teams.ci.ci_init)
    ci_pre_push = operation(engram.teams.ci.ci_pre_push, follows_fetch=False)
    install_hooks = operation(engram.teams.ci.install_hooks)
    upstream_add = operation(engram.admin.upstreams.upstream_add)
    upstream_update = operation(engram.admin.upstreams.upstream_update)
    upstream_remove = operation(engram.admin.upstreams.upstream_remove)

    # Oversight
    status = operation(engram.health.status.status)
    stats = operation(engram.health.stats.stats)
    health = operation(engram.health.status.health)
    audit = operation(engram.health.audit.audit)
    scan = operation(engram.health.scan.scan)
    export = operation(engram.health.export.export_memory)
    report = operation(engram.web.page.report)
    demo = static_operation(engram.health.demo.run_demo)

    # Its result depends on `base`, and overloads do not pass through `operation`.
    if TYPE_CHECKING:

        @overload
        def verify(self) -> Verification: ...

        @overload
        def verify(self, base: str, *, head: str | None = None, accept_roots: Collection[str] = ()) -> MergeCheck: ...

        @overload
        def verify(
            self, base: str | None, *, head: str | None = None, accept_roots: Collection[str] = ()
        ) -> Verification | MergeCheck: ...

        def verify(self, *arguments: Any, **options: Any) -> Any: ...

    else:
        verify = operation(engram.teams.verify.verify_stores, follows_fetch=False)
