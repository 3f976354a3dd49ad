"""Builds a hook's output: the memory that the agent lacks, within its host's limits, and notices for the person."""

from collections.abc import Sequence

from engram.agents.chat_state import Record, is_due, mark_done
from engram.agents.hook_formats import NOTICE_WIDTH, Call, HookEvent, Payload, render
from engram.api import Engram
from engram.formats.memory_keys import Moment
from engram.git.location import Store
from engram.hosts.own_guidance import OwnGuidance
from engram.recall.load import Packed, Request, load_for_hook, version_of
from engram.recall.view import held_back
from engram.text import count, estimate_tokens, one_line

# By Engram's estimate. Past its own limit, a host cuts the text or shows the model only a preview.
_MOST_TOKENS = {"claude": 2400, "codex": 2400, "copilot": 2400}
_ESCAPES_SHARE = 0.02
_MOMENTS: dict[str, Moment] = {HookEvent.PROMPT: Moment.PROMPT, HookEvent.AFTER_TOOL: Moment.FILE}


class Briefing:
    """The output of one hook. Set `advice` and `notice` before asking for it, since they take room too."""

    def __init__(self, memory: Engram, call: Call, payload: Payload, record: Record) -> None:
        self._memory, self._call, self._payload, self._record = memory, call, payload, record
        self._budget = min(call.budget_tokens, _MOST_TOKENS.get(payload.host, call.budget_tokens))
        # A line for the model, after the memory.
        self.advice = ""
        # A line for the person.
        self.notice = ""

    def give(self, task: str, paths: Sequence[str], opened: Sequence[str] = ()) -> str:
        """Returns the hook's output, and notes in the record what it holds.

        `opened` has those of the paths that the host's own tool has just read, and so has loaded guidance for.
        """
        payload, record = self._payload, self._record
        # A tool call's folder may be its own `workdir`, whose guidance the host has not loaded.
        if payload.event != HookEvent.AFTER_TOOL:
            record.began_in = payload.folder
        guidance = OwnGuidance(payload.host, self._memory.project, record.began_in or self._memory.project, opened)
        # Hosts start some subagents without the project's guidance files.
        has_guidance = not payload.agent and payload.event != HookEvent.SUBAGENT_START
        moment = _MOMENTS.get(payload.event, Moment.START)
        # Not every host starts a session again once it has compacted.
        if record.compacted and not record.opened:
            moment = Moment.START
        is_start = moment == Moment.START
        # A resumed chat has had its opening, and its next prompt brings any new rule.
        is_opening = is_start and not record.opened
        standing = is_opening or (payload.event == HookEvent.PROMPT and not record.overflowed)
        known = set(record.known)
        notice = None
        # With enough set aside for the JSON around the text, one load nearly always does.
        room = int(self._budget * (1 - _ESCAPES_SHARE)) - self._cost(" ")
        while True:
            request = Request(task, max(room, 1), paths, known=known, standing=standing, moment=moment)
            loaded = load_for_hook(self._memory._stores, request, self._call.identity)
            held = set()
            for hit in loaded.hits if has_guidance else ():
                if guidance.holds(hit.text) or guidance.has_passage_of(hit.entry.fields):
                    held.add(version_of(hit))
            if held:
                known |= held
                continue
            if notice is None:
                notice = daily_notice(self._memory, self._call.identity, payload.event, loaded)
                self.notice = " ".join(filter(None, (self.notice, self._held_back_notice(), notice)))
            # Counts alone are worth saying once, not with every prompt.
            text = loaded.text if loaded.hits or loaded.retired or is_opening else ""
            excess = self._cost(text) - self._budget
            if not text or excess <= 0:
                break
            room = loaded.tokens - excess

        if text:
            known = known.difference(loaded.retired).union(map(version_of, loaded.hits))
        told = [hit.id for hit in loaded.hits]
        # A chat counts even if it is told nothing.
        if told or is_start or not record.opened:
            from engram.recall import usage

            usage.note(self._memory.project, payload.conversation or payload.parent, payload.parent, told=told)
        record.known = sorted(known)
        record.task = " ".join(loaded.task_words) or record.task
        record.opened = record.opened or is_start
        # Not merely one entry that is too long to ever fit.
        if standing and loaded.omitted and 2 * loaded.tokens > self._budget:
            record.overflowed = True
        return render(payload, self._context(text), self.notice)

    def _held_back_notice(self) -> str:
        """Says once a chat that what git has fetched is not in force."""
        notice = held_back(self._memory._stores.workspace)
        if not notice or notice in self._record.warned or self._payload.agent:
            return ""
        self._record.warned.append(notice)
        return f"Engram: {notice}"

    def _context(self, text: str) -> str:
        return "\n".join(filter(None, (text, self.advice)))

    def _cost(self, text: str) -> int:
        """Counts the whole output, but the text only once for a host that is sent it in two shapes."""
        return estimate_tokens(render(Payload(HookEvent.PROMPT, "claude", {}), self._context(text), self.notice))


# What hooks tell the person.


def daily_notice(memory: Engram, identity: str, event: str, loaded: Packed) -> str:
    """Says what waits or is wrong, each at most once a day."""
    if event not in (HookEvent.SESSION_START, HookEvent.PROMPT):
        return ""
    sentences = []
    if loaded.warnings and not loaded.hits:
        # This refuses an identity that the policy does not know, so that the person learns why it gets nothing.
        memory.rights(identity)
    # These are the problems that `verify` reports, each with its remedy.
    # Withheld memory is counted below, with what waits.
    workspace = memory._stores.workspace
    warnings = [] if loaded.withheld else [warning for warning in loaded.warnings if warning != held_back(workspace)]
    out_of_reach = _out_of_reach(workspace) if workspace and event == HookEvent.SESSION_START else []
    for sentence in [*warnings[:1], *out_of_reach]:
        if is_due(memory.project, sentence):
            mark_done(memory.project, sentence)
            sentences.append(one_line(sentence, 3 * NOTICE_WIDTH))
    # Reading the inbox costs more than a prompt should.
    if (event == HookEvent.SESSION_START or loaded.withheld) and is_due(memory.project, "notice"):
        waiting = memory.count_waiting(actor=identity)
        if waiting:
            sentences.append(f"{count(waiting, 'candidate')} to review: run `engram review`.")
        if loaded.withheld:
            sentences.append(f"{count(loaded.withheld, 'memory', 'memories')} withheld: run `engram verify`.")
        if waiting or loaded.withheld:
            mark_done(memory.project, "notice")
    return " ".join(["Engram:", *sentences]) if sentences else ""


def _out_of_reach(store: Store) -> list[str]:
    """Warns of approvals that have not reached this chat or colleagues, and so have no effect there."""
    from engram.errors import EngramError
    from engram.git.branch import approvals_elsewhere, unpushed_approvals

    try:
        return list(
            filter(None, [*(other.sentence() for other in approvals_elsewhere(store)), unpushed_approvals(store)])
        )
    except EngramError:
        # The chat still gets its memory, and `doctor` says what is wrong with git.
        return []
