"""What each host sends to a hook and takes back, and what a tool call in it would do, in one form for all hosts."""

import json
import os
from enum import StrEnum

from engram.errors import Refused
from engram.guards.tools import add_tool_call, first_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from engram.guards.actions import ToolAction


class HookEvent(StrEnum):
    SESSION_START = "session-start"
    PROMPT = "prompt"
    TURN_END = "turn-end"
    COMPACT = "compact"
    SESSION_END = "session-end"
    BEFORE_TOOL = "before-tool"
    AFTER_TOOL = "after-tool"
    SUBAGENT_START = "subagent-start"


HOSTS = ("claude", "codex", "gemini", "cursor", "vscode", "copilot", "opencode")
_NAMES = {
    HookEvent.SESSION_START: "SessionStart",
    HookEvent.PROMPT: "UserPromptSubmit",
    HookEvent.BEFORE_TOOL: "PreToolUse",
    HookEvent.AFTER_TOOL: "PostToolUse",
    HookEvent.SUBAGENT_START: "SubagentStart",
}
_GEMINI_NAMES = {HookEvent.PROMPT: "BeforeAgent", HookEvent.AFTER_TOOL: "AfterTool"}
# Whatever its command line says, a hook that the host calls by one of these names is about a tool or a subagent.
_NAMED_EVENTS = {
    "pretooluse": HookEvent.BEFORE_TOOL,
    "posttooluse": HookEvent.AFTER_TOOL,
    "posttoolusefailure": HookEvent.AFTER_TOOL,
    "posttoolbatch": HookEvent.AFTER_TOOL,
    "aftertool": HookEvent.AFTER_TOOL,
    "subagentstart": HookEvent.SUBAGENT_START,
}


# In seconds, and shorter than the timeouts that `link` sets, which a host would report as a failure.
DEADLINES: dict[str, float] = {
    HookEvent.SESSION_START: 8.0,
    HookEvent.PROMPT: 4.0,
    HookEvent.TURN_END: 8.0,
    HookEvent.COMPACT: 4.0,
    HookEvent.SESSION_END: 9.0,
    HookEvent.BEFORE_TOOL: 4.0,
    HookEvent.AFTER_TOOL: 8.0,
    HookEvent.SUBAGENT_START: 8.0,
}
# Of a hook's time, what it may spend waiting for its turn among parallel calls.
WAITING_SHARE = 0.6
NOTICE_WIDTH = 300


class Call:
    """What the hook's command line says."""

    def __init__(
        self,
        event: str,
        host: str,
        identity: str = "agent",
        budget_tokens: int = 2000,
        store: str | None = None,
        user: bool = False,
    ) -> None:
        self.event, self.host, self.identity = event, host, identity
        self.budget_tokens, self.store = budget_tokens, store
        # Whether the hook is one that `link --user` wrote.
        self.user = user
        # The rules whose stop, and those whose override, this hook has counted.
        self.stopped: set[str] = set()
        self.overridden: set[str] = set()


