"""A correction in one chat becomes a rule that stops the same slip in the next."""

from __future__ import annotations

import json

from engram.health.stage import Stage

_CORRECTION = "No, never use npm install in this repo. We use pnpm."
_RULE = "Install packages with pnpm, never with npm."


def correction(stage: Stage) -> None:
    stage.run("engram", "init")
    slip = {"tool_name": "Bash", "tool_input": {"command": "cd web && npm install left-pad"}}

    stage.note("Monday's chat. The agent reaches for npm, and nothing stops it. This is what its host asks Engram.")
    stage.check("No rule exists, so the call goes on.", "deny" not in stage.hook("before-tool", "monday", slip))

    stage.note("You correct it. The prompt hook notices, and suggests a proposal to the agent.")
    answer = stage.hook("prompt", "monday", {"prompt": _CORRECTION})
    stage.check("The agent is reminded to propose it.", "propose" in answer)

    stage.note("The agent proposes a rule with a guard. Over MCP this is one call of memory_propose.")
    candidate = f"TYPE: rule | TEXT: {_RULE} | GUARD_COMMAND: npm install"
    stage.run("engram", "save-session", candidate, "--actor", "agent", "--share")
    stage.check("A proposal stops nothing.", "deny" not in stage.hook("before-tool", "monday", slip))

    stage.note("You review it. The preview says what the guard will stop.")
    stage.check("The guard is put in plain words.", "Guard:" in stage.run("engram", "review", answer="A"))

    stage.note("Tuesday's chat is a new one, and the agent slips again.")
    stop = json.loads(stage.hook("before-tool", "tuesday", slip)).get("hookSpecificOutput", {})
    stage.check("The call is stopped.", stop.get("permissionDecision") == "deny")
    stage.check("The agent is given the rule.", _RULE in stop.get("permissionDecisionReason", ""))

    stage.note("It takes the rule to heart.")
    mended = {"tool_name": "Bash", "tool_input": {"command": "cd web && pnpm add left-pad"}}
    stage.check("The right command goes on.", "deny" not in stage.hook("before-tool", "tuesday", mended))
