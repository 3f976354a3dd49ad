"""What an agent would be told: the hooks' own answers, worked out without a chat."""

from __future__ import annotations

from engram.formats.globs import in_project
from engram.index.tokens import estimate_tokens
from engram.recall.load import Moment, Request
from engram.recall.rehearsal import START_TOKENS, LoadStep, as_the_hooks_see, crowding, rehearse
from engram.recall.view import View
from engram.web.items import Record


def answer(view: View, prompt: str, path: str) -> Record:
    """Returns what a chat would get with this prompt, and then on reading this file."""
    project = view.open_stores[0].store.project
    paths = [in_project(path.strip(), project, project)] if path.strip() else []
    steps = rehearse(as_the_hooks_see(view), Request(prompt, START_TOKENS, paths))
    return {step.moment: _shown(step) for step in steps if step.moment != Moment.START}


def at_the_start(view: View) -> Record:
    """Returns what every chat starts with."""
    return _shown(rehearse(as_the_hooks_see(view), Request(budget=START_TOKENS))[0])


def unfit_rules(view: View) -> list[str]:
    """Returns the ids of the standing rules that the start of a chat has no room for."""
    return crowding(as_the_hooks_see(view)).left_out


def _shown(step: LoadStep) -> Record:
    entries = [
        {"id": hit.id, "text": hit.text, "reason": hit.retrieval_reason, "tokens": estimate_tokens(hit.text)}
        for hit in step.loaded.hits
    ]
    return {"entries": entries, "tokens": step.loaded.tokens, "text": step.loaded.text}
