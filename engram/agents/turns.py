"""The two ends of a turn: showing the person what their agent proposed, and reading their answer.

Most turns have nothing to show, and those are answered from the record of consent alone. So whatever opens the stores
is imported late.

This file decides whether a prompt is a person's answer to what was just shown. A subagent's prompt, a headless run's
and a scheduled one are not. It relies on the host to report prompts truthfully, and on `gates/reply.py` for a plain
yes.
"""

import os
import re
import sys
import time

from engram.agents.hook_formats import Call, Payload, can_show, render
from engram.approval import chat_consent
from engram.approval.chat_consent import Chat, ChatOffer
from engram.guards.tools import first_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from engram.recall.view import Stores

_ANSWER = (
    r"(?i)[`'\"]?[/$]?engram[ \t,:]+(yes|no)((?:[ \t,#]+(?:and )?\d{1,3}(?:-\d{1,3})?)*)[`'\"]?"
    r"(?:[ \t,]+(?:please|thanks|thank you))?[ \t]*(?:[.!;]+(?:\s|$)|\r?\n|$)"
)
_LIKE_AN_ANSWER = r"(?i)[`'\"]?[/$]?engram[ \t,:]+(yes|no)\b"
_RESERVATION = r"(?i)\s*(?:but|except|unless|only|if|wait|actually|no|not|engram no)\b"
_FORCE = r"[/$]engram(?=\s)(?:[ \t]+(?:--force|-f)(?:\s|$)|[^\n]*[ \t](?:--force|-f)\s*$)"
# With one of these words on its command line, a host takes its prompt from a program.
_HEADLESS = {
    "claude": ("-p", "--print"),
    "codex": ("exec", "e"),
    "gemini": ("-p", "--prompt"),
    "copilot": ("-p", "--prompt"),
    "opencode": ("run",),
    "cursor": ("-p", "--print"),
}
_LAUNCHERS = ("sh", "bash", "dash", "zsh", "fish", "cmd", "pwsh", "powershell", "env", "uv", "uvx", "poetry", "engram")
# Without a prompt to date the turn by, this is how far back an offer may lie.
_LONGEST_TURN_SECONDS = 3600
_TRANSCRIPT_BYTES = 4_000_000


def end_turn(call: Call, payload: Payload) -> str:
    """Shows what was previewed or proposed in this turn, and ends any yes that the turn began with."""
    if not payload.conversation or payload.agent:
        return render(payload)
    chat = Chat(payload.conversation)
    since = chat.turn_began or time.time() - _LONGEST_TURN_SECONDS
    offers = chat_consent.offers(since)
    if chat.turn_began:
        offers = [offer for offer in offers if offer.project == chat.project]
    # A headless run may share its id with the person's chat, whose question stays as it is.
    if (offers or chat.shown) and is_headless(payload):
        return render(payload)

    chat.turn_began, chat.agreed, chat.forced = 0.0, [], False
    chat.scheduled = _scheduled_prompts(payload)
    chat.save()
    notice = _show(call, payload, chat, offers) if offers and can_show(payload) else ""
    if chat.shown:
        said = _letters(first_text(*map(payload.fields.get, ("last_assistant_message", "prompt_response"))))
        chat.asked = [digest for digest, texts in chat.plans.items() if all(_letters(text) in said for text in texts)]
        chat.save()
    return render(payload, notice=notice)


def begin_turn(stores: "Stores", payload: Payload, prompt: str) -> str:
    """Reads a prompt as the answer to what was last shown. It records a plain yes, and acts on `engram yes` or `no`.

    Args:
        stores: The project's stores.
        payload: The host's event.
        prompt: The prompt without what the host or another agent wrote, and so perhaps empty.

    Returns:
        What Engram did about it, or "" if there is nothing to say.
    """
    if not payload.conversation or payload.agent:
        return ""
    chat = Chat(payload.conversation)
    is_answer = "engram" in prompt[:9].lower() and re.match(_LIKE_AN_ANSWER, prompt)
    is_forced = prompt.startswith(("/engram", "$engram")) and re.match(_FORCE, prompt)
    if not prompt or ((chat.shown or is_answer or is_forced) and not is_from_person(payload, prompt)):
        if not chat.turn_began and not chat.shown:
            chat.project, chat.turn_began = chat_consent.project_of(stores.workspace), time.time()
            chat.save()
        return "Engram did nothing: a headless or scheduled prompt is no person's answer." if is_answer else ""

    project = chat_consent.project_of(stores.workspace)
    shown = chat.shown if chat.project == project else []
    chat.agreed = chat.asked if shown and _is_plain_yes(prompt) else []
    chat.forced = bool(is_forced) and _takes_approvals(stores, payload)
    chat.project, chat.turn_began = project, time.time()
    chat.shown, chat.plans, chat.asked = [], {}, []
    chat.save()
    if not is_answer:
        return ""
    if not shown:
        return "Engram did nothing: it showed no candidate just before this prompt. What waits is in `engram review`."

    from engram.memory import chat_approval

    answer = re.match(_ANSWER, prompt)
    numbers = _numbers(answer[2], len(shown)) if answer and not re.match(_RESERVATION, prompt[answer.end() :]) else []
    if not answer or not numbers:
        chat_approval.offer_again(stores, shown)
        return "Engram did nothing, and will ask again. Answer `engram yes` or `engram no`, with only numbers after it."
    if answer[1].lower() == "no":
        return chat_approval.reject(stores, shown, numbers)
    return chat_approval.approve(stores, chat, shown, chat.digest, numbers)