class Payload:
    """One event, in the same terms for every host."""

    def __init__(self, event: str, host: str, fields: dict[str, object]) -> None:
        self.fields = fields
        self.event = _NAMED_EVENTS.get(self._text("hook_event_name").lower(), event)
        self.host = _real_host(host, fields)
        self.conversation = self._text("conversation_id", "session_id", "sessionId")
        # Empty for the agent that the person talks to.
        self.agent = self._text("agent_id", "agentId")
        # The person's chat, where a subagent's `conversation` is not that.
        self.parent = ""
        if self._text("parent_agent_id"):
            self.parent = self.conversation if self.agent != self.conversation else self._text("parent_agent_id")
            # Copilot starts a subagent in its parent's session, and then gives it one of its own.
            self.conversation = self.agent = self.agent or self.conversation
        roots = fields.get("workspace_roots")
        folder = first_text(fields.get("cwd"), *(roots if isinstance(roots, list) else ()))
        own_folder = _own_folder(folder)
        self.folder = os.path.realpath(folder if os.path.isdir(folder) else own_folder)
        self.transcript = self._text("transcript_path", "transcriptPath")
        self.source = self._text("source")
        self.prompt = self._text("prompt")

        arguments = fields.get("tool_input")
        if self.event == HookEvent.SUBAGENT_START and isinstance(arguments, dict):
            # Gemini CLI has no such event, so this is the call of the tool that starts a subagent.
            self.prompt = first_text(arguments.get("prompt"))
        if self.event == HookEvent.SUBAGENT_START and not self.agent:
            # What a subagent with no name is told must not go into its parent's record.
            self.parent, self.conversation = self.conversation, ""

    @property
    def may_send_back(self) -> bool:
        """False at the end of a turn that a hook has prolonged already, that failed, or that the person broke off."""
        return not self.fields.get("stop_hook_active") and self.fields.get("status") not in ("aborted", "error")

    @property
    def is_mcp_call(self) -> bool:
        return self._text("tool_name").startswith("mcp_")

    @property
    def has_failed(self) -> bool:
        """Whether the host says that the tool call failed."""
        response = self.fields.get("tool_response")
        has_error = isinstance(response, dict) and bool(response.get("error"))
        return has_error or self._text("hook_event_name").lower() == "posttoolusefailure"

    def in_folder(self, folder: str) -> "Payload":
        """Returns the same event, as if the agent worked in another folder."""
        return Payload(self.event, self.host, self.fields | {"cwd": folder})

    def _text(self, *names: str) -> str:
        return first_text(*map(self.fields.get, names))


def _own_folder(named: str) -> str:
    """Returns the hook's working folder. If that has been deleted, the hook moves to the nearest that is left above."""
    try:
        return os.getcwd()
    except OSError:
        folder = next(filter(os.path.isabs, (named, os.environ.get("PWD", ""))), os.sep)
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        os.chdir(folder)
        return folder


def read_payload(data: bytes, event: str, host: str) -> Payload:
    try:
        fields = json.loads(data.decode().lstrip("\ufeff").strip() or "{}")
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise Refused("The hook's input is not a JSON object in UTF-8. Run `engram link` to set the hook up again.")
    return Payload(event, host, fields)


def can_add_context(payload: Payload) -> bool:
    """Tells whether an answer to this event, short of a refusal, reaches the model."""
    if payload.host == "cursor":
        return payload.event in (HookEvent.SESSION_START, HookEvent.AFTER_TOOL)
    if payload.host in ("gemini", "copilot", "opencode") and payload.event == HookEvent.BEFORE_TOOL:
        return False
    return payload.event in _NAMES


def can_show(payload: Payload) -> bool:
    """Tells whether the host shows the person a notice of many lines, whole and without the model's help."""
    return payload.host not in ("cursor", "opencode")


def render(payload: Payload, context: str = "", notice: str = "", refusal: str = "") -> str:
    """Writes the answer. `context` and `refusal` are for the model, and `notice` is for the person.

    No answer grants a permission, since that would skip the person's own prompt.
    """
    output: dict[str, object]
    if payload.host == "cursor":
        output = _for_cursor(payload, context, notice, refusal)
    elif payload.host == "opencode":
        output = {"context": context, "notice": notice, "deny": refusal}
    elif payload.host == "gemini":
        output = _for_gemini(payload, context, refusal) | {"systemMessage": notice}
    else:
        output = _as_claude_code_has_it(payload, context, refusal) | {"systemMessage": notice}
    answer = json.dumps({key: value for key, value in output.items() if value}, ensure_ascii=False)
    if payload.host == "copilot" and notice:
        # It shows the person only lines of this kind, which come before the answer.
        return f"{json.dumps({'type': 'progress', 'message': notice}, ensure_ascii=False)}\n{answer}"
    return answer


