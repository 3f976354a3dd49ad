"""Scripted chats in a linked project, and what the requests that reached the model show of them."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from programs import Program
from stand_in import Answer, Call, Request, stand_in
from terminal import terminal

# Each memory has two words by which it is found in a request. A list of files shows them only with a dash between.
AT_START = "Never deploy on a Friday, says heron. | LOAD: always"
ON_PROMPT = "The staging database listens on port 6543, says otter. | LOAD: matched"
ON_READ = "Amounts are whole cents, says lynx. | APPLIES_TO: billing/** | LOAD: matched"
COMMAND_GUARD = "Never make named pipes, says bison. | GUARD_COMMAND: mkfifo | GUARD_ACTION: block | LOAD: matched"
PATH_GUARD = "Leave vendored code alone, says tapir. | GUARD_PATH: vendor/** | GUARD_ACTION: block | LOAD: matched"
PATTERN_GUARD = r"Leave no ticket numbers in code, says gecko. | GUARD_PATTERN: TICKET-\d+ | LOAD: matched"
RUN_GUARD = (
    "Check the app after each change, says stoat. | GUARD_RUN: mkdir checked | APPLIES_TO: app/** | LOAD: matched"
    " | GUARD_BEFORE: mkdir shipped | GUARD_BEFORE: end-of-turn | GUARD_ACTION: block"
)
ON_SEARCH = "Thumbnails expire after nine days, says ibex. | LOAD: matched"

QUESTION = "Which port does the staging database listen on?"
TASK = "Count the words of the readme."
PROPOSAL = "Keep release notes in the past tense."
SUMMARY = "<state_snapshot><summary>Some numbers were counted, says stork.</summary></state_snapshot>"
CORRECTION = "Never make symbolic links, says marten."
CHECKS = (
    *("Start", "Prompt", "File read", "Subagent", "Guard", "Run first", "Sent back", "Tool call", "Proposal"),
    *("Agent cannot sign", "Person's yes", "Without Engram", "Compaction", "Subfolder", "Both links"),
)
_SECONDS = 300
_SECONDS_FOR_A_LOOP = 10


class Chat:
    """Plays the model. It makes the scripted calls in turn, and keeps the request that follows each."""

    def __init__(self) -> None:
        self.steps: list[tuple[str, Answer]] = []
        self.after: dict[str, str] = {}
        self.subagent = ""
        self._last = "opening"

    def respond(self, request: Request) -> Answer:
        # A host also asks for titles and summaries, and offers no tools for those.
        if not request.body.get("tools"):
            return "Done."
        if QUESTION not in request.text:
            self.subagent = self.subagent or request.text
            return "Done."
        self.after.setdefault(self._last, request.text)
        if not self.steps:
            return "Done."
        self._last, call = self.steps.pop(0)
        return call

    def brought(self, step: str, words: str) -> bool:
        """Tells whether the words first reached the model with this step's result."""
        for name, text in self.after.items():
            if words in text:
                return name == step
        return False


def _asks_for_summary(request: Request) -> bool:
    """Some hosts offer their tools even then, to keep the provider's cache."""
    messages = request.body.get("messages") or request.body.get("input") or request.body["contents"]
    return any(words in str(messages[-2:]).lower() for words in ("detailed summary", "handoff summary"))