def is_from_person(payload: Payload, prompt: str) -> bool:
    """Tells whether a person is there to have typed this prompt. It costs some milliseconds."""
    if payload.agent or is_headless(payload):
        return False
    return not any(_letters(prompt).startswith(start) for start in Chat(payload.conversation).scheduled)


def is_headless(payload: Payload) -> bool:
    """Tells whether the host that runs this hook takes its prompts from a program."""
    if payload.host == "claude" and "CLAUDE_CODE_SESSION_ATTENDED" in os.environ:
        return os.environ["CLAUDE_CODE_SESSION_ATTENDED"] == "0"
    import psutil

    try:
        for parent in psutil.Process().parents():
            if parent.name().lower().removesuffix(".exe") not in _LAUNCHERS:
                has_terminal = True
                if sys.platform != "win32":
                    has_terminal = bool(parent.terminal())
                return _runs_headless(payload.host, parent.cmdline(), has_terminal)
    except psutil.Error:
        return True
    return False


def _runs_headless(host: str, words: list[str], has_terminal: bool) -> bool:
    if not any(host in word.lower() for word in words[:4]):
        return False
    options = [word.partition("=")[0] for word in words[1:]]
    # These two also read a prompt from a pipe. An editor starts them as a server, with no terminal either.
    is_piped = host in ("gemini", "copilot") and not has_terminal and not any("acp" in word for word in options)
    return is_piped or any(word in _HEADLESS.get(host, ()) for word in options)


def _show(call: Call, payload: Payload, chat: Chat, offers: list[ChatOffer]) -> str:
    from engram.agents.projects import open_memory
    from engram.memory import chat_approval
    from engram.recall.view import Stores

    memory = open_memory(payload.folder, call.store, update_branch=False)
    stores = Stores(memory.project, call.store, update_branch=False)
    project = chat_consent.project_of(stores.workspace)
    others = [other.id for other in chat_consent.chats_in_a_turn(project) if other.id != chat.id]
    offers = [offer for offer in offers if offer.project == project and _is_own(offer, payload, others)]
    if not memory.has_store():
        return ""
    offers = [offer for offer in offers if offer.take()]
    if not offers:
        return ""
    chat.project = project
    return chat_approval.show(stores, offers, chat)


def _is_own(offer: ChatOffer, payload: Payload, others: list[str]) -> bool:
    """Tells whether an offer comes from this chat, and not from another that is at work in the same project."""
    if payload.conversation in offer.chats or not others:
        return True
    if set(offer.chats) & set(others):
        return False
    if not os.path.isfile(payload.transcript):
        return True
    with open(payload.transcript, "rb") as transcript:
        transcript.seek(max(0, os.path.getsize(payload.transcript) - _TRANSCRIPT_BYTES))
        recent = transcript.read()
    # The agent was told one of these, in the result of its call.
    marks = [offer.digest, *(data["waiting_at"] for data in offer.proposals)]
    return any(mark.encode() in recent for mark in marks if mark)


def _takes_approvals(stores: "Stores", payload: Payload) -> bool:
    from engram.hosts.health import outdated_links

    outdated = outdated_links(stores.workspace.project) if stores.workspace else []
    return can_show(payload) and ("vscode" if payload.host == "copilot" else payload.host) not in outdated


def _scheduled_prompts(payload: Payload) -> list[str]:
    """Returns the start of each prompt that the agent has scheduled. Claude Code cuts a long one short."""
    crons = payload.fields.get("session_crons")
    prompts = [cron.get("prompt") for cron in crons if isinstance(cron, dict)] if isinstance(crons, list) else []
    return [_letters(prompt)[:200] for prompt in prompts if isinstance(prompt, str) and prompt.strip()]


def _is_plain_yes(prompt: str) -> bool:
    from engram.gates.reply import Reply, read_reply

    return read_reply(prompt) == Reply.APPROVE


def _numbers(text: str, most: int) -> list[int]:
    """Reads "1, 3" or "1-2". No number means all, and one that names no candidate spoils the rest."""
    numbers: set[int] = set()
    for first, last in re.findall(r"(\d+)(?:-(\d+))?", text) or [("1", str(most))]:
        if not 1 <= int(first) <= int(last or first) <= most:
            return []
        numbers.update(range(int(first), int(last or first) + 1))
    return sorted(numbers)


def _letters(text: str) -> str:
    """Strips what a model changes when it repeats a text: case, spacing, quotes and Markdown."""
    return "".join(filter(str.isalnum, text.casefold())) or text.strip()