def render_send_back(payload: Payload, reason: str) -> str:
    """Writes the answer to the end of a turn that makes the agent go on."""
    output: dict[str, object] = {"decision": "block", "reason": reason}
    if payload.host == "cursor":
        output = {"followup_message": reason}
    elif payload.host == "vscode":
        output["hookSpecificOutput"] = {"hookEventName": "Stop", **output}
    return json.dumps(output, ensure_ascii=False)


def is_refusal(answer: str) -> bool:
    """Tells whether what `render` wrote stops the call. Within a text, JSON would have escaped these quotes."""
    return '": "deny"' in answer or '"deny": "' in answer


def _as_claude_code_has_it(payload: Payload, context: str, refusal: str) -> dict[str, object]:
    answer: dict[str, object] = {"additionalContext": context}
    if refusal:
        answer = {"permissionDecision": "deny", "permissionDecisionReason": refusal}
    elif not context:
        return {}
    name = _NAMES[HookEvent(payload.event)]
    if payload.fields.get("hook_event_name") in ("PostToolBatch", "PostToolUseFailure"):
        name = str(payload.fields["hook_event_name"])
    output: dict[str, object] = {"hookSpecificOutput": {"hookEventName": name, **answer}}
    # Copilot reads the top level, and so does VS Code's newer harness. Codex rejects any key that it does not know.
    return output | answer if payload.host in ("copilot", "vscode") else output


def _for_gemini(payload: Payload, context: str, refusal: str) -> dict[str, object]:
    if refusal:
        return {"decision": "deny", "reason": refusal}
    if not context:
        return {}
    if payload.event == HookEvent.SUBAGENT_START:
        # These take the place of all of the call's arguments.
        arguments = payload.fields.get("tool_input")
        if not isinstance(arguments, dict):
            return {}
        task = arguments | {"prompt": f"{context}\n\n{payload.prompt}"}
        return {"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": task}}
    name = (_NAMES | _GEMINI_NAMES)[HookEvent(payload.event)]
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}}


def _for_cursor(payload: Payload, context: str, notice: str, refusal: str) -> dict[str, object]:
    if refusal:
        return {"permission": "deny", "agent_message": refusal, "user_message": f"{refusal}\n{notice}".strip()}
    if not can_add_context(payload):
        return {"continue": payload.event == HookEvent.PROMPT}
    # It has no other way to address the person.
    return {"additional_context": f"{context}\nTell the person, once: {notice}" if notice else context}


def _real_host(host: str, fields: dict[str, object]) -> str:
    """Tells which host is calling. Cursor also runs Claude Code's hooks, and Copilot CLI those and VS Code's."""
    if "cursor_version" in fields:
        return "cursor"
    # The variable alone could be inherited by a Claude Code that was started from Copilot's shell.
    if (host == "vscode" or (host == "claude" and "timestamp" in fields)) and os.environ.get("COPILOT_CLI"):
        return "copilot"
    return host


# What the tool call of an event does.

_MOST_FILES = 20


def action_of(payload: Payload) -> "ToolAction":
    from engram.guards.actions import ToolAction

    action = ToolAction()
    batch = payload.fields.get("tool_calls")
    for call in batch if isinstance(batch, list) else [payload.fields]:
        if isinstance(call, dict):
            name = first_text(call.get("tool_name"), call.get("toolName"))
            add_tool_call(action, name, call.get("tool_input", call.get("toolArgs")))
    return action


def files_of(action: "ToolAction", folder: str, project: str) -> list[str]:
    """Returns the files of the project that were read or edited, as paths from its top."""
    read = [path for path in action.reads[:200] if os.path.isfile(os.path.join(folder, path))]
    files = []
    top = os.path.join(project, "")
    for path in (*action.opens, *(edit.path for edit in action.edits), *read):
        written = os.path.join(folder, os.path.expanduser(path))
        # As it is written, or else through symlinks.
        for whole in (os.path.normpath(written), os.path.realpath(written)):
            if os.path.normcase(whole).startswith(os.path.normcase(top)):
                files.append(whole[len(top) :].replace(os.sep, "/"))
                break
    return list(dict.fromkeys(files))[:_MOST_FILES]