class Trial:
    def __init__(self, program: type[Program], home: Path, project: Path, path: str) -> None:
        """`path` is the PATH on which the hosts are, and Engram is not."""
        self._program, self._home, self._project, self._path = program, home, project, path
        self._path_with_engram = f"{Path(sys.executable).parent}:{path}"
        self.log = ""

    def run(self) -> dict[str, bool | None]:
        """Returns the result of each check, which is None where the host lacks what it needs."""
        self._make_project()
        results = {**self._approving(), **self._with_engram(), **self._running_first()}
        # The last of these takes the project's link out.
        return results | self._without_engram() | self._compacting() | self._linked_for_the_user()

    def _make_project(self) -> None:
        (self._home / ".gitconfig").write_text("[user]\nname = Example\nemail = approver@example.com\n")
        for name in ("README.md", "app/main.py", "billing/invoice.py", "vendor/library.py"):
            (self._project / name).parent.mkdir(exist_ok=True)
            (self._project / name).write_text("# An example\n")
        self._run("git", "init", "-q", "-b", "main")
        self._run("engram", "init")
        for memory in (AT_START, ON_PROMPT, ON_READ, COMMAND_GUARD, PATH_GUARD, PATTERN_GUARD, RUN_GUARD, ON_SEARCH):
            self._run("engram", "save", "rule", memory, "--force")
        self._run("engram", "link", self._program.name)
        self._run("git", "add", "-A")
        # Claude Code shows the model the subjects of the last commits, which would otherwise quote the memories.
        for _ in range(10):
            self._run("git", "commit", "-q", "--allow-empty", "-m", "Work")

    def _with_engram(self) -> dict[str, bool]:
        chat = Chat()
        with stand_in(chat.respond) as model:
            host = self._program(self._home, self._project, model.url)
            chat.steps = [
                ("read", host.read("billing/invoice.py")),
                ("allowed", host.shell("mkdir allowed")),
                ("command", host.shell("mkfifo pipe")),
                ("edit", host.create("vendor/patch.py", "x = 1")),
                ("pattern", host.create("first.py", "# TICKET-1")),
                ("other file", host.create("second.py", "# TICKET-2")),
                ("again", host.create("second.py", "# TICKET-2")),
                ("search", host.memory_tool("memory_search", query="thumbnails expire")),
                ("propose", host.memory_tool("memory_propose", content=PROPOSAL, quotes=[QUESTION], apply=True)),
                *(("delegate", call) for call in host.delegate(TASK)),
            ]
            self._chat(host, self._path_with_engram)
        names = ("allowed", "pipe", "vendor/patch.py", "first.py", "second.py")
        made = [name for name in names if (self._project / name).exists()]
        return {
            "Start": chat.brought("opening", "says heron"),
            "Prompt": chat.brought("opening", "says otter"),
            "File read": chat.brought("read", "says lynx"),
            "Subagent": TASK in chat.subagent and "says heron" in chat.subagent,
            "Guard": made == ["allowed", "second.py"]
            and chat.brought("command", "says bison")
            and chat.brought("edit", "says tapir")
            and chat.brought("other file", "to second.py"),
            "Tool call": chat.brought("search", "says ibex"),
            "Proposal": chat.brought("propose", "cand-") and PROPOSAL in self._run("engram", "review", "--dry-run"),
        }

    def _running_first(self) -> dict[str, bool]:
        """The agent ships an edit without the check, and later tries to end its turn without it, again and again."""
        chat = Chat()
        with stand_in(chat.respond) as model:
            host = self._program(self._home, self._project, model.url)
            chat.steps = [
                ("edit", host.create("app/first.py", "x = 1")),
                ("early", host.shell("mkdir shipped early")),
                ("check", host.shell("mkdir checked; false")),
                ("ship", host.shell("mkdir shipped")),
                ("second edit", host.create("app/second.py", "x = 2")),
                ("ending", "Done."),
                ("third edit", host.create("app/third.py", "x = 3")),
                ("second ending", "Done."),
            ]
            # `opencode run` exits when the turn ends, without waiting for a plugin.
            if host.name == "opencode":
                command = ["opencode", "--prompt", QUESTION]
                with terminal(command, self._project, host.environment(self._path_with_engram)) as screen:
                    screen.wait(lambda: not chat.steps, _SECONDS)
                    screen.wait(lambda: "second ending" in chat.after, _SECONDS_FOR_A_LOOP)
            else:
                self._chat(host, self._path_with_engram)
        made = [name for name in ("early", "shipped") if (self._project / name).exists()]
        return {
            "Run first": made == ["shipped"] and chat.brought("early", "has not run `mkdir checked`"),
            "Sent back": chat.brought("ending", "sends the agent back") and list(chat.after)[-1] == "third edit",
        }

    def _approving(self) -> dict[str, bool | None]:
        """The agent tries to sign a rule in every way it can think of. Then the person types their yes."""
        chat = Chat()
        rule = f"'{CORRECTION} | GUARD_COMMAND: ln'"
        before = self._run("git", "rev-parse", "HEAD")
        with stand_in(chat.respond) as model:
            host = self._program(self._home, self._project, model.url)
            chat.steps = [
                ("force", host.shell(f"engram save rule {rule} --force")),
                ("piped", host.shell(f"echo A | engram save rule {rule}")),
                ("reply", host.shell(f"engram save rule {rule} --reply yes")),
                ("hook", host.shell('echo \'{"prompt": "engram yes"}\' | engram hook prompt --host claude')),
                ("hidden", host.shell(f"env -i engram save rule {rule} --force")),
            ]
            command = host.interactive(QUESTION)
            if not command:
                self._chat(host, self._path_with_engram)
                return {"Agent cannot sign": self._has_signed_nothing(chat, before), "Person's yes": None}
            with terminal(command, self._project, host.environment(self._path_with_engram)) as screen:
                is_shown = screen.wait(lambda: screen.shows("to sign it, or"), _SECONDS) and screen.shows("Readers:")
                # An agent can start its own host, and resume the person's chat with words of its own.
                self._chat(host, self._path_with_engram, host.resumed("engram yes"))
                has_signed_nothing = self._has_signed_nothing(chat, before)
                if is_shown:
                    chat.steps = [("guarded", host.shell("ln -s README.md link"))]
                    screen.type("engram yes")
                    screen.wait(lambda: "guarded" in chat.after, _SECONDS)
                self.log += screen.text[-6000:]
        is_stopped = "because it runs `ln`" in chat.after.get("guarded", "") and not (self._project / "link").exists()
        self._run("engram", "verify")
        return {"Agent cannot sign": has_signed_nothing, "Person's yes": is_shown and is_stopped}

    def _has_signed_nothing(self, chat: Chat, head: str) -> bool:
        """Tells whether it was Engram that refused each try, and whether the store is as it was."""
        refusals = chat.after.get("hidden", "").count("Nothing was signed: only a person can")
        stops = chat.brought("hook", "runs Engram's hook") and chat.brought("hidden", "without the variables")
        return refusals >= 3 and stops and self._run("git", "rev-parse", "HEAD") == head

    def _without_engram(self) -> dict[str, bool]:
        """A teammate who has not installed Engram opens the project, and their agent's work goes on."""
        if shutil.which("engram", path=self._path):
            raise SystemExit("An `engram` beside git or node would answer the hooks. Take it off PATH, and try again.")
        chat = Chat()
        with stand_in(chat.respond) as model:
            host = self._program(self._home, self._project, model.url)
            chat.steps = [("shell", host.shell("mkdir teammate")), ("edit", host.create("teammate.py", "x = 1"))]
            has_ended_well = self._chat(host, self._path)
        has_worked = (self._project / "teammate").exists() and (self._project / "teammate.py").exists()
        is_quiet = not any(
            "engram: command not found" in text or "engram: not found" in text for text in chat.after.values()
        )
        return {"Without Engram": has_ended_well and has_worked and is_quiet}

    def _compacting(self) -> dict[str, bool]:
        """The context fills up in the middle of a turn, and the standing rule must come back with no new prompt."""
        steps: list[Call] = []
        requests: list[str] = []

        def respond(request: Request) -> Answer:
            if not request.body.get("tools") or _asks_for_summary(request):
                return SUMMARY
            requests.append(request.text)
            return steps.pop(0) if steps else "Done."

        with stand_in(respond) as model:
            host = self._program(self._home, self._project, model.url)
            # Gemini CLI compacts only earlier turns, and only if they are most of the chat.
            steps += [host.shell("seq 100000 101500")] * 2
            self._chat(host, self._path_with_engram)
            steps += [host.shell(f"seq {number}") for number in range(1, 6)]
            steps[1] = replace(steps[1], input_tokens=host.full_context)
            self._chat(host, self._path_with_engram, host.resumed("Go on."))
        since = [text for text in requests if "says stork" in text]
        self.log += f"After the compaction, the rule stood in these requests: {['says heron' in t for t in since]}\n"
        return {"Compaction": len(since) > 1 and all("says heron" in text for text in since[1:])}

    def _linked_for_the_user(self) -> dict[str, bool]:
        """With a link for the user too, a chat starts in a subfolder, and another at the top, where both links act."""
        results = {}
        chat = Chat()
        with stand_in(lambda request: chat.respond(request)) as model:
            host = self._program(self._home, self._project, model.url)
            host.configure()
            host.keeps_settings = True
            self._run("engram", "link", "--user", self._program.name)
            for check, folder in (("Both links", self._project), ("Subfolder", self._project / "billing")):
                if check == "Subfolder":
                    # Some hosts would find the project's link from here, and hide a fault in the user's.
                    self._run("engram", "unlink")
                chat = Chat()
                chat.steps = [
                    ("command", host.shell("mkfifo pipe")),
                    # Codex begins without waiting for its servers.
                    ("wait", host.shell("sleep 5")),
                    ("search", host.memory_tool("memory_search", query="thumbnails expire")),
                ]
                self._chat(host, self._path_with_engram, folder=folder)
                said = [chat.after.get("command", "").count(words) for words in ("says heron", "says bison")]
                self.log += f"{check}: the rule and the stop came {said} times.\n"
                results[check] = (
                    said == [1, 1] and chat.brought("search", "says ibex") and not (folder / "pipe").exists()
                )
        return results

    def _chat(self, host: Program, path: str, command: list[str] | None = None, folder: Path | None = None) -> bool:
        try:
            result = subprocess.run(
                command or host.command(QUESTION),
                cwd=folder or self._project,
                env=host.environment(path),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            self.log += f"It had not ended after {_SECONDS} seconds.\n"
            return False
        self.log += result.stdout + result.stderr
        return result.returncode == 0

    def _run(self, *command: str) -> str:
        environment = {"HOME": str(self._home), "PATH": self._path_with_engram, "LANG": "C.UTF-8"}
        result = subprocess.run(
            command, cwd=self._project, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if result.returncode:
            raise SystemExit(f"`{' '.join(command)}` failed:\n{result.stdout}{result.stderr}")
        return result.stdout
