"""The demos: scenarios that run for real, in a scratch repository with a scratch key."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from engram.agent_shell import VARIABLES
from engram.errors import EngramError, Refused
from engram.git.keys import generate_key
from engram.health.results import Demo, Step
from engram.home import claude_project_name
from engram.programs import find_program

# The main job, from a session note to signed memory.

# Made up, and joined here so that no scanner takes this file for a leak.
_TOKEN = "ghp_" + "x7Kq2LmV9dRt4WzB8nYc3HsF6jPa1UeG5oDi"
_NOTE = f"""\
# Session: checkout fails on staging

Morning! Picked this up after standup. Why does it only fail on staging?

    $ pytest tests/checkout -q
    FAILED tests/checkout/test_totals.py::test_discount - UndefinedColumn: orders.discount

Turned out that someone had changed the table by hand last week.
I pulled the CI logs with GITHUB_TOKEN={_TOKEN} just now.

Always run migrations with `alembic upgrade head`, never by editing the database by hand.
Prices are stored as integer cents in the `orders` table.

To reset the staging database:
1. Stop the workers with `make workers-stop`.
2. Run `make db-reset ENV=staging`.
3. Start the workers with `make workers-start`.

TODO: reply to the ticket tomorrow. Thanks, that's all for today!
"""


def flow(stage: Stage) -> None:
    stage.note("Make a store in the repository, signed with a throwaway key.")
    stage.run("engram", "init")

    stage.note("A note from a working session: three things worth keeping, some chatter, and a pasted token.")
    stage.write("session.md", _NOTE, shown=True)

    stage.note("Observe it. The note becomes evidence, without the token.")
    wrapper = stage.pick(r"--file (\S+\.md)", stage.run("engram", "observe", "--file", "session.md"))
    stage.check("Nothing is memory before a person approves it.", not stage.ask("list")["memories"])

    stage.note("Read the preview, and approve it all by answering A.")
    stage.run("engram", "save-session", "--file", wrapper, answer="A")
    memories = stage.ask("list")["memories"]
    kinds = sorted(memory["type"] for memory in memories)
    stage.check("A fact, a rule and a procedure were kept, and no chatter.", kinds == ["knowledge", "rule", "skill"])
    stage.check("Each cites its evidence.", all(memory["evidence"] for memory in memories))
    (stage.project / "session.md").unlink()
    stage.check("The token is in no file of the store, and in no git object.", not stage.repository_holds(_TOKEN))

    stage.note("Ask in plain words, as an agent would.")
    question = "how do we run migrations?"
    stage.run("engram", "search", question)
    hits = stage.ask("search", question)["hits"]
    stage.check("The rule about migrations comes first.", hits and "alembic upgrade head" in hits[0]["text"])

    _say_it_once(stage)

    stage.note("Check every file against the signed receipts.")
    stage.run("engram", "verify")

    stage.note("Each approval is a signed commit too, which git checks without Engram.")
    log = stage.run("git", "log", "--show-signature", "--format=%s")
    good = log.count(f'Good "git" signature for {APPROVER}')
    stage.check(f"All three commits carry a good signature by {APPROVER}.", good == 3)

    stage.note("Later, see what the rules did.")
    counted = stage.run("engram", "stats")
    stage.check("It counts one stop, which was not overridden.", "1 stop, 0 overridden" in counted)


# What was said in several chats becomes a rule that stops the same slip in the next.

# Each chat's task, what its agent ran, and what the person said to that.
_CHATS = (
    ("Add a date picker to the checkout.", "npm install react-day-picker", "No, we use pnpm here, not npm."),
    ("Why is the cart test flaky?", "pnpm test cart", "Thanks, that explains it."),
    ("Upgrade the payment library.", "npm install stripe@latest", "You used npm again. Use pnpm."),
    ("Set up the linter.", "npm install -D eslint", "Please stop running npm install, it breaks the lockfile."),
)
_RULE = "Install packages with pnpm, never with npm."
_STAND_IN_ANSWER = {
    "type": "rule",
    "text": _RULE,
    "quotes": ["we use pnpm here, not npm", "You used npm again", "stop running npm install"],
    "guard_commands": ["npm install"],
}


def correction(stage: Stage) -> None:
    stage.quietly("engram", "init")
    _say_it_once(stage)


def _say_it_once(stage: Stage) -> None:
    stage.note("Four made-up chats, stored as Claude Code stores them. In three, the agent makes the same slip.")
    for number, (task, command, reply) in enumerate(_CHATS, 1):
        stage.write_chat(f"chat-{number}", task, command, reply)
    slip = {"tool_name": "Bash", "tool_input": {"command": "cd web && npm install left-pad"}}
    stage.note("Nothing stops a fourth slip yet. This is what a linked host asks Engram before a command.")
    stage.check("The call goes on.", "deny" not in stage.hook("before-tool", "monday", slip))

    stage.note("`learn` has a model read your chats. This demo calls NO MODEL: a stand-in prints a fixed answer.")
    stage.write("stand_in.py", f"print({json.dumps(_STAND_IN_ANSWER)!r})\n", shown=True)
    stage.note("The rest is real. Engram looks the quotes up, and replays the guard over the chats. Approve it with A.")
    stand_in = shlex.join([Path(sys.executable).as_posix(), "stand_in.py"])
    preview = stage.run("engram", "learn", "--with", stand_in, answer="A")
    stage.check("It found the words in three chats.", "You said this in 3 chats" in preview)
    slips = [command for _, command, _ in _CHATS if "npm install" in command]
    stage.check("The replay shows the three slips.", all(command in preview for command in slips))
    stage.check("It leaves the right command alone.", "pnpm test" not in preview)

    stage.note("In a new chat, the agent slips again.")
    stop = json.loads(stage.hook("before-tool", "tuesday", slip) or "{}").get("hookSpecificOutput", {})
    stage.check("The call is stopped.", stop.get("permissionDecision") == "deny")
    stage.check("The agent is given the rule.", _RULE in stop.get("permissionDecisionReason", ""))
    fixed = {"tool_name": "Bash", "tool_input": {"command": "cd web && pnpm add left-pad"}}
    stage.check("The right command goes on.", "deny" not in stage.hook("before-tool", "tuesday", fixed))


# Three scenarios about who owns a fact, who may change it and who may read it.


def personal_assistant(stage: Stage) -> None:
    stage.quietly("engram", "init")
    stage.note("Your assistant learns a preference. It can only propose it.")
    candidate = _propose(stage, "flight-seat", "Prefers an aisle seat on flights.")
    stage.check("A candidate is not served.", not _found(stage, "seat", "assistant"))

    stage.note("You approve it. It is private, so it goes to your personal store.")
    stage.run("engram", "promote", candidate, "--apply")
    stage.run("engram", "search", "which seat should I book?", "--actor", "assistant")
    stage.check("The assistant finds it.", _found(stage, "seat", "assistant") == ["Prefers an aisle seat on flights."])

    stage.note("You change your mind. A new answer to the same key supersedes the old one.")
    stage.run("engram", "promote", _propose(stage, "flight-seat", "Prefers a window seat on flights."), "--apply")
    served = _found(stage, "seat", "assistant")
    stage.check("Only the new answer is served.", served == ["Prefers a window seat on flights."])
    states = sorted(memory["lifecycle"] for memory in stage.ask("list", "--archived")["memories"])
    stage.check("The old one is kept, as superseded.", states == ["active", "superseded"])

    stage.note("A passing errand is not memory.")
    stage.run("engram", "propose", "errand", "TODO: call the hotel tomorrow", "--apply", status=2)
    stage.check("It left nothing in the inbox.", stage.ask("status")["waiting"] == 0)

    stage.note("None of this concerns your colleagues.")
    stage.run("engram", "search", "seat", "--actor", "team_member")
    stage.check("A team member finds nothing.", not _found(stage, "seat", "team_member"))
    stage.check("The project's files and git objects hold none of it.", not stage.repository_holds("seat on flights"))


def multi_agent_team(stage: Stage) -> None:
    rule, claim = "Deploy to production on Tuesdays only.", "Deploy to production on any weekday."
    stage.quietly("engram", "init")
    stage.note("The dispatcher proposes a rule to governance, the source with the highest priority.")
    candidate = _propose(stage, "deploy-day", rule, "--source", "governance", "--actor", "dispatcher")

    stage.note("It cannot approve its own proposal. A reviewer can.")
    stage.run("engram", "promote", candidate, "--reviewer", "dispatcher", "--apply", status=2)
    stage.check("Self-approval wrote nothing.", not _found(stage, "deploy", "team_member"))
    stage.run("engram", "promote", candidate, "--reviewer", "reviewer", "--apply")

    stage.note("A coding agent believes otherwise. It may not write to governance, so it tries its own source.")
    stage.run("engram", "propose", "deploy-day", claim, "--source", "governance", "--actor", "agent", status=2)
    candidate = _propose(stage, "deploy-day", claim, "--source", "project-memory", "--actor", "agent")
    stage.run("engram", "promote", candidate, "--reviewer", "reviewer", "--apply")
    stage.check("The lower priority changed nothing.", _found(stage, "deploy", "team_member") == [rule])

    stage.note("The disagreement is not lost: it stays open, with both sides, until a person closes it.")
    conflict = stage.pick(r"conflict-[\da-f]+", stage.run("engram", "conflicts"))
    sides = [(c["existing"]["text"], c["challenger"]["text"]) for c in stage.ask("conflicts")["conflicts"]]
    stage.check("There is one conflict, between the rule and the claim.", sides == [(rule, claim)])
    stage.run("engram", "resolve", conflict, "--reason", "On-call cover is on Tuesdays")
    stage.check("It is closed.", not stage.ask("conflicts")["conflicts"])

    stage.note("The audit tells the whole story.")
    stage.run("engram", "audit")
    counts = stage.ask("audit")["counts"]
    told = [counts[event] for event in ("proposed", "promoted", "conflict")]
    stage.check("It counts two proposals, one promotion and one conflict.", told == [2, 1, 1])


def public_private(stage: Stage) -> None:
    public = "The onboarding guide is at docs/start.md."
    team = "Onboarding accounts are created in the internal billing console."
    private = "Prefers to hold onboarding calls before lunch."
    stage.quietly("engram", "init")
    stage.note("Three facts about onboarding: one public, one for the team, one private.")
    for key, text, scope, actor in (
        ("guide", public, "public", "researcher"),
        ("accounts", team, "team", "agent"),
        ("calls", private, "private", "assistant"),
    ):
        stage.run("engram", "promote", _propose(stage, key, text, "--scope", scope, "--actor", actor), "--apply")

    stage.note("The same question gets each reader a different answer.")
    stage.run("engram", "search", "onboarding", "--actor", "public_reader")
    for actor, claim, expected in (
        ("public_reader", "The public sees only the guide.", {public}),
        ("team_member", "The team sees its own fact too, but not the private one.", {public, team}),
        ("assistant", "The assistant sees the private one, but not the team's.", {public, private}),
        ("stranger", "An actor that the policy does not know sees nothing.", set()),
    ):
        stage.check(claim, set(_found(stage, "onboarding", actor)) == expected)

    stage.note("To a reader without the right, a private id looks like one that does not exist.")
    identifier = next(memory["id"] for memory in stage.ask("list")["memories"] if memory["text"] == private)
    refusal = stage.run("engram", "show", identifier, "--actor", "team_member", status=2)
    stage.check("The refusal admits nothing.", "There is no memory" in refusal)
    stage.check("The project's files and git objects hold none of it.", not stage.repository_holds("before lunch"))

    stage.note("Before publishing: scan the history, and export only what is public.")
    stage.run("engram", "scan", "--history")
    stage.run("engram", "export", "--visibility", "public")
    exported = [json.loads(line) for line in stage.quietly("engram", "export", "--visibility", "public").splitlines()]
    stage.check("The export holds the guide alone.", [memory["text"] for memory in exported] == [public])


def _propose(stage: Stage, key: str, text: str, *options: str) -> str:
    return stage.pick(r"cand-[\da-f]+", stage.run("engram", "propose", key, text, *options, "--apply"))


def _found(stage: Stage, query: str, actor: str) -> list[str]:
    return [hit["text"] for hit in stage.ask("search", query, "--actor", actor)["hits"]]


# Listing the demos, and running one.


class Scenario(NamedTuple):
    about: str
    play: Callable[[Stage], None]


SCENARIOS = {
    "flow": Scenario("From a note and some chats to signed memory that stops a slip.", flow),
    "correction": Scenario("Only the chats: a repeated correction becomes a guard.", correction),
    "personal-assistant": Scenario("Private memory that follows a change of mind.", personal_assistant),
    "multi-agent-team": Scenario("Two agents disagree, and the policy settles it.", multi_agent_team),
    "public-private": Scenario("Who sees what, and what may be published.", public_private),
}


def run_demo(name: str, *, show: Callable[[Step], None] | None = None, colour: bool = False) -> Demo:
    """Runs a scenario in a scratch repository, up to its first failed check. `show` gets each step as it comes.

    One word of a name will do, if only one name has it.
    """
    wanted = name.strip().lower().replace("_", "-")
    names = [known for known in SCENARIOS if f"-{wanted}-" in f"-{known}-"]
    if len(names) != 1:
        raise Refused(f"There is no demo `{name}`. Choose one of: {', '.join(SCENARIOS)}.")
    steps: list[Step] = []

    def record(step: Step) -> None:
        steps.append(step)
        if show:
            show(step)

    with tempfile.TemporaryDirectory(prefix="engram-demo-") as folder, suppress(DemoFailed):
        SCENARIOS[names[0]].play(Stage(Path(folder).resolve(), record, colour))
    kinds = [step.kind for step in steps]
    return Demo(names[0], "failed" not in kinds, kinds.count("passed"), steps)


# A scratch repository, home and key, and the record of what was done with them.

APPROVER = "you@example.com"
# Through these a command would find the user's own stores, keys and settings, or be taken for an agent's.
_NOT_INHERITED = ("GIT_", "ENGRAM_", "XDG_", "SSH_", "CLAUDE", "CODEX", "COPILOT", "GEMINI", "FORCE_COLOR", *VARIABLES)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class DemoFailed(Exception):
    """A check failed, so the rest of the scenario would mean nothing."""


class Stage:
    def __init__(self, folder: Path, record: Callable[[Step], None], colour: bool) -> None:
        self.project, home = folder / "shop", folder / "home"
        self._chats = home / ".claude" / "projects" / claude_project_name(self.project)
        self._record = record
        self._colour = colour
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self._environment |= {
            "HOME": str(home),
            "USERPROFILE": str(home),
            "ENGRAM_HOME": str(home / "engram"),
            "GIT_CONFIG_NOSYSTEM": "1",
            # With HOME moved, Python would no longer find a package installed for the user.
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "PYTHONIOENCODING": "utf-8",
            **({"FORCE_COLOR": "1"} if colour else {}),
        }
        self.project.mkdir()
        generate_key(str(home / "key"), APPROVER)
        for setting in {
            "user.name": "Example",
            "user.email": APPROVER,
            "user.signingkey": (home / "key").as_posix(),
            "gpg.format": "ssh",
            "init.defaultBranch": "main",
        }.items():
            self.quietly("git", "config", "--global", *setting)
        self.quietly("git", "init", "-q")

    def note(self, text: str) -> None:
        self._record(Step("note", text))

    def check(self, claim: str, holds: object) -> None:
        self._record(Step("passed" if holds else "failed", claim))
        if not holds:
            raise DemoFailed

    def write(self, name: str, text: str, shown: bool = False) -> None:
        (self.project / name).write_bytes(text.encode())
        if shown:
            self._record(Step("command", f"cat {name}"))
            self._record(Step("output", text.rstrip()))

    def write_chat(self, name: str, task: str, command: str, reply: str) -> None:
        """Stores and shows a chat in which a person sets a task, the agent runs a command, and the person replies."""
        messages = [
            ("user", task),
            ("assistant", [{"type": "tool_use", "id": name, "name": "Bash", "input": {"command": command}}]),
            ("user", [{"type": "tool_result", "tool_use_id": name, "content": "Done."}]),
            ("user", reply),
        ]
        chat = {"sessionId": name, "cwd": str(self.project), "timestamp": datetime.now(UTC).isoformat()}
        records = [
            {**chat, "type": role, "uuid": f"{name}-{number}", "message": {"role": role, "content": content}}
            for number, (role, content) in enumerate(messages)
        ]
        self._chats.mkdir(parents=True, exist_ok=True)
        (self._chats / f"{name}.jsonl").write_bytes("".join(f"{json.dumps(each)}\n" for each in records).encode())
        self._record(Step("output", f"{name}  you:   {task}\n        agent: $ {command}\n        you:   {reply}"))

    def run(self, *command: str, answer: str = "", status: int = 0) -> str:
        """Shows a command and all that it prints. Returns that, without colour."""
        typed = shlex.join(command)
        self._record(Step("command", f"echo {shlex.quote(answer)} | {typed}" if answer else typed))
        result = self._execute(command, answer, subprocess.STDOUT)
        output = result.stdout.decode(errors="replace").replace("\r\n", "\n").rstrip()
        self._record(Step("output", output))
        if result.returncode != status:
            self.check(f"It exits with status {status}, not {result.returncode}.", False)
        return _COLOUR.sub("", output)

    def hook(self, event: str, chat: str, payload: dict[str, Any]) -> str:
        """Calls a hook as Claude Code would in one chat, and shows the call and the answer."""
        sent = json.dumps({"session_id": chat, **payload})
        return self.run("engram", "hook", event, "--host", "claude", answer=sent)

    def quietly(self, *command: str) -> bytes:
        result = self._execute(command, "", subprocess.PIPE)
        if result.returncode:
            self._record(Step("output", (result.stdout + result.stderr).decode(errors="replace")))
            self.check(f"`{shlex.join(command)}` succeeds.", False)
        return result.stdout

    def ask(self, *arguments: str) -> Any:
        """Returns what an engram command gives with --json, for a check to look at."""
        return json.loads(self.quietly("engram", *arguments, "--json"))

    def pick(self, pattern: str, output: str) -> str:
        """Finds what a person would copy from one command's output into the next."""
        found = re.findall(pattern, output)
        if not found:
            self.check(f"The output holds something like {pattern}.", False)
        return str(found[0])

    def repository_holds(self, text: str) -> bool:
        """Looks for a text in every file's name and bytes, tracked or not, and in every git object."""
        files = (path for path in self.project.rglob("*") if path.is_file())
        places = [os.fsencode(path.name) + path.read_bytes() for path in files]
        places.append(self.quietly("git", "cat-file", "--batch-all-objects", "--batch"))
        return any(text.lower().encode() in place.lower() for place in places)

    def _execute(self, command: tuple[str, ...], answer: str, stderr: int) -> subprocess.CompletedProcess[bytes]:
        program = [sys.executable, "-m", "engram"]
        if command[0] == "git":
            git = find_program("git")
            if git is None:
                raise EngramError("git is not on PATH. Install it, then run the demo again.")
            program = [git, "-c", f"color.ui={'always' if self._colour else 'never'}"]
        return subprocess.run(
            [*program, *command[1:]],
            cwd=self.project,
            env=self._environment,
            input=f"{answer}\n".encode() if answer else b"",
            stdout=subprocess.PIPE,
            stderr=stderr,
        )
