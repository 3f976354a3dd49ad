"""The MCP tools by which an agent drafts, proposes and promotes memory."""

from engram.agent_shell import in_agent_shell
from engram.agents import tool_shapes as shapes
from engram.agents.result_size import MOST_TOKENS, size_of
from engram.api import Engram
from engram.approval import chat_consent
from engram.approval.consent import Via
from engram.approval.plan import Outcome
from engram.approval.preview import plain_preview
from engram.errors import Paused, Refused
from engram.formats.policy import TEAM_SOURCE
from engram.memory import propose as proposing
from engram.memory.chat_approval import offer_waiting
from engram.recall.stores import Stores

_NEAREST_CHARACTERS = 600


def save_session(api: Engram, identity: str, given: shapes.SaveSession) -> object:
    """Previews some text, and says how the person's yes is passed on."""
    usual = next(iter(api.rights(identity).proposes), "")
    # An identity that may not propose can still draft for the person, who saves as themselves.
    actor = identity if usual else None
    source = "" if usual == TEAM_SOURCE else usual
    plan = api.save_session(given.text, actor=actor, source=source, reader=identity, dry_run=True)
    preview = plain_preview(plan)
    # A yes covers the whole plan, so no part of its preview may be left out.
    if size_of([preview, [item.text for item in plan.candidates]]) > MOST_TOKENS:
        raise Refused("The preview is too long for a tool's result. Send the text in parts, or use memory_propose.")
    next_step = plan.message
    if plan.writes:
        # The flow does this in an agent's shell, but some hosts give their servers none of its variables.
        if not in_agent_shell() and api.has_store():
            chat_consent.note_shown(Stores(api.project).view(), plan)
        options = [f"--actor {actor}"] if actor else []
        if source:
            options.append(f"--source {source}")
        options.append(f"--reply 'THEIR WORDS' --expect {plan.digest}")
        next_step = (
            "Nothing was written. End your turn with each candidate's exact text, and wait for yes, audit or cancel. "
            f"On yes, run: engram save-session 'THE SAME TEXT' {' '.join(options)}"
        )
    return {"preview": preview, "digest": plan.digest, "candidates": plan.candidates, "next_step": next_step}


def propose(api: Engram, identity: str, given: shapes.Propose, share: bool, store: str | None) -> object:
    """Checks a candidate and perhaps queues it. With `share`, all but a private one goes where it gets committed."""
    sources = api.rights(identity).proposes
    name = given.source
    scope: str | None = given.scope
    target = given.update or given.supersedes
    if target and not name:
        memory = api.explain(target, actor=identity)
        scope = scope or memory.visibility
        if memory.source in sources and scope == memory.visibility:
            name = memory.source
    # The API finds an agent's own private source.
    if not name and scope != "private":
        name = next((usual for usual, source in sources.items() if scope in (None, source.visibility)), "")
    visibility = sources[name].visibility if name in sources else scope
    shared = share and visibility != "private"
    as_given = given.model_dump(exclude={"source", "scope"})
    result = api.propose(**as_given, source=name or None, scope=scope, actor=identity, share=shared)
    if given.apply and not in_agent_shell():
        offer_waiting(Stores(api.project, store), result["candidate_id"])

    nearest = []
    for nearby in result["nearest"]:
        is_long = len(nearby["text"]) > _NEAREST_CHARACTERS
        nearest.append({**nearby, "text": nearby["text"][:_NEAREST_CHARACTERS] + "…"} if is_long else nearby)
    steps = ["Nothing was written. To queue it, set `apply` to true."]
    if given.apply:
        steps = ["It is not memory until a person approves it, with `engram yes` in the chat or `engram review`."]
    if given.apply and shared:
        steps.append(_how_to_share(api, store))
    if nearest and not target and not given.apply:
        steps.append("If it replaces one of `nearest`, give that id as `supersedes`.")
    elif nearest and not target:
        steps.append("If it replaces one of `nearest`, tell the person which.")
    if result["rejected_before"]:
        steps, shared = ["The person turned this down, so nothing was queued. Do not propose it again."], False
    return {**result, "nearest": nearest, "shared": shared, "next_step": " ".join(steps)}


def _how_to_share(api: Engram, store: str | None) -> str:
    workspace = Stores(api.project, store).workspace
    if workspace and workspace.on_branch:
        return "Run `engram sync`, so that they get it."
    return "Commit its file in the store's inbox/shared/, so that they get it."


def promote(api: Engram, identity: str, given: shapes.Promote, store: str | None) -> object:
    """Previews someone else's candidate, or signs it."""
    result = proposing.promote(
        Stores(api.project, store),
        given.candidate_id,
        reviewer=identity,
        apply=given.apply,
        expect=given.expect or None,
        via=Via.MCP,
        set_up_by_person=True,
    )
    plan = result.plan
    if plan.outcome == Outcome.PAUSED:
        raise Paused(plan.message)
    next_step = "Memory is unchanged: a higher priority prevails." if result.conflict_id else plan.message
    if result.dry_run and plan.writes:
        next_step = f"Nothing was written. To sign exactly this, set `apply` to true and `expect` to {plan.digest}."
    shown = {"preview": plain_preview(plan), "digest": plan.digest, "commit": plan.commit, "next_step": next_step}
    return {**result._asdict(), **shown}
