"""What hooks tell the person."""

from engram.agents.hook_cache import is_due, mark_done
from engram.agents.hook_formats import HookEvent
from engram.agents.hooks import NOTICE_WIDTH
from engram.api import Engram
from engram.recall.load import Loaded
from engram.text import count, one_line


def daily_notice(memory: Engram, identity: str, event: str, loaded: Loaded) -> str:
    """Says what waits or is wrong, each at most once a day."""
    if event not in (HookEvent.SESSION_START, HookEvent.PROMPT):
        return ""
    sentences = []
    if loaded.warnings and not loaded.hits:
        # This refuses an identity that the policy does not know, so that the person learns why it gets nothing.
        memory.rights(identity)
    # These are the problems that `verify` reports, each with its remedy.
    # Withheld memory is counted below, with what waits.
    if loaded.warnings and not loaded.withheld and is_due(memory.project, loaded.warnings[0]):
        mark_done(memory.project, loaded.warnings[0])
        sentences.append(one_line(loaded.warnings[0], 3 * NOTICE_WIDTH))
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
